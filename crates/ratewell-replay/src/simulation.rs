//! Decides requests on the log's clock, with the same checks and memory store as the server, and
//! keeps the counts.

use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use foldhash::HashMap;
use ratewell::http::Key;
use ratewell::{Decision, Decisions, Item, ManualClock, MemoryStore};
use smallvec::SmallVec;

use crate::callers::Callers;
use crate::compare::Comparison;
use crate::instant::SECOND;
use crate::order::Request;
use crate::span::period_micros;
use crate::timeline::{Counts, Timeline};
use ratewell_rules::check::{Check, Role, outcomes};
use ratewell_rules::rule_set::RuleSet;
use ratewell_rules::tally::Outcome;

/// Idle callers' spans are dropped after this many requests, or four for each caller if that is
/// more.
const LEAST_REQUESTS_PER_SWEEP: usize = 100_000;

/// How often a caller was denied, with the first and last times in Unix seconds.
#[derive(Clone, Copy)]
pub(crate) struct Denials {
    pub(crate) count: u64,
    pub(crate) first: u32,
    pub(crate) last: u32,
}

impl Denials {
    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            first: self.first.min(other.first),
            last: self.last.max(other.last),
        }
    }
}

pub(crate) struct Simulation<'a> {
    pub(crate) callers: Callers<'a>,
    /// The denials by caller id. A caller that was never denied has no entry.
    pub(crate) denials: HashMap<u32, Denials>,
    pub(crate) overall: Timeline,
    /// Each rule's own verdicts.
    pub(crate) by_rule: Vec<Timeline>,
    /// For each rule, a comparison for each of its usual limits. There are none without
    /// `--compare`.
    pub(crate) comparisons: Vec<Vec<Comparison>>,
    pub(crate) first: Option<u64>,
    pub(crate) now: u64,
    clock: ManualClock,
    store: MemoryStore,
    comparing_store: MemoryStore,
    since_sweep: usize,
}

/// A request's overall decision and the id of the caller behind it, or `None` if no rule matched.
pub(crate) type Decided = Option<(Decision, u32)>;

impl<'a> Simulation<'a> {
    pub(crate) fn new(rules: &'a RuleSet, compare: bool, max_keys: usize) -> Result<Self> {
        let clock = ManualClock::new();
        // The stores have no practical cap on keys, since an eviction would change the answer.
        let store = || {
            MemoryStore::builder()
                .clock(clock.clone())
                .max_keys(u32::MAX as usize)
                .build()
        };
        let comparisons = rules.rules.iter().enumerate().map(|(rule, it)| {
            let limits = it.limits.usual.rates().enumerate().filter(|_| compare);
            limits
                .map(|(nth, it)| Comparison::new(&format!("{rule}.{nth}"), it))
                .collect()
        });
        Ok(Self {
            callers: Callers::new(rules, max_keys),
            denials: HashMap::default(),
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

    pub(crate) fn decide(&mut self, request: &Request) -> Result<Decided> {
        self.first.get_or_insert(request.time);
        if request.time > self.now {
            self.now = request.time;
            self.clock.set(UNIX_EPOCH + Duration::from_micros(self.now));
        }
        if request.callers.is_empty() {
            self.overall
                .add(self.now / SECOND, Counts::one(false, false));
            return Ok(None);
        }
        let decisions = self.check(request)?;
        let is_denied = !decisions.is_allowed();
        self.overall
            .add(self.now / SECOND, Counts::one(is_denied, is_denied));
        let checks = request
            .callers
            .iter()
            .flat_map(|id| &self.callers.tier_of(*id).checks);
        for (check, _, outcome) in outcomes(checks.zip(decisions.results())) {
            let rule = check.source.position.unwrap_or_default();
            self.by_rule[rule].add(
                self.now / SECOND,
                Counts::one(outcome != Outcome::Allowed, is_denied),
            );
        }
        let summary = decisions.summary();
        let mut deciding_caller = None;
        let mut results = decisions.results();
        for &id in &request.callers {
            let (own, later) = results.split_at(self.callers.tier_of(id).checks.len());
            results = later;
            self.count_for_caller(id, request, own)?;
            if deciding_caller.is_none() && own.contains(&summary) {
                deciding_caller = Some(id);
            }
        }
        self.sweep();
        Ok(Some((
            summary,
            deciding_caller.unwrap_or(request.callers[0]),
        )))
    }

    /// Frees the stores, which makes room for the report.
    pub(crate) fn finish(&mut self) {
        (self.store, self.comparing_store) = Default::default();
        self.overall.flush();
    }

    fn check(&self, request: &Request) -> Result<Decisions> {
        let key_of = |id: &u32| Key::verbatim(self.callers.all[*id as usize].key());
        let keys: SmallVec<[Key; 2]> = request.callers.iter().map(key_of).collect();
        let mut items = SmallVec::<[Item; 2]>::new();
        for (&id, key) in request.callers.iter().zip(&keys) {
            for check in &self.callers.tier_of(id).checks {
                items.push(check.item_for(key, cost(request, check)));
            }
        }
        Ok(self.store.check_all(items.iter().copied())?)
    }

    /// `results` are those of the caller's own checks.
    fn count_for_caller(&mut self, id: u32, request: &Request, results: &[Decision]) -> Result<()> {
        let caller = &mut self.callers.all[id as usize];
        let tier = &self.callers.tiers[caller.tier()];
        caller.requests += 1;
        if results.iter().any(|result| !result.is_allowed()) {
            let second = (self.now / SECOND) as u32;
            let denial = Denials {
                count: 1,
                first: second,
                last: second,
            };
            self.denials
                .entry(id)
                .and_modify(|earlier| *earlier = earlier.and(denial))
                .or_insert(denial);
        }
        for (nth, check) in tier.checks.iter().enumerate().filter(|_| tier.is_usual) {
            let demand = &mut self.callers.demand[caller.first_span() + nth];
            let mut comparison = self.comparisons[tier.rule].get_mut(nth);
            if let Some(comparison) = &mut comparison {
                comparison.add(
                    &self.comparing_store,
                    id,
                    demand,
                    cost(request, check),
                    self.now,
                )?;
            }
            demand.add_bounded(self.now, cost(request, check), period_micros(&check.limit));
            if let Some(comparison) = comparison {
                comparison.note_demand(id, demand);
            }
        }
        Ok(())
    }

    fn sweep(&mut self) {
        self.since_sweep += 1;
        if self.since_sweep > LEAST_REQUESTS_PER_SWEEP.max(4 * self.callers.all.len()) {
            self.since_sweep = 0;
            for caller in &self.callers.all {
                let tier = &self.callers.tiers[caller.tier()];
                for (nth, check) in tier.checks.iter().enumerate().filter(|_| tier.is_usual) {
                    self.callers.demand[caller.first_span() + nth]
                        .forget(self.now, period_micros(&check.limit));
                }
            }
            self.comparisons
                .iter_mut()
                .flatten()
                .for_each(|comparison| comparison.forget(self.now));
        }
    }
}

/// An event's own cost replaces the rule's.
fn cost(request: &Request, check: &Check) -> u64 {
    request
        .cost
        .filter(|_| check.role == Role::Limit)
        .unwrap_or(check.cost)
}
