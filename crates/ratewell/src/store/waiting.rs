//! Waiting for a turn, and pausing those who do.
//!
//! On leaky buckets a waiter books its turn in the store, as debt, and sleeps until then. That
//! keeps the order across processes. On any other limit it stands in a line in this process, and
//! asks again when there should be room.

use std::time::Duration;

use super::follow_up::Effort;
use super::group::{self, Items};
use super::lines::{Place, sleep};
use super::owned_item::OwnedItem;
use crate::algorithm::{Algorithm, Pause};
use crate::clock::{DAY, MAX_TIME, SECOND};
use crate::decision::{Decision, NEVER, Reason, Results};
use crate::error::Error;
use crate::hold_op::HoldOp;
use crate::item::{Item, MAX_ITEMS, Mode, Params};
use crate::operation::Operation;
use crate::store::api::Store;

/// Each item of a waiter needs a second one, for its pause.
const MAX_WAITING_ITEMS: usize = MAX_ITEMS / 2;

/// A waiter whose turn is further off sleeps in line until the turn is this near.
const LONGEST_BOOKING: u64 = 3_600 * SECOND;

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
        let timeout = timeout.as_micros().min(MAX_TIME.into()) as u64;
        let place = self.lines.arrive(lines, &self.clock, timeout);
        let books = books(items);
        Waiter {
            store: self,
            items,
            place,
            books,
            booking: Booking {
                store: self,
                items: Vec::new(),
            },
        }
        .run()
        .await
    }
}

/// Whether a waiter for these items books its turn in the store.
pub(super) fn books(items: &[Item]) -> bool {
    items.iter().all(can_book)
}

fn can_book(item: &Item) -> bool {
    let Params {
        mode, cost, need, ..
    } = item.params;
    let is_plain_bucket =
        item.limit.algorithm() == Algorithm::LeakyBucket && !item.limit.has_lockout();
    is_plain_bucket && mode == Mode::Enforced && need == cost
}

/// A slot can be freed at any moment, so it is worth waiting for until the deadline.
fn has_certain_wait(denial: &Decision) -> bool {
    denial.reason != Reason::Concurrent || denial.retry_after == NEVER
}

/// A turn that is given back if it is dropped.
struct Booking<'a> {
    store: &'a Store,
    items: Vec<OwnedItem>,
}

impl Booking<'_> {
    /// After a pause its waiter books again, and should not queue behind its own unused turn.
    /// Giving that back is worth a call only if it is the last in a bucket, and will not have
    /// drained by then.
    fn give_back_if_in_the_way(&mut self, looks: &[Decision], pause: u64) {
        let is_in_the_way = |item: &OwnedItem| {
            let HoldOp::Unbook { until, .. } = item.params.hold_op else {
                return false;
            };
            looks
                .iter()
                .any(|look| look.reset_after > pause && look.at + look.reset_after == until)
        };
        if self.items.iter().any(is_in_the_way) {
            self.store
                .follow_up_in_background(&std::mem::take(&mut self.items), Effort::Once);
        }
    }
}

impl Drop for Booking<'_> {
    fn drop(&mut self) {
        self.store
            .follow_up_in_background(&self.items, Effort::Once);
    }
}

struct Waiter<'a> {
    store: &'a Store,
    items: &'a [Item<'a>],
    place: Place<'a>,
    books: bool,
    booking: Booking<'a>,
}

impl<'a> Waiter<'a> {
    async fn run(mut self) -> Result<Results, Error> {
        let mut has_try_to_undo = false;
        loop {
            if let Err(held_for) = self.place.until_first().await {
                return self.denial_behind_others(held_for).await;
            }
            if has_try_to_undo {
                has_try_to_undo = self.store.follow_up(&self.undoing()).await.is_err();
            }
            let results = self.try_once().await?;
            let summary = group::summarise(self.items, results.clone()).summary;
            if summary.allowed {
                self.booking.items.clear();
                return Ok(results);
            }
            let Some(wait) = self.wait_after(&summary) else {
                return Ok(results);
            };
            has_try_to_undo |= results.iter().any(|result| result.degraded);
            self.booking
                .give_back_if_in_the_way(&results, summary.retry_after);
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
    async fn try_once(&mut self) -> Result<Results, Error> {
        let books_within = if self.books {
            self.place.time_left().min(LONGEST_BOOKING) as u32
        } else {
            0
        };
        let results = self
            .ask(Operation::Check, |params| Params {
                books_within,
                ..params
            })
            .await?;
        let has_booked = self.books && results[0].allowed && results[0].retry_after > 0;
        Ok(if has_booked {
            self.sleep_until_turn(results).await
        } else {
            results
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
        } else if self.books && denial.retry_after > LONGEST_BOOKING {
            Some(denial.retry_after - LONGEST_BOOKING)
        } else {
            Some(denial.retry_after.min(left))
        }
    }

    /// A try that the policy denied may have been granted by Redis, and would then stand in the way
    /// of the next.
    fn undoing(&self) -> Vec<OwnedItem> {
        let undo = |item: &Item| {
            let hold_op = HoldOp::Settle {
                hold: *item.params.hold_op.hold()?,
                actual: 0,
            };
            Some(OwnedItem {
                params: Params {
                    hold_op,
                    ..item.params
                },
                ..self.store.locate(item)
            })
        };
        self.items.iter().filter_map(undo).collect()
    }

    /// Asks about the items and their pauses. A pause shows as its item's denial.
    async fn ask(
        &self,
        operation: Operation,
        change: impl Fn(Params) -> Params,
    ) -> Result<Results, Error> {
        let is_pausable = |index: &usize| self.items[*index].params.mode == Mode::Enforced;
        let pausable = || (0..self.items.len()).filter(is_pausable);
        let own = self.items.iter().map(|item| {
            Item {
                params: change(item.params),
                ..*item
            }
            .waiting()
        });
        let asked: Items = own
            .chain(pausable().map(|index| self.items[index].pause()))
            .collect();
        let mut results = self.store.decide(operation, &asked).await?;
        let pauses: Results = results.drain(self.items.len()..).collect();
        for (index, pause) in pausable().zip(pauses).filter(|(_, pause)| !pause.allowed) {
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
        Ok(results)
    }

    /// Gives the results as of the turn. They are denials if a pause has begun meanwhile.
    async fn sleep_until_turn(&mut self, booked: Results) -> Results {
        self.place.leave();
        let to_give_back = |(item, result): (&Item, &Decision)| {
            let item = self.store.locate(item);
            let hold_op = HoldOp::Unbook {
                until: result.at + result.reset_after,
                padding: result.padding,
            };
            OwnedItem {
                charged_in: self.store.where_charged(&item, result),
                params: Params {
                    hold_op,
                    ..item.params
                },
                ..item
            }
        };
        self.booking.items = self
            .items
            .iter()
            .zip(&booked)
            .filter(|(item, _)| item.params.cost > 0)
            .map(to_give_back)
            .collect();
        sleep(&self.store.clock, booked[0].retry_after).await;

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
        booked.into_iter().enumerate().map(at_turn).collect()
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
