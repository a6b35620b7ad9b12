//! A bucket's level, and the plain operations on it.

use super::journal::Journal;
#[cfg(feature = "redis")]
use crate::algorithm::meter::Report;
use crate::algorithm::meter::{MAX_USED, Meter, Step, divide, divide_up, product};
use crate::clock::DAY;

/// A hundred years: the most debt that a bucket remembers.
const MAX_DEBT: u64 = 36_525 * DAY;

/// Levels are in drops, sized so that a tick drains a whole number of them: the rate's count in
/// thousandths.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Bucket {
    pub(super) tick: u64,
    pub(super) drain: u64,
    pub(super) drops_per_unit: u64,
    burst: u64,
    full: u128,
    pub(super) ceiling: u128,
    /// Whether every level up to `full` fits 64 bits, with room to add as much again.
    is_small: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Level {
    drops: u128,
    /// The tick at which the level was `drops`.
    pub(super) anchor: u64,
    /// When the bucket runs empty under the limit that wrote it. A later, slower limit cannot hold
    /// the key past this.
    clears_at: u64,
    /// The drain of the limit that wrote it, or 0 if it is empty.
    pub(super) drain: u64,
    /// Only reservations and booked turns start a journal. It lasts until the bucket is empty, or
    /// is written at another rate.
    pub(super) journal: Option<Box<Journal>>,
}

impl Level {
    pub(super) fn empty(anchor: u64) -> Self {
        Self {
            drops: 0,
            anchor,
            clears_at: 0,
            drain: 0,
            journal: None,
        }
    }
}

impl Bucket {
    /// A bucket that gains `thousandths` of a unit in each `period`. `None` if it would not refill
    /// in 100 years.
    pub(crate) fn new(thousandths: u64, period: u64, burst: u64, tick: u64) -> Option<Self> {
        // A rate of 0 has a burst of 0 and never drains anything; 1 keeps the divisions defined.
        let drain = thousandths.max(1);
        let drops_per_unit = 1_000 * (period / tick);
        let full = product(burst, drops_per_unit);
        let ceiling = product(MAX_DEBT / tick, drain);
        if full > ceiling {
            return None;
        }
        Some(Self {
            tick,
            drain,
            drops_per_unit,
            burst,
            full,
            ceiling,
            is_small: full < 1 << 62,
        })
    }

    fn with_drain(&self, drain: u64) -> Self {
        Self {
            drain,
            ceiling: product(MAX_DEBT / self.tick, drain),
            ..*self
        }
    }

    /// How long an empty token bucket, or a full leaky one, takes to offer its whole burst again.
    pub(crate) fn refill_time(&self) -> u64 {
        self.time_to_drain(self.full)
    }

    #[inline(always)]
    fn time_to_drain(&self, drops: u128) -> u64 {
        divide_up(drops, self.drain) * self.tick
    }

    /// The level at the last tick, and that tick's time. An empty bucket has no phase: its ticks
    /// count from now.
    #[inline(always)]
    pub(super) fn drained(&self, level: &Level, now: u64) -> (u128, u64) {
        let elapsed = now - level.anchor;
        let ticks = if self.tick == 1 {
            elapsed
        } else {
            elapsed / self.tick
        };
        match level
            .drops
            .min(self.ceiling)
            .saturating_sub(product(ticks, self.drain))
        {
            0 => (0, now),
            drops => (drops, level.anchor + ticks * self.tick),
        }
    }

    #[inline(always)]
    pub(super) fn fill(&self, level: &mut Level, drops: u128, anchor: u64) {
        level.drops = drops;
        level.anchor = anchor;
        level.clears_at = anchor + self.time_to_drain(drops);
        level.drain = self.drain;
        level.journal.take_if(|journal| journal.drain != self.drain);
    }

    /// The whole ticks in which a cost drains, and the drops left over.
    pub(super) fn time_of(&self, cost: u64) -> (u64, u64) {
        let most_ticks = MAX_DEBT / self.tick;
        let drops = product(cost, self.drops_per_unit).min(product(most_ticks + 1, self.drain));
        let ticks = divide(drops, self.drain);
        (ticks, (drops - product(ticks, self.drain)) as u64)
    }
}

impl Meter for Bucket {
    type State = Level;

    fn capacity(&self) -> u64 {
        self.burst
    }

    fn grain(&self) -> u64 {
        1
    }

    fn open(&self, now: u64) -> Level {
        Level::empty(now)
    }

    fn is_clear(&self, level: &Level, now: u64) -> bool {
        now >= level.clears_at
    }

    fn stamp(level: &Level) -> u64 {
        level.anchor
    }

    fn shift_back(level: &mut Level, by: u64) {
        level.anchor -= by;
        level.clears_at -= by;
        level.journal = None;
    }

    #[inline(always)]
    fn available(&self, level: &Level, now: u64) -> u64 {
        match self.drained(level, now) {
            (0, _) => self.burst,
            (drops, _) => divide(self.full.saturating_sub(drops), self.drops_per_unit),
        }
    }

    fn used(&self, level: &Level, now: u64) -> u64 {
        divide_up(
            self.drained(level, now)
                .0
                .min(product(MAX_USED, self.drops_per_unit)),
            self.drops_per_unit,
        )
    }

    #[inline(always)]
    fn wait_for(&self, level: &Level, now: u64, units: u64) -> u64 {
        let (drops, anchor) = self.drained(level, now);
        let excess = drops - product(self.burst - units, self.drops_per_unit);
        (anchor + self.time_to_drain(excess)).min(level.clears_at) - now
    }

    #[inline(always)]
    fn charge(&self, level: &mut Level, now: u64, step: Step) {
        // A reservation has the limit that it was made under. If the key's rate has changed since,
        // the old one must not drain what others have charged.
        let bucket = if step.is_correction && level.drain > 0 {
            self.with_drain(level.drain)
        } else {
            *self
        };
        let (drops, anchor) = bucket.drained(level, now);
        let drops = drops + product(step.cost, bucket.drops_per_unit);
        bucket.fill(level, drops.min(bucket.ceiling), anchor);
    }

    /// The same as the general steps, in 64 bits, for a state that is neither ahead of the clock
    /// nor in debt.
    #[inline(always)]
    fn quick_check(&self, level: &mut Level, now: u64, cost: u64) -> Option<(u64, u64)> {
        let (drops, anchor) = if now >= level.clears_at {
            (0, now)
        } else {
            (level.drops, level.anchor)
        };
        if !self.is_small || drops > self.full || anchor > now || cost > self.burst {
            return None;
        }
        let ticks = if self.tick == 1 {
            now - anchor
        } else {
            (now - anchor) / self.tick
        };
        let left = (drops as u64).saturating_sub(ticks.saturating_mul(self.drain));
        let drops = left + cost * self.drops_per_unit;
        let anchor = if left == 0 {
            now
        } else {
            anchor + ticks * self.tick
        };
        let room = (self.full as u64).checked_sub(drops)?;
        let clears_at = anchor + drops.div_ceil(self.drain) * self.tick;
        let has_cleared = now >= level.clears_at;
        level
            .journal
            .take_if(|journal| has_cleared || journal.drain != self.drain);
        level.drops = drops.into();
        level.anchor = anchor;
        level.clears_at = clears_at;
        level.drain = self.drain;
        Some((room / self.drops_per_unit, clears_at - now))
    }

    #[cfg(feature = "redis")]
    fn restore(&self, Report { decision, .. }: &Report, now: u64) -> Level {
        // The wait gives the level to within a tick's draining, and what remains gives it to within
        // a unit.
        let ticks = decision.reset_after.div_ceil(self.tick);
        let by_wait = product(ticks, self.drain);
        let by_remaining = product(
            self.burst.saturating_sub(decision.remaining),
            self.drops_per_unit,
        );
        let drops = if decision.used > self.burst {
            by_wait
        } else {
            by_wait.min(by_remaining)
        };
        let mut level = Level::empty(now);
        let anchor = (now + decision.reset_after).saturating_sub(ticks * self.tick);
        self.fill(&mut level, drops, anchor);
        level
    }

    fn refund(&self, level: &mut Level, now: u64, Step { cost, .. }: Step) {
        let (drops, anchor) = self.drained(level, now);
        match drops.saturating_sub(product(cost, self.drops_per_unit)) {
            0 => *level = Level::empty(now),
            drops => self.fill(level, drops, anchor),
        }
    }

    #[inline(always)]
    fn extra_keys(level: &Level) -> usize {
        level
            .journal
            .as_ref()
            .map_or(0, |journal| 1 + journal.slices.extra_keys())
    }
}

#[cfg(feature = "redis")]
impl crate::algorithm::meter::Scripted for Bucket {
    const KIND: u8 = 1;

    /// Levels pass 2^53, so Lua gets each as whole ticks of draining and the drops left over.
    fn arguments(&self, step: Step, _about: u64) -> crate::algorithm::meter::Arguments {
        let (cost, full) = (self.time_of(step.cost), self.time_of(self.burst));
        crate::algorithm::meter::padded([
            cost.0,
            cost.1,
            full.0,
            full.1,
            self.drain,
            self.tick,
            MAX_DEBT / self.tick,
            self.drops_per_unit / 1_000 * self.tick,
        ])
    }
}

#[cfg(feature = "redis")]
impl crate::algorithm::meter::Packed for Bucket {
    fn unpack(&self, [anchor, ticks, rest, drain]: [u64; 4]) -> Option<Level> {
        let readable = rest < drain && drain <= MAX_USED && ticks <= MAX_DEBT / self.tick;
        readable.then(|| Level {
            drops: product(ticks, drain) + u128::from(rest),
            anchor,
            clears_at: if ticks + rest == 0 {
                0
            } else {
                anchor + (ticks + rest.min(1)) * self.tick
            },
            drain,
            journal: None,
        })
    }
}
