//! The keys of one limit within one shard.

use super::eviction::{self, InUse, Pressure};
use super::indexed_table::IndexedTable;
use super::key::{Hashing, PackedKey};
use crate::algorithm::{Meter, Step};
use crate::clock::Time;
use crate::decision::Decision;
use crate::operation::Operation;

/// A key with its hash.
#[derive(Clone, Copy)]
pub(super) struct Hashed {
    pub(super) key: PackedKey,
    pub(super) hash: u64,
}

/// What counts against the cap on keys.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Size {
    pub(super) keys: usize,
    /// The keys that long states count as, beyond their own.
    pub(super) extra_keys: usize,
}

impl Size {
    /// Updates this total after one of its parts has changed size.
    #[inline(always)]
    pub(super) fn follow(&mut self, before: Self, after: Self) {
        self.keys = self.keys + after.keys - before.keys;
        self.extra_keys = self.extra_keys + after.extra_keys - before.extra_keys;
    }
}

/// The fields of `PackedKey` are inlined here, so that `pressure` takes a byte of their padding.
struct Entry<S> {
    state: S,
    words: [u64; 3],
    middle: u32,
    length: u8,
    pressure: Pressure,
}

impl<S> Entry<S> {
    #[inline(always)]
    fn key(&self) -> PackedKey {
        PackedKey {
            words: self.words,
            middle: self.middle,
            length: self.length,
        }
    }
}

pub(super) struct Table<M: Meter> {
    pub(super) id: u128,
    entries: IndexedTable<Entry<M::State>>,
    extra_keys: usize,
    /// The most that one state counts as, so that a store can hold any one key.
    most_extra_keys: usize,
    /// Any limit of this identity can tell when a state is clear.
    meter: M,
    eviction_cursor: usize,
}

impl<M: Meter> Table<M> {
    pub(super) fn new(id: u128, meter: M, most_extra_keys: usize) -> Self {
        Self {
            id,
            entries: IndexedTable::default(),
            extra_keys: 0,
            most_extra_keys,
            meter,
            eviction_cursor: 0,
        }
    }

    #[inline(always)]
    pub(super) fn size(&self) -> Size {
        Size {
            keys: self.entries.len(),
            extra_keys: self.extra_keys,
        }
    }

    #[inline(always)]
    pub(super) fn find(&self, key: Hashed) -> Option<usize> {
        self.entries
            .find(key.hash, |entry| entry.key().is(&key.key))
    }

    pub(super) fn meter(&self) -> &M {
        &self.meter
    }

    pub(super) fn states(&self) -> impl Iterator<Item = &M::State> {
        (0..self.entries.len()).map(|at| &self.entries[at].state)
    }

    /// For a change that leaves the state's size as it is.
    pub(super) fn state_mut(&mut self, key: Hashed) -> Option<&mut M::State> {
        self.find(key).map(|at| &mut self.entries[at].state)
    }

    pub(super) fn take(&mut self, hashing: &Hashing, key: Hashed) -> Option<M::State> {
        self.find(key).map(|at| self.remove(hashing, at))
    }

    /// Changes a key's state, if it has one that is not clear.
    pub(super) fn amend(&mut self, key: Hashed, now: Time, change: impl FnOnce(&mut M::State)) {
        let Some(at) = self.find(key).filter(|at| !self.is_clear(*at, now)) else {
            return;
        };
        let state = &mut self.entries[at].state;
        self.extra_keys -= M::extra_keys(state).min(self.most_extra_keys);
        change(state);
        self.extra_keys += M::extra_keys(state).min(self.most_extra_keys);
    }

    /// Applies a step to a key, if the table has it. A state that the step clears is left to the
    /// sweep. `whole` is the size of the shard.
    #[inline(always)]
    pub(super) fn apply(
        &mut self,
        meter: &M,
        key: Hashed,
        now: Time,
        step: Step,
        whole: &mut Size,
    ) -> Option<Decision> {
        let at = self.find(key)?;
        let entry = &mut self.entries[at];
        let extra_before = M::extra_keys(&entry.state).min(self.most_extra_keys);
        let decision = meter.apply_here(&mut entry.state, now, step);
        if step.operation != Operation::Peek || !decision.allowed {
            entry.pressure = entry.pressure.after(&decision);
        }
        let extra_after = M::extra_keys(&entry.state).min(self.most_extra_keys);
        if extra_after != extra_before {
            self.extra_keys = self.extra_keys + extra_after - extra_before;
            whole.extra_keys = whole.extra_keys + extra_after - extra_before;
        }
        Some(decision)
    }

    /// A new state is too short to count as more than its key.
    pub(super) fn insert(
        &mut self,
        hashing: &Hashing,
        key: PackedKey,
        state: M::State,
        decision: &Decision,
    ) {
        let PackedKey {
            words,
            middle,
            length,
        } = key;
        let entry = Entry {
            state,
            words,
            middle,
            length,
            pressure: Pressure::default().after(decision),
        };
        self.entries
            .push(entry, |entry| hashing.of_key(&entry.key()));
    }

    /// Removes a key if its state is clear.
    pub(super) fn forget_if_clear(&mut self, hashing: &Hashing, key: Hashed, now: Time) {
        if let Some(at) = self.find(key) {
            self.remove_if_clear(hashing, at, now);
        }
    }

    /// Removes the entry at a position if its state is clear, and says whether it did.
    pub(super) fn remove_if_clear(&mut self, hashing: &Hashing, at: usize, now: Time) -> bool {
        let is_clear = self.is_clear(at, now);
        if is_clear {
            self.remove(hashing, at);
        }
        is_clear
    }

    /// Removes one key from a table that is not empty. Returns true if it still had usage.
    pub(super) fn evict(&mut self, hashing: &Hashing, now: Time) -> bool {
        let mut cursor = self.eviction_cursor;
        let at = eviction::choose(self.entries.len(), &mut cursor, |at| {
            let entry = &self.entries[at];
            (!self.is_clear(at, now)).then(|| InUse {
                pressure: entry.pressure,
                stamp: M::stamp(&entry.state),
            })
        });
        self.eviction_cursor = cursor;
        let had_usage = !self.is_clear(at, now);
        self.remove(hashing, at);
        had_usage
    }

    fn is_clear(&self, at: usize, now: Time) -> bool {
        self.meter
            .is_clear(&self.entries[at].state, self.meter.time(now))
    }

    fn remove(&mut self, hashing: &Hashing, at: usize) -> M::State {
        self.extra_keys -= M::extra_keys(&self.entries[at].state).min(self.most_extra_keys);
        self.entries
            .remove(at, |entry| hashing.of_key(&entry.key()))
            .state
    }
}
