//! The sliding counter: this window's count, plus the share of the last one that the past period
//! still covers.

#[cfg(feature = "redis")]
use super::meter::Report;
use super::meter::{MAX_USED, Meter, Step, divide, divide_up, product};

#[derive(Debug, Clone, Copy)]
pub(crate) struct SlidingCounter {
    count: u64,
    period: u64,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Counts {
    written_at: u64,
    /// The start of the window that `current` counts.
    start: u64,
    previous: u64,
    current: u64,
}

impl SlidingCounter {
    pub(crate) fn new(count: u64, period: u64) -> Self {
        Self { count, period }
    }

    /// The counts as they stand in the window of `now`, which is theirs or the next.
    #[inline(always)]
    fn rolled(&self, counts: &Counts, now: u64) -> Counts {
        if now < counts.start + self.period {
            Counts {
                written_at: now,
                ..*counts
            }
        } else {
            Counts {
                written_at: now,
                start: counts.start + self.period,
                previous: counts.current,
                current: 0,
            }
        }
    }
}

impl Meter for SlidingCounter {
    type State = Counts;

    fn capacity(&self) -> u64 {
        self.count
    }

    fn grain(&self) -> u64 {
        self.period
    }

    fn open(&self, now: u64) -> Counts {
        Counts {
            written_at: now,
            start: now - now % self.period,
            previous: 0,
            current: 0,
        }
    }

    /// Clear once the newest count weighs less than one unit.
    #[inline(always)]
    fn is_clear(&self, counts: &Counts, now: u64) -> bool {
        let (used, windows) = if counts.current > 0 {
            (counts.current, 2)
        } else {
            (counts.previous, 1)
        };
        let covered =
            (counts.start + windows * self.period).saturating_sub(now.max(counts.written_at));
        product(used, covered) < self.period.into()
    }

    fn stamp(counts: &Counts) -> u64 {
        counts.written_at
    }

    fn shift_back(counts: &mut Counts, by: u64) {
        counts.written_at -= by;
        counts.start -= by;
    }

    #[inline(always)]
    fn used(&self, counts: &Counts, now: u64) -> u64 {
        let Counts {
            start,
            previous,
            current,
            ..
        } = self.rolled(counts, now);
        let carried = if previous == 0 {
            0
        } else {
            divide(product(previous, start + self.period - now), self.period)
        };
        carried + current
    }

    #[inline(always)]
    fn wait_for(&self, counts: &Counts, now: u64, units: u64) -> u64 {
        let Counts {
            start,
            previous,
            current,
            ..
        } = self.rolled(counts, now);
        let room = self.count - units;
        // One count has to fade: the previous one if that is enough, else the current one during
        // the next window.
        let (fading, room, gone_at) = match room.checked_sub(current) {
            Some(room) => (previous, room, start + self.period),
            None => (current, room, start + 2 * self.period),
        };
        let most_covered = divide_up(product(room + 1, self.period), fading) - 1;
        gone_at - most_covered - now
    }

    #[inline(always)]
    fn charge(&self, counts: &mut Counts, now: u64, Step { cost, .. }: Step) {
        *counts = self.rolled(counts, now);
        counts.current = (counts.current + cost).min(MAX_USED);
    }

    #[cfg(feature = "redis")]
    fn restore(&self, Report { decision, .. }: &Report, now: u64) -> Counts {
        let used = decision.used;
        let passed = decision.at % self.period;
        let left = self.period - passed;
        // The more this window has counted, the later in the next one the count fades below a unit.
        let mut current = 0;
        if decision.reset_after > left {
            let covered_when_clear = (left + self.period).saturating_sub(decision.reset_after);
            current = (self.period - 1)
                .checked_div(covered_when_clear)
                .map_or(used, |most| most.min(used));
        }
        // The largest previous count whose weighted share rounds down to the rest of the usage.
        let previous = (product(used - current + 1, self.period) - 1) / u128::from(left);
        let previous = if used == 0 {
            0
        } else {
            previous.min(MAX_USED.into()) as u64
        };
        Counts {
            written_at: now,
            start: now.saturating_sub(passed),
            previous,
            current,
        }
    }

    fn refund(
        &self,
        counts: &mut Counts,
        now: u64,
        Step {
            cost, charged_at, ..
        }: Step,
    ) {
        *counts = self.rolled(counts, now);
        let (from_current, from_previous) = match charged_at.map(|at| at - at % self.period) {
            None => (cost, cost.saturating_sub(counts.current)),
            Some(start) if start == counts.start => (cost, 0),
            Some(start) if start + self.period == counts.start => (0, cost),
            Some(_) => (0, 0),
        };
        counts.current = counts.current.saturating_sub(from_current);
        counts.previous = counts.previous.saturating_sub(from_previous);
    }
}

#[cfg(feature = "redis")]
impl super::meter::Scripted for SlidingCounter {
    const KIND: u8 = 3;

    fn arguments(&self, step: Step, _about: u64) -> super::meter::Arguments {
        super::meter::padded([
            step.cost,
            super::meter::charged_at_argument(step),
            self.count,
            self.period,
        ])
    }
}

#[cfg(feature = "redis")]
impl super::meter::Packed for SlidingCounter {
    fn unpack(&self, [written_at, previous, current, _]: [u64; 4]) -> Option<Counts> {
        (previous <= MAX_USED && current <= MAX_USED).then(|| Counts {
            previous,
            current,
            ..self.open(written_at)
        })
    }
}
