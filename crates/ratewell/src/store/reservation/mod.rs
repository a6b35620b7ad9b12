//! Reserve, then settle: for work whose cost or length is known only at its end.

mod guard;
mod ticket;
mod token;

use std::time::Duration;

pub use self::guard::{Reservation, Settlement, keep_alive, reserved_limits, settle_at_drop};
pub use self::ticket::Ticket;
use self::ticket::{Part, micros_of};
use super::Store;
use super::group::{self, Items};
use super::located::{Effort, Home};
use super::waiting::Patience;
use crate::decision::{Decision, Decisions};
use crate::error::{Error, Kind};
use crate::item::{Item, Purpose};
use crate::operation::Operation;

/// What a front knows about an item of a reservation.
#[derive(Clone, Copy)]
pub struct Tag<'a> {
    /// Which of the caller's checks it is from.
    pub check: usize,
    /// Printable ASCII.
    pub label: &'a str,
    /// Otherwise it is only checked, and no settlement touches it.
    pub is_held: bool,
}

/// The decisions and, if they allow it, the reservation.
type Reserved = Result<(Decisions, Option<Reservation>), Error>;

impl Store {
    /// Like [`check_all`](Self::check_all), for work whose cost or length is known only at its end. Each item's cost
    /// is an estimate, and each [concurrent limit](crate::Limit::concurrent) gives a slot.
    ///
    /// After `ttl`, which is 100 ms to 24 h, the slots are freed and the estimate stays charged. The cost can still be
    /// corrected for an hour more. If this future is dropped before it answers, the estimate is given back.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), ratewell::Error> {
    /// use std::time::Duration;
    /// use ratewell::{Limit, Store};
    ///
    /// let (store, tokens): (_, Limit) = (Store::memory(), "40000/month".parse()?);
    /// let (decisions, reservation) = store.reserve([tokens.on("acme").cost(4000)], Duration::from_secs(60)).await?;
    /// let Some(reservation) = reservation else {
    ///     return Ok(println!("try again in {:?}", decisions.summary().retry_after()));
    /// };
    /// // The work turned out to cost only 700.
    /// assert_eq!(reservation.settle(700).await?.decisions().summary().used(), 700);
    /// # Ok(()) }
    /// ```
    pub fn reserve<'a>(
        &'a self,
        items: impl IntoIterator<Item = Item<'a>>,
        ttl: Duration,
    ) -> impl Future<Output = Result<(Decisions, Option<Reservation>), Error>> + Send + 'a {
        reserve_tagged(self, items, Vec::new(), ttl, None)
    }

    /// [`reserve`](Self::reserve), after waiting for its turn as [`wait_all`](Self::wait_all) does. The `ttl` counts
    /// from that turn.
    pub fn reserve_waiting<'a>(
        &'a self,
        items: impl IntoIterator<Item = Item<'a>>,
        ttl: Duration,
        timeout: Duration,
    ) -> impl Future<Output = Result<(Decisions, Option<Reservation>), Error>> + Send + 'a {
        reserve_tagged(self, items, Vec::new(), ttl, Some(timeout))
    }

    /// Takes back what [`Reservation::into_token`] or the server's `/v1/reserve` gave. Other text is an error.
    /// Dropping what this gives settles nothing, since the work may be another process's.
    pub fn reservation(&self, token: &str) -> Result<Reservation, Error> {
        Ok(Reservation::borrowed(self, Ticket::from_token(self, token)?))
    }
}

/// With no `tags`, each item is a check of its own.
pub fn reserve_tagged<'a>(
    store: &'a Store,
    items: impl IntoIterator<Item = Item<'a>>,
    tags: Vec<Tag<'a>>,
    ttl: Duration,
    timeout: Option<Duration>,
) -> impl Future<Output = Reserved> + Send + 'a {
    let items = group::collect_any_kind(items);
    async move {
        let mut items = items?;
        let mut ticket = new_ticket(store, &mut items, &tags, micros_of(ttl)?)?;
        let patience = timeout.map(|timeout| Patience { timeout, may_book: true });
        // Later turns may rest on a booked one, so only the waiter knows whether that can be given back.
        let books = patience.is_some_and(|patience| patience.books(&items));
        let mut unanswered = Unanswered { store, ticket: (!books).then_some(&ticket) };
        let answer = match patience {
            Some(patience) => Box::pin(store.check_in_turn(&items, patience)).await,
            None => store.run(Operation::Check, &items).await,
        };
        unanswered.ticket = None;
        drop(unanswered);
        let is_granted = answer.as_ref().is_ok_and(|results| group::is_allowed(&items, results));
        let undo = if is_granted || books { Undo::Slots } else { Undo::SlotsAndEstimates };
        undo_lost_grants(store, &ticket, answer.as_deref().ok(), undo);
        let results = answer?;
        for (part, result) in ticket.parts.iter_mut().zip(&results).filter(|(part, _)| part.item.home != Home::Nowhere)
        {
            part.item.home = store.home_of(&part.item, result);
        }
        let decisions = group::summarise(&items, results);
        let reservation = decisions.is_allowed().then(|| Reservation::new(store, ticket));
        Ok((decisions, reservation))
    }
}

/// Also gives each item that is held its purpose.
fn new_ticket(store: &Store, items: &mut Items, tags: &[Tag], ttl: u64) -> Result<Ticket, Error> {
    let mut nonce = [0; 16];
    getrandom::fill(&mut nonce)
        .map_err(|error| Error::new(Kind::Unavailable, format_args!("the system gives no random numbers: {error}")))?;
    let tag = |index| tags.get(index).copied().unwrap_or(Tag { check: index, label: "", is_held: true });
    let part =
        |(index, item)| Part { item: store.locate(item), check: tag(index).check, label: tag(index).label.into() };
    let mut ticket = Ticket::new(nonce, items.iter().enumerate().map(part).collect());
    for (index, item) in items.iter_mut().enumerate() {
        if tag(index).is_held && item.needs_store(Operation::Check) {
            item.terms.purpose = Purpose::Reserve { hold: ticket.hold(index), ttl };
        } else {
            ticket.parts[index].item.home = Home::Nowhere;
        }
    }
    Ok(ticket)
}

/// Redis may grant a reservation after its caller has left. No work is done under such a one, so it is
/// settled at no cost. If it was never granted, that changes nothing.
struct Unanswered<'a> {
    store: &'a Store,
    ticket: Option<&'a Ticket>,
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.store.follow_up_in_background(&ticket.to_settle_at_no_cost(), Effort::WhileFewWait);
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Undo {
    /// The work goes ahead, or a turn may be booked, so an estimate that Redis charged stays.
    Slots,
    SlotsAndEstimates,
}

/// After an error or a policy's answer, Redis may still have granted the reservation. If it has not, this changes nothing.
fn undo_lost_grants(store: &Store, ticket: &Ticket, results: Option<&[Decision]>, undo: Undo) {
    let may_be_lost = |index: &usize| {
        let item = &ticket.parts[*index].item;
        let is_unanswered = item.home == Home::Redis && results.is_none_or(|all| all[*index].degraded);
        is_unanswered && (item.limit.is_concurrent() || undo == Undo::SlotsAndEstimates)
    };
    let lost: Vec<_> = (0..ticket.parts.len()).filter(may_be_lost).collect();
    if !lost.is_empty() {
        let settlements = ticket.to_settle_at_no_cost();
        let lost: Vec<_> = lost.into_iter().map(|index| settlements[index].clone()).collect();
        store.follow_up_in_background(&lost, Effort::WhileFewWait);
    }
}

/// For middleware, which reserves only for the sake of its concurrent limits. The reservation lives until it is dropped.
#[cfg(feature = "tower")]
pub async fn hold_for_request<'a>(store: &'a Store, items: Vec<Item<'a>>) -> Reserved {
    const TTL: Duration = Duration::from_secs(30);
    let tags = items.iter().map(|item| Tag { check: 0, label: "", is_held: item.limit.is_concurrent() }).collect();
    let (decisions, mut reservation) = reserve_tagged(store, items, tags, TTL, None).await?;
    if let Some(reservation) = &mut reservation {
        keep_alive(reservation, TTL)?;
    }
    Ok((decisions, reservation))
}
