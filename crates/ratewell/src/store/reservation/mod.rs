//! Reserve, then settle: for work whose cost or length is known only at its end.

mod guard;
mod ticket;
mod token;

use std::time::Duration;

pub use self::guard::Reservation;
pub use self::ticket::Settlement;
use self::ticket::{Format, Part, Ticket, micros_of};
use super::api::Store;
use super::group;
use super::owned_item::ChargedIn;
use crate::decision::Results;
use crate::error::{Error, Kind};
use crate::hold_op::HoldOp;
use crate::item::{Item, MAX_ITEMS};
use crate::operation::Operation;

impl Store {
    /// Takes back what [`Reservation::into_token`] or the server's `/v1/reserve` gave. Other text
    /// is an error. Dropping what this gives settles nothing, since the work may be another
    /// process's.
    pub fn reservation(&self, token: &str) -> Result<Reservation, Error> {
        Ok(Reservation::borrowed(
            self,
            Ticket::from_token(self, token)?,
        ))
    }

    /// A check that places a hold for each item. It gives a reservation if it is allowed.
    pub(super) async fn reserve_items(
        &self,
        items: &mut [Item<'_>],
        ttl: Duration,
        wait: Option<Duration>,
    ) -> Result<(Results, Option<Reservation>), Error> {
        let mut ticket = new_ticket(self, items, micros_of(ttl)?)?;
        let mut unanswered = Unanswered {
            store: self,
            ticket: Some(&ticket),
        };
        let answer = match wait {
            Some(timeout) => Box::pin(self.check_in_turn(items, timeout)).await,
            None => self.decide(Operation::Check, items).await,
        };
        unanswered.ticket = None;
        drop(unanswered);
        let results = answer?;
        let is_granted = group::is_allowed(items, &results);
        for (index, Part { item, .. }) in ticket.parts.iter_mut().enumerate() {
            item.charged_in = if item.charged_in != ChargedIn::Nowhere
                && group::is_charged(items, &results, index)
            {
                item.charged_in.after(&results[index])
            } else {
                ChargedIn::Nowhere
            };
        }
        Ok((
            results,
            is_granted.then(|| Reservation::new(self, ticket, ttl)),
        ))
    }
}

/// Makes the ticket, and sets the hold operation of each item that needs a hold.
fn new_ticket(store: &Store, items: &mut [Item], ttl: u64) -> Result<Ticket, Error> {
    let mut nonce = [0; 16];
    getrandom::fill(&mut nonce).map_err(|error| {
        Error::new(
            Kind::Unavailable,
            format_args!("the system gives no random numbers: {error}"),
        )
    })?;
    let mut parts = Vec::with_capacity(items.len());
    for (index, item) in items.iter().enumerate() {
        let check = item.cost_number.map_or(index, usize::from);
        // The reservation's token is tab-separated text, with room for 64 costs.
        if check >= MAX_ITEMS || !item.label.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            return Err(Error::invalid(
                "a label must be printable ASCII, and the number of a cost below 64",
            ));
        }
        let mut owned = store.locate(item);
        if !item.is_held || !item.needs_store(Operation::Check) {
            owned.charged_in = ChargedIn::Nowhere;
        }
        parts.push(Part {
            home: owned.charged_in,
            item: owned,
            check,
            label: item.label.into(),
        });
    }
    let ticket = Ticket::new(store, nonce, parts, Format::Current);
    for (index, item) in items.iter_mut().enumerate() {
        if ticket.parts[index].home != ChargedIn::Nowhere {
            item.params.hold_op = HoldOp::Reserve {
                hold: ticket.hold(index),
                ttl,
            };
        }
    }
    Ok(ticket)
}

/// Redis may grant a reservation after its caller has left. No work is done under that reservation,
/// so it is settled at no cost. If it was never granted, that changes nothing.
struct Unanswered<'a> {
    store: &'a Store,
    ticket: Option<&'a Ticket>,
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.store
                .undo_in_background(&ticket.to_settle_at_no_cost());
        }
    }
}
