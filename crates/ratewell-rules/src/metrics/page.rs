//! The Prometheus page. Every label comes from the config, so no request can add a series.

use std::sync::Arc;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use ratewell::shared::Freshness;
use ratewell::{MemoryStore, Store};

use super::measurements::Metrics;
use crate::overrides::Overrides;
use crate::tally::{Outcome, OutcomeCounts, Tally};

type Labels = Vec<(&'static str, String)>;
type Labelled = Family<Labels, Counter>;

/// The `Content-Type` to serve the page with.
pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// What the page is made from.
pub struct Page<'a> {
    /// The process's measurements.
    pub metrics: &'a Metrics,
    /// The store that they are of.
    pub store: &'a Store,
    /// The memory store or, with Redis, that of the `local` failure policy, if it is at hand.
    pub memory: Option<&'a MemoryStore>,
    /// The counts by rule. Those of one name are added up.
    pub tallies: Vec<Arc<Tally>>,
    /// The process's copy of the overrides.
    pub overrides: &'a Overrides,
    /// Whether old rules stay in place of a bad file.
    pub has_failed_reload: bool,
}

impl Page<'_> {
    /// Builds the text afresh for each scrape, so that rules removed by a reload drop off it.
    pub fn render(&self) -> String {
        let mut page = Registry::with_prefix("ratewell");
        register_decisions(&mut page, self);
        register_store(&mut page, self);
        register_work(&mut page, self);
        let reloads = by_outcome(&[
            ("ok", &self.metrics.reloads),
            ("failed", &self.metrics.failed_reloads),
        ]);
        page.register("reloads", "Reloads of a changed config", reloads);
        page.register(
            "last_reload_failed",
            "1 while old rules stay in place of a bad file",
            ConstGauge::new(i64::from(self.has_failed_reload)),
        );
        register_overrides(&mut page, self);

        let mut text = String::new();
        let _infallible = encode(&mut text, &page);
        text
    }
}

fn by_outcome(counters: &[(&str, &Counter)]) -> Labelled {
    let family = Labelled::default();
    for (outcome, counter) in counters {
        family
            .get_or_create(&vec![("outcome", (*outcome).into())])
            .inc_by(counter.get());
    }
    family
}

fn register_overrides(page: &mut Registry, source: &Page) {
    let freshness = source.overrides.freshness();
    let age = if let Freshness::Read(age) = freshness {
        age.as_secs_f64()
    } else {
        0.0
    };
    page.register(
        "overrides",
        "Run-time overrides and blocks",
        ConstGauge::new(source.overrides.count() as i64),
    );
    let is_loaded = ConstGauge::new(i64::from(freshness != Freshness::Unread));
    page.register(
        "overrides_loaded",
        "0 until the process has read the run-time overrides from Redis",
        is_loaded,
    );
    page.register(
        "overrides_age_seconds",
        "Time since they were last known to be up to date",
        ConstGauge::new(age),
    );
}

fn register_work(page: &mut Registry, source: &Page) {
    let metrics = source.metrics;
    let settlements = by_outcome(&[
        ("settled", &metrics.settlements),
        ("unchanged", &metrics.unchanged_settlements),
        ("deferred", &metrics.deferred_settlements),
    ]);
    page.register(
        "reservations",
        "Reservations that were granted",
        metrics.reservations.clone(),
    );
    page.register("settlements", "Calls to settle", settlements);
    page.register(
        "waiters",
        "Requests that are waiting their turn",
        ConstGauge::new(source.store.stats().waiters() as i64),
    );
    page.register(
        "wait_duration_seconds",
        "Time to the answer, for requests that may wait",
        metrics.waits.clone(),
    );
    page.register("pauses", "Calls to pause", metrics.pauses.clone());
}

fn register_decisions(page: &mut Registry, source: &Page) {
    let [decisions, plan_decisions, denials, shadow_denials, lockouts] =
        std::array::from_fn(|_| Labelled::default());
    for tally in &source.tallies {
        let rule = || ("rule", tally.name.clone());
        add_outcomes(&decisions, vec![rule()], &tally.outcomes);
        tally.for_each_plan(|plan, outcomes| {
            add_outcomes(
                &plan_decisions,
                vec![rule(), ("plan", plan.into())],
                outcomes,
            );
        });
        for (reason, count) in tally.denials() {
            denials
                .get_or_create(&vec![rule(), ("reason", reason.name().into())])
                .inc_by(count);
        }
        shadow_denials
            .get_or_create(&vec![rule()])
            .inc_by(tally.outcomes.get(Outcome::ShadowDenied));
        lockouts
            .get_or_create(&vec![rule()])
            .inc_by(tally.lockouts());
    }
    page.register("decisions", "Checks, by each rule's own verdict", decisions);
    page.register(
        "plan_decisions",
        "Those of the checks that were under a plan",
        plan_decisions,
    );
    page.register("denials", "Denied checks, by their reason", denials);
    page.register(
        "shadow_denials",
        "Checks that a shadow rule would have denied",
        shadow_denials,
    );
    page.register("lockouts", "Lock-outs that began", lockouts);
}

fn add_outcomes(family: &Labelled, labels: Labels, outcomes: &OutcomeCounts) {
    let allowed = outcomes.get(Outcome::Allowed) + outcomes.get(Outcome::ShadowDenied);
    for (outcome, count) in [
        ("allowed", allowed),
        ("denied", outcomes.get(Outcome::Denied)),
    ] {
        family
            .get_or_create(&[labels.clone(), vec![("outcome", outcome.into())]].concat())
            .inc_by(count);
    }
}

fn register_store(page: &mut Registry, source: &Page) {
    let Page {
        metrics, memory, ..
    } = source;
    let is_up = source.store.health().is_ok();
    page.register(
        "degraded_decisions",
        "Operations that a failure policy answered",
        metrics.degraded.clone(),
    );
    page.register(
        "decision_duration_seconds",
        "Time in the store for one operation",
        metrics.latency.clone(),
    );
    page.register(
        "batch_size",
        "Operations in one Redis script call",
        metrics.batch_size.clone(),
    );
    page.register(
        "store_up",
        "1 unless Redis or a node of it is down",
        ConstGauge::new(i64::from(is_up)),
    );
    let stats = source.store.stats();
    let shed = ConstCounter::new(stats.shed_requests());
    page.register(
        "shed_requests",
        "Checks denied by a remembered denial while others queued for Redis",
        shed,
    );
    let timeouts = ConstCounter::new(stats.queue_timeouts());
    page.register(
        "queue_timeouts",
        "Operations that were never sent to Redis, because its queue was full",
        timeouts,
    );
    page.register(
        "backlog_entries",
        "Usage and settlements that wait to be written back to Redis",
        ConstGauge::new(stats.backlog() as i64),
    );
    page.register(
        "backlog_dropped",
        "Entries that were dropped because the backlog was full",
        ConstCounter::new(stats.backlog_dropped()),
    );
    page.register(
        "store_data_losses",
        "Times that Redis was found to have lost data",
        ConstCounter::new(stats.data_losses()),
    );
    let remembered = ConstGauge::new(stats.remembered_keys() as i64);
    page.register(
        "remembered_keys",
        "Keys for which this process remembers Redis's last answer",
        remembered,
    );
    let prefetched = ConstCounter::new(stats.prefetched_checks());
    page.register(
        "prefetched_checks",
        "Checks allowed from prefetched units, with no call to Redis",
        prefetched,
    );
    let watched = ConstGauge::new(stats.prefetch_keys() as i64);
    page.register(
        "prefetch_keys",
        "Keys that this process watches or holds units of, for prefetching",
        watched,
    );
    let Some(memory) = memory else {
        return;
    };
    page.register(
        "keys",
        "Keys held in this process",
        ConstGauge::new(memory.key_count() as i64),
    );
    page.register(
        "evictions",
        "Keys in use that the cap forced out",
        ConstCounter::new(memory.evictions()),
    );
}
