//! Decides requests on the log's clock, with the server's own checks and store, and keeps the counts.

use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use ratewell::{Decision, ManualClock, MemoryStore};

use super::callers::Callers;
use super::compare::Comparison;
use super::source::Request;
use super::timeline::Timeline;
use crate::engine::{Check, Outcome, outcomes};
use crate::rules::RuleSet;

const SECOND: u64 = 1_000_000;

/// Idle callers' spans are dropped after this many requests, or four for each caller if that is more.
const LEAST_REQUESTS_PER_SWEEP: usize = 100_000;

pub(super) struct Simulation<'a> {
    pub(super) callers: Callers<'a>,
    pub(super) overall: Timeline,
    /// Each rule's own verdicts.
    pub(super) by_rule: Vec<Timeline>,
    /// For each rule, one for each of its usual limits; none without `--compare`.
    pub(super) comparisons: Vec<Vec<Comparison>>,
    pub(super) first: Option<u64>,
    pub(super) now: u64,
    clock: ManualClock,
    store: MemoryStore,
    comparing_store: MemoryStore,
    since_sweep: usize,
}

/// The request's summary, and the check that it is from. A request that no rule matches has none.
pub(super) type Decided<'a> = Option<(Decision, Check<'a>)>;

impl<'a> Simulation<'a> {
    pub(super) fn new(rules: &'a RuleSet, compare: bool) -> Result<Self> {
        let clock = ManualClock::new();
        clock.set(UNIX_EPOCH);
        // An eviction would change the answer.
        let store = || MemoryStore::builder().clock(clock.clone()).max_keys(u32::MAX as usize).build();
        let comparisons = rules.rules.iter().enumerate().map(|(rule, it)| {
            let limits = it.limits.usual.iter().enumerate().filter(|_| compare);
            limits.map(|(nth, it)| Comparison::new(&format!("{rule}.{nth}"), &it.limit)).collect()
        });
        Ok(Self {
            callers: Callers::new(rules),
            overall: Timeline::default(),
            by_rule: rules.rules.iter().map(|_| Timeline::default()).collect(),
            comparisons: comparisons.collect::<Result<_>>()?,
            first: None,
            now: 0,
            store: store()?,
            comparing_store: store()?,
            clock,
            since_sweep: 0,
        })
    }

    pub(super) fn decide(&mut self, request: &Request) -> Result<Decided<'a>> {
        self.first.get_or_insert(request.time);
        if request.time > self.now {
            self.now = request.time;
            self.clock.set(UNIX_EPOCH + Duration::from_micros(self.now));
        }
        let mut checks = self.callers.checks(&request.callers, request.cost);
        if checks.is_empty() {
            self.overall.add(self.now / SECOND, false);
            return Ok(None);
        }
        let decisions = self.store.check_all(checks.iter().map(Check::item))?;
        self.overall.add(self.now / SECOND, !decisions.is_allowed());

        let (mut each, mut verdicts, mut last_rule) =
            (checks.iter().zip(decisions.results()), outcomes(&checks, decisions.results()), None);
        for &id in &request.callers {
            let caller = &mut self.callers.all[id as usize];
            let tier = &self.callers.tiers[caller.tier];
            if last_rule.replace(tier.rule) != Some(tier.rule) {
                self.by_rule[tier.rule]
                    .add(self.now / SECOND, verdicts.next().is_some_and(|(_, it)| it != Outcome::Allowed));
            }
            let mut denied = false;
            for (nth, (check, result)) in each.by_ref().take(tier.checks.len()).enumerate() {
                denied |= !result.is_allowed();
                let Some(demand) = caller.demand.get_mut(nth) else { continue };
                demand.add_bounded(self.now, check.cost, period(check));
                if let Some(comparison) = self.comparisons[tier.rule].get_mut(nth) {
                    comparison.add(&self.comparing_store, id, check, self.now)?;
                }
            }
            (caller.requests, caller.denied) = (caller.requests + 1, caller.denied + u64::from(denied));
        }
        drop(verdicts);
        self.sweep();
        let summary = decisions.summary();
        let source = decisions.results().iter().position(|result| *result == summary).unwrap_or(0);
        Ok(Some((summary, checks.swap_remove(source))))
    }

    fn sweep(&mut self) {
        self.since_sweep += 1;
        if self.since_sweep > LEAST_REQUESTS_PER_SWEEP.max(4 * self.callers.all.len()) {
            self.since_sweep = 0;
            for caller in &mut self.callers.all {
                for (span, check) in caller.demand.iter_mut().zip(&self.callers.tiers[caller.tier].checks) {
                    span.forget(self.now, period(check));
                }
            }
            self.comparisons.iter_mut().flatten().for_each(|comparison| comparison.forget(self.now));
        }
    }
}

fn period(check: &Check) -> u64 {
    check.limit.rate().period().as_micros() as u64
}
