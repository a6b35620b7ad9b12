//! No mix of checks, waiters, reservations and leases passes a limit's bound, in whatever order
//! they are settled or cancelled.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::bookings::{assert_within_bound, book};
use super::for_all::{Amount, amount, for_all};
use super::*;
use crate::clock::system_time;
use crate::hold_op::HoldOp;
use crate::{Item, Operation};

#[derive(Debug, Clone)]
enum Event {
    Check(Amount),
    /// Takes all that remains, which presses on the bound.
    Exhaust,
    Wait(Amount),
    Reserve {
        cost: Amount,
        waits: bool,
    },
    /// Prefetches units that are spent at any time until the lease ends.
    Lease(Amount),
    /// An open piece of work ends, having used this many thousandths of what it was granted. A
    /// waiter whose turn has not come leaves.
    End(Index, u64),
}

fn events() -> impl Strategy<Value = Vec<(Amount, Event)>> {
    let share = prop_oneof![2 => Just(0), 1 => 0..=1_000u64];
    let event = prop_oneof![
        2 => amount().prop_map(Event::Check),
        3 => Just(Event::Exhaust),
        3 => amount().prop_map(Event::Wait),
        4 => (amount(), any::<bool>()).prop_map(|(cost, waits)| Event::Reserve { cost, waits }),
        1 => amount().prop_map(Event::Lease),
        6 => (any::<Index>(), share).prop_map(|(which, share)| Event::End(which, share)),
    ];
    vec((amount(), event), 1..70)
}

/// Units that a caller was granted, and when it spends them.
struct Grant<'a> {
    at: u64,
    units: u64,
    open: Option<Open<'a>>,
}

enum Open<'a> {
    Turn(Vec<Item<'a>>),
    Hold([u8; 16]),
    Lease,
}

struct Run<'a> {
    rig: &'a Rig,
    limit: &'a Limit,
    now: u64,
    grants: Vec<Grant<'a>>,
}

impl<'a> Run<'a> {
    fn item(&self, cost: Amount) -> Item<'a> {
        let capacity = self.limit.capacity();
        self.limit
            .on("k")
            .cost(cost.of(capacity).clamp(1, capacity))
    }

    async fn ask(&mut self, item: Item<'a>, waits: bool, open: Option<Open<'a>>) {
        let (decisions, turn) = if waits && self.limit.longest_booking(0) > 0 {
            book(self.rig, &[item], 5 * self.limit.0.rate.period).await
        } else {
            (self.rig.store.check_all([item]).await.unwrap(), None)
        };
        if decisions.is_allowed() {
            self.grants.push(Grant {
                at: self.now + decisions.results()[0].retry_after + u64::from(item.params.delay),
                units: item.params.cost,
                open: open.or(turn.map(Open::Turn)),
            });
        }
    }

    async fn end(&mut self, which: &Index, share: u64) {
        let open: Vec<_> = self
            .grants
            .iter_mut()
            .filter(|it| it.open.is_some())
            .collect();
        let Some(grant) = (!open.is_empty()).then(|| which.index(open.len())) else {
            return;
        };
        let grant = open.into_iter().nth(grant).unwrap();
        let (has_begun, spent) = (grant.at <= self.now, grant.units * share / 1_000);
        let mut item = self.limit.on("k").cost(grant.units);
        let (items, spent) = match grant.open.take().unwrap() {
            Open::Turn(_) if has_begun => return,
            Open::Turn(items) => (items, 0),
            Open::Hold(hold) => {
                let actual = if has_begun { spent } else { 0 };
                item.params.hold_op = HoldOp::Settle { hold, actual };
                (vec![item], actual)
            }
            Open::Lease => {
                let unused = item.cost(grant.units - spent);
                (
                    vec![unused.charged_at(system_time(START + grant.at))],
                    spent,
                )
            }
        };
        grant.units = spent;
        self.rig
            .store
            .apply(Operation::Refund, items)
            .await
            .unwrap();
    }

    /// Gives the time and the units of everything that was spent.
    async fn play(rig: &'a Rig, limit: &'a Limit, events: &[(Amount, Event)]) -> Vec<(u64, u64)> {
        let mut run = Self {
            rig,
            limit,
            now: 0,
            grants: Vec::new(),
        };
        for (number, (gap, event)) in (0u128..).zip(events) {
            run.now += gap.of(limit.0.rate.period) / 2;
            rig.go_to(run.now);
            match event {
                Event::Check(cost) => run.ask(run.item(*cost), false, None).await,
                Event::Exhaust => {
                    let remaining = rig.store.peek(limit, "k", 0).await.unwrap().remaining();
                    run.ask(run.item(Amount::Exactly(remaining)), false, None)
                        .await;
                }
                Event::Wait(cost) => run.ask(run.item(*cost), true, None).await,
                Event::Reserve { cost, waits } => {
                    let (mut item, hold) = (run.item(*cost), number.to_le_bytes());
                    item.params.hold_op = HoldOp::Reserve {
                        hold,
                        ttl: 3_600 * SECOND,
                    };
                    run.ask(item, *waits, Some(Open::Hold(hold))).await;
                }
                // The simulation in store/prefetch has the leases of the other algorithms.
                Event::Lease(cost) if limit.slices().is_some() => {
                    let mut item = run.item(*cost);
                    item.params.delay = (limit.0.rate.period / 60) as u32;
                    run.ask(item, false, Some(Open::Lease)).await;
                }
                Event::Lease(_) => {}
                Event::End(which, share) => run.end(which, *share).await,
            }
        }
        run.grants.iter().map(|it| (it.at, it.units)).collect()
    }
}

fn count() -> impl Strategy<Value = u64> {
    prop_oneof![1..20u64, 20..2_000u64]
}

#[test]
fn a_plain_rate_admits_at_most_its_count_in_any_span_of_its_period() {
    let cases = (count(), 1..100u64, events());
    for_all(300, cases, async |rigs, (count, seconds, events)| {
        let limit: Limit = format!("{count}/{seconds}s").parse().unwrap();
        for rig in rigs {
            let spent = Run::play(rig, &limit, &events).await;
            for (start, _) in &spent {
                let span = *start..start + seconds * SECOND;
                let in_span = spent.iter().filter(|(at, _)| span.contains(at));
                let units: u64 = in_span.map(|(_, units)| units).sum();
                assert!(units <= count, "{units} in {span:?} under {limit}");
            }
        }
    });
}

#[test]
fn a_leaky_bucket_admits_at_most_its_burst_and_what_has_drained() {
    let cases = (count(), count(), 1..100u64, events());
    for_all(400, cases, async |rigs, (count, burst, seconds, events)| {
        let rate = format!("{count}/{seconds}s");
        let limit = builder(Algorithm::LeakyBucket, &rate)
            .burst(burst)
            .build()
            .unwrap();
        for rig in rigs {
            assert_within_bound(&limit, Run::play(rig, &limit, &events).await);
        }
    });
}

#[test]
fn a_token_bucket_admits_at_most_its_burst_and_its_refills() {
    let cases = (count(), count(), 1..100u64, events());
    for_all(300, cases, async |rigs, (count, burst, seconds, events)| {
        let rate = format!("{count}/{seconds}s");
        let limit = builder(Algorithm::TokenBucket, &rate)
            .burst(burst)
            .build()
            .unwrap();
        for rig in rigs {
            let spent = Run::play(rig, &limit, &events).await;
            for (first, (start, _)) in spent.iter().enumerate() {
                let mut units = 0;
                for (end, own) in &spent[first..] {
                    units += own;
                    let refills = (end - start).div_ceil(seconds * SECOND);
                    assert!(
                        units <= burst + refills * count,
                        "{units} from {start} to {end}"
                    );
                }
            }
        }
    });
}

#[tokio::test]
async fn a_settlement_gives_back_nothing_of_a_charge_that_has_drained() {
    let limit = limit(Algorithm::LeakyBucket, "1000/4s");
    for rig in Rig::both().await {
        let reserve = async || {
            let items = [limit.on("k").cost(500)];
            let reserved = rig.store.reserve(items, Duration::from_secs(60)).await;
            reserved.unwrap().1.unwrap()
        };
        let (first, second) = (reserve().await, reserve().await);
        first.settle(0).await.unwrap();
        rig.go_to(2 * SECOND);
        assert!(
            rig.store
                .check_n(&limit, "k", 1_000)
                .await
                .unwrap()
                .is_allowed()
        );
        let settled = second.settle(0).await.unwrap();
        assert_eq!(settled.decisions().summary().used(), 1_000);
    }
}

#[tokio::test]
async fn a_settlement_gives_back_nothing_of_a_charge_that_a_faster_rate_has_drained() {
    let named = |rate| builder(Algorithm::LeakyBucket, rate).named("api");
    let [slow, fast] = ["1000/min", "60000/min"].map(|rate| named(rate).build().unwrap());
    for rig in Rig::both().await {
        for (key, last_writer) in [("stays", &fast), ("returns", &slow)] {
            rig.go_to(0);
            let items = [slow.on(key).cost(1_000)];
            let reserved = rig.store.reserve(items, Duration::from_secs(60)).await;
            rig.store.record(&fast, key, 1_000).await.unwrap();
            rig.go_to(SECOND);
            rig.store.record(&fast, key, 1).await.unwrap();
            rig.store.record(last_writer, key, 1).await.unwrap();
            let settled = reserved.unwrap().1.unwrap().settle(0).await.unwrap();
            assert_eq!(settled.decisions().summary().used(), 1_002, "{key}");
        }
    }
}

#[tokio::test]
async fn a_key_is_free_again_when_all_its_waiters_have_left() {
    for rig in Rig::both().await {
        for limit in [Algorithm::LeakyBucket, Algorithm::SlidingSlices].map(|it| limit(it, "5/s")) {
            // Each stride gives another order, since none shares a factor with 250.
            for (key, stride) in [("first", 1), ("last", 249), ("mixed", 77)] {
                rig.go_to(0);
                rig.store.check_n(&limit, key, 5).await.unwrap();
                let mut turns = Vec::new();
                for _ in 0..250 {
                    turns.push(book(&rig, &[limit.on(key)], 600 * SECOND).await.1.unwrap());
                }
                for nth in 0..250 {
                    let turn = turns[nth * stride % 250].clone();
                    rig.store.apply(Operation::Refund, turn).await.unwrap();
                }
                let after = rig.store.peek(&limit, key, 5).await.unwrap();
                assert_eq!(
                    (after.used(), after.retry_after),
                    (5, SECOND),
                    "{limit}, {key}"
                );
            }
        }
    }
}
