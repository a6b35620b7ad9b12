//! A shard's holds, or its slots: values that last until a known time.

use super::eviction::{self, InUse, Pressure};
use super::indexed_table::IndexedTable;
use super::key::Hashing;
use super::table::Size;
use super::tables::{Cursor, Family};
use crate::algorithm::slots::Holders;
use crate::clock::Time;
use crate::store::holds::{GRACE, Hold};

pub(super) trait Lasting {
    /// The steady time at which the value can be dropped.
    fn lasts_until(&self) -> u64;

    /// How many keys it counts as.
    fn weight(&self) -> usize;
}

impl Lasting for Hold {
    fn lasts_until(&self) -> u64 {
        self.expires + GRACE
    }

    fn weight(&self) -> usize {
        1
    }
}

impl Lasting for Holders {
    fn lasts_until(&self) -> u64 {
        self.last_expiry()
    }

    fn weight(&self) -> usize {
        self.len()
    }
}

struct Entry<T> {
    /// The id is a keyed hash, so the table uses its low bits as they are.
    id: u128,
    value: T,
    pressure: Pressure,
}

/// Each method that takes the shard's `size` keeps it up to date.
pub(super) struct Ledger<T> {
    entries: IndexedTable<Entry<T>>,
    eviction_cursor: usize,
}

impl<T: Lasting> Ledger<T> {
    pub(super) fn new() -> Self {
        Self {
            entries: IndexedTable::default(),
            eviction_cursor: 0,
        }
    }

    fn find(&self, id: u128) -> Option<usize> {
        self.entries.find(id as u64, |entry| entry.id == id)
    }

    pub(super) fn get(&self, id: u128) -> Option<&T> {
        self.find(id).map(|at| &self.entries[at].value)
    }

    /// Lets `change` replace the value, or leave none. `change` also sets its eviction pressure.
    pub(super) fn update(
        &mut self,
        id: u128,
        size: &mut Size,
        change: impl FnOnce(Option<T>, Pressure) -> Option<(T, Pressure)>,
    ) {
        let old = self.find(id).map(|at| self.remove(at, size));
        let pressure = old.as_ref().map(|entry| entry.pressure).unwrap_or_default();
        if let Some((value, pressure)) = change(old.map(|entry| entry.value), pressure) {
            size.keys += value.weight();
            self.entries.push(
                Entry {
                    id,
                    value,
                    pressure,
                },
                |entry| entry.id as u64,
            );
        }
    }

    fn remove(&mut self, at: usize, size: &mut Size) -> Entry<T> {
        let entry = self.entries.remove(at, |entry| entry.id as u64);
        size.keys -= entry.value.weight();
        entry
    }
}

impl<T: Lasting> Family for Ledger<T> {
    fn sweep(
        &mut self,
        _: &Hashing,
        cursor: &mut Cursor,
        budget: usize,
        now: Time,
        size: &mut Size,
    ) {
        for _ in 0..budget {
            if cursor.entry >= self.entries.len() {
                return cursor.go_to_next_family();
            }
            if self.entries[cursor.entry].value.lasts_until() <= now.steady {
                self.remove(cursor.entry, size);
            } else {
                cursor.entry += 1;
            }
        }
    }

    /// Counts keys and not weight, so that a flood of small keys is evicted before one key with
    /// many slots.
    fn find_largest(&mut self, measure: fn(Size) -> usize) -> usize {
        measure(Size {
            keys: self.entries.len(),
            extra_keys: 0,
        })
    }

    fn evict_from_largest(&mut self, _: &Hashing, now: Time, size: &mut Size) -> bool {
        let at = eviction::choose(self.entries.len(), &mut self.eviction_cursor, |at| {
            let Entry {
                value, pressure, ..
            } = &self.entries[at];
            (value.lasts_until() > now.steady).then(|| InUse {
                pressure: *pressure,
                stamp: value.lasts_until(),
            })
        });
        self.remove(at, size).value.lasts_until() > now.steady
    }
}
