//! The store that processes share through Redis or Valkey.
//!
//! A request goes to the `lane` of the node that holds its keys and waits in its `queue`. A `courier` packs all that
//! waits into a `plan`, sends it over the lane's `link`, and turns the `reply` into decisions.

mod builder;
mod connection;
mod courier;
mod keys;
mod lane;
mod link;
mod plan;
mod queue;
mod reply;
mod request;
mod task;
mod tls;
mod url;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

pub use builder::RedisStoreBuilder;
use tokio::sync::oneshot;
use tokio_rustls::TlsConnector;

use self::connection::{timed_out, unavailable};
use self::keys::KeyNames;
use self::lane::Lane;
use self::request::{Bounce, Delivery, Failure, Part, Request};
use self::url::StoreUrl;
use crate::decision::Results;
use crate::error::Error;
use crate::group::Claim;
use crate::item::{Item, Operation};

type BatchObserver = Arc<dyn Fn(usize) + Send + Sync>;

struct Settings {
    url: StoreUrl,
    tls: Option<TlsConnector>,
    names: KeyNames,
    timeout: Duration,
    max_queue: usize,
    /// Whether each script call must keep to one slot: on Cluster, and behind a proxy that has answered `CROSSSLOT`.
    by_slot: AtomicBool,
    batch_observer: Option<BatchObserver>,
    #[cfg(test)]
    clock: Option<crate::ManualClock>,
}

impl Settings {
    /// Connecting takes several round trips and no caller waits for it past its own deadline, so it may take longer.
    fn connect_timeout(&self) -> Duration {
        self.timeout.max(Duration::from_secs(2))
    }

    /// The time for the script to use, or 0 for Redis's own.
    fn injected_time(&self) -> u64 {
        #[cfg(test)]
        if let Some(clock) = &self.clock {
            return clock.micros();
        }
        0
    }
}

pub(crate) struct RedisStore {
    settings: Arc<Settings>,
    lane: Arc<Lane>,
}

impl RedisStore {
    fn start(settings: Settings) -> Arc<Self> {
        let settings = Arc::new(settings);
        Arc::new(Self { lane: Lane::start(settings.url.addresses[0].clone(), &settings), settings })
    }

    async fn first_attempt(&self) -> Result<(), Error> {
        self.lane.link().settled().await.map(drop)
    }

    pub(crate) fn health(&self) -> Result<(), Error> {
        self.lane.link().health()
    }

    pub(crate) async fn apply(
        self: &Arc<Self>,
        operation: Operation,
        items: &[Item<'_>],
        claims: &[Claim],
    ) -> Result<Results, Error> {
        let (names, deadline) = (&self.settings.names, Instant::now() + self.settings.timeout);
        loop {
            let part = |(item, claim): (&Item, &Claim)| Part {
                limit: item.limit.clone(),
                name: names.name(item, names.shard(item.key)),
                claim: *claim,
            };
            let (caller, answer) = oneshot::channel();
            let parts = items.iter().zip(claims).map(part).collect();
            self.lane.submit(Request {
                operation,
                parts,
                shard: 0,
                delivery: Delivery::Batched,
                deadline,
                caller: Some(caller),
            })?;
            match answer.await.map_err(|_| self.lane.stopped())? {
                Ok(results) => return Ok(results),
                Err(Failure::Final(error)) => return Err(error),
                Err(Failure::Bounced(Bounce::NotServing)) if Instant::now() < deadline => {}
                Err(Failure::Bounced(Bounce::NotServing)) => {
                    return Err(timed_out(&self.settings.url, self.settings.timeout));
                }
                Err(Failure::Bounced(Bounce::Moved(node) | Bounce::Ask(node))) => {
                    return Err(unavailable(&node, "is a Cluster node"));
                }
                Err(Failure::Bounced(_)) => return Err(unavailable(&self.lane.link().address, "is a Cluster node")),
            }
        }
    }
}

impl fmt::Display for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.settings.url.fmt(f)
    }
}
