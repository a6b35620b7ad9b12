//! Seeded random timelines.

use futures_util::future::join_all;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::any_limit::{kin, kin_of_any_kind, kin_with_no_lockout};
use super::for_all::{Amount, amount, for_all};
use super::*;
use crate::algorithm::{MAX_REWRITES, Report};
use crate::clock::DAY;
use crate::item::{Mode, Params};
use crate::limit::{MAX_COUNT, Rate};
use crate::{Item, Operation};

#[derive(Debug, Clone)]
struct Ask {
    limit: usize,
    key: usize,
    cost: Amount,
    mode: Mode,
    /// How many moments back the refunded charge was.
    charged: Option<usize>,
    /// Mostly far shorter than a real request's, so that short logs have entries beyond it.
    max_rewrites: u32,
    waits: bool,
}

/// Requests made at one time, each repeated so that batches have something to fold.
#[derive(Debug, Clone)]
struct Moment {
    gap: Amount,
    backwards: bool,
    requests: Vec<(Operation, Vec<Ask>, usize)>,
}

fn moment() -> impl Strategy<Value = Moment> {
    use Operation::*;
    let cost = prop_oneof![20 => amount(), 1 => (0..=MAX_COUNT).prop_map(Amount::Exactly)];
    let mode = select(
        &[
            Mode::Enforced,
            Mode::Enforced,
            Mode::Enforced,
            Mode::AnyOf,
            Mode::Shadow,
        ][..],
    );
    let max_rewrites = select(&[0, 1, 2, MAX_REWRITES][..]);
    let ask = (
        0..4usize,
        0..2usize,
        cost,
        mode,
        proptest::option::of(0..6usize),
        max_rewrites,
        proptest::bool::weighted(0.1),
    )
        .prop_map(
            |(limit, key, cost, mode, charged, max_rewrites, waits)| Ask {
                limit,
                key,
                cost,
                mode,
                charged,
                max_rewrites,
                waits,
            },
        )
        .boxed();
    let operation = prop_oneof![12 => Just(Check), 2 => Just(Peek), 2 => Just(Record), 4 => Just(Refund), 1 => Just(Reset)];
    let request = (
        operation,
        prop_oneof![3 => vec(ask.clone(), 1), 1 => vec(ask, 2..5)],
        1..4usize,
    );
    (amount(), proptest::bool::weighted(0.08), vec(request, 1..5)).prop_map(
        |(gap, backwards, requests)| Moment {
            gap,
            backwards,
            requests,
        },
    )
}

fn stores_agree(batched: bool) {
    for_all(
        400,
        (vec(kin_of_any_kind(), 1..3), vec(moment(), 1..20)),
        async |[memory, redis], (families, moments)| {
            let limits: Vec<Limit> = families.concat();
            let (mut times, period) = (vec![0], limits[0].0.rate.period);
            for moment in moments {
                let (last, gap) = (times[times.len() - 1], moment.gap.of(period));
                times.push(if moment.backwards {
                    u64::saturating_sub(last, gap)
                } else {
                    last + gap
                });
                [memory, redis]
                    .iter()
                    .for_each(|rig| rig.go_to(times[times.len() - 1]));
                let item = |ask: &Ask| {
                    let limit = &limits[ask.limit % limits.len()];
                    let charged_at = ask
                        .charged
                        .and_then(|back| times.iter().rev().nth(back))
                        .map(|time| START + time);
                    let cost = ask.cost.of(limit.capacity()).min(MAX_COUNT);
                    Item {
                        params: Params {
                            mode: ask.mode,
                            charged_at,
                            max_rewrites: ask.max_rewrites,
                            offends: !ask.waits,
                            ..Params::of_cost(cost)
                        },
                        ..limit.on(["a", "b"][ask.key])
                    }
                };
                let repeated = moment
                    .requests
                    .iter()
                    .flat_map(|request| std::iter::repeat_n(request, request.2));
                let requests: Vec<_> = repeated.collect();
                for batch in requests.chunks(if batched { usize::MAX } else { 1 }) {
                    let mut answers = Vec::new();
                    for rig in [memory, redis] {
                        let calls = batch.iter().map(|(operation, asks, _)| {
                            rig.store.apply(*operation, asks.iter().map(item))
                        });
                        answers.push(
                            join_all(calls)
                                .await
                                .into_iter()
                                .map(Result::unwrap)
                                .collect::<Vec<_>>(),
                        );
                    }
                    assert_eq!(answers[0], answers[1]);
                }
            }
        },
    );
}

#[test]
fn the_stores_agree_one_request_at_a_time() {
    stores_agree(false);
}

#[test]
fn the_stores_agree_in_batches() {
    stores_agree(true);
}

#[test]
fn no_span_admits_more_than_its_bound() {
    for_all(
        200,
        (kin(), vec((amount(), amount()), 1..60)),
        async |rigs, (limits, steps)| {
            let limit = &limits[0];
            let (
                Rate {
                    thousandths,
                    period,
                    ..
                },
                capacity,
            ) = (limit.0.rate, limit.capacity());
            let bound_in_thousandths = match limit.algorithm() {
                Algorithm::TokenBucket | Algorithm::LeakyBucket => capacity * 1_000 + thousandths,
                Algorithm::FixedWindow | Algorithm::SlidingCounter => 2 * thousandths,
                _ => thousandths,
            };
            for rig in rigs {
                let (mut now, mut admitted) = (0, Vec::new());
                for (gap, cost) in &steps {
                    now += gap.of(period);
                    rig.go_to(now);
                    // Taking all that remains after each denial presses on the bound.
                    let cost = cost.of(capacity).min(MAX_COUNT);
                    let first = rig.store.check_n(limit, "k", cost).await.unwrap();
                    let cost = if first.is_allowed() {
                        cost
                    } else {
                        first.remaining()
                    };
                    assert!(
                        first.is_allowed()
                            || rig
                                .store
                                .check_n(limit, "k", cost)
                                .await
                                .unwrap()
                                .is_allowed()
                    );
                    admitted.push((now, cost));
                    let in_span: u64 = admitted
                        .iter()
                        .filter(|(at, _)| at + period > now)
                        .map(|(_, cost)| cost)
                        .sum();
                    assert!(
                        in_span * 1_000 <= bound_in_thousandths,
                        "{in_span} in one period"
                    );
                }
            }
        },
    );
}

#[test]
fn waits_are_exact_to_the_microsecond() {
    let step = (amount(), amount(), 0..4usize, any::<bool>());
    for_all(
        400,
        (vec(kin_of_any_kind(), 1..3), vec(step, 1..16)),
        async |rigs, (families, steps)| {
            let limits: Vec<Limit> = families.concat();
            for rig in rigs {
                let mut now = 0;
                for &(gap, cost, index, grouped) in &steps {
                    let limit = &limits[index % limits.len()];
                    let cost = cost.of(limit.capacity()).min(MAX_COUNT);
                    let items = [limit.on("k").cost(cost), limits[0].on("k")];
                    // Two calendars for one quota would each move its window's end in turn.
                    let is_contested = limit.shares_usage_with(&limits[0])
                        && limit.calendar() != limits[0].calendar();
                    let grouped = grouped && !is_contested;
                    let ask = async |operation, at| {
                        rig.go_to(at);
                        rig.store
                            .apply(operation, items[..1 + usize::from(grouped)].iter().copied())
                            .await
                            .unwrap()
                            .summary()
                    };
                    now += gap.of(limit.0.rate.period) / 4;
                    let decision = ask(Operation::Check, now).await;
                    if decision.retry_after().is_none() {
                        assert!(cost > limit.capacity() || grouped);
                    } else if now + decision.retry_after.max(decision.reset_after) > 30 * 366 * DAY
                    {
                        break;
                    } else if !decision.is_allowed() {
                        now += decision.retry_after;
                        // Where a lock-out has ended before the limit has room, a check would be a
                        // new offence.
                        let can_offend = items
                            .iter()
                            .any(|item| !item.limit.lockout_steps().is_empty());
                        let too_early = ask(
                            if can_offend {
                                Operation::Peek
                            } else {
                                Operation::Check
                            },
                            now - 1,
                        )
                        .await;
                        assert_eq!(too_early.retry_after, 1);
                        assert!(ask(Operation::Check, now).await.is_allowed());
                    } else if !grouped && decision.reset_after > 0 && index == 3 {
                        now += decision.reset_after;
                        // A quota of 0 can have usage, though nothing ever remains of it.
                        let before = ask(Operation::Peek, now - 1).await;
                        assert!(before.remaining() < limit.capacity().max(before.used().min(1)));
                        assert_eq!(
                            ask(Operation::Peek, now).await.remaining(),
                            limit.capacity()
                        );
                    }
                }
            }
        },
    );
}

#[test]
fn a_refund_past_max_rewrites_frees_its_units_at_once_and_never_frees_more() {
    let step = (
        0..200_000u64,
        1..4u64,
        proptest::option::of((any::<prop::sample::Index>(), 1..4u64)),
    );
    for_all(100, vec(step, 1..40), async |rigs, steps| {
        let limit = limit(Algorithm::SlidingLog, "1000/2s");
        for rig in rigs {
            // Two keys get the same charges and refunds. Only one of them has any reach.
            let both = async |operation, cost, charged_at| {
                let mut remaining = Vec::new();
                for (key, max_rewrites) in [("exact", MAX_REWRITES), ("deep", 0)] {
                    let item = limit.on(key).cost(cost);
                    let item = Item {
                        params: Params {
                            charged_at,
                            max_rewrites,
                            ..item.params
                        },
                        ..item
                    };
                    remaining.push(
                        rig.store
                            .apply(operation, [item])
                            .await
                            .unwrap()
                            .summary()
                            .remaining(),
                    );
                }
                assert!(remaining[1] <= remaining[0], "{remaining:?}");
                remaining
            };
            let (mut now, mut unrefunded, mut is_first_refund) = (0, Vec::new(), true);
            for (gap, cost, refund) in &steps {
                now += gap;
                rig.go_to(now);
                both(Operation::Check, *cost, None).await;
                unrefunded.push((START + now, *cost));
                if let Some((which, units)) = refund {
                    let (at, charged) = unrefunded.remove(which.index(unrefunded.len()));
                    let remaining = both(Operation::Refund, charged.min(*units), Some(at)).await;
                    assert!(
                        !is_first_refund || remaining[0] == remaining[1],
                        "{remaining:?}"
                    );
                    is_first_refund = false;
                }
            }
            for later in (0..=2_200_000).step_by(100_000) {
                rig.go_to(now + later);
                both(Operation::Peek, 1, None).await;
            }
        }
    });
}

/// The local policy starts from such an estimate, so it must never have more room than Redis would.
#[test]
fn usage_restored_from_a_decision_is_never_below_the_real_one() {
    for_all(
        300,
        (
            kin_with_no_lockout(),
            vec((amount(), amount()), 1..12),
            vec(amount(), 1..6),
        ),
        async |[rig, _], (limits, steps, waits)| {
            let limit = &limits[0];
            let (mut now, mut last) = (0, None);
            for (gap, cost) in steps {
                now += gap.of(limit.0.rate.period);
                rig.go_to(now);
                let cost = cost.of(limit.capacity()).min(MAX_COUNT);
                last = Some(Report {
                    decision: rig.store.check_n(limit, "k", cost).await.unwrap(),
                    cost,
                });
            }
            let report = last.unwrap();
            assert_eq!(
                limit.0.meter.estimate(&report, 0, 0).remaining(),
                report.decision.remaining()
            );
            let mut elapsed = 0;
            for wait in waits {
                elapsed += wait.of(limit.0.rate.period);
                rig.go_to(now + elapsed);
                let real = rig.store.peek(limit, "k", 0).await.unwrap().remaining();
                let estimate = limit.0.meter.estimate(&report, elapsed, 0).remaining();
                assert!(
                    estimate <= real,
                    "{estimate} remain by the estimate, and {real} in truth"
                );
            }
        },
    );
}
