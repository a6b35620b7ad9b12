//! Which node has a key, and getting a request there: on one node, under Sentinel and on Cluster.

mod cluster;
mod cross_slot;
mod direct;
mod dispatch;
mod lockout_apart;
mod routes;
mod sentinel;
mod stand_in;

use std::sync::Arc;

pub(super) use self::cross_slot::send_apart;
pub(super) use self::direct::run_script;
pub(super) use self::dispatch::{SendError, send};
pub(super) use self::routes::Topology;
pub(super) use self::stand_in::{NO_STAND_IN, StandIn};
use super::url::Layout;

/// Keeps the routes current, for the life of the store.
pub(super) async fn discover(topology: Arc<Topology>) {
    let url = &topology.settings.url;
    match &url.layout {
        Layout::Sentinel { service, login } => sentinel::follow(&topology, service, login).await,
        Layout::Cluster => cluster::follow(&topology).await,
        Layout::Single => {
            topology.assign(|_| url.addresses.first());
            topology.doubted.notified().await;
            tracing::warn!(
                "{url} is a Cluster node, and is followed as one; name several with \
                 redis+cluster://"
            );
            cluster::follow(&topology).await;
        }
    }
}
