//! A Redis that is healthy, but far away or besieged.

use std::time::{Duration, Instant};

use futures_util::future::{join, join_all};
use ratewell::{Algorithm, Decision, Item, Limit, ManualClock, MemoryStore, Store};
use testkit::{FaultProxy, Redis};

use crate::limit;
use crate::traffic::{PATIENT, daily};

/// Checks an item while a hundred requests of others wait in the queue.
async fn check_behind_a_queue(store: &Store, item: Item<'_>) -> Decision {
    let other = daily(1_000_000);
    let queue = join_all((0..100).map(|_| store.check(&other, "other")));
    join(queue, store.check_all([item]))
        .await
        .1
        .unwrap()
        .summary()
}

async fn exhaust(store: &Store, limit: &Limit, key: &str) -> Decision {
    store.record(limit, key, limit.capacity()).await.unwrap();
    store.check(limit, key).await.unwrap()
}

#[tokio::test]
async fn a_denied_flood_leaves_the_queue_to_others() {
    let (redis, limit) = (Redis::start(), daily(5));
    let store = Store::redis(&redis.url())
        .timeout(PATIENT)
        .max_queue(100)
        .connect()
        .await
        .unwrap();
    let denial = exhaust(&store, &limit, "flooder").await;
    let keys = (0..5_000).map(|nth| {
        if nth % 100 == 99 {
            format!("bystander {nth}")
        } else {
            "flooder".into()
        }
    });
    let keys: Vec<_> = keys.collect();
    let mut checks = tokio::task::JoinSet::new();
    for key in keys {
        let (store, limit) = (store.clone(), limit.clone());
        checks.spawn(async move { (store.check(&limit, &key).await.unwrap(), key) });
    }
    for (decision, key) in checks.join_all().await {
        assert_eq!(
            (decision.is_allowed(), decision.is_degraded()),
            (key != "flooder", false)
        );
        if key == "flooder" {
            let allowed_at = |denial: Decision| denial.at() + denial.retry_after().unwrap();
            assert_eq!(allowed_at(decision), allowed_at(denial));
        }
    }
    assert!(store.stats().shed_requests() > 1_000);
}

#[tokio::test]
async fn a_reset_elsewhere_shows_at_once_with_no_queue_and_within_a_second_behind_one() {
    let (redis, limit, clock) = (Redis::start(), daily(5), ManualClock::new());
    let local = MemoryStore::builder().clock(clock.clone()).build().unwrap();
    let store = Store::redis(&redis.url())
        .timeout(PATIENT)
        .local_store(local)
        .connect()
        .await
        .unwrap();
    exhaust(&store, &limit, "a").await;
    redis.run("FLUSHALL");
    assert!(store.check(&limit, "a").await.unwrap().is_allowed());

    exhaust(&store, &limit, "a").await;
    redis.run("FLUSHALL");
    clock.advance(Duration::from_secs(1));
    assert!(
        check_behind_a_queue(&store, limit.on("a"))
            .await
            .is_allowed()
    );
    assert_eq!(store.stats().shed_requests(), 0);
}

#[tokio::test]
async fn a_denial_sheds_only_what_it_covers() {
    let redis = Redis::start();
    let store = Store::redis(&redis.url())
        .timeout(PATIENT)
        .connect()
        .await
        .unwrap();
    for &algorithm in Algorithm::ALL {
        let named = |rate: &str| {
            Limit::builder(algorithm, rate.parse().unwrap())
                .named("plan")
                .build()
                .unwrap()
        };
        let (small, large) = (named("600/d"), named("9000/d"));
        store.record(&small, "a", 200).await.unwrap();
        let shed = store.stats().shed_requests();
        for item in [
            small.on("a"),
            small.on("a").cost(500).shadow(),
            large.on("a").cost(500),
            small.on("b").cost(500),
        ] {
            assert!(!store.check_n(&small, "a", 500).await.unwrap().is_allowed());
            assert!(
                check_behind_a_queue(&store, item).await.is_allowed(),
                "{item:?}"
            );
        }
        assert_eq!(store.stats().shed_requests(), shed);
    }
}

#[tokio::test]
async fn the_whole_deadline_is_usable() {
    const DEADLINE: Duration = Duration::from_millis(2_500);
    let (redis, limit) = (Redis::start(), daily(1_000));
    let at_distance = async |share: f64| {
        let address = FaultProxy::to(redis.port);
        let store = Store::redis(&address.url())
            .timeout(DEADLINE)
            .connect()
            .await
            .unwrap();
        address.delay_replies(DEADLINE.mul_f64(share));
        let check = async |nth: u32| {
            tokio::time::sleep(nth * DEADLINE / 100).await;
            store.check(&limit, nth.to_string()).await.is_err()
        };
        join_all((0..120).map(check))
            .await
            .into_iter()
            .filter(|has_failed| *has_failed)
            .count()
    };
    assert_eq!(join(at_distance(0.6), at_distance(0.8)).await, (0, 0));
}

#[tokio::test]
async fn the_breaker_backs_off_from_a_redis_that_keeps_failing() {
    let (redis, limit) = (Redis::start(), daily(1_000_000));
    let address = FaultProxy::to(redis.port);
    let store = Store::redis(&address.url())
        .timeout(Duration::from_millis(50))
        .connect()
        .await
        .unwrap();
    let (started, mut trips) = (Instant::now(), 0);
    while started.elapsed() < Duration::from_secs(4) {
        if store.health().is_ok() {
            address.delay_replies(Duration::from_millis(200));
            while store.health().is_ok() {
                let _fails_sooner_or_later = store.check(&limit, "a").await;
            }
            address.delay_replies(Duration::ZERO);
            trips += 1;
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    // It waits 0, 125, 250, 500, 1,000 and then 2,000 ms. Without that, there would be about 50
    // trips.
    assert!((1..=7).contains(&trips), "{trips}");
    crate::traffic::recovered(&store, &limit, "a").await;
}

#[tokio::test]
async fn a_refund_deep_in_a_log_runs_few_commands() {
    let (redis, log) = (Redis::start(), limit(Algorithm::SlidingLog, "100000/d"));
    let store = Store::redis(&redis.url())
        .timeout(PATIENT)
        .connect()
        .await
        .unwrap();
    let first = store.check_n(&log, "a", 3).await.unwrap();
    let key = redis.keys().remove(0);
    // Entries a microsecond apart, as docs/internals/stored-format.md gives them. Checks would take
    // minutes to write as many.
    let grow = "local time, total = struct.unpack('>I7I7', redis.call('LINDEX', KEYS[1], -1))
        for n = 1, 50000 do redis.call('RPUSH', KEYS[1], struct.pack('>I7I7', time + n, total + \
                n)) end";
    redis::cmd("EVAL")
        .arg(grow)
        .arg(1)
        .arg(&key)
        .exec(&mut redis.connection().unwrap())
        .unwrap();
    redis.run("CONFIG RESETSTAT");

    assert_eq!(
        store
            .refund(&log, "a", 3, Some(first.at()))
            .await
            .unwrap()
            .remaining(),
        50_000
    );
    assert_eq!((redis.calls("rpush"), redis.calls("lrange")), (0, 1));
    assert!(redis.calls("lindex") < 100);
    assert_eq!(
        store
            .refund(&log, "a", 3, Some(first.at()))
            .await
            .unwrap()
            .remaining(),
        50_000
    );
}
