//! What a policy did during an outage is written back as of when it happened. A memory store that
//! had no outage says what Redis should then have.

use testkit::{FaultProxy, free_port};

use super::*;
use crate::{Decision, FailurePolicy, Reason};

const MINUTE: u64 = 60 * SECOND;
const HOUR: Duration = Duration::from_secs(3_600);

struct Outage {
    redis: Redis,
    network: FaultProxy,
    rig: Rig,
    /// The same calls go here, and nothing fails.
    twin: Rig,
}

impl Outage {
    async fn new(policy: FailurePolicy) -> Self {
        Self::with_backlog(policy, usize::MAX).await
    }

    async fn with_backlog(policy: FailurePolicy, max_backlog: usize) -> Self {
        let redis = Redis::start();
        let network = FaultProxy::to(redis.port);
        let mut builder = Store::redis(&network.url()).on_failure(policy);
        builder.max_backlog = max_backlog;
        Self {
            rig: Rig::on(builder).await,
            twin: Rig::memory(),
            redis,
            network,
        }
    }

    async fn until(&self, is_up: bool) {
        while self.rig.store.health().is_ok() != is_up {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }

    async fn begin(&self) {
        self.network.point_at(free_port());
        self.redis.run("CLIENT KILL TYPE normal");
        self.until(false).await;
    }

    async fn end(&self) {
        self.network.point_at(self.redis.port);
        self.until(true).await;
    }

    fn go_to(&self, micros: u64) {
        self.rig.go_to(micros);
        self.twin.go_to(micros);
    }

    fn stores(&self) -> [&Store; 2] {
        [&self.rig.store, &self.twin.store]
    }

    async fn charge(&self, limit: &Limit, cost: u64) -> Decision {
        self.twin.store.check_n(limit, "k", cost).await.unwrap();
        self.rig.store.check_n(limit, "k", cost).await.unwrap()
    }

    async fn refund(&self, limit: &Limit, cost: u64, of: Option<Decision>) {
        for store in self.stores() {
            store
                .refund(limit, "k", cost, of.map(|it| it.at()))
                .await
                .unwrap();
        }
    }

    async fn used(&self, limit: &Limit) -> u64 {
        let [found, wanted] = self.stores().map(|store| store.peek(limit, "k", 0));
        let (found, wanted) = (found.await.unwrap(), wanted.await.unwrap());
        assert_eq!(
            (found.degraded, found.used),
            (false, wanted.used),
            "{limit}"
        );
        found.used
    }
}

fn limits() -> Vec<Limit> {
    let aligned = builder(Algorithm::FixedWindow, "600/h").align_to_clock();
    let others = [aligned.build().unwrap(), "600/month".parse().unwrap()];
    each_algorithm("600/h").chain(others).collect()
}

#[tokio::test]
async fn charges_and_refunds_count_from_when_they_were_made() {
    for policy in [FailurePolicy::Local, FailurePolicy::Allow] {
        let (outage, limits) = (Outage::new(policy).await, limits());
        let mut charges = Vec::new();
        outage.go_to(MINUTE);
        for limit in &limits {
            charges.push(outage.charge(limit, 100).await);
        }
        outage.begin().await;
        outage.go_to(2 * MINUTE);
        for (limit, real) in limits.iter().zip(&mut charges) {
            outage.refund(limit, 30, Some(*real)).await;
            *real = outage.charge(limit, 200).await;
            assert!(real.degraded && real.allowed);
        }
        outage.go_to(4 * MINUTE);
        for limit in &limits {
            outage.charge(limit, 50).await;
            outage.refund(limit, 10, None).await;
        }
        outage.end().await;
        // A bucket drains in Redis and in the backlog alike, so it is compared apart.
        let windows = || {
            limits
                .iter()
                .zip(&charges)
                .filter(|(it, _)| !it.algorithm().is_bucket())
        };
        for (limit, degraded) in windows() {
            assert_eq!(outage.used(limit).await, 310, "{limit}");
            outage.refund(limit, 5, Some(*degraded)).await;
            assert_eq!(outage.used(limit).await, 305, "{limit}");
        }
        for minutes in [60, 61, 62, 64, 90, 120] {
            outage.go_to(minutes * MINUTE);
            for (limit, _) in windows() {
                outage.used(limit).await;
            }
        }
    }
}

#[tokio::test]
async fn what_has_drained_or_run_out_is_dropped() {
    let (outage, limits) = (Outage::new(FailurePolicy::Allow).await, limits());
    for (start, minutes) in [(0, 10), (300, 61), (600, 125), (900, 32 * 24 * 60)] {
        outage.begin().await;
        outage.go_to(start * MINUTE);
        for limit in &limits {
            outage.charge(limit, 120).await;
        }
        outage.go_to((start + minutes) * MINUTE);
        outage.end().await;
        for limit in &limits {
            outage.used(limit).await;
        }
    }
    assert!(outage.rig.store.close().await);
}

#[tokio::test]
async fn a_month_that_ends_in_an_outage_leaves_only_the_new_one_charged() {
    let (outage, quota) = (
        Outage::new(FailurePolicy::Local).await,
        "600/month".parse().unwrap(),
    );
    let february = 31 * 24 * 60 * MINUTE;
    outage.go_to(february - MINUTE);
    outage.charge(&quota, 100).await;
    outage.begin().await;
    outage.charge(&quota, 200).await;
    outage.go_to(february);
    outage.charge(&quota, 7).await;
    outage.end().await;
    assert_eq!(outage.used(&quota).await, 7);
}

#[tokio::test]
async fn what_is_written_back_after_an_edge_is_billed_to_its_own_window() {
    let quota = builder(Algorithm::FixedWindow, "600/month").overage(900);
    let quota = quota.named("api").build().unwrap();
    let february = 31 * 24 * 60 * MINUTE;
    // Redis may have heard of the month before the outage, or not.
    for before in [0, 100] {
        let outage = Outage::new(FailurePolicy::Allow).await;
        outage.go_to(february - MINUTE);
        let (store, grant) = (&outage.rig.store, crate::Grant::new(50, "a").unwrap());
        store.grant(quota.on("k"), grant).await.unwrap();
        outage.charge(&quota, before).await;
        outage.begin().await;
        outage.charge(&quota, 700).await;
        assert!(store.usage(quota.on("k")).await.is_err());
        outage.go_to(february);
        outage.charge(&quota, 7).await;
        outage.end().await;
        let (usage, history) = store.usage(quota.on("k")).await.unwrap();
        let january = (history[0].used, history[0].overage, history[0].credits_used);
        assert_eq!((usage.used, january), (7, (700 + before, 50 + before, 50)));
    }
}

#[tokio::test]
async fn reservations_end_at_their_actual_costs_whenever_they_began() {
    for policy in [FailurePolicy::Local, FailurePolicy::Allow] {
        let (outage, slots) = (
            Outage::new(policy).await,
            Limit::concurrent(9).build().unwrap(),
        );
        for limit in limits() {
            let store = &outage.rig.store;
            let reserve = async || {
                let items = [limit.on("k").cost(100), slots.on("k")];
                store.reserve(items, HOUR).await.unwrap().1.unwrap()
            };
            let used = async || {
                let [rate, slots] = [&limit, &slots].map(|it| store.peek(it, "k", 0));
                (rate.await.unwrap().used, slots.await.unwrap().used)
            };
            let (lower, higher) = (reserve().await, reserve().await);
            outage.begin().await;
            let (within, open) = (reserve().await, reserve().await);
            for (reservation, cost) in [(lower, 1), (higher, 120), (within, 30)] {
                let first = reservation.settle_each(&[Some(cost), None]).await.unwrap();
                assert!(first.has_changed() && first.decisions().summary().degraded);
                let second = reservation.settle_each(&[Some(99), None]).await.unwrap();
                assert!(!second.has_changed());
            }
            assert!(open.renew(HOUR).await.unwrap());
            outage.end().await;
            assert_eq!(used().await, (251, 1), "{limit}");
            assert!(
                open.settle_each(&[Some(40), None])
                    .await
                    .unwrap()
                    .has_changed()
            );
            assert_eq!(used().await, (191, 0), "{limit}");
        }
    }
}

#[tokio::test]
async fn another_process_can_settle_before_the_granting_one_has_caught_up() {
    let outage = Outage::new(FailurePolicy::Local).await;
    let (quota, slots) = (
        "10000/month".parse().unwrap(),
        Limit::concurrent(9).build().unwrap(),
    );
    outage.begin().await;
    let items = [Limit::on(&quota, "k").cost(8_000), slots.on("k")];
    let (_, reservation) = outage.rig.store.reserve(items, HOUR).await.unwrap();
    let other = Rig::connect(&outage.redis.url()).await.store;
    let handed_over = other
        .reservation(&reservation.unwrap().into_token())
        .unwrap();
    handed_over.settle_each(&[Some(50), None]).await.unwrap();
    assert!(other.close().await);
    outage.end().await;
    assert!(outage.rig.store.close().await);
    assert_eq!(other.peek(&quota, "k", 0).await.unwrap().used, 50);
    assert_eq!(other.peek(&slots, "k", 0).await.unwrap().used, 0);
}

#[tokio::test]
async fn lock_outs_and_pauses_carry_over() {
    let outage = Outage::new(FailurePolicy::Local).await;
    let steps = [15, 60].map(|minutes| Duration::from_secs(60 * minutes));
    let login = builder(Algorithm::SlidingLog, "1/min")
        .lockout(steps)
        .build()
        .unwrap();
    let vendor: Limit = "5/s".parse().unwrap();
    outage.begin().await;
    outage.charge(&login, 1).await;
    assert!(outage.charge(&login, 1).await.began_lockout());
    outage
        .rig
        .store
        .pause([vendor.on("k")], steps[0])
        .await
        .unwrap();
    outage.go_to(5 * MINUTE);
    outage.end().await;
    assert!(outage.rig.store.close().await);

    let other = Rig::connect(&outage.redis.url()).await;
    other.go_to(5 * MINUTE);
    let locked_out = other.store.check(&login, "k").await.unwrap();
    assert_eq!(
        (locked_out.reason(), locked_out.retry_after),
        (Some(Reason::Lockout), 10 * MINUTE)
    );
    let paused = other
        .store
        .wait(&vendor, "k", 1, Duration::ZERO)
        .await
        .unwrap();
    assert_eq!(paused.retry_after, 10 * MINUTE);
    // It counts as the first offence, so the next lock-out is the longer one.
    other.go_to(15 * MINUTE);
    other.store.check(&login, "k").await.unwrap();
    assert_eq!(
        other.store.check(&login, "k").await.unwrap().retry_after,
        60 * MINUTE
    );
}

#[tokio::test]
async fn a_full_backlog_drops_rates_before_quotas() {
    let outage = Outage::with_backlog(FailurePolicy::Allow, 10).await;
    let (store, [rate, quota]) = (
        &outage.rig.store,
        ["9/h", "9/month"].map(|it| it.parse().unwrap()),
    );
    let keys: Vec<_> = (0..8).map(|nth| nth.to_string()).collect();
    outage.begin().await;
    for limit in [&rate, &quota, &quota] {
        for key in &keys {
            store.check(limit, key).await.unwrap();
        }
    }
    assert_eq!(
        (store.stats().backlog(), store.stats().backlog_dropped()),
        (10, 6)
    );
    outage.end().await;
    for key in &keys {
        assert_eq!(store.peek(&quota, key, 0).await.unwrap().used, 2);
    }
}

#[tokio::test]
async fn close_says_so_when_redis_stays_away() {
    let outage = Outage::new(FailurePolicy::Allow).await;
    outage.begin().await;
    outage.charge(&"9/month".parse().unwrap(), 1).await;
    assert!(!outage.rig.store.close().await);
    outage.end().await;
    assert!(outage.rig.store.close().await);
    assert_eq!(outage.redis.keys().len(), 1);
}

#[tokio::test]
async fn a_refund_that_another_process_writes_back_first_still_counts() {
    let outage = Outage::new(FailurePolicy::Allow).await;
    let (network, quota) = (FaultProxy::to(free_port()), "600/month".parse().unwrap());
    let other = Rig::on(Store::redis(&network.url()).on_failure(FailurePolicy::Allow))
        .await
        .store;
    outage.begin().await;
    let charge = outage.charge(&quota, 100).await;
    other
        .refund(&quota, "k", 30, Some(charge.at()))
        .await
        .unwrap();
    network.point_at(outage.redis.port);
    assert!(other.close().await);
    outage.end().await;
    assert_eq!(
        outage.rig.store.peek(&quota, "k", 0).await.unwrap().used,
        70
    );
    assert_eq!(outage.redis.keys().len(), 1);
}

#[tokio::test]
async fn a_reservation_that_is_written_back_after_later_charges_can_be_settled_lower() {
    let (outage, limits) = (Outage::new(FailurePolicy::Allow).await, limits());
    let (store, mut reservations) = (&outage.rig.store, Vec::new());
    outage.begin().await;
    for limit in &limits {
        reservations.push(
            store
                .reserve([limit.on("k").cost(400)], HOUR)
                .await
                .unwrap()
                .1
                .unwrap(),
        );
    }
    outage.go_to(SECOND);
    for limit in &limits {
        outage.charge(limit, 5).await;
    }
    outage.end().await;
    for (limit, reservation) in limits.iter().zip(reservations) {
        let settlement = reservation.settle(70).await.unwrap();
        assert_eq!(settlement.decisions().summary().used, 75, "{limit}");
    }
}

#[tokio::test]
async fn a_clock_that_is_ahead_charges_nothing_to_the_future() {
    let (redis, network) = (Redis::start(), FaultProxy::to(free_port()));
    let (rig, ahead) = (Rig::connect(&redis.url()).await, ManualClock::new());
    ahead.set(system_time(START + 5 * MINUTE));
    let local = MemoryStore::builder().clock(ahead).build().unwrap();
    let mut builder = Store::redis(&network.url())
        .on_failure(FailurePolicy::Allow)
        .local_store(local);
    builder.clock = Some(rig.clock.clone());
    let (store, rate) = (builder.connect().await.unwrap(), "10/s".parse().unwrap());
    store.check_n(&rate, "k", 10).await.unwrap();
    network.point_at(redis.port);
    assert!(store.close().await);
    assert_eq!(
        rig.store.check(&rate, "k").await.unwrap().retry_after,
        SECOND
    );
}
