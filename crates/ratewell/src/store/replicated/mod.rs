//! A map of which every process on one Redis keeps a whole copy, so that a look-up asks nothing of
//! Redis and works while it is down. It carries the run-time overrides, and knows nothing of what
//! they mean.

mod contents;
#[cfg(feature = "redis")]
mod log;
mod replica;
#[cfg(feature = "redis")]
mod saved;

use std::sync::Arc;
use std::time::Duration;

pub use self::contents::{Change, Index, Record};
use self::replica::Replica;
use crate::error::Error;
use crate::store::api::Store;

/// This process's copy of the map. On a memory store it is the only one.
pub struct Replicated<I> {
    replica: Arc<Replica<I>>,
    /// The log in Redis, and the task that follows it.
    #[cfg(feature = "redis")]
    log: Option<(Arc<log::Log<I>>, super::task::Task)>,
}

/// How up to date a copy is with Redis.
#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    /// The store is memory, so there is no other copy.
    Local,
    /// Redis has never been read, so the copy is the one from the spool, or is empty.
    Unread,
    /// The copy was last known to be complete this long ago.
    Read(Duration),
}

#[cfg_attr(not(feature = "redis"), allow(unused_variables))]
impl<I: Index> Replicated<I> {
    /// Starts to follow the map of this name, on the store's runtime.
    pub fn follow(store: &Store, name: &str) -> Self {
        let replica = Arc::new(Replica::new(store.clock.clone()));
        Self {
            #[cfg(feature = "redis")]
            log: store.redis.as_ref().map(|redis| {
                let log = Arc::new(log::Log::new(
                    redis.connections.side_channel(),
                    redis.saver.spool.clone(),
                    name,
                    replica.clone(),
                ));
                (
                    log.clone(),
                    redis.background.spawn(async move { log.follow().await }),
                )
            }),
            replica,
        }
    }

    /// Whether the map has no entries. This takes no lock.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.replica.is_empty()
    }

    /// How many entries have not expired.
    pub fn len(&self) -> usize {
        self.replica.change(|contents| contents.len())
    }

    /// The index may still have entries that have just expired.
    pub fn read<T>(&self, look: impl FnOnce(&I) -> T) -> T {
        self.replica.read(|contents| look(&contents.index))
    }

    /// The store's time, in Unix microseconds. Entries expire by it, whatever this machine's clock
    /// says.
    pub fn now(&self) -> u64 {
        self.replica.now()
    }

    /// How up to date this copy is.
    pub fn freshness(&self) -> Freshness {
        #[cfg(feature = "redis")]
        if let Some((log, _)) = &self.log {
            return log.age().map_or(Freshness::Unread, Freshness::Read);
        }
        Freshness::Local
    }

    /// Waits until the first try to read the map has worked or failed, or has had three seconds.
    #[inline]
    pub async fn first_read(&self) {
        #[cfg(feature = "redis")]
        if let Some((log, _)) = &self.log
            && !log.has_tried.initialized()
        {
            Box::pin(log.has_tried.wait()).await;
        }
    }

    /// Reads what has changed, now.
    pub async fn refresh(&self) -> Result<(), Error> {
        #[cfg(feature = "redis")]
        if let Some((log, _)) = &self.log {
            return log.refresh().await;
        }
        Ok(())
    }

    /// The number of the last change that this copy has. Read it before the entries.
    pub fn version(&self) -> u64 {
        self.replica.read(|contents| contents.version)
    }

    /// Makes up to 1,000 changes, all or none, that were worked out from the copy at `version`.
    /// Returns the time of the write, after refreshing this copy.
    ///
    /// It returns `None` and changes nothing if, since `version`, one of these entries has been
    /// changed, or more than `room` others have.
    pub async fn write(
        &self,
        changes: &[Change],
        version: u64,
        room: usize,
    ) -> Result<Option<u64>, Error> {
        #[cfg(feature = "redis")]
        if let Some((log, _)) = &self.log {
            return log.write(changes, version, room).await;
        }
        let now = self.now();
        Ok(self.replica.change(|contents| {
            if contents.version != version {
                return None;
            }
            for (number, change) in (version + 1..).zip(changes) {
                contents.apply(number, change.record(now));
            }
            Some(now)
        }))
    }
}
