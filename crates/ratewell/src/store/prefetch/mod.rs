//! A layer over Redis that charges busy keys in advance, and decides their checks from those
//! leases.
//!
//! It admits only what Redis has charged. A check that no lease covers goes to Redis as usual;
//! fetching leases and giving them back happen beside the checks, in the background.

mod holding;
mod holdings;
mod lease;
#[cfg(test)]
mod simulation;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use futures_util::future::join_all;
use smallvec::SmallVec;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use self::holding::{Fetch, Holding, Subject};
use self::holdings::Holdings;
use self::lease::Lease;
use super::backend::Backend;
use super::fallback::{Allowing, Fallback};
use super::group::{self, Items};
use super::key_ids::{KeyId, KeyIds};
use super::owned_item::OwnedItem;
use super::stats::StoreStats;
use crate::clock::{Clock, system_time};
use crate::decision::{Decision, Results};
use crate::error::Error;
use crate::hold_op::HoldOp;
use crate::item::{Item, Mode};
use crate::operation::Operation;

/// Longer keys are not prefetched, because a holding keeps a copy of its key.
const MAX_KEY_BYTES: usize = 256;

/// The most fetches that are out at once.
const MAX_FETCHES: u32 = 4_096;

const REFUNDS_AT_ONCE: usize = 512;
const SWEEP_EVERY: Duration = Duration::from_millis(100);

pub(crate) struct Prefetching<B> {
    inner: B,
    holdings: Holdings,
    ids: KeyIds,
    clock: Clock,
    runtime: Handle,
    /// Each fetch and each sweep holds a permit, so taking all permits waits for them to end.
    turns: Arc<Semaphore>,
    is_sweeping: AtomicBool,
    checks: AtomicU64,
}

/// An item that a lease has paid for.
struct Taken {
    decision: Decision,
    lease: Lease,
}

/// What a lease paid for each item of a request, if anything.
type AllTaken = SmallVec<[Option<Taken>; 2]>;

fn is_tracked(item: &Item) -> bool {
    item.limit.0.prefetch > 0 && item.key.len() <= MAX_KEY_BYTES
}

/// Whether a lease can stand in for Redis. It cannot for a reservation or a waiter, nor where the
/// item's verdict depends on another's: among any-of items, or on a key that the request names
/// twice.
fn is_plain_check(operation: Operation, item: &Item) -> bool {
    let params = &item.params;
    let is_plain = params.hold_op == HoldOp::None && params.offends && params.books_within == 0;
    operation == Operation::Check
        && is_plain
        && params.mode != Mode::AnyOf
        && params.cost > 0
        && params.need == params.cost
}

impl<B: Backend + Send + Sync + 'static> Backend for Arc<Prefetching<B>> {
    async fn apply(
        &self,
        operation: Operation,
        items: &[Item<'_>],
        fallback: Option<&dyn Fallback>,
    ) -> Result<Results, Error> {
        if operation == Operation::Reset {
            items
                .iter()
                .for_each(|item| self.holdings.remove(self.ids.of(item)));
        } else if items.iter().any(is_tracked) {
            // A caller that never waits would keep the fetches from running.
            tokio::task::coop::consume_budget().await;
            let taken: AllTaken = items
                .iter()
                .map(|item| self.take(operation, item))
                .collect();
            if taken.iter().all(Option::is_some) {
                self.checks.fetch_add(1, Relaxed);
                return Ok(taken.iter().flatten().map(|taken| taken.decision).collect());
            }
            // Boxed, so that the future of a plain check stays small.
            return Box::pin(self.apply_rest(operation, items, taken, fallback)).await;
        }
        self.inner.apply(operation, items, fallback).await
    }

    fn locate(&self, item: &Item, owned: &mut OwnedItem) {
        self.inner.locate(item, owned);
    }

    async fn follow_up(&self, items: &[OwnedItem], may_degrade: bool) -> Result<Results, Error> {
        self.inner.follow_up(items, may_degrade).await
    }

    fn stats(&self) -> StoreStats {
        StoreStats {
            prefetched_checks: self.checks.load(Relaxed),
            prefetch_keys: self.holdings.len(),
            ..self.inner.stats()
        }
    }
}

impl<B: Backend + Send + Sync + 'static> Prefetching<B> {
    /// Fetches and sweeps will run on the current tokio runtime.
    pub(super) fn new(inner: B, clock: Clock) -> Arc<Self> {
        Arc::new(Self {
            inner,
            holdings: Holdings::new(),
            ids: KeyIds::new(),
            clock,
            runtime: Handle::current(),
            turns: Arc::new(Semaphore::new(MAX_FETCHES as usize)),
            is_sweeping: AtomicBool::new(false),
            checks: AtomicU64::new(0),
        })
    }

    fn now(&self) -> u64 {
        self.clock.now().steady
    }

    fn take(self: &Arc<Self>, operation: Operation, item: &Item) -> Option<Taken> {
        if !is_tracked(item) || !is_plain_check(operation, item) {
            return None;
        }
        let id = self.ids.of(item);
        self.holdings.with(id, |holding| {
            let now = self.now();
            let (decision, lease) = holding.take(item, now)?;
            self.fetch_if_wanted(id, holding, item, now);
            Some(Taken { decision, lease })
        })?
    }

    /// Asks Redis about the items that no lease has paid for. If they deny the request, the leases
    /// get their units back.
    async fn apply_rest(
        self: &Arc<Self>,
        operation: Operation,
        items: &[Item<'_>],
        taken: AllTaken,
        fallback: Option<&dyn Fallback>,
    ) -> Result<Results, Error> {
        let rest: Items = items
            .iter()
            .zip(&taken)
            .filter(|(_, taken)| taken.is_none())
            .map(|(item, _)| *item)
            .collect();
        let answers = self.inner.apply(operation, &rest, fallback).await;
        let is_allowed = answers
            .as_ref()
            .is_ok_and(|answers| group::is_allowed(&rest, answers));
        for (item, taken) in items.iter().zip(&taken).filter(|_| !is_allowed) {
            if let Some(taken) = taken {
                self.holdings.with(self.ids.of(item), |holding| {
                    holding.put_back(item, taken.lease)
                });
            }
        }
        let answers = answers?;
        for (item, answer) in rest
            .iter()
            .zip(&answers)
            .filter(|(item, answer)| is_tracked(item) && !answer.degraded)
        {
            self.hear(
                item,
                answer,
                is_allowed && answer.allowed && is_plain_check(operation, item),
            );
        }
        let mut answers = answers.into_iter();
        let result = |taken: &Option<Taken>| match taken {
            Some(taken) if is_allowed => Some(taken.decision),
            Some(Taken { decision, lease }) => Some(Decision {
                used: decision.used - lease.units,
                remaining: decision.remaining + lease.units,
                ..*decision
            }),
            None => answers.next(),
        };
        Ok(taken.iter().filter_map(result).collect())
    }

    fn hear(self: &Arc<Self>, item: &Item, answer: &Decision, is_admitted: bool) {
        let id = self.ids.of(item);
        if !is_admitted {
            self.holdings.with(id, |holding| {
                holding.hear(item.limit, answer, 0, self.now())
            });
            return;
        }
        self.holdings.with_or_new(id, |holding| {
            let now = self.now();
            holding.hear(item.limit, answer, item.params.cost, now);
            self.fetch_if_wanted(id, holding, item, now);
        });
        if !self.is_sweeping.swap(true, SeqCst) {
            self.runtime.spawn(self.clone().sweep());
        }
    }

    fn fetch_if_wanted(self: &Arc<Self>, id: KeyId, holding: &mut Holding, item: &Item, now: u64) {
        let Some(units) = holding.wants(item, now) else {
            return;
        };
        let Ok(turn) = self.turns.clone().try_acquire_owned() else {
            return;
        };
        let (layer, fetch) = (self.clone(), holding.start_fetch(item, units, now));
        self.runtime.spawn(async move {
            layer.fetch(id, fetch).await;
            drop(turn);
        });
    }

    async fn fetch(&self, id: KeyId, fetch: Fetch) {
        let answers = self
            .inner
            .apply(Operation::Check, &[fetch.item()], None)
            .await;
        let answer = answers.as_ref().ok().and_then(|answers| answers.first());
        let is_kept = self
            .holdings
            .with(id, |holding| holding.end_fetch(&fetch, answer, self.now()))
            == Some(true);
        if !is_kept && let Some(lease) = answer.and_then(|answer| fetch.lease(answer)) {
            Box::pin(self.refund(&fetch.subject, &lease)).await;
        }
    }

    /// Runs while there are holdings. It keeps the layer alive, so a store that is dropped still
    /// gives its leases back.
    async fn sweep(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SWEEP_EVERY).await;
            let _turn = self.turns.acquire().await;
            self.release(self.now()).await;
            self.is_sweeping.store(false, SeqCst);
            if self.holdings.len() == 0 || self.is_sweeping.swap(true, SeqCst) {
                return;
            }
        }
    }

    /// Gives back every lease, including those still being fetched.
    pub(super) async fn release_all(&self) {
        let _all_turns = self.turns.acquire_many(MAX_FETCHES).await;
        self.release(u64::MAX).await;
    }

    /// Gives back the leases that expire by this time, and forgets the keys that have gone quiet.
    async fn release(&self, by: u64) {
        let (now, mut released) = (self.now(), Vec::new());
        self.holdings.retain(|holding| {
            holding.release(by, |subject, lease| released.push((subject.clone(), lease)));
            !holding.is_idle(now)
        });
        for some in released.chunks(REFUNDS_AT_ONCE) {
            join_all(
                some.iter()
                    .map(|(subject, lease)| self.refund(subject, lease)),
            )
            .await;
        }
    }

    /// Refunds a lease. With a fallback to answer for Redis, the backlog keeps a refund that fails.
    async fn refund(&self, subject: &Subject, lease: &Lease) {
        let item = subject
            .item()
            .cost(lease.refundable(&subject.limit, self.now()))
            .charged_at(system_time(lease.charged_at));
        if item.params.cost > 0 {
            let fallback = Allowing(&self.clock);
            let _it_cannot_fail = self
                .inner
                .apply(Operation::Refund, &[item], Some(&fallback))
                .await;
        }
    }
}
