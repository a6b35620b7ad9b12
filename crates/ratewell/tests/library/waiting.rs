//! `wait`, blocking and async.

use std::time::{Duration, UNIX_EPOCH};

use futures_util::FutureExt;
use ratewell::{Algorithm, Limiter, ManualClock, MemoryStore, Store};

use crate::limit;

const LONG: Duration = Duration::from_secs(60);

#[tokio::test]
async fn waits_for_just_as_long_as_it_must_or_gives_up_at_once() {
    let clock = ManualClock::new();
    let memory = MemoryStore::builder().clock(clock.clone()).build().unwrap();
    let limit = limit(Algorithm::SlidingLog, "1/min");
    let (limiter, store) = (Limiter::with_store(memory.clone(), limit.clone()), Store::from(memory));
    let just_short = LONG - Duration::from_micros(1);

    assert!(limiter.wait("k", 1, Duration::ZERO).is_allowed());
    assert_eq!(limiter.wait("k", 1, just_short).retry_after(), Some(LONG));
    assert_eq!(store.wait(&limit, "k", 1, just_short).await.unwrap().retry_after(), Some(LONG));
    assert_eq!(limiter.wait("k", 2, Duration::MAX).retry_after(), None);
    assert_eq!(clock.now(), UNIX_EPOCH);

    assert_eq!(limiter.wait("k", 1, LONG).at(), UNIX_EPOCH + LONG);
    assert_eq!(store.wait(&limit, "k", 1, LONG).await.unwrap().at(), UNIX_EPOCH + 2 * LONG);
}

#[tokio::test]
async fn on_the_real_clock_it_sleeps_until_allowed() {
    let limit = limit(Algorithm::SlidingLog, "1/20ms");
    let (limiter, store) = (Limiter::new(limit.clone()), Store::memory());
    let blocking = [limiter.wait("k", 1, LONG), limiter.wait("k", 1, LONG)];
    let awaited = [store.wait(&limit, "k", 1, LONG).await.unwrap(), store.wait(&limit, "k", 1, LONG).await.unwrap()];
    for [first, second] in [blocking, awaited] {
        assert!(second.is_allowed() && second.at() >= first.at() + Duration::from_millis(20));
    }
}

#[tokio::test]
async fn dropping_a_wait_charges_nothing() {
    let (store, limit) = (Store::memory(), limit(Algorithm::FixedWindow, "3/h"));
    store.check_n(&limit, "k", 2).await.unwrap();
    assert!(store.wait(&limit, "k", 2, Duration::MAX).now_or_never().is_none());
    assert_eq!(store.peek(&limit, "k", 1).await.unwrap().remaining(), 1);
}
