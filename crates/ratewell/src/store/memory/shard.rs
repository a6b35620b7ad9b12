//! What one lock guards: a table for each limit, grouped by the type of their state.

use super::accounts::Accounts;
use super::key::Hashing;
use super::ledger::Ledger;
use super::table::{Hashed, Size};
use super::tables::{Cursor, Family, Tables, Target};
#[cfg(feature = "redis")]
use crate::algorithm::Report;
use crate::algorithm::lockout::{self, Part};
use crate::algorithm::slots::{Change, Holders};
use crate::algorithm::{AnyMeter, Bucket, ChargeLog, FixedWindow, Offences, SlidingCounter, Step};
use crate::algorithm::{Level, Pause, SlidingSlices, Slots};
use crate::clock::{Clock, Time};
use crate::decision::Decision;
use crate::hold_op::HoldOp;
use crate::limit::Limit;
use crate::operation::Operation;
use crate::store::holds::Hold;

pub(super) struct Shard {
    buckets: Tables<Bucket>,
    windows: Tables<FixedWindow>,
    counters: Tables<SlidingCounter>,
    logs: Tables<ChargeLog>,
    slices: Tables<SlidingSlices>,
    pub(super) accounts: Accounts,
    offences: Tables<Offences>,
    pauses: Tables<Pause>,
    slots: Ledger<Holders>,
    holds: Ledger<Hold>,
    pub(super) size: Size,
    /// The steady time of the last work that was done under this lock.
    last_used: u64,
}

impl Shard {
    /// No one state counts as more than `most_extra_keys` further keys.
    pub(super) fn new(most_extra_keys: usize) -> Self {
        Self {
            buckets: Tables::new(most_extra_keys),
            windows: Tables::new(0),
            counters: Tables::new(0),
            logs: Tables::new(most_extra_keys),
            slices: Tables::new(most_extra_keys),
            accounts: Accounts::new(most_extra_keys),
            offences: Tables::new(0),
            pauses: Tables::new(0),
            slots: Ledger::new(),
            holds: Ledger::new(),
            size: Size::default(),
            last_used: 0,
        }
    }

    /// Notes the time of work under this lock. A shard must see its times in order, or a key would
    /// take an old time for a step of the clock.
    #[inline(always)]
    pub(super) fn use_at(&mut self, now: Time) -> Time {
        self.last_used = now.steady;
        now
    }

    /// A time that was read before the lock was taken serves, unless another thread has been here
    /// since. Then the clock is read again.
    #[inline(always)]
    pub(super) fn confirm_time(&mut self, early: Time, clock: &Clock) -> Time {
        let is_overtaken = early.steady < self.last_used;
        self.use_at(if is_overtaken { clock.now() } else { early })
    }

    #[inline(always)]
    pub(super) fn apply(
        &mut self,
        hashing: &Hashing,
        limit: &Limit,
        key: Hashed,
        now: Time,
        step: Step,
    ) -> Decision {
        if step.operation == Operation::Reset {
            self.pauses.apply(
                &Pause,
                Target {
                    hashing,
                    id: limit.0.table.id,
                    key,
                },
                now,
                step,
                &mut self.size,
            );
        }
        match limit.offences(step.operation) {
            None => self.apply_to_one_state(hashing, limit, key, now, step),
            Some(offences) => self.apply_with_lockout(hashing, limit, offences, key, now, step),
        }
    }

    #[inline(never)]
    fn apply_with_lockout(
        &mut self,
        hashing: &Hashing,
        limit: &Limit,
        offences: &Limit,
        key: Hashed,
        now: Time,
        step: Step,
    ) -> Decision {
        // Most keys have never offended, so try the usage alone. A denial changes nothing, so on a
        // first offence the step can safely run again below.
        if !self.offences.has(Target {
            hashing,
            id: offences.0.table.id,
            key,
        }) {
            let decision = self.apply_to_one_state(hashing, limit, key, now, step);
            if !lockout::is_offence(step, &decision) {
                return decision;
            }
        }
        lockout::apply(step, |part, step| match part {
            Part::Usage => self.apply_to_one_state(hashing, limit, key, now, step),
            Part::Offences => self.apply_to_one_state(hashing, offences, key, now, step),
        })
    }

    #[inline(always)]
    fn apply_to_one_state(
        &mut self,
        hashing: &Hashing,
        limit: &Limit,
        key: Hashed,
        now: Time,
        step: Step,
    ) -> Decision {
        let size = &mut self.size;
        let target = Target {
            hashing,
            id: limit.0.table.id,
            key,
        };
        match &limit.0.meter {
            AnyMeter::SlidingSlices(meter) => self.slices.apply(meter, target, now, step, size),
            AnyMeter::Bucket(meter) => self.buckets.apply(meter, target, now, step, size),
            AnyMeter::FixedWindow(meter) => self.windows.apply(meter, target, now, step, size),
            AnyMeter::SlidingCounter(meter) => self.counters.apply(meter, target, now, step, size),
            AnyMeter::ChargeLog(meter) => self.logs.apply(meter, target, now, step, size),
            AnyMeter::CalendarWindow(meter) => self.accounts.apply(meter, target, now, step, size),
            AnyMeter::Offences(meter) => self.offences.apply(meter, target, now, step, size),
            AnyMeter::Pause(meter) => self.pauses.apply(meter, target, now, step, size),
            AnyMeter::Slots(slots) => self.apply_to_slots(slots, target, now, step, HoldOp::None),
        }
    }

    #[inline(never)]
    pub(super) fn apply_to_slots(
        &mut self,
        slots: &Slots,
        target: Target,
        now: Time,
        step: Step,
        hold_op: HoldOp,
    ) -> Decision {
        let mut decision = Decision::unused(slots.count, now.unix);
        self.slots.update(
            target.hashing.id(target.id, target.key.key),
            &mut self.size,
            |holders, pressure| {
                let mut holders = holders.unwrap_or_default();
                decision = slots.decision(
                    step,
                    holders.apply(slots, Change::of(step, hold_op), now.steady),
                    now.unix,
                );
                (holders.len() > 0).then(|| (holders, pressure.after(&decision)))
            },
        );
        decision
    }

    pub(super) fn amend_bucket(
        &mut self,
        target: Target,
        now: Time,
        change: impl FnOnce(&mut Level),
    ) {
        self.buckets.amend(target, now, change, &mut self.size);
    }

    pub(super) fn hold(&self, id: u128) -> Option<Hold> {
        self.holds.get(id).copied()
    }

    pub(super) fn set_hold(&mut self, id: u128, hold: Option<Hold>) {
        self.holds
            .update(id, &mut self.size, |_, pressure| Some((hold?, pressure)));
    }

    /// Takes over the usage in a report that is `age` old, unless the key has more here already.
    #[cfg(feature = "redis")]
    pub(super) fn adopt(
        &mut self,
        hashing: &Hashing,
        limit: &Limit,
        key: Hashed,
        now: Time,
        report: &Report,
        age: u64,
    ) {
        let size = &mut self.size;
        let target = Target {
            hashing,
            id: limit.0.table.id,
            key,
        };
        match &limit.0.meter {
            AnyMeter::SlidingSlices(meter) => {
                self.slices.adopt(meter, target, now, report, age, size)
            }
            AnyMeter::Bucket(meter) => self.buckets.adopt(meter, target, now, report, age, size),
            AnyMeter::FixedWindow(meter) => {
                self.windows.adopt(meter, target, now, report, age, size)
            }
            AnyMeter::SlidingCounter(meter) => {
                self.counters.adopt(meter, target, now, report, age, size)
            }
            AnyMeter::ChargeLog(meter) => self.logs.adopt(meter, target, now, report, age, size),
            AnyMeter::CalendarWindow(meter) => self
                .accounts
                .evictable
                .adopt(meter, target, now, report, age, size),
            AnyMeter::Offences(meter) => self.offences.adopt(meter, target, now, report, age, size),
            AnyMeter::Pause(meter) => self.pauses.adopt(meter, target, now, report, age, size),
            AnyMeter::Slots(_) => {}
        }
    }

    fn families(&mut self) -> ([&mut dyn Family; 10], &mut Size) {
        let Self {
            buckets,
            windows,
            counters,
            logs,
            slices,
            accounts,
            offences,
            pauses,
            slots,
            holds,
            size,
            last_used: _,
        } = self;
        (
            [
                buckets,
                windows,
                counters,
                logs,
                slices,
                &mut accounts.evictable,
                offences,
                pauses,
                slots,
                holds,
            ],
            size,
        )
    }

    /// Looks at up to `budget` keys and drops those that are clear. Returns false once the cursor
    /// is at the end.
    pub(super) fn sweep(
        &mut self,
        hashing: &Hashing,
        cursor: &mut Cursor,
        budget: usize,
        now: Time,
    ) -> bool {
        let (mut families, size) = self.families();
        let Some(family) = families.get_mut(cursor.family) else {
            return false;
        };
        family.sweep(hashing, cursor, budget, now, size);
        true
    }

    /// Removes a key of the limit that holds the most, from a shard that is not empty. Returns true
    /// if it had usage.
    pub(super) fn evict(&mut self, hashing: &Hashing, now: Time) -> bool {
        self.evict_by(hashing, now, |size| size.keys)
    }

    /// Like `evict`, from the limit whose long states take the most memory.
    pub(super) fn evict_long(&mut self, hashing: &Hashing, now: Time) -> bool {
        self.evict_by(hashing, now, |size| size.extra_keys)
    }

    fn evict_by(&mut self, hashing: &Hashing, now: Time, measure: fn(Size) -> usize) -> bool {
        let (families, size) = self.families();
        let sized = families
            .into_iter()
            .map(|family| (family.find_largest(measure), family));
        sized
            .filter(|(largest, _)| *largest > 0)
            .max_by_key(|(largest, _)| *largest)
            .is_some_and(|(_, family)| family.evict_from_largest(hashing, now, size))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::clock::ManualClock;

    #[test]
    fn a_time_from_before_the_last_use_is_read_again() {
        let manual = ManualClock::new();
        let (clock, mut shard) = (Clock::Manual(manual.clone()), Shard::new(0));
        let held_up = clock.now();
        manual.advance(Duration::from_micros(5));
        let overtaking = clock.now();
        manual.advance(Duration::from_micros(5));

        assert_eq!(shard.confirm_time(overtaking, &clock).steady, 5);
        assert_eq!(shard.confirm_time(held_up, &clock).steady, 10);
        assert_eq!(shard.confirm_time(overtaking, &clock).steady, 10);
    }
}
