//! What a program can learn of how its store is doing.

use std::collections::BTreeMap;
use std::sync::Arc;

use ratewell_rules::fleet::Counts;
use ratewell_rules::metrics::Page;
use ratewell_rules::tally::Tally;
use serde_json::{Value, json};

use crate::connection::Connection;

fn tallies(connection: &Connection) -> Vec<Arc<Tally>> {
    let rules = connection.rules();
    let of_rules = rules.iter().flat_map(|it| it.member().tallies());
    let mut tallies: Vec<_> = of_rules.chain(connection.engine.tallies()).collect();
    // A forked child on memory has its parent's rules too, and they share their counts.
    tallies.sort_by_key(Arc::as_ptr);
    tallies.dedup_by_key(|tally| Arc::as_ptr(tally));
    tallies
}

pub(crate) fn stats(connection: &Connection) -> Value {
    let mut by_rule = BTreeMap::<String, Counts>::new();
    for tally in tallies(connection) {
        let total = by_rule.entry(tally.name.clone()).or_default();
        *total = total.plus(Counts::of(&tally));
    }
    let stats = connection.store().stats();
    json!({
        "backlog": stats.backlog(),
        "backlog_dropped": stats.backlog_dropped(),
        "data_losses": stats.data_losses(),
        "pending_settlements": stats.pending_settlements(),
        "prefetch_keys": stats.prefetch_keys(),
        "prefetched_checks": stats.prefetched_checks(),
        "queue_timeouts": stats.queue_timeouts(),
        "remembered_keys": stats.remembered_keys(),
        "rules": by_rule,
        "shed_requests": stats.shed_requests(),
        "waiters": stats.waiters(),
    })
}

pub(crate) fn metrics(connection: &Connection) -> String {
    let rules = connection.rules();
    // Every rules file follows the same overrides.
    let engine = rules
        .first()
        .map_or(&connection.engine, |it| it.member().engine());
    let mut reloads = rules.iter().filter_map(|it| it.member().reload());
    let page = Page {
        metrics: &connection.engine.metrics,
        store: connection.store(),
        memory: Some(&connection.memory),
        tallies: tallies(connection),
        overrides: engine.overrides(),
        has_failed_reload: reloads.any(|reload| reload.has_failed()),
    };
    page.render()
}
