//! The memory store's insides: which shard holds a key, locking, and keeping the number of keys
//! under the cap.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::key::{Hashing, PackedKey};
use super::locked::Locked;
use super::shard::Shard;
use super::table::{Hashed, Size};
use super::tables::{Cursor, Target};
use crate::algorithm::{Account, CalendarWindow, Step};
#[cfg(feature = "redis")]
use crate::algorithm::{Report, lockout::Part};
use crate::billing::{AccountPage, Grant};
use crate::clock::Clock;
use crate::decision::{Decision, Results};
use crate::error::Error;
use crate::hold_op::{HoldId, HoldOp};
use crate::item::{AnyItem, Item};
use crate::limit::Limit;
use crate::operation::Operation;
use crate::store::holds;
use crate::store::lines::Lines;

/// How many keys a sweep looks at while it holds a lock.
const SWEEP_BUDGET: usize = 256;

/// Accounts with credits and the ids of grants have a cap of their own: this, or the cap on keys.
const LEAST_ROOM_FOR_GRANTS: usize = 1_000_000;

/// Keeps a value that threads write off the cache lines of its neighbours.
#[derive(Default)]
#[repr(align(128))]
struct Padded<T>(T);

pub(crate) struct Shards {
    shards: Box<[Padded<Mutex<Shard>>]>,
    hashing: Hashing,
    pub(crate) clock: Clock,
    /// The waiters of every store and limiter that has this memory.
    pub(crate) lines: Arc<Lines>,
    max_keys: usize,
    keys: Padded<AtomicUsize>,
    extra_keys: Padded<AtomicUsize>,
    evictions: AtomicU64,
    eviction_cursor: AtomicUsize,
}

impl Shards {
    pub(crate) fn new(clock: Clock, max_keys: usize) -> Self {
        // Each shard gets enough keys for evictions to choose well, and few enough to grow quickly.
        let count = (max_keys / 256)
            .clamp(1, 64)
            .max((max_keys / 16_384).min(256))
            .next_power_of_two();
        Self {
            shards: (0..count)
                .map(|_| Padded(Mutex::new(Shard::new(max_keys / 2))))
                .collect(),
            hashing: Hashing::new(),
            clock,
            lines: Arc::default(),
            max_keys,
            keys: Padded::default(),
            extra_keys: Padded::default(),
            evictions: AtomicU64::new(0),
            eviction_cursor: AtomicUsize::new(0),
        }
    }

    pub(crate) fn keys(&self) -> usize {
        self.keys.0.load(Relaxed)
    }

    pub(crate) fn evictions(&self) -> u64 {
        self.evictions.load(Relaxed)
    }

    #[inline(always)]
    fn locate(&self, limit: &Limit, mut key: PackedKey) -> (usize, Hashed) {
        key.words[0] ^= limit.0.table.salt[0];
        key.words[1] ^= limit.0.table.salt[1];
        let hash = self.hashing.of_key(&key);
        // The tables use the hash's lower half.
        (
            ((hash >> 32) as usize ^ limit.0.table.id as usize) & (self.shards.len() - 1),
            Hashed { key, hash },
        )
    }

    /// `apply_one`, compiled for the operation that nearly every call is.
    pub(crate) fn check(&self, limit: &Limit, key: &[u8], cost: u64) -> Decision {
        self.apply_inline(limit, key, Step::new(Operation::Check, cost))
    }

    pub(crate) fn apply_one(&self, limit: &Limit, key: &[u8], step: Step) -> Decision {
        if step == Step::new(Operation::Check, step.cost) {
            self.check(limit, key, step.cost)
        } else {
            self.apply_inline(limit, key, step)
        }
    }

    #[inline(always)]
    fn apply_inline(&self, limit: &Limit, key: &[u8], step: Step) -> Decision {
        let (shard, key) = self.locate(limit, self.pack(key));
        // A check is an eighth quicker if the clock is read before the lock is taken.
        let early = self.clock.now();
        let mut shard = self.shards[shard].0.lock();
        let (before, now) = (shard.size, shard.confirm_time(early, &self.clock));
        let decision = shard.apply(&self.hashing, limit, key, now, step);
        if shard.size != before {
            self.count(before, shard.size);
            drop(shard);
            self.enforce_cap();
        }
        decision
    }

    pub(crate) fn apply(&self, operation: Operation, items: &[Item]) -> Results {
        if let [item] = items
            && item.params.hold_op == HoldOp::None
            && !item.limit.is_listed()
        {
            return Results::from_buf([self.apply_one(
                item.limit,
                item.key,
                item.params.step(operation),
            )]);
        }
        self.apply_to_keys(operation, items, |item| self.pack(item.key))
    }

    pub(crate) fn apply_to_keys<I: AnyItem>(
        &self,
        operation: Operation,
        items: &[I],
        key_of: impl Fn(&I) -> PackedKey,
    ) -> Results {
        let mut places: SmallVec<[_; 4]> = items
            .iter()
            .map(|item| self.locate(item.limit(), key_of(item)))
            .collect();
        let mut order: SmallVec<[usize; 4]> = places.iter().map(|(shard, _)| *shard).collect();
        order.sort_unstable();
        order.dedup();
        for (shard, _) in &mut places {
            *shard = order.partition_point(|at| at < shard);
        }
        let mut shards: SmallVec<[_; 4]> =
            order.iter().map(|&at| self.shards[at].0.lock()).collect();
        let now = self.clock.now();
        for shard in &mut shards {
            shard.use_at(now);
        }
        let mut locked = Locked {
            hashing: &self.hashing,
            shards,
            items,
            places,
            now,
        };
        let before = locked.size();
        let results = holds::run(operation, items, &mut locked);
        locked.name_accounts();
        self.count(before, locked.size());
        drop(locked);
        self.enforce_cap();
        results
    }

    /// Runs `act` on the item's shard, under its lock.
    fn on_shard<T>(&self, item: &Item, act: impl FnOnce(&mut Shard, Target) -> T) -> T {
        let (shard, key) = self.locate(item.limit, self.pack(item.key));
        let mut shard = self.shards[shard].0.lock();
        let before = shard.size;
        let target = Target {
            hashing: &self.hashing,
            id: item.limit.0.table.id,
            key,
        };
        let outcome = act(&mut shard, target);
        self.count(before, shard.size);
        outcome
    }

    pub(crate) fn grant(
        &self,
        meter: &CalendarWindow,
        item: &Item,
        grant: Grant,
    ) -> Result<bool, Error> {
        let most = self.max_keys.max(LEAST_ROOM_FOR_GRANTS) / self.shards.len();
        self.on_shard(item, |shard, target| {
            let now = shard.use_at(self.clock.now());
            let Shard { accounts, size, .. } = shard;
            let is_first = accounts.grant(meter, target, now, grant, (size, most))?;
            accounts.name(target, item);
            Ok(is_first)
        })
    }

    pub(crate) fn account(&self, item: &Item) -> Account {
        self.on_shard(item, |shard, target| shard.accounts.get(target).cloned())
            .unwrap_or_default()
    }

    /// Resets a key, and forgets the credits and closed windows that a reset keeps.
    #[cfg(feature = "redis")]
    pub(crate) fn forget(&self, item: &Item) {
        self.apply_one(item.limit, item.key, Step::new(Operation::Reset, 0));
        if item.limit.quota().is_some() {
            self.on_shard(item, |shard, target| {
                shard.accounts.evictable.take(target, &mut shard.size)
            });
        }
    }

    /// Each page is one shard, and the cursor is its number.
    pub(crate) fn list_accounts(&self, before_period: &str, page: usize) -> Option<AccountPage> {
        let shard = self.shards.get(page)?.0.lock();
        Some(AccountPage {
            accounts: shard.accounts.list(before_period, self.clock.now().unix),
            cursor: (page + 1 < self.shards.len()).then(|| (page + 1).to_string()),
        })
    }

    #[inline(always)]
    pub(crate) fn pack(&self, key: &[u8]) -> PackedKey {
        self.hashing.pack(key)
    }

    /// An id that is equal for items that share their usage.
    pub(crate) fn usage_id(&self, limit: &Limit, key: PackedKey) -> u128 {
        self.hashing.id(limit.0.id, key)
    }

    /// A key in a form that only this store can read, for a reservation's token.
    pub(crate) fn seal(&self, key: PackedKey, hold: &HoldId) -> Vec<u8> {
        self.hashing.seal(key, hold)
    }

    pub(crate) fn unseal(&self, sealed: &[u8], hold: &HoldId) -> Option<PackedKey> {
        self.hashing.open(sealed, hold)
    }

    /// Takes over the usage in a report that is `age` old, unless the key has more here already.
    #[cfg(feature = "redis")]
    pub(crate) fn adopt(&self, limit: &Limit, key: &[u8], report: &Report, age: u64) {
        let (shard, key) = self.locate(limit, self.pack(key));
        let mut shard = self.shards[shard].0.lock();
        let before = shard.size;
        let now = shard.use_at(self.clock.now());
        shard.adopt(&self.hashing, limit, key, now, &report.of(Part::Usage), age);
        if let Some(offences) = limit.offences(Operation::Peek) {
            shard.adopt(
                &self.hashing,
                offences,
                key,
                now,
                &report.of(Part::Offences),
                age,
            );
        }
        self.count(before, shard.size);
        drop(shard);
        self.enforce_cap();
    }

    /// Called under the lock that guards the change, so that the totals never count a key out
    /// before it is in.
    fn count(&self, before: Size, after: Size) {
        if after.keys != before.keys {
            self.keys
                .0
                .fetch_add(after.keys.wrapping_sub(before.keys), Relaxed);
        }
        if after.extra_keys != before.extra_keys {
            self.extra_keys
                .0
                .fetch_add(after.extra_keys.wrapping_sub(before.extra_keys), Relaxed);
        }
    }

    fn extra_keys(&self) -> usize {
        self.extra_keys.0.load(Relaxed)
    }

    fn is_over_cap(&self) -> bool {
        self.keys() + self.extra_keys() > self.max_keys
    }

    /// Evicts from the shards in turn, passing over those with less than their share of the keys.
    /// Long states go first only when they fill half of the store, so that a flood of small keys
    /// cannot wash them out.
    fn enforce_cap(&self) {
        while self.is_over_cap() {
            let at = self.eviction_cursor.fetch_add(1, Relaxed) % self.shards.len();
            let mut shard = self.shards[at].0.lock();
            let before = shard.size;
            let long_go_first = self.extra_keys() > self.max_keys / 2;
            let has_its_share = if long_go_first {
                before.extra_keys > 0
            } else {
                before.keys >= self.keys().div_ceil(self.shards.len()).max(1)
            };
            if !has_its_share || !self.is_over_cap() {
                continue;
            }
            let now = shard.use_at(self.clock.now());
            let had_usage = if long_go_first {
                shard.evict_long(&self.hashing, now)
            } else {
                shard.evict(&self.hashing, now)
            };
            self.count(before, shard.size);
            self.evictions.fetch_add(had_usage.into(), Relaxed);
        }
    }

    /// Drops every key that is clear. It goes round the shards a few keys at a time, so that no
    /// caller waits long.
    pub(crate) fn sweep(&self) {
        let mut unfinished: Vec<_> = self
            .shards
            .iter()
            .map(|shard| (&shard.0, Cursor::default()))
            .collect();
        while !unfinished.is_empty() && self.keys() > 0 {
            unfinished.retain_mut(|(shard, cursor)| {
                let mut shard = shard.lock();
                let before = shard.size;
                let now = shard.use_at(self.clock.now());
                let more = shard.sweep(&self.hashing, cursor, SWEEP_BUDGET, now);
                self.count(before, shard.size);
                more
            });
        }
    }
}
