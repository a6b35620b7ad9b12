//! The shortest way in: one limit, in this process, with no runtime and no errors.

use std::time::{Duration, SystemTime};

use crate::algorithm::Step;
use crate::clock::unix_micros;
use crate::decision::Decision;
use crate::limit::Limit;
use crate::limit::MAX_COUNT;
use crate::operation::Operation;
use crate::store::api::Store;
use crate::store::memory::MemoryStore;

/// One limit on many keys, kept in this process. Clones share their state.
///
/// Its calls cannot fail. Any bytes are a key, even none. A cost above 10^12 is above every limit,
/// and `record` and `refund` count it as 10^12. It cannot reserve, so a concurrent limit denies
/// every check.
///
/// ```
/// use ratewell::Limiter;
///
/// let limiter = Limiter::new("2/min".parse()?);
/// assert!(limiter.check("alice").is_allowed());
/// assert!(limiter.check("alice").is_allowed());
/// assert!(!limiter.check("alice").is_allowed());
/// assert!(limiter.check("bob").is_allowed());
/// # Ok::<(), ratewell::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Limiter {
    store: MemoryStore,
    limit: Limit,
}

impl Limiter {
    /// A limiter with a [`MemoryStore`] of its own.
    pub fn new(limit: Limit) -> Self {
        Self::with_store(MemoryStore::new(), limit)
    }

    /// A limiter on a store that is shared, or that has another cap or clock.
    pub fn with_store(store: MemoryStore, limit: Limit) -> Self {
        Self { store, limit }
    }

    /// The limit.
    pub fn limit(&self) -> &Limit {
        &self.limit
    }

    /// Charges one unit if the key has room for it.
    #[must_use = "the request may have been denied"]
    pub fn check(&self, key: impl AsRef<[u8]>) -> Decision {
        self.check_n(key, 1)
    }

    /// Charges `cost` units if the key has room for them all.
    #[must_use = "the request may have been denied"]
    pub fn check_n(&self, key: impl AsRef<[u8]>, cost: u64) -> Decision {
        self.store.0.check(&self.limit, key.as_ref(), cost)
    }

    /// Says whether a check of `cost` would be allowed, and changes nothing.
    #[must_use]
    pub fn peek(&self, key: impl AsRef<[u8]>, cost: u64) -> Decision {
        self.apply(Operation::Peek, key.as_ref(), cost, None)
    }

    /// Charges even past the limit, for a cost known only afterwards. The debt delays later
    /// requests.
    pub fn record(&self, key: impl AsRef<[u8]>, cost: u64) -> Decision {
        self.apply(Operation::Record, key.as_ref(), cost.min(MAX_COUNT), None)
    }

    /// Gives usage back: that of the decision made [at](Decision::at) `charged_at`, or else the
    /// newest.
    pub fn refund(
        &self,
        key: impl AsRef<[u8]>,
        cost: u64,
        charged_at: Option<SystemTime>,
    ) -> Decision {
        self.apply(
            Operation::Refund,
            key.as_ref(),
            cost.min(MAX_COUNT),
            charged_at.map(unix_micros),
        )
    }

    /// Forgets the key, with any lock-out.
    pub fn reset(&self, key: impl AsRef<[u8]>) -> Decision {
        self.apply(Operation::Reset, key.as_ref(), 0, None)
    }

    /// Blocks the thread until `cost` is charged. Returns the denial as soon as the wait would pass
    /// the timeout. Waiters go in order of arrival. In async code, use
    /// [`Store::wait`](crate::Store::wait).
    #[must_use = "the request may have been denied"]
    pub fn wait(&self, key: impl AsRef<[u8]>, cost: u64, timeout: Duration) -> Decision {
        let (store, item) = (
            Store::from(self.store.clone()),
            self.limit.on(key.as_ref()).cost(cost),
        );
        let waited = pollster::block_on(store.check_in_turn(&[item], timeout));
        waited.map_or_else(|_| self.check_n(&key, cost), |results| results[0])
    }

    fn apply(
        &self,
        operation: Operation,
        key: &[u8],
        cost: u64,
        charged_at: Option<u64>,
    ) -> Decision {
        self.store.0.apply_one(
            &self.limit,
            key,
            Step {
                charged_at,
                ..Step::new(operation, cost)
            },
        )
    }
}
