//! Prefetching on a real Redis. Its bounds are tested in a simulation, beside its source.

use std::time::Duration;

use ratewell::{Algorithm, FailurePolicy, Limit, LimitBuilder, Store};
use testkit::{Cluster, Redis};

use crate::limit;
use crate::redis::patient;

/// Longer than any test, so that no lease expires unless the test wants that.
const LONG: Duration = Duration::from_secs(60);

fn builder(algorithm: Algorithm, rate: &str) -> LimitBuilder {
    Limit::builder(algorithm, rate.parse().unwrap())
}

/// Each kind that can be prefetched. None refills within a test.
fn kinds(count: u64) -> [LimitBuilder; 4] {
    [
        builder(Algorithm::LeakyBucket, "1/d").burst(count),
        builder(Algorithm::TokenBucket, "1/d").burst(count),
        builder(Algorithm::FixedWindow, &format!("{count}/d")),
        builder(Algorithm::FixedWindow, &format!("{count}/year")).anchor("2001-07-01"),
    ]
}

async fn admitted(store: &Store, limit: &Limit, checks: u64) -> u64 {
    let mut admitted = 0;
    for _ in 0..checks {
        admitted += u64::from(store.check(limit, "busy").await.unwrap().is_allowed());
    }
    admitted
}

async fn used(store: &Store, limit: &Limit) -> u64 {
    store.peek(limit, "busy", 1).await.unwrap().used()
}

/// Checks until the store holds some units of the key, and gives how many checks that took.
async fn until_leased(store: &Store, limit: &Limit) -> u64 {
    let mut checks = admitted(store, limit, 500).await;
    while used(store, limit).await < checks + 20 {
        checks += admitted(store, limit, 1).await;
    }
    checks
}

#[tokio::test]
async fn a_busy_key_is_mostly_decided_here_and_gets_exactly_its_limit() {
    let (redis, cluster) = (Redis::start(), Cluster::start());
    for url in [redis.url(), cluster.url()] {
        for limit in kinds(10_000).map(|kind| kind.prefetch(LONG).build().unwrap()) {
            let store = patient(&url).connect().await.unwrap();
            assert_eq!(admitted(&store, &limit, 10_100).await, 10_000, "{limit}");
            assert!(
                store.stats().prefetched_checks() > 9_000,
                "{limit}: {:?}",
                store.stats()
            );
            let denial = store.check(&limit, "busy").await.unwrap();
            assert!(denial.remaining() == 0 && denial.retry_after().unwrap() > Duration::ZERO);
        }
    }
    assert!(redis.calls("evalsha") < 4_000, "{}", redis.calls("evalsha"));
}

#[tokio::test]
async fn it_pays_first_shares_usage_and_gives_back_what_is_unused() {
    let redis = Redis::start();
    let (store, other) = (
        patient(&redis.url()).connect().await.unwrap(),
        patient(&redis.url()).connect().await.unwrap(),
    );
    for kind in kinds(30_000) {
        let (plain, limit) = (
            kind.clone().build().unwrap(),
            kind.prefetch(LONG).build().unwrap(),
        );
        let checks = until_leased(&store, &limit).await + 1;
        assert_eq!(
            store.check(&limit, "busy").await.unwrap().remaining(),
            30_000 - checks,
            "{limit}"
        );
        assert!(used(&other, &plain).await > checks);
        store.return_prefetched().await;
        assert_eq!(used(&other, &plain).await, checks, "{limit}");
    }
}

#[tokio::test]
async fn a_lease_goes_back_by_itself_even_from_a_store_that_was_dropped() {
    let redis = Redis::start();
    let other = patient(&redis.url()).connect().await.unwrap();
    for limit in
        kinds(30_000).map(|kind| kind.prefetch(Duration::from_millis(500)).build().unwrap())
    {
        let store = patient(&redis.url()).connect().await.unwrap();
        let checks = until_leased(&store, &limit).await;
        drop(store);
        let until_returned = async {
            while used(&other, &limit).await != checks {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(LONG, until_returned).await.unwrap();
    }
}

#[tokio::test]
async fn a_request_with_other_limits_is_charged_to_all_or_none() {
    let redis = Redis::start();
    let store = patient(&redis.url()).connect().await.unwrap();
    let strict = limit(Algorithm::SlidingLog, "300/d");
    let busy = builder(Algorithm::FixedWindow, "100000/d")
        .prefetch(LONG)
        .build()
        .unwrap();
    for nth in 1..=900 {
        let decisions = store
            .check_all([busy.on("busy").cost(3), strict.on("busy")])
            .await
            .unwrap();
        assert_eq!(
            (decisions.is_allowed(), decisions.results()[0].is_allowed()),
            (nth <= 300, true)
        );
    }
    assert!(used(&store, &busy).await > 900);
    store.return_prefetched().await;
    assert_eq!(
        (used(&store, &busy).await, used(&store, &strict).await),
        (900, 300)
    );

    // The same key twice adds up, and a shadow denies nothing.
    until_leased(&store, &busy).await;
    assert!(
        !store
            .check_all([busy.on("busy"), busy.on("busy").cost(100_000)])
            .await
            .unwrap()
            .is_allowed()
    );
    assert!(
        store
            .check_all([busy.on("busy"), strict.on("busy").shadow()])
            .await
            .unwrap()
            .is_allowed()
    );
    assert!(
        store
            .check_all([busy.on("busy").any_of(), strict.on("busy").any_of()])
            .await
            .unwrap()
            .is_allowed()
    );
}

#[tokio::test]
async fn a_lower_limit_and_a_reset_here_hold_at_once() {
    let redis = Redis::start();
    let store = patient(&redis.url()).connect().await.unwrap();
    let [high, low] = ["100000/d", "10/d"].map(|rate| {
        builder(Algorithm::FixedWindow, rate)
            .named("api")
            .prefetch(LONG)
            .build()
            .unwrap()
    });
    until_leased(&store, &high).await;
    assert_eq!(admitted(&store, &low, 5).await, 0);
    store.reset(&high, "busy").await.unwrap();
    store.return_prefetched().await;
    assert_eq!(admitted(&store, &low, 15).await, 10);
}

#[tokio::test]
async fn a_lease_outlasts_redis_and_then_the_policy_answers() {
    let mut redis = Redis::start();
    let store = patient(&redis.url())
        .on_failure(FailurePolicy::Deny)
        .connect()
        .await
        .unwrap();
    let limit = builder(Algorithm::FixedWindow, "100000/d")
        .prefetch(LONG)
        .build()
        .unwrap();
    let checks = until_leased(&store, &limit).await;
    let held = used(&store, &limit).await - checks;
    redis.process.stop();
    assert_eq!(admitted(&store, &limit, held + 50).await, held);
    assert!(store.check(&limit, "busy").await.unwrap().is_degraded());
    store.return_prefetched().await;
}

#[tokio::test]
async fn memory_ignores_it_and_some_limits_refuse_it() {
    let limit = builder(Algorithm::FixedWindow, "10000/d")
        .prefetch(LONG)
        .build()
        .unwrap();
    let memory = Store::memory();
    assert_eq!(
        (
            admitted(&memory, &limit, 500).await,
            used(&memory, &limit).await
        ),
        (500, 500)
    );
    for (builder, cause) in [
        (
            builder(Algorithm::SlidingLog, "9/s").prefetch(LONG),
            "sliding-log has none",
        ),
        (Limit::concurrent(3).prefetch(LONG), "concurrent has none"),
        (
            builder(Algorithm::LeakyBucket, "9/s")
                .prefetch(LONG)
                .lockout([LONG]),
            "lockout",
        ),
        (
            builder(Algorithm::LeakyBucket, "9/s").prefetch(Duration::ZERO),
            "10ms to 60s",
        ),
        (
            builder(Algorithm::LeakyBucket, "9/s").prefetch(Duration::from_secs(500)),
            "not 500s",
        ),
        (
            builder(Algorithm::LeakyBucket, "9/s").prefetch(Duration::MAX),
            "10ms to 60s",
        ),
    ] {
        assert!(
            builder.build().unwrap_err().to_string().contains(cause),
            "{cause}"
        );
    }
}
