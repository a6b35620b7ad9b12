//! What a rate with no options promises. `bounds.rs` has its bound.

use proptest::collection::vec;
use proptest::prelude::*;

use super::bookings::book;
use super::for_all::{amount, for_all};
use super::*;

fn plain(count: u64, seconds: u64) -> Limit {
    format!("{count}/{seconds}s").parse().unwrap()
}

#[tokio::test]
async fn steady_overload_gets_exactly_the_count_in_a_period() {
    let limit: Limit = "15/min".parse().unwrap();
    for rig in Rig::both().await {
        let mut admitted = 0;
        for tenth in 0..600 {
            rig.go_to(tenth * SECOND / 10);
            admitted += u64::from(rig.store.check(&limit, "k").await.unwrap().is_allowed());
        }
        assert_eq!(admitted, 15);
    }
}

#[tokio::test]
async fn one_a_minute_passes_a_call_that_comes_just_over_a_minute_later() {
    let limit: Limit = "1/min".parse().unwrap();
    for rig in Rig::both().await {
        for nth in 0..20 {
            rig.go_to(nth * 60_200_000);
            assert!(rig.store.check(&limit, "k").await.unwrap().is_allowed());
        }
    }
}

#[test]
fn even_traffic_at_95_percent_of_the_limit_is_never_denied() {
    let count = prop_oneof![1..20u64, 20..130u64, 130..400u64];
    let cases = (count, 1..4_000u64, 0..100 * SECOND);
    for_all(25, cases, async |rigs, (count, seconds, start)| {
        let limit = plain(count, seconds);
        let gap = (seconds * SECOND * 100).div_ceil(count * 95);
        for rig in rigs {
            for nth in 0..2 * count + 5 {
                rig.go_to(start + nth * gap);
                let decision = rig.store.check(&limit, "k").await.unwrap();
                assert!(decision.is_allowed(), "call {nth} under {limit}");
            }
        }
    });
}

#[test]
fn each_wait_is_honest_among_booked_turns() {
    let steps = vec((amount(), amount(), any::<bool>()), 1..40);
    let cases = (1..300u64, 1..100u64, steps);
    for_all(200, cases, async |rigs, (count, seconds, steps)| {
        let limit = plain(count, seconds);
        for rig in rigs {
            let mut now = 0;
            for (gap, cost, waits) in &steps {
                let cost = cost.of(count).clamp(1, count);
                let check_at = async |time| {
                    rig.go_to(time);
                    rig.store.check_n(&limit, "k", cost).await.unwrap()
                };
                now += gap.of(seconds * SECOND) / 8;
                if *waits {
                    rig.go_to(now);
                    let told = rig.store.peek(&limit, "k", cost).await.unwrap();
                    let (booked, _) = book(rig, &[limit.on("k").cost(cost)], 3_600 * SECOND).await;
                    assert_eq!(booked.results()[0].retry_after, told.retry_after);
                    continue;
                }
                let decision = check_at(now).await;
                if !decision.is_allowed() {
                    now += decision.retry_after;
                    assert_eq!(check_at(now - 1).await.retry_after, 1);
                    assert!(check_at(now).await.is_allowed());
                }
            }
        }
    });
}

#[tokio::test]
async fn the_usage_of_a_former_leaky_bucket_carries_over_once() {
    let rig = Rig::redis().await;
    let redis = rig.redis.as_ref().unwrap();
    // Format 1 kept a plain 100/h in this bucket. 60 units take 36 minutes to drain.
    let numbers = [START, 2_160 * SECOND, 0, 100_000];
    let state: Vec<u8> = numbers
        .iter()
        .flat_map(|it| it.to_be_bytes()[1..].to_vec())
        .collect();
    let mut set = redis::cmd("SET");
    set.arg("rw:1:{931}:lb/100/h/100:alice").arg(state);
    set.exec(&mut redis.connection().unwrap()).unwrap();

    let (limit, bucket) = (
        plain(100, 3_600),
        super::limit(Algorithm::LeakyBucket, "100/h"),
    );
    assert_eq!(
        rig.store
            .peek(&limit, "alice", 1)
            .await
            .unwrap()
            .remaining(),
        40
    );
    assert_eq!(
        rig.store.check(&limit, "alice").await.unwrap().remaining(),
        39
    );
    assert_eq!(
        rig.store
            .peek(&bucket, "alice", 1)
            .await
            .unwrap()
            .remaining(),
        40
    );
    rig.store.reset(&limit, "alice").await.unwrap();
    assert_eq!(
        rig.store.check(&limit, "alice").await.unwrap().remaining(),
        99
    );
}

#[tokio::test]
async fn a_key_has_at_most_61_slices() {
    let (rig, limit) = (Rig::redis().await, plain(1_000_000, 60));
    let redis = rig.redis.as_ref().unwrap();
    let mut longest = 0;
    for nth in 0..500 {
        rig.go_to(nth * 370_000);
        rig.store.check(&limit, "k").await.unwrap();
        longest = longest.max(redis.query::<usize>(&format!("STRLEN {}", redis.keys()[0])));
    }
    // Two numbers come first, and each slice has two.
    assert_eq!(longest, 14 + 61 * 14);
}
