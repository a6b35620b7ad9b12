//! Which node serves each shard. Requests read it without a lock; `sentinel` and `cluster` keep it
//! current.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use arc_swap::{ArcSwap, ArcSwapOption};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Notify, SetOnce, watch};

use crate::error::{Error, Kind};
use crate::store::redis::keys::KeyShard;
use crate::store::redis::node::Node;
use crate::store::redis::settings::Settings;
use crate::store::redis::url::Address;

/// The most nodes that redirections can make us connect to.
const MAX_NODES: usize = 1_024;

#[derive(Clone)]
struct Routes {
    nodes: Vec<Arc<Node>>,
    /// For each shard, its place in `nodes`.
    owners: Vec<Option<usize>>,
    /// Why a shard has no owner.
    why_unowned: Error,
}

impl Routes {
    fn position(&self, address: &Address) -> Option<usize> {
        self.nodes
            .iter()
            .position(|node| *node.address() == *address)
    }
}

pub(crate) struct Topology {
    pub(crate) settings: Arc<Settings>,
    routes: ArcSwap<Routes>,
    changing: Mutex<()>,
    /// True once discovery has had its first success or failure.
    tried: watch::Sender<bool>,
    /// Raised by a request that found the routes out of date.
    pub(crate) doubted: Notify,
    /// Why this process must not use the store, while others have another number of key shards.
    pub(crate) refusal: ArcSwapOption<Error>,
    pub(crate) has_compared_shards: SetOnce<()>,
    pub(super) runtime: Handle,
    /// How many requests that span slots have started, and how many have ended.
    pub(super) spanning_started: AtomicU64,
    pub(super) spanning_ended: AtomicU64,
}

impl Topology {
    pub(crate) fn new(settings: Arc<Settings>) -> Self {
        let why_unowned = Error::new(Kind::Unavailable, "the store's nodes are not known yet");
        let routes = ArcSwap::from_pointee(Routes {
            nodes: Vec::new(),
            owners: Vec::new(),
            why_unowned,
        });
        Self {
            settings,
            routes,
            changing: Mutex::new(()),
            tried: watch::Sender::new(false),
            doubted: Notify::new(),
            refusal: ArcSwapOption::empty(),
            has_compared_shards: SetOnce::new(),
            runtime: Handle::current(),
            spanning_started: AtomicU64::new(0),
            spanning_ended: AtomicU64::new(0),
        }
    }

    pub(crate) fn ensure_accepted(&self) -> Result<(), Error> {
        self.refusal.load().as_deref().cloned().map_or(Ok(()), Err)
    }

    /// A caller holds its node, so one that has just been replaced still answers what it was sent.
    pub(crate) fn node(&self, shard: KeyShard) -> Result<Arc<Node>, Error> {
        self.ensure_accepted()?;
        let routes = self.routes.load();
        let owner = routes.owners.get(usize::from(shard)).copied().flatten();
        owner
            .map(|owner| routes.nodes[owner].clone())
            .ok_or_else(|| routes.why_unowned.clone())
    }

    /// Whether requests are queueing for the node that has a key.
    pub(crate) fn is_queueing(&self, key: &[u8]) -> bool {
        let routes = self.routes.load();
        let owner = routes
            .owners
            .get(usize::from(self.settings.names.shard(key)))
            .copied()
            .flatten();
        owner.is_some_and(|owner| routes.nodes[owner].is_queueing())
    }

    pub(crate) fn nodes(&self) -> Vec<Arc<Node>> {
        self.routes.load().nodes.clone()
    }

    /// The first shard of each node that has any.
    pub(crate) fn first_shards(&self) -> Vec<KeyShard> {
        let routes = self.routes.load();
        let first_of = |node| routes.owners.iter().position(|owner| *owner == Some(node));
        let firsts = (0..routes.nodes.len()).filter_map(first_of);
        firsts.map(|shard| shard as KeyShard).collect()
    }

    pub(crate) fn health(&self) -> Result<(), Error> {
        self.ensure_accepted()?;
        let routes = self.routes.load();
        if routes.owners.is_empty() || routes.owners.contains(&None) {
            return Err(routes.why_unowned.clone());
        }
        routes
            .nodes
            .iter()
            .try_for_each(|node| node.breaker().health())
    }

    /// Waits for discovery and for each node's first connection. One node that works is enough.
    pub(crate) async fn first_attempt(&self) -> Result<(), Error> {
        let _sender_is_ours = self
            .tried
            .subscribe()
            .wait_for(|tried| *tried)
            .await
            .map(drop);
        let routes = self.routes.load_full();
        let mut outcome = Err(routes.why_unowned.clone());
        for node in &routes.nodes {
            outcome = outcome.or(node.breaker().settled().await.map(drop));
        }
        outcome
    }

    /// Sets each shard's owner. Nodes that stay keep their connections.
    pub(crate) fn assign<'a>(&self, owner: impl Fn(KeyShard) -> Option<&'a Address>) {
        let _changing = self.changing.lock();
        let old = self.routes.load();
        let why_unowned = Error::new(
            Kind::Unavailable,
            format_args!(
                "Redis at {} has a slot that no node serves",
                self.settings.url
            ),
        );
        let mut new = Routes {
            nodes: Vec::new(),
            owners: Vec::new(),
            why_unowned,
        };
        for shard in 0..self.settings.names.shards() {
            let place = owner(shard as KeyShard).map(|address| {
                new.position(address).unwrap_or_else(|| {
                    let kept = old.position(address).map(|place| old.nodes[place].clone());
                    new.nodes.push(kept.unwrap_or_else(|| {
                        Node::start(address.clone(), shard as KeyShard, &self.settings)
                    }));
                    new.nodes.len() - 1
                })
            });
            new.owners.push(place);
        }
        for node in new
            .nodes
            .iter()
            .filter(|node| old.position(node.address()).is_none())
        {
            if *self.tried.borrow() {
                tracing::info!(node = %node.address(), "store has a new master");
            }
        }
        self.routes.store(Arc::new(new));
        self.tried.send_replace(true);
    }

    /// Discovery failed. The nodes that are known already go on serving.
    pub(crate) fn undiscovered(&self, error: Error) {
        let _changing = self.changing.lock();
        if self.routes.load().owners.is_empty() {
            let was_wrong_setup = self.routes.load().why_unowned.is_wrong_setup();
            if !*self.tried.borrow() || was_wrong_setup != error.is_wrong_setup() {
                if error.is_wrong_setup() {
                    tracing::error!(%error, "store cannot be used");
                } else {
                    tracing::warn!(%error, "store is down");
                }
            }
            self.routes.store(Arc::new(Routes {
                nodes: Vec::new(),
                owners: Vec::new(),
                why_unowned: error,
            }));
            self.tried.send_replace(true);
        }
    }

    /// The node that a redirection named. With `owns`, that shard goes there from now on.
    pub(crate) fn redirect(
        &self,
        address: &Address,
        owns: Option<KeyShard>,
    ) -> Result<Arc<Node>, Error> {
        let _changing = self.changing.lock();
        let mut routes = self.routes.load_full();
        let place = match routes.position(address) {
            Some(place) => place,
            None if routes.nodes.len() >= MAX_NODES => return Err(routes.why_unowned.clone()),
            None => {
                tracing::info!(node = %address, "store has a new master");
                Arc::make_mut(&mut routes).nodes.push(Node::start(
                    address.clone(),
                    owns.unwrap_or(0),
                    &self.settings,
                ));
                routes.nodes.len() - 1
            }
        };
        if let Some(shard) = owns
            .map(usize::from)
            .filter(|shard| routes.owners[*shard] != Some(place))
        {
            Arc::make_mut(&mut routes).owners[shard] = Some(place);
            self.doubted.notify_one();
        }
        self.routes.store(routes.clone());
        Ok(routes.nodes[place].clone())
    }
}
