//! What this process has granted, recorded, refunded and settled, and Redis has yet to hear of.
//! This module only keeps it. `catching_up` writes it back.

mod account;
mod shard;
mod tally;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use parking_lot::Mutex;
use tokio::sync::mpsc;

use self::account::Event;
pub(crate) use self::account::{Held, Owed};
pub(crate) use self::shard::Entry;
use self::shard::{Shard, is_lasting};
use self::tally::Charge;
pub(crate) use self::tally::drained;
use super::owned_item::KeyPlace;
use crate::algorithm::AnyMeter;
use crate::clock::Clock;
use crate::decision::Decision;
use crate::error::Fate;
use crate::hold_op::HoldOp;
use crate::item::{AnyItem, Params};
use crate::limit::Limit;
use crate::operation::Operation;

/// Past this many entries, those of rates make way for those of quotas and lock-outs.
pub(crate) const MAX_ENTRIES: usize = 2_000_000;

/// The most entries in one write-back. Each has up to two keys, and a script call has room for 255.
pub(crate) const ENTRIES_A_CALL: usize = 120;

pub(crate) struct Backlog {
    shards: Box<[Mutex<Shard>]>,
    pub(crate) clock: Clock,
    max_entries: usize,
    /// Gets the number of each shard that has work and nothing that drains it.
    to_drain: mpsc::UnboundedSender<u16>,
    /// The shards that are not empty.
    busy_shards: AtomicUsize,
    entries: AtomicUsize,
    holds: AtomicUsize,
    dropped: AtomicU64,
    /// The log has said that the backlog is full, since it was last empty.
    has_warned: AtomicBool,
}

/// While this lives, nothing is written back to its shard.
pub(crate) struct Hindrance {
    backlog: Arc<Backlog>,
    shard: u16,
}

impl Drop for Hindrance {
    fn drop(&mut self) {
        self.backlog
            .change(self.shard, |shard| shard.lost_calls -= 1);
    }
}

impl Backlog {
    /// Also gives the numbers of the shards that need draining, as they come to.
    pub(crate) fn new(
        shards: usize,
        clock: Clock,
        max_entries: usize,
    ) -> (Arc<Self>, mpsc::UnboundedReceiver<u16>) {
        let (to_drain, wanted) = mpsc::unbounded_channel();
        let backlog = Self {
            shards: (0..shards).map(|_| Mutex::default()).collect(),
            clock,
            max_entries,
            to_drain,
            busy_shards: AtomicUsize::new(0),
            entries: AtomicUsize::new(0),
            holds: AtomicUsize::new(0),
            dropped: AtomicU64::new(0),
            has_warned: AtomicBool::new(false),
        };
        (Arc::new(backlog), wanted)
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.busy_shards.load(SeqCst) == 0
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.load(Relaxed)
    }

    pub(crate) fn shards(&self) -> u16 {
        self.shards.len() as u16
    }

    /// A number that grows whenever something is added to the shard.
    pub(crate) fn changes_unless_empty(&self, shard: u16) -> Option<u64> {
        let shard = self.shards[usize::from(shard)].lock();
        (shard.owed() > 0).then_some(shard.changes)
    }

    /// Notes whether the shard has a file in the spool.
    pub(crate) fn set_saved(&self, shard: u16, is_saved: bool) {
        self.change(shard, |shard| shard.is_saved = is_saved);
    }

    /// A copy of the shard's entries that are not on their way.
    pub(crate) fn entries_of(&self, shard: u16) -> Vec<Entry> {
        self.shards[usize::from(shard)].lock().entries()
    }

    pub(crate) fn hold_count(&self) -> usize {
        self.holds.load(Relaxed)
    }

    pub(crate) fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    /// Every change to a shard goes through here, which keeps the totals.
    fn change<T>(&self, number: u16, change: impl FnOnce(&mut Shard) -> T) -> T {
        let mut shard = self.shards[usize::from(number)].lock();
        let (before, entries_before, was_empty) = (shard.size, shard.len(), shard.is_empty());
        let outcome = change(&mut shard);
        // The differences wrap, and so can be negative.
        let busy = usize::from(was_empty).wrapping_sub(shard.is_empty().into());
        self.entries
            .fetch_add(shard.len().wrapping_sub(entries_before), Relaxed);
        self.holds
            .fetch_add(shard.size.holds.wrapping_sub(before.holds), Relaxed);
        if self.busy_shards.fetch_add(busy, SeqCst) == 0 {
            self.has_warned.store(false, Relaxed);
        }
        if !shard.is_empty() && !shard.is_draining {
            shard.is_draining = true;
            let _unless_the_runtime_is_gone = self.to_drain.send(number);
        }
        outcome
    }

    fn add(&self, limit: &Limit, place: &KeyPlace, event: Event) {
        let has_room = self.len() < self.max_entries
            || self.change(place.shard, |shard| {
                shard.has_entry_for(limit, &place.ending, &event)
            })
            || is_lasting(limit) && self.drop_a_rate(place.shard);
        if !has_room {
            return self.count_dropped(1);
        }
        let now = self.clock.now().unix;
        self.change(place.shard, |shard| {
            shard.apply(limit, &place.ending, event, now)
        });
    }

    fn drop_a_rate(&self, first_shard: u16) -> bool {
        let in_turn = (first_shard..self.shards()).chain(0..first_shard);
        let dropped = in_turn
            .map(|number| self.change(number, Shard::drop_a_rate))
            .find(|entries| *entries > 0);
        dropped
            .inspect(|entries| self.count_dropped(*entries))
            .is_some()
    }

    fn count_dropped(&self, entries: usize) {
        self.dropped.fetch_add(entries as u64, Relaxed);
        if !self.has_warned.swap(true, Relaxed) {
            tracing::error!(
                entries = self.max_entries,
                "the backlog for Redis is full, so usage is being dropped, that of rates first"
            );
        }
    }

    /// Keeps a charge that Redis made or undid for nobody, so that it is reversed.
    pub(crate) fn keep_correction(&self, limit: &Limit, place: &KeyPlace, at: u64, units: i64) {
        self.add(limit, place, Event::Charged(Charge::at(at, units)));
    }

    /// Keeps a lock-out that began with this decision.
    pub(crate) fn keep_lockout(&self, limit: &Limit, place: &KeyPlace, decision: &Decision) {
        if let Some(offences) = limit.offences(Operation::Check) {
            let lockout = Charge {
                last_at: decision.at + decision.locked_for,
                ..Charge::at(decision.at, 1)
            };
            self.add(offences, place, Event::Charged(lockout));
        }
    }

    /// Keeps a check that was granted, a record or a refund. It counts from the time `at`, and
    /// `fate` is that of the call which should have told Redis.
    pub(crate) fn keep(
        &self,
        operation: Operation,
        item: &impl AnyItem,
        place: &KeyPlace,
        at: u64,
        fate: Fate,
    ) {
        let (limit, params) = (item.limit(), item.params());
        let (cost, is_quota) = (params.cost, limit.calendar().is_some());
        let event = match (params.hold_op, operation) {
            (HoldOp::Reserve { hold, ttl }, _) => {
                let open = Held::Open {
                    estimate: cost,
                    at,
                    expires: at + ttl,
                    may_be_in_redis: fate != Fate::NotRun,
                };
                Event::Hold(hold, open)
            }
            (HoldOp::Settle { .. }, _) => {
                self.keep_settlement(item, place, false);
                return;
            }
            (HoldOp::Renew { .. }, _) => return,
            (_, Operation::Record) if cost > 1 && matches!(limit.0.meter, AnyMeter::Pause(_)) => {
                Event::Charged(Charge {
                    last_at: at + cost - 1,
                    ..Charge::at(at, 1)
                })
            }
            _ if cost == 0 || matches!(limit.0.meter, AnyMeter::Pause(_) | AnyMeter::Slots(_)) => {
                return;
            }
            // Redis may have this already, and it must not count twice.
            _ if fate == Fate::Unknown || fate == Fate::Traced && !is_quota => return,
            (HoldOp::Unbook { turn }, _) => Event::Charged(Charge::at(turn, -(cost as i64))),
            (_, Operation::Refund) => match params.charged_at {
                Some(charged_at) => Event::Charged(Charge::at(charged_at, -(cost as i64))),
                None => Event::RefundedNewest(cost),
            },
            _ => Event::Charged(Charge::at(at, cost as i64)),
        };
        self.add(limit, place, event);
    }

    /// Keeps the settlement of an item, or undoes its reserve. Returns false if the item is known
    /// to be settled already.
    pub(crate) fn keep_settlement(
        &self,
        item: &impl AnyItem,
        place: &KeyPlace,
        is_by_policy: bool,
    ) -> bool {
        let Params { cost, hold_op, .. } = *item.params();
        let (hold, actual) = match hold_op {
            HoldOp::Settle { hold, actual } => (hold, actual),
            HoldOp::Reserve { hold, .. } => (hold, 0),
            _ => return false,
        };
        let is_first = !matches!(self.held(item, place), Some(Held::Settled { .. }));
        let settled = Held::Settled {
            estimate: cost,
            actual,
            at: self.clock.now().unix,
            is_by_policy,
        };
        self.add(item.limit(), place, Event::Hold(hold, settled));
        is_first
    }

    fn held(&self, item: &impl AnyItem, place: &KeyPlace) -> Option<Held> {
        let hold = item.params().hold_op.hold()?;
        self.shards[usize::from(place.shard)]
            .lock()
            .held(item.limit(), &place.ending, hold)
    }

    /// Settles or renews a reservation that is still only here, and says whether that worked.
    /// Returns `None` if it is not here.
    pub(crate) fn follow_up_if_open(&self, item: &impl AnyItem, place: &KeyPlace) -> Option<bool> {
        let Held::Open { expires, .. } = self.held(item, place)? else {
            return None;
        };
        let HoldOp::Renew { hold, ttl } = item.params().hold_op else {
            return Some(self.keep_settlement(item, place, true));
        };
        let now = self.clock.now().unix;
        if now < expires {
            let expires = now + ttl;
            self.add(item.limit(), place, Event::Renewed { hold, expires });
        }
        Some(now < expires)
    }

    /// Holds the shard's write-backs up, until the outcome of a call that got no reply is known.
    pub(crate) fn hinder(self: &Arc<Self>, shard: u16) -> Hindrance {
        self.change(shard, |shard| {
            shard.lost_calls += 1;
            shard.changes += 1;
        });
        Hindrance {
            backlog: self.clone(),
            shard,
        }
    }

    /// Asks for a key to be written back next. Returns false if Redis has all of its usage.
    pub(crate) fn hurry(&self, place: &KeyPlace) -> bool {
        let mut shard = self.shards[usize::from(place.shard)].lock();
        let is_behind = shard.is_behind(&place.ending);
        if is_behind {
            shard.hurry(&place.ending, ENTRIES_A_CALL);
        }
        is_behind
    }

    pub(crate) fn has_urgent_keys(&self, shard: u16) -> bool {
        self.shards[usize::from(shard)].lock().has_urgent_keys()
    }

    /// Takes the entries of one write-back: those of urgent keys, and others only `with_others`.
    /// They still count until they are [confirmed](Self::confirm).
    pub(crate) fn take(&self, shard: u16, with_others: bool) -> Vec<Entry> {
        self.change(shard, |shard| match shard.lost_calls {
            0 => shard.take(ENTRIES_A_CALL, with_others),
            _ => Vec::new(),
        })
    }

    pub(crate) fn confirm(&self, shard: u16) {
        self.change(shard, Shard::confirm);
    }

    pub(crate) fn forget_run_out(&self, shard: u16) {
        let now = self.clock.now().unix;
        self.change(shard, |shard| shard.forget_run_out(now));
    }

    /// Ends the draining of a shard, if it is empty.
    pub(crate) fn stop_draining(&self, shard: u16) -> bool {
        self.change(shard, |shard| {
            shard.is_draining = !shard.is_empty();
            shard.is_empty()
        })
    }
}
