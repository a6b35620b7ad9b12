//! Each limit on its own, under all six algorithms.

use anyhow::{Context, Result};
use foldhash::HashMap;
use ratewell::{Algorithm, Limit, MemoryStore, Rate};
use serde::Serialize;

use crate::span::Span;
use crate::span::period_micros;
use ratewell::spec::{LimitSpec, Parsed};
use ratewell_rules::rule_limit::RuleLimit;

#[derive(Serialize, Clone)]
pub(crate) struct Score {
    pub(crate) algorithm: &'static str,
    pub(crate) allowed: u64,
    pub(crate) denied: u64,
    /// How many keys had a denial.
    pub(crate) keys_denied: u64,
    /// The most that one key was allowed in any one period.
    pub(crate) worst_span: u64,
    /// How many requests this algorithm decided differently from the sliding log.
    pub(crate) differs_from_log: u64,
}

pub(crate) struct Comparison {
    pub(crate) scores: Vec<Score>,
    limits: Vec<Limit>,
    period: u64,
    /// What each caller was allowed under each algorithm. A caller has no entry until it is denied
    /// or its demand's span is full, since until then it was allowed exactly its demand.
    spans: HashMap<u32, [Span; Algorithm::ALL.len()]>,
    /// For each caller that has been denied, which algorithms did so.
    deniers: HashMap<u32, [bool; Algorithm::ALL.len()]>,
}

impl Comparison {
    pub(crate) fn new(label: &str, own: &RuleLimit) -> Result<Self> {
        let limit = &own.limit;
        let limits = Algorithm::ALL
            .iter()
            .map(|algorithm| under(own, *algorithm, label))
            .collect::<Result<_, _>>();
        let score = |algorithm: &Algorithm| Score {
            algorithm: algorithm.name(),
            allowed: 0,
            denied: 0,
            keys_denied: 0,
            worst_span: 0,
            differs_from_log: 0,
        };
        let limits = limits
            .with_context(|| format!("--compare cannot put {limit} under every algorithm"))?;
        Ok(Self {
            scores: Algorithm::ALL.iter().map(score).collect(),
            limits,
            period: period_micros(limit),
            spans: HashMap::default(),
            deniers: HashMap::default(),
        })
    }

    /// `asked` is the caller's demand, before this charge.
    pub(crate) fn add(
        &mut self,
        store: &MemoryStore,
        caller: u32,
        asked: &Span,
        cost: u64,
        time: u64,
    ) -> Result<()> {
        // As shadow items, the algorithms are charged independently of each other.
        let key = caller.to_le_bytes();
        let decisions = store.check_all(
            self.limits
                .iter()
                .map(|limit| limit.on(&key).cost(cost).shadow()),
        )?;
        let results = decisions.results();
        let exact = Algorithm::ALL
            .iter()
            .zip(results)
            .any(|(it, result)| *it == Algorithm::SlidingLog && result.is_allowed());
        for (nth, (score, result)) in self.scores.iter_mut().zip(results).enumerate() {
            score.differs_from_log += u64::from(result.is_allowed() != exact);
            score.allowed += u64::from(result.is_allowed());
            score.denied += u64::from(!result.is_allowed());
            if !result.is_allowed() {
                let had_denied = &mut self.deniers.entry(caller).or_default()[nth];
                score.keys_denied += u64::from(!std::mem::replace(had_denied, true));
            }
        }
        if asked.is_full() || results.iter().any(|result| !result.is_allowed()) {
            self.spans
                .entry(caller)
                .or_insert_with(|| std::array::from_fn(|_| asked.clone()));
        }
        let Some(spans) = self.spans.get_mut(&caller) else {
            return Ok(());
        };
        for ((score, span), result) in self.scores.iter_mut().zip(spans).zip(results) {
            if result.is_allowed() {
                span.add(time, cost, self.period);
                score.worst_span = score.worst_span.max(span.worst);
            }
        }
        Ok(())
    }

    /// Updates the worst spans from the demand of a caller that has no entry in `spans`.
    pub(crate) fn note_demand(&mut self, caller: u32, asked: &Span) {
        if !self.spans.contains_key(&caller) {
            self.scores
                .iter_mut()
                .for_each(|score| score.worst_span = score.worst_span.max(asked.worst));
        }
    }

    pub(crate) fn forget(&mut self, time: u64) {
        self.spans
            .values_mut()
            .flatten()
            .for_each(|span| span.forget(time, self.period));
    }
}

/// Rebuilds a limit under another algorithm, with the same rate and lock-out. A bucket keeps its
/// burst as another bucket. Otherwise a fractional rate is scaled up to a whole count, and a month
/// is 30 days.
fn under(own: &RuleLimit, algorithm: Algorithm, label: &str) -> Result<Limit, ratewell::Error> {
    let limit = &own.limit;
    let Some(mut rate) = limit.rate().filter(|_| algorithm != limit.algorithm()) else {
        return Ok(limit.clone());
    };
    let keeps_burst = algorithm.is_bucket() && limit.algorithm().is_bucket();
    if !keeps_burst {
        let thousandths = (rate.count() * 1e3).round() as u64;
        let times = (1..1_000)
            .find(|times| (thousandths * times).is_multiple_of(1_000))
            .unwrap_or(1_000);
        rate = Rate::new(
            thousandths * times / 1_000,
            rate.period().typical_length() * times as u32,
        )?;
    }
    let spec = LimitSpec {
        algorithm: Some(Parsed(algorithm)),
        lockout: own.spec.lockout.clone(),
        ..LimitSpec::of(rate)
    };
    let builder = spec.builder().named(label);
    if keeps_burst {
        builder.burst(limit.capacity())
    } else {
        builder
    }
    .build()
}
