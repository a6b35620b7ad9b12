//! What the tasks of one node share.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use super::breaker::Breaker;
use super::in_flight::InFlight;
use super::queue::Queue;
use crate::clock::{Clock, MAX_TIME};
use crate::store::redis::script::CallTime;
use crate::store::redis::settings::Settings;

pub(super) struct Shared {
    pub(super) queue: Queue,
    pub(super) breaker: Breaker,
    pub(super) in_flight: InFlight,
    pub(super) settings: Arc<Settings>,
    /// Held by the batcher that is answering a large batch.
    pub(super) turn: tokio::sync::Mutex<()>,
    /// How far the node's clock was ahead of ours, when that last mattered.
    pub(super) clock_lead: AtomicI64,
}

impl Shared {
    pub(super) fn call_time(&self) -> CallTime {
        let about = Clock::system()
            .now()
            .unix
            .saturating_add_signed(self.clock_lead.load(Relaxed));
        CallTime {
            injected: self.settings.injected_time(),
            about: about.min(MAX_TIME),
        }
    }

    pub(super) fn note_time(&self, now: u64) {
        self.clock_lead
            .store(now as i64 - Clock::system().now().unix as i64, Relaxed);
    }
}
