//! The fixed window: one count, forgotten when its window ends.

#[cfg(feature = "redis")]
use super::meter::Report;
use super::meter::{MAX_USED, Meter, Step};
use crate::clock::Time;

#[derive(Debug, Clone, Copy)]
pub(crate) struct FixedWindow {
    count: u64,
    period: u64,
    /// Windows start at multiples of this: the period if they follow the clock, else any
    /// microsecond.
    grain: u64,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Window {
    start: u64,
    used: u64,
}

impl FixedWindow {
    pub(crate) fn new(count: u64, period: u64, aligned: bool) -> Self {
        Self {
            count,
            period,
            grain: if aligned { period } else { 1 },
        }
    }
}

impl Meter for FixedWindow {
    type State = Window;

    fn capacity(&self) -> u64 {
        self.count
    }

    fn grain(&self) -> u64 {
        self.grain
    }

    fn open(&self, now: u64) -> Window {
        Window {
            start: now - now % self.grain,
            used: 0,
        }
    }

    fn is_clear(&self, window: &Window, now: u64) -> bool {
        window.used == 0 || now >= window.start + self.period
    }

    fn stamp(window: &Window) -> u64 {
        window.start
    }

    fn shift_back(window: &mut Window, by: u64) {
        window.start -= by;
    }

    fn used(&self, window: &Window, _now: u64) -> u64 {
        window.used
    }

    fn wait_for(&self, window: &Window, now: u64, _units: u64) -> u64 {
        window.start + self.period - now
    }

    fn charge(&self, window: &mut Window, _now: u64, Step { cost, .. }: Step) {
        window.used = (window.used + cost).min(MAX_USED);
    }

    #[cfg(feature = "redis")]
    fn restore(&self, Report { decision, .. }: &Report, now: u64) -> Window {
        let start = (now + decision.reset_after).saturating_sub(self.period);
        Window {
            start,
            used: decision.used,
        }
    }

    #[inline(always)]
    fn time(&self, now: Time) -> u64 {
        let is_aligned = self.grain > 1;
        if is_aligned { now.unix } else { now.steady }
    }

    fn refund(
        &self,
        window: &mut Window,
        _now: u64,
        Step {
            cost, charged_at, ..
        }: Step,
    ) {
        if charged_at.is_none_or(|at| (window.start..window.start + self.period).contains(&at)) {
            window.used = window.used.saturating_sub(cost);
        }
    }
}

#[cfg(feature = "redis")]
impl super::meter::Scripted for FixedWindow {
    const KIND: u8 = 2;

    fn arguments(&self, step: Step, _about: u64) -> super::meter::Arguments {
        super::meter::padded([
            step.cost,
            super::meter::charged_at_argument(step),
            self.count,
            self.period,
            self.grain,
        ])
    }
}

#[cfg(feature = "redis")]
impl super::meter::Packed for FixedWindow {
    fn unpack(&self, [start, used, _, _]: [u64; 4]) -> Option<Window> {
        (used <= MAX_USED).then_some(Window { start, used })
    }
}
