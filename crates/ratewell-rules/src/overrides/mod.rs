//! Run-time overrides and blocks. They live in the store, and every process that has rules on it
//! keeps a copy.

mod entry;
mod index;

use std::cmp::Reverse;
use std::ops::Bound;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ratewell::Store;
use ratewell::http::Key;
use ratewell::shared::{Change, Freshness, Replicated};

pub use self::entry::{Override, Target, Terms};
pub use self::index::ListPosition;
use self::index::OverrideIndex;
pub(crate) use self::index::{Found, network_of};
use crate::error::Error;

/// The most overrides and blocks that one store holds.
pub const MAX_OVERRIDES: usize = 100_000;

/// The most overrides that one call can set.
pub const MAX_OVERRIDES_AT_ONCE: usize = 1_000;

/// This process's copy of the overrides.
pub struct Overrides(Replicated<OverrideIndex>);

/// A valid override that is not yet set.
pub struct Draft(Change);

impl Draft {
    pub(crate) fn new(entry: &Override, ttl: Option<Duration>) -> Self {
        Self(Change {
            id: entry.id_by_kind(ttl.is_some()),
            text: serde_json::json!(entry).to_string(),
            ttl,
        })
    }
}

impl Overrides {
    /// Starts to read the overrides from the store, and keeps the copy up to date.
    pub fn follow(store: &Store) -> Self {
        Self(Replicated::follow(store, "overrides"))
    }

    /// No overrides, for replay and whatever else obeys none.
    pub fn none() -> &'static Self {
        static NONE: LazyLock<Overrides> = LazyLock::new(|| Overrides::follow(&Store::memory()));
        &NONE
    }

    /// Waits for the first read: until three seconds after the start at most, and not at all if
    /// Redis refuses the connection.
    pub async fn first_read(&self) {
        self.0.first_read().await;
    }

    /// How up to date the copy is.
    pub fn freshness(&self) -> Freshness {
        self.0.freshness()
    }

    /// How many overrides have not expired.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The store's time, in Unix microseconds.
    pub fn now(&self) -> u64 {
        self.0.now()
    }

    /// Whether there are no overrides. It takes no lock.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The overrides that apply to a key: its own, and then those of ever wider networks. For each
    /// target, those with a ttl come first.
    #[inline]
    pub fn of(&self, rule: &str, key: &Key) -> Found {
        if self.is_empty() {
            return Found::new();
        }
        let mut found = self.0.read(|index| index.of(rule, key));
        if found.iter().any(|entry| entry.expires_at.is_some()) {
            let now = self.now();
            found.retain(|entry| entry.is_live(now));
        }
        found
    }

    /// Up to `most` live overrides, newest first, of one rule or of all.
    pub fn list(
        &self,
        rule: Option<&str>,
        after: Option<ListPosition>,
        most: usize,
    ) -> Vec<Arc<Override>> {
        let start = after.map_or(Bound::Unbounded, |after| Bound::Excluded(Reverse(after)));
        let now = self.now();
        self.0.read(|index| {
            let entries = index
                .newest_first
                .range((start, Bound::Unbounded))
                .map(|(_, entry)| entry);
            let wanted = entries
                .filter(|entry| entry.is_live(now) && rule.is_none_or(|rule| entry.rule == rule));
            wanted.take(most).cloned().collect()
        })
    }

    /// Sets all of the drafts or none, and gives them as they were set. A dry run sets nothing.
    pub async fn set(&self, drafts: Vec<Draft>, is_dry_run: bool) -> Result<Vec<Override>, Error> {
        if !(1..=MAX_OVERRIDES_AT_ONCE).contains(&drafts.len()) {
            return Err(Error::invalid(format_args!(
                "give 1 to {MAX_OVERRIDES_AT_ONCE} overrides at once"
            )));
        }
        let changes: Vec<_> = drafts.into_iter().map(|draft| draft.0).collect();
        if is_dry_run {
            return Ok(as_set(&changes, self.now()));
        }
        // Other servers may have taken the last places, or freed some.
        if self.freshness() == Freshness::Unread
            || self.count() + MAX_OVERRIDES_AT_ONCE > MAX_OVERRIDES
        {
            self.0.refresh().await?;
        }
        let new = self.0.read(|index| {
            changes
                .iter()
                .filter(|change| !index.by_id.contains_key(&change.id))
                .count()
        });
        if new > 0 && self.count() + new > MAX_OVERRIDES {
            return Err(Error::invalid(format_args!(
                "the most overrides is {MAX_OVERRIDES}; remove some first"
            )));
        }
        Ok(as_set(&changes, self.0.write(&changes).await?))
    }

    fn live(&self, id: u128) -> Option<Arc<Override>> {
        self.0
            .read(|index| index.by_id.get(&id).cloned())
            .filter(|entry| entry.is_live(self.now()))
    }

    /// The key's entry of the same kind, which this one would replace.
    pub fn replaced_by(&self, draft: &Draft) -> Option<Arc<Override>> {
        self.live(draft.0.id)
    }

    /// Removes the override with this id, and returns it if there was one.
    pub async fn remove(&self, id: u128) -> Result<Option<Arc<Override>>, Error> {
        self.0.refresh().await?;
        let entry = self.live(id);
        if entry.is_some() {
            self.0
                .write(&[Change {
                    id,
                    text: String::new(),
                    ttl: None,
                }])
                .await?;
        }
        Ok(entry)
    }
}

fn as_set(changes: &[Change], at: u64) -> Vec<Override> {
    changes
        .iter()
        .filter_map(|change| Override::read(change.record(at)))
        .collect()
}
