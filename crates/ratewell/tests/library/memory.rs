//! The memory store: threads, its cap, and cleaning.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use ratewell::{Algorithm, Limiter, ManualClock, MemoryStore};

use crate::limit;

fn still_store(max_keys: usize) -> (MemoryStore, ManualClock) {
    let clock = ManualClock::new();
    (
        MemoryStore::builder()
            .max_keys(max_keys)
            .clock(clock.clone())
            .build()
            .unwrap(),
        clock,
    )
}

#[test]
fn threads_that_lock_in_any_order_admit_exactly_the_limit() {
    for &algorithm in Algorithm::ALL {
        let ((store, _), limit, admitted) = (
            still_store(100_000),
            limit(algorithm, "500/h"),
            AtomicU64::new(0),
        );
        std::thread::scope(|scope| {
            for keys in [
                ["a", "b", "c"],
                ["c", "b", "a"],
                ["b", "c", "a"],
                ["c", "a", "b"],
            ] {
                let (store, limit, admitted) = (&store, &limit, &admitted);
                scope.spawn(move || {
                    let allowed = (0..400).filter(|_| {
                        store
                            .check_all(keys.map(|key| limit.on(key)))
                            .unwrap()
                            .is_allowed()
                    });
                    admitted.fetch_add(allowed.count() as u64, Ordering::Relaxed);
                });
            }
        });
        assert_eq!(admitted.into_inner(), 500);
    }
}

#[test]
fn a_flood_of_keys_stays_under_the_cap_and_frees_no_limited_caller() {
    // At 1/h every key of the flood is exhausted too, and only being denied sets the caller apart.
    for (rate, flood) in [("5/h", 1_000_000), ("1/h", 100_000)] {
        let (store, _) = still_store(10_000);
        let limiter = Limiter::with_store(store.clone(), rate.parse().unwrap());
        while limiter.check("caller").is_allowed() {}
        for other in 0..flood as u32 {
            assert!(limiter.check(other.to_le_bytes()).is_allowed());
            assert!(store.key_count() <= 10_000);
            assert!(other % 5_000 > 0 || !limiter.check("caller").is_allowed());
        }
        assert_eq!(store.evictions(), flood + 1 - 10_000);
    }
}

#[test]
fn a_blocked_caller_cannot_wash_itself_out() {
    for algorithm in [Algorithm::LeakyBucket, Algorithm::SlidingLog] {
        for sent in [1, 2, 5] {
            let (store, clock) = still_store(10_000);
            let limiter = Limiter::with_store(store, limit(algorithm, "1/h"));
            let blocked = || (0..50).map(|nth| format!("blocked {nth}"));
            blocked().for_each(|key| while limiter.check(&key).is_allowed() {});
            for invented in 0..60_000u32 {
                clock.advance(Duration::from_micros(100));
                (0..sent).for_each(|_| _ = limiter.check(invented.to_le_bytes()));
            }
            let freed = blocked()
                .filter(|key| limiter.check(key).is_allowed())
                .count();
            assert_eq!(freed, 0, "{algorithm}, each invented key sent {sent} times");
        }
    }
}

#[test]
fn logs_count_against_the_cap_by_their_size() {
    let (store, clock) = still_store(1_000);
    let limiter = Limiter::with_store(store.clone(), limit(Algorithm::SlidingLog, "100000/h"));
    let check = |key: u32| {
        clock.advance(Duration::from_micros(1));
        limiter.check(key.to_le_bytes())
    };
    for key in 0..200 {
        (0..800).for_each(|_| assert!(check(key).is_allowed()));
    }
    // Each log of 800 entries counts as 101 keys.
    assert!(
        (5..=10).contains(&store.key_count()),
        "{}",
        store.key_count()
    );
}

#[test]
fn one_log_that_is_larger_than_the_cap_keeps_its_usage() {
    let (store, clock) = still_store(1_000);
    let limiter = Limiter::with_store(store, limit(Algorithm::SlidingLog, "100000/h"));
    for used in 1..=20_000 {
        clock.advance(Duration::from_micros(1));
        assert_eq!(limiter.check("k").remaining(), 100_000 - used);
    }
}

#[test]
fn a_flood_under_one_limit_evicts_nothing_from_a_smaller_one() {
    let (store, _) = still_store(4_096);
    let [logins, pages] = [Algorithm::SlidingLog, Algorithm::LeakyBucket]
        .map(|it| Limiter::with_store(store.clone(), limit(it, "5/h")));
    let users = || (0..200u32).map(u32::to_le_bytes);
    users().for_each(|user| assert!(logins.check(user).is_allowed()));
    (0..50_000u32).for_each(|key| assert!(pages.check(key.to_le_bytes()).is_allowed()));
    users().for_each(|user| assert_eq!(logins.peek(user, 1).remaining(), 4));
}

#[test]
fn a_flood_of_limits_stays_under_even_a_tiny_cap() {
    for cap in [1, 3, 600] {
        let (store, _) = still_store(cap);
        for count in 1..3_000 {
            let limit = limit(Algorithm::ALL[count % 6], &format!("{count}/h"));
            assert!(
                store
                    .check_all([limit.on("a"), limit.on("b")])
                    .unwrap()
                    .is_allowed()
            );
            assert_eq!(store.key_count(), cap.min(2 * count));
        }
    }
}

#[test]
fn expired_keys_go_away_with_no_call_and_live_ones_stay() {
    let (store, clock) = still_store(100_000);
    let limiters = |rate| {
        Algorithm::ALL
            .iter()
            .map(move |it| limit(*it, rate))
            .map(|it| Limiter::with_store(store.clone(), it))
    };
    for limiter in limiters("5/s").chain(limiters("5/d")) {
        (0..2_000).for_each(|key| assert!(limiter.check(key.to_string()).is_allowed()));
    }
    clock.advance(Duration::from_secs(3));
    testkit::eventually("the janitor has swept", || store.key_count() == 12_000);
    for limiter in limiters("5/d") {
        (0..2_000).for_each(|key| assert_eq!(limiter.peek(key.to_string(), 1).remaining(), 4));
    }
    assert_eq!(store.evictions(), 0);
}

#[test]
fn a_limiter_takes_any_key_and_any_cost() {
    for &algorithm in Algorithm::ALL {
        let limiter = Limiter::with_store(still_store(10).0, limit(algorithm, "2/h"));
        assert_eq!(limiter.check("").remaining(), 1);
        assert_eq!(limiter.check(vec![0; 100_000]).remaining(), 1);
        assert_eq!(limiter.check_n("k", u64::MAX).retry_after(), None);
        assert_eq!(limiter.record("k", u64::MAX).remaining(), 0);
        assert_eq!(limiter.refund("k", u64::MAX, None).remaining(), 2);
        assert_eq!(limiter.reset("").remaining(), 2);
    }
}

#[test]
#[allow(
    clippy::disallowed_methods,
    reason = "compares the store's clock with the system's"
)]
fn the_default_clock_tells_unix_time() {
    let (limiter, slack) = (Limiter::new("1/s".parse().unwrap()), Duration::from_secs(1));
    let (before, at, after) = (
        std::time::SystemTime::now(),
        limiter.check("k").at(),
        std::time::SystemTime::now(),
    );
    assert!((before - slack..after + slack).contains(&at));
}
