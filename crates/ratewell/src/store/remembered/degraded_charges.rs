//! The charges that a failure policy lately granted, so that their refunds can be kept from Redis.

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::store::key_ids::KeyId;

/// At least this many of the newest charges are kept, and at most twice as many.
const KEPT: usize = 100_000;

#[derive(Clone, Copy)]
pub(super) struct Charge {
    /// The local policy counted the charge, so a refund must go to the local store.
    pub(super) was_counted: bool,
}

#[derive(Default)]
pub(super) struct DegradedCharges(Mutex<Generations>);

#[derive(Default)]
struct Generations {
    newer: HashMap<u64, Charge>,
    older: HashMap<u64, Charge>,
}

/// The id is a keyed hash already, so a part of it will do.
fn fingerprint(id: KeyId, at: u64) -> u64 {
    id as u64 ^ at
}

impl DegradedCharges {
    /// `at` is the time of its decision.
    pub(super) fn add(&self, id: KeyId, at: u64, charge: Charge) {
        let generations = &mut *self.0.lock();
        if generations.newer.len() == KEPT {
            std::mem::swap(&mut generations.newer, &mut generations.older);
            generations.newer.clear();
        }
        generations.newer.insert(fingerprint(id, at), charge);
    }

    pub(super) fn find(&self, id: KeyId, at: u64) -> Option<Charge> {
        let generations = self.0.lock();
        let fingerprint = fingerprint(id, at);
        generations
            .newer
            .get(&fingerprint)
            .or_else(|| generations.older.get(&fingerprint))
            .copied()
    }
}
