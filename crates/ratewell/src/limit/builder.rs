//! Making a limit, and checking its options together.

use std::str::FromStr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::civil;
use super::former::Former;
use super::identity::{self, DEFAULT_SLICES, Identity};
use super::rate::{MAX_COUNT, MAX_PERIOD, Rate};
use super::table_place::TablePlace;
use super::validated::{Limit, Validated};
use crate::algorithm::{
    Algorithm, AnyMeter, Bucket, CalendarWindow, ChargeLog, FixedWindow, Offences, SlidingCounter,
    SlidingSlices, Slots,
};
use crate::algorithm::{MAX_USED, Quota};
use crate::billing::{DEFAULT_KEEP, MAX_KEEP};
use crate::calendar::Calendar;
use crate::digest::digest;
use crate::error::Error;
use crate::text::quoted;

const MAX_LOG_COUNT: u64 = 1_000_000;
pub(crate) const MAX_SLOTS: u64 = 100_000;
pub(crate) const MAX_SLICES: u32 = 1_000;
pub(crate) const MAX_NAME_BYTES: usize = 128;
pub(crate) const MAX_LOCKOUT_STEPS: usize = 16;

impl Limit {
    /// Starts a limit from an algorithm and a rate chosen at run time.
    pub fn builder(algorithm: Algorithm, rate: Rate) -> LimitBuilder {
        LimitBuilder::new(algorithm, Ok(rate))
    }

    /// Starts an [`Algorithm::TokenBucket`] limit.
    pub fn token_bucket(count: u64, period: Duration) -> LimitBuilder {
        LimitBuilder::new(Algorithm::TokenBucket, Rate::new(count, period))
    }

    /// Starts an [`Algorithm::LeakyBucket`] limit.
    pub fn leaky_bucket(count: u64, period: Duration) -> LimitBuilder {
        LimitBuilder::new(Algorithm::LeakyBucket, Rate::new(count, period))
    }

    /// Starts an [`Algorithm::FixedWindow`] limit.
    pub fn fixed_window(count: u64, period: Duration) -> LimitBuilder {
        LimitBuilder::new(Algorithm::FixedWindow, Rate::new(count, period))
    }

    /// Starts an [`Algorithm::SlidingLog`] limit. The count may be up to 1,000,000.
    pub fn sliding_log(count: u64, period: Duration) -> LimitBuilder {
        LimitBuilder::new(Algorithm::SlidingLog, Rate::new(count, period))
    }

    /// Starts an [`Algorithm::SlidingCounter`] limit.
    pub fn sliding_counter(count: u64, period: Duration) -> LimitBuilder {
        LimitBuilder::new(Algorithm::SlidingCounter, Rate::new(count, period))
    }

    /// Starts an [`Algorithm::SlidingSlices`] limit.
    pub fn sliding_slices(count: u64, period: Duration) -> LimitBuilder {
        LimitBuilder::new(Algorithm::SlidingSlices, Rate::new(count, period))
    }

    /// Starts a limit of `count` pieces of work in flight on each key, up to 100,000. Each is a
    /// [reservation](crate::Store::reserve), so `check`, `record` and `refund` refuse this limit.
    pub fn concurrent(count: u64) -> LimitBuilder {
        LimitBuilder::new(
            Algorithm::Concurrent,
            Rate::new(count.min(MAX_COUNT), Duration::from_secs(1)),
        )
    }

    /// Ten times this limit, as far as the bounds allow, with usage of its own and no lock-out.
    #[cfg(feature = "tower")]
    pub(crate) fn for_preflights(&self) -> Self {
        let Validated {
            algorithm,
            rate,
            capacity,
            aligned,
            slices,
            ..
        } = *self.0;
        let most = match algorithm {
            Algorithm::SlidingLog => MAX_LOG_COUNT,
            Algorithm::Concurrent => MAX_SLOTS,
            _ => MAX_COUNT,
        };
        let (timezone, anchor) = self.timezone_and_anchor().unzip();
        let builder = LimitBuilder {
            timezone,
            anchor,
            burst: algorithm.is_bucket().then_some((capacity * 10).min(most)),
            aligned,
            slices,
            name: self.0.name.clone(),
            namespace: self.0.namespace.clone(),
            preflight: true,
            keeps_window: !self.moves_window(),
            former: self.0.former,
            ..Self::builder(
                algorithm,
                Rate {
                    thousandths: (rate.thousandths * 10).min(most * 1_000),
                    ..rate
                },
            )
        };
        builder.build().unwrap_or_else(|_| self.clone())
    }
}

impl FromStr for Limit {
    type Err = Error;

    /// A [`Rate`], enforced by its [default algorithm](Rate::default_algorithm). One in months or
    /// years is a calendar quota in UTC. `3 concurrent` is a [concurrent limit](Self::concurrent).
    fn from_str(text: &str) -> Result<Self, Error> {
        if let Some(count) = parse_concurrent(text)? {
            return Self::concurrent(count).build();
        }
        let rate: Rate = text.parse()?;
        Self::builder(rate.default_algorithm(), rate).build()
    }
}

/// The count in `3 concurrent`, or `None` if the text does not have that word.
pub(crate) fn parse_concurrent(text: &str) -> Result<Option<u64>, Error> {
    let lower = text.to_ascii_lowercase();
    if !lower.contains("concurren") {
        return Ok(None);
    }
    let count = lower
        .trim()
        .strip_suffix("concurrent")
        .and_then(|count| count.trim().replace('_', "").parse().ok());
    let fault = || {
        Error::invalid(format!(
            "limit {}: write only a count and that word, as in \"3 concurrent\", and a rate as \
             another limit",
            quoted(text)
        ))
    };
    count.map(Some).ok_or_else(fault)
}

/// The options of a [`Limit`]. [`build`](Self::build) checks them together.
#[derive(Debug, Clone)]
#[must_use = "call `build` to get the limit"]
pub struct LimitBuilder {
    algorithm: Algorithm,
    rate: Result<Rate, Error>,
    burst: Option<u64>,
    aligned: bool,
    slices: Option<u32>,
    timezone: Option<String>,
    anchor: Option<String>,
    overage: Option<u64>,
    keep: Option<u64>,
    lockout: Option<Vec<Duration>>,
    prefetch: Option<Duration>,
    name: Option<String>,
    namespace: Option<String>,
    pub(super) preflight: bool,
    pub(super) keeps_window: bool,
    pub(super) former: Option<Former>,
}

impl LimitBuilder {
    fn new(algorithm: Algorithm, rate: Result<Rate, Error>) -> Self {
        Self {
            algorithm,
            rate,
            burst: None,
            aligned: false,
            slices: None,
            timezone: None,
            anchor: None,
            overage: None,
            keep: None,
            lockout: None,
            prefetch: None,
            name: None,
            namespace: None,
            preflight: false,
            keeps_window: false,
            former: None,
        }
    }

    /// The size of a bucket. The default is the count, rounded up.
    pub fn burst(self, burst: u64) -> Self {
        Self {
            burst: Some(burst),
            ..self
        }
    }

    /// Starts fixed windows at multiples of the period since the Unix epoch, not at the first
    /// charge. Such weeks start on Thursday; for weeks that start on Monday, give a
    /// [`timezone`](Self::timezone) instead.
    pub fn align_to_clock(self) -> Self {
        Self {
            aligned: true,
            ..self
        }
    }

    /// How many slices [`Algorithm::SlidingSlices`] cuts the period into: 1 to 1,000, by default
    /// 60.
    pub fn slices(self, slices: u32) -> Self {
        Self {
            slices: Some(slices),
            ..self
        }
    }

    /// Makes a fixed window a calendar quota, whose windows start at civil times in this zone: an
    /// IANA name, or an offset such as `+09:00`. The period must be whole days, weeks, months or a
    /// year. The default is UTC.
    ///
    /// ```
    /// use ratewell::{Algorithm, Limit};
    ///
    /// let monthly = Limit::builder(Algorithm::FixedWindow, "10000/month".parse()?);
    /// let quota = monthly
    ///     .timezone("Asia/Tokyo")
    ///     .anchor("2026-01-31")
    ///     .named("api")
    ///     .build()?;
    /// assert_eq!(
    ///     quota.to_string(),
    ///     "10000/month fixed-window, from 2026-01-31T00:00:00 in Asia/Tokyo"
    /// );
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    pub fn timezone(self, timezone: impl Into<String>) -> Self {
        Self {
            timezone: Some(timezone.into()),
            ..self
        }
    }

    /// Makes a fixed window a calendar quota, one of whose windows starts at this date, or date and
    /// time. It may be past or future. With an offset it is an instant, which is converted to the
    /// [`timezone`](Self::timezone). If there is none, that offset is the zone. By default weeks
    /// start on Monday, months on the 1st, and years in January.
    ///
    /// When a named quota has a zone or an anchor, a window that is open under another calendar
    /// keeps its usage, and now ends at this calendar's next edge. So never take either from the
    /// customer, who could end a window early.
    pub fn anchor(self, anchor: impl Into<String>) -> Self {
        Self {
            anchor: Some(anchor.into()),
            ..self
        }
    }

    /// Uses the zone and the anchor only to open a window, and leaves an open one to end where it
    /// does. It is for a calendar that is the default for all keys, and not one customer's own.
    pub fn keep_open_window(self) -> Self {
        Self {
            keeps_window: true,
            ..self
        }
    }

    /// For a calendar quota: allows so many more units in each window, once the quota and the key's
    /// credits are spent. [`Decision::overage`](crate::Decision::overage) counts them. 0 to 10^12,
    /// where 10^12 is unlimited.
    pub fn overage(self, units: u64) -> Self {
        Self {
            overage: Some(units),
            ..self
        }
    }

    /// For a calendar quota: how many closed windows [`Store::usage`](crate::Store::usage) gives. 0 to
    /// 400, and by default 1.
    pub fn keep(self, windows: u64) -> Self {
        Self {
            keep: Some(windows),
            ..self
        }
    }

    /// Says that release 0.1.1 counted this named limit in a leaky bucket, so that the usage it
    /// left in Redis carries over. A plain rate needs no such call.
    pub fn formerly_leaky_bucket(self) -> Self {
        Self {
            former: Some(Former::LeakyBucket),
            ..self
        }
    }

    /// When this limit denies a check, the key is locked out for the first of these 1 to 16 times.
    /// Each further offence takes the next, and the last repeats. Offences are forgotten 24 hours
    /// after a lock-out ends.
    ///
    /// ```
    /// use ratewell::{Limit, Limiter, Reason};
    /// use std::time::Duration;
    ///
    /// let hour = Duration::from_secs(3600);
    /// let logins = Limiter::new(
    ///     Limit::sliding_log(1, Duration::from_secs(60))
    ///         .lockout([hour, 24 * hour])
    ///         .build()?,
    /// );
    /// assert!(logins.check("alice").is_allowed());
    /// let denial = logins.check("alice");
    /// assert_eq!(
    ///     (denial.reason(), denial.retry_after()),
    ///     (Some(Reason::Lockout), Some(hour))
    /// );
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    pub fn lockout(self, steps: impl IntoIterator<Item = Duration>) -> Self {
        Self {
            lockout: Some(steps.into_iter().take(MAX_LOCKOUT_STEPS + 1).collect()),
            ..self
        }
    }

    /// Lets a Redis store charge a busy key in advance, and decide from that lease for this long:
    /// 10 ms to 60 s. It is for sliding slices, buckets, fixed windows and calendar quotas, with no
    /// lock-out. A lease on sliding slices lasts one slice at most. A memory store ignores it.
    ///
    /// Nothing is admitted that was not charged, and usage is shared with the same limit without
    /// this option. But for that long `remaining` is an estimate, a reset in another process is not
    /// seen, and one process may deny while another holds units. Call
    /// [`close`](crate::Store::close) before you exit.
    ///
    /// ```
    /// use ratewell::Limit;
    /// use std::time::Duration;
    ///
    /// let busy = Limit::sliding_slices(1_000_000, Duration::from_secs(60))
    ///     .prefetch(Duration::from_millis(500))
    ///     .build()?;
    /// assert!(busy.shares_usage_with(&"1000000/min".parse()?));
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    pub fn prefetch(self, time: Duration) -> Self {
        Self {
            prefetch: Some(time),
            ..self
        }
    }

    /// Names the limit, in 1 to 128 printable ASCII characters. The name shows in headers, keeps
    /// this limit's usage apart from that of an equal one, and lets the count and burst change
    /// without losing usage.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self {
            name: Some(name.into()),
            ..self
        }
    }

    /// Keeps this limit apart from all limits outside the namespace, whatever they are named.
    /// Unlike a name, a namespace is not shown to clients. It takes the same characters.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        Self {
            namespace: Some(namespace.into()),
            ..self
        }
    }

    /// The limit, or an error that names the option at fault and its range.
    pub fn build(self) -> Result<Limit, Error> {
        let rate = self.rate.clone()?;
        self.validate(rate).map_err(Error::invalid)?;
        let capacity = self.burst.unwrap_or(rate.thousandths.div_ceil(1_000));
        let calendar = self.calendar(rate).map_err(Error::invalid)?;
        let lockout = self.lockout_steps().map_err(Error::invalid)?;
        let slices = (self.algorithm == Algorithm::SlidingSlices)
            .then(|| self.slices.unwrap_or(DEFAULT_SLICES));
        let identity = Identity {
            preflight: self.preflight,
            namespace: self.namespace.as_deref(),
            name: self.name.as_deref(),
            algorithm: self.algorithm,
            rate,
            capacity,
            aligned: self.aligned,
            slices,
            calendar: calendar.as_ref(),
            lockout: &lockout,
        };
        let former = self
            .former
            .or(Former::of(identity, self.is_in_anchors_offset()));
        let former_identity = former.and_then(|former| former.identity(identity));
        let text = identity.to_string();
        let id = digest(text.as_bytes());
        let mut validated = Validated {
            id,
            table: TablePlace::of(identity, id),
            meter: self.meter(rate, capacity, calendar, &text)?,
            identity: text,
            former,
            former_identity,
            offences: None,
            pauses: OnceLock::new(),
            spelled_out: OnceLock::new(),
            prefetch: self.prefetch_time().map_err(Error::invalid)?,
            algorithm: self.algorithm,
            rate,
            capacity,
            aligned: self.aligned,
            slices,
            name: self.name,
            namespace: self.namespace,
            preflight: self.preflight,
        };
        if !lockout.is_empty() {
            // The companion gets a copy of the text, which it could not make by itself.
            validated.spelled_out = Limit(Arc::new(validated.clone())).spell(&lockout).into();
            let meter = AnyMeter::Offences(Offences {
                steps: lockout.into(),
            });
            validated.offences = Some(validated.companion(meter, identity::of_offences));
        }
        Ok(Limit(Arc::new(validated)))
    }

    fn calendar(&self, rate: Rate) -> Result<Option<Calendar>, String> {
        if rate.months == 0 && self.timezone.is_none() && self.anchor.is_none() {
            if self.overage.or(self.keep).is_some() {
                return Err(
                    "overage and keep are for a calendar quota; write a rate in months, or \
                            add a timezone such as UTC"
                        .into(),
                );
            }
            return Ok(None);
        }
        if self.overage > Some(MAX_COUNT) {
            return Err(format!("overage must be 0 to {MAX_COUNT}, or unlimited"));
        }
        if self.keep > Some(MAX_KEEP) {
            return Err(format!("keep must be 0 to {MAX_KEEP}"));
        }
        let algorithm = self.algorithm;
        if algorithm != Algorithm::FixedWindow && rate.months > 0 {
            let days = rate.period / crate::clock::DAY;
            return Err(format!(
                "rate {rate}: a calendar quota is a fixed-window; leave algorithm out, or write \
                 {days}d for {algorithm}"
            ));
        }
        if algorithm != Algorithm::FixedWindow {
            return Err(format!(
                "timezone and anchor are for fixed-window; {algorithm} has none"
            ));
        }
        if self.aligned {
            return Err(
                "a calendar quota's windows follow its timezone and anchor; leave align out".into(),
            );
        }
        civil::calendar(rate, self.timezone.as_deref(), self.anchor.as_deref()).map(Some)
    }

    fn is_in_anchors_offset(&self) -> bool {
        self.timezone.is_none() && self.anchor.as_deref().and_then(civil::offset_of).is_some()
    }

    /// An unnamed quota has a usage for each calendar, so only one that is carried over can end
    /// elsewhere.
    fn moves_window(&self) -> bool {
        let has_own_calendar = self.timezone.is_some() || self.anchor.is_some();
        !self.keeps_window
            && (has_own_calendar && self.name.is_some() || self.is_in_anchors_offset())
    }

    fn lockout_steps(&self) -> Result<Vec<u64>, String> {
        let Some(steps) = &self.lockout else {
            return Ok(Vec::new());
        };
        if !(1..=MAX_LOCKOUT_STEPS).contains(&steps.len()) {
            return Err(format!(
                "lockout takes 1 to {MAX_LOCKOUT_STEPS} times, such as [\"15min\", \"1h\"]"
            ));
        }
        if !steps
            .iter()
            .all(|step| (1_000..=MAX_PERIOD.into()).contains(&step.as_micros()))
        {
            return Err("each time in lockout must be 1ms to 366d".into());
        }
        Ok(steps.iter().map(|step| step.as_micros() as u64).collect())
    }

    fn prefetch_time(&self) -> Result<u64, String> {
        let Some(time) = self.prefetch else {
            return Ok(0);
        };
        let algorithm = self.algorithm;
        if !algorithm.is_bucket()
            && !matches!(algorithm, Algorithm::FixedWindow | Algorithm::SlidingSlices)
        {
            return Err(format!(
                "prefetch is for sliding-slices, token-bucket, leaky-bucket and fixed-window; \
                 {algorithm} has none"
            ));
        }
        if self.lockout.is_some() {
            return Err(
                "prefetch cannot go with lockout, since units held elsewhere would make false \
                 offences"
                    .into(),
            );
        }
        if !(Duration::from_millis(10)..=Duration::from_secs(60)).contains(&time) {
            return Err(format!("prefetch must be 10ms to 60s, not {time:?}"));
        }
        Ok(time.as_micros() as u64)
    }

    fn meter(
        &self,
        rate: Rate,
        capacity: u64,
        calendar: Option<Calendar>,
        identity: &str,
    ) -> Result<AnyMeter, Error> {
        if let Some(calendar) = calendar {
            let overage = self.overage.unwrap_or(0);
            let quota = Quota {
                count: capacity,
                overage: if overage.max(capacity) == MAX_COUNT {
                    MAX_USED
                } else {
                    overage
                },
                keep: self.keep.unwrap_or(DEFAULT_KEEP),
                grain: rate.period,
            };
            let is_listed = self.namespace.is_some() && self.name.is_some() && !self.preflight;
            let listed_as = is_listed.then(|| identity.into());
            let meter = CalendarWindow::new(quota, calendar, self.moves_window(), listed_as);
            return Ok(AnyMeter::CalendarWindow(meter));
        }
        let bucket = |tick| {
            Bucket::new(rate.thousandths, rate.period, capacity, tick).ok_or_else(|| {
                Error::invalid(format!(
                    "burst {capacity} must refill within 100 years, which {rate} does not do"
                ))
            })
        };
        Ok(match self.algorithm {
            Algorithm::TokenBucket => AnyMeter::Bucket(bucket(rate.period)?),
            Algorithm::LeakyBucket => AnyMeter::Bucket(bucket(1)?),
            Algorithm::FixedWindow => {
                AnyMeter::FixedWindow(FixedWindow::new(capacity, rate.period, self.aligned))
            }
            Algorithm::SlidingLog => AnyMeter::ChargeLog(ChargeLog::new(capacity, rate.period)),
            Algorithm::SlidingCounter => {
                AnyMeter::SlidingCounter(SlidingCounter::new(capacity, rate.period))
            }
            Algorithm::Concurrent => AnyMeter::Slots(Slots { count: capacity }),
            Algorithm::SlidingSlices => AnyMeter::SlidingSlices(SlidingSlices::new(
                capacity,
                rate.period,
                self.slices.unwrap_or(DEFAULT_SLICES),
            )),
        })
    }

    fn validate(&self, rate: Rate) -> Result<(), String> {
        let algorithm = self.algorithm;
        if algorithm == Algorithm::Concurrent && rate.thousandths > MAX_SLOTS * 1_000 {
            return Err(format!("concurrent must be 0 to {MAX_SLOTS}"));
        }
        if algorithm == Algorithm::Concurrent && self.lockout.is_some() {
            return Err("lockout is for rates and quotas; a concurrent limit has none".into());
        }
        if let Some(burst) = self.burst {
            if !algorithm.is_bucket() {
                return Err(format!(
                    "burst is for token-bucket and leaky-bucket; {algorithm} has none"
                ));
            }
            if burst > MAX_COUNT {
                return Err(format!("burst must be 0 to {MAX_COUNT}"));
            }
            if burst > 0 && rate.thousandths == 0 {
                return Err("burst needs a rate above 0 to refill it".into());
            }
        }
        if let Some(slices) = self.slices {
            if algorithm != Algorithm::SlidingSlices {
                return Err(format!(
                    "slices is for sliding-slices; {algorithm} has none"
                ));
            }
            if !(1..=MAX_SLICES).contains(&slices) {
                return Err(format!("slices must be 1 to {MAX_SLICES}"));
            }
        }
        if self.aligned && algorithm != Algorithm::FixedWindow {
            return Err(format!("align is for fixed-window; {algorithm} has none"));
        }
        if !algorithm.is_bucket() && !rate.thousandths.is_multiple_of(1_000) {
            return Err(format!(
                "rate {rate}: {algorithm} needs a whole count; only the buckets take a fraction"
            ));
        }
        if algorithm == Algorithm::SlidingLog && rate.thousandths > MAX_LOG_COUNT * 1_000 {
            return Err(format!(
                "rate {rate}: a sliding-log's count must be 0 to {MAX_LOG_COUNT}; use \
                 sliding-slices above"
            ));
        }
        validate_name("name", self.name.as_deref())?;
        validate_name("namespace", self.namespace.as_deref())
    }
}

fn validate_name(field: &str, text: Option<&str>) -> Result<(), String> {
    let Some(text) = text else { return Ok(()) };
    let is_printable = text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    if !is_printable || !(1..=MAX_NAME_BYTES).contains(&text.len()) {
        return Err(format!(
            "{field} {} must be 1 to {MAX_NAME_BYTES} printable ASCII characters",
            quoted(text)
        ));
    }
    Ok(())
}
