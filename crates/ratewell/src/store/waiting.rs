//! Waiting for a turn, and pausing those who do.
//!
//! On sliding slices and leaky buckets a waiter books its turn in the store, and sleeps until then.
//! That keeps the order across processes. On any other limit, and while its turn is too far off to
//! book, it stands in a line in this process and asks again when there should be room.

use std::time::Duration;

use super::booking::Booking;
use super::group::{self, Items};
use super::lines::Place;
use crate::algorithm::Pause;
use crate::clock::{DAY, SECOND, capped_micros};
use crate::decision::{Decision, NEVER, Reason, Results};
use crate::error::Error;
use crate::hold_op::HoldOp;
use crate::item::{Item, MAX_ITEMS, Mode, Params};
use crate::operation::Operation;
use crate::store::api::Store;

/// Each item of a waiter needs a second one, for its pause.
const MAX_WAITING_ITEMS: usize = MAX_ITEMS / 2;

const LONGEST_PAUSE: u64 = DAY;

impl Store {
    /// Starts or lengthens the items' pauses, and gives their usage.
    pub(super) async fn pause_items(
        &self,
        items: &[Item<'_>],
        length: Duration,
    ) -> Result<Results, Error> {
        if length > Duration::from_micros(LONGEST_PAUSE) {
            return Err(Error::invalid("a pause must be at most 24h"));
        }
        let cost = Pause::cost_of(length.as_micros() as u64);
        let looks = items.iter().map(|item| item.exact_cost(0));
        let asked: Items = looks
            .chain(items.iter().map(|item| item.pause().cost(cost)))
            .collect();
        let mut results = self.decide(Operation::Record, &asked).await?;
        for index in 0..items.len() {
            results[index].degraded |= results[items.len() + index].degraded;
        }
        results.truncate(items.len());
        Ok(results)
    }

    pub(crate) async fn check_in_turn(
        &self,
        items: &[Item<'_>],
        timeout: Duration,
    ) -> Result<Results, Error> {
        if items.len() > MAX_WAITING_ITEMS {
            return Err(Error::invalid(format_args!(
                "a request that waits may have at most {MAX_WAITING_ITEMS} checks"
            )));
        }
        let lined_up = items.iter().filter(|item| item.params.mode != Mode::Shadow);
        let lines = lined_up
            .map(|item| self.line_of(&self.locate(item)))
            .collect();
        let timeout = capped_micros(timeout);
        let place = self.lines.arrive(lines, &self.clock, timeout);
        let waiter = Waiter {
            store: self,
            items,
            place,
            longest_booking: items.iter().map(longest_booking).min().unwrap_or(0),
        };
        waiter.run().await
    }
}

/// How far ahead the item can book a turn. It is 0 if it cannot.
fn longest_booking(item: &Item) -> u64 {
    let Params {
        mode,
        cost,
        need,
        hold_op,
        ..
    } = item.params;
    if mode != Mode::Enforced || need != cost {
        return 0;
    }
    let reserved = if hold_op == HoldOp::None { 0 } else { cost };
    item.limit.longest_booking(reserved)
}

/// A slot can be freed at any moment, so it is worth waiting for until the deadline.
fn has_certain_wait(denial: &Decision) -> bool {
    denial.reason != Reason::Concurrent || denial.retry_after == NEVER
}

struct Waiter<'a> {
    store: &'a Store,
    items: &'a [Item<'a>],
    place: Place<'a>,
    longest_booking: u64,
}

impl<'a> Waiter<'a> {
    async fn run(self) -> Result<Results, Error> {
        loop {
            if let Err(held_for) = self.place.until_first().await {
                return self.denial_behind_others(held_for).await;
            }
            let results = self.try_once().await?;
            let summary = group::summarise(self.items, results.clone()).summary;
            if summary.allowed {
                return Ok(results);
            }
            let Some(wait) = self.wait_after(&summary) else {
                return Ok(results);
            };
            if !self
                .place
                .sleep_in_line(wait, has_certain_wait(&summary))
                .await
            {
                return Ok(results);
            }
        }
    }

    /// Checks the items and, if that books a turn, sleeps until it has come.
    async fn try_once(&self) -> Result<Results, Error> {
        let books_within = self.place.time_left().min(self.longest_booking) as u32;
        if books_within == 0 {
            return self.ask(Operation::Check, |params| params).await;
        }
        let asked = self.with_pauses(|params| Params {
            books_within,
            ..params
        });
        let (results, booking) = self.store.book(&asked).await?;
        let results = self.show_pauses(results);
        Ok(match booking {
            Some(booking) => self.sleep_until_turn(results, booking).await,
            None => results,
        })
    }

    /// How long to sleep before the next try, or `None` if that would come too late.
    fn wait_after(&self, denial: &Decision) -> Option<u64> {
        let left = self.place.time_left();
        let is_too_late = if has_certain_wait(denial) {
            denial.retry_after > left
        } else {
            left == 0
        };
        if is_too_late {
            None
        } else if denial.retry_after > self.longest_booking {
            Some((denial.retry_after - self.longest_booking).min(left))
        } else {
            Some(denial.retry_after)
        }
    }

    /// The indexes of the items that a pause holds back.
    fn pausable(&self) -> impl Iterator<Item = usize> {
        (0..self.items.len()).filter(|index| self.items[*index].params.mode == Mode::Enforced)
    }

    /// The items, followed by their pauses.
    fn with_pauses(&self, change: impl Fn(Params) -> Params) -> Items<'a> {
        let own = self.items.iter().map(|item| {
            Item {
                params: change(item.params),
                ..*item
            }
            .waiting()
        });
        own.chain(self.pausable().map(|index| self.items[index].pause()))
            .collect()
    }

    /// Takes the pauses' results away. A pause then shows as its item's denial.
    fn show_pauses(&self, mut results: Results) -> Results {
        let pauses: Results = results.drain(self.items.len()..).collect();
        for (index, pause) in self
            .pausable()
            .zip(pauses)
            .filter(|(_, pause)| !pause.allowed)
        {
            let own = &mut results[index];
            if own.allowed || own.retry_after < pause.retry_after {
                *own = Decision {
                    allowed: false,
                    reason: pause.reason,
                    retry_after: pause.retry_after,
                    ..*own
                };
            }
        }
        results
    }

    async fn ask(
        &self,
        operation: Operation,
        change: impl Fn(Params) -> Params,
    ) -> Result<Results, Error> {
        let asked = self.with_pauses(change);
        Ok(self.show_pauses(self.store.decide(operation, &asked).await?))
    }

    /// Gives the results as of the turn. They are denials if a pause has begun meanwhile, or if
    /// the lines have closed.
    async fn sleep_until_turn(&self, booked: Results, booking: Booking) -> Results {
        self.place.leave();
        let turn = self.store.clock.now().steady + booked[0].retry_after;
        if !self.place.sleep_until_turn(booked[0].retry_after).await {
            booking.give_back().await;
            let retry_after = turn.saturating_sub(self.store.clock.now().steady).max(1);
            let denied = |booked| Decision {
                allowed: false,
                retry_after,
                ..booked
            };
            return booked.into_iter().map(denied).collect();
        }

        // The turn is paid for, so it stands even if the store cannot say whether there is a pause.
        let looks = self
            .ask(Operation::Peek, |_| Params::of_cost(0))
            .await
            .unwrap_or_default();
        let at_turn = |(index, booked): (usize, Decision)| match looks.get(index) {
            Some(look) if !look.allowed && look.reason != Reason::Store => *look,
            Some(look) if look.allowed && look.degraded == booked.degraded => *look,
            _ => Decision {
                retry_after: 0,
                ..booked
            },
        };
        let results: Results = booked.into_iter().enumerate().map(at_turn).collect();
        if group::is_allowed(self.items, &results) {
            booking.keep();
        } else {
            booking.give_back().await;
        }
        results
    }

    /// Denies a waiter that did not get to the front in time. Any room is for those ahead of it.
    async fn denial_behind_others(&self, held_for: u64) -> Result<Results, Error> {
        self.place.leave();
        let mut results = self.ask(Operation::Peek, |params| params).await?;
        if group::is_allowed(self.items, &results) {
            let retry_after = if held_for > 0 { held_for } else { SECOND };
            for (_, result) in self
                .items
                .iter()
                .zip(&mut results)
                .filter(|(item, _)| item.params.mode != Mode::Shadow)
            {
                *result = Decision {
                    allowed: false,
                    retry_after: retry_after.max(result.retry_after),
                    ..*result
                };
            }
        }
        Ok(results)
    }
}
