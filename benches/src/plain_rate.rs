//! A plain rate on Redis beside a leaky bucket, and both beside one EVALSHA a decision.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use ratewell::{Algorithm, Limit};

use crate::measure::{self, interleaved};
use crate::redis_rig::{Load, Rig, limit};
use crate::report::{compare, comparisons, figure, figures};
use crate::traffic::Traffic;

const KEYS: usize = 10_000;

/// Its slices last 100 ms, so this load fills most of a key's slices, and most charges start one.
/// No key comes near the count.
const BUSY_RATE: &str = "1000/6s";
const BUSY_PERIOD: Duration = Duration::from_secs(6);

pub(crate) fn run() {
    let rig = Rig::single();
    comparisons("A plain rate on Redis", "One EVALSHA each");
    compare_at(&rig, "Quiet", "1000/h", None);
    compare_at(&rig, "Busy", BUSY_RATE, Some(BUSY_PERIOD));

    figures("A plain rate's memory in Redis");
    let plain = limit(Algorithm::default(), BUSY_RATE);
    figure("A key at its fullest", "bytes", fullest_key(&rig, &plain));
}

fn compare_at(rig: &Rig, case: &str, rate: &str, warm_up: Option<Duration>) {
    let bucket = limit(Algorithm::LeakyBucket, rate);
    let contenders = [
        rig.baseline(bucket.clone()),
        rig.ours(limit(Algorithm::default(), rate)),
        rig.ours(bucket),
    ];
    let load = |time| Load {
        time,
        ..Load::of(Traffic::even(KEYS))
    };
    let round = load(Duration::from_secs(1));
    let figures = interleaved(contenders.len(), |at| match warm_up {
        Some(time) => {
            rig.load(&contenders[at], &load(time));
            rig.load_again(&contenders[at], &round)
        }
        None => rig.load(&contenders[at], &round),
    });
    let [their_speed, their_cpu, _] = figures[0];
    for (name, [speed, cpu, _]) in ["a plain rate", "a leaky bucket"].iter().zip(&figures[1..]) {
        let case = format!("{case} keys, {name}");
        compare(&case, "decisions/s", *speed, their_speed);
        compare(&case, "µs of Redis CPU", *cpu, their_cpu);
    }
}

/// Redis's `used_memory` for each key, when every one of its slices has a charge.
fn fullest_key(rig: &Rig, limit: &Limit) -> f64 {
    let (redis, keys) = (&rig.nodes[0], measure::keys(1_000));
    let used = || redis.info("used_memory").parse::<f64>().unwrap();
    let started = Instant::now();
    redis.run("FLUSHALL");
    while started.elapsed() < BUSY_PERIOD + Duration::from_secs(1) {
        let checks = keys.iter().map(|key| rig.store.check(limit, key));
        let decisions = rig.runtime.block_on(join_all(checks));
        assert!(decisions.into_iter().all(|it| it.unwrap().is_allowed()));
        std::thread::sleep(Duration::from_millis(10));
    }
    let (full, length) = (
        used(),
        redis.query::<usize>(&format!("STRLEN {}", redis.keys()[0])),
    );
    assert!(length >= 14 * 61, "a key has only {length} bytes of slices");
    redis.run("FLUSHALL");
    (full - used()) / keys.len() as f64
}
