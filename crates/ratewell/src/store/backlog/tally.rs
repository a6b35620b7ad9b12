//! Adds up the charges to one limit and key, as far as the limit's algorithm cannot tell them apart.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::algorithm::{Algorithm, AnyMeter, Meter};
use crate::clock::DAY;
use crate::limit::Limit;

/// Past this many for one key, a new charge joins the newest. Only a sliding log can get there.
const MOST_CHARGES: usize = 1_024;

/// The `first_at` of a refund that names no charge, and so is taken from the newest.
const NO_TIME: u64 = 0;

/// The sum of some charges and refunds, which were made from `first_at` to `last_at` in Unix time.
/// For a lock-out or a pause those are its start and its end, and the units count the offences.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Charge {
    pub(crate) first_at: u64,
    pub(crate) last_at: u64,
    pub(crate) units: i64,
}

impl Charge {
    pub(super) fn at(time: u64, units: i64) -> Self {
        Self {
            first_at: time,
            last_at: time,
            units,
        }
    }

    /// The units that still count. Only a bucket loses them bit by bit.
    pub(crate) fn units_left(&self, limit: &Limit, now: u64) -> i64 {
        let left = self
            .units
            .unsigned_abs()
            .saturating_sub(drained(limit, now.saturating_sub(self.first_at)));
        left as i64 * self.units.signum()
    }

    fn has_run_out(&self, limit: &Limit, now: u64) -> bool {
        let period = limit.0.rate.period;
        let end = match &limit.0.meter {
            AnyMeter::Bucket(_) => return self.units_left(limit, now) == 0,
            // Redis decides, since another calendar may have moved the window's end.
            AnyMeter::CalendarWindow(_) => u64::MAX,
            AnyMeter::SlidingCounter(_) => self.last_at + 2 * period,
            AnyMeter::Offences(_) => self.last_at + DAY,
            AnyMeter::Pause(_) => self.last_at,
            _ => self.last_at + period,
        };
        self.units == 0 || end <= now
    }

    /// Whether a charge at this time falls in the same window or slice.
    fn shares_window(&self, limit: &Limit, time: u64) -> bool {
        let in_same = |length: u64| self.first_at / length == time / length;
        let period = limit.0.rate.period;
        match &limit.0.meter {
            _ if self.first_at == NO_TIME || time == NO_TIME => self.first_at == time,
            AnyMeter::CalendarWindow(window) => {
                let edges = window.calendar.window_at(self.first_at);
                (edges.start..edges.end).contains(&time)
            }
            AnyMeter::FixedWindow(_) if !limit.is_aligned_to_clock() => {
                (self.first_at..self.first_at + period).contains(&time)
            }
            AnyMeter::FixedWindow(_) | AnyMeter::SlidingCounter(_) => in_same(period),
            AnyMeter::SlidingSlices(slices) => in_same(slices.grain()),
            AnyMeter::ChargeLog(_) => (self.first_at..=self.last_at).contains(&time),
            _ => true,
        }
    }

    fn join(&mut self, other: Self) {
        self.first_at = self.first_at.min(other.first_at);
        self.last_at = self.last_at.max(other.last_at);
        self.units = self.units.saturating_add(other.units);
    }
}

/// The whole units that a bucket loses in so many microseconds. Other limits lose none.
pub(crate) fn drained(limit: &Limit, elapsed: u64) -> u64 {
    let rate = limit.0.rate;
    let elapsed = match (&limit.0.meter, limit.algorithm()) {
        (AnyMeter::Bucket(_), Algorithm::TokenBucket) => elapsed - elapsed % rate.period,
        (AnyMeter::Bucket(_), _) => elapsed,
        _ => return 0,
    };
    let units =
        u128::from(rate.thousandths) * u128::from(elapsed) / (1_000 * u128::from(rate.period));
    units.try_into().unwrap_or(u64::MAX)
}

/// One key's charges, in the order in which Redis should get them.
#[derive(Default)]
pub(super) struct Tally(pub(super) SmallVec<[Charge; 1]>);

impl Tally {
    pub(super) fn add(&mut self, limit: &Limit, mut charge: Charge, now: u64) {
        self.forget_run_out(limit, now);
        if matches!(limit.0.meter, AnyMeter::Bucket(_)) {
            // A refund takes from the level as it is now, whenever its charge was made.
            let units = match charge.units {
                ..0 => charge.units,
                _ => charge.units_left(limit, now),
            };
            charge = Charge::at(now, units);
        }
        let shared = self
            .0
            .iter()
            .rposition(|own| own.shares_window(limit, charge.first_at));
        match shared.or((self.0.len() >= MOST_CHARGES).then_some(MOST_CHARGES - 1)) {
            Some(place) if matches!(limit.0.meter, AnyMeter::Offences(_)) => {
                self.0[place] = Charge {
                    units: self.0[place].units + 1,
                    ..charge
                };
            }
            Some(place) => self.0[place].join(charge),
            None => self.0.push(charge),
        }
        self.forget_run_out(limit, now);
    }

    /// Refunds the newest charges: first those that are here, and then those in Redis.
    pub(super) fn refund_newest(&mut self, limit: &Limit, mut units: i64, now: u64) {
        let mut rest = Charge::at(now, 0);
        if matches!(
            limit.0.meter,
            AnyMeter::SlidingSlices(_) | AnyMeter::ChargeLog(_)
        ) {
            self.forget_run_out(limit, now);
            for charge in self.0.iter_mut().rev() {
                let taken = charge.units.clamp(0, units);
                charge.units -= taken;
                units -= taken;
            }
            rest.first_at = NO_TIME;
        }
        rest.units = -units;
        self.add(limit, rest, now);
    }

    pub(super) fn forget_run_out(&mut self, limit: &Limit, now: u64) {
        self.0.retain(|charge| !charge.has_run_out(limit, now));
    }
}
