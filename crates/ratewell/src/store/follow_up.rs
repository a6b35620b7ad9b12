//! A follow-up is a later call about what an earlier one charged: a settlement, a renewal, or
//! giving back a booked turn. It goes to wherever each item was charged.

use std::time::Duration;

use super::api::Store;
#[cfg(feature = "redis")]
use super::backend::Backend;
use super::owned_item::{ChargedIn, OwnedItem};
use crate::decision::{Decision, Results};
use crate::error::Error;
use crate::operation::Operation;
use crate::policy::FailurePolicy;

/// Clean-ups are skipped while this many follow-ups wait, which keeps most of the queue free for
/// settlements.
#[cfg(feature = "redis")]
const MAX_PENDING_FOR_CLEAN_UP: usize = 4_096;

/// How hard to try, in the background, while Redis does not answer.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effort {
    /// One try, for what must not be done twice.
    Once,
    /// Retries, if few others wait. It is for undoing what Redis probably never ran.
    CleanUp,
    /// Retries for as long as a settlement can take effect.
    Full,
}

/// The renewals end when this is dropped.
pub(super) type Renewals = Box<dyn Send + Sync>;

impl Store {
    /// Where the item that got this result, in an allowed request, was charged.
    pub(super) fn where_charged(&self, item: &OwnedItem, result: &Decision) -> ChargedIn {
        match (result.allowed, result.degraded) {
            (true, false) => item.charged_in,
            (true, true) if self.policy == Some(FailurePolicy::Local) => ChargedIn::Memory,
            _ => ChargedIn::Nowhere,
        }
    }

    /// Sends each item to where it was charged. Those in memory are done even if Redis fails.
    pub(super) async fn follow_up(&self, items: &[OwnedItem]) -> Result<Results, Error> {
        let mut in_memory = self.follow_up_in_memory(items).into_iter();
        let mut in_redis = self.follow_up_in_redis(items).await?.into_iter();
        let now = self.clock.now().unix;
        let result = |item: &OwnedItem| {
            let found = match item.charged_in {
                ChargedIn::Redis => in_redis.next(),
                ChargedIn::Memory => in_memory.next().map(|it| Decision {
                    degraded: !self.is_memory(),
                    ..it
                }),
                ChargedIn::Nowhere => None,
            };
            found.unwrap_or(Decision::unused(item.limit.capacity(), now))
        };
        Ok(items.iter().map(result).collect())
    }

    fn follow_up_in_memory(&self, items: &[OwnedItem]) -> Results {
        let items = only_charged_in(items, ChargedIn::Memory);
        if items.is_empty() {
            return Results::new();
        }
        let results = self
            .memory
            .0
            .apply_to_keys(Operation::Refund, &items, |item| item.in_memory);
        self.notify_waiters(&items);
        results
    }

    #[cfg_attr(not(feature = "redis"), allow(unused_variables))]
    async fn follow_up_in_redis(&self, items: &[OwnedItem]) -> Result<Results, Error> {
        #[cfg(feature = "redis")]
        if let Some(redis) = &self.redis {
            let items = only_charged_in(items, ChargedIn::Redis);
            if !items.is_empty() {
                return redis
                    .layers
                    .follow_up(&items)
                    .await
                    .inspect(|_| self.notify_waiters(&items));
            }
        }
        Ok(Results::new())
    }

    /// Runs a follow-up that no caller waits for.
    #[cfg_attr(not(feature = "redis"), allow(unused_variables))]
    pub(super) fn follow_up_in_background(&self, items: &[OwnedItem], effort: Effort) {
        self.follow_up_in_memory(items);
        #[cfg(feature = "redis")]
        if let Some(redis) = &self.redis {
            let items = only_charged_in(items, ChargedIn::Redis);
            if items.is_empty()
                || effort == Effort::CleanUp
                    && redis.background.pending() >= MAX_PENDING_FOR_CLEAN_UP
            {
                return;
            }
            let store = self.clone();
            let shared = redis.clone();
            redis.background.queue(async move {
                let mut backoff = super::background::Backoff::new();
                loop {
                    let turn = match effort {
                        Effort::Full => None,
                        _ => shared.background.turns_to_undo.acquire().await.ok(),
                    };
                    let is_done = store.follow_up(&items).await.is_ok();
                    drop(turn);
                    if is_done || effort == Effort::Once || !backoff.wait().await {
                        return;
                    }
                }
            });
        }
    }

    /// Repeats a follow-up until the result is dropped. A memory store has no task to do that, and
    /// gives nothing.
    #[cfg_attr(not(feature = "redis"), allow(unused_variables))]
    pub(super) fn keep_renewing(
        &self,
        items: Vec<OwnedItem>,
        first_after: Duration,
        every: Duration,
    ) -> Option<Renewals> {
        #[cfg(feature = "redis")]
        if let Some(redis) = &self.redis {
            let store = self.clone();
            return Some(Box::new(redis.background.spawn(async move {
                tokio::time::sleep(first_after).await;
                loop {
                    let _the_next_may_succeed = store.follow_up(&items).await;
                    tokio::time::sleep(every).await;
                }
            })));
        }
        None
    }

    /// Room may have been freed, so the first waiter in each line should ask again.
    fn notify_waiters(&self, items: &[OwnedItem]) {
        self.lines
            .notify(items.iter().map(|item| self.line_of(item)));
    }
}

fn only_charged_in(items: &[OwnedItem], place: ChargedIn) -> Vec<OwnedItem> {
    items
        .iter()
        .filter(|item| item.charged_in == place)
        .cloned()
        .collect()
}
