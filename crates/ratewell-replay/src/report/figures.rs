//! What a replay found. As JSON it is the output of `--json`.

use ratewell::Mode;
use ratewell_rules::rule::Rule;
use ratewell_rules::rule_set::RuleSet;
use serde::Serialize;

use super::keys::{self, KeyReport, RuleKeys};
use crate::compare::{Comparison, Score};
use crate::instant::{SECOND, rfc_3339};
use crate::read::Account;
use crate::simulation::Simulation;
use crate::source::Source;
use crate::timeline::{Counts, Timeline};

#[derive(Serialize)]
pub(crate) struct Report {
    pub(super) requests: u64,
    pub(super) allowed: u64,
    pub(super) denied: u64,
    /// Lines that could not be read.
    pub(super) skipped: u64,
    /// Lines that came after the reorder window.
    pub(super) late: u64,
    pub(super) from: String,
    pub(super) to: String,
    pub(super) files: Vec<Account>,
    pub(super) rules: Vec<RuleReport>,
    pub(crate) warnings: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct RuleReport {
    pub(super) name: String,
    pub(super) shadow: bool,
    pub(super) requests: u64,
    /// Requests that did not fit this rule, whatever the others said.
    pub(super) denied: u64,
    /// Requests that fitted this rule, and that another denied.
    pub(super) denied_by_others: u64,
    pub(super) keys: u64,
    pub(super) keys_denied: u64,
    /// Keys that `peak_use` leaves out, because they are under a plan or an override.
    pub(super) keys_left_out: u64,
    pub(super) most_denied: Vec<KeyReport>,
    pub(super) busiest_seconds: Vec<Moment>,
    pub(super) most_denied_seconds: Vec<Moment>,
    pub(super) limits: Vec<LimitReport>,
    #[serde(skip)]
    pub(super) timeline: Timeline,
}

#[derive(Serialize)]
pub(super) struct Moment {
    pub(super) time: String,
    pub(super) requests: u64,
    pub(super) denied: u64,
}

#[derive(Serialize)]
pub(super) struct LimitReport {
    pub(super) name: String,
    pub(super) limit: String,
    /// The most that each key asked for in one period, over the keys with no override.
    pub(super) peak_use: Percentiles,
    /// The key with the highest of those peaks.
    pub(super) busiest_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) comparison: Option<Vec<Score>>,
    #[serde(skip)]
    pub(super) period: String,
}

#[derive(Serialize)]
pub(super) struct Percentiles {
    pub(super) p50: u64,
    pub(super) p99: u64,
    pub(super) p99_9: u64,
    pub(super) max: u64,
}

impl Percentiles {
    /// Uses the nearest rank, so at least the stated share of the values is at or below each one.
    fn of(mut values: Vec<u64>) -> Self {
        values.sort_unstable();
        let at = |thousandths: usize| {
            values
                .get(
                    (values.len() * thousandths)
                        .div_ceil(1_000)
                        .saturating_sub(1),
                )
                .copied()
                .unwrap_or(0)
        };
        Self {
            p50: at(500),
            p99: at(990),
            p99_9: at(999),
            max: at(1_000),
        }
    }
}

impl Report {
    /// Builds the report, or returns `None` if the logs had no request.
    pub(crate) fn new(
        rules: &RuleSet,
        mut found: Simulation,
        sources: Vec<Source>,
    ) -> Option<Self> {
        let finished: Vec<_> = sources.into_iter().map(Source::finish).collect();
        found.finish();
        let keys = keys::by_rule(&found.callers, &found.denials, rules.rules.len());
        let each = rules
            .rules
            .iter()
            .zip(found.by_rule)
            .zip(keys)
            .zip(&found.comparisons);
        let skipped =
            "concurrent limits are skipped, since a log does not say when each request ended";
        let skipped = rules.has_concurrent_limits.then(|| skipped.into());
        let rules = each.map(|(((rule, timeline), keys), comparisons)| {
            RuleReport::new(rule, timeline, keys, comparisons)
        });
        let Counts {
            requests, denied, ..
        } = found.overall.total;
        Some(Self {
            requests,
            allowed: requests - denied,
            denied,
            skipped: finished.iter().map(|log| log.account.skipped).sum(),
            late: finished.iter().map(|log| log.late).sum(),
            from: rfc_3339(found.first?),
            to: rfc_3339(found.now),
            rules: rules.collect(),
            warnings: finished
                .iter()
                .flat_map(|log| log.warnings.clone())
                .chain(skipped)
                .collect(),
            files: finished.into_iter().map(|log| log.account).collect(),
        })
    }
}

impl RuleReport {
    fn new(
        rule: &Rule,
        mut timeline: Timeline,
        keys: RuleKeys,
        comparisons: &[Comparison],
    ) -> Self {
        timeline.flush();
        let peaks = keys
            .peaks
            .into_iter()
            .chain(std::iter::repeat_with(Default::default));
        let limits = rule
            .limits
            .usual
            .rates()
            .zip(peaks)
            .enumerate()
            .map(|(nth, (it, peaks))| LimitReport {
                name: it.label.clone(),
                limit: it.limit.to_string(),
                peak_use: Percentiles::of(peaks.of_each_key),
                busiest_key: peaks.busiest_key,
                comparison: comparisons.get(nth).map(|it| it.scores.clone()),
                period: it.spec.period_text(),
            });
        let moment = |(second, it): &(u64, Counts)| Moment {
            time: rfc_3339(second * SECOND),
            requests: it.requests,
            denied: it.denied,
        };
        Self {
            name: rule.source.name.clone(),
            shadow: rule.mode == Mode::Shadow,
            requests: timeline.total.requests,
            denied: timeline.total.denied,
            denied_by_others: timeline.total.denied_by_others,
            keys: keys.count,
            keys_denied: keys.denied,
            keys_left_out: keys.left_out,
            most_denied: keys.most_denied,
            busiest_seconds: timeline.busiest.iter().map(moment).collect(),
            most_denied_seconds: timeline.most_denied.iter().map(moment).collect(),
            limits: limits.collect(),
            timeline,
        }
    }
}
