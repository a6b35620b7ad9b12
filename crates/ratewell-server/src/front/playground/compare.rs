//! One scenario under all six algorithms, decided by a real store on a virtual clock.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::{Duration, UNIX_EPOCH};

use ratewell::spec::{Choice, Parsed, Whole};
use ratewell::{Algorithm, Limit, Limiter, ManualClock, MemoryStore, Rate};
use serde::{Deserialize, Serialize};

use crate::front::response::Problem;
use ratewell_replay::{Span, period_micros};
use ratewell_rules::json;

/// With the scenarios below, these keep a comparison under 20,000 decisions.
const MAX_COUNT: u64 = 100;
const MAX_BURST: u64 = 1_000;
const PERIODS: u64 = 3;
const PERIOD_RANGE: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(86_400);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CompareBody {
    scenario: Parsed<Scenario>,
    rate: Parsed<Rate>,
    /// The burst of the token and leaky buckets. By default it is the rate's count.
    burst: Option<Whole<MAX_BURST>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Scenario {
    Steady,
    Bursts,
    Edge,
    RetryStorm,
}

impl Choice for Scenario {
    const FIELD: &str = "scenario";
    const WORDS: &[(&str, Self)] = &[
        ("steady", Self::Steady),
        ("bursts", Self::Bursts),
        ("edge", Self::Edge),
        ("retry-storm", Self::RetryStorm),
    ];
}

#[derive(Serialize)]
pub(crate) struct Comparison {
    limit: u64,
    burst: u64,
    period_us: u64,
    /// How much time the chart shows.
    duration_us: u64,
    algorithms: Vec<Run>,
}

#[derive(Serialize)]
struct Run {
    algorithm: &'static str,
    /// The times of the requests, from the start.
    admitted_us: Vec<u64>,
    denied_us: Vec<u64>,
    /// The most admitted in any one period.
    worst_span: u64,
    worst_span_start_us: u64,
    /// The longest wait that a denied caller was given.
    longest_wait_us: u64,
}

struct Traffic {
    arrivals: Vec<u64>,
    /// How soon a denied caller tries again, if it does.
    retry_after: Option<u64>,
}

impl Traffic {
    fn new(scenario: Scenario, count: u64, period: u64) -> Self {
        // `many` requests spread evenly between two times, given in hundredths of a period.
        let spread = |many: u64, from: u64, to: u64| {
            (0..many).map(move |nth| period * (from * many + (to - from) * nth) / (100 * many))
        };
        let mut arrivals: Vec<_> = match scenario {
            Scenario::Steady => spread(5 * count, 50, 100 * PERIODS).collect(),
            Scenario::Bursts => [40, 134, 280]
                .iter()
                .flat_map(|&at| spread(count * 3 / 2, at, at + 10))
                .collect(),
            Scenario::Edge => spread(2 * count, 50, 150).collect(),
            Scenario::RetryStorm => spread(3 * count, 70, 100).collect(),
        };
        // A request at time 0 opens the fixed window early. A window that opened with the traffic
        // would decide just as the sliding log does.
        arrivals.push(0);
        Self {
            arrivals,
            retry_after: (scenario == Scenario::RetryStorm).then_some(period / 5),
        }
    }
}

pub(crate) fn compare(body: &str) -> Result<Comparison, Problem> {
    let CompareBody {
        scenario: Parsed(scenario),
        rate: Parsed(rate),
        burst,
    } = json::object(body)?;
    let count = rate.count() as u64;
    let period = rate.period().typical_length();
    if !(1..=MAX_COUNT).contains(&count) || !PERIOD_RANGE.contains(&period) {
        return Err(format!("rate must be 1 to {MAX_COUNT} in a period of 1s to 1d").into());
    }
    let period = period.as_micros() as u64;
    let burst = burst.map_or(count, |burst| burst.0);
    let traffic = Traffic::new(scenario, count, period);
    let clock = ManualClock::new();
    let store = MemoryStore::builder().clock(clock.clone()).build()?;
    let runs = Algorithm::ALL.iter().zip(1..).map(|(algorithm, turn)| {
        let mut limit = Limit::builder(*algorithm, rate);
        if algorithm.is_bucket() {
            limit = limit.burst(burst);
        }
        let limiter = Limiter::with_store(store.clone(), limit.build()?);
        // Each algorithm's run starts on a window's edge, after the previous run has ended.
        Ok(run(&limiter, &traffic, |time| {
            clock.set(UNIX_EPOCH + Duration::from_micros(turn * PERIODS * period + time))
        }))
    });
    Ok(Comparison {
        limit: count,
        burst,
        period_us: period,
        duration_us: match scenario {
            Scenario::Edge => period * 3 / 2,
            _ => PERIODS * period,
        },
        algorithms: runs.collect::<Result<_, Problem>>()?,
    })
}

fn run(limiter: &Limiter, traffic: &Traffic, set_clock: impl Fn(u64)) -> Run {
    let period = period_micros(limiter.limit());
    let mut due: BinaryHeap<_> = traffic.arrivals.iter().copied().map(Reverse).collect();
    let mut admitted_us = Vec::new();
    let mut denied_us = Vec::new();
    let (mut span, mut worst_span_start_us) = (Span::default(), 0);
    let mut longest_wait = Duration::ZERO;
    while let Some(Reverse(time)) = due.pop().filter(|Reverse(time)| *time < PERIODS * period) {
        set_clock(time);
        let decision = limiter.check("caller");
        if decision.is_allowed() {
            admitted_us.push(time);
            let worst_before = span.worst;
            span.add(time, 1, period);
            if span.worst > worst_before {
                worst_span_start_us = span.start().unwrap_or(time);
            }
        } else {
            denied_us.push(time);
            longest_wait = longest_wait.max(decision.retry_after().unwrap_or_default());
            due.extend(traffic.retry_after.map(|wait| Reverse(time + wait)));
        }
    }
    let algorithm = limiter.limit().algorithm().name();
    let longest_wait_us = longest_wait.as_micros() as u64;
    Run {
        algorithm,
        admitted_us,
        denied_us,
        worst_span: span.worst,
        worst_span_start_us,
        longest_wait_us,
    }
}
