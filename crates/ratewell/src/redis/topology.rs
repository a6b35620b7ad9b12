//! Which node serves each shard. Requests read it without a lock; `sentinel` and `cluster` keep it current.

use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::Settings;
use super::keys::KeyShard;
use super::lane::Lane;
use super::url::Address;
use crate::error::{Error, Kind};

/// The most nodes that redirections can make us connect to.
const MAX_NODES: usize = 1_024;

#[derive(Clone)]
struct Routes {
    lanes: Vec<Arc<Lane>>,
    /// For each shard, its place in `lanes`.
    owners: Vec<Option<usize>>,
    /// Why a shard has no owner.
    gap: Error,
}

impl Routes {
    fn position(&self, address: &Address) -> Option<usize> {
        self.lanes.iter().position(|lane| lane.link().address == *address)
    }
}

pub(super) struct Topology {
    pub(super) settings: Arc<Settings>,
    routes: ArcSwap<Routes>,
    changing: Mutex<()>,
    /// True once discovery has had its first success or failure.
    tried: watch::Sender<bool>,
    /// Raised by a request that found the routes out of date.
    pub(super) doubted: Notify,
}

impl Topology {
    pub(super) fn new(settings: Arc<Settings>) -> Self {
        let gap = Error::new(Kind::Unavailable, "the store's nodes are not known yet");
        let routes = ArcSwap::from_pointee(Routes { lanes: Vec::new(), owners: Vec::new(), gap });
        Self { settings, routes, changing: Mutex::new(()), tried: watch::Sender::new(false), doubted: Notify::new() }
    }

    /// A caller holds its lane, so a node that has just been replaced still answers what it was sent.
    pub(super) fn lane(&self, shard: KeyShard) -> Result<Arc<Lane>, Error> {
        let routes = self.routes.load();
        let owner = routes.owners.get(usize::from(shard)).copied().flatten();
        owner.map(|owner| routes.lanes[owner].clone()).ok_or_else(|| routes.gap.clone())
    }

    pub(super) fn lanes(&self) -> Vec<Arc<Lane>> {
        self.routes.load().lanes.clone()
    }

    pub(super) fn health(&self) -> Result<(), Error> {
        let routes = self.routes.load();
        if routes.owners.is_empty() || routes.owners.contains(&None) {
            return Err(routes.gap.clone());
        }
        routes.lanes.iter().try_for_each(|lane| lane.link().health())
    }

    /// Waits for discovery and for each node's first connection. One node that works is enough.
    pub(super) async fn first_attempt(&self) -> Result<(), Error> {
        let _sender_is_ours = self.tried.subscribe().wait_for(|tried| *tried).await.map(drop);
        let routes = self.routes.load_full();
        let mut outcome = Err(routes.gap.clone());
        for lane in &routes.lanes {
            outcome = outcome.or(lane.link().settled().await.map(drop));
        }
        outcome
    }

    /// Sets each shard's owner. Nodes that stay keep their lanes.
    pub(super) fn assign<'a>(&self, owner: impl Fn(KeyShard) -> Option<&'a Address>) {
        let _changing = self.changing.lock();
        let old = self.routes.load();
        let gap = Error::new(
            Kind::Unavailable,
            format_args!("Redis at {} has a slot that no node serves", self.settings.url),
        );
        let mut new = Routes { lanes: Vec::new(), owners: Vec::new(), gap };
        for shard in 0..self.settings.names.shards() {
            let place = owner(shard as KeyShard).map(|address| {
                new.position(address).unwrap_or_else(|| {
                    new.lanes
                        .push(old.position(address).map_or_else(|| self.open(address), |kept| old.lanes[kept].clone()));
                    new.lanes.len() - 1
                })
            });
            new.owners.push(place);
        }
        for lane in new.lanes.iter().filter(|lane| old.position(&lane.link().address).is_none()) {
            if *self.tried.borrow() {
                tracing::info!(node = %lane.link().address, "store has a new master");
            }
        }
        self.routes.store(Arc::new(new));
        self.tried.send_replace(true);
    }

    /// Discovery failed. The nodes that are known already go on serving.
    pub(super) fn undiscovered(&self, error: Error) {
        let _changing = self.changing.lock();
        if self.routes.load().owners.is_empty() {
            if !*self.tried.borrow() || self.routes.load().gap.is_auth() != error.is_auth() {
                tracing::warn!(%error, "store is down");
            }
            self.routes.store(Arc::new(Routes { lanes: Vec::new(), owners: Vec::new(), gap: error }));
            self.tried.send_replace(true);
        }
    }

    /// The lane of a node that a redirection named. With `owns`, that shard goes there from now on.
    pub(super) fn redirect(&self, address: &Address, owns: Option<KeyShard>) -> Result<Arc<Lane>, Error> {
        let _changing = self.changing.lock();
        let mut routes = self.routes.load_full();
        let place = match routes.position(address) {
            Some(place) => place,
            None if routes.lanes.len() >= MAX_NODES => return Err(routes.gap.clone()),
            None => {
                tracing::info!(node = %address, "store has a new master");
                Arc::make_mut(&mut routes).lanes.push(self.open(address));
                routes.lanes.len() - 1
            }
        };
        if let Some(shard) = owns.map(usize::from).filter(|shard| routes.owners[*shard] != Some(place)) {
            Arc::make_mut(&mut routes).owners[shard] = Some(place);
            self.doubted.notify_one();
        }
        self.routes.store(routes.clone());
        Ok(routes.lanes[place].clone())
    }

    fn open(&self, address: &Address) -> Arc<Lane> {
        Lane::start(address.clone(), &self.settings)
    }
}
