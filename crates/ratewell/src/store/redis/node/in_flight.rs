//! How much is on its way to a node, and how much more may go.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::Notify;

use crate::store::redis::script::MAX_CALL_ITEMS;

/// The batches that may always be in flight. With one, Redis would idle while we read a reply; with
/// many, batches would be small.
pub(super) const USUAL_BATCHES: usize = 3;

/// A longer round trip has room for more, at a pace well below what Redis can do. So the room grows
/// with distance, and an overloaded Redis cannot make it grow by its own delay.
const WEIGHT_PER_MILLISECOND: usize = 25;
const MOST_WEIGHT: usize = 8_192;

#[derive(Default)]
pub(super) struct InFlight {
    batches: AtomicUsize,
    weight: AtomicUsize,
    round_trip_millis: AtomicUsize,
    became_busy: Notify,
}

impl InFlight {
    pub(super) fn add(&self, weight: usize) {
        self.weight.fetch_add(weight, Relaxed);
        if self.batches.fetch_add(1, Relaxed) + 1 == USUAL_BATCHES {
            self.became_busy.notify_one();
        }
    }

    pub(super) fn remove(&self, weight: usize) {
        self.weight.fetch_sub(weight, Relaxed);
        self.batches.fetch_sub(1, Relaxed);
    }

    pub(super) fn note_round_trip(&self, took: Duration) {
        self.round_trip_millis
            .store(took.as_millis() as usize, Relaxed);
    }

    /// Whether all the usual batches are in flight, so that a new request has to wait.
    pub(super) fn is_busy(&self) -> bool {
        self.batches.load(Relaxed) >= USUAL_BATCHES
    }

    pub(super) async fn until_busy(&self) {
        while !self.is_busy() {
            self.became_busy.notified().await;
        }
    }

    /// The weight that may go in batches beyond the usual ones.
    pub(super) fn room(&self) -> usize {
        let by_distance = WEIGHT_PER_MILLISECOND * self.round_trip_millis.load(Relaxed);
        by_distance
            .clamp(USUAL_BATCHES * MAX_CALL_ITEMS, MOST_WEIGHT)
            .saturating_sub(self.weight.load(Relaxed))
    }
}
