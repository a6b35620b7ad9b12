//! A limit that has been built, and what can be read from it.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::former::Former;
use super::identity::DEFAULT_SLICES;
use super::rate::{MAX_COUNT, Period, Rate};
use super::table_place::TablePlace;
use super::{civil, identity};
use crate::algorithm::{Algorithm, AnyMeter, CalendarWindow, Meter, Pause};
use crate::billing::DEFAULT_KEEP;
use crate::calendar::Calendar;
use crate::clock::SECOND;
use crate::digest::digest;
use crate::operation::Operation;

/// A key's state grows with each slice that has a booked turn, so it has at most this many.
const MOST_BOOKED_SLICES: u64 = 1_000;
const LONGEST_BOOKING: u64 = 3_600 * SECOND;

/// A booked turn cannot move up when a settlement frees room, and estimates are settled all the
/// time. So an estimate books its turn only behind a short queue: this many slices, and at most
/// this long.
const SLICES_BEFORE_AN_ESTIMATE: u64 = 10;
const LONGEST_BEFORE_AN_ESTIMATE: u64 = 10 * SECOND;

/// What each key may do: a rate and the algorithm that enforces it. Cheap to clone.
///
/// Usage belongs to a limit and a key. An unnamed limit is identified by all of its parameters. A
/// [named](crate::LimitBuilder::named) one keeps its usage when its count, burst, time zone, anchor
/// or lock-out changes.
///
/// ```
/// use ratewell::Limit;
/// use std::time::Duration;
///
/// let steady: Limit = "100/min".parse()?; // sliding slices
/// let api = Limit::token_bucket(1, Duration::from_secs(1))
///     .burst(10)
///     .named("api")
///     .build()?;
/// assert_eq!((steady.capacity(), api.capacity()), (100, 10));
/// # Ok::<(), ratewell::Error>(())
/// ```
#[derive(Clone)]
pub struct Limit(pub(crate) Arc<Validated>);

#[derive(Clone)]
pub(crate) struct Validated {
    pub(crate) meter: AnyMeter,
    /// A digest of `identity`.
    pub(crate) id: u128,
    pub(crate) table: TablePlace,
    /// The companion limit that keeps the lock-outs, if there are any. Stores treat it as one more
    /// limit on the same key.
    pub(super) offences: Option<Limit>,
    /// The companion limit that keeps the pauses. It and `spelled_out` are made on first use.
    pub(super) pauses: OnceLock<Limit>,
    pub(super) spelled_out: OnceLock<String>,
    /// Equal for limits that share usage. It is part of stored key names, so it must never change.
    pub(crate) identity: String,
    /// What the limit was in stored format 1, and its identity there, if that was another.
    #[cfg_attr(not(any(feature = "redis", feature = "tower")), allow(dead_code))]
    pub(crate) former: Option<Former>,
    pub(crate) former_identity: Option<String>,
    /// How long a lease lasts, in microseconds; 0 for no prefetching.
    pub(crate) prefetch: u64,
    pub(super) algorithm: Algorithm,
    /// A concurrent limit of N has `N/s` here, which is how a reservation's text spells it.
    pub(crate) rate: Rate,
    pub(super) capacity: u64,
    pub(super) aligned: bool,
    pub(super) slices: Option<u32>,
    pub(super) name: Option<String>,
    pub(super) namespace: Option<String>,
    pub(super) preflight: bool,
}

impl Limit {
    /// The algorithm.
    pub fn algorithm(&self) -> Algorithm {
        self.0.algorithm
    }

    /// The rate. A concurrent limit has none.
    pub fn rate(&self) -> Option<Rate> {
        (!self.is_concurrent()).then_some(self.0.rate)
    }

    /// The most that an unused key can spend at once: a bucket's burst, or a window's count.
    pub fn capacity(&self) -> u64 {
        self.0.capacity
    }

    /// Whether this is a fixed window that follows the clock.
    pub fn is_aligned_to_clock(&self) -> bool {
        self.0.aligned
    }

    /// The number of slices, for [`Algorithm::SlidingSlices`].
    pub fn slices(&self) -> Option<u32> {
        self.0.slices
    }

    /// The name, if it has one.
    pub fn name(&self) -> Option<&str> {
        self.0.name.as_deref()
    }

    /// Whether a charge to a key under this limit also counts under `other`.
    pub fn shares_usage_with(&self, other: &Limit) -> bool {
        self.0.id == other.0.id
    }

    /// A calendar quota's time zone and anchor.
    pub fn timezone_and_anchor(&self) -> Option<(String, String)> {
        self.calendar().map(|calendar| {
            (
                civil::zone_name(&calendar.zone),
                calendar.anchor.to_string(),
            )
        })
    }

    /// The units that a calendar quota allows beyond its count in each window. 10^12 is unlimited.
    pub fn overage(&self) -> u64 {
        self.quota().map_or(0, |it| it.quota.overage.min(MAX_COUNT))
    }

    /// How many closed windows it keeps, if it is a calendar quota.
    pub fn keep(&self) -> Option<u64> {
        self.quota().map(|it| it.quota.keep)
    }

    /// Whether its denials start lock-outs.
    pub fn has_lockout(&self) -> bool {
        self.0.offences.is_some()
    }

    /// The length of each lock-out in turn.
    pub fn lockouts(&self) -> impl Iterator<Item = Duration> {
        self.lockout_steps()
            .iter()
            .copied()
            .map(Duration::from_micros)
    }

    /// How long prefetched units last, if it prefetches.
    pub fn prefetch(&self) -> Option<Duration> {
        (self.0.prefetch > 0).then(|| Duration::from_micros(self.0.prefetch))
    }

    /// Whether it counts work in flight.
    #[inline(always)]
    pub fn is_concurrent(&self) -> bool {
        matches!(self.0.meter, AnyMeter::Slots(_))
    }

    /// The companion limit that keeps the pauses of this limit's waiters. Stores treat it as one
    /// more limit on the same key.
    pub(crate) fn pauses(&self) -> &Limit {
        self.0.pauses.get_or_init(|| {
            // The companion gets a copy of the text, which it could not make by itself.
            self.spelled_out();
            self.0
                .companion(AnyMeter::Pause(Pause), identity::of_pauses)
        })
    }

    #[inline(always)]
    pub(crate) fn quota(&self) -> Option<&CalendarWindow> {
        match &self.0.meter {
            AnyMeter::CalendarWindow(window) => Some(window),
            _ => None,
        }
    }

    pub(crate) fn calendar(&self) -> Option<&Calendar> {
        self.quota().map(|window| &window.calendar)
    }

    /// Whether it is a quota whose accounts can be listed.
    #[inline]
    pub(crate) fn is_listed(&self) -> bool {
        self.quota().is_some_and(|it| it.listed_as.is_some())
    }

    /// Credits need a name, by which they outlive a change of count or calendar.
    pub(crate) fn takes_credits(&self) -> bool {
        self.quota().is_some() && self.0.name.is_some()
    }

    /// A limit of 0 has no state. A quota of 0 has, since it may have credits or overage.
    #[inline(always)]
    pub(crate) fn is_closed(&self) -> bool {
        self.capacity() == 0 && self.quota().is_none()
    }

    /// The greatest cost that fits a key with no usage and no credits.
    #[cfg(feature = "redis")]
    pub(crate) fn most_at_once(&self) -> u64 {
        self.capacity() + self.overage()
    }

    #[cfg(feature = "redis")]
    pub(crate) fn has_default_slices(&self) -> bool {
        self.slices() == Some(DEFAULT_SLICES)
    }

    pub(crate) fn moves_window(&self) -> bool {
        matches!(&self.0.meter, AnyMeter::CalendarWindow(window) if window.moves_end)
    }

    /// How far ahead a waiter may book its turn, in microseconds. It is 0 where none can be booked.
    /// `reserved` is the cost of its reservation, or 0.
    pub(crate) fn longest_booking(&self, reserved: u64) -> u64 {
        let grain = match &self.0.meter {
            _ if self.has_lockout() => return 0,
            AnyMeter::SlidingSlices(slices) => slices.grain(),
            AnyMeter::Bucket(bucket) if self.algorithm() == Algorithm::LeakyBucket => {
                bucket.journal_grain()
            }
            _ => return 0,
        };
        let rate = self.0.rate;
        let time_of = |units: u64| {
            let time = u128::from(units * 1_000) * u128::from(rate.period)
                / u128::from(rate.thousandths.max(1));
            time.min(LONGEST_BOOKING.into()) as u64
        };
        // Under a small limit, most slices have no turn in them.
        let between_turns = grain.max(time_of(1));
        let mut longest = between_turns.saturating_mul(MOST_BOOKED_SLICES);
        // A cost of 1 is a count of requests, and no estimate.
        if reserved > 1 {
            let queue = (grain * SLICES_BEFORE_AN_ESTIMATE).min(LONGEST_BEFORE_AN_ESTIMATE);
            // A large cost waits longer behind the same queue, and small ones must not starve it.
            longest = longest.min(queue + time_of(reserved));
        }
        longest.min(LONGEST_BOOKING)
    }

    /// How long a lease lasts, in microseconds. On sliding slices it counts from its end, so a
    /// longer one than a slice would deny traffic that is within the limit.
    #[cfg(feature = "redis")]
    pub(crate) fn lease_time(&self) -> u64 {
        match &self.0.meter {
            AnyMeter::SlidingSlices(slices) => self.0.prefetch.min(slices.grain()),
            _ => self.0.prefetch,
        }
    }

    /// The length of each lock-out in turn. Most limits have none.
    pub(crate) fn lockout_steps(&self) -> &[u64] {
        match &self.0.offences.as_ref().unwrap_or(self).0.meter {
            AnyMeter::Offences(offences) => &offences.steps,
            _ => &[],
        }
    }

    /// The companion limit that keeps the lock-outs, if the operation needs it. A limit of 0 has no
    /// state to read.
    #[inline(always)]
    pub(crate) fn offences(&self, operation: Operation) -> Option<&Limit> {
        self.0
            .offences
            .as_ref()
            .filter(|_| !self.is_closed() || operation == Operation::Reset)
    }
}

impl Validated {
    /// A limit of 1 that keeps another state for each of this one's keys.
    pub(super) fn companion(&self, meter: AnyMeter, rename: fn(&str) -> String) -> Limit {
        let identity = rename(&self.identity);
        let id = digest(identity.as_bytes());
        Limit(Arc::new(Self {
            meter,
            id,
            identity,
            former_identity: self.former_identity.as_deref().map(rename),
            capacity: 1,
            offences: None,
            prefetch: 0,
            ..self.clone()
        }))
    }
}

impl PartialEq for Limit {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
            || self.shares_usage_with(other)
                && self.0.rate == other.0.rate
                && self.capacity() == other.capacity()
                && self.calendar() == other.calendar()
                && (self.overage(), self.keep()) == (other.overage(), other.keep())
                && self.moves_window() == other.moves_window()
                && self.lockout_steps() == other.lockout_steps()
                && self.0.prefetch == other.0.prefetch
    }
}

impl Eq for Limit {}

impl fmt::Display for Limit {
    /// A description for people, such as `1/s token-bucket, burst 10`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_concurrent() {
            return write!(f, "{} concurrent", self.capacity());
        }
        write!(f, "{} {}", self.0.rate, self.algorithm())?;
        match self.slices() {
            Some(slices) if slices != DEFAULT_SLICES => write!(f, ", {slices} slices")?,
            _ if self.is_aligned_to_clock() => write!(f, ", aligned to the clock")?,
            _ if self.capacity() * 1_000 != self.0.rate.thousandths => {
                write!(f, ", burst {}", self.capacity())?
            }
            _ => {}
        }
        if let Some((timezone, anchor)) = self.timezone_and_anchor() {
            write!(f, ", from {anchor} in {timezone}")?;
        }
        match self.overage() {
            0 => {}
            MAX_COUNT if self.capacity() == MAX_COUNT => {}
            MAX_COUNT => write!(f, ", unlimited overage")?,
            units => write!(f, ", overage {units}")?,
        }
        if let Some(keep) = self.keep().filter(|keep| *keep != DEFAULT_KEEP) {
            write!(f, ", keep {keep}")?;
        }
        if self.has_lockout() {
            let lengths: Vec<_> = self
                .lockouts()
                .map(|length| Period::Fixed(length).to_string())
                .collect();
            write!(f, ", lock-out {}", lengths.join(" then "))?;
        }
        if let Some(time) = self.prefetch() {
            write!(f, ", prefetch {}", Period::Fixed(time))?;
        }
        Ok(())
    }
}

impl fmt::Debug for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Limit({self}; {})", self.0.identity)
    }
}
