//! Faults that other limiters have shipped, and the edges of the rules on change, clocks and
//! saturation.

use super::*;
use crate::Algorithm::*;
use crate::clock::DAY;
use crate::limit::MAX_COUNT;

#[tokio::test]
async fn a_short_wait_is_not_rounded_to_zero() {
    for rig in Rig::both().await {
        let limit = builder(LeakyBucket, "5/s").burst(1).build().unwrap();
        assert!(rig.store.check(&limit, "k").await.unwrap().is_allowed());
        rig.go_to(50_000);
        let denial = rig.store.check(&limit, "k").await.unwrap();
        assert_eq!(denial.retry_after(), Some(Duration::from_millis(150)));
        #[cfg(feature = "tower")]
        {
            let mut headers = http::HeaderMap::new();
            crate::http::HeaderStyle::NONE.write(&mut headers, denial, []);
            assert_eq!(headers["retry-after"], "1");
        }
    }
}

#[tokio::test]
async fn a_named_limit_keeps_its_usage_when_its_count_changes() {
    for rig in Rig::both().await {
        for &algorithm in Algorithm::ALL {
            let named = |rate| builder(algorithm, rate).named("plan").build().unwrap();
            assert_eq!(
                rig.store
                    .check_n(&named("4/h"), "k", 4)
                    .await
                    .unwrap()
                    .remaining(),
                0
            );
            assert_eq!(
                rig.store
                    .check_n(&named("20/h"), "k", 6)
                    .await
                    .unwrap()
                    .remaining(),
                10
            );
            let lowered = rig.store.check(&named("3/h"), "k").await.unwrap();
            assert_eq!(
                (lowered.is_allowed(), lowered.remaining()),
                (false, 0),
                "{algorithm}"
            );
        }
    }
}

#[tokio::test]
async fn a_slower_limit_cannot_hold_a_bucket_past_the_time_it_was_to_clear() {
    for rig in Rig::both().await {
        let named = |rate| {
            builder(LeakyBucket, rate)
                .burst(10)
                .named("plan")
                .build()
                .unwrap()
        };
        rig.store.check_n(&named("10/s"), "k", 10).await.unwrap();
        assert_eq!(
            rig.store
                .check_n(&named("1/s"), "k", 5)
                .await
                .unwrap()
                .retry_after,
            SECOND
        );
        rig.go_to(SECOND);
        assert_eq!(
            rig.store
                .peek(&named("1/s"), "k", 5)
                .await
                .unwrap()
                .remaining(),
            10
        );
    }
}

#[tokio::test]
async fn a_clock_step_neither_refills_nor_freezes_a_bucket() {
    for rig in Rig::both().await {
        for algorithm in [TokenBucket, LeakyBucket] {
            let limit = builder(algorithm, "1/s").burst(5).build().unwrap();
            let mut waits = Vec::new();
            for second in [1000, 1000, 400, 400, 400, 400, 401] {
                rig.go_to(second * SECOND);
                waits.push(rig.store.check(&limit, "k").await.unwrap().retry_after);
            }
            assert_eq!(waits, [0, 0, 0, 0, 0, SECOND, 0]);
        }
    }
}

#[tokio::test]
async fn after_any_clock_step_the_wait_is_honest_and_bounded() {
    for rig in Rig::both().await {
        for limit in each_algorithm("2/min").chain([builder(FixedWindow, "2/min")
            .align_to_clock()
            .build()
            .unwrap()])
        {
            for back in [SECOND - 1, 2 * SECOND, 3_601 * SECOND] {
                let key = back.to_string();
                rig.go_to(DAY);
                rig.store.check_n(&limit, &key, 2).await.unwrap();
                rig.go_to(DAY - back);
                let wait = rig.store.check(&limit, &key).await.unwrap().retry_after;
                assert!(
                    (30 * SECOND..=122 * SECOND).contains(&wait),
                    "{limit}, {back} back: {wait}"
                );
                rig.go_to(DAY - back + wait - 1);
                assert!(!rig.store.check(&limit, &key).await.unwrap().is_allowed());
                rig.go_to(DAY - back + wait);
                assert!(rig.store.check(&limit, &key).await.unwrap().is_allowed());
            }
        }
    }
}

#[tokio::test]
async fn what_charges_nothing_creates_no_key() {
    for rig in Rig::both().await {
        for (limit, zero) in each_algorithm("5/s").zip(each_algorithm("0/s")) {
            assert_eq!(rig.store.peek(&limit, "k", 1).await.unwrap().remaining(), 5);
            rig.store.check_n(&limit, "k", 0).await.unwrap();
            rig.store.check_n(&limit, "k", 6).await.unwrap();
            rig.store.refund(&limit, "k", 1, None).await.unwrap();
            rig.store.record(&zero, "k", 1).await.unwrap();
            assert_eq!(rig.key_count(), 0, "{limit}");
            rig.store.check(&limit, "k").await.unwrap();
            assert_eq!(rig.key_count(), 1);
            rig.store.refund(&limit, "k", 1, None).await.unwrap();
            assert_eq!(rig.key_count(), 0, "{limit}");
        }
    }
}

#[tokio::test]
async fn a_named_limit_can_change_its_algorithm_and_change_back() {
    for rig in Rig::both().await {
        let mut remaining = Vec::new();
        for algorithm in [TokenBucket, SlidingLog, TokenBucket, SlidingLog] {
            let limit = builder(algorithm, "5/min").named("api").build().unwrap();
            remaining.push(rig.store.check(&limit, "k").await.unwrap().remaining());
        }
        assert_eq!((remaining, rig.key_count()), (vec![4, 4, 3, 3], 2));
    }
}

#[tokio::test]
async fn names_namespaces_and_keys_never_run_together() {
    for rig in Rig::both().await {
        let named = |name: &str| builder(FixedWindow, "1/min").named(name);
        let limits = [
            named("a"),
            named("b@a"),
            named("a").namespace("b"),
            named("a=fw/1min:x"),
            named("b%40a"),
        ];
        let long = "x".repeat(4_095);
        for limit in limits.map(|builder| builder.build().unwrap()) {
            for key in [
                "x",
                "x ",
                "x\0",
                "x=fw/1min:x",
                "a}b",
                "{}",
                &format!("{long}1"),
                &format!("{long}2"),
            ] {
                assert!(
                    rig.store.check(&limit, key).await.unwrap().is_allowed(),
                    "{limit:?} {key}"
                );
                assert!(!rig.store.check(&limit, key).await.unwrap().is_allowed());
            }
        }
    }
}

#[tokio::test]
async fn debt_and_counts_saturate() {
    for rig in Rig::both().await {
        for algorithm in [TokenBucket, LeakyBucket] {
            let debt = rig
                .store
                .record(&limit(algorithm, "1/d"), "k", MAX_COUNT)
                .await
                .unwrap();
            assert_eq!(debt.reset_after, 36_525 * DAY);
        }
        for algorithm in [FixedWindow, SlidingLog, SlidingCounter, SlidingSlices] {
            let limit = limit(algorithm, "5/d");
            let items = || std::iter::repeat_n(limit.on("k").cost(MAX_COUNT), 50);
            for _ in 0..21 {
                rig.store
                    .apply(crate::Operation::Record, items())
                    .await
                    .unwrap();
            }
            for round in 1..=20 {
                let after = rig
                    .store
                    .apply(crate::Operation::Refund, items())
                    .await
                    .unwrap();
                assert_eq!(
                    after.results()[49].remaining(),
                    if round == 20 { 5 } else { 0 },
                    "{algorithm}"
                );
            }
        }
    }
}

#[tokio::test]
async fn a_full_log_merges_records_into_its_newest_entry() {
    for rig in Rig::both().await {
        let limit = limit(SlidingLog, "2/h");
        for t in 0..1_010 {
            rig.go_to(t);
            rig.store.record(&limit, "k", 1).await.unwrap();
        }
        if let Some(redis) = &rig.redis {
            assert_eq!(
                redis.query::<u64>(&format!("LLEN {}", redis.keys()[0])),
                1 + 1_002
            );
        }
        // The last nine charges are one entry now, so none of them ends before the newest does.
        assert_eq!(
            rig.store.check(&limit, "k").await.unwrap().retry_after,
            3_600 * SECOND
        );
        rig.store
            .refund(&limit, "k", 1, Some(system_time(START)))
            .await
            .unwrap();
        rig.go_to(3_600 * SECOND + 1_008);
        assert_eq!(
            rig.store
                .refund(&limit, "k", 8, None)
                .await
                .unwrap()
                .remaining(),
            1
        );
    }
}

#[tokio::test]
async fn bad_input_is_refused_and_changes_nothing() {
    for rig in Rig::both().await {
        let (limit, long) = (limit(FixedWindow, "5/s"), "k".repeat(4_097));
        let good = limit.on("k");
        for (items, cause) in [
            (vec![good, limit.on("")], "key must be 1 to 4096"),
            (vec![good, limit.on(&long)], "key must be 1 to 4096"),
            (vec![good, good.cost(MAX_COUNT + 1)], "cost must be 0 to"),
            (vec![], "1 to 64"),
        ] {
            let error = rig.store.check_all(items).await.unwrap_err();
            assert!(
                error.is_invalid() && error.to_string().contains(cause),
                "{error}"
            );
        }
        assert!(
            rig.store
                .check_all(std::iter::repeat(good))
                .await
                .unwrap_err()
                .is_invalid()
        );
        assert_eq!(rig.key_count(), 0);
    }
}
