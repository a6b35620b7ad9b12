//! What each rule has decided since the server started.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use ratewell::FailurePolicy;

use super::Key;

const TRACKED_KEYS: usize = 32;

/// Where a check comes from: a rule, an Envoy descriptor, or an inline limit.
pub(crate) struct Origin {
    /// From the config alone, since it is a metric's label.
    pub(crate) name: String,
    /// Without one, the server's policy holds.
    pub(crate) policy: Option<FailurePolicy>,
    pub(crate) tally: Arc<Tally>,
}

impl Origin {
    pub(crate) fn new(name: &str, policy: Option<FailurePolicy>) -> Self {
        Self {
            name: name.into(),
            policy,
            tally: Arc::new(Tally { denied_keys: Some(Mutex::default()), ..Tally::default() }),
        }
    }

    /// For keys that callers choose whole. Nothing says which are secrets, so none is remembered.
    pub(crate) fn anonymous(name: &str) -> Self {
        Self { name: name.into(), policy: None, tally: Arc::default() }
    }

    /// Carries the counts over a reload, by name.
    pub(crate) fn inherit<'a>(new: impl Iterator<Item = &'a mut Self>, old: impl Iterator<Item = &'a Self>) {
        let tallies: foldhash::HashMap<_, _> = old.map(|origin| (&origin.name, &origin.tally)).collect();
        for origin in new {
            if let Some(&tally) = tallies.get(&origin.name) {
                origin.tally = tally.clone();
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Allowed,
    Denied,
    ShadowDenied,
}

#[derive(Default)]
pub(crate) struct Tally {
    counts: [AtomicU64; 3],
    denied_keys: Option<Mutex<Vec<DeniedKey>>>,
}

/// A slot of the Space-Saving algorithm. A new key takes over the least slot and its count, so every key with more
/// than a 32nd of the denials has one.
struct DeniedKey {
    key: Key,
    count: u64,
    inherited: u64,
}

impl Tally {
    pub(super) fn add(&self, outcome: Outcome, key: &Key) {
        self.counts[outcome as usize].fetch_add(1, Relaxed);
        let Some(slots) = self.denied_keys.as_ref().filter(|_| outcome != Outcome::Allowed) else { return };
        let mut slots = slots.lock();
        if let Some(slot) = slots.iter_mut().find(|slot| slot.key == *key) {
            slot.count += 1;
        } else if slots.len() < TRACKED_KEYS {
            slots.push(DeniedKey { key: key.clone(), count: 1, inherited: 0 });
        } else if let Some(least) = slots.iter_mut().min_by_key(|slot| slot.count) {
            *least = DeniedKey { key: key.clone(), count: least.count + 1, inherited: least.count };
        }
    }

    pub(crate) fn count(&self, outcome: Outcome) -> u64 {
        self.counts[outcome as usize].load(Relaxed)
    }

    /// The most denied keys, masked, each with the denials that are surely its own.
    pub(crate) fn most_denied(&self, most: usize) -> Vec<(String, u64)> {
        let Some(slots) = &self.denied_keys else { return Vec::new() };
        let mut keys: Vec<_> =
            slots.lock().iter().map(|slot| (slot.key.clone(), slot.count - slot.inherited)).collect();
        keys.sort_by_key(|(_, denials)| std::cmp::Reverse(*denials));
        keys.into_iter().take(most).map(|(key, denials)| (key.shown(), denials)).collect()
    }
}
