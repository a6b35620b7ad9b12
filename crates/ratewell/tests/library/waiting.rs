//! `wait`, blocking and async.

use std::pin::Pin;
use std::sync::Mutex;
use std::time::{Duration, UNIX_EPOCH};

use futures_util::FutureExt;
use futures_util::future::join_all;
use ratewell::{Algorithm, Limit, Limiter, ManualClock, MemoryStore, Store};

use crate::limit;

const LONG: Duration = Duration::from_secs(60);

#[tokio::test]
async fn waits_for_just_as_long_as_it_must_or_gives_up_at_once() {
    let clock = ManualClock::new();
    let memory = MemoryStore::builder().clock(clock.clone()).build().unwrap();
    let limit = limit(Algorithm::SlidingLog, "1/min");
    let (limiter, store) = (
        Limiter::with_store(memory.clone(), limit.clone()),
        Store::from(memory),
    );
    let just_short = LONG - Duration::from_micros(1);

    assert!(limiter.wait("k", 1, Duration::ZERO).is_allowed());
    assert_eq!(limiter.wait("k", 1, just_short).retry_after(), Some(LONG));
    assert_eq!(
        store
            .wait(&limit, "k", 1, just_short)
            .await
            .unwrap()
            .retry_after(),
        Some(LONG)
    );
    assert_eq!(limiter.wait("k", 2, Duration::MAX).retry_after(), None);
    assert_eq!(clock.now(), UNIX_EPOCH);

    assert_eq!(limiter.wait("k", 1, LONG).at(), UNIX_EPOCH + LONG);
    assert_eq!(
        store.wait(&limit, "k", 1, LONG).await.unwrap().at(),
        UNIX_EPOCH + 2 * LONG
    );
}

#[tokio::test]
async fn on_the_real_clock_it_sleeps_until_allowed() {
    let limit = limit(Algorithm::SlidingLog, "1/20ms");
    let (limiter, store) = (Limiter::new(limit.clone()), Store::memory());
    let blocking = [limiter.wait("k", 1, LONG), limiter.wait("k", 1, LONG)];
    let awaited = [
        store.wait(&limit, "k", 1, LONG).await.unwrap(),
        store.wait(&limit, "k", 1, LONG).await.unwrap(),
    ];
    for [first, second] in [blocking, awaited] {
        assert!(second.is_allowed() && second.at() >= first.at() + Duration::from_millis(20));
    }
}

#[tokio::test]
async fn dropping_a_wait_charges_nothing() {
    let (store, limit) = (Store::memory(), limit(Algorithm::FixedWindow, "3/h"));
    store.check_n(&limit, "k", 2).await.unwrap();
    assert!(
        store
            .wait(&limit, "k", 2, Duration::MAX)
            .now_or_never()
            .is_none()
    );
    assert_eq!(store.peek(&limit, "k", 1).await.unwrap().remaining(), 1);
}

/// Polls a waiter once, so that it has arrived.
fn arrived<F: Future>(waiter: F) -> Pin<Box<F>> {
    let mut waiter = Box::pin(waiter);
    assert!((&mut waiter).now_or_never().is_none());
    waiter
}

#[tokio::test]
async fn small_costs_never_pass_a_large_one_on_any_algorithm() {
    for &algorithm in Algorithm::ALL {
        let (store, limit) = (Store::memory(), limit(algorithm, "10/200ms"));
        store.record(&limit, "k", 10).await.unwrap();
        let order = Mutex::new(Vec::new());
        let waiter = async |number: usize, cost| {
            assert!(
                store
                    .wait_all([limit.on("k").cost(cost)], LONG)
                    .await
                    .unwrap()
                    .is_allowed()
            );
            order.lock().unwrap().push(number);
        };
        join_all(
            [10, 1, 10, 1]
                .into_iter()
                .enumerate()
                .map(|(number, cost)| waiter(number, cost)),
        )
        .await;
        assert_eq!(order.into_inner().unwrap(), [0, 1, 2, 3], "{algorithm}");
    }
}

#[tokio::test]
async fn an_estimate_behind_a_long_queue_takes_the_room_that_a_settlement_makes() {
    for algorithm in [Algorithm::LeakyBucket, Algorithm::SlidingSlices] {
        let (store, limit) = (Store::memory(), limit(algorithm, "1000/h"));
        let reserve = |cost| store.reserve_waiting([limit.on("k").cost(cost)], LONG, 90 * LONG);
        let first = reserve(500).await.unwrap().1.unwrap();
        store.record(&limit, "k", 600).await.unwrap();
        let waiter = arrived(reserve(100));
        first.settle(0).await.unwrap();
        let (decisions, _) = waiter.now_or_never().unwrap().unwrap();
        assert_eq!(decisions.summary().used(), 700, "{algorithm}");
    }
}

#[tokio::test]
async fn a_waiter_that_cannot_outwait_those_ahead_is_denied_at_once() {
    let (store, limit) = (Store::memory(), limit(Algorithm::FixedWindow, "3/h"));
    store.check_n(&limit, "k", 2).await.unwrap();
    let ahead = arrived(store.wait(&limit, "k", 2, Duration::MAX));
    let denial = store
        .wait(&limit, "k", 1, LONG)
        .now_or_never()
        .unwrap()
        .unwrap();
    assert!(!denial.is_allowed() && denial.retry_after().unwrap() > 50 * LONG);

    let behind = arrived(store.wait(&limit, "k", 1, Duration::MAX));
    assert_eq!(store.stats().waiters(), 2);
    drop(ahead);
    assert!(behind.await.unwrap().is_allowed());
    assert_eq!(store.stats().waiters(), 0);
}

#[tokio::test]
async fn a_dropped_waiter_gives_its_booking_back() {
    let (store, limit) = (Store::memory(), limit(Algorithm::LeakyBucket, "10/d"));
    store.check_n(&limit, "k", 10).await.unwrap();
    let waiter = arrived(store.wait_all([limit.on("k").cost(1)], Duration::MAX));
    // Its turn is too far off to book.
    assert_eq!(store.peek(&limit, "k", 0).await.unwrap().used(), 10);
    drop(waiter);

    let limit = crate::limit(Algorithm::LeakyBucket, "10/h");
    store.check_n(&limit, "k", 10).await.unwrap();
    let waiter = arrived(store.wait_all([limit.on("k").cost(5)], Duration::MAX));
    assert_eq!(store.peek(&limit, "k", 0).await.unwrap().used(), 15);
    drop(waiter);
    assert_eq!(store.peek(&limit, "k", 0).await.unwrap().used(), 10);
}

#[tokio::test]
async fn a_freed_slot_and_a_reset_wake_the_first_waiter() {
    let (store, jobs) = (Store::memory(), Limit::concurrent(1).build().unwrap());
    let (_, holder) = store.reserve([jobs.on("k")], LONG).await.unwrap();
    let waiter = arrived(store.reserve_waiting([jobs.on("k")], LONG, LONG));
    drop(holder);
    assert!(waiter.now_or_never().unwrap().unwrap().1.is_some());

    let limit = limit(Algorithm::LeakyBucket, "1/s");
    store.pause([limit.on("k")], LONG).await.unwrap();
    let waiter = arrived(store.wait_all([limit.on("k")], 2 * LONG));
    store.reset(&limit, "k").await.unwrap();
    assert!(waiter.now_or_never().unwrap().unwrap().is_allowed());
}

#[tokio::test]
async fn past_ten_thousand_waiters_one_more_is_denied() {
    let (store, limit) = (Store::memory(), limit(Algorithm::FixedWindow, "1/h"));
    store.check(&limit, "k").await.unwrap();
    let waiters: Vec<_> = (0..10_000)
        .map(|_| arrived(store.wait(&limit, "k", 1, Duration::MAX)))
        .collect();
    assert!(
        !store
            .wait(&limit, "k", 1, Duration::MAX)
            .now_or_never()
            .unwrap()
            .unwrap()
            .is_allowed()
    );
    assert!(
        store
            .wait(&limit, "other", 1, Duration::MAX)
            .await
            .unwrap()
            .is_allowed()
    );
    drop(waiters);
}

#[tokio::test]
async fn a_turn_that_is_hours_away_still_comes_on_time() {
    let clock = ManualClock::new();
    let store = Store::from(MemoryStore::builder().clock(clock.clone()).build().unwrap());
    let limit = Limit::leaky_bucket(1, 200 * LONG).burst(1).build().unwrap();
    store.check(&limit, "k").await.unwrap();
    let turn = store
        .wait_all([limit.on("k")], Duration::MAX)
        .await
        .unwrap()
        .summary();
    assert_eq!(turn.at(), UNIX_EPOCH + 200 * LONG);
}

#[tokio::test]
async fn after_a_short_pause_a_waiter_does_not_queue_behind_its_own_turn() {
    let (store, limit) = (
        Store::memory(),
        Limit::leaky_bucket(1, Duration::from_secs(2))
            .burst(1)
            .build()
            .unwrap(),
    );
    store.check(&limit, "k").await.unwrap();
    let waiter = arrived(store.wait_all([limit.on("k")], Duration::from_millis(3_900)));
    store
        .pause([limit.on("k")], Duration::from_millis(2_300))
        .await
        .unwrap();
    assert!(waiter.await.unwrap().is_allowed());
}
