//! Follows a Cluster's map of slots through failovers and reshardings.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use futures_util::future::select_ok;
use redis::{FromRedisValue, Value};

use super::routes::Topology;
use crate::error::Error;
use crate::store::redis::node::connection::{Connection, unavailable, within};
use crate::store::redis::url::Address;

/// The least time between two readings of the map, and so the most that a finished failover goes
/// unseen.
const LEAST_PAUSE: Duration = Duration::from_millis(200);

/// With nothing amiss, the map is still read this often, to learn of replicas and of nodes that
/// have left.
const MOST_PAUSE: Duration = Duration::from_secs(10);

/// Nodes asked at once, so that one that hangs costs nothing.
const ASKED_AT_ONCE: usize = 3;

struct SlotRange {
    slots: RangeInclusive<usize>,
    /// The master, then its replicas.
    nodes: Vec<Address>,
}

pub(super) async fn follow(topology: &Topology) {
    let seeds = &topology.settings.url.addresses;
    let mut known = seeds.clone();
    let mut failures = 0;
    loop {
        let asked = known
            .iter()
            .take(ASKED_AT_ONCE)
            .map(|node| Box::pin(read_map(topology, node)));
        match select_ok(asked).await.map(|(map, _)| map) {
            Ok(mut map) => {
                map.sort_by_key(|range| *range.slots.end());
                topology.assign(|shard| master_of(&map, topology.settings.names.slot(shard)));
                let current: Vec<_> = map
                    .iter()
                    .flat_map(|range| &range.nodes)
                    .chain(seeds)
                    .collect();
                known.retain(|node| current.contains(&node));
                for node in current {
                    if !known.contains(node) {
                        known.push(node.clone());
                    }
                }
                failures = 0;
            }
            Err(error) => {
                failures += ASKED_AT_ONCE;
                if failures >= known.len() {
                    topology.undiscovered(error);
                }
            }
        }
        let turn = ASKED_AT_ONCE % known.len();
        known.rotate_left(turn);
        let has_more_to_ask = failures > 0 && failures < known.len();
        if !has_more_to_ask {
            until_worth_reading(topology).await;
        }
    }
}

/// The master of a slot, in a map that is in order.
fn master_of(map: &[SlotRange], slot: usize) -> Option<&Address> {
    let range = map.get(map.partition_point(|range| *range.slots.end() < slot))?;
    range.nodes.first().filter(|_| range.slots.contains(&slot))
}

async fn until_worth_reading(topology: &Topology) {
    let since = Instant::now();
    tokio::time::sleep(LEAST_PAUSE).await;
    while topology.health().is_ok() && since.elapsed() < MOST_PAUSE {
        if tokio::time::timeout(LEAST_PAUSE, topology.doubted.notified())
            .await
            .is_ok()
        {
            return;
        }
    }
}

async fn read_map(topology: &Topology, node: &Address) -> Result<Vec<SlotRange>, Error> {
    let settings = &topology.settings;
    let in_use = topology
        .nodes()
        .into_iter()
        .find(|known| known.address() == node);
    let open = in_use.and_then(|known| known.breaker().current()?.ok());
    let exchange = async {
        let mut connection = match open {
            Some(connection) => connection,
            None => Connection::open(node, settings.tls.as_ref(), &settings.login()).await?,
        };
        connection.query(redis::cmd("CLUSTER").arg("SLOTS")).await
    };
    let reply = within(settings.connect_timeout(), node, exchange).await?;
    let map: Option<Vec<_>> = reply
        .as_sequence()
        .and_then(|ranges| ranges.iter().map(|range| slot_range(node, range)).collect());
    map.filter(|map| !map.is_empty())
        .ok_or_else(|| unavailable(node, "knows of no slots; has the Cluster been created?"))
}

fn slot_range(asked: &Address, range: &Value) -> Option<SlotRange> {
    let [Value::Int(first), Value::Int(last), nodes @ ..] = range.as_sequence()? else {
        return None;
    };
    let address = |node: &Value| {
        let [host, Value::Int(port), ..] = node.as_sequence()? else {
            return None;
        };
        Some(asked.peer(
            &String::from_redis_value_ref(host).unwrap_or_default(),
            u16::try_from(*port).ok()?,
        ))
    };
    let slots = usize::try_from(*first).ok()?..=usize::try_from(*last).ok()?;
    Some(SlotRange {
        slots,
        nodes: nodes.iter().map(address).collect::<Option<_>>()?,
    })
}
