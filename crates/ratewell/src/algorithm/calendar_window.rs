//! The calendar quota: a fixed window that ends at a civil time. The state holds that end. A limit
//! that names the customer's own calendar moves it there, and any other leaves it alone.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[cfg(feature = "redis")]
use super::meter::Report;
use super::meter::{MAX_LENGTH, MAX_USED, Meter, Step};
use crate::calendar::Calendar;
use crate::clock::Time;
use crate::decision::Decision;

#[derive(Debug, Clone)]
pub(crate) struct CalendarWindow {
    count: u64,
    /// The period's usual length.
    grain: u64,
    pub(crate) calendar: Calendar,
    /// Whether a stored window that ends elsewhere is moved to end at this calendar's next edge.
    pub(crate) moves_end: bool,
    /// The edge that was last found. A window that ends there needs no second search.
    known_edge: Arc<AtomicU64>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Term {
    first_charge: u64,
    used: u64,
    /// From the first charge to the window's end.
    length: u64,
}

impl CalendarWindow {
    pub(crate) fn new(count: u64, usual_period: u64, calendar: Calendar, moves_end: bool) -> Self {
        Self {
            count,
            grain: usual_period,
            calendar,
            moves_end,
            known_edge: Arc::default(),
        }
    }

    /// The window with its end at the calendar's next edge. `None` if it is not to be moved.
    fn moved(&self, term: &Term, now: u64) -> Option<Term> {
        if !self.moves_end || self.count == 0 || self.is_clear(term, now) || term.first_charge > now
        {
            return None;
        }
        if term.first_charge + term.length == self.known_edge.load(Relaxed) {
            return None;
        }
        let end = self.calendar.window_at(now).end;
        self.known_edge.store(end, Relaxed);
        let first_charge = term.first_charge.max(end.saturating_sub(MAX_LENGTH));
        Some(Term {
            first_charge,
            used: term.used,
            length: end - first_charge,
        })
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
    fn charge(&self, term: &mut Term, now: u64, Step { cost, .. }: Step) {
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
    fn apply(&self, term: &mut Term, clock: u64, step: Step) -> Decision {
        match self.moved(term, clock) {
            Some(mut moved) if step.is_read_only => return self.decide(&mut moved, clock, step),
            Some(moved) => *term = moved,
            None => {}
        }
        self.decide(term, clock, step)
    }

    #[inline(always)]
    fn time(&self, now: Time) -> u64 {
        now.unix
    }
}

#[cfg(feature = "redis")]
impl super::meter::Scripted for CalendarWindow {
    const KIND: u8 = 5;

    fn arguments(&self, step: Step, about: u64) -> super::meter::Arguments {
        let [first, middle, last] = self.calendar.edges_near(about);
        let moves_end = self.moves_end && !step.is_read_only;
        super::meter::padded([
            step.cost,
            super::meter::charged_at_argument(step),
            self.count,
            self.grain,
            first,
            middle,
            last,
            moves_end.into(),
        ])
    }
}

#[cfg(feature = "redis")]
impl super::meter::Packed for CalendarWindow {
    fn unpack(&self, [first_charge, used, length, _]: [u64; 4]) -> Option<Term> {
        (used <= MAX_USED && length <= MAX_LENGTH).then_some(Term {
            first_charge,
            used,
            length,
        })
    }
}
