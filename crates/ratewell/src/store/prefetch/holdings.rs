//! The holdings of all keys, in bounded memory.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::holding::Holding;
use crate::store::key_ids::KeyId;

const SHARDS: usize = 64;

/// Further keys are decided by Redis, as if their limit had no prefetching.
pub(super) const MAX_KEYS: usize = 131_072;

pub(super) struct Holdings {
    shards: [Mutex<HashMap<KeyId, Holding>>; SHARDS],
    count: AtomicUsize,
}

impl Holdings {
    pub(super) fn new() -> Self {
        Self {
            shards: std::array::from_fn(|_| Mutex::default()),
            count: AtomicUsize::new(0),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.count.load(Relaxed)
    }

    fn shard(&self, id: KeyId) -> &Mutex<HashMap<KeyId, Holding>> {
        &self.shards[id as usize % SHARDS]
    }

    /// Returns `None` if the key has no holding.
    pub(super) fn with<T>(&self, id: KeyId, act: impl FnOnce(&mut Holding) -> T) -> Option<T> {
        self.shard(id).lock().get_mut(&id).map(act)
    }

    /// Returns `None` if the key has no holding, and there is no room for one.
    pub(super) fn with_or_new<T>(
        &self,
        id: KeyId,
        act: impl FnOnce(&mut Holding) -> T,
    ) -> Option<T> {
        let mut shard = self.shard(id).lock();
        if shard.len() >= MAX_KEYS / SHARDS {
            return shard.get_mut(&id).map(act);
        }
        Some(act(shard.entry(id).or_insert_with(|| {
            self.count.fetch_add(1, Relaxed);
            Holding::default()
        })))
    }

    pub(super) fn remove(&self, id: KeyId) {
        if self.shard(id).lock().remove(&id).is_some() {
            self.count.fetch_sub(1, Relaxed);
        }
    }

    pub(super) fn retain(&self, mut keep: impl FnMut(&mut Holding) -> bool) {
        for shard in &self.shards {
            let mut shard = shard.lock();
            let before = shard.len();
            shard.retain(|_, holding| keep(holding));
            self.count.fetch_sub(before - shard.len(), Relaxed);
            if shard.is_empty() {
                shard.shrink_to_fit();
            }
        }
    }
}
