//! Reservations on a Redis that fails, and in the background.

use std::time::Duration;

use futures_util::FutureExt;
use ratewell::{FailurePolicy, Limit, Reservation, Store};
use testkit::{FaultProxy, Redis};

use crate::traffic::{PATIENT, connect, daily, recovered};

const HOUR: Duration = Duration::from_secs(3_600);

fn jobs() -> Limit {
    Limit::concurrent(5).build().unwrap()
}

async fn reserve(store: &Store, cost: u64, ttl: Duration) -> Reservation {
    store
        .reserve([daily(1_000).on("k").cost(cost), jobs().on("k")], ttl)
        .await
        .unwrap()
        .1
        .unwrap()
}

/// The tokens and the slots in Redis, once nothing is on its way there.
async fn usage(store: &Store) -> (u64, u64) {
    recovered(store, &jobs(), "k").await;
    for _ in 0..3_000 {
        if store.stats().pending_settlements() == 0 {
            return (
                recovered(store, &daily(1_000), "k").await.used(),
                recovered(store, &jobs(), "k").await.used(),
            );
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("settlements are still pending");
}

#[tokio::test]
async fn a_dropped_reservation_is_settled_at_its_estimate() {
    let redis = Redis::start();
    for store in [Store::memory(), connect(&redis.url()).await] {
        let reservation = reserve(&store, 300, HOUR).await;
        assert_eq!(usage(&store).await, (300, 1));
        drop(reservation);
        assert_eq!(usage(&store).await, (300, 0));
    }
    assert_eq!(redis.keys().len(), 1);
}

#[tokio::test]
async fn a_settlement_goes_on_through_an_outage() {
    let redis = Redis::start();
    let network = FaultProxy::to(redis.port);
    let store = connect(&network.url()).await;
    let (settled, dropped) = (
        reserve(&store, 300, HOUR).await,
        reserve(&store, 200, HOUR).await,
    );
    assert_eq!(usage(&store).await, (500, 2));
    network.point_at(testkit::free_port());
    network.lose_next_reply();
    assert!(store.peek(&jobs(), "k", 1).await.unwrap().is_degraded());
    let settlement = settled.settle_each(&[Some(10), None]).await.unwrap();
    assert!(settlement.has_changed() && settlement.decisions().summary().is_degraded());
    drop(dropped);
    network.point_at(redis.port);
    assert_eq!(usage(&store).await, (210, 0));
}

#[tokio::test]
async fn one_that_a_policy_granted_is_in_redis_once_though_redis_granted_it_too() {
    for policy in [FailurePolicy::Local, FailurePolicy::Allow] {
        let redis = Redis::start();
        let network = FaultProxy::to(redis.port);
        let store = connect(&network.url()).await.with_failure_policy(policy);
        reserve(&store, 400, HOUR).await.finish().await.unwrap();
        // Redis grants this one too, though we never hear of it.
        network.lose_next_reply();
        let degraded = reserve(&store, 300, HOUR).await;
        assert_eq!(usage(&store).await, (700, 1));
        let settlement = degraded.settle_each(&[Some(50), None]).await.unwrap();
        assert!(settlement.has_changed());
        assert_eq!(usage(&store).await, (450, 0));
    }
}

#[tokio::test]
async fn one_that_was_denied_or_failed_costs_nothing_though_redis_granted_it() {
    for has_policy in [true, false] {
        for timeout in [None, Some(Duration::ZERO)] {
            let redis = Redis::start();
            let network = FaultProxy::to(redis.port);
            let store = Store::redis(&network.url())
                .timeout(PATIENT)
                .connect()
                .await
                .unwrap();
            let store = if has_policy {
                store.with_failure_policy(FailurePolicy::Deny)
            } else {
                store
            };
            reserve(&store, 400, HOUR).await.finish().await.unwrap();
            let (tokens, jobs) = (daily(1_000), jobs());
            let items = [tokens.on("k").cost(300), jobs.on("k")];
            network.lose_next_reply();
            let answer = match timeout {
                Some(timeout) => store.reserve_waiting(items, HOUR, timeout).await,
                None => store.reserve(items, HOUR).await,
            };
            assert_eq!(
                answer.ok().map(|(decisions, _)| decisions.is_allowed()),
                has_policy.then_some(false)
            );
            assert_eq!(
                usage(&store).await,
                (400, 0),
                "policy: {has_policy}, timeout: {timeout:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_caller_that_leaves_before_the_answer_leaves_no_slot_and_no_charge() {
    let redis = Redis::start();
    let network = FaultProxy::to(redis.port);
    let store = connect(&network.url()).await;
    network.delay_replies(Duration::from_millis(300));
    let mut reserving = Box::pin(reserve(&store, 300, HOUR));
    while redis.keys().is_empty() {
        assert!((&mut reserving).now_or_never().is_none());
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    drop(reserving);
    network.delay_replies(Duration::ZERO);
    assert_eq!(usage(&store).await, (0, 0));
}

#[tokio::test]
async fn one_that_is_kept_alive_outlasts_its_ttl() {
    let (redis, ttl) = (Redis::start(), Duration::from_secs(2));
    for store in [Store::memory(), connect(&redis.url()).await] {
        let (kept, left) = (reserve(&store, 1, ttl).await, reserve(&store, 1, ttl).await);
        kept.keep_alive(ttl).unwrap();
        tokio::time::sleep(ttl + ttl / 4).await;
        assert_eq!(
            (
                kept.renew(ttl).await.unwrap(),
                left.renew(ttl).await.unwrap()
            ),
            (true, false)
        );
    }
}

#[tokio::test]
async fn the_least_acl_serves_reservations_and_a_narrower_one_is_refused_by_name() {
    let redis = Redis::start();
    redis.run(&testkit::documented_acl());
    let url = redis.url().replace("://", "://ratewell:PASSWORD@");
    let store = connect(&url).await;
    let reservation = reserve(&store, 1, HOUR).await;
    assert!(
        reservation.renew(HOUR).await.unwrap() && reservation.finish().await.unwrap().has_changed()
    );
    assert!(
        !store
            .pause([daily(1_000).on("k")], HOUR)
            .await
            .unwrap()
            .summary()
            .is_degraded()
    );

    redis.run("ACL SETUSER ratewell -zcard -zcount");
    let error = Store::connect(&url).await.unwrap_err();
    assert!(
        error.is_auth() && error.to_string().contains("may not run zcard, zcount"),
        "{error}"
    );
}

#[tokio::test]
async fn a_settlement_with_the_wrong_number_of_costs_settles_nothing_and_can_be_tried_again() {
    let (store, tokens) = (Store::memory(), daily(10_000));
    let reservation = store
        .reserve([tokens.on("k").cost(4_000), jobs().on("k")], HOUR)
        .await
        .unwrap()
        .1
        .unwrap();
    assert!(reservation.settle(700).await.unwrap_err().is_invalid());
    assert_eq!(store.peek(&jobs(), "k", 1).await.unwrap().used(), 1);
    assert!(
        reservation
            .settle_each(&[Some(700), None])
            .await
            .unwrap()
            .has_changed()
    );
    drop(reservation);
    assert_eq!(store.peek(&tokens, "k", 1).await.unwrap().used(), 700);
}

#[tokio::test]
async fn the_local_policy_starts_from_the_settled_cost_and_forgets_a_pause_that_was_reset() {
    let mut redis = Redis::start();
    let (store, tokens) = (
        connect(&redis.url())
            .await
            .with_failure_policy(FailurePolicy::Local),
        daily(1_000),
    );
    for (key, estimate, actual) in [("over", 900, 10), ("short", 10, 1_000)] {
        let token = store
            .reserve([tokens.on(key).cost(estimate)], HOUR)
            .await
            .unwrap()
            .1
            .unwrap()
            .into_token();
        store
            .reservation(&token)
            .unwrap()
            .settle(actual)
            .await
            .unwrap();
    }
    store.pause([tokens.on("paused")], HOUR).await.unwrap();
    store.reset(&tokens, "paused").await.unwrap();
    redis.process.stop();
    for (key, is_allowed) in [("over", true), ("short", false), ("paused", true)] {
        let decision = store.wait(&tokens, key, 500, Duration::ZERO).await.unwrap();
        assert_eq!(
            (decision.is_allowed(), decision.is_degraded()),
            (is_allowed, true),
            "{key}"
        );
    }
}

#[tokio::test]
async fn a_waiter_does_not_wait_for_what_its_own_lost_try_took() {
    let redis = Redis::start();
    let network = FaultProxy::to(redis.port);
    let store = connect(&network.url())
        .await
        .with_failure_policy(FailurePolicy::Deny);
    let (tokens, one) = (daily(1_000), Limit::concurrent(1).build().unwrap());
    reserve(&store, 0, HOUR).await.finish().await.unwrap();
    network.lose_next_reply();
    let (decisions, reservation) = store
        .reserve_waiting([tokens.on("k").cost(600), one.on("k")], HOUR, PATIENT)
        .await
        .unwrap();
    assert_eq!(
        (reservation.is_some(), decisions.summary().used()),
        (true, 600)
    );
}
