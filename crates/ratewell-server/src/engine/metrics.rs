//! The Prometheus page. Every label comes from the config, so no request can add a series.

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::{Engine, Origin, Outcome};

const LATENCY_SECONDS: [f64; 13] = [1e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25];

type Labelled = Family<Vec<(&'static str, String)>, Counter>;

pub(crate) struct Metrics {
    pub(super) latency: Histogram,
    pub(super) degraded: Counter,
    pub(crate) batch_size: Histogram,
    pub(crate) reloads: Counter,
    pub(crate) failed_reloads: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            latency: Histogram::new(LATENCY_SECONDS),
            degraded: Counter::default(),
            batch_size: Histogram::new(exponential_buckets(1.0, 2.0, 11)),
            reloads: Counter::default(),
            failed_reloads: Counter::default(),
        }
    }
}

impl Engine {
    /// Made afresh for each scrape, so that a rule that a reload removed leaves the page.
    pub(crate) fn metrics_page(&self) -> String {
        let (decisions, shadow_denials, reloads) = (Labelled::default(), Labelled::default(), Labelled::default());
        let (rules, envoy) = (self.rules.load(), self.envoy.load());
        for Origin { name, tally, .. } in rules.origins().chain(envoy.origins()).chain([&self.inline]) {
            let shadow_denied = tally.count(Outcome::ShadowDenied);
            let allowed = tally.count(Outcome::Allowed) + shadow_denied;
            for (outcome, count) in [("allowed", allowed), ("denied", tally.count(Outcome::Denied))] {
                decisions.get_or_create(&vec![("rule", name.clone()), ("outcome", outcome.into())]).inc_by(count);
            }
            shadow_denials.get_or_create(&vec![("rule", name.clone())]).inc_by(shadow_denied);
        }
        let Metrics { latency, degraded, batch_size, reloads: reloaded, failed_reloads } = &self.metrics;
        for (outcome, count) in [("ok", reloaded), ("failed", failed_reloads)] {
            reloads.get_or_create(&vec![("outcome", outcome.into())]).inc_by(count.get());
        }

        let mut page = Registry::with_prefix("ratewell");
        page.register("decisions", "Checks, by each rule's own verdict", decisions);
        page.register("shadow_denials", "Checks that a shadow rule would have denied", shadow_denials);
        page.register("degraded_decisions", "Operations that a failure policy answered", degraded.clone());
        page.register("decision_duration_seconds", "Time in the store for one operation", latency.clone());
        page.register("batch_size", "Operations in one Redis script call", batch_size.clone());
        page.register(
            "store_up",
            "1 unless Redis or a node of it is down",
            ConstGauge::new(i64::from(self.health().is_ok())),
        );
        page.register("keys", "Keys held in this process", ConstGauge::new(self.memory.key_count() as i64));
        page.register("evictions", "Keys in use that the cap forced out", ConstCounter::new(self.memory.evictions()));
        page.register("reloads", "Reloads of a changed config", reloads);
        let mut text = String::new();
        let _infallible = encode(&mut text, &page);
        text
    }
}
