//! A limit: an algorithm with its parameters, validated once.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::algorithm::{AnyMeter, Bucket, FixedWindow, Ledger, SlidingCounter};
use crate::error::{Error, quoted};
use crate::item::Item;
use crate::rate::{MAX_COUNT, Rate, period_text};

const MAX_LOG_COUNT: u64 = 1_000_000;
const MAX_SLICES: u32 = 1_000;
const DEFAULT_SLICES: u32 = 60;
const MAX_NAME_BYTES: usize = 128;

/// How a limit of `N` per period `P` counts. The [crate's guide](crate#choosing-an-algorithm) compares them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
#[non_exhaustive]
pub enum Algorithm {
    /// Holds up to `burst` tokens, and gains `N` at the end of each whole period.
    TokenBucket,
    /// Holds up to `burst` units, and drains continuously at `N / P`. Also known as GCRA.
    #[default]
    LeakyBucket,
    /// Counts in windows of `P` that open at the first charge, or follow the clock.
    FixedWindow,
    /// Remembers each charge for `P`. Exact in every span; its memory grows with `N`.
    SlidingLog,
    /// Estimates the last `P` from the counts of this window and the one before.
    SlidingCounter,
    /// Counts in slices of `P`. Never exceeds `N`, and errs by at most one slice toward denying.
    SlidingSlices,
}

impl Algorithm {
    /// Every algorithm.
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
        self.names().0
    }

    /// Whether the algorithm takes a burst and a fractional count.
    pub fn is_bucket(self) -> bool {
        matches!(self, Self::TokenBucket | Self::LeakyBucket)
    }

    /// The full name, and the short one in stored keys.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::TokenBucket => ("token-bucket", "tb"),
            Self::LeakyBucket => ("leaky-bucket", "lb"),
            Self::FixedWindow => ("fixed-window", "fw"),
            Self::SlidingLog => ("sliding-log", "sl"),
            Self::SlidingCounter => ("sliding-counter", "sc"),
            Self::SlidingSlices => ("sliding-slices", "ss"),
        }
    }
}

impl FromStr for Algorithm {
    type Err = Error;

    /// Ignores case, takes `_` for `-`, and takes `gcra` for the leaky bucket.
    fn from_str(text: &str) -> Result<Self, Error> {
        let name = text.trim().to_ascii_lowercase().replace('_', "-");
        let name = if name == "gcra" { Self::LeakyBucket.name() } else { &name };
        Self::ALL.iter().copied().find(|algorithm| algorithm.name() == name).ok_or_else(|| {
            let known: Vec<_> = Self::ALL.iter().map(|algorithm| algorithm.name()).collect();
            Error::invalid(format!("algorithm {} is unknown; write one of {}", quoted(text), known.join(", ")))
        })
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// What each key may do: a rate and the algorithm that enforces it. Cheap to clone.
///
/// Usage belongs to a limit and a key. An unnamed limit is identified by all of its parameters. A
/// [named](LimitBuilder::named) one keeps its usage when its count or burst changes.
///
/// ```
/// use std::time::Duration;
/// use ratewell::Limit;
///
/// let steady: Limit = "100/min".parse()?; // a leaky bucket
/// let api = Limit::token_bucket(1, Duration::from_secs(1)).burst(10).named("api").build()?;
/// assert_eq!((steady.capacity(), api.capacity()), (100, 10));
/// # Ok::<(), ratewell::Error>(())
/// ```
#[derive(Clone)]
pub struct Limit(pub(crate) Arc<Validated>);

pub(crate) struct Validated {
    pub(crate) meter: AnyMeter,
    /// A digest of `identity`, for the memory store.
    pub(crate) id: u128,
    /// Equal for limits that share usage. It is part of stored key names, so it must never change.
    pub(crate) identity: String,
    algorithm: Algorithm,
    rate: Rate,
    capacity: u64,
    aligned: bool,
    slices: Option<u32>,
    name: Option<String>,
    #[cfg(feature = "tower")]
    namespace: Option<String>,
}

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

    /// This limit on one key at a cost of 1, for [`Store::check_all`](crate::Store::check_all).
    pub fn on<'a>(&'a self, key: &'a (impl AsRef<[u8]> + ?Sized)) -> Item<'a> {
        Item::new(self, key.as_ref())
    }

    /// The algorithm.
    pub fn algorithm(&self) -> Algorithm {
        self.0.algorithm
    }

    /// The rate.
    pub fn rate(&self) -> Rate {
        self.0.rate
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

    /// Ten times this limit, as far as the bounds allow, with usage of its own.
    #[cfg(feature = "tower")]
    pub(crate) fn for_preflights(&self) -> Self {
        let Validated { algorithm, rate, capacity, aligned, slices, .. } = *self.0;
        let most = if algorithm == Algorithm::SlidingLog { MAX_LOG_COUNT } else { MAX_COUNT };
        let builder = LimitBuilder {
            burst: algorithm.is_bucket().then_some((capacity * 10).min(most)),
            aligned,
            slices,
            name: self.0.name.clone(),
            namespace: self.0.namespace.clone(),
            preflight: true,
            ..Self::builder(algorithm, Rate { thousandths: (rate.thousandths * 10).min(most * 1_000), ..rate })
        };
        builder.build().unwrap_or_else(|_| self.clone())
    }
}

impl FromStr for Limit {
    type Err = Error;

    /// A [`Rate`], enforced by the default algorithm.
    fn from_str(text: &str) -> Result<Self, Error> {
        Self::builder(Algorithm::default(), text.parse()?).build()
    }
}

impl PartialEq for Limit {
    fn eq(&self, other: &Self) -> bool {
        self.shares_usage_with(other) && self.rate() == other.rate() && self.capacity() == other.capacity()
    }
}

impl Eq for Limit {}

impl fmt::Display for Limit {
    /// A description for people, such as `1/s token-bucket, burst 10`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.rate(), self.algorithm())?;
        match self.slices() {
            Some(slices) if slices != DEFAULT_SLICES => write!(f, ", {slices} slices"),
            _ if self.is_aligned_to_clock() => write!(f, ", aligned to the clock"),
            _ if self.capacity() * 1_000 != self.rate().thousandths => write!(f, ", burst {}", self.capacity()),
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Limit({self}; {})", self.0.identity)
    }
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
    name: Option<String>,
    namespace: Option<String>,
    preflight: bool,
}

impl LimitBuilder {
    fn new(algorithm: Algorithm, rate: Result<Rate, Error>) -> Self {
        Self {
            algorithm,
            rate,
            burst: None,
            aligned: false,
            slices: None,
            name: None,
            namespace: None,
            preflight: false,
        }
    }

    /// The size of a bucket. The default is the count, rounded up.
    pub fn burst(self, burst: u64) -> Self {
        Self { burst: Some(burst), ..self }
    }

    /// Starts fixed windows at multiples of the period since the Unix epoch, not at the first charge.
    pub fn align_to_clock(self) -> Self {
        Self { aligned: true, ..self }
    }

    /// How many slices [`Algorithm::SlidingSlices`] cuts the period into: 1 to 1,000, by default 60.
    pub fn slices(self, slices: u32) -> Self {
        Self { slices: Some(slices), ..self }
    }

    /// Names the limit, in 1 to 128 printable ASCII characters. The name shows in headers, keeps this limit's usage
    /// apart from that of an equal one, and lets the count and burst change without losing usage.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Keeps this limit apart from all limits outside the namespace, whatever they are named. Unlike a name, a
    /// namespace is not shown to clients. It takes the same characters.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// The limit, or an error that names the option at fault and its range.
    pub fn build(self) -> Result<Limit, Error> {
        let (algorithm, rate) = (self.algorithm, self.rate.clone()?);
        self.validate(rate).map_err(Error::invalid)?;
        let capacity = self.burst.unwrap_or(rate.thousandths.div_ceil(1_000));
        let slices = self.slices.unwrap_or(DEFAULT_SLICES);
        let meter = match algorithm {
            Algorithm::TokenBucket => AnyMeter::Bucket(Bucket::token(rate, capacity)?),
            Algorithm::LeakyBucket => AnyMeter::Bucket(Bucket::leaky(rate, capacity)?),
            Algorithm::FixedWindow => AnyMeter::FixedWindow(FixedWindow::new(capacity, rate.period, self.aligned)),
            Algorithm::SlidingLog => AnyMeter::Ledger(Ledger::log(capacity, rate.period)),
            Algorithm::SlidingCounter => AnyMeter::SlidingCounter(SlidingCounter::new(capacity, rate.period)),
            Algorithm::SlidingSlices => AnyMeter::Ledger(Ledger::sliced(capacity, rate.period, slices)),
        };
        let slices = (algorithm == Algorithm::SlidingSlices).then_some(slices);
        let identity = self.identity(rate, capacity, slices);
        let (id, aligned, name) = (digest(identity.as_bytes()), self.aligned, self.name);
        Ok(Limit(Arc::new(Validated {
            meter,
            id,
            identity,
            algorithm,
            rate,
            capacity,
            aligned,
            slices,
            name,
            #[cfg(feature = "tower")]
            namespace: self.namespace,
        })))
    }

    fn validate(&self, rate: Rate) -> Result<(), String> {
        let algorithm = self.algorithm;
        let require = |holds: bool, why: fmt::Arguments| if holds { Ok(()) } else { Err(why.to_string()) };
        if let Some(burst) = self.burst {
            let bucket = algorithm.is_bucket();
            require(bucket, format_args!("burst is for token-bucket and leaky-bucket; {algorithm} has none"))?;
            require(burst <= MAX_COUNT, format_args!("burst must be 0 to {MAX_COUNT}"))?;
            require(burst == 0 || rate.thousandths > 0, format_args!("burst needs a rate above 0 to refill it"))?;
        }
        if let Some(slices) = self.slices {
            let sliced = algorithm == Algorithm::SlidingSlices;
            require(sliced, format_args!("slices is for sliding-slices; {algorithm} has none"))?;
            require((1..=MAX_SLICES).contains(&slices), format_args!("slices must be 1 to {MAX_SLICES}"))?;
        }
        require(
            !self.aligned || algorithm == Algorithm::FixedWindow,
            format_args!("align is for fixed-window; {algorithm} has none"),
        )?;
        require(
            algorithm.is_bucket() || rate.thousandths.is_multiple_of(1_000),
            format_args!("rate {rate}: {algorithm} needs a whole count; only the buckets take a fraction"),
        )?;
        require(
            algorithm != Algorithm::SlidingLog || rate.thousandths <= MAX_LOG_COUNT * 1_000,
            format_args!("rate {rate}: a sliding-log's count must be 0 to {MAX_LOG_COUNT}; use sliding-slices above"),
        )?;
        for (field, text) in [("name", &self.name), ("namespace", &self.namespace)] {
            let Some(text) = text else { continue };
            require(
                (1..=MAX_NAME_BYTES).contains(&text.len()) && text.bytes().all(|byte| matches!(byte, b' '..=b'~')),
                format_args!("{field} {} must be 1 to {MAX_NAME_BYTES} printable ASCII characters", quoted(text)),
            )?;
        }
        Ok(())
    }

    /// `[preflight~][NAMESPACE@][NAME=]ALGORITHM/PARAMETERS`, as docs/stored-format.md describes.
    fn identity(&self, rate: Rate, capacity: u64, slices: Option<u32>) -> String {
        let mut text = String::from(if self.preflight { "preflight~" } else { "" });
        for (part, end) in [(&self.namespace, '@'), (&self.name, '=')] {
            let Some(part) = part else { continue };
            for c in part.chars() {
                match c {
                    'a'..='z' | 'A'..='Z' | '0'..='9' | '-' | '_' | '.' => text.push(c),
                    _ => text += &format!("%{:02X}", c as u8),
                }
            }
            text.push(end);
        }
        text += self.algorithm.names().1;
        text += &match self.name {
            Some(_) => format!("/{}", period_text(rate.period)),
            None if self.algorithm.is_bucket() => format!("/{rate}/{capacity}"),
            None => format!("/{rate}"),
        };
        if self.aligned {
            text += "/clock";
        }
        if let Some(slices) = slices {
            text += &format!("/{slices}");
        }
        text
    }
}

/// SHA-256, cut to its first 128 bits.
pub(crate) fn digest(bytes: &[u8]) -> u128 {
    let mut half = [0; 16];
    half.copy_from_slice(&Sha256::digest(bytes)[..16]);
    u128::from_be_bytes(half)
}
