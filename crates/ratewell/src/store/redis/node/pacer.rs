//! Sends extra batches when Redis is far away. Waiting for one of the usual batches to return would
//! cost a request most of a round trip, before its own has begun.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;

use super::batcher::Batcher;
use super::shared::Shared;

/// A request may wait for a usual batch for this fraction of the time-out.
const SHARE_OF_TIME_OUT: u32 = 50;

/// Runs for the life of the node.
pub(super) async fn run(node: Arc<Shared>) {
    let longest_wait = (node.settings.timeout / SHARE_OF_TIME_OUT).max(Duration::from_millis(1));
    let mut extra_batches = JoinSet::new();
    loop {
        node.in_flight.until_busy().await;
        tokio::time::sleep(longest_wait).await;
        while extra_batches.try_join_next().is_some() {}
        while node
            .queue
            .oldest()
            .is_some_and(|at| at.elapsed() >= longest_wait)
        {
            let mut batcher = Batcher::new(node.clone());
            if !batcher.take(node.in_flight.room()) {
                break;
            }
            extra_batches.spawn(async move { batcher.send_taken().await });
        }
    }
}
