//! Notices when processes on one Redis disagree on the number of key shards. They then keep their
//! usage under different names, and each admits the whole limit.
//!
//! A process whose number is not the default keeps it in a short-lived key, which every process
//! reads. One with the default writes its own only after it has seen another, so a fleet that
//! agrees on the default stores nothing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::keys::DEFAULT_SHARDS;
use super::side_channel::SideChannel;
use super::topology::Topology;
use crate::error::Error;

const POLL_EVERY: Duration = Duration::from_secs(1);
const KEY_LIFETIME: Duration = Duration::from_secs(3);
const WARN_EVERY: Duration = Duration::from_secs(60);

struct Watcher {
    redis: SideChannel,
    ours: usize,
    warned_at: Option<Instant>,
}

/// Runs for the life of the store.
pub(super) async fn watch(topology: Arc<Topology>) {
    let mut watcher = Watcher {
        ours: topology.settings.names.shards(),
        redis: SideChannel::new(topology),
        warned_at: None,
    };
    watcher.redis.first_attempt().await;
    loop {
        let _the_breaker_reports_an_outage = watcher.compare().await;
        tokio::time::sleep(POLL_EVERY).await;
    }
}

impl Watcher {
    async fn compare(&mut self) -> Result<(), Error> {
        let (key, ours) = (self.redis.key("key-shards"), self.ours);
        let (stored,): (Option<usize>,) = self.redis.query(redis::cmd("MGET").arg(&key)).await?;
        let theirs = stored.filter(|theirs| *theirs != ours);
        if let Some(theirs) = theirs
            && self.warned_at.is_none_or(|at| at.elapsed() >= WARN_EVERY)
        {
            self.warned_at = Some(Instant::now());
            tracing::warn!(
                "LIMITS ARE NOT SHARED: this process has {ours} key shards, and another on the \
                 same Redis has {theirs}; give every process the same --key-shards"
            );
        }
        if theirs.is_some() || ours != DEFAULT_SHARDS {
            self.redis
                .query::<()>(
                    redis::cmd("PSETEX")
                        .arg(&key)
                        .arg(KEY_LIFETIME.as_millis() as u64)
                        .arg(ours),
                )
                .await?;
        }
        Ok(())
    }
}
