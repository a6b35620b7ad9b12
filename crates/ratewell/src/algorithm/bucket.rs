//! The token bucket and the leaky bucket. Both hold a level of usage that falls by a fixed amount
//! each tick. They differ only in the tick: one period for the token bucket, one microsecond for
//! the leaky one.

#[cfg(feature = "redis")]
use super::meter::Report;
use super::meter::{MAX_USED, Meter, Step, divide, divide_up, product};
use crate::clock::DAY;

/// A hundred years: the most debt that a bucket remembers.
const MAX_DEBT: u64 = 36_525 * DAY;

/// Levels are in drops, sized so that a tick drains a whole number of them: the rate's count in
/// thousandths.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Bucket {
    tick: u64,
    drain: u64,
    drops_per_unit: u64,
    burst: u64,
    full: u128,
    ceiling: u128,
    /// Whether every level up to `full` fits 64 bits, with room to add as much again.
    is_small: bool,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Level {
    drops: u128,
    /// The tick at which the level was `drops`.
    anchor: u64,
    /// When the bucket runs empty under the limit that wrote it. A later, slower limit cannot hold
    /// the key past this.
    clears_at: u64,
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

    /// How long an empty token bucket, or a full leaky one, takes to offer its whole burst again.
    #[cfg(feature = "tower")]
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
    fn drained(&self, level: &Level, now: u64) -> (u128, u64) {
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
    fn level(&self, drops: u128, anchor: u64) -> Level {
        Level {
            drops,
            anchor,
            clears_at: anchor + self.time_to_drain(drops),
        }
    }
}

/// A level at some past moment, in a form that says how much of it has yet to drain.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Mark {
    /// The time at which only `rest` drops of the level are left.
    pub(crate) drained_at: u64,
    pub(crate) rest: u64,
}

/// What reservations and waiters do to a level that a step has just brought up to date. The Lua
/// twins are in `lua/holds.lua` and `lua/bookings.lua`.
impl Bucket {
    pub(crate) fn mark(&self, level: &Level) -> Mark {
        let drops = level.drops.min(self.ceiling);
        let ticks = divide(drops, self.drain);
        Mark {
            drained_at: level.anchor + ticks * self.tick,
            rest: (drops - product(ticks, self.drain)) as u64,
        }
    }

    /// Refunds no more than what is left of the marked level. The rest of the bucket is newer
    /// charges.
    pub(crate) fn give_back(&self, level: &mut Level, now: u64, units: u64, mark: Mark) {
        if now < mark.drained_at + self.tick {
            let ticks = mark.drained_at.saturating_sub(now).div_ceil(self.tick);
            let left = product(ticks, self.drain) + u128::from(mark.rest);
            self.take_out(level, now, left.min(product(units, self.drops_per_unit)));
        }
    }

    /// Makes a leaky bucket's newest charge count from a later `turn`. Returns the padding: the
    /// microseconds of draining that this added.
    pub(crate) fn postpone(&self, level: &mut Level, cost: u64, turn: u64) -> u64 {
        let wanted = product(turn.saturating_sub(level.anchor), self.drain)
            + product(cost, self.drops_per_unit);
        let padding = divide_up(wanted.saturating_sub(level.drops), self.drain);
        *level = self.level(
            (level.drops + product(padding, self.drain)).min(self.ceiling),
            level.anchor,
        );
        padding
    }

    /// Undoes a charge and its postponement, if the leaky bucket is still to be empty at `until`,
    /// as it was just after them. Otherwise a later booking depends on both. Another limit may have
    /// postponed that booking's turn, and then even a partial refund would let a newcomer go too
    /// close to it.
    pub(crate) fn unbook(&self, level: &mut Level, now: u64, cost: u64, until: u64, padding: u64) {
        if level.clears_at == until {
            self.take_out(
                level,
                now,
                product(cost, self.drops_per_unit) + product(padding, self.drain),
            );
        }
    }

    /// The whole ticks in which a cost drains, and the drops left over.
    #[cfg(feature = "redis")]
    fn time_of(&self, cost: u64) -> (u64, u64) {
        let drops = product(cost, self.drops_per_unit).min(self.ceiling + 1);
        (
            divide(drops, self.drain),
            (drops % u128::from(self.drain)) as u64,
        )
    }

    fn take_out(&self, level: &mut Level, now: u64, taken: u128) {
        if taken == 0 || self.is_clear(level, now) {
            return;
        }
        let now = now.max(level.anchor);
        let (drops, anchor) = self.drained(level, now);
        *level = match drops.saturating_sub(taken) {
            0 => self.open(now),
            drops => self.level(drops, anchor),
        };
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
        Level {
            drops: 0,
            anchor: now,
            clears_at: 0,
        }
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
    fn charge(&self, level: &mut Level, now: u64, cost: u64) {
        let (drops, anchor) = self.drained(level, now);
        *level = self.level(
            (drops + product(cost, self.drops_per_unit)).min(self.ceiling),
            anchor,
        );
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
        *level = Level {
            drops: drops.into(),
            anchor,
            clears_at,
        };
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
        self.level(
            drops,
            (now + decision.reset_after).saturating_sub(ticks * self.tick),
        )
    }

    fn refund(&self, level: &mut Level, now: u64, Step { cost, .. }: Step) {
        self.take_out(level, now, product(cost, self.drops_per_unit));
    }
}

#[cfg(feature = "redis")]
impl super::meter::Scripted for Bucket {
    const KIND: u8 = 1;

    /// Levels pass 2^53, so Lua gets each as whole ticks of draining and the drops left over.
    fn arguments(&self, step: Step, _about: u64) -> [u64; 7] {
        let (cost, full) = (self.time_of(step.cost), self.time_of(self.burst));
        [
            cost.0,
            cost.1,
            full.0,
            full.1,
            self.drain,
            self.tick,
            MAX_DEBT / self.tick,
        ]
    }
}

#[cfg(feature = "redis")]
impl super::meter::Packed for Bucket {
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
        })
    }
}
