//! The servers' reports, added up.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ratewell::http::Key;
use schemars::JsonSchema;
use serde::Serialize;

use crate::state::ServerState;
use ratewell_rules::fleet::{Counts, Point, Report, RuleReport, STEP_MS, Server};
use ratewell_rules::tally::Tally;

const MOST_DENIED_SHOWN: usize = 10;

/// The servers and the programs with rules that are alive, and what they have decided since each
/// started. It is at most five seconds old.
#[derive(Serialize, JsonSchema)]
pub(crate) struct FleetStatus {
    servers: Vec<Server>,
    /// The rules and Envoy's limits that have had a check, and `(inline)`.
    rules: Vec<RuleTotal>,
    /// The store's time, in Unix milliseconds.
    now_ms: u64,
    /// The length of a step of `history`.
    step_ms: u64,
    /// Why the other servers could not be read. The figures are then this server's alone.
    error: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct RuleTotal {
    name: String,
    #[serde(flatten)]
    counts: Counts,
    most_denied: Vec<DeniedKey>,
    /// For each step of the last five minutes that had a check: its start, allowed, and denied.
    history: Vec<Point>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct DeniedKey {
    /// Values of headers, cookies and queries are masked.
    key: String,
    /// The key's handle. Usage, reset and overrides take `{"id": HANDLE}` as a key.
    id: String,
    /// The key was denied at least this many times.
    denials: u64,
    /// It may have had more denials.
    estimate: bool,
}

impl FleetStatus {
    pub(super) fn of(reports: Vec<Report>, now: u64, error: Option<String>) -> Self {
        let mut by_rule = BTreeMap::<String, Vec<RuleReport>>::new();
        let mut servers = Vec::new();
        for Report { server, rules } in reports {
            servers.push(server);
            rules
                .into_iter()
                .for_each(|(name, rule)| by_rule.entry(name).or_default().push(rule));
        }
        servers.sort_by(|one, other| one.name.cmp(&other.name));
        let rules = by_rule
            .into_iter()
            .map(|(name, reports)| RuleTotal::of(name, &reports))
            .collect();
        Self {
            servers,
            rules,
            now_ms: now / 1_000,
            step_ms: STEP_MS,
            error,
        }
    }
}

impl RuleTotal {
    fn of(name: String, reports: &[RuleReport]) -> Self {
        let each = reports.iter().map(|report| report.counts);
        let counts = each.fold(Counts::default(), Counts::plus);
        let mut steps = BTreeMap::<u64, Point>::new();
        for &[start, allowed, denied] in reports.iter().flat_map(|report| &report.history) {
            let total = steps.entry(start).or_default();
            *total = [start, total[1] + allowed, total[2] + denied];
        }
        Self {
            name,
            counts,
            most_denied: most_denied(reports),
            history: steps.into_values().collect(),
        }
    }
}

/// The most denied keys of one tally, on this server alone.
pub(crate) fn own_most_denied(state: &ServerState, tally: &Tally) -> Vec<DeniedKey> {
    most_denied(&[RuleReport::of(
        &state.engine,
        tally,
        Vec::new(),
        MOST_DENIED_SHOWN,
    )])
}

fn most_denied(reports: &[RuleReport]) -> Vec<DeniedKey> {
    let mut totals = BTreeMap::<&str, u64>::new();
    for key in reports.iter().flat_map(|report| &report.most_denied) {
        *totals.entry(&key.handle).or_default() += key.denials;
    }
    let mut totals: Vec<_> = totals.into_iter().collect();
    totals.sort_by_key(|(_, denials)| Reverse(*denials));
    let listed = |(handle, denials): (&str, u64)| {
        let is_exact_in = |report: &RuleReport| {
            report
                .most_denied
                .iter()
                .find(|key| key.handle == handle)
                .map_or(!report.has_more_keys, |key| key.is_exact)
        };
        let estimate = !reports.iter().all(is_exact_in);
        Some(DeniedKey {
            key: Key::from_handle(handle)?.shown(),
            id: handle.into(),
            denials,
            estimate,
        })
    };
    totals
        .into_iter()
        .filter_map(listed)
        .take(MOST_DENIED_SHOWN)
        .collect()
}
