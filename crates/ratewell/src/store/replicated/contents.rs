//! The entries of a replicated map, and when each expires. Times are Unix microseconds.

use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::HashMap;

/// Where the map's user keeps the entries, in the form that it looks them up in.
pub trait Index: Default + Send + Sync + 'static {
    /// Adds an entry. The index has no entry with its id yet.
    fn insert(&mut self, record: Record);

    /// Removes an entry that was inserted.
    fn remove(&mut self, id: u128);
}

/// A new entry, which replaces any with its id.
pub struct Change {
    /// What names the entry.
    pub id: u128,
    /// Empty text removes the entry.
    pub text: String,
    /// With `None`, the entry lasts until it is removed.
    pub ttl: Option<Duration>,
}

/// A change that has been made.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    /// What names the entry.
    pub id: u128,
    /// The entry's text, which is empty for a removal.
    pub text: &'a str,
    /// When the change was made, by the store's clock.
    pub written_at: u64,
    /// When the entry expires, by the store's clock.
    pub expires_at: Option<u64>,
}

impl Change {
    /// The record that results from making this change at `now`.
    pub(super) fn record(&self, now: u64) -> Record<'_> {
        let expires_at = self.ttl.map(|ttl| now + ttl.as_micros() as u64);
        Record {
            id: self.id,
            text: &self.text,
            written_at: now,
            expires_at,
        }
    }
}

#[derive(Default)]
pub(super) struct Contents<I> {
    pub(super) index: I,
    /// The number of the last record that was applied.
    pub(super) version: u64,
    /// By id: the number of the entry's record in the log, and when it expires.
    live: HashMap<u128, (u64, Option<u64>)>,
    by_expiry: BTreeSet<(u64, u128)>,
}

impl<I: Index> Contents<I> {
    pub(super) fn len(&self) -> usize {
        self.live.len()
    }

    pub(super) fn apply(&mut self, number: u64, record: Record) {
        self.version = number;
        self.remove(record.id);
        if !record.text.is_empty() {
            self.live.insert(record.id, (number, record.expires_at));
            self.by_expiry
                .extend(record.expires_at.map(|at| (at, record.id)));
            self.index.insert(record);
        }
    }

    pub(super) fn forget_expired(&mut self, now: u64) {
        while let Some(&(_, id)) = self.by_expiry.first().filter(|(at, _)| *at <= now) {
            self.remove(id);
        }
    }

    fn remove(&mut self, id: u128) {
        let Some((_, expires_at)) = self.live.remove(&id) else {
            return;
        };
        if let Some(at) = expires_at {
            self.by_expiry.remove(&(at, id));
        }
        self.index.remove(id);
    }

    /// The numbers of the live entries' records that come before `end`.
    #[cfg(feature = "redis")]
    pub(super) fn live_numbers_before(&self, end: u64) -> Vec<u64> {
        self.live
            .values()
            .map(|(number, _)| *number)
            .filter(|number| *number < end)
            .collect()
    }
}
