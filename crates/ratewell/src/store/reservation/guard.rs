//! A reservation in Rust: a guard that settles itself when it is dropped.

use std::fmt;
use std::time::Duration;

use parking_lot::Mutex;

use super::ticket::{LONGEST_TTL, Settlement, Ticket, micros_of};
use crate::error::Error;
use crate::store::api::Store;
use crate::store::follow_up::Renewals;

/// Work in progress, whose estimate is charged and whose slots are held. Made by
/// [`Store::reserve`].
///
/// End it with [`settle`](Self::settle) when you know the cost. Dropping it first settles at the
/// estimate, in the background. A settlement that Redis cannot answer is kept, and sent when
/// Redis is back. It is then degraded or, if the store has no failure policy, an error.
#[must_use = "dropping a reservation settles it, and frees its slots"]
pub struct Reservation {
    store: Store,
    ticket: Ticket,
    /// This is false for a reservation that came from a token, which may be another process's work.
    settles_at_drop: bool,
    /// Settling the reservation or handing it over sets this to `None`.
    open: Mutex<Option<Open>>,
}

#[derive(Default)]
struct Open {
    /// The costs to settle at, one for each check. If it is empty, the estimates stand.
    costs: Vec<Option<u64>>,
    /// The reservation's first ttl, and the steady time when it was made. A renewal clears this.
    made: Option<(Duration, u64)>,
    renewals: Option<Renewals>,
}

impl Reservation {
    pub(super) fn new(store: &Store, ticket: Ticket, ttl: Duration) -> Self {
        let open = Open {
            made: Some((ttl, store.clock.now().steady)),
            ..Open::default()
        };
        Self {
            store: store.clone(),
            ticket,
            settles_at_drop: true,
            open: Mutex::new(Some(open)),
        }
    }

    pub(super) fn borrowed(store: &Store, ticket: Ticket) -> Self {
        Self {
            store: store.clone(),
            ticket,
            settles_at_drop: false,
            open: Mutex::new(Some(Open::default())),
        }
    }

    /// How many checks the reservation has, and so how many costs a settlement takes.
    pub fn check_count(&self) -> usize {
        self.ticket.check_count()
    }

    /// Whether the reservation is still to be settled or handed over.
    pub fn is_open(&self) -> bool {
        self.open.lock().is_some()
    }

    /// Ends a reservation of one check at its actual cost. An overestimate is given back to the
    /// window that was charged, and a shortfall is recorded now, even past the limit.
    pub async fn settle(&self, cost: u64) -> Result<Settlement, Error> {
        self.settle_each(&[Some(cost)]).await
    }

    /// Ends the reservation with a cost for each check, in order. `None` keeps the estimate. If the
    /// costs are refused, nothing is settled, and you can try again.
    pub async fn settle_each(&self, costs: &[Option<u64>]) -> Result<Settlement, Error> {
        self.ticket.validate(costs)?;
        // Only the first settlement outlives its caller, so that a repeat at another cost cannot
        // overtake it.
        let was_open = self.open.lock().take().is_some();
        let mut unfinished = FinishAtDrop {
            reservation: self,
            costs,
            is_needed: was_open,
        };
        let settlement = self.ticket.settle(&self.store, costs).await;
        unfinished.is_needed = false;
        settlement
    }

    /// Says what [`finish`](Self::finish) or a drop will settle at, in place of the estimates.
    pub fn set_costs(&self, costs: &[Option<u64>]) -> Result<(), Error> {
        self.ticket.validate(costs)?;
        if let Some(open) = &mut *self.open.lock() {
            open.costs = costs.into();
        }
        Ok(())
    }

    /// Ends the reservation as a drop would, and returns once the slots are free.
    pub async fn finish(&self) -> Result<Settlement, Error> {
        let mut costs = self
            .open
            .lock()
            .as_ref()
            .map(|open| open.costs.clone())
            .unwrap_or_default();
        costs.resize(self.check_count(), None);
        self.settle_each(&costs).await
    }

    /// Ends the reservation as a drop would, in the background.
    pub fn release(&self) {
        let open = self.open.lock().take();
        if let Some(Open { costs, .. }) = open.filter(|_| self.settles_at_drop) {
            self.settle_in_background(&costs);
        }
    }

    fn settle_in_background(&self, costs: &[Option<u64>]) {
        self.store
            .follow_up_in_background(&self.ticket.to_settle(costs));
    }

    /// Makes the reservation last for `ttl` from now. Returns false if it has expired or is
    /// settled; it cannot be revived.
    pub async fn renew(&self, ttl: Duration) -> Result<bool, Error> {
        if let Some(open) = &mut *self.open.lock() {
            open.made = None;
        }
        self.ticket.renew(&self.store, ttl).await
    }

    /// Renews the reservation in the background, three times in each `ttl`, until it is settled or
    /// dropped. If the process dies, its slots are free within `ttl`. A memory store dies with the
    /// process, so there the reservation simply lasts 24 hours.
    pub fn keep_alive(&self, ttl: Duration) -> Result<(), Error> {
        let renewal = self.ticket.to_renew(micros_of(ttl)?);
        let mut state = self.open.lock();
        let Some(open) = &mut *state else {
            return Ok(());
        };
        // A reservation that was just made with this ttl needs no renewal yet.
        let first_after = open
            .made
            .take()
            .filter(|(made_with, _)| *made_with == ttl)
            .map_or(Duration::ZERO, |(_, at)| {
                (ttl / 3).saturating_sub(Duration::from_micros(
                    self.store.clock.now().steady.saturating_sub(at),
                ))
            });
        open.renewals = self.store.keep_renewing(renewal, first_after, ttl / 3);
        if open.renewals.is_none() {
            self.store
                .follow_up_in_background(&self.ticket.to_renew(micros_of(LONGEST_TTL)?));
        }
        Ok(())
    }

    /// Hands the reservation over as text, without settling it. [`Store::reservation`] takes it
    /// back, in any process on the same Redis, and so does the server's `/v1/settle`.
    pub fn into_token(self) -> String {
        self.hand_over()
    }

    /// [`into_token`](Self::into_token), for a reservation that is shared. Dropping it then settles
    /// nothing.
    pub fn hand_over(&self) -> String {
        *self.open.lock() = None;
        self.ticket.to_token(&self.store)
    }

    /// Its items as they were reserved, with no keys. They give a settlement's results their names.
    #[cfg(feature = "tower")]
    pub(crate) fn items(&self) -> impl ExactSizeIterator<Item = crate::item::Item<'_>> {
        self.ticket.parts.iter().map(|part| {
            part.item
                .limit
                .on("")
                .mode(part.item.params.mode)
                .label(&part.label)
        })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.release();
    }
}

/// Hands a settlement to the background if its caller leaves first.
struct FinishAtDrop<'a> {
    reservation: &'a Reservation,
    costs: &'a [Option<u64>],
    is_needed: bool,
}

impl Drop for FinishAtDrop<'_> {
    fn drop(&mut self) {
        if self.is_needed {
            self.reservation.settle_in_background(self.costs);
        }
    }
}

impl fmt::Debug for Reservation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reservation")
            .field("checks", &self.check_count())
            .finish_non_exhaustive()
    }
}
