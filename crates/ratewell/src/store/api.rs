//! The store that users hold, and the direct path of a plain operation.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use super::lines::Lines;
use super::memory::MemoryStore;
use super::owned_item::{ChargedIn, KeyPlace, OwnedItem};
use super::stats::StoreStats;
#[cfg(feature = "redis")]
use super::{
    backend::Backend,
    background::Background,
    backlog::Backlog,
    catching_up::{CatchingUp, Saver},
    fallback::{ByPolicy, Fallback},
    prefetch::Prefetching,
    redis::Connections,
    remembered::Remembering,
};
use crate::clock::Clock;
use crate::decision::{Decision, Results};
use crate::error::Error;
use crate::item::{Item, validate_charged_at};
use crate::limit::Limit;
use crate::operation::Operation;
use crate::policy::FailurePolicy;

/// Where usage is kept: in this process, or in Redis for all of your servers. Clones share their
/// state.
///
/// Each call names its limit, so limits can differ from call to call. Keys are 1 to 4,096 bytes,
/// and costs 0 to 10^12. A call fails on bad input, or when Redis cannot answer and the store has
/// no [`FailurePolicy`].
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), ratewell::Error> {
/// use ratewell::{Limit, Store};
///
/// let store = Store::memory(); // or Store::connect("redis://127.0.0.1").await?
/// let tokens: Limit = "1000/h".parse()?;
///
/// let estimate = store.check_n(&tokens, "alice", 300).await?;
/// assert!(estimate.is_allowed());
/// // The work turned out to cost only 100.
/// let after = store.refund(&tokens, "alice", 200, Some(estimate.at())).await?;
/// assert_eq!(after.remaining(), 900);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Store {
    #[cfg(feature = "redis")]
    pub(super) redis: Option<Arc<OnRedis>>,
    /// Holds a memory store's usage. On Redis, it holds what the local policy counts.
    pub(crate) memory: MemoryStore,
    pub(crate) clock: Clock,
    pub(super) lines: Arc<Lines>,
    pub(super) policy: Option<FailurePolicy>,
}

/// What a store has only when it is on Redis.
#[cfg(feature = "redis")]
pub(super) struct OnRedis {
    /// The layers are concrete types and not trait objects, so that a call allocates no future.
    pub(super) layers: Arc<Prefetching<Remembering<CatchingUp>>>,
    pub(super) backlog: Arc<Backlog>,
    pub(super) saver: Arc<Saver>,
    pub(super) connections: Connections,
    pub(super) background: Background,
}

impl Store {
    /// A store in this process, which works on any async runtime. For another cap on keys or a
    /// manual clock, convert a [`MemoryStore`] with `into`.
    pub fn memory() -> Self {
        MemoryStore::new().into()
    }

    /// Another handle to the same store, which answers by `policy` when Redis cannot. A memory
    /// store never fails.
    #[must_use]
    pub fn with_failure_policy(&self, policy: FailurePolicy) -> Self {
        Self {
            policy: Some(policy),
            ..self.clone()
        }
    }

    /// The policy that this handle answers by when Redis cannot, if it has one.
    pub fn failure_policy(&self) -> Option<FailurePolicy> {
        self.policy
    }

    /// Why the store, or a node of it, is known to be down. It asks nothing of Redis, and so
    /// answers at once.
    pub fn health(&self) -> Result<(), Error> {
        #[cfg(feature = "redis")]
        if let Some(redis) = &self.redis {
            return redis.connections.health();
        }
        Ok(())
    }

    /// What the store has shed, remembered and has yet to write back.
    pub fn stats(&self) -> StoreStats {
        let waiters = self.lines.count();
        #[cfg(feature = "redis")]
        if let Some(redis) = &self.redis {
            let stats = redis.layers.stats();
            return StoreStats {
                waiters,
                pending_settlements: stats.pending_settlements + redis.background.pending(),
                ..stats
            };
        }
        StoreStats {
            waiters,
            ..StoreStats::default()
        }
    }

    /// Gives back to Redis the units that this process has
    /// [prefetched](crate::LimitBuilder::prefetch) and not used. [`close`](Self::close) does that
    /// too.
    pub async fn return_prefetched(&self) {
        #[cfg(feature = "redis")]
        if let Some(redis) = &self.redis {
            redis.layers.release_all().await;
        }
    }

    /// Charges one unit if the key has room for it.
    pub async fn check(&self, limit: &Limit, key: impl AsRef<[u8]>) -> Result<Decision, Error> {
        self.apply_one(Operation::Check, limit.on(key.as_ref()))
            .await
    }

    /// Charges `cost` units if the key has room for them all.
    pub async fn check_n(
        &self,
        limit: &Limit,
        key: impl AsRef<[u8]>,
        cost: u64,
    ) -> Result<Decision, Error> {
        self.apply_one(Operation::Check, limit.on(key.as_ref()).cost(cost))
            .await
    }

    /// Says whether a check of `cost` would be allowed, and changes nothing.
    pub async fn peek(
        &self,
        limit: &Limit,
        key: impl AsRef<[u8]>,
        cost: u64,
    ) -> Result<Decision, Error> {
        self.apply_one(Operation::Peek, limit.on(key.as_ref()).cost(cost))
            .await
    }

    /// Charges even past the limit, for a cost known only afterwards. The debt delays later
    /// requests.
    pub async fn record(
        &self,
        limit: &Limit,
        key: impl AsRef<[u8]>,
        cost: u64,
    ) -> Result<Decision, Error> {
        self.apply_one(Operation::Record, limit.on(key.as_ref()).cost(cost))
            .await
    }

    /// Gives usage back: that of the decision made [at](Decision::at) `charged_at`, or else the
    /// newest.
    pub async fn refund(
        &self,
        limit: &Limit,
        key: impl AsRef<[u8]>,
        cost: u64,
        charged_at: Option<SystemTime>,
    ) -> Result<Decision, Error> {
        let mut item = limit.on(key.as_ref()).cost(cost);
        if let Some(at) = charged_at {
            item = item.charged_at(at);
        }
        self.apply_one(Operation::Refund, item).await
    }

    /// Forgets the key, with any lock-out, pause and slots.
    pub async fn reset(&self, limit: &Limit, key: impl AsRef<[u8]>) -> Result<Decision, Error> {
        self.apply_one(Operation::Reset, limit.on(key.as_ref()))
            .await
    }

    /// Whether the store keeps its usage in this process alone.
    pub fn is_memory(&self) -> bool {
        #[cfg(feature = "redis")]
        if self.redis.is_some() {
            return false;
        }
        true
    }

    /// Text that is equal for the stores of this process that share their usage.
    #[cfg(feature = "tower")]
    pub(crate) fn identity(&self) -> String {
        #[cfg(feature = "redis")]
        if let Some(redis) = &self.redis {
            return redis.connections.identity();
        }
        format!("{:p}", Arc::as_ptr(&self.lines))
    }

    async fn apply_one(&self, operation: Operation, item: Item<'_>) -> Result<Decision, Error> {
        item.validate()?;
        item.validate_for(operation)?;
        Ok(self.decide(operation, &[item]).await?[0])
    }

    /// Gives a result for each of 1 to 64 valid items.
    pub(super) async fn decide(
        &self,
        operation: Operation,
        items: &[Item<'_>],
    ) -> Result<Results, Error> {
        if operation == Operation::Refund {
            let now = self.clock.now().unix;
            let mut times = items.iter().filter_map(|item| item.params.charged_at);
            times.try_for_each(|at| validate_charged_at(at, now))?;
        }
        #[cfg_attr(not(feature = "redis"), allow(unused_labels))]
        let results = 'decided: {
            #[cfg(feature = "redis")]
            if let Some(redis) = &self.redis {
                let fallback = self.policy.map(|policy| ByPolicy {
                    policy,
                    local: &self.memory,
                });
                break 'decided redis
                    .layers
                    .apply(
                        operation,
                        items,
                        fallback.as_ref().map(|it| it as &dyn Fallback),
                    )
                    .await;
            }
            Ok(self.memory.0.apply(operation, items))
        };
        if matches!(operation, Operation::Refund | Operation::Reset) {
            self.lines
                .notify(items.iter().map(|item| self.line_of(&self.locate(item))));
        }
        results
    }

    /// Makes an item that can outlast the call. It counts as charged in this store, until a
    /// decision says otherwise.
    pub(super) fn locate(&self, item: &Item) -> OwnedItem {
        #[cfg_attr(not(feature = "redis"), allow(unused_mut))]
        let mut owned = OwnedItem {
            limit: item.limit.clone(),
            params: item.params,
            charged_in: ChargedIn::Memory,
            in_redis: KeyPlace::default(),
            in_memory: self.memory.0.pack(item.key),
            remembered_as: 0,
        };
        #[cfg(feature = "redis")]
        if let Some(redis) = &self.redis {
            redis.layers.locate(item, &mut owned);
        }
        owned
    }

    /// Whether this store could have a key at this place in Redis.
    #[cfg_attr(not(feature = "redis"), allow(unused_variables))]
    pub(super) fn has_place(&self, place: &KeyPlace) -> bool {
        #[cfg(feature = "redis")]
        if let Some(redis) = &self.redis {
            return redis.connections.has_place(place);
        }
        false
    }

    /// Which line the waiters for this limit and key stand in.
    pub(super) fn line_of(&self, item: &OwnedItem) -> u128 {
        let ending = &item.in_redis.ending;
        self.memory.0.usage_id(
            &item.limit,
            if ending.is_empty() {
                item.in_memory
            } else {
                self.memory.0.pack(ending)
            },
        )
    }
}

impl From<MemoryStore> for Store {
    fn from(memory: MemoryStore) -> Self {
        Self {
            #[cfg(feature = "redis")]
            redis: None,
            clock: memory.clock().clone(),
            lines: memory.lines().clone(),
            memory,
            policy: None,
        }
    }
}

impl fmt::Display for Store {
    /// `memory`, or the URL without its users and passwords.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        #[cfg(feature = "redis")]
        if let Some(redis) = &self.redis {
            return redis.connections.fmt(f);
        }
        f.write_str("memory")
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store")
            .field("at", &self.to_string())
            .field("policy", &self.policy)
            .finish()
    }
}
