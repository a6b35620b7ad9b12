//! Seeded random timelines. The script must give the memory store's answers, on keys that it shares
//! with the Redis store.

use proptest::prelude::*;
use proptest::sample::Index;

use super::*;
use crate::hold_op::HoldOp;
use crate::item::Params;
use crate::limit::MAX_COUNT;
use crate::store::group::is_charged;
use crate::tests::for_all::{Amount, for_all};
use crate::tests::work_properties::{Request, Run, limits_and_moments};
use crate::{Decisions, decision::Effect};

/// What a caller can see of it.
fn visible(decision: &Decision) -> Decision {
    let reason = decision.reason().unwrap_or(Reason::Limit);
    Decision {
        reason,
        effect: Effect::None,

        locked_for: 0,
        ..*decision
    }
}

#[track_caller]
fn assert_same_results<'a>(reply: &Reply, expected: impl IntoIterator<Item = &'a Decision>) {
    let results: Vec<_> = reply.results.iter().map(|row| row.decision).collect();
    assert_eq!(
        results,
        expected.into_iter().map(visible).collect::<Vec<_>>()
    );
}

#[track_caller]
fn assert_same(reply: &Reply, expected: &Decisions) {
    assert_same_results(reply, expected.results());
    assert_eq!(reply.verdict.decision, visible(&expected.summary()));
}

struct Reserved<'a> {
    token: String,
    /// With a hold for those that were charged.
    entries: Vec<Entry<'a>>,
}

/// A timeline on the memory store and on the script, side by side.
struct Pair<'a> {
    memory: &'a Rig,
    asks: Run<'a>,
    script: Caller<'a>,
    period: u64,
    /// How many requests have been made.
    made: u128,
    /// Whether every third plain operation goes to Redis through Rust.
    is_mixed: bool,
    reserved: Vec<Reserved<'a>>,
    booked: Vec<Vec<Item<'a>>>,
}

impl<'a> Pair<'a> {
    async fn make(&mut self, request: &Request) {
        self.made += 1;
        match request {
            Request::Plain(operation, asks) => self.plain(*operation, self.asks.items(asks)).await,
            Request::Reserve(asks, ttl) => {
                self.reserve(self.asks.items(asks), self.asks.length(*ttl))
                    .await
            }
            Request::Settle(..) | Request::Renew(..) if self.reserved.is_empty() => {}
            Request::Settle(which, shares) => self.settle(which, shares).await,
            Request::Renew(which, ttl) => self.renew(which, self.asks.length(*ttl)).await,
            Request::Pause(asks, length) => {
                let (items, length) = (self.asks.items(asks), self.asks.length(*length));
                let expected = self
                    .memory
                    .store
                    .pause(items.clone(), length)
                    .await
                    .unwrap();
                assert_same(
                    &self
                        .script
                        .call(&format!("pause for={}", length.as_micros()), items),
                    &expected,
                );
            }
            Request::Book(asks, within)
                if self.asks.bookable(asks).is_empty() || within.of(self.period) == 0 =>
            {
                let items = self.asks.items(asks);
                if let Ok(expected) = self
                    .memory
                    .store
                    .wait_all(items.clone(), Duration::ZERO)
                    .await
                {
                    assert_same(&self.script.call("check wait=0", items), &expected);
                }
            }
            Request::Book(asks, within) => {
                self.book(self.asks.bookable(asks), 4 * within.of(self.period))
                    .await
            }
            Request::Unbook(_) if self.booked.is_empty() => {}
            Request::Unbook(which) => {
                self.unbook(&self.booked[which.index(self.booked.len())])
                    .await
            }
        }
    }

    async fn plain(&self, operation: Operation, mut items: Vec<Item<'a>>) {
        if operation == Operation::Refund && self.made.is_multiple_of(2) {
            let earlier = self.memory.clock.now()
                - Duration::from_micros(self.period * (self.made % 4) as u64 / 4);
            items = items.iter().map(|item| item.charged_at(earlier)).collect();
        }
        let Ok(expected) = self.memory.store.apply(operation, items.clone()).await else {
            let refusal = self
                .script
                .try_call(&name_of(operation), items)
                .err()
                .unwrap();
            return assert!(refusal.to_string().contains("use reserve"), "{refusal}");
        };
        if self.is_mixed && self.made.is_multiple_of(3) {
            assert_eq!(
                self.script.rig.store.apply(operation, items).await.unwrap(),
                expected
            );
        } else {
            assert_same(&self.script.call(&name_of(operation), items), &expected);
        }
    }

    async fn reserve(&mut self, items: Vec<Item<'a>>, ttl: Duration) {
        let (expected, reservation) = self.memory.store.reserve(items.clone(), ttl).await.unwrap();
        let with_hold = |(item, hold): (Item<'a>, u128)| Entry {
            hold: Some(hold),
            ..item.into()
        };
        let mut entries: Vec<_> = items
            .into_iter()
            .zip(self.made << 8..)
            .map(with_hold)
            .collect();
        assert_same(
            &self
                .script
                .call(&format!("reserve ttl={}", ttl.as_micros()), entries.clone()),
            &expected,
        );
        let items: Vec<_> = entries.iter().map(|entry| entry.item).collect();
        for (index, entry) in entries.iter_mut().enumerate() {
            entry.hold = entry
                .hold
                .filter(|_| is_charged(&items, expected.results(), index));
        }
        self.reserved.extend(reservation.map(|it| Reserved {
            token: it.into_token(),
            entries,
        }));
    }

    async fn settle(&self, which: &Index, shares: &[Option<Amount>]) {
        let Reserved { token, entries } = which.get(&self.reserved);
        let actual = |(entry, share): (&Entry, &Option<Amount>)| {
            Some((*share)?.of(entry.item.params.cost).min(MAX_COUNT))
        };
        let costs: Vec<_> = entries.iter().zip(shares).map(actual).collect();
        let store = &self.memory.store;
        let expected = store
            .reservation(token)
            .unwrap()
            .settle_each(&costs)
            .await
            .unwrap();
        let with_cost = |(entry, cost): (&Entry<'a>, &Option<u64>)| Entry {
            more: cost
                .map(|cost| format!("actual={cost}"))
                .unwrap_or_default(),
            ..entry.clone()
        };
        let held: Vec<_> = entries
            .iter()
            .zip(&costs)
            .map(with_cost)
            .filter(|entry| entry.hold.is_some())
            .collect();
        if !held.is_empty() {
            let reply = self.script.call("settle", held);
            let results = entries.iter().zip(expected.decisions().results());
            assert_same_results(
                &reply,
                results
                    .filter(|(entry, _)| entry.hold.is_some())
                    .map(|(_, result)| result),
            );
            assert_eq!(reply.verdict.detail, Some(expected.has_changed().into()));
        }
    }

    async fn renew(&self, which: &Index, ttl: Duration) {
        let Reserved { token, entries } = which.get(&self.reserved);
        let store = &self.memory.store;
        let expected = store.reservation(token).unwrap().renew(ttl).await.unwrap();
        let held: Vec<_> = entries
            .iter()
            .filter(|entry| entry.hold.is_some())
            .cloned()
            .collect();
        if !held.is_empty() {
            let reply = self
                .script
                .call(&format!("renew ttl={}", ttl.as_micros()), held);
            assert_eq!(reply.verdict.detail, Some(expected.into()));
        }
    }

    async fn book(&mut self, items: Vec<Item<'a>>, within: u64) {
        let (expected, booked) = bookings::book(self.memory, &items, within).await;
        let reply = self
            .script
            .call(&format!("check wait={within}"), items.clone());
        assert_eq!(reply.verdict.decision.allowed, expected.is_allowed());
        assert_eq!(
            reply.verdict.decision.retry_after,
            expected
                .summary()
                .retry_after
                .max(expected.results()[0].retry_after)
        );
        let (own, pauses) = expected.results().split_at(items.len());
        if pauses.iter().all(|pause| pause.allowed) {
            assert_same_results(&reply, own);
            assert!(reply.results.iter().zip(own).all(|(row, own)| {
                // A quota's row has a detail of 0 where other rows have none.
                row.detail
                    .filter(|detail| *detail > 0 || !own.is_of_quota)
                    .is_none_or(|detail| detail == own.reset_after.saturating_sub(own.retry_after))
            }));
        }
        self.booked.extend(booked);
    }

    async fn unbook(&self, items: &[Item<'a>]) {
        let expected = self
            .memory
            .store
            .apply(Operation::Refund, items.to_vec())
            .await
            .unwrap();
        let entry = |item: &Item<'a>| {
            let Params {
                hold_op: HoldOp::Unbook { turn },
                ..
            } = item.params
            else {
                panic!("{item:?} is not booked")
            };
            Entry {
                more: format!("booked={turn},0"),
                ..(*item).into()
            }
        };
        assert_same(
            &self.script.call("unbook", items.iter().map(entry)),
            &expected,
        );
    }
}

#[test]
fn it_agrees_with_rust() {
    for_all(
        200,
        (limits_and_moments(), any::<bool>()),
        async |[memory, redis], ((limits, moments), is_mixed)| {
            let period = limits[0].0.rate.period;
            let (asks, script) = (Run::new(memory, &limits, period), Caller::new(redis));
            let mut pair = Pair {
                memory,
                asks,
                script,
                period,
                made: 0,
                is_mixed,
                reserved: Vec::new(),
                booked: Vec::new(),
            };
            let mut now = 0u64;
            for (padding, backwards, requests) in moments {
                now = if backwards {
                    now.saturating_sub(padding.of(period))
                } else {
                    now + padding.of(period) / 2
                };
                [memory, redis].iter().for_each(|rig| rig.go_to(now));
                // What the script has swept away would show when the clock steps back.
                let server = redis.redis.as_ref().unwrap();
                for index in server.query::<Vec<String>>("KEYS *:kept") {
                    server.run(&format!("DEL {index}"));
                }
                for request in &requests {
                    pair.make(request).await;
                }
            }
        },
    );
}
