//! What a failure policy may grant: nothing that Redis had already refused, and no refund of
//! others' usage.

use std::time::Duration;

use ratewell::{Algorithm, FailurePolicy, Limit, Store};
use testkit::{Cluster, FaultProxy, Redis, free_port};

use crate::limit;
use crate::traffic::{PATIENT, daily, recovered};

async fn local_on_failure(url: &str, timeout: Duration) -> Store {
    Store::redis(url)
        .timeout(timeout)
        .on_failure(FailurePolicy::Local)
        .connect()
        .await
        .unwrap()
}

/// Charges on Redis itself, even if a busy machine misses a short deadline now and then.
async fn use_up_to(store: &Store, limit: &Limit, key: &str, used: u64) {
    loop {
        let lacking = recovered(store, limit, key).await.remaining() + used - limit.capacity();
        if lacking == 0 {
            return;
        }
        let _seen_by_the_next_peek = store.record(limit, key, lacking).await;
    }
}

async fn admitted_of(store: &Store, limit: &Limit, key: &str, checks: usize) -> usize {
    let mut admitted = 0;
    for _ in 0..checks {
        admitted += usize::from(store.check(limit, key).await.unwrap().is_allowed());
    }
    admitted
}

#[tokio::test]
async fn short_pauses_give_no_fresh_allowance() {
    let redis = Redis::start();
    let store = local_on_failure(&redis.url(), Duration::from_millis(100)).await;
    let limits: Vec<_> = Algorithm::ALL
        .iter()
        .map(|algorithm| limit(*algorithm, "100/d"))
        .collect();
    for limit in &limits {
        use_up_to(&store, limit, "exhausted", 100).await;
        use_up_to(&store, limit, "well used", 60).await;
    }
    for left in [40, 0, 0] {
        redis.process.signal("STOP");
        for limit in &limits {
            let denial = store.check(limit, "exhausted").await.unwrap();
            assert!(
                denial.is_degraded() && denial.retry_after() > Some(Duration::from_secs(1)),
                "{limit}"
            );
            assert_eq!(
                admitted_of(&store, limit, "exhausted", 150).await,
                0,
                "{limit}"
            );
            assert_eq!(
                admitted_of(&store, limit, "well used", 150).await,
                left,
                "{limit}"
            );
        }
        redis.process.signal("CONT");
        for limit in &limits {
            assert_eq!(
                recovered(&store, limit, "well used").await.used(),
                100,
                "{limit}"
            );
        }
    }
}

#[tokio::test]
async fn a_key_that_was_reset_elsewhere_is_not_blocked_in_the_next_outage() {
    let (mut redis, limit) = (Redis::with_config("appendonly yes"), daily(3));
    let store = local_on_failure(&redis.url(), PATIENT).await;
    use_up_to(&store, &limit, "a", 3).await;
    redis.process.stop();
    assert_eq!(admitted_of(&store, &limit, "a", 5).await, 0);
    redis.restart();
    recovered(&store, &limit, "a").await;
    redis.run("FLUSHALL");
    assert_eq!(recovered(&store, &limit, "a").await.remaining(), 3);
    redis.process.stop();
    assert_eq!(admitted_of(&store, &limit, "a", 5).await, 3);
}

#[tokio::test]
async fn a_dead_master_frees_no_key_on_a_live_one() {
    let (mut cluster, by_address, by_key) = (Cluster::start(), daily(5), daily(1_000));
    // Another process used them up, so this one has only the live masters to go by.
    let other = local_on_failure(&cluster.url(), PATIENT).await;
    let addresses: Vec<_> = (0..30).map(|nth| format!("10.0.0.{nth}")).collect();
    for address in &addresses {
        use_up_to(&other, &by_address, address, 5).await;
    }
    let on_first_master = cluster.nodes[0].keys();
    let is_lost = |address: &str| {
        on_first_master
            .iter()
            .any(|key| key.ends_with(&format!(":{address}")))
    };
    assert!((1..addresses.len()).contains(&on_first_master.len()));
    let store = local_on_failure(&cluster.url(), PATIENT).await;
    cluster.nodes[0].process.stop();

    for (store, address) in addresses
        .iter()
        .map(|it| (if is_lost(it) { &other } else { &store }, it))
    {
        for key in (0..20).map(|nth| format!("invented-{nth}")) {
            let answer = store
                .check_all([by_address.on(address), by_key.on(&key)])
                .await
                .unwrap();
            assert!(!answer.is_allowed(), "{address} with {key}");
        }
    }
}

#[tokio::test]
async fn a_flat_refusal_holds_under_every_policy() {
    let url = format!("redis://127.0.0.1:{}", free_port());
    let (store, nothing, five) = (local_on_failure(&url, PATIENT).await, daily(0), daily(5));
    for policy in [
        FailurePolicy::Allow,
        FailurePolicy::Local,
        FailurePolicy::Deny,
    ] {
        let store = store.with_failure_policy(policy);
        let refusal = store.check(&nothing, "a").await.unwrap();
        assert_eq!(
            (
                refusal.is_allowed(),
                refusal.is_degraded(),
                refusal.retry_after()
            ),
            (false, false, None)
        );
        assert!(
            !store
                .check_all([five.on("a"), nothing.on("a")])
                .await
                .unwrap()
                .is_allowed()
        );
        assert_eq!(
            store.check_n(&five, "a", 6).await.unwrap().retry_after(),
            None
        );
        let in_shadow = store
            .check_all([five.on("b"), nothing.on("b").shadow()])
            .await
            .unwrap();
        assert_eq!(in_shadow.is_allowed(), policy != FailurePolicy::Deny);
    }
}

#[tokio::test]
async fn the_refund_of_a_degraded_decision_gives_back_its_own_charge() {
    let redis = Redis::start();
    let address = FaultProxy::to(redis.port);
    let store = local_on_failure(&address.url(), PATIENT).await;
    for policy in [FailurePolicy::Local, FailurePolicy::Allow] {
        for &algorithm in Algorithm::ALL {
            let (store, limit, key) = (
                store.with_failure_policy(policy),
                limit(algorithm, "100/d"),
                policy.to_string(),
            );
            let real = store.check_n(&limit, &key, 30).await.unwrap();
            address.point_at(free_port());
            redis.run("CLIENT KILL TYPE normal");
            assert!(store.peek(&limit, &key, 1).await.unwrap().is_degraded());
            // Our clock can be a little behind Redis's, and the charges must be in order.
            while store.peek(&limit, &key, 1).await.unwrap().at() <= real.at() {}
            let degraded = store.check_n(&limit, &key, 10).await.unwrap();
            assert!(degraded.is_allowed() && degraded.is_degraded());
            address.point_at(redis.port);
            recovered(&store, &limit, &key).await;

            assert_eq!(
                store
                    .refund(&limit, &key, 10, Some(degraded.at()))
                    .await
                    .unwrap()
                    .remaining(),
                70,
                "{limit}"
            );
            assert_eq!(
                store
                    .refund(&limit, &key, 30, Some(real.at()))
                    .await
                    .unwrap()
                    .remaining(),
                100,
                "{limit}"
            );
        }
    }
}

#[tokio::test]
async fn an_error_in_the_script_is_a_failure_and_erases_no_log() {
    let (redis, log) = (Redis::start(), limit(Algorithm::SlidingLog, "3/h"));
    redis.run("ACL SETUSER app on >secret ~* +@all");
    let store = Store::redis(&redis.url().replace("://", "://app:secret@"))
        .timeout(PATIENT)
        .connect()
        .await
        .unwrap();
    assert_eq!(admitted_of(&store, &log, "a", 4).await, 3);
    redis.run("ACL SETUSER app -lindex");
    for _ in 0..3 {
        assert!(store.check(&log, "a").await.is_err());
    }
    redis.run("ACL SETUSER app +lindex");
    assert_eq!(recovered(&store, &log, "a").await.remaining(), 0);
}
