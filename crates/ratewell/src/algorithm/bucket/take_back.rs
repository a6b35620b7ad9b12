//! Taking a charge back out of a bucket. The Lua twin is `lua/journal.lua`.
//!
//! A level does not say whose charges it holds. If a charge has drained already, or a later turn
//! was booked behind it, to subtract it would cancel someone else's. So a bucket that has
//! reservations or booked turns keeps a journal of its recent charges. To take one back, it strikes
//! that charge from the journal and replays the rest.
//!
//! Plain operations leave the journal alone, and so stay quick. The next use of the journal sees
//! how far they moved the level.

use super::journal::{Journal, Mark};
use super::level::{Bucket, Level};
use crate::algorithm::meter::{MAX_USED, divide, divide_up, product};
use crate::algorithm::slices::{Slice, Slices};

/// The journal covers the time that a full bucket takes to drain, in this many slices.
const SLICES: u64 = 60;

/// Later than any level lasts, and still exact in Lua's doubles.
const LATEST: u64 = 8_500_000_000_000_000;

/// So many whole ticks of draining, and the drops left over.
type Amount = (u64, u64);

/// A level that is given to these methods has just been brought up to date by a step.
impl Bucket {
    /// The length of a slice of the journal.
    pub(crate) fn journal_grain(&self) -> u64 {
        (self.refill_time() / SLICES).max(1)
    }

    /// Enters the newest charge in the journal. With a `delay`, which is only for a leaky bucket,
    /// the charge counts from that much later. Returns the time of the last tick.
    pub(crate) fn note_charge(&self, level: &mut Level, now: u64, units: u64, delay: u64) -> u64 {
        let now = now.max(level.anchor);
        let (anchor, mark) = self.mark(level, now);
        let before = self
            .minus(mark, self.time_of(units))
            .max(Mark::empty_at(anchor));
        let mut journal = self.journal(level, now, anchor, before);
        let time = now + delay;
        journal.slices.add(time, units, self.journal_grain());
        let mark = mark.max(self.after(before, Slice { time, units }, anchor));
        self.store(level, anchor, mark, journal);
        anchor
    }

    /// The level that a charge at this tick would have made in an empty bucket.
    pub(crate) fn mark_alone(&self, tick: u64, units: u64) -> Mark {
        self.plus(Mark::empty_at(tick), self.time_of(units))
    }

    /// Takes back `units` of the charge that counts from `charged_at`. `alone` is that charge's
    /// [`mark_alone`](Self::mark_alone).
    pub(crate) fn take_back(
        &self,
        level: &mut Level,
        now: u64,
        units: u64,
        charged_at: u64,
        alone: Mark,
    ) {
        // Another rate has written the level since, so what is left of this charge is unknown.
        if level.drain != self.drain {
            return;
        }
        let now = now.max(level.anchor);
        let (anchor, mark) = self.mark(level, now);
        let mut journal = self.journal(level, now, anchor, mark);
        let is_listed = charged_at >= journal.since;
        if is_listed {
            journal.slices.take(charged_at, units, self.journal_grain());
        }
        let charges = journal.slices.0.iter();
        let replayed = charges.fold(journal.base, |sum, slice| self.after(sum, *slice, anchor));
        let mut lowest = mark.min(replayed);

        // A replay can be too high, since it moves each charge to its slice's last. But what would
        // be left of this charge in an empty bucket is surely here, unless a turn rests on it.
        // If the journal began later, another rate may have drained it faster.
        let has_booked_turn = journal.slices.newest_time().is_some_and(|time| time > now);
        if is_listed && !has_booked_turn && alone.drained_at >= anchor {
            let left = self.between(Mark::empty_at(anchor), alone);
            lowest = lowest.min(self.minus(mark, left.min(self.time_of(units))));
        }
        self.store(level, anchor, lowest, journal);
    }

    /// Takes the level's journal and brings it up to `mark`, or starts a new one.
    fn journal(&self, level: &mut Level, now: u64, anchor: u64, mark: Mark) -> Box<Journal> {
        // Once the level that it last saw has drained, so have all of its charges.
        let is_of_use = |it: &Journal| it.drain == self.drain && it.seen.drained_at >= anchor;
        let Some(mut journal) = level.journal.take().filter(|it| is_of_use(it)) else {
            return Box::new(Journal {
                drain: self.drain,
                since: now,
                base: mark,
                seen: mark,
                slices: Slices::default(),
            });
        };
        let grain = self.journal_grain();
        if mark > journal.seen {
            // Plain charges came at unknown times, so they count from the latest.
            let units = self.units_in(self.between(journal.seen, mark));
            if units > 0 {
                journal.slices.add(now, units, grain);
            }
        } else {
            journal.base = self.minus(journal.base, self.between(mark, journal.seen));
        }
        let is_old = |slice: &Slice| slice.time + SLICES * grain <= now;
        let old_count = journal.slices.0.partition_point(is_old);
        for slice in &journal.slices.0[..old_count] {
            journal.base = self.after(journal.base, *slice, anchor);
            journal.since = slice.time + 1;
        }
        journal.slices.forget(old_count);
        journal
    }

    /// The time of the last tick, and the level.
    fn mark(&self, level: &Level, now: u64) -> (u64, Mark) {
        let (drops, anchor) = self.drained(level, now);
        let ticks = divide(drops, self.drain);
        let mark = Mark {
            drained_at: anchor + ticks * self.tick,
            rest: (drops - product(ticks, self.drain)) as u64,
        };
        (anchor, mark)
    }

    fn store(&self, level: &mut Level, anchor: u64, mark: Mark, mut journal: Box<Journal>) {
        if mark <= Mark::empty_at(anchor) {
            *level = Level::empty(anchor);
            return;
        }
        let drops = self.drops_in(self.between(Mark::empty_at(anchor), mark));
        self.fill(level, drops.min(self.ceiling), anchor);
        journal.seen = mark;
        level.journal = Some(journal);
    }

    /// The level after a further charge. `anchor` is the time of any tick.
    fn after(&self, mark: Mark, Slice { time, units }: Slice, anchor: u64) -> Mark {
        let since_tick = (time as i64 - anchor as i64).rem_euclid(self.tick as i64);
        let emptied = Mark::empty_at(time.saturating_sub(since_tick as u64));
        self.plus(mark.max(emptied), self.time_of(units))
    }

    fn plus(&self, mark: Mark, (ticks, rest): Amount) -> Mark {
        let rest = mark.rest + rest;
        let ticks = ticks + rest / self.drain;
        Mark {
            drained_at: (mark.drained_at + ticks * self.tick).min(LATEST),
            rest: rest % self.drain,
        }
    }

    fn minus(&self, mark: Mark, (ticks, rest): Amount) -> Mark {
        let borrowed = u64::from(rest > mark.rest);
        match mark.drained_at.checked_sub((ticks + borrowed) * self.tick) {
            Some(drained_at) => Mark {
                drained_at,
                rest: mark.rest + borrowed * self.drain - rest,
            },
            None => Mark::default(),
        }
    }

    /// How far `high` is above `low`.
    fn between(&self, low: Mark, high: Mark) -> Amount {
        let ticks = (high.drained_at - low.drained_at) / self.tick;
        let borrowed = u64::from(low.rest > high.rest);
        match ticks.checked_sub(borrowed) {
            Some(ticks) => (ticks, high.rest + borrowed * self.drain - low.rest),
            None => (0, 0),
        }
    }

    fn drops_in(&self, (ticks, rest): Amount) -> u128 {
        product(ticks, self.drain) + u128::from(rest)
    }

    /// The units in an amount, rounded up.
    fn units_in(&self, amount: Amount) -> u64 {
        let most = product(MAX_USED, self.drops_per_unit);
        divide_up(self.drops_in(amount).min(most), self.drops_per_unit)
    }
}
