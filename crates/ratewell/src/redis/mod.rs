//! The store that processes share through Redis or Valkey.
//!
//! `dispatch` takes a request to the `lane` that the `topology` names, where it waits in a `queue`. A `courier` packs
//! all that waits into a `plan`, sends it over the lane's `link`, and turns the `reply` into decisions.

mod builder;
mod cluster;
mod connection;
mod courier;
mod dispatch;
mod keys;
mod lane;
mod link;
mod plan;
mod queue;
mod reply;
mod request;
mod scatter;
mod script;
mod sentinel;
mod task;
mod tls;
mod topology;
mod url;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

pub use builder::RedisStoreBuilder;
use tokio_rustls::TlsConnector;

use self::dispatch::Undone;
use self::keys::KeyNames;
use self::request::Part;
use self::task::Task;
use self::topology::Topology;
use self::url::{Layout, StoreUrl};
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
    topology: Arc<Topology>,
    _discovery: Task,
}

impl RedisStore {
    fn start(settings: Settings) -> Arc<Self> {
        let topology = Arc::new(Topology::new(Arc::new(settings)));
        Arc::new(Self { _discovery: Task::spawn(discover(topology.clone())), topology })
    }

    pub(crate) fn health(&self) -> Result<(), Error> {
        self.topology.health()
    }

    pub(crate) async fn apply(
        &self,
        operation: Operation,
        items: &[Item<'_>],
        claims: &[Claim],
    ) -> Result<Results, Error> {
        let Settings { names, timeout, .. } = &*self.topology.settings;
        let part = |(item, claim): (&Item, &Claim)| {
            let shard = names.shard(item.key);
            Part { limit: item.limit.clone(), name: names.name(item, shard), shard, claim: *claim }
        };
        let (parts, deadline) = (|| items.iter().zip(claims).map(part).collect(), Instant::now() + *timeout);
        match dispatch::send(&self.topology, operation, parts, deadline).await {
            Ok(results) => Ok(results),
            Err(Undone::Failed(error)) => Err(error),
            Err(Undone::KeysApart) => scatter::apply(self.topology.clone(), operation, parts(), deadline).await,
        }
    }
}

async fn discover(topology: Arc<Topology>) {
    let url = &topology.settings.url;
    match &url.layout {
        Layout::Sentinel { service, login } => sentinel::follow(&topology, service, login).await,
        Layout::Cluster => cluster::follow(&topology).await,
        Layout::Single => {
            topology.assign(|_| url.addresses.first());
            topology.doubted.notified().await;
            tracing::warn!("{url} is a Cluster node, and is followed as one; name several with redis+cluster://");
            cluster::follow(&topology).await;
        }
    }
}

impl fmt::Display for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.topology.settings.url.fmt(f)
    }
}
