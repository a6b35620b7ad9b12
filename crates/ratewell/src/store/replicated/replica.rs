//! One process's copy of a replicated map, with its idea of the store's time.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::RwLock;

use super::contents::{Contents, Index};
use crate::clock::Clock;

pub(super) struct Replica<I> {
    contents: RwLock<Contents<I>>,
    is_empty: AtomicBool,
    clock: Clock,
    /// The store's time, less our steady time. It may wrap.
    lead: AtomicU64,
}

impl<I: Index> Replica<I> {
    pub(super) fn new(clock: Clock) -> Self {
        let replica = Self {
            contents: RwLock::default(),
            is_empty: true.into(),
            clock,
            lead: 0.into(),
        };
        replica.set_time(replica.clock.now().unix);
        replica
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.is_empty.load(Relaxed)
    }

    pub(super) fn now(&self) -> u64 {
        self.clock
            .now()
            .steady
            .wrapping_add(self.lead.load(Relaxed))
    }

    pub(super) fn set_time(&self, now: u64) {
        self.lead
            .store(now.wrapping_sub(self.clock.now().steady), Relaxed);
    }

    pub(super) fn read<T>(&self, look: impl FnOnce(&Contents<I>) -> T) -> T {
        look(&self.contents.read())
    }

    /// Drops the expired entries, and then applies `change`.
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut Contents<I>) -> T) -> T {
        let mut contents = self.contents.write();
        contents.forget_expired(self.now());
        let result = change(&mut contents);
        self.is_empty.store(contents.len() == 0, Relaxed);
        result
    }
}
