//! Prefetching, beside one EVALSHA a decision.

use std::time::Duration;

use ratewell::{Algorithm, Limit};

use crate::measure::interleaved;
use crate::redis_rig::{Load, Rig, limit};
use crate::redis_store::ROOMY_RATE;
use crate::report::{compare, comparisons, number};
use crate::traffic::Traffic;

const PREFETCH: Duration = Duration::from_millis(500);

/// Several leases long. It starts with none.
const ROUND_TIME: Duration = Duration::from_secs(3);

pub(crate) fn run() {
    let rig = Rig::single();
    comparisons("Prefetching", "One EVALSHA each");
    let cases = [
        (
            "256 callers, 10,000 keys",
            Traffic::with_abusers(10_000),
            256,
            "10000/min",
        ),
        (
            "256 callers, 100,000 keys, Zipf",
            Traffic::zipf(100_000),
            256,
            "100000/min",
        ),
        ("One caller, one key", Traffic::even(1), 1, ROOMY_RATE),
    ];
    for (case, traffic, callers, rate) in cases {
        let ours = Limit::builder(Algorithm::LeakyBucket, rate.parse().unwrap())
            .named("api")
            .prefetch(PREFETCH);
        let pair = [
            rig.ours(ours.build().unwrap()),
            rig.baseline(limit(Algorithm::LeakyBucket, rate)),
        ];
        let load = Load {
            callers,
            time: ROUND_TIME,
            ..Load::of(traffic)
        };
        let [[speed, cpu, denied], [their_speed, their_cpu, _]] =
            interleaved(2, |at| rig.load(&pair[at], &load))[..]
        else {
            return;
        };
        compare(
            &format!("{case}, `{rate}`, {}% denied", number(denied.median())),
            "decisions/s",
            speed,
            their_speed,
        );
        compare(case, "µs of Redis CPU", cpu, their_cpu);
    }
}
