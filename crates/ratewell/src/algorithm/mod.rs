//! The algorithms, as pure functions of state and time. Each has a Lua twin in `lua/algorithms/`,
//! which must admit and write exactly the same. Times are Unix microseconds.

mod account;
mod bucket;
mod calendar_window;
mod charge_log;
mod fixed_window;
pub(crate) mod lockout;
mod meter;
mod offences;
mod pause;
mod slices;
mod sliding_counter;
mod sliding_slices;
pub(crate) mod slots;

use std::fmt;
use std::str::FromStr;

pub(crate) use self::account::{Account, Quota};
pub(crate) use self::bucket::{Bucket, Level, Mark};
pub(crate) use self::calendar_window::CalendarWindow;
pub(crate) use self::charge_log::ChargeLog;
pub(crate) use self::fixed_window::FixedWindow;
#[cfg(feature = "redis")]
pub(crate) use self::meter::{Arguments, MAX_LENGTH, Packed, Report, Scripted, closed, padded};
pub(crate) use self::meter::{MAX_REWRITES, MAX_USED, Meter, Step};
pub(crate) use self::offences::Offences;
pub(crate) use self::pause::Pause;
pub(crate) use self::sliding_counter::SlidingCounter;
pub(crate) use self::sliding_slices::SlidingSlices;
pub(crate) use self::slots::Slots;
use crate::error::Error;
use crate::text::{quoted, suggestion};

/// An algorithm with its parameters. The first five meters serve the six algorithms.
#[derive(Debug, Clone)]
pub(crate) enum AnyMeter {
    Bucket(Bucket),
    FixedWindow(FixedWindow),
    SlidingCounter(SlidingCounter),
    ChargeLog(ChargeLog),
    SlidingSlices(SlidingSlices),
    CalendarWindow(CalendarWindow),
    Offences(Offences),
    Pause(Pause),
    Slots(Slots),
}

#[cfg(feature = "redis")]
impl AnyMeter {
    /// What a peek at `cost` would get, `elapsed` after a report, if nothing was charged meanwhile.
    pub(crate) fn estimate(
        &self,
        report: &Report,
        elapsed: u64,
        cost: u64,
    ) -> crate::decision::Decision {
        fn peek<M: Meter>(
            meter: &M,
            report: &Report,
            elapsed: u64,
            cost: u64,
        ) -> crate::decision::Decision {
            let at = report.decision.at;
            meter.apply(
                &mut meter.restore(report, at),
                at + elapsed,
                Step::new(crate::operation::Operation::Peek, cost),
            )
        }
        match self {
            Self::Bucket(meter) => peek(meter, report, elapsed, cost),
            Self::FixedWindow(meter) => peek(meter, report, elapsed, cost),
            Self::SlidingCounter(meter) => peek(meter, report, elapsed, cost),
            Self::ChargeLog(meter) => peek(meter, report, elapsed, cost),
            Self::SlidingSlices(meter) => peek(meter, report, elapsed, cost),
            Self::CalendarWindow(meter) => peek(meter, report, elapsed, cost),
            Self::Offences(meter) => peek(meter, report, elapsed, cost),
            Self::Pause(meter) => peek(meter, report, elapsed, cost),
            // Nothing says when a slot will be freed.
            Self::Slots(_) => report.decision,
        }
    }
}

/// How a limit of `N` per period `P` counts. The [crate's guide](crate#choosing-an-algorithm)
/// compares them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
#[non_exhaustive]
pub enum Algorithm {
    /// Holds up to `burst` tokens, and gains `N` at the end of each whole period.
    TokenBucket,
    /// Holds up to `burst` units, and drains continuously at `N / P`. Also known as GCRA.
    LeakyBucket,
    /// Counts in windows of `P` that open at the first charge, or follow the clock or a calendar.
    FixedWindow,
    /// Remembers each charge for `P`. Exact in every span; its memory grows with `N`.
    SlidingLog,
    /// Estimates the last `P` from the counts of this window and the one before.
    SlidingCounter,
    /// Counts in slices of `P`. Never exceeds `N`, and errs by at most one slice toward denying.
    #[default]
    SlidingSlices,
    /// Counts work in flight, and no rate. See [`Limit::concurrent`](crate::Limit::concurrent).
    Concurrent,
}

impl Algorithm {
    /// Another name for the leaky bucket.
    pub(crate) const GCRA: &str = "gcra";

    /// Every algorithm that enforces a rate.
    pub const ALL: &'static [Algorithm] = &[
        Self::TokenBucket,
        Self::LeakyBucket,
        Self::FixedWindow,
        Self::SlidingLog,
        Self::SlidingCounter,
        Self::SlidingSlices,
    ];

    /// The name used in rules files and the HTTP API, such as `token-bucket`.
    pub fn name(self) -> &'static str {
        match self {
            Self::TokenBucket => "token-bucket",
            Self::LeakyBucket => "leaky-bucket",
            Self::FixedWindow => "fixed-window",
            Self::SlidingLog => "sliding-log",
            Self::SlidingCounter => "sliding-counter",
            Self::SlidingSlices => "sliding-slices",
            Self::Concurrent => "concurrent",
        }
    }

    /// Whether the algorithm takes a burst and a fractional count.
    pub fn is_bucket(self) -> bool {
        matches!(self, Self::TokenBucket | Self::LeakyBucket)
    }
}

impl FromStr for Algorithm {
    type Err = Error;

    /// Ignores case, takes `_` for `-`, and takes `gcra` for the leaky bucket.
    fn from_str(text: &str) -> Result<Self, Error> {
        let name = text.trim().to_ascii_lowercase().replace('_', "-");
        let name = if name == Self::GCRA {
            Self::LeakyBucket.name()
        } else {
            &name
        };
        Self::ALL
            .iter()
            .copied()
            .find(|algorithm| algorithm.name() == name)
            .ok_or_else(|| {
                let known: Vec<_> = Self::ALL.iter().map(|algorithm| algorithm.name()).collect();
                Error::invalid(format!(
                    "algorithm {} is unknown; {}",
                    quoted(text),
                    suggestion(text, &known)
                ))
            })
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
