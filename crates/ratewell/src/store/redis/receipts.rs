//! A receipt is a key in which Redis notes the number of the last call that ran under it. With it a
//! call that got no reply can be traced, or sent again with no second effect. `lua/receipts.lua`
//! has Redis's side.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use parking_lot::Mutex;

use super::keys::{KeyNames, KeyShard};

/// One call's claim on a receipt. Only one call at a time has each receipt.
#[derive(Clone)]
pub(crate) struct Receipt {
    pub(crate) name: Arc<str>,
    pub(crate) number: u64,
    /// The shard that its key is in, or `None` for the common tag.
    pub(crate) shard: Option<KeyShard>,
}

impl Receipt {
    pub(super) fn named(
        name: &str,
        number: u64,
        shard: Option<KeyShard>,
        names: &KeyNames,
    ) -> Self {
        Self {
            name: names.other_key(shard, &format!("receipt:{name}")).into(),
            number,
            shard,
        }
    }
}

/// The receipts that no call has now. They are used again, so that a process has few keys.
pub(crate) struct Receipts(Box<[Mutex<Vec<Receipt>>]>);

/// A name that no other process has. Each `RandomState` has new keys, but a forked child starts
/// from those of its parent.
pub(crate) fn unique_name() -> String {
    let part = || RandomState::new().hash_one((std::process::id(), std::time::Instant::now()));
    format!("{:016x}{:016x}", part(), part())
}

impl Receipts {
    pub(crate) fn new(shards: usize) -> Self {
        Self((0..=shards).map(|_| Mutex::default()).collect())
    }

    fn free(&self, shard: Option<KeyShard>) -> &Mutex<Vec<Receipt>> {
        &self.0[shard.map_or(0, |shard| usize::from(shard) + 1)]
    }

    pub(crate) fn take(&self, shard: Option<KeyShard>, names: &KeyNames) -> Receipt {
        let free = self.free(shard).lock().pop();
        let mut receipt = free.unwrap_or_else(|| Receipt::named(&unique_name(), 0, shard, names));
        receipt.number += 1;
        receipt
    }

    /// The receipt's call has had its answer.
    pub(crate) fn put_back(&self, receipt: Receipt) {
        self.free(receipt.shard).lock().push(receipt);
    }
}
