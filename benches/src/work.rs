//! Reservations, concurrent limits and waiting.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use ratewell::{Algorithm, Limit, Store};
use serde_json::json;
use testkit::{Redis, Server};

use crate::measure::{BOTH_CORES, interleaved_finely, pin, ratewell};
use crate::redis_rig::{Contender, Load, Rig, limit, reserve_and_settle};
use crate::report::{compare, comparisons, figure, figures};
use crate::traffic::Traffic;

const HOUR: Duration = Duration::from_secs(3_600);

/// Microseconds for a reserve with its settle, by one of 64 callers, on a key that holds so many
/// other slots.
fn time_slots(rig: &Rig, store: &Store, held: usize) -> impl Fn() -> [f64; 1] {
    const ROUNDS: usize = 20;
    let (limit, key) = (
        Arc::new(Limit::concurrent(100_000).build().unwrap()),
        held.to_string(),
    );
    for batch in vec![(); held].chunks(1_000) {
        let holds = rig.runtime.block_on(join_all(
            batch.iter().map(|()| store.reserve([limit.on(&key)], HOUR)),
        ));
        holds
            .into_iter()
            .for_each(|hold| _ = hold.unwrap().1.unwrap().into_token());
    }
    move || {
        let started = Instant::now();
        for _ in 0..ROUNDS {
            let work = join_all((0..64).map(|_| reserve_and_settle(store, &limit, &key)));
            assert!(
                rig.runtime
                    .block_on(work)
                    .into_iter()
                    .all(|is_settled| is_settled)
            );
        }
        [started.elapsed().as_secs_f64() * 1e6 / (64 * ROUNDS) as f64]
    }
}

/// The most by which the calls in any span passed a leaky bucket's rate. Each call is its time and
/// its cost.
fn worst_excess(calls: &[(f64, f64)], per_second: f64) -> f64 {
    let (mut level, mut last, mut worst) = (0.0, 0.0, 0.0f64);
    for (at, cost) in calls {
        level = f64::max(level - (at - last) * per_second, 0.0) + cost;
        (last, worst) = (*at, worst.max(level));
    }
    worst
}

/// Eight workers on two servers share a vendor's limits. The first has forty times the others'
/// cost.
fn share_a_vendor() {
    const SECONDS: f64 = 20.0;
    let redis = Redis::start();
    let servers = [(); 2].map(|()| {
        Server::start(ratewell(BOTH_CORES).args([
            "serve",
            "--store-timeout",
            "30s",
            "--store",
            &redis.url(),
        ]))
    });
    let started = Instant::now();
    let work = |worker: usize| {
        let (mut client, cost, mut calls) = (
            servers[worker % 2].client(),
            if worker == 0 { 2_000 } else { 50 },
            Vec::new(),
        );
        let requests = json!({"key": "vendor", "limit": {"rate": "20/s", "burst": 5}});
        let tokens =
            json!({"key": "vendor", "limit": {"rate": "4000/s", "burst": 2_000}, "cost": cost});
        while started.elapsed().as_secs_f64() < SECONDS {
            assert_eq!(
                client
                    .post(
                        "/v1/check",
                        json!({"checks": [requests, tokens], "wait": "60s"})
                    )
                    .status,
                200
            );
            calls.push((started.elapsed().as_secs_f64(), f64::from(cost)));
        }
        calls
    };
    let by_worker = std::thread::scope(|scope| {
        [0, 1, 2, 3, 4, 5, 6, 7]
            .map(|it| scope.spawn(move || work(it)))
            .map(|it| it.join().unwrap())
    });
    let mut calls = by_worker.concat();
    calls.sort_by(|one, other| one.0.total_cmp(&other.0));
    let requests: Vec<_> = calls.iter().map(|(at, _)| (*at, 1.0)).collect();
    let tokens: f64 = calls
        .iter()
        .filter(|(at, _)| *at < SECONDS)
        .map(|(_, cost)| cost)
        .sum();

    figures("Eight workers under a vendor's limits");
    figure(
        "Turns of the worker with large costs",
        "turns",
        by_worker[0].len() as f64,
    );
    figure(
        "The fewest turns of any other",
        "turns",
        by_worker[1..].iter().map(Vec::len).min().unwrap() as f64,
    );
    figure(
        "Use of the tighter limit, the tokens",
        "%",
        100.0 * tokens / (4_000.0 * SECONDS),
    );
    figure(
        "The highest level of requests, with a burst of 5",
        "requests",
        worst_excess(&requests, 20.0),
    );
    figure(
        "The highest level of tokens, with a burst of 2,000",
        "tokens",
        worst_excess(&calls, 4_000.0),
    );
}

pub(crate) fn run() {
    let rig = Rig::single();
    comparisons("Reservations", "Beside");
    let bucket = limit(Algorithm::LeakyBucket, "10000/d");
    let load = Load::of(Traffic::even(10_000));
    let reserving = |limit| Contender::Reserving(rig.store.clone(), limit);
    let contenders = [
        rig.ours(bucket.clone()),
        reserving(bucket),
        reserving(Limit::concurrent(100_000).build().unwrap()),
    ];
    let loads = interleaved_finely(contenders.len(), |at| rig.load(&contenders[at], &load));
    for (case, [_, cpu, _]) in ["a leaky bucket", "a concurrent limit"]
        .iter()
        .zip(&loads[1..])
    {
        let case = format!("A reserve with its settle on {case}, beside a check");
        compare(&case, "µs of Redis CPU", *cpu, loads[0][1]);
    }

    rig.nodes[0].run("FLUSHALL");
    for (place, store) in [
        ("in memory", Store::memory()),
        ("on Redis", rig.store.clone()),
    ] {
        // The callers' own 64 slots fill the larger key.
        let timers = [100_000 - 64, 10].map(|held| time_slots(&rig, &store, held));
        let micros = interleaved_finely(2, |at| timers[at]());
        let case = format!("100,000 slots beside 10, {place}");
        compare(&case, "µs a reserve and settle", micros[0][0], micros[1][0]);
    }

    pin(std::process::id(), BOTH_CORES);
    share_a_vendor();
}
