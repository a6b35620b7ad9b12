//! Run-time overrides and blocks. They live in the store, and every process that has rules on it
//! keeps a copy.

mod draft;
mod entry;
mod index;

use std::cmp::Reverse;
use std::ops::Bound;
use std::sync::{Arc, LazyLock};

use ratewell::Store;
use ratewell::http::Key;
use ratewell::shared::{Change, Freshness, Replicated};

pub use self::draft::{Draft, Outcome};
pub use self::entry::{Override, Target, Terms};
pub use self::index::ListPosition;
use self::index::OverrideIndex;
pub(crate) use self::index::{Found, network_of};
use crate::error::{Error, ErrorCode};

/// The most overrides and blocks that one store holds.
pub const MAX_OVERRIDES: usize = 100_000;

/// The most overrides that one call can set.
pub const MAX_OVERRIDES_AT_ONCE: usize = 1_000;

/// How often a change is worked out again, when other servers change the same things first.
const MAX_ATTEMPTS: usize = 100;

/// This process's copy of the overrides.
pub struct Overrides(Replicated<OverrideIndex>);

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

    /// Reads what has changed, now.
    pub async fn refresh(&self) -> Result<(), Error> {
        Ok(self.0.refresh().await?)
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

    /// The live overrides that are for this very key or network.
    pub fn of_target(&self, rule: &str, target: &Target) -> Vec<Arc<Override>> {
        let mut found = self.0.read(|index| index.of_target(rule, target).to_vec());
        let now = self.now();
        found.retain(|entry| entry.is_live(now));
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

    /// Sets all of the drafts or none, and gives the outcome of each. A dry run sets nothing.
    pub async fn set(&self, drafts: &[Draft], is_dry_run: bool) -> Result<Vec<Outcome>, Error> {
        if !(1..=MAX_OVERRIDES_AT_ONCE).contains(&drafts.len()) {
            return Err(Error::invalid(format_args!(
                "give 1 to {MAX_OVERRIDES_AT_ONCE} overrides at once"
            )));
        }
        self.until_written(|index| {
            let (outcomes, changes) = draft::outcomes(drafts, index, self.now());
            (outcomes, if is_dry_run { Vec::new() } else { changes })
        })
        .await
        .map(|(mut outcomes, written_at)| {
            if let Some(at) = written_at {
                outcomes.iter_mut().for_each(|it| it.set_time(at));
            }
            outcomes
        })
    }

    /// Removes the override with this id, and returns it if there was one.
    pub async fn remove(&self, id: u128) -> Result<Option<Arc<Override>>, Error> {
        let removal = |index: &OverrideIndex| {
            let entry = index.by_id.get(&id).filter(|it| it.is_live(self.now()));
            let change = entry.map(|_| Change {
                id,
                text: String::new(),
                ttl: None,
            });
            (entry.cloned(), Vec::from_iter(change))
        };
        Ok(self.until_written(removal).await?.0)
    }

    /// Works out changes from the overrides as they are, and writes them unless another server has
    /// meanwhile made them wrong. Gives the time of the write, if there was anything to write.
    async fn until_written<T>(
        &self,
        work_out: impl Fn(&OverrideIndex) -> (T, Vec<Change>),
    ) -> Result<(T, Option<u64>), Error> {
        for _ in 0..MAX_ATTEMPTS {
            self.0.refresh().await?;
            let version = self.0.version();
            let count = self.count();
            let (result, changes, new) = self.0.read(|index| {
                let (result, changes) = work_out(index);
                let is_new = |change: &&Change| !index.by_id.contains_key(&change.id);
                let new = changes.iter().filter(is_new).count();
                (result, changes, new)
            });
            if changes.is_empty() {
                return Ok((result, None));
            }
            let room = match new {
                0 => usize::MAX,
                _ => MAX_OVERRIDES.checked_sub(count + new).ok_or_else(|| {
                    Error::invalid(format_args!(
                        "the most overrides is {MAX_OVERRIDES}; remove some first"
                    ))
                })?,
            };
            if let Some(at) = self.0.write(&changes, version, room).await? {
                return Ok((result, Some(at)));
            }
        }
        Err(Error::new(
            ErrorCode::Unavailable,
            "there are too many changes at once; try again",
        ))
    }
}
