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
    pub(crate) backlog: usize,
    pub(crate) backlog_dropped: u64,
    pub(crate) data_losses: u64,
}

impl StoreStats {
    /// Checks that were denied in this process, by what Redis had just said, because others were
    /// queueing for Redis.
    pub fn shed_requests(&self) -> u64 {
        self.shed_requests
    }

    /// Requests that were never sent to Redis, because the queue for it was full.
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

    /// How many settlements and reservations Redis has yet to hear of.
    /// [`close`](crate::Store::close) waits for them.
    pub fn pending_settlements(&self) -> usize {
        self.pending_settlements
    }

    /// How many entries wait to be written back to Redis. An entry is one key's usage in one
    /// window or slice, or one limit of a reservation. The most is 2,000,000.
    pub fn backlog(&self) -> usize {
        self.backlog
    }

    /// Entries that were dropped because the backlog was full. Their usage is lost.
    pub fn backlog_dropped(&self) -> u64 {
        self.backlog_dropped
    }

    /// How many times this process has found that Redis had lost data.
    pub fn data_losses(&self) -> u64 {
        self.data_losses
    }
}
