//! What a replay found. As JSON it is the output of `--json`; `text` and `html` lay out the same `tables`.

mod html;
mod tables;
mod text;

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::Serialize;

use super::callers::Caller;
use super::compare::Score;
use super::read::Account;
use super::simulation::{Decided, Simulation};
use super::source::Source;
use super::timeline::{Counts, Timeline};
use crate::engine::{Key, Mode};
use crate::rules::{Rule, RuleSet};

const KEYS_LISTED: usize = 10;

#[derive(Serialize)]
pub(super) struct Report {
    requests: u64,
    allowed: u64,
    denied: u64,
    /// Lines that could not be read.
    skipped: u64,
    /// Lines that came after the reorder window.
    late: u64,
    from: String,
    to: String,
    files: Vec<Account>,
    rules: Vec<RuleReport>,
    pub(super) warnings: Vec<String>,
}

#[derive(Serialize)]
struct RuleReport {
    name: String,
    shadow: bool,
    requests: u64,
    /// Requests that did not fit this rule, whatever the others said.
    denied: u64,
    keys: u64,
    keys_denied: u64,
    most_denied: Vec<KeyReport>,
    busiest_seconds: Vec<Moment>,
    limits: Vec<LimitReport>,
    #[serde(skip)]
    timeline: Timeline,
}

#[derive(Serialize)]
struct KeyReport {
    key: String,
    requests: u64,
    denied: u64,
}

#[derive(Serialize)]
struct Moment {
    time: String,
    requests: u64,
    denied: u64,
}

#[derive(Serialize)]
struct LimitReport {
    name: String,
    limit: String,
    /// The most that each key asked for in one period, over the keys with no override.
    peak_use: Percentiles,
    #[serde(skip_serializing_if = "Option::is_none")]
    comparison: Option<Vec<Score>>,
    #[serde(skip)]
    period: String,
}

#[derive(Serialize)]
struct Percentiles {
    p50: u64,
    p99: u64,
    p99_9: u64,
    max: u64,
}

impl Percentiles {
    /// By nearest rank, so that at least that share of the values is no greater.
    fn of(mut values: Vec<u64>) -> Self {
        values.sort_unstable();
        let at = |thousandths: usize| {
            values.get((values.len() * thousandths).div_ceil(1_000).saturating_sub(1)).copied().unwrap_or(0)
        };
        Self { p50: at(500), p99: at(990), p99_9: at(999), max: at(1_000) }
    }
}

fn rfc_3339(micros: u64) -> String {
    jiff::Timestamp::from_microsecond(micros as i64).unwrap_or_default().to_string()
}

impl Report {
    /// Nothing if there was no request.
    pub(super) fn new(rules: &RuleSet, mut simulation: Simulation, sources: Vec<Source>) -> Option<Self> {
        simulation.overall.flush();
        let mut callers = vec![Vec::new(); rules.rules.len()];
        simulation
            .callers
            .all
            .iter()
            .for_each(|caller| callers[simulation.callers.tiers[caller.tier].rule].push(caller));
        let each = rules.rules.iter().zip(simulation.by_rule).zip(&callers).zip(&simulation.comparisons);
        let rules = each.map(|(((rule, timeline), callers), comparisons)| {
            RuleReport::new(rule, timeline, callers, |nth| comparisons.get(nth).map(|it| it.scores.clone()))
        });
        let Counts { requests, denied } = simulation.overall.total;
        Some(Self {
            requests,
            allowed: requests - denied,
            denied,
            skipped: sources.iter().map(|source| source.reader.account.skipped).sum(),
            late: sources.iter().map(|source| source.late).sum(),
            from: rfc_3339(simulation.first?),
            to: rfc_3339(simulation.now),
            rules: rules.collect(),
            warnings: sources.iter().flat_map(Source::warnings).collect(),
            files: sources.into_iter().map(|source| source.reader.account).collect(),
        })
    }
}

impl RuleReport {
    fn new(
        rule: &Rule,
        mut timeline: Timeline,
        callers: &[&Caller],
        scores: impl Fn(usize) -> Option<Vec<Score>>,
    ) -> Self {
        timeline.flush();
        // A key's preflights are a caller of their own.
        let mut keys = HashMap::<&Key, Counts>::default();
        for caller in callers {
            keys.entry(&caller.key).or_default().add(Counts { requests: caller.requests, denied: caller.denied });
        }
        let mut denied_keys: Vec<_> = keys.iter().filter(|(_, counts)| counts.denied > 0).collect();
        denied_keys.sort_unstable_by_key(|(key, counts)| (Reverse(counts.denied), **key));
        let most_denied = denied_keys.iter().take(KEYS_LISTED);
        let limits = rule.limits.usual.iter().enumerate().map(|(nth, it)| LimitReport {
            name: it.label.clone(),
            limit: it.limit.to_string(),
            peak_use: Percentiles::of(
                callers.iter().filter_map(|caller| Some(caller.demand.get(nth)?.worst)).collect(),
            ),
            comparison: scores(nth),
            period: crate::limit_spec::period_text(it.limit.rate()),
        });
        let moments = timeline.busiest.iter().map(|(second, it)| Moment {
            time: rfc_3339(second * 1_000_000),
            requests: it.requests,
            denied: it.denied,
        });
        Self {
            name: rule.origin.name.clone(),
            shadow: rule.mode == Mode::Shadow,
            requests: timeline.total.requests,
            denied: timeline.total.denied,
            keys: keys.len() as u64,
            keys_denied: denied_keys.len() as u64,
            most_denied: most_denied
                .map(|(key, it)| KeyReport { key: key.shown(), requests: it.requests, denied: it.denied })
                .collect(),
            busiest_seconds: moments.collect(),
            limits: limits.collect(),
            timeline,
        }
    }
}

/// One line of `--decisions`. A request that no rule matches has no rule, key or remaining.
#[derive(Serialize)]
pub(super) struct DecisionLine<'a> {
    time: String,
    file: &'a str,
    line: u64,
    rule: Option<&'a str>,
    key: Option<String>,
    allowed: bool,
    remaining: Option<u64>,
    /// Null for never.
    retry_after_us: Option<u64>,
    reset_after_us: u64,
}

impl<'a> DecisionLine<'a> {
    pub(super) fn new(simulation: &'a Simulation, file: &'a str, line: u64, decided: Decided) -> Self {
        let (decision, caller) = decided.map(|(decision, id)| (decision, &simulation.callers.all[id as usize])).unzip();
        Self {
            time: rfc_3339(simulation.now),
            file,
            line,
            rule: caller.map(|it| &*simulation.callers.tiers[it.tier].checks[0].origin.name),
            key: caller.map(|it| it.key.shown()),
            allowed: decision.is_none_or(|it| it.is_allowed()),
            remaining: decision.map(|it| it.remaining()),
            retry_after_us: decision.map_or(Some(0), |it| it.retry_after().map(|wait| wait.as_micros() as u64)),
            reset_after_us: decision.map_or(0, |it| it.reset_after().as_micros() as u64),
        }
    }
}
