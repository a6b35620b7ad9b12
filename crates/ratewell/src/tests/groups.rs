//! Several limits on one request.

use super::*;
use crate::Algorithm::*;
use crate::Decisions;

fn each(decisions: &Decisions) -> Vec<(bool, u64)> {
    decisions
        .results()
        .iter()
        .map(|result| (result.is_allowed(), result.remaining()))
        .collect()
}

#[tokio::test]
async fn denials_do_not_drain_a_shared_limit() {
    for rig in Rig::both().await {
        for (user, site) in each_algorithm("2/min").zip(each_algorithm("10/min")) {
            for _ in 0..20 {
                rig.store
                    .check_all([site.on("site"), user.on("a")])
                    .await
                    .unwrap();
            }
            let b = rig
                .store
                .check_all([site.on("site"), user.on("b")])
                .await
                .unwrap();
            assert_eq!(each(&b), [(true, 7), (true, 1)]);
            assert_eq!(b.summary(), b.results()[1]);
        }
    }
}

#[tokio::test]
async fn two_limits_on_one_key_count_apart() {
    for rig in Rig::both().await {
        for (minute, hour) in each_algorithm("3/min").zip(each_algorithm("50/h")) {
            for _ in 0..3 {
                assert!(
                    rig.store
                        .check_all([minute.on("k"), hour.on("k")])
                        .await
                        .unwrap()
                        .is_allowed()
                );
            }
            let fourth = rig
                .store
                .check_all([minute.on("k"), hour.on("k")])
                .await
                .unwrap();
            assert_eq!(
                (fourth.is_allowed(), each(&fourth)),
                (false, vec![(false, 0), (true, 47)])
            );
        }
    }
}

#[tokio::test]
async fn the_same_limit_and_key_twice_adds_up() {
    for rig in Rig::both().await {
        for limit in each_algorithm("5/min") {
            let twice = |cost| {
                rig.store
                    .check_all([limit.on("k").cost(cost), limit.on("k").cost(cost)])
            };
            assert_eq!(twice(3).await.unwrap().summary().retry_after(), None);
            assert_eq!(twice(2).await.unwrap().summary().remaining(), 1);
            assert_eq!(each(&twice(1).await.unwrap()), [(false, 1), (false, 1)]);
        }
    }
}

#[tokio::test]
async fn the_longest_wait_is_the_summary() {
    for rig in Rig::both().await {
        let limits = ["1/s", "1/h", "1/min"].map(|rate| limit(FixedWindow, rate));
        let all = || {
            rig.store
                .check_all(limits.iter().map(|limit| limit.on("k")))
        };
        all().await.unwrap();
        assert_eq!(all().await.unwrap().summary().retry_after, 3_600 * SECOND);
    }
}

#[tokio::test]
async fn a_shadow_item_never_denies_and_is_charged_only_with_the_request() {
    for rig in Rig::both().await {
        for (real, trial) in each_algorithm("2/min").zip(each_algorithm("3/h")) {
            let ask = |key, cost| {
                rig.store
                    .check_all([trial.on("k").cost(cost).shadow(), real.on(key)])
            };
            assert_eq!(each(&ask("a", 2).await.unwrap()), [(true, 1), (true, 1)]);
            let over = ask("a", 2).await.unwrap();
            assert_eq!(
                (over.summary(), each(&over)),
                (over.results()[1], vec![(false, 1), (true, 0)])
            );
            assert_eq!(each(&ask("a", 1).await.unwrap()), [(true, 1), (false, 0)]);
            assert!(
                rig.store
                    .check_all([trial.on("k").cost(9).shadow()])
                    .await
                    .unwrap()
                    .is_allowed()
            );

            let same_usage = rig
                .store
                .check_all([real.on("b").cost(2).shadow(), real.on("b")])
                .await
                .unwrap();
            assert_eq!(
                (same_usage.is_allowed(), same_usage.summary().remaining()),
                (true, 1)
            );
        }
    }
}

#[tokio::test]
async fn any_of_items_deny_only_when_none_fits() {
    for rig in Rig::both().await {
        let (hour, minute, site) = (
            limit(SlidingLog, "1/h"),
            limit(FixedWindow, "2/min"),
            limit(LeakyBucket, "9/d"),
        );
        let ask = || {
            rig.store
                .check_all([hour.on("k").any_of(), minute.on("k").any_of(), site.on("k")])
        };
        assert_eq!(
            each(&ask().await.unwrap()),
            [(true, 0), (true, 2), (true, 8)]
        );
        assert_eq!(
            each(&ask().await.unwrap()),
            [(false, 0), (true, 1), (true, 7)]
        );
        assert!(ask().await.unwrap().is_allowed());
        let denial = ask().await.unwrap();
        assert_eq!(
            (denial.summary().retry_after, each(&denial)),
            (60 * SECOND, vec![(false, 0), (false, 0), (true, 6)])
        );
    }
}

#[tokio::test]
async fn a_top_up_adds_to_its_plan() {
    let [plan, top_up] = ["10000/month", "5000/year"].map(|rate| limit(FixedWindow, rate));
    let items = [&plan, &top_up].map(|limit| limit.on("k").cost(100).any_of());
    for rig in Rig::both().await {
        let mut granted = 0;
        while rig.store.check_all(items).await.unwrap().is_allowed() {
            granted += 100;
        }
        assert_eq!(granted, 15_000);
    }
}

#[cfg(feature = "tower")]
#[tokio::test]
async fn a_client_is_told_of_the_any_of_limit_that_can_serve_it_next() {
    use crate::http::{HeaderStyle, Verdict};

    let [closed, plan, top_up] = ["0/min", "3/h", "4/d"].map(|rate| limit(FixedWindow, rate));
    let plan_spent_first = [
        (1, r#""plan";r=2;t=3600"#),
        (2, r#""top-up";r=4;t=0"#),
        (3, r#""top-up";r=1;t=86400"#),
        (1, r#""plan";r=0;t=3600"#),
    ];
    let top_up_spent_first = [(2, r#""plan";r=1;t=3600"#), (4, r#""plan";r=1;t=3600"#)];
    for rig in Rig::both().await {
        for (key, calls) in [("a", &plan_spent_first[..]), ("b", &top_up_spent_first)] {
            for &(cost, state) in calls {
                let items = [(&closed, "closed"), (&plan, "plan"), (&top_up, "top-up")]
                    .map(|(limit, label)| limit.on(key).label(label).cost(cost).any_of());
                let decisions = rig.store.check_all(items).await.unwrap();
                let verdict = Verdict::new(items, &decisions, HeaderStyle::ALL);
                assert!(verdict.is_allowed());
                assert_eq!(verdict.headers()["ratelimit"], state);
                assert!(state.contains(&format!("r={};", verdict.summary().remaining())));
            }
        }
    }
}

#[tokio::test]
async fn always_charged_items_are_all_charged_while_they_fit() {
    let [small, large] = ["1/min", "2/h"].map(|rate| limit(FixedWindow, rate));
    let items = [&small, &large].map(|limit| limit.on("k").any_of().always_charged());
    for rig in Rig::both().await {
        let first = rig.store.check_all(items).await.unwrap();
        assert_eq!(each(&first), [(true, 0), (true, 1)]);
    }
}
