//! Callers in two processes, whose calls to Redis are lost, answered to nobody, held up and run
//! late, in a seeded order. Write-backs and the tracing of lost calls meet the same faults. In
//! some runs both processes end during an outage, and their successors send what they left.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::join_all;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use ratewell::{Algorithm, FailurePolicy, Limit, Store};
use testkit::{Fault, FaultProxy, OwnRuntime, Redis, backlogs_in};
use tokio::time::timeout;

use crate::limit;
use crate::traffic::{connect, monthly};

const CALLERS: u64 = 6;
const MOST_ROUNDS: u64 = 10;
const LEAST_FAULTS: usize = 10;
const TIME_OUT: Duration = Duration::from_millis(60);
const LATEST_RUN: Duration = Duration::from_millis(100);
const HOUR: Duration = Duration::from_secs(3_600);

/// The first key starts near its limit, so that Redis denies some of what a policy grants.
const KEYS: [&str; 3] = ["alice", "bob", "carol"];
const QUOTA: u64 = 1_000_000;
const NEARLY_ALL: u64 = QUOTA - 2_000;

struct Dice(TestRng);

impl Dice {
    fn new(seed: u64) -> Self {
        let seed = [seed.to_le_bytes(), [1; 8], [2; 8], [3; 8]];
        Self(TestRng::from_seed(
            RngAlgorithm::ChaCha,
            seed.as_flattened(),
        ))
    }

    fn below(&mut self, count: u64) -> u64 {
        self.0.next_u64() % count
    }

    fn fault(&mut self) -> Option<Fault> {
        match self.below(150) {
            0..4 => Some(Fault::LoseRequest),
            4..9 => Some(Fault::LoseReply),
            9..14 => Some(Fault::RunLate(LATEST_RUN / (1 << self.below(8)))),
            14..16 => Some(Fault::Hold(TIME_OUT / 3)),
            16 if self.below(4) == 0 => Some(Fault::Hold(LATEST_RUN)),
            _ => None,
        }
    }
}

struct World {
    stores: [Store; 2],
    quota: Limit,
    slots: Limit,
    /// What the callers were granted and settled at, for each key.
    ledger: [AtomicU64; KEYS.len()],
}

/// A rate that one request named, on a key of its own.
struct RateCall {
    limit: Limit,
    key: String,
    was_granted_by_redis: bool,
}

impl World {
    async fn call(&self, seed: u64, steps: usize) -> Vec<RateCall> {
        let (mut dice, mut rate_calls) = (Dice::new(seed), Vec::new());
        for step in 0..steps {
            let place = dice.below(KEYS.len() as u64) as usize;
            let (key, ledger, cost) = (KEYS[place], &self.ledger[place], 1 + dice.below(50));
            let store = &self.stores[dice.below(2) as usize];
            let store = match dice.below(6) {
                0 => store.clone(),
                1 => store.with_failure_policy(FailurePolicy::Deny),
                2 | 3 => store.with_failure_policy(FailurePolicy::Allow),
                _ => store.with_failure_policy(FailurePolicy::Local),
            };
            let rate = limit(Algorithm::ALL[step % Algorithm::ALL.len()], "9/d");
            let (own_key, item) = (format!("{seed}-{step}"), self.quota.on(key).cost(cost));
            match dice.below(4) {
                0 => {
                    let answer = store.check_all([item, rate.on(&own_key)]).await.ok();
                    let granted = answer.filter(|answer| answer.is_allowed());
                    ledger.fetch_add(cost * u64::from(granted.is_some()), Relaxed);
                    rate_calls.push(RateCall {
                        was_granted_by_redis: granted
                            .is_some_and(|it| !it.results()[1].is_degraded()),
                        limit: rate,
                        key: own_key,
                    });
                }
                1 if store.record(&self.quota, key, cost).await.is_ok() => {
                    ledger.fetch_add(cost, Relaxed);
                }
                2 => {
                    if let Ok(charge) = store.check_n(&self.quota, key, cost).await
                        && charge.is_allowed()
                    {
                        let back = dice.below(cost + 1);
                        let refund = store
                            .refund(&self.quota, key, back, Some(charge.at()))
                            .await;
                        ledger.fetch_add(cost - if refund.is_ok() { back } else { 0 }, Relaxed);
                    }
                }
                3 => {
                    let actual = self.work(&store, key, cost, &mut dice).await;
                    ledger.fetch_add(actual, Relaxed);
                }
                _ => {}
            }
            tokio::time::sleep(Duration::from_millis(dice.below(8))).await;
        }
        rate_calls
    }

    /// Reserves, and ends the reservation in one of the ways there are. Gives what it cost.
    async fn work(&self, store: &Store, key: &str, estimate: u64, dice: &mut Dice) -> u64 {
        let items = [self.quota.on(key).cost(estimate), self.slots.on("workers")];
        let Ok((_, Some(reservation))) = store.reserve(items, HOUR).await else {
            return 0;
        };
        tokio::time::sleep(Duration::from_millis(dice.below(3).pow(4))).await;
        let actual = dice.below(2 * estimate);
        let reservation = match dice.below(4) {
            0 => return estimate,
            1 => self.stores[dice.below(2) as usize]
                .reservation(&reservation.into_token())
                .unwrap(),
            _ => reservation,
        };
        let _kept_even_after_an_error = reservation.settle_each(&[Some(actual), None]).await;
        actual
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    /// The processes wait until Redis has taken their backlogs.
    CaughtUp,
    InAnOutage,
}

/// The first successor ends part of the way through, and the second sends the rest.
async fn send_what_is_left(url: &str, spool: &Path) {
    let builder = Store::redis(url).timeout(TIME_OUT).spool(spool);
    let (builder, runtime) = (builder.on_failure(FailurePolicy::Deny), OwnRuntime::new());
    let first = runtime.run(timeout(
        Duration::from_millis(300),
        builder.clone().connect(),
    ));
    drop(first.await);
    runtime.end().await;
    let _second = builder.connect().await.unwrap();
    let until_empty = async {
        while backlogs_in(spool) > 0 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(Duration::from_secs(120), until_empty)
        .await
        .unwrap();
}

async fn simulate(seed: u64, url_options: &str, ending: Ending) {
    let redis = Redis::start();
    let (network, direct) = (FaultProxy::to(redis.port), connect(&redis.url()).await);
    let url = network.url() + url_options;
    let (spool, runtime) = (tempfile::tempdir().unwrap(), OwnRuntime::new());
    let start = async || {
        let builder = Store::redis(&url).timeout(TIME_OUT).spool(spool.path());
        runtime.run(builder.connect()).await.unwrap()
    };
    let world = World {
        stores: [start().await, start().await],
        quota: monthly(QUOTA),
        slots: Limit::concurrent(10_000).build().unwrap(),
        ledger: [NEARLY_ALL, 0, 0].map(AtomicU64::new),
    };
    direct
        .record(&world.quota, KEYS[0], NEARLY_ALL)
        .await
        .unwrap();
    let faults = Arc::new(AtomicUsize::new(0));
    let inflict_some = || {
        let (mut dice, counted) = (Dice::new(seed), faults.clone());
        network.inflict(move || dice.fault().inspect(|_| _ = counted.fetch_add(1, Relaxed)));
    };
    let call = |round: u64, steps| {
        let seeds = (1..=CALLERS).map(move |caller| 100 * seed + round * CALLERS + caller);
        join_all(
            seeds
                .map(|seed| world.call(seed, steps))
                .collect::<Vec<_>>(),
        )
    };
    inflict_some();

    // No call reaches Redis while a breaker is open, so one round may meet few faults.
    let mut rate_calls = Vec::new();
    for round in 0..MOST_ROUNDS {
        rate_calls.extend(call(round, 150).await);
        if faults.load(Relaxed) >= LEAST_FAULTS {
            break;
        }
    }
    if ending == Ending::InAnOutage {
        let mut dice = Dice::new(seed);
        network
            .inflict(move || Some([Fault::LoseRequest, Fault::LoseReply][dice.below(2) as usize]));
        rate_calls.extend(call(MOST_ROUNDS, 20).await);
    }
    let World {
        stores,
        quota,
        slots,
        ledger,
    } = world;
    if ending == Ending::InAnOutage {
        assert_eq!(join_all(stores.iter().map(Store::close)).await, [false; 2]);
        drop(stores);
        runtime.end().await;
        assert_eq!(backlogs_in(spool.path()), 2, "seed {seed}");
        inflict_some();
        send_what_is_left(&url, spool.path()).await;
    } else {
        // The faults go on while the processes catch up.
        for store in &stores {
            let mut tries = 0..20;
            while !store.close().await {
                assert!(tries.next().is_some(), "seed {seed}: {:?}", store.stats());
            }
        }
        assert_eq!(backlogs_in(spool.path()), 0, "seed {seed}");
    }
    tokio::time::sleep(2 * LATEST_RUN).await;

    assert!(
        faults.load(Relaxed) >= LEAST_FAULTS,
        "seed {seed} had too few faults"
    );
    for (key, ledger) in KEYS.iter().zip(&ledger) {
        let used = direct.peek(&quota, key, 0).await.unwrap().used();
        assert_eq!(used, ledger.load(Relaxed), "seed {seed}, {key}");
    }
    let slots = direct.peek(&slots, "workers", 1).await.unwrap();
    assert_eq!(slots.used(), 0, "seed {seed}");
    for call in rate_calls.iter().flatten() {
        let used = direct.peek(&call.limit, &call.key, 0).await.unwrap().used();
        let least = u64::from(call.was_granted_by_redis);
        assert!(
            (least..=1).contains(&used),
            "seed {seed}: {} has {used}",
            call.limit
        );
    }
}

/// `SIMULATION_SEEDS` asks for more than the usual few.
async fn simulate_seeds(url_options: &str, ending: Ending) {
    let seeds: u64 = std::env::var("SIMULATION_SEEDS").map_or(6, |text| text.parse().unwrap());
    for some in (0..seeds).collect::<Vec<_>>().chunks(3) {
        join_all(some.iter().map(|seed| simulate(*seed, url_options, ending))).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn on_one_node_a_quota_ends_with_what_was_granted() {
    simulate_seeds("", Ending::CaughtUp).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn across_slots_a_quota_ends_with_what_was_granted() {
    simulate_seeds("?sharded=true", Ending::CaughtUp).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn on_one_node_nothing_is_lost_when_the_processes_end_in_an_outage() {
    simulate_seeds("", Ending::InAnOutage).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn across_slots_nothing_is_lost_when_the_processes_end_in_an_outage() {
    simulate_seeds("?sharded=true", Ending::InAnOutage).await;
}
