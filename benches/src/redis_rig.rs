//! Load on Redis. Redis has one core, and the callers the other.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ratewell::{Algorithm, Limit, Store};
use testkit::Redis;
use tokio::runtime::Runtime;

use crate::baseline::Baseline;
use crate::measure::{self, FIRST_CORE, SECOND_CORE, percentile, pin, slice_time, slices};
use crate::traffic::Traffic;

/// A deadline that a busy machine does not miss.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) enum Contender {
    Ratewell(Store, Limit),
    /// It reserves and settles in place of each check.
    Reserving(Store, Limit),
    Baseline(Baseline),
}

impl Contender {
    /// The store has no failure policy, so a degraded answer would be an error here.
    async fn check(&mut self, key: &str) -> bool {
        match self {
            Self::Ratewell(store, limit) => store.check(limit, key).await.unwrap().is_allowed(),
            Self::Reserving(store, limit) => reserve_and_settle(store, limit, key).await,
            Self::Baseline(baseline) => baseline.check(key).await,
        }
    }

    fn limit(&self) -> &Limit {
        match self {
            Self::Ratewell(_, limit) => limit,
            Self::Reserving(_, limit) => limit,
            Self::Baseline(baseline) => &baseline.limit,
        }
    }
}

/// As a rules file would have it.
pub(crate) fn limit(algorithm: Algorithm, rate: &str) -> Limit {
    Limit::builder(algorithm, rate.parse().unwrap())
        .named("api")
        .build()
        .unwrap()
}

#[derive(Clone)]
pub(crate) struct Load {
    pub(crate) traffic: Arc<Traffic>,
    pub(crate) callers: usize,
    pub(crate) time: Duration,
}

impl Load {
    pub(crate) fn of(traffic: Traffic) -> Self {
        Self {
            traffic: Arc::new(traffic),
            callers: 256,
            time: slice_time(),
        }
    }
}

pub(crate) struct Rig {
    pub(crate) runtime: Runtime,
    pub(crate) nodes: Vec<Redis>,
    pub(crate) store: Store,
}

impl Rig {
    pub(crate) fn new(url: &str, nodes: Vec<Redis>) -> Self {
        nodes
            .iter()
            .for_each(|node| pin(node.process.id(), FIRST_CORE));
        pin(std::process::id(), SECOND_CORE);
        let runtime = measure::runtime();
        let store = runtime
            .block_on(Store::redis(url).timeout(PATIENCE).connect())
            .unwrap();
        Self {
            runtime,
            nodes,
            store,
        }
    }

    pub(crate) fn single() -> Self {
        let redis = Redis::start();
        Self::new(&redis.url(), vec![redis])
    }

    pub(crate) fn ours(&self, limit: Limit) -> Contender {
        Contender::Ratewell(self.store.clone(), limit)
    }

    pub(crate) fn baseline(&self, limit: Limit) -> Contender {
        Contender::Baseline(
            self.runtime
                .block_on(Baseline::connect(&self.nodes[0].url(), limit)),
        )
    }

    pub(crate) fn redis_cpu(&self) -> f64 {
        let seconds = |node: &Redis| {
            ["used_cpu_sys", "used_cpu_user"].map(|field| node.info(field).parse::<f64>().unwrap())
        };
        self.nodes.iter().flat_map(seconds).sum()
    }

    /// One round from an empty Redis. Gives decisions a second, microseconds of Redis's CPU a
    /// decision, and the percentage denied. Taking the first leases and giving back the last are
    /// within the round.
    pub(crate) fn load(&self, contender: &Contender, load: &Load) -> [f64; 3] {
        self.nodes.iter().for_each(|node| node.run("FLUSHALL"));
        self.load_again(contender, load)
    }

    /// The same on top of what Redis holds, which must be far below the limit.
    pub(crate) fn load_again(&self, contender: &Contender, load: &Load) -> [f64; 3] {
        let asked: Arc<Vec<_>> = Arc::new(
            load.traffic
                .keys
                .iter()
                .map(|_| AtomicU32::new(0))
                .collect(),
        );
        let (cpu, started) = (self.redis_cpu(), Instant::now());
        let caller = |nth: usize| {
            let (
                mut contender,
                Load {
                    traffic,
                    callers,
                    time,
                },
                asked,
            ) = (contender.clone(), load.clone(), asked.clone());
            self.runtime.spawn(async move {
                let order = traffic
                    .order
                    .iter()
                    .cycle()
                    .skip(nth * traffic.order.len() / callers);
                let mut allowed = 0;
                for (count, &key) in order.enumerate() {
                    if count % 8 == 0 && started.elapsed() > time {
                        break;
                    }
                    asked[key as usize].fetch_add(1, Relaxed);
                    allowed += u64::from(contender.check(&traffic.keys[key as usize]).await);
                }
                allowed
            })
        };
        let callers: Vec<_> = (0..load.callers).map(caller).collect();
        let allowed: u64 = callers
            .into_iter()
            .map(|caller| self.runtime.block_on(caller).unwrap())
            .sum();
        self.runtime.block_on(self.store.return_prefetched());
        let elapsed = started.elapsed().as_secs_f64();
        let cpu = self.redis_cpu() - cpu;
        let asked: Vec<_> = asked
            .iter()
            .map(|count| f64::from(count.load(Relaxed)))
            .collect();
        verify(contender.limit(), &asked, allowed as f64, elapsed);
        self.forget_denials(contender, &load.traffic.keys, &asked);
        let asked: f64 = asked.iter().sum();
        [
            asked / elapsed,
            cpu * 1e6 / asked,
            100.0 * (1.0 - allowed as f64 / asked),
        ]
    }

    /// Under load the store repeats a denial for a second, which would reach into the next round.
    fn forget_denials(&self, contender: &Contender, keys: &[String], asked_by_key: &[f64]) {
        let Contender::Ratewell(store, limit) = contender else {
            return;
        };
        for (key, asked) in keys.iter().zip(asked_by_key) {
            if *asked > limit.capacity() as f64 {
                self.runtime.block_on(store.reset(limit, key)).unwrap();
            }
        }
    }

    /// One caller's median latency in microseconds.
    pub(crate) fn lone_latency(&self, contender: &Contender) -> [f64; 1] {
        self.nodes[0].run("FLUSHALL");
        let (mut contender, keys) = (contender.clone(), measure::keys(10_000 / slices()));
        let caller = self.runtime.spawn(async move {
            let mut latencies = Vec::new();
            for key in &keys {
                let started = Instant::now();
                assert!(contender.check(key).await);
                latencies.push(started.elapsed().as_secs_f64() * 1e6);
            }
            latencies
        });
        [percentile(&mut self.runtime.block_on(caller).unwrap(), 0.5)]
    }
}

/// Each key must have got its capacity, bar what a lease still held, and no more than the limit
/// gives in that time.
fn verify(limit: &Limit, asked_by_key: &[f64], allowed: f64, seconds: f64) {
    // A concurrent limit has no rate, and `reserve_and_settle` has checked each of its answers.
    let Some(rate) = limit.rate() else {
        return;
    };
    let capacity = limit.capacity() as f64;
    let periods = seconds / rate.period().typical_length().as_secs_f64();
    let refills = match limit.algorithm() {
        Algorithm::TokenBucket | Algorithm::FixedWindow => periods.floor(),
        _ => periods,
    };
    let total_up_to = |most: f64| {
        asked_by_key
            .iter()
            .map(|asked| asked.min(most))
            .sum::<f64>()
    };
    let (least, most) = (
        total_up_to(0.95 * capacity),
        total_up_to(capacity + refills * rate.count() + 1.0),
    );
    assert!(
        (least..=most).contains(&allowed),
        "wrong decisions under {limit}: {allowed} is not {least} to {most}"
    );
}

/// Reserves, and settles at a lower cost, so that the settlement has something to give back.
pub(crate) async fn reserve_and_settle(store: &Store, limit: &Limit, key: &str) -> bool {
    let (_, reservation) = store
        .reserve([limit.on(key).cost(2)], Duration::from_secs(3_600))
        .await
        .unwrap();
    reservation
        .expect("wrong decisions")
        .settle(1)
        .await
        .unwrap()
        .has_changed()
}
