//! Turns that waiters book, on a clock that the test moves.

use proptest::collection::vec;
use proptest::prelude::*;

use super::for_all::for_all;
use super::*;
use crate::Algorithm::LeakyBucket;
use crate::hold_op::HoldOp;
use crate::item::{Mode, Params};
use crate::{Decisions, Item, Operation};

/// A waiter's first call. If it booked a turn, this also gives the items that would unbook it.
pub(super) async fn book<'a>(
    rig: &'a Rig,
    items: &[Item<'a>],
    within: u64,
) -> (Decisions, Option<Vec<Item<'a>>>) {
    let books_within = within.clamp(1, 3_600 * SECOND) as u32;
    let with = |item: &Item<'a>, books_within, hold_op| Item {
        params: Params {
            mode: Mode::Enforced,
            books_within,
            hold_op,
            ..item.params
        },
        ..*item
    };
    let asked = items
        .iter()
        .map(|item| with(item, books_within, item.params.hold_op))
        .chain(items.iter().map(|item| item.pause()));
    let decisions = rig.store.check_all(asked).await.unwrap();
    let unbook = items
        .iter()
        .zip(decisions.results())
        .filter(|(item, _)| item.params.cost > 0);
    let unbook: Vec<_> = unbook
        .map(|(item, it)| {
            with(
                item,
                0,
                HoldOp::Unbook {
                    turn: it.at.saturating_add(it.retry_after),
                },
            )
        })
        .collect();
    let is_booked =
        decisions.is_allowed() && decisions.results()[0].retry_after > 0 && !unbook.is_empty();
    (decisions, is_booked.then_some(unbook))
}

fn bucket(rate: &str, burst: u64) -> Limit {
    builder(LeakyBucket, rate).burst(burst).build().unwrap()
}

/// `released` has the time and the cost of each caller that was let go.
#[track_caller]
pub(super) fn assert_within_bound(limit: &Limit, mut released: Vec<(u64, u64)>) {
    released.sort_unstable();
    for (first, (start, _)) in released.iter().enumerate() {
        let mut cost = 0;
        for (end, own) in &released[first..] {
            cost += own;
            let drained = u128::from(end - start) * u128::from(limit.0.rate.thousandths)
                / u128::from(1_000 * limit.0.rate.period);
            assert!(
                cost <= limit.capacity() + drained as u64,
                "{cost} from {start} to {end} under {limit}"
            );
        }
    }
}

#[test]
fn each_bound_holds_for_the_times_at_which_waiters_are_let_go() {
    let (requests, tokens) = (bucket("7/s", 2), bucket("300/s", 100));
    // The gap before it, its tokens if it has that limit, whether it has the other, and an earlier
    // waiter that leaves.
    let arrival = (
        0..300_000u64,
        proptest::option::weighted(0.8, 1..=100u64),
        any::<bool>(),
        proptest::option::weighted(0.3, 0..4usize),
    );
    for_all(150, vec(arrival, 1..40), async |rigs, arrivals| {
        for rig in rigs {
            let (mut now, mut waiters) = (0, Vec::<(u64, u64, u64, Option<Vec<Item>>)>::new());
            for &(gap, cost, has_both, leaver) in &arrivals {
                now += gap;
                rig.go_to(now);
                let request = (has_both || cost.is_none()).then(|| requests.on("k"));
                let items: Vec<_> = request
                    .into_iter()
                    .chain(cost.map(|cost| tokens.on("k").cost(cost)))
                    .collect();
                let (decisions, unbook) = book(rig, &items, 60 * SECOND).await;
                assert!(decisions.is_allowed());
                waiters.push((
                    now + decisions.results()[0].retry_after,
                    request.is_some().into(),
                    cost.unwrap_or(0),
                    unbook,
                ));
                if let Some(at) = leaver
                    .and_then(|back| waiters.len().checked_sub(back + 1))
                    .filter(|at| waiters[*at].0 > now)
                {
                    rig.store
                        .apply(Operation::Refund, waiters.remove(at).3.unwrap())
                        .await
                        .unwrap();
                }
            }
            assert_within_bound(
                &requests,
                waiters.iter().map(|waiter| (waiter.0, waiter.1)).collect(),
            );
            assert_within_bound(
                &tokens,
                waiters.iter().map(|waiter| (waiter.0, waiter.2)).collect(),
            );
        }
    });
}

#[tokio::test]
async fn eight_workers_take_turns_and_fill_the_tighter_limit() {
    const MINUTE: u64 = 60 * SECOND;
    let (requests, tokens) = (bucket("20/s", 5), bucket("4000/s", 4_000));
    for rig in Rig::both().await {
        let (mut next_calls, mut released) = ([0; 8], Vec::new());
        while let Some((worker, now)) = next_calls
            .into_iter()
            .enumerate()
            .min_by_key(|it| it.1)
            .filter(|it| it.1 < MINUTE)
        {
            let cost = if worker == 0 { 4_000 } else { 100 };
            rig.go_to(now);
            let (decisions, _) = book(
                &rig,
                &[requests.on("vendor"), tokens.on("vendor").cost(cost)],
                MINUTE,
            )
            .await;
            next_calls[worker] = now + decisions.results()[0].retry_after + 1_000;
            released.push((worker, now + decisions.results()[0].retry_after, cost));
        }
        assert_within_bound(
            &requests,
            released.iter().map(|(_, at, _)| (*at, 1)).collect(),
        );
        assert_within_bound(
            &tokens,
            released.iter().map(|(_, at, cost)| (*at, *cost)).collect(),
        );
        assert!((0..8).all(|worker| released.iter().filter(|it| it.0 == worker).count() >= 40));
        assert!(released.iter().map(|it| it.2).sum::<u64>() >= 60 * 4_000 * 95 / 100);
    }
}

#[tokio::test]
async fn a_booking_is_given_back_as_far_as_no_later_one_rests_on_it() {
    let (slow, quick) = (bucket("1/s", 10), bucket("10/s", 1));
    for rig in Rig::both().await {
        let used = async |limit| rig.store.peek(limit, "k", 0).await.unwrap().used();
        rig.store.check_n(&slow, "k", 10).await.unwrap();
        let (_, large) = book(&rig, &[slow.on("k").cost(10)], 60 * SECOND).await;
        let (_, small) = book(&rig, &[slow.on("k").cost(3)], 60 * SECOND).await;
        let (_, both) = book(&rig, &[slow.on("k"), quick.on("k")], 60 * SECOND).await;
        assert_eq!((used(&slow).await, used(&quick).await), (24, 141));

        rig.store
            .apply(Operation::Refund, both.unwrap())
            .await
            .unwrap();
        assert_eq!((used(&slow).await, used(&quick).await), (23, 0));
        rig.store
            .apply(Operation::Refund, large.unwrap())
            .await
            .unwrap();
        // The small turn is still due after 13 seconds, and then counts for 3.
        assert_eq!(used(&slow).await, 16);
        rig.store
            .apply(Operation::Refund, small.unwrap())
            .await
            .unwrap();
        assert_eq!(used(&slow).await, 10);
    }
}

#[tokio::test]
async fn pauses_overlap_and_hold_back_only_waiters() {
    let (limit, minute) = (bucket("1/s", 1), Duration::from_secs(60));
    for rig in Rig::both().await {
        for seconds in [30, 30, 10, 30] {
            rig.store
                .pause([limit.on("k")], Duration::from_secs(seconds))
                .await
                .unwrap();
        }
        let denial = rig
            .store
            .wait_all([limit.on("k")], minute / 4)
            .await
            .unwrap()
            .summary();
        assert_eq!((denial.allowed, denial.retry_after), (false, 30 * SECOND));
        assert!(rig.store.check(&limit, "k").await.unwrap().is_allowed());
        assert_eq!(
            rig.store.wait(&limit, "k", 1, minute).await.unwrap().at,
            START + 30 * SECOND
        );
        assert_eq!(
            rig.store
                .wait_all([limit.on("k")], minute)
                .await
                .unwrap()
                .summary()
                .at,
            START + 31 * SECOND
        );

        rig.store.pause([limit.on("k")], minute).await.unwrap();
        rig.store.reset(&limit, "k").await.unwrap();
        assert_eq!(rig.key_count(), 0);
    }
}
