//! Several processes prefetch one key from a memory store, over a slow network, on a manual clock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::holding::{Fetch, Holding, Subject};
use super::holdings::{Holdings, MAX_KEYS};
use super::lease::{Lease, REFUND_TRAVEL};
use crate::algorithm::Algorithm;
use crate::clock::ManualClock;
use crate::clock::{SECOND, system_time};
use crate::decision::Decision;
use crate::limit::Limit;
use crate::operation::Operation;
use crate::store::memory::MemoryStore;

const PREFETCH: u64 = SECOND / 2;
const PROCESSES: usize = 4;

enum Event {
    Request,
    Sweep,
    Crash,
    CheckArrives,
    CheckReturns(Decision),
    FetchArrives(Fetch),
    FetchReturns(Fetch, Decision),
    RefundArrives(Arc<Subject>, Lease),
}

struct World {
    limit: Limit,
    clock: ManualClock,
    redis: MemoryStore,
    /// Each process's holding, until it crashes, and its time from Redis each way.
    processes: Vec<(Option<Holding>, u64)>,
    /// By time, and then in order of making.
    events: BTreeMap<(u64, usize), (usize, Event)>,
    made: usize,
    /// When each request was admitted: by Redis, or by a lease.
    admitted: Vec<u64>,
    by_lease: usize,
}

impl World {
    fn new(limit: Limit, distances: [u64; PROCESSES]) -> Self {
        let clock = ManualClock::new();
        let redis = MemoryStore::builder().clock(clock.clone()).build().unwrap();
        let processes = distances
            .map(|distance| (Some(Holding::default()), distance))
            .into();
        Self {
            limit,
            clock,
            redis,
            processes,
            events: BTreeMap::new(),
            made: 0,
            admitted: Vec::new(),
            by_lease: 0,
        }
    }

    fn at(&mut self, time: u64, process: usize, event: Event) {
        self.made += 1;
        self.events.insert((time, self.made), (process, event));
    }

    /// Each phase is its length and the time between its requests.
    fn traffic(&mut self, process: usize, phases: &[(u64, u64)]) {
        let mut start = process as u64;
        for &(length, gap) in phases {
            (start..start + length)
                .step_by(gap as usize)
                .for_each(|time| self.at(time, process, Event::Request));
            start += length;
        }
        (0..start + 2 * SECOND)
            .step_by(100_000)
            .for_each(|time| self.at(time, process, Event::Sweep));
    }

    fn run(&mut self) {
        while let Some(((now, _), (process, event))) = self.events.pop_first() {
            self.clock.set(system_time(now));
            let later = now + self.processes[process].1;
            let sent = self
                .in_redis(event, now)
                .map_or_else(|event| self.in_process(process, event, now), Vec::from_iter);
            sent.into_iter()
                .for_each(|event| self.at(later, process, event));
        }
        self.admitted.sort_unstable();
    }

    /// Gives the event back if it is a process's.
    fn in_redis(&mut self, event: Event, now: u64) -> Result<Option<Event>, Event> {
        let apply = |operation, item| self.redis.apply(operation, [item]).unwrap().summary();
        Ok(match event {
            Event::CheckArrives => {
                let decision = apply(Operation::Check, self.limit.on("key"));
                self.admitted.extend(decision.allowed.then_some(now));
                Some(Event::CheckReturns(decision))
            }
            Event::FetchArrives(fetch) => {
                let decision = self
                    .redis
                    .apply(Operation::Check, [fetch.item()])
                    .unwrap()
                    .summary();
                Some(Event::FetchReturns(fetch, decision))
            }
            Event::RefundArrives(subject, lease) => {
                let item = subject
                    .item()
                    .cost(lease.units)
                    .charged_at(system_time(lease.charged_at));
                self.redis.apply(Operation::Refund, [item]).unwrap();
                None
            }
            other => return Err(other),
        })
    }

    /// Gives what the process sends to Redis.
    fn in_process(&mut self, process: usize, event: Event, now: u64) -> Vec<Event> {
        let (item, mut sent) = (self.limit.on("key"), Vec::new());
        let Some(holding) = &mut self.processes[process].0 else {
            return sent;
        };
        let mut has_admitted = false;
        match event {
            Event::Request if holding.take(&item, now).is_some() => {
                self.admitted.push(now);
                self.by_lease += 1;
                has_admitted = true;
            }
            Event::Request => sent.push(Event::CheckArrives),
            Event::CheckReturns(decision) => {
                holding.hear(&self.limit, &decision, decision.allowed.into(), now);
                has_admitted = decision.allowed;
            }
            Event::FetchReturns(fetch, decision) => {
                assert!(holding.end_fetch(&fetch, Some(&decision), now))
            }
            Event::Sweep => holding.release(now, |subject, lease| {
                sent.push(Event::RefundArrives(
                    subject.clone(),
                    lease.with_units(lease.refundable(&subject.limit, now)),
                ));
            }),
            _ => {
                self.processes[process].0 = None;
                return sent;
            }
        }
        if let Some(units) = holding.wants(&item, now).filter(|_| has_admitted) {
            sent.push(Event::FetchArrives(holding.start_fetch(&item, units, now)));
        }
        sent
    }

    fn assert_within_bound(&self) {
        let (limit, period) = (&self.limit, self.limit.0.rate.period);
        let (count, capacity) = (limit.0.rate.count(), limit.capacity() as f64);
        if limit.algorithm() == Algorithm::FixedWindow {
            let most = self
                .admitted
                .chunk_by(|one, next| one / period == next / period)
                .map(<[u64]>::len)
                .max();
            return assert!(most.unwrap_or(0) as f64 <= capacity);
        }
        if limit.algorithm() == Algorithm::SlidingSlices {
            let mut runs = self.admitted.windows(limit.capacity() as usize + 1);
            return assert!(
                runs.all(|run| run[run.len() - 1] - run[0] >= period),
                "{limit}"
            );
        }
        // The most by which any span passed the rate.
        let (mut level, mut last, mut highest) = (0.0, 0, 0.0);
        for &time in &self.admitted {
            level = f64::max(level - (time - last) as f64 * count / period as f64, 0.0) + 1.0;
            (last, highest) = (time, level.max(highest));
        }
        // A span can have one refill of a token bucket more than its length earns, with or without
        // leases.
        let slack = if limit.algorithm() == Algorithm::TokenBucket {
            period
        } else {
            PREFETCH
        };
        assert!(
            highest <= capacity + count * slack as f64 / period as f64 + 1e-6,
            "{highest} under {limit}"
        );
    }
}

fn limits(count: u64, period: u64, burst: u64) -> [Limit; 4] {
    let period = Duration::from_secs(period);
    let limits = [
        Limit::leaky_bucket(count, period).burst(burst),
        Limit::token_bucket(count, period).burst(burst.max(count)),
        Limit::fixed_window(count, period).align_to_clock(),
        Limit::sliding_slices(count, period),
    ];
    limits.map(|limit| {
        limit
            .prefetch(Duration::from_micros(PREFETCH))
            .build()
            .unwrap()
    })
}

fn distances() -> impl Strategy<Value = [u64; PROCESSES]> {
    prop::array::uniform4(prop_oneof![3 => 50..5_000u64, 1 => 5_000..REFUND_TRAVEL])
}

/// Bursts, steady use and silence.
fn phases() -> impl Strategy<Value = Vec<(u64, u64)>> {
    let burst = (1_000..100_000u64, 100..300u64);
    prop::collection::vec(
        prop_oneof![
            burst,
            (100_000..SECOND, 2_000..50_000u64),
            (1..2 * SECOND, Just(2 * SECOND))
        ],
        1..12,
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(21), failure_persistence: None, ..ProptestConfig::with_cases(60) })]

    #[test]
    fn no_traffic_passes_the_bound(
        (count, period, burst) in (20..3_000u64, 1..5u64, 200..3_000u64),
        distances in distances(),
        traffic in prop::array::uniform4(phases()),
        crash in 0..4 * SECOND,
    ) {
        for limit in limits(count, period, burst) {
            let mut world = World::new(limit, distances);
            traffic.iter().enumerate().for_each(|(process, phases)| world.traffic(process, phases));
            world.at(crash, 0, Event::Crash);
            world.run();
            world.assert_within_bound();
        }
    }

    #[test]
    fn all_that_is_unused_goes_back(distances in distances(), traffic in prop::array::uniform4(phases())) {
        let ([leaky, token, ..], [.., window, slices]) = (limits(10, 86_400, 100_000), limits(100_000, 3_600, 1));
        for limit in [leaky, token, window, slices] {
            let mut world = World::new(limit.clone(), distances);
            traffic.iter().enumerate().for_each(|(process, phases)| world.traffic(process, phases));
            world.run();
            let used = world.redis.apply(Operation::Peek, [limit.on("key")]).unwrap().summary().used;
            prop_assert_eq!(used, world.admitted.len() as u64, "{}", limit);
        }
    }
}

#[test]
fn steady_overload_gets_nearly_all_of_the_limit_though_a_process_crashes() {
    const SECONDS: u64 = 6;
    for limit in limits(2_000, 1, 2_000) {
        let mut world = World::new(limit.clone(), [200, 500, 2_000, 10_000]);
        [300, 700, 1_000, 4_000]
            .into_iter()
            .enumerate()
            .for_each(|(process, gap)| world.traffic(process, &[(SECONDS * SECOND, gap)]));
        world.at(SECOND + 100_000, 1, Event::Crash);
        world.run();
        world.assert_within_bound();
        // A leaky bucket gives its burst on top of its rate.
        let most = 2_000 * (SECONDS + u64::from(limit.algorithm() == Algorithm::LeakyBucket));
        assert!(
            world.admitted.len() as u64 * 100 >= 95 * most,
            "{} under {limit}",
            world.admitted.len()
        );
        // On sliding slices a lease lasts only one slice.
        let least = if limit.slices().is_some() { 500 } else { 1_000 };
        assert!(world.by_lease > least, "{} under {limit}", world.by_lease);
    }
}

#[test]
fn a_quiet_key_and_one_near_its_limit_take_no_lease() {
    for (count, gap) in [(1_000_000, PREFETCH / 2), (64, 1_000)] {
        let mut world = World::new(limits(count, 60, count)[2].clone(), [100; PROCESSES]);
        world.traffic(0, &[(5 * SECOND, gap)]);
        world.run();
        assert!(world.by_lease == 0 && !world.admitted.is_empty());
    }
}

#[test]
fn the_holdings_are_capped() {
    let holdings = Holdings::new();
    (0..2 * MAX_KEYS as u128).for_each(|id| _ = holdings.with_or_new(id, |_| ()));
    assert_eq!(holdings.len(), MAX_KEYS);
    holdings.retain(|holding| !holding.is_idle(0));
    assert_eq!(holdings.len(), 0);
}
