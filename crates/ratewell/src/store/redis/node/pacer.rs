//! Sends extra batches when Redis is far away. Waiting for one of the usual batches to return would
//! cost a request most of a round trip, before its own has begun.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;

use super::batcher::Batcher;
use super::shared::Shared;

/// A request may wait for a usual batch for this fraction of the deadline.
const SHARE_OF_DEADLINE: u32 = 50;

/// Runs for the life of the node.
pub(super) async fn run(node: Arc<Shared>) {
    let timeout = node.settings.timeout;
    let longest_wait = (timeout / SHARE_OF_DEADLINE).max(Duration::from_millis(1));
    let mut extra_batches = JoinSet::new();
    loop {
        node.in_flight.until_busy().await;
        tokio::time::sleep(longest_wait).await;
        while extra_batches.try_join_next().is_some() {}
        let has_waited = |deadline: Instant| deadline + longest_wait <= Instant::now() + timeout;
        while node.queue.next_deadline().is_some_and(has_waited) {
            let mut batcher = Batcher::new(node.clone());
            if !batcher.take(node.in_flight.room()) {
                break;
            }
            extra_batches.spawn(async move { batcher.send_taken().await });
        }
    }
}
