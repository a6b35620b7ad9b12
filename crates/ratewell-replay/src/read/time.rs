//! Times as logs and spreadsheets write them, in Unix microseconds. One with no offset is taken as
//! UTC.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use smallvec::SmallVec;

use super::record::Unread;
use ratewell::text::printable;

/// The start of 2100.
const MAX_MICROS: u64 = 4_102_444_800_000_000;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = [
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum DateOrder {
    DayFirst,
    MonthFirst,
}

pub(super) struct Times {
    /// The order from `--date-order`, or from an earlier date that could be read only one way.
    order: Option<DateOrder>,
    /// A cache of parsed times, indexed by the text's hash. Nearby lines repeat the same few times.
    recent: [(Vec<u8>, u64); 64],
    hasher: RandomState,
}

impl Times {
    pub(super) fn new(order: Option<DateOrder>) -> Self {
        Self {
            order,
            recent: std::array::from_fn(|_| (b"0".into(), 0)),
            hasher: RandomState::default(),
        }
    }

    pub(super) fn parse(&mut self, bytes: &[u8]) -> Result<u64, Unread> {
        let place = self.hasher.hash_one(bytes) as usize % self.recent.len();
        if self.recent[place].0 != bytes {
            let text = std::str::from_utf8(bytes)
                .unwrap_or_default()
                .trim()
                .trim_matches(['[', ']']);
            let micros = match rfc_3339(text).or_else(|| unix(text)) {
                Some(micros) => Some(micros),
                None => self.calendar(text)?,
            };
            self.recent[place].1 =
                micros
                    .filter(|micros| *micros < MAX_MICROS)
                    .ok_or_else(|| {
                        Unread::Skip(
                            format!(
                                "\"{}\" is no time from 1970 to 2099 with a full date, a time of \
                                 day and, for a zone, its offset",
                                printable(bytes, 40)
                            )
                            .into(),
                        )
                    })?;
            bytes.clone_into(&mut self.recent[place].0);
        }
        Ok(self.recent[place].1)
    }

    fn calendar(&mut self, text: &str) -> Result<Option<u64>, Unread> {
        let Some(written) = Written::read(text) else {
            return Ok(None);
        };
        let (year, month, day) = match (written.month, &written.date[..]) {
            (Some(month), &[year @ 1_000..=9_999, day] | &[day, year]) => (year, month, day),
            (None, &[year @ 1_000..=9_999, month, day]) => (year, month, day),
            (None, &[first, second, year]) => {
                let is_dotted = text
                    .trim_start_matches(|c: char| c.is_ascii_digit())
                    .starts_with('.');
                let evident = if first > 12 || is_dotted {
                    Some(DateOrder::DayFirst)
                } else {
                    (second > 12).then_some(DateOrder::MonthFirst)
                };
                self.order = self.order.or(evident);
                match self.order {
                    Some(DateOrder::MonthFirst) => (year, first, second),
                    None if first != second => {
                        return Err(Unread::Stop(format!(
                            "the date in \"{}\" is ambiguous: the day or the month may be first; \
                             add --date-order day-first or month-first",
                            printable(text.as_bytes(), 40)
                        )));
                    }
                    _ => (year, second, first),
                }
            }
            _ => return Ok(None),
        };
        Ok(written.on(if year < 100 { year + 2_000 } else { year }, month, day))
    }
}

/// A fast path for the usual spelling, which jiff reads far quicker than `Written` does.
fn rfc_3339(text: &str) -> Option<u64> {
    let time: Timestamp = text
        .get(10..11)
        .filter(|mark| *mark == "T")
        .and_then(|_| text.parse().ok())?;
    time.as_microsecond().try_into().ok()
}

/// Seconds, milliseconds, microseconds or nanoseconds, told apart by size. No float is involved, so
/// it is exact.
fn unix(text: &str) -> Option<u64> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
    let exponent: usize = exponent.parse().ok().filter(|exponent| *exponent < 20)?;
    // A spreadsheet's 1.79876E+09 has lost its seconds.
    let is_rounded = text.contains("E+") && fraction.len() < exponent.min(9);
    if whole.is_empty()
        || is_rounded
        || !whole
            .bytes()
            .chain(fraction.bytes())
            .all(|byte| byte.is_ascii_digit())
    {
        return None;
    }
    let mut digits = whole
        .bytes()
        .chain(fraction.bytes())
        .chain(std::iter::repeat(b'0'))
        .take(whole.len() + exponent + 6);
    let millionths = digits.try_fold(0u128, |sum, digit| {
        sum.checked_mul(10)?.checked_add((digit - b'0').into())
    })?;
    let per_second = [1, 1_000, 1_000_000, 1_000_000_000]
        .into_iter()
        .find(|unit| millionths / unit < 10u128.pow(17))?;
    (millionths / per_second).try_into().ok()
}

/// The parts of a date and a time of day, in whatever order and with whatever between them.
#[derive(Default)]
struct Written {
    date: SmallVec<[i16; 4]>,
    month: Option<i16>,
    clock: SmallVec<[i8; 4]>,
    nanos: i32,
    afternoon: Option<bool>,
    offset_seconds: i32,
}

impl Written {
    fn read(text: &str) -> Option<Self> {
        let (mut written, mut rest, mut before) = (Self::default(), text, ' ');
        while let Some(first) = rest.chars().next().filter(|_| text.len() <= 64) {
            let same_kind = |c: char| {
                if first.is_ascii_digit() {
                    c.is_ascii_digit()
                } else {
                    c.is_ascii_alphabetic()
                }
            };
            let length = if first.is_ascii_alphanumeric() {
                rest.find(|c| !same_kind(c)).unwrap_or(rest.len())
            } else {
                first.len_utf8()
            };
            let token;
            (token, rest) = rest.split_at(length);
            let has_date = written.date.len() + usize::from(written.month.is_some()) == 3;
            match first {
                '+' | '-' if written.clock.len() >= 2 && has_date => {
                    return written.with_offset(first, rest);
                }
                '0'..='9' if matches!(before, '.' | ',') && written.clock.len() == 3 => {
                    let digits = &token[..token.len().min(9)];
                    written.nanos =
                        digits.parse::<i32>().ok()? * 10_i32.pow(9 - digits.len() as u32);
                }
                '0'..='9'
                    if has_date || before == ':' || rest.starts_with(':') && token.len() <= 2 =>
                {
                    written.clock.push(token.parse().ok()?)
                }
                '0'..='9' => written.date.push(token.parse().ok()?),
                _ if first.is_ascii_alphabetic() => written.word(token)?,
                _ if first.is_whitespace() || "/-.,:@".contains(first) => {}
                _ => return None,
            }
            before = first;
        }
        Some(written)
    }

    fn word(&mut self, word: &str) -> Option<()> {
        let is = |name: &str| name.eq_ignore_ascii_case(word);
        let abbreviates = |name: &&str| word.len() >= 3 && name.get(..word.len()).is_some_and(is);
        if let Some(month) = MONTHS.iter().position(abbreviates) {
            self.month = Some(month as i16 + 1);
        } else if is("am") || is("pm") {
            self.afternoon = Some(is("pm"));
        } else if !["t", "z", "utc", "gmt", "at", "st", "nd", "rd", "th"]
            .into_iter()
            .any(is)
            && !WEEKDAYS.iter().any(abbreviates)
        {
            return None;
        }
        Some(())
    }

    /// Reads the offset and ignores the rest, since Go and JavaScript add the zone's name after it.
    fn with_offset(self, sign: char, rest: &str) -> Option<Self> {
        let offset = rest.split([' ', '[']).next()?;
        let (hours, minutes) = offset
            .split_once(':')
            .or_else(|| offset.split_at_checked(2))?;
        let minutes: u8 = if minutes.is_empty() {
            0
        } else {
            minutes.parse().ok().filter(|minutes| *minutes < 60)?
        };
        let seconds = i32::from(hours.parse::<u8>().ok()?) * 3_600 + i32::from(minutes) * 60;
        Some(Self {
            offset_seconds: if sign == '-' { -seconds } else { seconds },
            ..self
        })
    }

    fn on(&self, year: i16, month: i16, day: i16) -> Option<u64> {
        let (hour, minute, second) = match self.clock[..] {
            [hour, minute] => (hour, minute, 0),
            [hour, minute, second] => (hour, minute, if second == 60 { 59 } else { second }),
            _ => return None,
        };
        let hour = self
            .afternoon
            .map_or(hour, |afternoon| hour % 12 + 12 * i8::from(afternoon));
        let civil = DateTime::new(
            year,
            month.try_into().ok()?,
            day.try_into().ok()?,
            hour,
            minute,
            second,
            self.nanos,
        )
        .ok()?;
        Offset::from_seconds(self.offset_seconds)
            .ok()?
            .to_timestamp(civil)
            .ok()?
            .as_microsecond()
            .try_into()
            .ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_the_same_instant() {
        let seconds = [
            "1798210805",
            "1798210805000",
            "1798210805000000000",
            "1.798210805e9",
            "2026-12-25T15:00:05Z",
            "2026-12-25 15:00:05",
            "2026-12-25t10:00:05-05:00",
            "25/Dec/2026:18:30:05 +0330",
            "2026/12/25 15:00:05",
            "25.12.2026 15:00:05",
            "12/25/26 3:00:05\u{202f}PM",
            "Fri, 25 Dec 2026 15:00:05 GMT",
            "December 25th, 2026 at 3:00:05 pm",
            "Fri Dec 25 15:00:05 2026",
            "2026-12-25 16:00:05 +0100 CET",
            "2026-12-25 17:00:05+02",
            "Dec 25, 2026 @ 15:00:05.000",
            "[25/Dec/2026:15:00:05 +0000]",
        ];
        for text in seconds {
            assert_eq!(
                Times::new(None).parse(text.as_bytes()).ok(),
                Some(1_798_210_805_000_000),
                "{text}"
            );
        }
        for text in [
            "1798210805.000001",
            "1798210805,0000019",
            "1798210805000.001",
            "2026-12-25T15:00:05.0000019999Z",
        ] {
            assert_eq!(
                Times::new(None).parse(text.as_bytes()).ok(),
                Some(1_798_210_805_000_001),
                "{text}"
            );
        }
        for text in [
            "",
            "-1",
            "1.79821E+09",
            "2026-12-25",
            "2026-02-30 00:00",
            "2026-12-25 15:00 EST",
            "2200-01-01 00:00",
            "NaN",
        ] {
            assert!(Times::new(None).parse(text.as_bytes()).is_err(), "{text}");
        }
    }
}
