//! A waiter's booked turn, which goes back to the store if the waiter leaves.

use super::api::Store;
use super::holds::booking_count;
use super::owned_item::OwnedItem;
use crate::decision::{Decision, Results};
use crate::error::Error;
use crate::hold_op::HoldOp;
use crate::item::Item;
use crate::operation::Operation;

/// The results of a waiter's try, and the turn that it booked, if any.
type Booked = Result<(Results, Option<Booking>), Error>;

/// A turn that is given back if it is dropped.
pub(super) struct Booking {
    store: Store,
    items: Vec<OwnedItem>,
}

impl Booking {
    pub(super) fn keep(mut self) {
        self.items.clear();
    }

    /// Gives the turn back before the waiter books another.
    pub(super) async fn give_back(mut self) {
        let items = std::mem::take(&mut self.items);
        let _the_backlog_keeps_it = self.store.follow_up(&items).await;
    }
}

impl Drop for Booking {
    fn drop(&mut self) {
        if !self.items.is_empty() {
            self.store.undo_in_background(&self.items);
        }
    }
}

impl Store {
    /// Checks a waiter's items and their pauses, and books a turn if there is no room now.
    pub(super) async fn book(&self, items: &[Item<'_>]) -> Booked {
        #[cfg(feature = "redis")]
        if let Some(redis) = &self.redis {
            // Redis may book the turn after the waiter has left, and only the answer tells how to
            // give it back. So the call must be able to outlive the waiter, and its items.
            let copies: Vec<_> = items.iter().map(crate::item::ItemCopy::of).collect();
            let store = self.clone();
            let call = async move {
                let items: Vec<_> = copies.iter().map(|copy| copy.item()).collect();
                store.check_and_book(&items).await
            };
            return redis.background.finish_if_dropped(call).await;
        }
        self.check_and_book(items).await
    }

    async fn check_and_book(&self, items: &[Item<'_>]) -> Booked {
        let results = self.decide(Operation::Check, items).await?;
        if !results[0].allowed || results[0].retry_after == 0 {
            return Ok((results, None));
        }
        let to_give_back = |(item, result): (&Item, &Decision)| {
            let mut item = self.locate(item);
            let unbook = HoldOp::Unbook {
                turn: result.at + result.retry_after,
            };
            item.charged_in = item.charged_in.after(result);
            item.params.hold_op = item.params.hold_op.cancellation().unwrap_or(unbook);
            item
        };
        let booked = items[..booking_count(items)].iter().zip(&results);
        let booking = Booking {
            store: self.clone(),
            items: booked.map(to_give_back).collect(),
        };
        Ok((results, Some(booking)))
    }
}
