//! The calendar quota: a fixed window that ends at a civil time. The state holds that end, so a
//! change of zone or anchor takes effect with the next window.

#[cfg(feature = "redis")]
use super::meter::Report;
use super::meter::{MAX_USED, Meter, Step};
use crate::calendar::Calendar;
use crate::clock::Time;

#[derive(Debug, Clone)]
pub(crate) struct CalendarWindow {
    count: u64,
    /// The period's usual length.
    grain: u64,
    pub(crate) calendar: Calendar,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Term {
    first_charge: u64,
    used: u64,
    /// From the first charge to the window's end.
    length: u64,
}

impl CalendarWindow {
    pub(crate) fn new(count: u64, usual_period: u64, calendar: Calendar) -> Self {
        Self {
            count,
            grain: usual_period,
            calendar,
        }
    }
}

impl Meter for CalendarWindow {
    type State = Term;

    fn capacity(&self) -> u64 {
        self.count
    }

    fn grain(&self) -> u64 {
        self.grain
    }

    /// Finding the window's end is slow, so it is left to the first charge.
    fn open(&self, now: u64) -> Term {
        Term {
            first_charge: now,
            used: 0,
            length: 0,
        }
    }

    fn is_clear(&self, term: &Term, now: u64) -> bool {
        term.used == 0 || now >= term.first_charge + term.length
    }

    fn stamp(term: &Term) -> u64 {
        term.first_charge
    }

    fn shift_back(term: &mut Term, by: u64) {
        term.first_charge -= by;
    }

    fn used(&self, term: &Term, _now: u64) -> u64 {
        term.used
    }

    fn wait_for(&self, term: &Term, now: u64, _units: u64) -> u64 {
        term.first_charge + term.length - now
    }

    #[inline(always)]
    fn charge(&self, term: &mut Term, now: u64, cost: u64) {
        if term.used == 0 {
            term.length = self.calendar.window_at(now).end - now;
        }
        term.used = (term.used + cost).min(MAX_USED);
    }

    fn refund(
        &self,
        term: &mut Term,
        _now: u64,
        Step {
            cost, charged_at, ..
        }: Step,
    ) {
        if charged_at
            .is_none_or(|at| (term.first_charge..term.first_charge + term.length).contains(&at))
        {
            term.used = term.used.saturating_sub(cost);
        }
    }

    #[cfg(feature = "redis")]
    fn restore(&self, Report { decision, .. }: &Report, now: u64) -> Term {
        Term {
            first_charge: now,
            used: decision.used,
            length: decision.reset_after,
        }
    }

    #[inline(always)]
    fn time(&self, now: Time) -> u64 {
        now.unix
    }
}

#[cfg(feature = "redis")]
impl super::meter::Scripted for CalendarWindow {
    const KIND: u8 = 5;

    fn arguments(&self, step: Step, about: u64) -> [u64; 7] {
        let [first, middle, last] = self.calendar.edges_near(about);
        [
            step.cost,
            super::meter::charged_at_argument(step),
            self.count,
            self.grain,
            first,
            middle,
            last,
        ]
    }
}

#[cfg(feature = "redis")]
impl super::meter::Packed for CalendarWindow {
    fn unpack(&self, [first_charge, used, length, _]: [u64; 4]) -> Option<Term> {
        (used <= MAX_USED && length <= super::meter::MAX_LENGTH).then_some(Term {
            first_charge,
            used,
            length,
        })
    }
}
