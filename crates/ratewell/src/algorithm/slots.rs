//! The concurrent limit: a set of slots, each held by a reservation until it is settled or expires.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::meter::Step;
use crate::clock::SECOND;
use crate::decision::{Decision, Effect, NEVER, Reason};
use crate::hold_op::{HoldId, HoldOp};
use crate::operation::Operation;

/// Work can end at any moment, so a denial's wait is only a hint.
const LONGEST_HINT: u64 = SECOND;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Slots {
    pub(crate) count: u64,
}

/// What a step does to a key's slots.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Change {
    None,
    /// Takes one slot if `need` slots are free. A `need` of 0 takes it even past the limit.
    Take {
        hold: HoldId,
        ttl: u64,
        need: u64,
    },
    Renew {
        hold: HoldId,
        ttl: u64,
    },
    Free {
        hold: HoldId,
    },
    FreeAll,
}

impl Change {
    pub(crate) fn of(step: Step, hold_op: HoldOp) -> Self {
        match (step.operation, hold_op) {
            (Operation::Reset, _) => Self::FreeAll,
            _ if step.cost == 0 => Self::None,
            (Operation::Check, HoldOp::Reserve { hold, ttl }) => Self::Take { hold, ttl, need: 1 },
            (Operation::Record, HoldOp::Reserve { hold, ttl }) => Self::Take { hold, ttl, need: 0 },
            (Operation::Refund, HoldOp::Renew { hold, ttl }) => Self::Renew { hold, ttl },
            (Operation::Refund, HoldOp::Settle { hold, .. }) => Self::Free { hold },
            _ => Self::None,
        }
    }
}

/// A key's slots after a change.
#[derive(Clone, Copy)]
pub(crate) struct Occupancy {
    pub(crate) has_changed: bool,
    pub(crate) used: u64,
    /// The waits until the first slot expires, and the last. Only a denial needs the first.
    pub(crate) first_expiry: u64,
    pub(crate) last_expiry: u64,
}

impl Slots {
    pub(crate) fn decision(&self, step: Step, occupancy: Occupancy, at: u64) -> Decision {
        let Occupancy {
            has_changed,
            used,
            first_expiry,
            last_expiry,
        } = occupancy;
        let remaining = self.count.saturating_sub(used);
        let allowed = match step.operation {
            Operation::Check => has_changed || step.cost == 0,
            Operation::Peek => step.cost <= remaining,
            _ => true,
        };
        let retry_after = match allowed {
            true => 0,
            // A denial despite room means a check with no reservation, which can never pass.
            false if step.cost > self.count || step.cost <= remaining => NEVER,
            false => first_expiry.min(LONGEST_HINT),
        };
        let effect = if has_changed && step.operation == Operation::Refund {
            Effect::HoldFound
        } else {
            Effect::None
        };
        let unused = Decision::unused(self.count, at);
        Decision {
            allowed,
            reason: Reason::Concurrent,
            effect,
            used,
            remaining,
            retry_after,
            reset_after: last_expiry,
            ..unused
        }
    }
}

/// A key's slots in memory.
#[derive(Default)]
pub(crate) struct Holders {
    expiries: HashMap<HoldId, u64>,
    by_expiry: BTreeSet<(u64, HoldId)>,
}

impl Holders {
    pub(crate) fn len(&self) -> usize {
        self.expiries.len()
    }

    pub(crate) fn last_expiry(&self) -> u64 {
        self.by_expiry.last().map_or(0, |(expiry, _)| *expiry)
    }

    pub(crate) fn apply(&mut self, slots: &Slots, change: Change, now: u64) -> Occupancy {
        while let Some(&(expiry, hold)) = self.by_expiry.first()
            && expiry <= now
        {
            self.free(hold);
        }
        let has_changed = match change {
            Change::None => false,
            Change::Take { hold, ttl, need } => {
                (need == 0 || self.len() as u64 + need <= slots.count) && self.take(hold, now + ttl)
            }
            Change::Renew { hold, ttl } => self.free(hold) && self.take(hold, now + ttl),
            Change::Free { hold } => self.free(hold),
            Change::FreeAll => std::mem::take(self).len() > 0,
        };
        Occupancy {
            has_changed,
            used: self.len() as u64,
            first_expiry: self.by_expiry.first().map_or(0, |(expiry, _)| expiry - now),
            last_expiry: self.last_expiry().saturating_sub(now),
        }
    }

    fn take(&mut self, hold: HoldId, expiry: u64) -> bool {
        self.free(hold);
        self.expiries.insert(hold, expiry);
        self.by_expiry.insert((expiry, hold))
    }

    fn free(&mut self, hold: HoldId) -> bool {
        self.expiries
            .remove(&hold)
            .is_some_and(|expiry| self.by_expiry.remove(&(expiry, hold)))
    }
}
