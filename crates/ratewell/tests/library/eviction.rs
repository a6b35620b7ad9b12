//! A Redis that is also a cache, and evicts keys or is flushed.

use std::time::Duration;

use futures_util::future::join_all;
use jiff::{SignedDuration, Timestamp};
use ratewell::{Algorithm, Limit, Reason, Store};
use testkit::{Cluster, Redis, documented_acl, eventually};

use crate::traffic::{PATIENT, connect, daily, monthly};

fn quota_that_ends_soon() -> Limit {
    let end = Timestamp::now() + SignedDuration::from_secs(3);
    let builder = Limit::builder(Algorithm::FixedWindow, "5/d".parse().unwrap());
    builder
        .anchor(end.strftime("%FT%TZ").to_string())
        .keep(0)
        .build()
        .unwrap()
}

#[tokio::test]
async fn a_full_cache_takes_no_quota_hold_or_lock_out() {
    for policy in ["volatile-lru", "volatile-random", "volatile-ttl"] {
        let redis = Redis::with_config(&format!("maxmemory 8mb\nmaxmemory-policy {policy}"));
        redis.run(&documented_acl());
        let store = connect(&redis.url().replace("://", "://ratewell:PASSWORD@")).await;
        let login = Limit::builder(Algorithm::SlidingLog, "1/min".parse().unwrap());
        let (quota, login) = (
            monthly(10_000),
            login.lockout([Duration::from_secs(900)]).build().unwrap(),
        );
        let keys: Vec<_> = (0..200).map(|nth| format!("customer-{nth}")).collect();
        join_all(keys.iter().map(|key| store.check_n(&quota, key, 10_000))).await;
        join_all(keys.iter().chain(&keys).map(|key| store.check(&login, key))).await;
        let estimate = quota.on("working").cost(8_000);
        let (_, reservation) = store
            .reserve([estimate], Duration::from_secs(60))
            .await
            .unwrap();

        redis.fill_with_cache();

        for key in &keys {
            let spent = store.check(&quota, key).await.unwrap();
            assert_eq!(
                (spent.is_degraded(), spent.used()),
                (false, 10_000),
                "{policy}"
            );
            assert_eq!(
                store.check(&login, key).await.unwrap().reason(),
                Some(Reason::Lockout)
            );
        }
        let settlement = reservation.unwrap().settle(50).await.unwrap();
        assert_eq!(settlement.decisions().summary().used(), 50, "{policy}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn quotas_that_have_ended_leave_nothing_behind() {
    let (redis, cluster) = (Redis::start(), Cluster::start());
    let quota = quota_that_ends_soon();
    let mut stores = Vec::new();
    for url in [redis.url(), cluster.url()] {
        let store = connect(&url).await;
        let keys: Vec<_> = (0..2_000).map(|nth| nth.to_string()).collect();
        join_all(keys.iter().map(|key| store.check(&quota, key))).await;
        stores.push(store);
    }
    for node in cluster.nodes.iter().chain([&redis]) {
        eventually("every key that is left has an expiry", || {
            node.keys_with_no_expiry().is_empty()
        });
    }
    assert!(stores.iter().all(|store| store.stats().data_losses() == 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn ended_quotas_are_swept_from_a_redis_that_is_out_of_memory() {
    let redis = Redis::start();
    let (store, quota) = (connect(&redis.url()).await, quota_that_ends_soon());
    store.check(&quota, "a").await.unwrap();
    redis.run("CONFIG SET maxmemory 1");
    assert!(store.check(&daily(1), "b").await.unwrap().is_degraded());
    eventually("the quota is gone", || {
        redis.keys_with_no_expiry().is_empty()
    });
}

#[tokio::test]
async fn past_the_cap_a_new_quota_gets_an_expiry() {
    // With the most shards, each has room for 64 keys.
    let redis = Redis::start();
    let store = Store::redis(&redis.url())
        .timeout(PATIENT)
        .key_shards(16_384);
    let store = store.connect().await.unwrap();
    for count in 1..=70 {
        assert_eq!(store.check(&monthly(count), "a").await.unwrap().used(), 1);
    }
    let (kept, index) = (64, 1);
    assert_eq!(redis.keys_with_no_expiry().len(), kept + index);
    // A reset makes room, which the next key to change takes.
    store.reset(&monthly(1), "a").await.unwrap();
    assert_eq!(redis.keys_with_no_expiry().len(), kept + index - 1);
    assert_eq!(store.check(&monthly(70), "a").await.unwrap().used(), 2);
    assert_eq!(redis.keys_with_no_expiry().len(), kept + index);
}

#[tokio::test(flavor = "multi_thread")]
async fn quotas_count_exactly_while_their_slot_moves() {
    let cluster = Cluster::start();
    let store = Store::redis(&cluster.url()).timeout(PATIENT).key_shards(1);
    let (store, quota) = (store.connect().await.unwrap(), monthly(1_000));
    let check = |key: String| {
        let checked = tokio::runtime::Handle::current().block_on(store.check(&quota, key));
        checked.unwrap().used()
    };
    tokio::task::block_in_place(|| {
        (0..10).for_each(|nth| assert_eq!(check(format!("old-{nth}")), 1));
        let mut rounds = 0;
        cluster.move_slot(cluster.used_slots(1)[0], 1, 2, || {
            rounds += 1;
            assert_eq!(check(format!("new-{rounds}")), 1);
            assert_eq!(check("old-0".into()), 1 + rounds);
        });
        (1..=rounds).for_each(|nth| assert_eq!(check(format!("new-{nth}")), 2));
        // Any that got an expiry during the move has lost it now.
        assert_eq!(
            cluster.nodes[2].keys_with_no_expiry().len() as u64,
            10 + rounds + 1
        );
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flush_a_restart_and_an_evicted_quota_are_each_noticed() {
    let losses: [fn(&mut Redis); 3] = [
        |redis| redis.run("FLUSHALL"),
        Redis::restart,
        |redis| redis.run(&format!("DEL {}", redis.keys()[0])),
    ];
    for lose in losses {
        let mut redis = Redis::start();
        let store = connect(&redis.url()).await;
        store.check(&monthly(5), "a").await.unwrap();
        eventually("it has left its marker", || {
            !redis.query::<Vec<String>>("KEYS *marker:*").is_empty()
        });
        assert_eq!(store.stats().data_losses(), 0);
        lose(&mut redis);
        eventually("the loss is counted", || store.stats().data_losses() == 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flush_of_one_master_is_noticed() {
    let cluster = Cluster::start();
    let (store, last) = (connect(&cluster.url()).await, &cluster.nodes[2]);
    eventually("it has left its marker", || {
        !last.query::<Vec<String>>("KEYS *marker:*").is_empty()
    });
    last.run("FLUSHALL");
    eventually("the loss is counted", || store.stats().data_losses() == 1);
}

#[tokio::test]
async fn a_command_that_is_taken_from_the_acl_loses_no_quota() {
    let (redis, quota) = (Redis::start(), monthly(100));
    let store = connect(&redis.url()).await;
    store.check_n(&quota, "a", 40).await.unwrap();
    redis.run("ACL SETUSER default -zadd");
    store
        .check_all([quota.on("a"), quota.on("b")])
        .await
        .unwrap();
    redis.run("ACL SETUSER default +zadd");
    assert_eq!(
        crate::traffic::recovered(&store, &quota, "a").await.used(),
        41
    );
}
