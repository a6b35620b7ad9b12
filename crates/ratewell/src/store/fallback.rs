//! Answers a request by the failure policy, in place of a backend that cannot.

use super::memory::MemoryStore;
use crate::clock::{Clock, SECOND};
use crate::decision::{Decision, NEVER, Reason, Results};
use crate::error::Fate;
use crate::item::Item;
use crate::operation::Operation;
use crate::policy::FailurePolicy;

/// What answers in place of a backend that cannot.
pub(crate) trait Fallback: Sync {
    /// `fate` is that of the call that failed.
    fn answer(&self, operation: Operation, items: &[Item], fate: Fate) -> Results;

    fn counts_locally(&self) -> bool;
}

pub(super) struct ByPolicy<'a> {
    pub(super) policy: FailurePolicy,
    /// What the local policy counts in.
    pub(super) local: &'a MemoryStore,
}

impl Fallback for ByPolicy<'_> {
    fn answer(&self, operation: Operation, items: &[Item], _: Fate) -> Results {
        let mut results = if self.counts_locally() {
            self.local.0.apply(operation, items)
        } else {
            let now = self.local.clock().now().unix;
            items
                .iter()
                .map(|item| without_counting(self.policy, operation, item, now))
                .collect()
        };
        for (result, item) in results.iter_mut().zip(items) {
            result.degraded = item.needs_store(operation);
            // The key may have credits that only Redis knows of.
            if result.retry_after == NEVER && item.limit.takes_credits() {
                (result.reason, result.retry_after) = (Reason::Store, SECOND);
                result.reset_after = result.reset_after.max(SECOND);
            }
        }
        results
    }

    fn counts_locally(&self) -> bool {
        self.policy == FailurePolicy::Local
    }
}

/// Answers as the policy `allow` does, for a caller that wants only its refund kept.
pub(super) struct Allowing<'a>(pub(super) &'a Clock);

impl Fallback for Allowing<'_> {
    fn answer(&self, operation: Operation, items: &[Item], _: Fate) -> Results {
        let now = self.0.now().unix;
        let answer = |item| without_counting(FailurePolicy::Allow, operation, item, now);
        items.iter().map(answer).collect()
    }

    fn counts_locally(&self) -> bool {
        false
    }
}

fn without_counting(
    policy: FailurePolicy,
    operation: Operation,
    item: &Item,
    now: u64,
) -> Decision {
    let reason = if item.limit.is_concurrent() {
        Reason::Concurrent
    } else {
        Reason::Limit
    };
    let unused = Decision {
        reason,
        ..Decision::unused(item.limit.capacity(), now)
    };
    if !operation.can_be_denied() || item.params.cost == 0 {
        return unused;
    }
    if item.params.need > item.limit.most_at_once() {
        return Decision {
            reason,
            remaining: 0,
            ..Decision::never(unused.limit, now)
        };
    }
    if policy == FailurePolicy::Deny {
        let denial = Decision {
            allowed: false,
            reason: Reason::Store,
            remaining: 0,
            ..unused
        };
        return Decision {
            retry_after: SECOND,
            reset_after: SECOND,
            ..denial
        };
    }
    unused
}
