//! A hash table whose values sit side by side in a vector. The index costs five bytes a slot, so its empty slots
//! waste little, and a cursor can walk the values a few at a time.

use hashbrown::HashTable;

#[derive(Debug)]
pub(super) struct Dense<T> {
    index: HashTable<u32>,
    pub(super) values: Vec<T>,
}

impl<T> Default for Dense<T> {
    fn default() -> Self {
        Self { index: HashTable::new(), values: Vec::new() }
    }
}

impl<T> Dense<T> {
    #[inline(always)]
    pub(super) fn find(&self, hash: u64, matches: impl Fn(&T) -> bool) -> Option<usize> {
        self.index.find(hash, |&at| matches(&self.values[at as usize])).map(|&at| at as usize)
    }

    /// Adds a value that is not there yet, and returns its position.
    pub(super) fn push(&mut self, value: T, hash_of: impl Fn(&T) -> u64) -> usize {
        let at = self.values.len();
        if at == self.values.capacity() {
            // Doubling could leave half of the store's memory unused.
            self.values.reserve_exact(at / 4 + 1);
        }
        self.index.insert_unique(hash_of(&value), at as u32, |&at| hash_of(&self.values[at as usize]));
        self.values.push(value);
        at
    }

    /// Removes the value at a position. The last value takes its place.
    pub(super) fn remove(&mut self, at: usize, hash_of: impl Fn(&T) -> u64) {
        let removed = self.values.swap_remove(at);
        if let Ok(slot) = self.index.find_entry(hash_of(&removed), |&other| other as usize == at) {
            slot.remove();
        }
        let len = self.values.len();
        if let Some(moved) = self.values.get(at)
            && let Some(slot) = self.index.find_mut(hash_of(moved), |&other| other as usize == len)
        {
            *slot = at as u32;
        }
        if len < self.values.capacity() / 4 {
            self.values.shrink_to(2 * len);
            self.index.shrink_to(2 * len, |&at| hash_of(&self.values[at as usize]));
        }
    }
}
