//! Seeded random timelines of reservations, pauses and booked turns, among the plain operations.

use futures_util::future::join_all;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::any_limit::{concurrent_kin, kin_of_any_kind};
use super::for_all::{Amount, amount, for_all};
use super::*;
use crate::clock::DAY;
use crate::item::{Mode, Params};
use crate::limit::MAX_COUNT;
use crate::{Decisions, Item, Operation};

#[derive(Debug, Clone, Copy)]
pub(super) struct Ask {
    limit: Index,
    key: usize,
    cost: Amount,
    mode: Mode,
}

#[derive(Debug, Clone)]
pub(super) enum Request {
    Plain(Operation, Vec<Ask>),
    Reserve(Vec<Ask>, Amount),
    /// The costs are shares of the estimates.
    Settle(Index, Vec<Option<Amount>>),
    Renew(Index, Amount),
    Pause(Vec<Ask>, Amount),
    /// On those of the asks that can book.
    Book(Vec<Ask>, Amount),
    Unbook(Index),
}

fn request() -> impl Strategy<Value = Request> {
    use Operation::*;
    let mode = select(
        &[
            Mode::Enforced,
            Mode::Enforced,
            Mode::Enforced,
            Mode::AnyOf,
            Mode::Shadow,
        ][..],
    );
    let ask = (any::<Index>(), 0..2usize, amount(), mode)
        .prop_map(|(limit, key, cost, mode)| Ask {
            limit,
            key,
            cost,
            mode,
        })
        .boxed();
    let asks = prop_oneof![vec(ask.clone(), 1), vec(ask, 2..4)].boxed();
    let operation = select(&[Check, Check, Check, Peek, Peek, Record, Refund, Reset][..]);
    prop_oneof![
        4 => (operation, asks.clone()).prop_map(|(operation, asks)| Request::Plain(operation, asks)),
        8 => (asks.clone(), amount()).prop_map(|(asks, ttl)| Request::Reserve(asks, ttl)),
        6 => (any::<Index>(), vec(proptest::option::of(amount()), 3)).prop_map(|(which, costs)| Request::Settle(which, costs)),
        2 => (any::<Index>(), amount()).prop_map(|(which, ttl)| Request::Renew(which, ttl)),
        1 => (asks.clone(), amount()).prop_map(|(asks, length)| Request::Pause(asks, length)),
        5 => (asks, amount()).prop_map(|(asks, within)| Request::Book(asks, within)),
        2 => any::<Index>().prop_map(Request::Unbook),
    ]
}

/// What a request gave, as far as the two stores must agree on it.
#[derive(Debug, PartialEq)]
enum Outcome {
    Nothing,
    Decided(Decisions),
    Settled(crate::Settlement),
    Renewed(bool),
}

/// One store's run through a timeline.
pub(super) struct Run<'a> {
    rig: &'a Rig,
    limits: &'a [Limit],
    period: u64,
    /// Each token, with its estimates.
    reserved: Vec<(String, Vec<u64>)>,
    booked: Vec<Vec<Item<'a>>>,
}

/// What a request leaves for later ones.
enum Left<'a> {
    Nothing,
    Reserved(String, Vec<u64>),
    Booked(Vec<Item<'a>>),
}

impl<'a> Run<'a> {
    pub(super) fn new(rig: &'a Rig, limits: &'a [Limit], period: u64) -> Self {
        Self {
            rig,
            limits,
            period,
            reserved: Vec::new(),
            booked: Vec::new(),
        }
    }

    pub(super) fn items(&self, asks: &[Ask]) -> Vec<Item<'a>> {
        let item = |ask: &Ask| {
            let limit = ask.limit.get(self.limits);
            let item = limit
                .on(["a", "b"][ask.key])
                .cost(ask.cost.of(limit.capacity()).min(MAX_COUNT));
            Item {
                params: Params {
                    mode: ask.mode,
                    ..item.params
                },
                ..item
            }
        };
        asks.iter().map(item).collect()
    }

    pub(super) fn length(&self, amount: Amount) -> Duration {
        Duration::from_micros(amount.of(self.period).clamp(100_000, DAY))
    }

    fn ticket(&self, which: &Index) -> (crate::Reservation, &[u64]) {
        let (token, estimates) = which.get(&self.reserved);
        (self.rig.store.reservation(token).unwrap(), estimates)
    }

    async fn make(&self, request: &Request) -> (Outcome, Left<'a>) {
        let store = &self.rig.store;
        let outcome = match request {
            Request::Plain(operation, asks) => store
                .apply(*operation, self.items(asks))
                .await
                .map_or(Outcome::Nothing, Outcome::Decided),
            Request::Reserve(asks, ttl) => {
                let items = self.items(asks);
                let (decisions, reservation) = store
                    .reserve(items.clone(), self.length(*ttl))
                    .await
                    .unwrap();
                let estimates = items.iter().map(|item| item.params.cost).collect();
                return (
                    Outcome::Decided(decisions),
                    reservation.map_or(Left::Nothing, |it| {
                        Left::Reserved(it.into_token(), estimates)
                    }),
                );
            }
            Request::Settle(..) | Request::Renew(..) if self.reserved.is_empty() => {
                Outcome::Nothing
            }
            Request::Settle(which, shares) => {
                let (ticket, estimates) = self.ticket(which);
                let costs = estimates
                    .iter()
                    .zip(shares)
                    .map(|(estimate, share)| Some((*share)?.of(*estimate).min(MAX_COUNT)));
                Outcome::Settled(
                    ticket
                        .settle_each(&costs.collect::<Vec<_>>())
                        .await
                        .unwrap(),
                )
            }
            Request::Renew(which, ttl) => {
                Outcome::Renewed(self.ticket(which).0.renew(self.length(*ttl)).await.unwrap())
            }
            Request::Pause(asks, length) => Outcome::Decided(
                store
                    .pause(self.items(asks), self.length(*length))
                    .await
                    .unwrap(),
            ),
            Request::Book(asks, within) => {
                return self.book(asks, 4 * within.of(self.period)).await;
            }
            Request::Unbook(_) if self.booked.is_empty() => Outcome::Nothing,
            Request::Unbook(which) => Outcome::Decided(
                store
                    .apply(Operation::Refund, which.get(&self.booked).clone())
                    .await
                    .unwrap(),
            ),
        };
        (outcome, Left::Nothing)
    }

    pub(super) fn bookable(&self, asks: &[Ask]) -> Vec<Item<'a>> {
        let mut bookable = Vec::<Item>::new();
        for item in self.items(asks) {
            let is_new = !bookable
                .iter()
                .any(|other| other.limit.shares_usage_with(item.limit) && other.key == item.key);
            if is_new && item.limit.longest_booking(0) > 0 {
                bookable.push(Item {
                    params: Params {
                        mode: Mode::Enforced,
                        ..item.params
                    },
                    ..item
                });
            }
        }
        bookable
    }

    async fn book(&self, asks: &[Ask], within: u64) -> (Outcome, Left<'a>) {
        let items = self.bookable(asks);
        if items.is_empty() {
            return (Outcome::Nothing, Left::Nothing);
        }
        let (decisions, booked) = super::bookings::book(self.rig, &items, within).await;
        (
            Outcome::Decided(decisions),
            booked.map_or(Left::Nothing, Left::Booked),
        )
    }

    async fn make_all(&mut self, batch: &[Request]) -> Vec<Outcome> {
        let made = join_all(batch.iter().map(|request| self.make(request))).await;
        let mut outcomes = Vec::new();
        for (outcome, left) in made {
            match left {
                Left::Nothing => {}
                Left::Reserved(token, estimates) => self.reserved.push((token, estimates)),
                Left::Booked(items) => self.booked.push(items),
            }
            outcomes.push(outcome);
        }
        outcomes
    }
}

/// Buckets that fill within a few requests, and drain within the longest booking.
fn quick_buckets() -> impl Strategy<Value = Vec<Limit>> {
    let build = |(count, burst)| {
        builder(Algorithm::LeakyBucket, &format!("{count}/7s"))
            .burst(burst)
            .named("quick")
            .build()
            .unwrap()
    };
    vec((1..50u64, 1..20u64).prop_map(build), 1..3)
}

/// The same for sliding slices.
fn quick_slices() -> impl Strategy<Value = Vec<Limit>> {
    let build = |count| {
        let limit = builder(Algorithm::SlidingSlices, &format!("{count}/7s"));
        limit.named("quick").build().unwrap()
    };
    vec((1..20u64).prop_map(build), 1..3)
}

/// The time since the one before, whether the clock goes back by that, and what is asked then.
type Moment = (Amount, bool, Vec<Request>);

pub(super) fn limits_and_moments() -> impl Strategy<Value = (Vec<Limit>, Vec<Moment>)> {
    let families = vec(
        prop_oneof![3 => kin_of_any_kind(), 2 => concurrent_kin(), 2 => quick_buckets(), 2 => quick_slices()],
        1..4,
    );
    let moments = vec(
        (
            amount(),
            proptest::bool::weighted(0.05),
            vec(request(), 1..6),
        ),
        1..16,
    );
    (families.prop_map(|families| families.concat()), moments)
}

fn stores_agree(batched: bool) {
    for_all(
        300,
        limits_and_moments(),
        async |rigs, (limits, moments)| {
            let period = limits[0].0.rate.period;
            let mut runs = rigs.map(|rig| Run::new(rig, &limits, period));
            let mut now = 0u64;
            for (gap, backwards, requests) in moments {
                now = if backwards {
                    now.saturating_sub(gap.of(period))
                } else {
                    now + gap.of(period) / 2
                };
                rigs.iter().for_each(|rig| rig.go_to(now));
                for batch in requests.chunks(if batched { usize::MAX } else { 1 }) {
                    assert_eq!(
                        runs[0].make_all(batch).await,
                        runs[1].make_all(batch).await,
                        "{batch:?}"
                    );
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
fn nothing_is_left_once_everything_has_expired() {
    let mut limits: Vec<_> = each_algorithm("9/min").collect();
    limits.push(Limit::concurrent(3).build().unwrap());
    for_all(
        60,
        vec((amount(), request()), 1..30),
        async |rigs, requests| {
            for rig in rigs {
                let mut run = Run::new(rig, &limits, 60 * SECOND);
                let mut now = 0;
                for (gap, request) in &requests {
                    now += gap.of(10 * SECOND);
                    rig.go_to(now);
                    run.make_all(std::slice::from_ref(request)).await;
                }
                // No ttl or debt here reaches an hour, and then a hold lasts one more.
                let Some(redis) = &rig.redis else {
                    rig.go_to(now + 7_200 * SECOND);
                    rig.store.memory.0.sweep();
                    assert_eq!(rig.key_count(), 0);
                    continue;
                };
                // Under a test's clock, each key gets a spare hour.
                for key in redis.keys() {
                    assert!(
                        (1..3 * 3_600_000).contains(&redis.query::<i64>(&format!("PTTL {key}"))),
                        "{key}"
                    );
                }
            }
        },
    );
}
