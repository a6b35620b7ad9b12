//! A follow-up is a later call about what an earlier one charged: a settlement, a renewal, or
//! giving back a booked turn. It goes to wherever each item was charged.

use std::time::Duration;

use super::api::Store;
use super::owned_item::{ChargedIn, OwnedItem};
#[cfg(feature = "redis")]
use super::{backend::Backend, catching_up::keep_follow_up};
use crate::decision::{Decision, Effect, Results};
use crate::error::Error;
use crate::operation::Operation;

/// The renewals end when this is dropped.
pub(super) type Renewals = Box<dyn Send + Sync>;

impl Store {
    /// Sends each item to where it was charged. What Redis cannot be told is kept in the backlog,
    /// even if the store has no failure policy and so gives an error.
    pub(super) async fn follow_up(&self, items: &[OwnedItem]) -> Result<Results, Error> {
        let mut in_memory = self.follow_up_in_memory(items).into_iter();
        let for_redis = only_those(items, ChargedIn::is_in_redis);
        let mut in_redis = self.follow_up_in_redis(&for_redis).await?.into_iter();
        let now = self.clock.now().unix;
        let result = |item: &OwnedItem| {
            let local = item
                .charged_in
                .is_in_memory()
                .then(|| in_memory.next())
                .flatten();
            let shared = item
                .charged_in
                .is_in_redis()
                .then(|| in_redis.next())
                .flatten();
            match (local, shared) {
                // While Redis is away, the local policy's figures are the best there are.
                (Some(local), Some(shared)) if shared.degraded => Decision {
                    degraded: true,
                    effect: if shared.effect == Effect::None {
                        local.effect
                    } else {
                        shared.effect
                    },
                    ..local
                },
                _ => shared
                    .or(local)
                    .unwrap_or(Decision::unused(item.limit.capacity(), now)),
            }
        };
        Ok(items.iter().map(result).collect())
    }

    fn follow_up_in_memory(&self, items: &[OwnedItem]) -> Results {
        let items = only_those(items, ChargedIn::is_in_memory);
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
        if let Some(redis) = &self.redis
            && !items.is_empty()
        {
            let results = redis.layers.follow_up(items, self.policy.is_some()).await;
            return results.inspect(|_| self.notify_waiters(items));
        }
        Ok(Results::new())
    }

    /// Runs a follow-up that no caller waits for.
    pub(super) fn follow_up_in_background(&self, items: &[OwnedItem]) {
        self.start_follow_up(items, false);
    }

    /// The same for what a caller who has left was charged.
    pub(super) fn undo_in_background(&self, items: &[OwnedItem]) {
        self.start_follow_up(items, true);
    }

    #[cfg_attr(not(feature = "redis"), allow(unused_variables))]
    fn start_follow_up(&self, items: &[OwnedItem], takes_turns: bool) {
        self.follow_up_in_memory(items);
        #[cfg(feature = "redis")]
        if let Some(redis) = &self.redis
            && items.iter().any(|item| item.charged_in.is_in_redis())
        {
            let (store, shared) = (self.clone(), redis.clone());
            let for_redis = only_those(items, ChargedIn::is_in_redis);
            let is_queued = redis.background.queue(async move {
                let _turn = match takes_turns {
                    true => shared.background.turns_to_undo.acquire().await.ok(),
                    false => None,
                };
                let _the_backlog_keeps_it = store.follow_up_in_redis(&for_redis).await;
            });
            for item in items
                .iter()
                .filter(|item| !is_queued && item.charged_in.is_in_redis())
            {
                keep_follow_up(&redis.backlog, item, crate::error::Fate::NotRun);
            }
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

fn only_those(items: &[OwnedItem], is_wanted: fn(ChargedIn) -> bool) -> Vec<OwnedItem> {
    items
        .iter()
        .filter(|item| is_wanted(item.charged_in))
        .cloned()
        .collect()
}
