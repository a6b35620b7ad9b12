//! The tables of one type of state within a shard, one for each limit.

use super::indexed_table::IndexedTable;
use super::key::Hashing;
use super::table::{Hashed, Size, Table};
#[cfg(feature = "redis")]
use crate::algorithm::Report;
use crate::algorithm::{Meter, Step};
use crate::clock::Time;
use crate::decision::Decision;
use crate::operation::Operation;

/// Up to this many limits, comparing each is quicker than hashing.
const FEW_TABLES: usize = 4;

/// How many tables one eviction compares with the largest known so far.
const TABLES_COMPARED: usize = 32;

/// Where a sweep of one shard has got to.
#[derive(Default, Clone, Copy)]
pub(super) struct Cursor {
    pub(super) family: usize,
    table: usize,
    pub(super) entry: usize,
}

impl Cursor {
    pub(super) fn go_to_next_family(&mut self) {
        *self = Self {
            family: self.family + 1,
            table: 0,
            entry: 0,
        };
    }
}

#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub(super) hashing: &'a Hashing,
    pub(super) id: u128,
    pub(super) key: Hashed,
}

/// None of the tables is empty. Each method that takes the shard's `size` keeps it up to date.
pub(super) struct Tables<M: Meter> {
    tables: IndexedTable<Table<M>>,
    most_extra_keys: usize,
    largest: usize,
    comparison_cursor: usize,
}

impl<M: Meter> Tables<M> {
    pub(super) fn new(most_extra_keys: usize) -> Self {
        Self {
            tables: IndexedTable::default(),
            most_extra_keys,
            largest: 0,
            comparison_cursor: 0,
        }
    }

    #[inline(always)]
    fn find(&self, Target { hashing, id, .. }: Target) -> Option<usize> {
        if self.tables.len() <= FEW_TABLES {
            (0..self.tables.len()).find(|at| self.tables[*at].id == id)
        } else {
            self.tables
                .find(hashing.of_limit(id), |table| table.id == id)
        }
    }

    #[inline(always)]
    pub(super) fn has(&self, target: Target) -> bool {
        self.find(target)
            .is_some_and(|at| self.tables[at].find(target.key).is_some())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Table<M>> {
        (0..self.tables.len()).map(|at| &self.tables[at])
    }

    /// For a change that leaves the state's size as it is.
    pub(super) fn state_mut(&mut self, target: Target) -> Option<&mut M::State> {
        let at = self.find(target)?;
        self.tables[at].state_mut(target.key)
    }

    /// Removes a key, and gives its state.
    pub(super) fn take(&mut self, target: Target, size: &mut Size) -> Option<M::State> {
        let at = self.find(target)?;
        self.shrink(target.hashing, at, size, |table| {
            table.take(target.hashing, target.key)
        })
    }

    /// Changes a key's state, if it has one that is not clear.
    pub(super) fn amend(
        &mut self,
        target: Target,
        now: Time,
        change: impl FnOnce(&mut M::State),
        size: &mut Size,
    ) {
        if let Some(at) = self.find(target) {
            self.shrink(target.hashing, at, size, |table| {
                table.amend(target.key, now, change);
                table.forget_if_clear(target.hashing, target.key, now);
            });
        }
    }

    #[inline(always)]
    pub(super) fn apply(
        &mut self,
        meter: &M,
        target: Target,
        now: Time,
        step: Step,
        size: &mut Size,
    ) -> Decision {
        let Target { hashing, id, key } = target;
        if let Some(at) = self.find(target)
            && let Some(decision) = self.tables[at].apply(meter, key, now, step, size)
        {
            if matches!(step.operation, Operation::Refund | Operation::Reset) {
                self.shrink(hashing, at, size, |table| {
                    table.forget_if_clear(hashing, key, now)
                });
            }
            return decision;
        }
        self.apply_to_new_key(meter, Target { hashing, id, key }, now, step, size)
    }

    #[inline(never)]
    fn apply_to_new_key(
        &mut self,
        meter: &M,
        target: Target,
        now: Time,
        step: Step,
        size: &mut Size,
    ) -> Decision {
        let mut state = meter.open(meter.time(now));
        let decision = meter.apply_here(&mut state, now, step);
        if !meter.is_clear(&state, meter.time(now)) {
            self.insert(meter, target, state, &decision, size);
        }
        decision
    }

    #[cfg(feature = "redis")]
    pub(super) fn adopt(
        &mut self,
        meter: &M,
        target: Target,
        now: Time,
        report: &Report,
        age: u64,
        size: &mut Size,
    ) {
        let look = Step::new(Operation::Peek, 0);
        let mut state = meter.restore(report, meter.time(now).saturating_sub(age));
        let reported = meter.apply_here(&mut state, now, look);
        let own = self.apply(meter, target, now, look, size);
        // Only the report can tell of credits, so for a quota it wins unless more was used here.
        if reported.remaining < own.remaining || reported.is_of_quota && reported.used >= own.used {
            self.take(target, size);
            self.insert(meter, target, state, &report.decision, size);
        }
    }

    pub(super) fn insert(
        &mut self,
        meter: &M,
        target: Target,
        state: M::State,
        decision: &Decision,
        size: &mut Size,
    ) {
        let Target { hashing, id, key } = target;
        let at = self.find(target).unwrap_or_else(|| {
            self.tables.push(
                Table::new(id, meter.clone(), self.most_extra_keys),
                |table| hashing.of_limit(table.id),
            )
        });
        self.tables[at].insert(hashing, key.key, state, decision);
        size.keys += 1;
    }

    /// Lets `remove` change or take keys of a table, and drops the table if that empties it.
    fn shrink<T>(
        &mut self,
        hashing: &Hashing,
        at: usize,
        size: &mut Size,
        remove: impl FnOnce(&mut Table<M>) -> T,
    ) -> T {
        let table = &mut self.tables[at];
        let before = table.size();
        let outcome = remove(table);
        size.follow(before, table.size());
        if table.size().keys == 0 {
            self.tables.remove(at, |table| hashing.of_limit(table.id));
        }
        outcome
    }
}

/// Upkeep that does not depend on the type of state.
pub(super) trait Family {
    fn sweep(
        &mut self,
        hashing: &Hashing,
        cursor: &mut Cursor,
        budget: usize,
        now: Time,
        size: &mut Size,
    );

    /// Returns the largest table's measure.
    fn find_largest(&mut self, measure: fn(Size) -> usize) -> usize;

    fn evict_from_largest(&mut self, hashing: &Hashing, now: Time, size: &mut Size) -> bool;
}

impl<M: Meter> Family for Tables<M> {
    fn sweep(
        &mut self,
        hashing: &Hashing,
        cursor: &mut Cursor,
        budget: usize,
        now: Time,
        size: &mut Size,
    ) {
        for _ in 0..budget {
            if cursor.table >= self.tables.len() {
                return cursor.go_to_next_family();
            }
            if cursor.entry >= self.tables[cursor.table].size().keys {
                cursor.table += 1;
                cursor.entry = 0;
            } else if !self.shrink(hashing, cursor.table, size, |table| {
                table.remove_if_clear(hashing, cursor.entry, now)
            }) {
                cursor.entry += 1;
            }
        }
    }

    fn find_largest(&mut self, measure: fn(Size) -> usize) -> usize {
        let tables = &self.tables;
        let measure_of = |at: usize| {
            if at < tables.len() {
                measure(tables[at].size())
            } else {
                0
            }
        };
        for _ in 0..tables.len().min(TABLES_COMPARED) {
            self.comparison_cursor = (self.comparison_cursor + 1) % tables.len();
            if measure_of(self.comparison_cursor) > measure_of(self.largest) {
                self.largest = self.comparison_cursor;
            }
        }
        measure_of(self.largest)
    }

    fn evict_from_largest(&mut self, hashing: &Hashing, now: Time, size: &mut Size) -> bool {
        self.shrink(hashing, self.largest, size, |table| {
            table.evict(hashing, now)
        })
    }
}
