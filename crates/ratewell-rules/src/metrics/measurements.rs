//! What a process measures as it runs.

use std::time::Instant;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use ratewell::{Action, Settlement};

const LATENCY_SECONDS: [f64; 13] = [
    1e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25,
];

const WAIT_SECONDS: [f64; 9] = [0.01, 0.1, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0];

/// The measurements of one store in one process. The counts by rule are in each rule's tally.
pub struct Metrics {
    pub(super) latency: Histogram,
    pub(super) waits: Histogram,
    pub(super) reservations: Counter,
    pub(super) settlements: Counter,
    pub(super) unchanged_settlements: Counter,
    pub(super) deferred_settlements: Counter,
    pub(super) pauses: Counter,
    pub(super) degraded: Counter,
    pub(super) batch_size: Histogram,
    pub(super) reloads: Counter,
    pub(super) failed_reloads: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            latency: Histogram::new(LATENCY_SECONDS),
            waits: Histogram::new(WAIT_SECONDS),
            reservations: Counter::default(),
            settlements: Counter::default(),
            unchanged_settlements: Counter::default(),
            deferred_settlements: Counter::default(),
            pauses: Counter::default(),
            degraded: Counter::default(),
            batch_size: Histogram::new(exponential_buckets(1.0, 2.0, 11)),
            reloads: Counter::default(),
            failed_reloads: Counter::default(),
        }
    }
}

impl Metrics {
    /// Notes an action that began at `started`. `is_degraded` says that Redis did not answer it.
    pub fn observe(&self, action: Action, started: Instant, is_degraded: bool) {
        // A request that may wait has its own histogram, since its time is not the store's.
        let histogram = match action.wait() {
            Some(_) => &self.waits,
            None => &self.latency,
        };
        histogram.observe(started.elapsed().as_secs_f64());
        if is_degraded {
            self.degraded.inc();
        } else if let Action::Pause(_) = action {
            self.pauses.inc();
        }
    }

    pub(crate) fn observe_reservation(&self) {
        self.reservations.inc();
    }

    /// Notes a settlement that began at `started`.
    pub fn observe_settlement(&self, started: Instant, settlement: &Settlement) {
        self.latency.observe(started.elapsed().as_secs_f64());
        let results = settlement.decisions().results();
        if results.iter().any(|result| result.is_degraded()) {
            self.deferred_settlements.inc();
        } else if settlement.has_changed() {
            self.settlements.inc();
        } else {
            self.unchanged_settlements.inc();
        }
    }

    /// Notes the number of operations in one call of Redis's script.
    pub fn observe_batch(&self, size: usize) {
        self.batch_size.observe(size as f64);
    }

    /// Notes the reload of a config that had changed.
    pub fn observe_reload(&self, has_failed: bool) {
        if has_failed {
            self.failed_reloads.inc();
        } else {
            self.reloads.inc();
        }
    }
}
