//! What a process does for Redis once a second: it notices lost data, and sweeps out kept keys that
//! have ended. `lua/kept_keys.lua` says what those are.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use futures_util::future::join_all;
use redis::cmd;

use super::keys::KeyShard;
use super::receipts::unique_name;
use super::script::SWEEP;
use super::side_channel::SideChannel;
use super::topology::Topology;
use crate::error::Error;

const EVERY: Duration = Duration::from_secs(1);

/// A marker outlasts an outage of this length, and no loss is looked for after a longer one.
const MARKER_LIFE: Duration = Duration::from_secs(3_600);

/// The pause between sweeps while there are no kept keys.
const QUIET_PAUSE: Duration = Duration::from_secs(5);

const SHARDS_A_SWEEP: usize = 64;

/// Each call removes up to 256 keys, so a shard loses at most 4,096 in a sweep.
const CALLS_A_SHARD: usize = 16;

/// The log repeats a finding no sooner than this.
const LOG_EVERY: Duration = Duration::from_secs(60);

struct Upkeep {
    topology: Arc<Topology>,
    /// For the keys under the common tag.
    common: SideChannel,
    marker_name: String,
    /// By shard, or `None` for the common tag.
    markers: HashMap<Option<KeyShard>, Marker>,
    next_shard: usize,
    logged_at: HashMap<&'static str, Instant>,
}

/// A count that this process keeps in Redis. If Redis has less than it once confirmed, it has lost
/// data.
struct Marker {
    redis: SideChannel,
    confirmed: u64,
    confirmed_at: Instant,
}

/// Runs for the life of the store.
pub(super) async fn run(topology: Arc<Topology>) {
    let mut upkeep = Upkeep {
        common: SideChannel::new(topology.clone()),
        topology,
        marker_name: format!("marker:{}", unique_name()),
        markers: HashMap::default(),
        next_shard: 0,
        logged_at: HashMap::default(),
    };
    upkeep.common.first_attempt().await;
    loop {
        upkeep.look_for_loss().await;
        tokio::time::sleep(EVERY).await;
        // A test that sets the time would lose its keys to Redis's own.
        if upkeep.topology.settings.injected_time() == 0 {
            let _the_breaker_reports_an_outage = upkeep.sweep().await;
        }
    }
}

impl Marker {
    /// Raises the count, and says whether Redis had lost it.
    async fn advance(&mut self, name: &str) -> Result<bool, Error> {
        let key = self.redis.key(name);
        let (stored,): (Option<u64>,) = self.redis.query(cmd("MGET").arg(&key)).await?;
        let is_lost =
            stored.unwrap_or(0) < self.confirmed && self.confirmed_at.elapsed() < MARKER_LIFE;
        let (count, sent_at) = (self.confirmed + 1, Instant::now());
        let lifetime = MARKER_LIFE.as_millis() as u64;
        let written = self
            .redis
            .query::<()>(cmd("PSETEX").arg(&key).arg(lifetime).arg(count))
            .await;
        match written {
            Ok(()) => (self.confirmed, self.confirmed_at) = (count, sent_at),
            // The loss is reported now, and must not be again.
            Err(_) if is_lost => self.confirmed = 0,
            Err(_) => {}
        }
        Ok(is_lost)
    }
}

impl Upkeep {
    /// Each node has a marker, since one can lose its data alone.
    async fn look_for_loss(&mut self) {
        let topology = &self.topology;
        let shards: Vec<_> = match topology.settings.by_slot.load(Relaxed) {
            true => topology.first_shards().into_iter().map(Some).collect(),
            false => vec![None],
        };
        self.markers.retain(|shard, _| shards.contains(shard));
        for shard in shards {
            self.markers.entry(shard).or_insert_with(|| Marker {
                redis: SideChannel::to_shard(topology.clone(), shard),
                confirmed: 0,
                confirmed_at: Instant::now(),
            });
        }
        let looks = self
            .markers
            .values_mut()
            .map(|marker| marker.advance(&self.marker_name));
        if join_all(looks)
            .await
            .iter()
            .any(|look| matches!(look, Ok(true)))
        {
            self.report_loss(
                "Redis has lost data, by a flush, a restart, a failover or eviction; the usage that it lost starts from zero",
            );
        }
    }

    /// One process at a time sweeps for all, so that a large fleet costs Redis no more.
    async fn sweep(&mut self) -> Result<(), Error> {
        let turn = self.common.key("sweeping");
        let take_turn = |length: Duration| {
            cmd("PSETEX")
                .arg(&turn)
                .arg(length.as_millis() as u64)
                .arg(1)
                .take()
        };
        let is_down = self.topology.health().is_err();
        // A Redis that is out of memory counts as down and takes no write, but must still be swept.
        if !is_down {
            let (is_taken,): (Option<u8>,) = self.common.query(cmd("MGET").arg(&turn)).await?;
            if is_taken.is_some() {
                return Ok(());
            }
            self.common.query::<()>(&take_turn(EVERY * 9 / 10)).await?;
        }
        let (count, mut has_kept_keys) = (self.topology.settings.names.shards(), false);
        for _ in 0..count.min(SHARDS_A_SWEEP) {
            self.next_shard = (self.next_shard + 1) % count;
            has_kept_keys |= self
                .sweep_shard(self.next_shard as KeyShard)
                .await
                .unwrap_or(false);
        }
        if !has_kept_keys && !is_down && count <= SHARDS_A_SWEEP {
            self.common.query::<()>(&take_turn(QUIET_PAUSE)).await?;
        }
        Ok(())
    }

    /// Says whether the shard had any kept keys.
    async fn sweep_shard(&mut self, shard: KeyShard) -> Result<bool, Error> {
        let redis = SideChannel::to_shard(self.topology.clone(), Some(shard)).even_when_full();
        let index = redis.key("kept");
        if redis.query::<u64>(cmd("ZCARD").arg(&index)).await? == 0 {
            return Ok(false);
        }
        let mut sweep = SWEEP.command(true);
        sweep
            .arg(1)
            .arg(&index)
            .arg(self.topology.settings.names.shards());
        for _ in 0..CALLS_A_SHARD {
            let (has_more, is_full, lost_keys): (bool, bool, u64) = redis.query(&sweep).await?;
            if lost_keys > 0 {
                self.report_loss(
                    "Redis has lost quotas or lock-outs, which start from zero; under an allkeys maxmemory-policy it evicts them",
                );
            }
            if is_full && self.is_news("full") {
                tracing::warn!(
                    "Redis has as many quotas and lock-outs as are kept safe from eviction, so new ones get an expiry; you have over a million, or a client is making up keys"
                );
            }
            if !has_more {
                break;
            }
        }
        Ok(true)
    }

    fn report_loss(&mut self, what: &'static str) {
        self.topology.settings.data_losses.fetch_add(1, Relaxed);
        if self.is_news(what) {
            tracing::error!("{what}");
        }
    }

    fn is_news(&mut self, finding: &'static str) -> bool {
        let is_news = self
            .logged_at
            .get(finding)
            .is_none_or(|at| at.elapsed() > LOG_EVERY);
        if is_news {
            self.logged_at.insert(finding, Instant::now());
        }
        is_news
    }
}
