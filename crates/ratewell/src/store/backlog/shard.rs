//! The part of the backlog that is under one hash tag, and so can go to Redis in one call.

use std::hash::BuildHasher;
use std::ops::{AddAssign, SubAssign};

use foldhash::fast::RandomState;

use super::account::{Account, Event, Held, Owed};
use super::tally::Charge;
use crate::algorithm::AnyMeter;
use crate::hold_op::HoldId;
use crate::limit::Limit;
use crate::store::memory::indexed_table::IndexedTable;
use crate::store::owned_item::KeyPlace;

/// One thing to write back, with the key that it is for.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) limit: Limit,
    /// The end of the key's name in Redis.
    pub(crate) ending: Box<[u8]>,
    pub(crate) owed: Owed,
}

impl Entry {
    fn new(account: &Account, owed: Owed) -> Self {
        Self {
            limit: account.limit.clone(),
            ending: account.ending.clone(),
            owed,
        }
    }

    /// The entry that reverses a charge or a refund which Redis made for nobody.
    pub(crate) fn correction(limit: &Limit, place: &KeyPlace, at: u64, units: i64) -> Self {
        Self {
            limit: limit.clone(),
            ending: place.ending[..].into(),
            owed: Owed::Charge(Charge::at(at, units)),
        }
    }
}

/// A number of entries, and how many of those are holds.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub(super) entries: usize,
    pub(super) holds: usize,
}

impl Size {
    fn of(account: &Account) -> Self {
        Self {
            entries: account.len(),
            holds: account.hold_count(),
        }
    }
}

impl AddAssign for Size {
    fn add_assign(&mut self, other: Self) {
        self.entries += other.entries;
        self.holds += other.holds;
    }
}

impl SubAssign for Size {
    fn sub_assign(&mut self, other: Self) {
        self.entries -= other.entries;
        self.holds -= other.holds;
    }
}

/// Whether the limit's entries go first, and are the last to be dropped.
pub(super) fn is_lasting(limit: &Limit) -> bool {
    matches!(
        limit.0.meter,
        AnyMeter::CalendarWindow(_) | AnyMeter::Offences(_)
    )
}

const LASTING: usize = 0;
const RATES: usize = 1;

#[derive(Default)]
pub(super) struct Shard {
    /// The accounts are hashed by their keys alone, so that all of a key's limits are found at once.
    tables: [IndexedTable<Account>; 2],
    hasher: RandomState,
    /// It includes the entries that are on their way.
    pub(super) size: Size,
    on_the_way: Size,
    keys_on_the_way: Vec<Box<[u8]>>,
    /// The keys that callers are waiting for.
    urgent: Vec<Box<[u8]>>,
    /// The calls whose outcomes must be known before anything is written back.
    pub(super) lost_calls: usize,
    pub(super) is_draining: bool,
    pub(super) is_saved: bool,
    /// Counts the events and the lost calls that have been added.
    pub(super) changes: u64,
}

impl Shard {
    /// A lost call counts as an entry, since it may turn into some.
    pub(super) fn owed(&self) -> usize {
        self.size.entries + self.lost_calls
    }

    /// A shard that owes nothing still has work, until its file has left the spool.
    pub(super) fn len(&self) -> usize {
        self.owed().max(self.is_saved.into())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn find(&self, limit: &Limit, ending: &[u8]) -> (usize, Option<usize>) {
        let table = if is_lasting(limit) { LASTING } else { RATES };
        let place = self.tables[table].find(self.hasher.hash_one(ending), |account| {
            account.limit.shares_usage_with(limit) && *account.ending == *ending
        });
        (table, place)
    }

    /// Finds an account of this key, under any limit.
    fn find_any(&self, ending: &[u8]) -> Option<(usize, usize)> {
        let hash = self.hasher.hash_one(ending);
        [LASTING, RATES].into_iter().find_map(|table| {
            let place = self.tables[table].find(hash, |account| *account.ending == *ending)?;
            Some((table, place))
        })
    }

    fn last_of(&self, table: usize) -> Option<(usize, usize)> {
        Some((table, self.tables[table].len().checked_sub(1)?))
    }

    /// Changes an account, and removes it if that leaves it empty.
    fn change<T>(
        &mut self,
        (table, place): (usize, usize),
        change: impl FnOnce(&mut Account) -> T,
    ) -> T {
        let account = &mut self.tables[table][place];
        self.size -= Size::of(account);
        let outcome = change(account);
        self.size += Size::of(account);
        if account.len() == 0 {
            self.tables[table].remove(place, |account| self.hasher.hash_one(&*account.ending));
        }
        outcome
    }

    pub(super) fn held(&self, limit: &Limit, ending: &[u8], hold: &HoldId) -> Option<Held> {
        let (table, place) = self.find(limit, ending);
        self.tables[table][place?].held(hold)
    }

    /// Whether the event would only change an entry that is here.
    pub(super) fn has_entry_for(&self, limit: &Limit, ending: &[u8], event: &Event) -> bool {
        match event {
            Event::Hold(hold, _) => self.held(limit, ending, hold).is_some(),
            Event::Renewed { .. } => true,
            // A key's charges are few, however many are added.
            _ => self.find(limit, ending).1.is_some() && limit.calendar().is_some(),
        }
    }

    pub(super) fn apply(&mut self, limit: &Limit, ending: &[u8], event: Event, now: u64) {
        self.changes += 1;
        let (table, place) = self.find(limit, ending);
        let place = place.unwrap_or_else(|| {
            self.tables[table].push(Account::new(limit, ending), |account| {
                self.hasher.hash_one(&*account.ending)
            })
        });
        self.change((table, place), |account| {
            if account.limit != *limit && matches!(event, Event::Charged(_)) {
                account.limit = limit.clone();
            }
            account.apply(event, now);
        });
    }

    /// Drops the account of one rate, and says how many entries it had.
    pub(super) fn drop_a_rate(&mut self) -> usize {
        self.last_of(RATES).map_or(0, |last| {
            self.change(last, |account| account.take(usize::MAX).len())
        })
    }

    pub(super) fn forget_run_out(&mut self, now: u64) {
        for table in [LASTING, RATES] {
            for place in (0..self.tables[table].len()).rev() {
                self.change((table, place), |account| account.forget_run_out(now));
            }
        }
    }

    /// Whether Redis may not have all of this key's usage yet.
    pub(super) fn is_behind(&self, ending: &[u8]) -> bool {
        self.lost_calls > 0
            || self.find_any(ending).is_some()
            || self.keys_on_the_way.iter().any(|key| **key == *ending)
    }

    /// Puts a key first, unless `most` others are waiting.
    pub(super) fn hurry(&mut self, ending: &[u8], most: usize) {
        if self.urgent.len() < most && !self.urgent.iter().any(|key| **key == *ending) {
            self.urgent.push(ending.into());
        }
    }

    pub(super) fn has_urgent_keys(&self) -> bool {
        !self.urgent.is_empty()
    }

    /// A copy of the entries that are not on their way.
    pub(super) fn entries(&self) -> Vec<Entry> {
        let accounts = self
            .tables
            .iter()
            .flat_map(|table| (0..table.len()).map(|place| &table[place]));
        accounts
            .flat_map(|account| account.owed().map(|owed| Entry::new(account, owed)))
            .collect()
    }

    /// Takes up to `most` entries, which then count as on their way. Those of urgent keys go
    /// first, and the others only `with_others`.
    pub(super) fn take(&mut self, most: usize, with_others: bool) -> Vec<Entry> {
        let (mut entries, mut urgent) = (Vec::new(), std::mem::take(&mut self.urgent));
        let before = self.size;
        while entries.len() < most {
            let next = match urgent.last().map(|key| self.find_any(key)) {
                Some(None) => {
                    urgent.pop();
                    continue;
                }
                Some(found) => found,
                None if with_others => self.last_of(LASTING).or(self.last_of(RATES)),
                None => None,
            };
            let Some(next) = next else { break };
            self.change(next, |account| {
                let taken = account.take(most - entries.len());
                entries.extend(taken.into_iter().map(|owed| Entry::new(account, owed)));
            });
        }
        self.keys_on_the_way = entries.iter().map(|entry| entry.ending.clone()).collect();
        self.on_the_way = before;
        self.on_the_way -= self.size;
        self.size = before;
        entries
    }

    /// Redis has the entries that were last taken.
    pub(super) fn confirm(&mut self) {
        self.size -= std::mem::take(&mut self.on_the_way);
        self.keys_on_the_way = Vec::new();
        if self.size.entries == 0 {
            self.tables = Default::default();
        }
    }
}
