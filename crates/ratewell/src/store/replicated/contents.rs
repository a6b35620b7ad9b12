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

/// This many removals are remembered, so that a copy which missed one cannot bring the entry back.
const MOST_REMOVALS: usize = 100_000;

/// What is needed to write an entry again.
struct Live {
    /// The number of its record in the log.
    #[cfg_attr(not(feature = "redis"), allow(dead_code))]
    number: u64,
    #[cfg_attr(not(feature = "redis"), allow(dead_code))]
    text: Box<str>,
    written_at: u64,
    expires_at: Option<u64>,
}

#[derive(Default)]
pub(super) struct Contents<I> {
    pub(super) index: I,
    /// The number of the last record that was applied.
    pub(super) version: u64,
    live: HashMap<u128, Live>,
    by_expiry: BTreeSet<(u64, u128)>,
    /// For each entry that was removed or has expired, when its last record was written.
    removed: HashMap<u128, u64>,
    removals_by_age: BTreeSet<(u64, u128)>,
}

impl<I: Index> Contents<I> {
    pub(super) fn len(&self) -> usize {
        self.live.len()
    }

    pub(super) fn apply(&mut self, number: u64, record: Record) {
        self.version = number;
        self.remove(record.id);
        if record.text.is_empty() {
            return self.note_removal(record.id, record.written_at);
        }
        let live = Live {
            number,
            text: record.text.into(),
            written_at: record.written_at,
            expires_at: record.expires_at,
        };
        self.live.insert(record.id, live);
        self.by_expiry
            .extend(record.expires_at.map(|at| (at, record.id)));
        self.index.insert(record);
    }

    pub(super) fn forget_expired(&mut self, now: u64) {
        while let Some(&(_, id)) = self.by_expiry.first().filter(|(at, _)| *at <= now) {
            let written_at = self.live[&id].written_at;
            self.remove(id);
            self.note_removal(id, written_at);
        }
    }

    /// Forgets all about an id.
    fn remove(&mut self, id: u128) {
        if let Some(written_at) = self.removed.remove(&id) {
            self.removals_by_age.remove(&(written_at, id));
        }
        let Some(live) = self.live.remove(&id) else {
            return;
        };
        if let Some(at) = live.expires_at {
            self.by_expiry.remove(&(at, id));
        }
        self.index.remove(id);
    }

    fn note_removal(&mut self, id: u128, written_at: u64) {
        self.removed.insert(id, written_at);
        self.removals_by_age.insert((written_at, id));
        if self.removed.len() > MOST_REMOVALS
            && let Some((_, oldest)) = self.removals_by_age.pop_first()
        {
            self.removed.remove(&oldest);
        }
    }
}

#[cfg(feature = "redis")]
impl<I: Index> Contents<I> {
    /// The numbers of the live entries' records that come before `end`.
    pub(super) fn live_numbers_before(&self, end: u64) -> Vec<u64> {
        self.live
            .values()
            .map(|live| live.number)
            .filter(|number| *number < end)
            .collect()
    }

    /// The id of each entry and of each removal, with the entries last.
    pub(super) fn ids(&self) -> Vec<u128> {
        self.removed
            .keys()
            .chain(self.live.keys())
            .copied()
            .collect()
    }

    pub(super) fn last_record(&self, id: u128) -> Option<Record<'_>> {
        let (text, written_at, expires_at) = match self.live.get(&id) {
            Some(live) => (&*live.text, live.written_at, live.expires_at),
            None => ("", *self.removed.get(&id)?, None),
        };
        Some(Record {
            id,
            text,
            written_at,
            expires_at,
        })
    }
}
