//! [`Store::run`], which carries out any action, and the calls that each name one.

use std::time::Duration;

use super::api::Store;
use super::group;
use super::reservation::Reservation;
use crate::action::Action;
use crate::decision::{Decision, Decisions};
use crate::error::Error;
use crate::item::Item;
use crate::limit::Limit;
use crate::operation::Operation;

impl Store {
    /// Carries out any action on 1 to 64 items. It gives the decisions, and a reservation if it
    /// made one.
    ///
    /// Use it when the action is chosen at run time. Otherwise [`check_all`](Self::check_all),
    /// [`reserve`](Self::reserve) and the other calls that name their action are plainer.
    pub fn run<'a>(
        &'a self,
        action: Action,
        items: impl IntoIterator<Item = Item<'a>>,
    ) -> impl Future<Output = Result<(Decisions, Option<Reservation>), Error>> + Send + 'a {
        // The items are read now, so that the future is `Send` whatever the iterator is.
        let items = match action {
            Action::Reserve { .. } | Action::Admit { .. } | Action::Pause(_) => {
                group::collect_any_kind(items)
            }
            _ => group::collect(action.operation(), items),
        };
        async move {
            let mut items = items?;
            // The rarer actions are boxed, so that the future of a plain check stays small.
            let (results, reservation) = match action {
                Action::Check {
                    wait: Some(timeout),
                } => (Box::pin(self.check_in_turn(&items, timeout)).await?, None),
                Action::Reserve { ttl, wait } => {
                    Box::pin(self.reserve_items(&mut items, ttl, wait)).await?
                }
                Action::Admit { ttl } if items.iter().any(|item| item.limit.is_concurrent()) => {
                    Box::pin(self.reserve_items(&mut items, ttl, None)).await?
                }
                Action::Pause(length) => (Box::pin(self.pause_items(&items, length)).await?, None),
                Action::Check { wait: None }
                | Action::Admit { .. }
                | Action::Peek
                | Action::Record
                | Action::Refund
                | Action::Reset => (self.decide(action.operation(), &items).await?, None),
            };
            Ok((group::summarise(&items, results), reservation))
        }
    }

    /// Runs an action that makes no reservation.
    fn run_for_decisions<'a>(
        &'a self,
        action: Action,
        items: impl IntoIterator<Item = Item<'a>>,
    ) -> impl Future<Output = Result<Decisions, Error>> + Send + 'a {
        let running = self.run(action, items);
        async move { Ok(running.await?.0) }
    }

    /// Checks 1 to 64 items, and charges all of them or none. The same limit and key twice adds up.
    pub fn check_all<'a>(
        &'a self,
        items: impl IntoIterator<Item = Item<'a>>,
    ) -> impl Future<Output = Result<Decisions, Error>> + Send + 'a {
        self.run_for_decisions(Action::CHECK, items)
    }

    /// Applies any operation to 1 to 64 items. It is atomic, unless their keys fall in different
    /// Cluster slots.
    pub fn apply<'a>(
        &'a self,
        operation: Operation,
        items: impl IntoIterator<Item = Item<'a>>,
    ) -> impl Future<Output = Result<Decisions, Error>> + Send + 'a {
        self.run_for_decisions(operation.into(), items)
    }

    /// Like [`check_all`](Self::check_all), for work whose cost or length is known only at its end.
    /// Each item's cost is an estimate, and each [concurrent limit](crate::Limit::concurrent) gives
    /// a slot.
    ///
    /// After `ttl`, which is 100 ms to 24 h, the slots are freed and the estimate stays charged.
    /// The cost can still be corrected for an hour more. If this future is dropped before it
    /// answers, the estimate is given back.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), ratewell::Error> {
    /// use std::time::Duration;
    /// use ratewell::{Limit, Store};
    ///
    /// let (store, tokens): (_, Limit) = (Store::memory(), "40000/month".parse()?);
    /// let estimate = tokens.on("acme").cost(4000);
    /// let (decisions, reservation) = store.reserve([estimate], Duration::from_secs(60)).await?;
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
        self.run(Action::Reserve { ttl, wait: None }, items)
    }

    /// [`reserve`](Self::reserve), after waiting for its turn as [`wait_all`](Self::wait_all) does.
    /// The `ttl` counts from that turn.
    pub fn reserve_waiting<'a>(
        &'a self,
        items: impl IntoIterator<Item = Item<'a>>,
        ttl: Duration,
        timeout: Duration,
    ) -> impl Future<Output = Result<(Decisions, Option<Reservation>), Error>> + Send + 'a {
        self.run(
            Action::Reserve {
                ttl,
                wait: Some(timeout),
            },
            items,
        )
    }

    /// [`wait_all`](Self::wait_all) for one limit and key.
    pub async fn wait(
        &self,
        limit: &Limit,
        key: impl AsRef<[u8]>,
        cost: u64,
        timeout: Duration,
    ) -> Result<Decision, Error> {
        Ok(self
            .wait_all([limit.on(key.as_ref()).cost(cost)], timeout)
            .await?
            .summary())
    }

    /// Waits until all of 1 to 32 items are charged. Returns the denial as soon as the wait would
    /// pass the timeout.
    ///
    /// Waiters go in order of arrival, so small costs never starve a large one. That holds within a
    /// process for any limits. It holds across processes if they are all sliding slices or leaky
    /// buckets, where a waiter books its turn in the store. Dropping the future gives that back.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), ratewell::Error> {
    /// use std::time::Duration;
    /// use ratewell::{Limit, Store};
    ///
    /// let (requests, tokens): (Limit, Limit) = ("50/s".parse()?, "40000/min".parse()?);
    /// let items = [requests.on("vendor"), tokens.on("vendor").cost(4000)];
    /// assert!(Store::memory().wait_all(items, Duration::from_secs(30)).await?.is_allowed());
    /// # Ok(()) }
    /// ```
    pub fn wait_all<'a>(
        &'a self,
        items: impl IntoIterator<Item = Item<'a>>,
        timeout: Duration,
    ) -> impl Future<Output = Result<Decisions, Error>> + Send + 'a {
        self.run_for_decisions(
            Action::Check {
                wait: Some(timeout),
            },
            items,
        )
    }

    /// Holds back every waiter on these limits and keys, in every process, for up to 24 hours. Call
    /// it when a vendor says `Retry-After`. It gives the items' usage.
    ///
    /// Pauses overlap and never add up, and a reset ends them. They hold back neither plain checks,
    /// nor a waiter's shadow and any-of items.
    pub fn pause<'a>(
        &'a self,
        items: impl IntoIterator<Item = Item<'a>>,
        length: Duration,
    ) -> impl Future<Output = Result<Decisions, Error>> + Send + 'a {
        self.run_for_decisions(Action::Pause(length), items)
    }
}
