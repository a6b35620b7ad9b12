//! Commands on the few keys that hold no usage. They bypass the queue of checks, and no failure of
//! theirs trips a breaker.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use redis::{Cmd, FromRedisValue, Value};

use super::keys::KeyShard;
use super::node::connection::{Connection, timed_out, unavailable};
use super::node::error_reply::redirect;
use super::node::refusal::refusal;
use super::patience::within_running_time;
use super::request::Redirect;
use super::topology::Topology;
use super::url::Address;
use crate::error::Error;

const MAX_REDIRECTS: usize = 3;

pub(crate) struct SideChannel {
    topology: Arc<Topology>,
    /// The shard that the keys are in, or `None` for the common tag.
    shard: Option<KeyShard>,
    /// A node that is out of memory is used too, though it counts as down.
    even_when_full: bool,
    /// On Cluster, the node that has these keys. It may have none of our shards.
    owner: Mutex<Option<Connection>>,
    /// Picks the node to ask first, so that one that hangs is not asked for ever.
    failures: AtomicUsize,
}

impl SideChannel {
    pub(super) fn new(topology: Arc<Topology>) -> Self {
        Self::to_shard(topology, None)
    }

    pub(super) fn to_shard(topology: Arc<Topology>, shard: Option<KeyShard>) -> Self {
        Self {
            topology,
            shard,
            even_when_full: false,
            owner: Mutex::new(None),
            failures: AtomicUsize::new(0),
        }
    }

    pub(super) fn even_when_full(self) -> Self {
        Self {
            even_when_full: true,
            ..self
        }
    }

    pub(crate) fn key(&self, name: &str) -> String {
        self.topology.settings.names.other_key(self.shard, name)
    }

    pub(crate) async fn first_attempt(&self) {
        let _each_command_reports_a_failure = self.topology.first_attempt().await;
    }

    pub(crate) fn is_store_up(&self) -> bool {
        self.topology.health().is_ok()
    }

    /// No request waits for this command, so it gets the longer time-out of connecting.
    pub(crate) async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, Error> {
        self.query_within(self.topology.settings.connect_timeout(), command)
            .await
    }

    pub(crate) async fn query_within<T: FromRedisValue>(
        &self,
        limit: Duration,
        command: &Cmd,
    ) -> Result<T, Error> {
        let answer = within_running_time(limit, self.follow_redirects(command)).await;
        answer
            .unwrap_or_else(|| Err(timed_out(&self.topology.settings.url, limit)))
            .inspect_err(|_| {
                self.failures.fetch_add(1, Relaxed);
                *self.owner.lock() = None;
            })
    }

    async fn follow_redirects<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, Error> {
        let owner = self.owner.lock().clone();
        let mut connection = match (owner, self.shard) {
            (Some(owner), _) => owner,
            (None, Some(shard)) => {
                self.connection_to(self.topology.node(shard)?.address())
                    .await?
            }
            (None, None) => self.any_node()?,
        };
        let mut reply = connection.send(command).await?;
        for _ in 0..MAX_REDIRECTS {
            let Value::ServerError(error) = &reply else {
                break;
            };
            reply = match redirect(connection.address(), error) {
                Some(Redirect::Moved(owner)) => {
                    connection = self.connection_to(&owner).await?;
                    *self.owner.lock() = Some(connection.clone());
                    connection.send(command).await?
                }
                Some(Redirect::Ask(importer)) => {
                    connection = self.connection_to(&importer).await?;
                    let replies = connection
                        .send_all(redis::pipe().cmd("ASKING").add_command(command.clone()))
                        .await;
                    replies?.pop().unwrap_or(Value::Nil)
                }
                _ => break,
            };
        }
        match reply {
            Value::ServerError(error) => Err(refusal(connection.address(), &error)),
            value => T::from_redis_value(value)
                .map_err(|_| unavailable(connection.address(), "gave an odd reply")),
        }
    }

    fn any_node(&self) -> Result<Connection, Error> {
        let nodes = self.topology.nodes();
        let in_turn = nodes
            .iter()
            .cycle()
            .skip(self.failures.load(Relaxed) % nodes.len().max(1))
            .take(nodes.len());
        in_turn
            .filter_map(|node| node.breaker().current()?.ok())
            .next()
            .ok_or_else(|| {
                let connecting =
                    || Error::new(crate::error::Kind::Unavailable, "the store is connecting");
                self.topology.health().err().unwrap_or_else(connecting)
            })
    }

    async fn connection_to(&self, address: &Address) -> Result<Connection, Error> {
        let settings = &self.topology.settings;
        let nodes = self.topology.nodes();
        if let Some(node) = nodes.iter().find(|node| node.address() == address) {
            match node.breaker().settled().await {
                Err(error) if self.even_when_full && error.is_out_of_memory() => {}
                settled => return settled,
            }
        }
        Connection::open(address, settings.tls.as_ref(), &settings.login()).await
    }
}
