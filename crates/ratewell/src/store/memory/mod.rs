//! The store that lives in this process.
//!
//! The path of one check, here and in the algorithms, is `inline(always)`. With plain `inline` a
//! check took 12% longer on 10,000 keys, and 13% longer on one.

mod accounts;
pub(super) mod eviction;
pub(super) mod indexed_table;
pub(crate) mod janitor;
mod key;
mod ledger;
mod locked;
mod shard;
mod shards;
mod table;
mod tables;

use std::fmt;
use std::sync::Arc;

pub(crate) use key::PackedKey;
pub(crate) use shards::Shards;

use crate::clock::{Clock, ManualClock};
use crate::decision::Decisions;
use crate::error::Error;
use crate::item::Item;
use crate::operation::Operation;
use crate::store::group;
use crate::store::lines::Lines;

const DEFAULT_MAX_KEYS: usize = 1_000_000;
const MOST_KEYS: usize = u32::MAX as usize;

/// Usage kept in this process. It is synchronous, needs no runtime, and its clones share their
/// state.
///
/// Use it directly for several limits at once, give it to a [`Limiter`](crate::Limiter) for one
/// limit, or turn it into a [`Store`](crate::Store) for async code.
///
/// A background thread drops keys whose usage has run out. Past the cap on keys, the store evicts
/// from the limit that holds the most keys, and takes keys that are being denied last. An evicted
/// key starts afresh. A key counts as one more for every eight slices or log entries that it has.
/// Offences, a pause, a slot and each check of an open reservation count as one more key each.
///
/// ```
/// use ratewell::{Limit, MemoryStore};
///
/// let (per_user, per_site): (Limit, Limit) = ("2/min".parse()?, "10/min".parse()?);
/// let store = MemoryStore::new();
/// let decisions = store.check_all([per_user.on("alice"), per_site.on("site")])?;
/// assert_eq!(decisions.summary().remaining(), 1);
/// assert_eq!(store.key_count(), 2);
/// # Ok::<(), ratewell::Error>(())
/// ```
#[derive(Clone)]
pub struct MemoryStore(pub(crate) Arc<Shards>);

impl MemoryStore {
    /// A store for up to 1,000,000 keys, on the system's clock.
    pub fn new() -> Self {
        Self::start(Clock::system(), DEFAULT_MAX_KEYS)
    }

    /// Starts a store with another cap or clock.
    pub fn builder() -> MemoryStoreBuilder {
        MemoryStoreBuilder {
            clock: None,
            max_keys: DEFAULT_MAX_KEYS,
        }
    }

    fn start(clock: Clock, max_keys: usize) -> Self {
        let shards = Arc::new(Shards::new(clock, max_keys));
        janitor::enrol(&shards);
        Self(shards)
    }

    pub(crate) fn clock(&self) -> &Clock {
        &self.0.clock
    }

    pub(super) fn lines(&self) -> &Arc<Lines> {
        &self.0.lines
    }

    /// Checks 1 to 64 items, and charges all of them or none.
    pub fn check_all<'a>(
        &self,
        items: impl IntoIterator<Item = Item<'a>>,
    ) -> Result<Decisions, Error> {
        self.apply(Operation::Check, items)
    }

    /// Applies any operation to 1 to 64 items, atomically. The only errors are for bad input.
    pub fn apply<'a>(
        &self,
        operation: Operation,
        items: impl IntoIterator<Item = Item<'a>>,
    ) -> Result<Decisions, Error> {
        let items = group::collect(operation, items)?;
        Ok(group::summarise(&items, self.0.apply(operation, &items)))
    }

    /// How many (limit, key) pairs the store holds.
    pub fn key_count(&self) -> usize {
        self.0.keys()
    }

    /// How many keys the cap has forced out while they still had usage.
    pub fn evictions(&self) -> u64 {
        self.0.evictions()
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore")
            .field("keys", &self.key_count())
            .finish_non_exhaustive()
    }
}

/// The options of a [`MemoryStore`].
#[derive(Debug, Clone)]
#[must_use = "call `build` to get the store"]
pub struct MemoryStoreBuilder {
    clock: Option<ManualClock>,
    max_keys: usize,
}

impl MemoryStoreBuilder {
    /// The most (limit, key) pairs to hold: 1 to 2^32 - 1, by default 1,000,000.
    pub fn max_keys(self, max_keys: usize) -> Self {
        Self { max_keys, ..self }
    }

    /// Takes the time from a clock that you move.
    pub fn clock(self, clock: ManualClock) -> Self {
        Self {
            clock: Some(clock),
            ..self
        }
    }

    /// The store, or an error that names the option at fault.
    pub fn build(self) -> Result<MemoryStore, Error> {
        if !(1..=MOST_KEYS).contains(&self.max_keys) {
            return Err(Error::invalid(format!("max keys must be 1 to {MOST_KEYS}")));
        }
        Ok(MemoryStore::start(
            self.clock.map_or_else(Clock::system, Clock::Manual),
            self.max_keys,
        ))
    }
}
