//! All that Redis has yet to hear about one limit and key.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::tally::{Charge, Tally};
use crate::hold_op::HoldId;
use crate::limit::Limit;
use crate::store::holds::GRACE;

/// What happened to a key while Redis could not be told. Times are Unix microseconds.
#[derive(Clone, Copy)]
pub(super) enum Event {
    Charged(Charge),
    RefundedNewest(u64),
    Hold(HoldId, Held),
    Renewed { hold: HoldId, expires: u64 },
}

/// One limit of a reservation.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Held {
    /// The failure policy granted it, and it is not settled yet.
    Open {
        estimate: u64,
        at: u64,
        expires: u64,
        /// The call that the policy stood in for may have reserved it in Redis too.
        may_be_in_redis: bool,
    },
    Settled {
        estimate: u64,
        actual: u64,
        at: u64,
        /// A failure policy granted it, perhaps in a process that has not caught up yet.
        is_by_policy: bool,
    },
}

/// One thing to write back.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Owed {
    Charge(Charge),
    Hold(HoldId, Held),
}

pub(super) struct Account {
    /// The newest of the limits that share this usage.
    pub(super) limit: Limit,
    /// The end of the key's name in Redis.
    pub(super) ending: Box<[u8]>,
    tally: Tally,
    /// Most accounts have no holds, so the map is boxed to keep them small.
    #[allow(clippy::box_collection)]
    holds: Option<Box<BTreeMap<HoldId, Held>>>,
}

impl Account {
    pub(super) fn new(limit: &Limit, ending: &[u8]) -> Self {
        Self {
            limit: limit.clone(),
            ending: ending.into(),
            tally: Tally::default(),
            holds: None,
        }
    }

    pub(super) fn hold_count(&self) -> usize {
        self.holds.as_ref().map_or(0, |holds| holds.len())
    }

    pub(super) fn len(&self) -> usize {
        self.tally.0.len() + self.hold_count()
    }

    pub(super) fn held(&self, hold: &HoldId) -> Option<Held> {
        self.holds.as_ref()?.get(hold).copied()
    }

    pub(super) fn apply(&mut self, event: Event, now: u64) {
        match event {
            Event::Charged(charge) => self.tally.add(&self.limit, charge, now),
            Event::RefundedNewest(units) => {
                self.tally.refund_newest(&self.limit, units as i64, now)
            }
            Event::Hold(hold, new) => {
                let old = self.holds.get_or_insert_default().remove(&hold);
                if let Some(held) = self.combine(old, new, now) {
                    self.holds.get_or_insert_default().insert(hold, held);
                }
            }
            Event::Renewed {
                hold,
                expires: later,
            } => {
                let held = self.holds.as_mut().and_then(|holds| holds.get_mut(&hold));
                if let Some(Held::Open { expires, .. }) = held {
                    *expires = later;
                }
            }
        }
    }

    /// What is left to say of a hold, after one more event.
    fn combine(&mut self, old: Option<Held>, mut new: Held, now: u64) -> Option<Held> {
        match (old, &mut new) {
            // The older event undoes a reserve that got no reply.
            (
                Some(_),
                Held::Open {
                    may_be_in_redis, ..
                },
            ) => *may_be_in_redis = true,
            // Redis need never hear of a reservation that began and ended without it.
            (
                Some(Held::Open {
                    estimate,
                    at,
                    may_be_in_redis,
                    ..
                }),
                Held::Settled {
                    actual,
                    is_by_policy,
                    ..
                },
            ) => {
                self.charge(at, estimate.min(*actual), now);
                // A quota's excess belongs to the window of its estimate.
                let excess_at = if self.limit.quota().is_some() {
                    at
                } else {
                    now
                };
                self.charge(excess_at, actual.saturating_sub(estimate), now);
                (*actual, *is_by_policy) = (0, false);
                return may_be_in_redis.then_some(new);
            }
            // Only the first settlement counts.
            (Some(first), _) => return Some(first),
            (None, _) => {}
        }
        Some(new)
    }

    fn charge(&mut self, at: u64, units: u64, now: u64) {
        if !self.limit.is_concurrent() {
            self.tally
                .add(&self.limit, Charge::at(at, units as i64), now);
        }
    }

    /// Drops what no longer counts. A reservation that is too old to settle stands at its estimate.
    pub(super) fn forget_run_out(&mut self, now: u64) {
        self.tally.forget_run_out(&self.limit, now);
        let Some(mut holds) = self.holds.take() else {
            return;
        };
        holds.retain(|_, held| match *held {
            Held::Open {
                estimate,
                at,
                expires,
                may_be_in_redis: false,
            } if expires + GRACE <= now => {
                self.charge(at, estimate, now);
                false
            }
            _ => true,
        });
        self.holds = Some(holds);
    }

    pub(super) fn owed(&self) -> impl Iterator<Item = Owed> {
        let holds = self.holds.iter().flat_map(|holds| holds.iter());
        let charges = self.tally.0.iter().copied().map(Owed::Charge);
        charges.chain(holds.map(|(hold, held)| Owed::Hold(*hold, *held)))
    }

    /// Takes out up to `most` things to write back.
    pub(super) fn take(&mut self, most: usize) -> Vec<Owed> {
        let charges = self.tally.0.drain(..most.min(self.tally.0.len()));
        let mut taken: Vec<_> = charges.map(Owed::Charge).collect();
        while taken.len() < most
            && let Some((hold, held)) = self.holds.as_mut().and_then(|holds| holds.pop_first())
        {
            taken.push(Owed::Hold(hold, held));
        }
        taken
    }
}
