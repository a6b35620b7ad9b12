//! What keys cost in memory, and whether growing or cleaning the table makes a check wait.

use std::fmt::Write;
use std::process::Command;
use std::time::{Duration, Instant};

use ratewell::{Limit, Limiter, ManualClock, MemoryStore};
use testkit::resident_bytes;

use crate::measure::{BOUNDED_STATE, interleaved};
use crate::report::{figure, figures};

/// Each measurement has a process to itself, so that it reuses no memory that another freed.
pub(crate) const CHILD: &str = "--grow";

/// Prints the bytes taken, the bytes left after expiry, and the slowest checks in microseconds.
pub(crate) fn child(algorithm: &str, keys: &str) {
    let (clock, keys) = (ManualClock::new(), keys.parse::<usize>().unwrap());
    let store = MemoryStore::builder().clock(clock.clone()).build().unwrap();
    let limit = Limit::builder(algorithm.parse().unwrap(), "1/h".parse().unwrap())
        .build()
        .unwrap();
    let (limiter, before, mut key) = (
        Limiter::with_store(store.clone(), limit),
        resident_bytes(std::process::id()),
        String::new(),
    );
    let taken = || resident_bytes(std::process::id()).saturating_sub(before);
    let mut timed = |number: usize| {
        key.clear();
        write!(key, "user:{number}").unwrap();
        let started = Instant::now();
        (
            limiter.check(&key).is_allowed(),
            started.elapsed().as_secs_f64() * 1e6,
        )
    };
    let growing = (0..keys)
        .map(&mut timed)
        .inspect(|(allowed, _)| assert!(allowed))
        .fold(0.0, |most, (_, micros)| micros.max(most));
    let full = taken();

    clock.advance(Duration::from_secs(3 * 3_600));
    let (mut cleaning, started) = (0.0, Instant::now());
    while store.key_count() > 1_000 {
        cleaning = (0..1_000)
            .map(&mut timed)
            .fold(cleaning, |most, (_, micros)| micros.max(most));
        assert!(started.elapsed().as_secs() < 600, "expired keys stay");
    }
    // As the server does every few seconds.
    std::thread::spawn(|| mimalloc::collect(true))
        .join()
        .unwrap();
    println!("{full} {} {growing} {cleaning}", taken());
}

fn measure(algorithm: &str, keys: usize) -> [f64; 4] {
    let output = Command::new(std::env::current_exe().unwrap())
        .args([CHILD, algorithm, &keys.to_string()])
        .output()
        .unwrap();
    let numbers = String::from_utf8_lossy(&output.stdout)
        .split_whitespace()
        .map(|it| it.parse().unwrap())
        .collect::<Vec<_>>();
    numbers.try_into().unwrap_or_else(|_| panic!("{output:?}"))
}

pub(crate) fn run() {
    figures("Growth in memory");
    for algorithm in BOUNDED_STATE {
        figure(
            &format!("{algorithm}, 1,000,000 keys"),
            "resident bytes a key",
            measure(algorithm.name(), 1_000_000)[0] / 1e6,
        );
    }
    let [[full, left, growing, cleaning], [tenth, ..]] =
        interleaved(2, |at| measure("sliding-slices", [1_000_000, 100_000][at]))[..]
    else {
        return;
    };
    figure(
        "1,000,000 keys beside 100,000",
        "times the memory",
        full / tenth,
    );
    figure("Still resident after they expire", "%", left / full * 100.0);
    figure("Slowest check while growing to 1,000,000", "µs", growing);
    figure("Slowest check while they are cleaned", "µs", cleaning);
}
