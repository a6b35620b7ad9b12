//! The library in memory, beside `governor`'s keyed limiter.

use std::hint::black_box;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use governor::{Quota, RateLimiter};
use ratewell::{Algorithm, Limit, Limiter, ManualClock, MemoryStore};

use crate::measure::{
    self, BOTH_CORES, Picker, SECOND_CORE, interleaved, interleaved_finely, pin, slices,
};
use crate::report::{compare, comparisons};

const CHECKS: usize = 3_000_000;

/// Slow to refill and deep enough for a whole round, so that every check is allowed and every key
/// stays stored.
const BURST: u32 = 100_000_000;

fn leaky_bucket() -> Limit {
    Limit::leaky_bucket(1, Duration::from_secs(10))
        .burst(BURST.into())
        .build()
        .unwrap()
}

/// Nanoseconds a check, over all threads, on keys that are already stored.
fn time(keys: &[String], threads: usize, check: impl Fn(&String) -> bool + Sync) -> [f64; 1] {
    assert!(keys.iter().all(&check));
    let checks = CHECKS / slices();
    let started = Instant::now();
    std::thread::scope(|scope| {
        for seed in 0..threads {
            let (mut picker, check) = (Picker::new(seed), &check);
            scope.spawn(move || {
                assert!(
                    (0..checks / threads).all(|_| check(&keys[picker.below(keys.len())])),
                    "wrong decisions"
                )
            });
        }
    });
    [started.elapsed().as_secs_f64() * 1e9 / checks as f64]
}

pub(crate) fn time_ours(keys: &[String], threads: usize, limit: Limit) -> [f64; 1] {
    let limiter = Limiter::new(limit);
    time(keys, threads, |key| {
        black_box(limiter.check(key)).is_allowed()
    })
}

/// Both work out what remains, as a response's headers need.
fn time_governor(keys: &[String], threads: usize) -> [f64; 1] {
    let quota = Quota::with_period(Duration::from_secs(10))
        .unwrap()
        .allow_burst(NonZeroU32::new(BURST).unwrap());
    let limiter = RateLimiter::keyed(quota)
        .with_middleware::<governor::middleware::StateInformationMiddleware>();
    time(keys, threads, |key| {
        limiter
            .check_key(key)
            .map(|state| black_box(state.remaining_burst_capacity()))
            .is_ok()
    })
}

/// A log that is full, where each check drops one entry and adds one.
fn time_full_log(count: u64) -> [f64; 1] {
    let (clock, step) = (ManualClock::new(), Duration::from_millis(1));
    let store = MemoryStore::builder().clock(clock.clone()).build().unwrap();
    let limiter = Limiter::with_store(
        store,
        Limit::sliding_log(count, step * count as u32)
            .build()
            .unwrap(),
    );
    time(&vec!["key".into(); count as usize], 1, |key| {
        clock.advance(step);
        limiter.check(key).is_allowed()
    })
}

pub(crate) fn run() {
    comparisons("The library in memory", "governor");
    for (threads, cores, label) in [(1, SECOND_CORE, "1 thread"), (2, BOTH_CORES, "2 threads")] {
        pin(std::process::id(), cores);
        for (count, name) in [
            (1, "1 key"),
            (10_000, "10,000 keys"),
            (1_000_000, "1,000,000 keys"),
        ] {
            let keys = measure::keys(count);
            let turn = |at| {
                if at == 0 {
                    time_ours(&keys, threads, leaky_bucket())
                } else {
                    time_governor(&keys, threads)
                }
            };
            // Storing a million keys takes longer than a slice.
            let nanos = if count < 1_000_000 {
                interleaved_finely(2, turn)
            } else {
                interleaved(2, turn)
            };
            compare(
                &format!("{name}, {label}"),
                "million checks/s",
                1e3 / nanos[0][0],
                1e3 / nanos[1][0],
            );
        }
    }

    comparisons("The other algorithms in memory", "Beside");
    pin(std::process::id(), SECOND_CORE);
    let keys = measure::keys(10_000);
    let others = [
        Algorithm::TokenBucket,
        Algorithm::FixedWindow,
        Algorithm::SlidingCounter,
        Algorithm::SlidingLog,
        Algorithm::SlidingSlices,
    ];
    let hourly = |algorithm| {
        Limit::builder(algorithm, "1000/h".parse().unwrap())
            .build()
            .unwrap()
    };
    let nanos = interleaved_finely(others.len() + 1, |at| {
        time_ours(
            &keys,
            1,
            hourly(others.get(at).copied().unwrap_or(Algorithm::LeakyBucket)),
        )
    });
    for (algorithm, [own]) in others.iter().zip(&nanos) {
        compare(
            &format!("{algorithm} beside leaky-bucket, 10,000 keys"),
            "ns a check",
            *own,
            nanos[others.len()][0],
        );
    }
    let nanos = interleaved_finely(2, |at| time_full_log([100_000, 100][at]));
    compare(
        "A full log of 100,000 beside one of 100",
        "ns a check",
        nanos[0][0],
        nanos[1][0],
    );
}
