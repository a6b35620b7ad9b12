//! A hash table whose values sit side by side, so that empty slots waste little and a cursor can
//! walk the values a few at a time. A slot holds both a hash and a position: a look-up in a large
//! table then waits for memory twice, where an index with separate control bytes would wait three
//! times. With `hashbrown` 0.17 or `indexmap` 2.15 in its place, a check of one key in a million took
//! a quarter longer, and on 10,000 keys about as long.

use std::ops::{Index, IndexMut};

/// Values are kept in pages, so that growing copies at most one and frees nothing that the
/// allocator cannot reuse.
const PAGE: usize = 512;

/// The bits under the table's mask hold a value's position, and the others part of its hash.
type Slot = u32;

/// No position has all its bits set, since some slots are always vacant.
const VACANT: Slot = Slot::MAX;

pub(crate) struct IndexedTable<T> {
    /// Linear probing, at most half full. Its length is 0 or a power of two.
    slots: Vec<Slot>,
    /// The first page is kept apart, which saves a small table one load for each look-up.
    first_page: Vec<T>,
    later_pages: Vec<Vec<T>>,
    len: usize,
}

impl<T> Default for IndexedTable<T> {
    fn default() -> Self {
        Self {
            slots: Vec::new(),
            first_page: Vec::new(),
            later_pages: Vec::new(),
            len: 0,
        }
    }
}

impl<T> Index<usize> for IndexedTable<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, at: usize) -> &T {
        if at < PAGE {
            &self.first_page[at]
        } else {
            &self.later_pages[at / PAGE - 1][at % PAGE]
        }
    }
}

impl<T> IndexMut<usize> for IndexedTable<T> {
    #[inline(always)]
    fn index_mut(&mut self, at: usize) -> &mut T {
        &mut self.page_of(at)[at % PAGE]
    }
}

impl<T> IndexedTable<T> {
    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    fn page_of(&mut self, at: usize) -> &mut Vec<T> {
        if at < PAGE {
            &mut self.first_page
        } else {
            &mut self.later_pages[at / PAGE - 1]
        }
    }

    #[inline(always)]
    fn mask(&self) -> u32 {
        (self.slots.len() - 1) as u32
    }

    /// The first slot from the hash's home on that is vacant or `wanted`.
    #[inline(always)]
    fn probe(&self, hash: u64, wanted: impl Fn(Slot) -> bool) -> usize {
        let mut place = hash as u32 & self.mask();
        while self.slots[place as usize] != VACANT && !wanted(self.slots[place as usize]) {
            place = (place + 1) & self.mask();
        }
        place as usize
    }

    #[inline(always)]
    pub(crate) fn find(&self, hash: u64, matches: impl Fn(&T) -> bool) -> Option<usize> {
        if self.slots.is_empty() {
            return None;
        }
        let mask = self.mask();
        let mut place = hash as u32 & mask;
        loop {
            let slot = self.slots[place as usize];
            let at = (slot & mask) as usize;
            if slot == VACANT {
                return None;
            }
            if slot & !mask == hash as u32 & !mask && matches(&self[at]) {
                return Some(at);
            }
            place = (place + 1) & mask;
        }
    }

    /// Adds a value that is not there yet, and returns its position.
    pub(crate) fn push(&mut self, value: T, hash_of: impl Fn(&T) -> u64) -> usize {
        let at = self.len;
        // A collision costs a mispredicted branch, which matters more than four bytes a slot.
        if 2 * (at + 1) > self.slots.len() {
            self.reindex((2 * self.slots.len()).max(2), &hash_of);
        }
        self.index_value(hash_of(&value), at);
        if at / PAGE > self.later_pages.len() {
            self.later_pages.push(Vec::with_capacity(PAGE));
        }
        // Many tables hold one key.
        if at == 0 {
            self.first_page.reserve_exact(1);
        }
        self.page_of(at).push(value);
        self.len += 1;
        at
    }

    /// Removes the value at a position. The last value takes its place.
    pub(crate) fn remove(&mut self, at: usize, hash_of: impl Fn(&T) -> u64) -> T {
        let last = self.len - 1;
        let mask = self.mask();
        let place_of = |table: &Self, at: usize| {
            table.probe(hash_of(&table[at]), |slot| (slot & mask) as usize == at)
        };
        self.vacate(place_of(self, at), &hash_of);
        if at != last {
            let place = place_of(self, last);
            self.slots[place] = self.slots[place] & !mask | at as u32;
        }
        let moved = self.page_of(last).remove(last % PAGE);
        let removed = if at == last {
            moved
        } else {
            std::mem::replace(&mut self[at], moved)
        };
        self.len = last;
        // One empty page stays, so that a table at a page's edge does not allocate for every key.
        self.later_pages.truncate(last / PAGE);
        if 8 * last < self.slots.len() {
            self.reindex(self.slots.len() / 2, &hash_of);
            self.later_pages.shrink_to_fit();
            self.first_page.shrink_to((2 * last).next_power_of_two());
        }
        removed
    }

    /// Empties a slot, and moves back those after it that would otherwise be cut off from their
    /// homes.
    fn vacate(&mut self, mut hole: usize, hash_of: impl Fn(&T) -> u64) {
        let mask = self.slots.len() - 1;
        let mut place = hole;
        loop {
            place = (place + 1) & mask;
            let slot = self.slots[place];
            if slot == VACANT {
                self.slots[hole] = slot;
                return;
            }
            let home = hash_of(&self[slot as usize & mask]) as usize;
            let distance_from = |start: usize| place.wrapping_sub(start) & mask;
            if distance_from(home) >= distance_from(hole) {
                self.slots[hole] = slot;
                hole = place;
            }
        }
    }

    fn index_value(&mut self, hash: u64, at: usize) {
        let place = self.probe(hash, |_| false);
        self.slots[place] = hash as u32 & !self.mask() | at as u32;
    }

    fn reindex(&mut self, size: usize, hash_of: impl Fn(&T) -> u64) {
        self.slots = vec![VACANT; size];
        for at in 0..self.len {
            self.index_value(hash_of(&self[at]), at);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_set_as_it_grows_and_empties() {
        // Few distinct hashes, so that runs are long and wrap round the end.
        let hash = |value: &u64| (value % 97).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let (mut table, mut set, mut seed) = (
            IndexedTable::default(),
            std::collections::HashSet::new(),
            1u64,
        );
        for round in 0..120_000 {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let (value, growing) = ((seed >> 33) % 1_500, round / 30_000 % 2 == 0);
            let found = table.find(hash(&value), |own| *own == value);
            assert_eq!(
                (found.is_some(), table.len()),
                (set.contains(&value), set.len())
            );
            match found {
                None if growing && set.insert(value) => _ = table.push(value, hash),
                Some(at) if (!growing || seed >> 62 == 0) && set.remove(&value) => {
                    assert_eq!(table.remove(at, hash), value)
                }
                _ => {}
            }
        }
        assert!(set.is_empty() && table.slots.len() <= 8 && table.later_pages.is_empty());
    }
}
