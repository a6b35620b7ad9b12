//! A layer over Redis that loses nothing. What Redis cannot be told goes into the backlog, and a
//! key's backlog reaches Redis before the key's next request does. Meanwhile the backlog is
//! saved in the spool, from where another process sends it if this one ends.

mod drain;
mod recovery;
mod saving;
mod turns;

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::{join, join_all};
use tokio::sync::{mpsc, oneshot};

use self::drain::Drain;
pub(super) use self::saving::Saver;
use super::backend::{Backend, Remote};
use super::backlog::Backlog;
use super::fallback::Fallback;
use super::group;
use super::owned_item::{ChargedIn, KeyPlace, OwnedItem};
use super::redis::{RedisStore, within_running_time};
use super::stats::StoreStats;
use super::task::Task;
use crate::clock::SECOND;
use crate::decision::{Decision, Effect, Results};
use crate::error::{Error, Fate};
use crate::hold_op::HoldOp;
use crate::item::{Item, Params};
use crate::operation::Operation;

/// A request waits for its keys' backlog for this many time-outs: one to learn of lost calls, one
/// for the write-back that is on its way, and one for its own. A failure ends the wait sooner.
const TIME_OUTS_TO_CATCH_UP: u32 = 3;

/// The time to live of a hold whose settlement is in the backlog.
const UNTIL_SETTLED: u64 = 60 * SECOND;

pub(crate) struct CatchingUp {
    drain: Arc<Drain>,
    _recovery: Task,
}

impl Backend for CatchingUp {
    async fn apply(
        &self,
        operation: Operation,
        items: &[Item<'_>],
        fallback: Option<&dyn Fallback>,
    ) -> Result<Results, Error> {
        let Drain { redis, backlog, .. } = &*self.drain;
        let keeping = fallback.map(|inner| Keeping {
            inner,
            drain: &self.drain,
        });
        if !backlog.is_empty() {
            let places: Vec<_> = items.iter().map(|item| redis.place(item)).collect();
            // Boxed, so that the future of a plain check stays small.
            Box::pin(self.catch_up(places.iter())).await;
            // A refund must not overtake its charge, nor a waiter's reserve the undoing of its last.
            let must_keep_order = |(item, place): (&Item, &KeyPlace)| {
                let follows_on = operation == Operation::Refund
                    || item.params.hold_op != HoldOp::None && !item.params.offends;
                follows_on && backlog.hurry(place)
            };
            if let Some(keeping) = &keeping
                && items.iter().zip(&places).any(must_keep_order)
            {
                return Ok(keeping.answer(operation, items, Fate::NotRun));
            }
        }
        redis
            .apply(
                operation,
                items,
                keeping.as_ref().map(|it| it as &dyn Fallback),
            )
            .await
    }

    fn locate(&self, item: &Item, owned: &mut OwnedItem) {
        self.drain.redis.locate(item, owned);
    }

    async fn follow_up(&self, items: &[OwnedItem], may_degrade: bool) -> Result<Results, Error> {
        if !self.drain.backlog.is_empty() {
            self.catch_up(items.iter().map(|item| &item.in_redis)).await;
        }
        let (by_policy, by_redis): (Vec<_>, Vec<_>) =
            items.iter().cloned().partition(is_reserved_by_policy);
        let (by_policy, by_redis) = join(
            join_all(
                by_policy
                    .iter()
                    .map(|item| self.follow_up_policy_grant(item, may_degrade)),
            ),
            self.send_or_keep(&by_redis, may_degrade),
        )
        .await;
        let (mut by_policy, mut by_redis) = (by_policy.into_iter(), by_redis?.into_iter());
        let result = |item| match is_reserved_by_policy(item) {
            true => by_policy.next(),
            false => by_redis.next().map(Ok),
        };
        items.iter().filter_map(result).collect()
    }

    fn stats(&self) -> StoreStats {
        let Drain { redis, backlog, .. } = &*self.drain;
        StoreStats {
            backlog: backlog.len(),
            backlog_dropped: backlog.dropped(),
            pending_settlements: backlog.hold_count(),
            ..redis.stats()
        }
    }
}

impl Remote for CatchingUp {
    fn is_queueing(&self, key: &[u8]) -> bool {
        self.drain.redis.is_queueing(key)
    }
}

impl Drop for CatchingUp {
    fn drop(&mut self) {
        self.drain.orphaned_at.get_or_init(Instant::now);
    }
}

impl CatchingUp {
    /// The write-backs will run on the current tokio runtime. `wanted` is the backlog's list of
    /// shards to drain. `has_started` is dropped once the spool has had its first turn.
    pub(super) fn new(
        redis: RedisStore,
        backlog: Arc<Backlog>,
        saver: Arc<Saver>,
        wanted: mpsc::UnboundedReceiver<u16>,
        has_started: oneshot::Sender<()>,
    ) -> Self {
        let drain = Drain::start(redis, backlog, saver, wanted);
        Self {
            _recovery: Task::spawn(recovery::run(drain.clone(), has_started)),
            drain,
        }
    }

    async fn catch_up(&self, places: impl Iterator<Item = &KeyPlace>) {
        let patience = TIME_OUTS_TO_CATCH_UP * self.drain.redis.timeout();
        let waits = join_all(places.map(|place| self.drain.until_caught_up(place)));
        let _redis_decides_without_it = within_running_time(patience, waits).await;
    }

    async fn send_or_keep(&self, items: &[OwnedItem], may_degrade: bool) -> Result<Results, Error> {
        if items.is_empty() {
            return Ok(Results::new());
        }
        self.drain
            .redis
            .follow_up(items, false)
            .await
            .or_else(|error| {
                let keep = |item| {
                    self.degraded(item, keep_follow_up(&self.drain.backlog, item, error.fate))
                };
                let results = items.iter().map(keep).collect();
                let is_renewal = matches!(items[0].params.hold_op, HoldOp::Renew { .. });
                if may_degrade && !is_renewal {
                    Ok(results)
                } else {
                    Err(error)
                }
            })
    }

    /// The process whose policy granted a reservation may not have written it back yet. So it is
    /// settled only by a write-back, which can leave that process a note.
    async fn follow_up_policy_grant(
        &self,
        item: &OwnedItem,
        may_degrade: bool,
    ) -> Result<Decision, Error> {
        let Drain { redis, backlog, .. } = &*self.drain;
        if let Some(has_worked) = backlog.follow_up_if_open(item, &item.in_redis) {
            return Ok(self.degraded(item, has_worked));
        }
        let send = async |hold_op, cost| {
            let params = Params {
                hold_op,
                cost,
                ..item.params
            };
            let item = OwnedItem {
                params,
                ..item.clone()
            };
            redis
                .follow_up(&[item], false)
                .await
                .map(|results| results[0])
        };
        let HoldOp::Settle { hold, .. } = item.params.hold_op else {
            return send(item.params.hold_op, item.params.cost).await;
        };
        // Only a renewal can tell whether the hold is there, and leave it there.
        let found = send(
            HoldOp::Renew {
                hold,
                ttl: UNTIL_SETTLED,
            },
            item.params.cost,
        )
        .await;
        backlog.keep_settlement(item, &item.in_redis, true);
        let settled = async {
            let effect = found?.effect;
            self.catch_up([&item.in_redis].into_iter()).await;
            Ok(Decision {
                effect,
                ..send(HoldOp::None, 0).await?
            })
        };
        match settled.await {
            Err(_) if may_degrade => Ok(self.degraded(item, false)),
            outcome => outcome,
        }
    }

    fn degraded(&self, item: &OwnedItem, has_worked: bool) -> Decision {
        Decision {
            degraded: true,
            effect: if has_worked {
                Effect::HoldFound
            } else {
                Effect::None
            },
            ..Decision::unused(item.limit.capacity(), self.drain.backlog.clock.now().unix)
        }
    }
}

fn is_reserved_by_policy(item: &OwnedItem) -> bool {
    item.charged_in == ChargedIn::Policy && item.params.hold_op.hold().is_some()
}

/// Keeps a follow-up for later. `fate` is that of the try to send it. Returns true if it is the
/// first settlement of its hold that is kept.
pub(super) fn keep_follow_up(backlog: &Backlog, item: &OwnedItem, fate: Fate) -> bool {
    if let HoldOp::Settle { .. } = item.params.hold_op {
        return backlog.keep_settlement(item, &item.in_redis, item.charged_in == ChargedIn::Policy);
    }
    backlog.keep(Operation::Refund, item, &item.in_redis, 0, fate);
    false
}

/// A failure policy whose answers go into the backlog.
struct Keeping<'a> {
    inner: &'a dyn Fallback,
    drain: &'a Drain,
}

impl Fallback for Keeping<'_> {
    fn answer(&self, operation: Operation, items: &[Item], fate: Fate) -> Results {
        let Drain { redis, backlog, .. } = self.drain;
        // A record's results do not show which of its any-of items it charged.
        let recorded_alternative = match operation {
            Operation::Record if group::needs_two_passes(operation, items) => {
                group::choose_for_record(
                    items,
                    &mut self.inner.answer(Operation::Peek, items, fate),
                )
            }
            _ => group::alternatives(items).next(),
        };
        let results = self.inner.answer(operation, items, fate);
        let is_allowed = group::is_allowed(items, &results);
        for (index, (item, result)) in items.iter().zip(&results).enumerate() {
            let has_effect = match operation {
                Operation::Check => is_allowed && group::is_charged(items, &results, index),
                Operation::Record => {
                    !item.params.is_alternative() || recorded_alternative == Some(index)
                }
                Operation::Refund => true,
                Operation::Peek | Operation::Reset => false,
            };
            if has_effect && item.needs_store(operation) {
                // A booked turn counts from the end of its wait.
                let at = result.at + result.retry_after;
                backlog.keep(operation, item, &redis.place(item), at, fate);
            }
            if result.began_lockout() {
                backlog.keep_lockout(item.limit, &redis.place(item), result);
            }
        }
        results
    }

    fn counts_locally(&self) -> bool {
        self.inner.counts_locally()
    }
}
