//! What a store has done under pressure.

/// Counts since the store was made, for metrics. Made by [`Store::stats`](crate::Store::stats). In
/// memory all but the waiters are 0.
///
/// ```
/// assert_eq!(ratewell::Store::memory().stats().shed_requests(), 0);
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct StoreStats {
    pub(crate) shed_requests: u64,
    pub(crate) queue_timeouts: u64,
    pub(crate) remembered_keys: usize,
    pub(crate) prefetched_checks: u64,
    pub(crate) prefetch_keys: usize,
    pub(crate) waiters: usize,
    pub(crate) pending_settlements: usize,
}

impl StoreStats {
    /// Checks that were denied in this process, by what Redis had just said, because others were
    /// queueing for Redis.
    pub fn shed_requests(&self) -> u64 {
        self.shed_requests
    }

    /// Requests whose deadline passed before they were sent to Redis.
    pub fn queue_timeouts(&self) -> u64 {
        self.queue_timeouts
    }

    /// How many keys this process now remembers Redis's last answer for.
    pub fn remembered_keys(&self) -> usize {
        self.remembered_keys
    }

    /// Checks that were allowed from [prefetched](crate::LimitBuilder::prefetch) units alone, with
    /// no call to Redis.
    pub fn prefetched_checks(&self) -> u64 {
        self.prefetched_checks
    }

    /// How many keys this process now watches or holds units of, for prefetching. The most is
    /// 131,072.
    pub fn prefetch_keys(&self) -> usize {
        self.prefetch_keys
    }

    /// How many callers are now waiting their turn in this process.
    pub fn waiters(&self) -> usize {
        self.waiters
    }

    /// How many settlements are now on their way to Redis in the background. Let it reach 0 before
    /// you exit.
    pub fn pending_settlements(&self) -> usize {
        self.pending_settlements
    }
}
