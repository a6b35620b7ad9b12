//! Keeps a process off a Redis whose other processes have another number of key shards. It would
//! keep its usage under other names, and admit the whole limit once more.
//!
//! Each process keeps its number in one short-lived key, with the time since which that number has
//! been in use. The older number wins, even after Redis has lost the key.

use std::sync::Arc;
use std::time::Duration;

use super::side_channel::SideChannel;
use super::topology::Topology;
use crate::clock::Clock;
use crate::error::Error;

const POLL_EVERY: Duration = Duration::from_secs(1);
const KEY_LIFETIME: Duration = Duration::from_secs(3);

struct Watcher {
    redis: SideChannel,
    topology: Arc<Topology>,
    /// Since when our number has been in use, in Unix microseconds. `None` until it is accepted.
    since: Option<u64>,
}

/// Runs for the life of the store.
pub(super) async fn watch(topology: Arc<Topology>) {
    let mut watcher = Watcher {
        redis: SideChannel::new(topology.clone()),
        topology,
        since: None,
    };
    watcher.redis.first_attempt().await;
    loop {
        let _the_breaker_reports_an_outage = watcher.claim().await;
        let _unless_it_is_set = watcher.topology.has_compared_shards.set(());
        tokio::time::sleep(POLL_EVERY).await;
    }
}

/// Reads `SHARDS SINCE`. Format 1 has no time.
fn parse(text: &str) -> Option<(usize, u64)> {
    let (shards, since) = text.split_once(' ').unwrap_or((text, "0"));
    shards.parse().ok().zip(since.parse().ok())
}

impl Watcher {
    async fn claim(&mut self) -> Result<(), Error> {
        let key = self.redis.key("key-shards");
        let ours = self.topology.settings.names.shards();
        let (stored,): (Option<String>,) = self.redis.query(redis::cmd("MGET").arg(&key)).await?;
        let now = Clock::system().now().unix;
        let since = match stored.as_deref().and_then(parse) {
            Some((shards, since)) if shards == ours => since.min(self.since.unwrap_or(since)),
            Some((theirs, since)) if self.since.is_none_or(|own| since <= own) => {
                self.refuse(ours, theirs);
                return Ok(());
            }
            _ => self.since.unwrap_or(now),
        };
        self.since = Some(since);
        if self.topology.refusal.swap(None).is_some() {
            tracing::info!("no other number of key shards is in use now, so the store is used");
        }
        let lifetime = KEY_LIFETIME.as_millis() as u64;
        self.redis
            .query(
                redis::cmd("PSETEX")
                    .arg(&key)
                    .arg(lifetime)
                    .arg(format!("{ours} {since}")),
            )
            .await
    }

    fn refuse(&mut self, ours: usize, theirs: usize) {
        let error = Error::invalid(format_args!(
            "this process has {ours} key shards, and others on Redis at {} have {theirs}, so they \
             would not share their limits; give every process the same number of key shards",
            self.topology.settings.url
        ));
        self.since = None;
        if self
            .topology
            .refusal
            .swap(Some(Arc::new(error.clone())))
            .is_none()
        {
            tracing::error!(%error, "the store is refused");
        }
    }
}
