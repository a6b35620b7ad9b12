//! What the server measures as it runs.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

const LATENCY_SECONDS: [f64; 13] = [
    1e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25,
];

const WAIT_SECONDS: [f64; 9] = [0.01, 0.1, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0];

pub(crate) struct Metrics {
    pub(crate) latency: Histogram,
    pub(crate) waits: Histogram,
    pub(crate) reservations: Counter,
    pub(crate) settlements: Counter,
    pub(crate) unchanged_settlements: Counter,
    pub(crate) deferred_settlements: Counter,
    pub(crate) pauses: Counter,
    pub(crate) degraded: Counter,
    pub(crate) batch_size: Histogram,
    pub(crate) reloads: Counter,
    pub(crate) failed_reloads: Counter,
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
