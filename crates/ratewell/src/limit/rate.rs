//! A count per period, and the ways people write one.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::algorithm::Algorithm;
use crate::clock::{DAY, SECOND};
use crate::error::Error;
use crate::text::{quoted, rates_in};

/// The most that a count, a burst or a cost may be.
pub const MAX_COUNT: u64 = 1_000_000_000_000;
pub(super) const MAX_PERIOD: u64 = 366 * DAY;

/// Each unit in microseconds, with its spellings. The first spelling is the one we print.
const UNITS: [(u64, &[&str]); 6] = [
    (7 * DAY, &["w", "wk", "wks", "week", "weeks"]),
    (DAY, &["d", "day", "days"]),
    (3_600 * SECOND, &["h", "hr", "hrs", "hour", "hours"]),
    (60 * SECOND, &["min", "m", "mins", "minute", "minutes"]),
    (SECOND, &["s", "sec", "secs", "second", "seconds"]),
    (1_000, &["ms", "msec", "millisecond", "milliseconds"]),
];

/// The units of no fixed length, in months, with their spellings.
const CALENDAR_UNITS: [(u64, &[&str]); 2] = [
    (1, &["month", "months", "mo", "mon"]),
    (12, &["year", "years", "y", "yr", "yrs"]),
];

/// A count per period, held exactly: 0 to 10^12 with up to three decimals, per 1 ms to 366 days or
/// per 1 to 12 months.
///
/// ```
/// use ratewell::Rate;
///
/// let rate: Rate = "5 per 10 minutes".parse()?;
/// assert_eq!(rate.to_string(), "5/10min");
/// assert_eq!(rate, Rate::new(5, std::time::Duration::from_secs(600))?);
/// # Ok::<(), ratewell::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Rate {
    pub(crate) thousandths: u64,
    /// In microseconds. For months it is only their usual length.
    pub(crate) period: u64,
    /// 0 for a period of fixed length.
    pub(crate) months: u8,
}

impl Rate {
    /// A whole count per period. For a fractional count, parse text such as `"1.5/2s"`.
    pub fn new(count: u64, period: Duration) -> Result<Self, Error> {
        if !period.subsec_nanos().is_multiple_of(1_000) {
            return Err(Error::invalid(
                "rate: the period must be a whole number of microseconds",
            ));
        }
        Self::bounded(u128::from(count) * 1_000, period.as_micros())
            .map_err(|why| Error::invalid(format!("rate: {why}")))
    }

    /// The count. Decisions use its exact value, not this float.
    pub fn count(&self) -> f64 {
        self.thousandths as f64 / 1_000.0
    }

    /// The period.
    pub fn period(&self) -> Period {
        match self.months {
            0 => Period::Fixed(Duration::from_micros(self.period)),
            months => Period::Months(months),
        }
    }

    /// What enforces this rate when no option is set. That is sliding slices, but months make a
    /// fixed window, and a count with a fraction a leaky bucket.
    pub fn default_algorithm(&self) -> Algorithm {
        if self.months > 0 {
            Algorithm::FixedWindow
        } else if self.thousandths.is_multiple_of(1_000) {
            Algorithm::default()
        } else {
            Algorithm::LeakyBucket
        }
    }

    fn bounded(thousandths: u128, period: u128) -> Result<Self, String> {
        if thousandths > u128::from(MAX_COUNT) * 1_000 {
            return Err(format!("the count must be 0 to {MAX_COUNT}"));
        }
        if !(1_000..=u128::from(MAX_PERIOD)).contains(&period) {
            return Err("the period must be 1ms to 366d".into());
        }
        Ok(Self {
            thousandths: thousandths as u64,
            period: period as u64,
            months: 0,
        })
    }

    fn parse(text: &str) -> Result<Self, String> {
        if rates_in(text).nth(1).is_some() {
            return Err(
                "this is several limits; give them as a list, such as [20/s, 9000/month]".into(),
            );
        }
        if text.contains(',') {
            return Err(
                "a comma is ambiguous; write 1.5/s for a fraction, or 1000/s for a thousand".into(),
            );
        }
        let most = MAX_COUNT.to_string();
        let (count, rest) = match text.trim().split_at_checked(UNLIMITED.len()) {
            Some((word, rest)) if word.eq_ignore_ascii_case(UNLIMITED) => {
                (&*most, rest.trim_start())
            }
            _ => split_number(text.trim()),
        };
        if count.is_empty() {
            return Err(
                "it must start with a count of 0 or more; write COUNT/PERIOD, such as 100/min"
                    .into(),
            );
        }
        if rest.is_empty() {
            return Err("it has no period; write COUNT/PERIOD, such as 100/s or 100/min".into());
        }
        let period =
            after_separator(rest).ok_or("write COUNT/PERIOD, such as 100/min or 5/15min")?;
        let thousandths =
            scale(count, 1_000).ok_or("the count must be a number with at most three decimals")?;
        let Some(months) = parse_months(period)? else {
            return Self::bounded(thousandths, parse_period(period)?);
        };
        Ok(Self {
            months,
            ..Self::bounded(
                thousandths,
                Period::Months(months).typical_length().as_micros(),
            )?
        })
    }
}

/// In the place of a count, this word stands for the greatest.
pub(crate) const UNLIMITED: &str = "unlimited";

fn split_number(text: &str) -> (&str, &str) {
    let end = text
        .find(|c: char| !c.is_ascii_digit() && c != '.' && c != '_')
        .unwrap_or(text.len());
    (&text[..end], text[end..].trim_start())
}

/// What follows `/` or `per`, either of which may come after a word for "requests".
fn after_separator(text: &str) -> Option<&str> {
    fn strip<'a>(text: &'a str, word: &str) -> Option<&'a str> {
        text.get(..word.len())?
            .eq_ignore_ascii_case(word)
            .then(|| text[word.len()..].trim_start())
    }
    let text = ["requests", "request", "reqs", "req", "r"]
        .iter()
        .find_map(|word| strip(text, word))
        .unwrap_or(text);
    strip(text, "/").or_else(|| strip(text, "per"))
}

/// `None` if the unit is neither months nor years.
fn parse_months(text: &str) -> Result<Option<u8>, String> {
    let (amount, unit) = split_number(text);
    let unit = unit.to_ascii_lowercase();
    let Some((unit, _)) = CALENDAR_UNITS
        .iter()
        .find(|(_, names)| names.contains(&unit.as_str()))
    else {
        return Ok(None);
    };
    match scale(if amount.is_empty() { "1" } else { amount }, *unit) {
        Some(months @ 1..=12) => Ok(Some(months as u8)),
        _ => Err("the period must be 1 to 12 whole months, or 1 year".into()),
    }
}

/// A length of time with the units of a period, such as `15min`.
#[cfg(feature = "serde")]
pub(crate) fn parse_time(text: &str) -> Option<Duration> {
    let text = text.trim();
    let micros = parse_period(text)
        .ok()
        .filter(|_| text.starts_with(|c: char| c.is_ascii_digit()))?;
    Some(Duration::from_micros(micros.try_into().unwrap_or(u64::MAX)))
}

fn parse_period(text: &str) -> Result<u128, String> {
    let (amount, unit) = split_number(text);
    let lower = unit.to_ascii_lowercase();
    if unit == "M" {
        return Err("M could be a minute or a month; write min or month".into());
    }
    let (micros, _) = UNITS
        .iter()
        .find(|(_, names)| names.contains(&lower.as_str()))
        .ok_or(
            "the period must be a positive amount of ms, s, min, h, d, week, month or year, such \
             as 10/s or 5/15min",
        )?;
    let amount = if amount.is_empty() { "1" } else { amount };
    scale(amount, *micros).ok_or_else(|| "the period must be a whole number of microseconds".into())
}

/// `decimal * unit`, if that is a whole number. Saturates, so that a huge number fails the range
/// check.
fn scale(decimal: &str, unit: u64) -> Option<u128> {
    fn digits(text: &str) -> Option<u128> {
        text.chars().try_fold(0u128, |sum, c| {
            Some(
                sum.saturating_mul(10)
                    .saturating_add(c.to_digit(10)?.into()),
            )
        })
    }
    let plain = decimal.replace('_', "");
    let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let fraction = fraction.trim_end_matches('0');
    if fraction.len() > 20 {
        return None;
    }
    let (part, divisor) = (
        digits(fraction)? * u128::from(unit),
        10u128.pow(fraction.len() as u32),
    );
    let whole = digits(whole)?.saturating_mul(unit.into());
    part.is_multiple_of(divisor)
        .then(|| whole.saturating_add(part / divisor))
}

impl FromStr for Rate {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text).map_err(|why| Error::invalid(format!("rate {}: {why}", quoted(text))))
    }
}

fn decimal(thousandths: u64) -> String {
    let text = format!("{}.{:03}", thousandths / 1_000, thousandths % 1_000);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

impl fmt::Display for Rate {
    /// The shortest spelling. It is part of stored key names, so it must never change.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let period = self.period().to_string();
        let bare_unit = period
            .strip_prefix('1')
            .filter(|unit| unit.starts_with(char::is_alphabetic));
        write!(
            f,
            "{}/{}",
            decimal(self.thousandths),
            bare_unit.unwrap_or(&period)
        )
    }
}

/// The period of a [`Rate`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Period {
    /// A period that always has this length.
    Fixed(Duration),
    /// A number of calendar months, from 1 to 12. Their length varies.
    Months(u8),
}

impl Period {
    /// A length for reports and estimates, with 30 days to a month and 365 to a year. No decision
    /// uses it.
    pub fn typical_length(self) -> Duration {
        match self {
            Self::Fixed(length) => length,
            Self::Months(12) => Duration::from_micros(365 * DAY),
            Self::Months(months) => Duration::from_micros(30 * u64::from(months) * DAY),
        }
    }
}

impl fmt::Display for Period {
    /// Such as `1s`, `15min`, `1month`, `3months` or `1year`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Fixed(length) => f.write_str(&time_text(length.as_micros() as u64)),
            Self::Months(1) => f.write_str("1month"),
            Self::Months(12) => f.write_str("1year"),
            Self::Months(months) => write!(f, "{months}months"),
        }
    }
}

/// Microseconds in the largest unit, up to days, that divides them: `1s`, `15min`, `1.5ms`.
pub(super) fn time_text(micros: u64) -> String {
    match UNITS[1..]
        .iter()
        .find(|(unit, _)| micros.is_multiple_of(*unit))
    {
        Some((unit, names)) => format!("{}{}", micros / unit, names[0]),
        None => format!("{}ms", decimal(micros)),
    }
}
