//! A layer over Redis that remembers what it last said of the keys that are denied or well used.
//!
//! The reports have two uses. When Redis fails, the local policy starts from it, so a blip gives
//! nobody a fresh allowance. And while requests queue for Redis, a check that a recent denial
//! covers is shed: denied here, and never queued.

mod reports;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tokio::sync::Semaphore;

use self::reports::Reports;
use super::backend::{Backend, Remote};
use super::fallback::Fallback;
use super::group;
use super::key_ids::{KeyId, KeyIds};
use super::memory::MemoryStore;
use super::owned_item::OwnedItem;
use super::stats::StoreStats;
use crate::algorithm::{Report, Step, closed};
use crate::decision::{Decision, NEVER, Results};
use crate::error::{Error, Fate};
use crate::item::Item;
use crate::operation::Operation;

/// Shed checks that are answered in one turn of the scheduler.
const SHED_AT_ONCE: usize = 32;

pub(crate) struct Remembering<B> {
    inner: B,
    /// What the local policy counts in. Its clock is ours too.
    local: MemoryStore,
    reports: Reports,
    ids: KeyIds,
    shed_turns: Semaphore,
    shed_requests: AtomicU64,
}

impl<B: Remote + Sync> Backend for Remembering<B> {
    async fn apply(
        &self,
        operation: Operation,
        items: &[Item<'_>],
        fallback: Option<&dyn Fallback>,
    ) -> Result<Results, Error> {
        if !items.iter().any(|item| item.needs_store(operation)) {
            let now = self.local.clock().now().unix;
            return Ok(items
                .iter()
                .map(|item| closed(now, item.params.step(operation)))
                .collect());
        }
        if operation == Operation::Check
            && let Some(denial) = self.shed(items)
        {
            // Boxed, so that the future of a plain check stays small.
            Box::pin(self.wait_for_turn()).await;
            return Ok(denial);
        }
        let informed = fallback.map(|inner| Informed { inner, layer: self });
        let fallback = informed.as_ref().map(|it| it as &dyn Fallback);
        let results = self.inner.apply(operation, items, fallback).await?;
        self.remember(operation, items, &results);
        Ok(results)
    }

    fn locate(&self, item: &Item, owned: &mut OwnedItem) {
        owned.remembered_as = self.id(item);
        self.inner.locate(item, owned);
    }

    /// A settlement can change a key's usage a great deal, either way, so its answer is remembered
    /// too.
    async fn follow_up(&self, items: &[OwnedItem], may_degrade: bool) -> Result<Results, Error> {
        let results = self.inner.follow_up(items, may_degrade).await?;
        for (item, &decision) in items
            .iter()
            .zip(&results)
            .filter(|(item, result)| !item.limit.is_concurrent() && !result.degraded)
        {
            if is_well_used(&decision) || self.reports.has(item.remembered_as) {
                let report = Report { decision, cost: 0 };
                self.reports.insert(
                    item.remembered_as,
                    &item.limit,
                    Operation::Refund,
                    report,
                    self.now(),
                );
            }
        }
        Ok(results)
    }

    fn stats(&self) -> StoreStats {
        StoreStats {
            shed_requests: self.shed_requests.load(Relaxed),
            remembered_keys: self.reports.len(),
            ..self.inner.stats()
        }
    }
}

impl<B: Remote> Remembering<B> {
    pub(super) fn new(inner: B, local: MemoryStore) -> Self {
        Self {
            inner,
            local,
            reports: Reports::default(),
            ids: KeyIds::new(),
            shed_turns: Semaphore::new(SHED_AT_ONCE),
            shed_requests: AtomicU64::new(0),
        }
    }

    fn id(&self, item: &Item) -> KeyId {
        self.ids.of(item)
    }

    fn now(&self) -> u64 {
        self.local.clock().now().steady
    }

    fn remember(&self, operation: Operation, items: &[Item], results: &[Decision]) {
        for (item, &decision) in items.iter().zip(results) {
            // Nothing says when a slot will be freed, so a concurrent limit's answer is of no use
            // later.
            if decision.degraded || !item.needs_store(operation) || item.limit.is_concurrent() {
                continue;
            }
            if operation == Operation::Reset {
                self.reports
                    .remove(self.id(&item.pause()), operation, &decision);
            }
            // A lock-out that the local policy began has ended in Redis, and must not return in
            // the next outage.
            if let Some(offences) = item.limit.offences(operation)
                && decision.locked_for == 0
                && self.local.key_count() > 0
            {
                self.local
                    .0
                    .apply_one(offences, item.key, Step::new(Operation::Reset, 0));
            }
            // Redis has all that the local policy counted, and has now given some of it back.
            if operation == Operation::Refund && self.local.key_count() > 0 {
                self.local
                    .0
                    .apply_one(item.limit, item.key, item.params.step(operation));
            }
            let is_denied = !decision.allowed && !item.can_never_fit();
            if is_denied || is_well_used(&decision) {
                let report = Report {
                    decision,
                    cost: item.params.need,
                };
                self.reports
                    .insert(self.id(item), item.limit, operation, report, self.now());
                continue;
            }
            // Otherwise the next outage would bring back usage that Redis no longer has.
            let was_adopted =
                self.reports.len() > 0 && self.reports.remove(self.id(item), operation, &decision);
            if was_adopted || operation == Operation::Reset {
                self.local.0.forget(item);
            }
        }
    }

    /// The request's results, if it would have to queue and what Redis has just said denies it.
    fn shed(&self, items: &[Item]) -> Option<Results> {
        if self.reports.len() == 0 && !items.iter().any(Item::can_never_fit) {
            return None;
        }
        // A denial is what lets a waiter book its turn.
        if items[0].params.books_within > 0
            || !items.iter().any(|item| self.inner.is_queueing(item.key))
        {
            return None;
        }
        let now = self.local.clock().now();
        let predict = |item: &Item| {
            let known = self.reports.predict(self.id(item), item, now.steady);
            let prediction = known.unwrap_or(Decision::unused(item.limit.capacity(), now.unix));
            if item.can_never_fit() {
                return Decision {
                    allowed: false,
                    retry_after: NEVER,
                    ..prediction
                };
            }
            prediction
        };
        let results: Results = items.iter().map(predict).collect();
        let would_offend = |(item, result): (&Item, &Decision)| {
            item.limit.offences(Operation::Check).is_some()
                && result.allowed
                && result.remaining < item.params.need
        };
        if group::is_allowed(items, &results) || items.iter().zip(&results).any(would_offend) {
            return None;
        }
        self.shed_requests.fetch_add(1, Relaxed);
        Some(results)
    }

    /// A flood that was answered at once would fill the scheduler, and every other request would
    /// wait behind it at each step of its way to Redis and back. So the flood waits here.
    async fn wait_for_turn(&self) {
        let _turn = self.shed_turns.acquire().await;
        tokio::task::yield_now().await;
    }
}

/// A key with credits is remembered too, or it could not spend them during an outage.
fn is_well_used(decision: &Decision) -> bool {
    2 * decision.remaining < decision.limit || decision.credits > 0 || decision.overage > 0
}

/// A failure policy that starts from what Redis last said.
struct Informed<'a, B> {
    inner: &'a dyn Fallback,
    layer: &'a Remembering<B>,
}

impl<B: Remote + Sync> Fallback for Informed<'_, B> {
    fn answer(&self, operation: Operation, items: &[Item], fate: Fate) -> Results {
        let Remembering { reports, local, .. } = self.layer;
        if self.counts_locally() {
            for item in items {
                reports.hand_over(self.layer.id(item), |limit, report, heard_at| {
                    local.0.adopt(
                        limit,
                        item.key,
                        report,
                        self.layer.now().saturating_sub(heard_at),
                    );
                });
            }
        }
        self.inner.answer(operation, items, fate)
    }

    fn counts_locally(&self) -> bool {
        self.inner.counts_locally()
    }
}
