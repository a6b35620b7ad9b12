//! Decides requests on the log's clock, with the server's own checks and store, and keeps the counts.

use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use ratewell::{Decision, Item, ManualClock, MemoryStore};
use smallvec::SmallVec;

use super::callers::Callers;
use super::compare::Comparison;
use super::source::Request;
use super::timeline::Timeline;
use crate::engine::Check;
use crate::limit_spec::period_micros;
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

/// The request's summary, and the caller that it is from. A request that no rule matches has none.
pub(super) type Decided = Option<(Decision, u32)>;

impl<'a> Simulation<'a> {
    pub(super) fn new(rules: &'a RuleSet, compare: bool) -> Result<Self> {
        let clock = ManualClock::new();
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

    pub(super) fn decide(&mut self, request: &Request) -> Result<Decided> {
        self.first.get_or_insert(request.time);
        if request.time > self.now {
            self.now = request.time;
            self.clock.set(UNIX_EPOCH + Duration::from_micros(self.now));
        }
        if request.callers.is_empty() {
            self.overall.add(self.now / SECOND, false);
            return Ok(None);
        }
        let Callers { all, tiers, .. } = &mut self.callers;
        let cost = |check: &Check| request.cost.unwrap_or(check.cost);
        let mut items = SmallVec::<[Item; 2]>::new();
        for caller in request.callers.iter().map(|id| &all[*id as usize]) {
            tiers[caller.tier].checks.iter().for_each(|check| items.push(check.item_for(&caller.key, cost(check))));
        }
        let decisions = self.store.check_all(items.iter().copied())?;
        drop(items);
        self.overall.add(self.now / SECOND, !decisions.is_allowed());

        let (summary, mut results, mut source, mut rule_denied) =
            (decisions.summary(), decisions.results().iter(), None, false);
        for (place, &id) in request.callers.iter().enumerate() {
            let tier = &tiers[all[id as usize].tier];
            let rule_goes_on =
                request.callers.get(place + 1).is_some_and(|next| tiers[all[*next as usize].tier].rule == tier.rule);
            let (caller, mut denied) = (&mut all[id as usize], false);
            for (nth, (check, result)) in tier.checks.iter().zip(&mut results).enumerate() {
                denied |= !result.is_allowed();
                source = source.or((*result == summary).then_some(id));
                let Some(demand) = caller.demand.get_mut(nth) else { continue };
                demand.add_bounded(self.now, cost(check), period_micros(check.limit.rate()));
                if let Some(comparison) = self.comparisons[tier.rule].get_mut(nth) {
                    comparison.add(&self.comparing_store, (id, &caller.key), cost(check), self.now)?;
                }
            }
            (caller.requests, caller.denied) = (caller.requests + 1, caller.denied + u64::from(denied));
            rule_denied |= denied;
            if !rule_goes_on {
                self.by_rule[tier.rule].add(self.now / SECOND, std::mem::take(&mut rule_denied));
            }
        }
        self.sweep();
        Ok(Some((summary, source.unwrap_or(request.callers[0]))))
    }

    fn sweep(&mut self) {
        self.since_sweep += 1;
        if self.since_sweep > LEAST_REQUESTS_PER_SWEEP.max(4 * self.callers.all.len()) {
            self.since_sweep = 0;
            for caller in &mut self.callers.all {
                for (span, check) in caller.demand.iter_mut().zip(&self.callers.tiers[caller.tier].checks) {
                    span.forget(self.now, period_micros(check.limit.rate()));
                }
            }
            self.comparisons.iter_mut().flatten().for_each(|comparison| comparison.forget(self.now));
        }
    }
}
