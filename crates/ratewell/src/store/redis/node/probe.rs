//! Opens a connection, and finds out whether what answers it can run the limiter's script.

use std::sync::atomic::Ordering::Relaxed;

use redis::{Cmd, Pipeline, Value};

use super::connection::{Connection, unavailable, within};
use super::refusal::refusal;
use crate::error::Error;
use crate::store::redis::keys::KeyShard;
use crate::store::redis::script::PROBE;
use crate::store::redis::settings::Settings;
use crate::store::redis::url::{Address, Layout};

/// How many keys test a proxy's routing, both under one hash tag and across tags. Even with two
/// nodes, some key is all but sure to reach the other.
const ROUTING_TRIALS: usize = 16;

pub(super) struct Probe<'a> {
    settings: &'a Settings,
    key: String,
    /// The key's slot, on Cluster.
    slot: i64,
    /// Whether the address has yet to be tested for a proxy that shards.
    may_be_proxy: bool,
}

impl<'a> Probe<'a> {
    /// `shard` is one that the node is thought to serve.
    pub(super) fn new(settings: &'a Settings, shard: KeyShard) -> Self {
        let layout = &settings.url.layout;
        let key = settings
            .names
            .other_key((*layout == Layout::Cluster).then_some(shard), "probe");
        Self {
            settings,
            key,
            slot: settings.names.slot(shard) as i64,
            may_be_proxy: *layout == Layout::Single,
        }
    }

    /// A node that `was_down` must answer within the deadline, or its first request would open the
    /// breaker again.
    pub(super) async fn connect(
        &mut self,
        address: &Address,
        was_down: bool,
    ) -> Result<Connection, Error> {
        let settings = self.settings;
        let patience = if was_down {
            settings.timeout
        } else {
            settings.connect_timeout()
        };
        within(settings.connect_timeout(), address, async {
            let mut connection =
                Connection::open(address, settings.tls.as_ref(), &settings.login()).await?;
            let has_run = within(patience, address, self.run_script(&mut connection)).await?;
            if has_run && self.may_be_proxy {
                self.detect_sharding(&mut connection).await?;
                self.may_be_proxy = false;
            }
            Ok(connection)
        })
        .await
    }

    /// Returns false if the node works, but does not serve the probe's key.
    async fn run_script(&self, connection: &mut Connection) -> Result<bool, Error> {
        // A script cannot try EVALSHA, which needs a permission of its own.
        let mut calls = Pipeline::new();
        calls.add_command(PROBE.command(true).arg(1).arg(&self.key).take());
        calls.add_command(call_by_sha(&self.key));
        let replies = connection.send_all(&calls).await?;
        let first_error = replies.into_iter().find_map(|reply| match reply {
            Value::ServerError(error) if error.code() != "NOSCRIPT" => Some(error),
            _ => None,
        });
        let Some(error) = first_error else {
            return Ok(true);
        };
        match error.code() {
            "MOVED" | "ASK" | "TRYAGAIN" => Ok(false),
            "CLUSTERDOWN" if !self.slot_has_owner(connection).await? => Ok(false),
            _ => Err(refusal(connection.address(), &error)),
        }
    }

    /// Redis has one code for a cluster that is down and for a slot that no node serves. Only the
    /// first is this node's failure.
    async fn slot_has_owner(&self, connection: &mut Connection) -> Result<bool, Error> {
        let ranges = connection.query(redis::cmd("CLUSTER").arg("SLOTS")).await?;
        let has_slot = |range: &Value| matches!(range.as_sequence(), Some([Value::Int(first), Value::Int(last), ..]) if (*first..=*last).contains(&self.slot));
        Ok(ranges
            .as_sequence()
            .is_none_or(|ranges| ranges.iter().any(has_slot)))
    }

    /// A proxy routes a script by its first key, and never says that the others are elsewhere. But
    /// only the node with the common tag is ever sent the probe's source, so any other gives itself
    /// away by not knowing it.
    async fn detect_sharding(&self, connection: &mut Connection) -> Result<(), Error> {
        let names = &self.settings.names;
        let same_tag =
            (0..ROUTING_TRIALS).map(|nth| names.other_key(None, &format!("{nth}-probe")));
        let other_tags = (0..names.shards().min(ROUTING_TRIALS))
            .map(|nth| names.other_key(Some(nth as KeyShard), "probe"));
        let mut trials = Pipeline::new();
        for key in same_tag.chain(other_tags) {
            trials.add_command(call_by_sha(&key));
        }
        let replies = connection.send_all(&trials).await?;
        let went_elsewhere = |reply: &Value| matches!(reply, Value::ServerError(error) if error.code() == "NOSCRIPT");
        let node = connection.address();
        if replies.iter().take(ROUTING_TRIALS).any(went_elsewhere) {
            let cause = "is a proxy that spreads keys with no regard for their {hash tags}, which \
                         would multiply every limit; turn on its hash tags";
            return Err(unavailable(node, cause));
        }
        if replies.iter().any(went_elsewhere) && !self.settings.by_slot.swap(true, Relaxed) {
            tracing::warn!(
                %node,
                "Redis is a proxy that spreads keys over several nodes, and is used as one; add ?sharded=true to its URL"
            );
        }
        Ok(())
    }
}

/// Calls the probe's script, which then tries none of its commands.
fn call_by_sha(key: &str) -> Cmd {
    PROBE.command(false).arg(1).arg(key).arg("by sha").take()
}

/// Warns if Redis evicts keys. It opens its own connection, because twemproxy hangs up on `INFO`.
pub(super) async fn warn_of_eviction(node: &Address, settings: &Settings) {
    let ask = async {
        let mut connection =
            Connection::open(node, settings.tls.as_ref(), &settings.login()).await?;
        connection.query(redis::cmd("INFO").arg("memory")).await
    };
    let Ok(Value::BulkString(info)) = within(settings.connect_timeout(), node, ask).await else {
        return;
    };
    let info = String::from_utf8_lossy(&info);
    let policy = info
        .lines()
        .find_map(|line| line.strip_prefix("maxmemory_policy:"));
    match policy {
        None | Some("noeviction") => {}
        Some(policy) if policy.starts_with("volatile-") => tracing::warn!(
            %node, policy,
            "Redis's maxmemory-policy evicts keys when it is full; quotas, lock-outs and overrides are safe, but an evicted rate forgets its usage"
        ),
        Some(policy) => tracing::warn!(
            %node, policy,
            "Redis's maxmemory-policy evicts any key when it is full, even a quota's; use noeviction or volatile-lru"
        ),
    }
}
