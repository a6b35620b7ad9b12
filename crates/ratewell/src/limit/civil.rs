//! The time zone and the anchor of a calendar quota, as people write them.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::{DateTimeParser, Pieces};
use jiff::tz::{Offset, TimeZone, TimeZoneDatabase};

use super::rate::Rate;
use crate::calendar::{Calendar, Recurrence};
use crate::clock::DAY;
use crate::text::quoted;

/// A Monday and a 1 January, so that weeks, months and years all start where people expect.
const DEFAULT_ANCHOR: DateTime = jiff::civil::datetime(2001, 1, 1, 0, 0, 0, 0);

/// An earlier year is most likely a short date that was misread, or an empty field's zero.
const FIRST_YEAR: i16 = 1900;

/// Spellings beside ISO 8601's that can mean only one date.
const DATE_FORMATS: [&str; 7] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
];

const MAX_TEXT_BYTES: usize = 128;

pub(crate) fn calendar(
    rate: Rate,
    timezone: Option<&str>,
    anchor: Option<&str>,
) -> Result<Calendar, String> {
    let period = if rate.months > 0 {
        Recurrence::Months(rate.months.into())
    } else if rate.period.is_multiple_of(DAY) {
        Recurrence::Days((rate.period / DAY) as i64)
    } else {
        return Err(format!(
            "rate {rate}: with a timezone or an anchor, the period must be whole days, weeks, \
             months or a year"
        ));
    };
    let zone = match timezone {
        Some(name) => parse_zone(name)?,
        None => anchor
            .and_then(offset_of)
            .map_or(TimeZone::UTC, TimeZone::fixed),
    };
    let anchor = match anchor.map(parse_anchor).transpose()? {
        None => DEFAULT_ANCHOR,
        Some(Anchor::Civil(civil)) => civil,
        Some(Anchor::Instant { at, .. }) => zone.to_datetime(at),
    };
    if anchor.year() < FIRST_YEAR {
        return Err(format!(
            "anchor: in this timezone it is before {FIRST_YEAR}; write a later date"
        ));
    }
    Ok(Calendar {
        zone,
        anchor,
        period,
    })
}

/// An IANA name in any case, or an offset.
pub(crate) fn parse_zone(text: &str) -> Result<TimeZone, String> {
    let name = text.trim();
    let zone = if name == "Z" {
        Some(TimeZone::UTC)
    } else if name.starts_with(['+', '-']) {
        DateTimeParser::new().parse_time_zone(name).ok()
    } else if name.len() > MAX_TEXT_BYTES || name.eq_ignore_ascii_case("localtime") {
        // `localtime` is whatever zone each server is in, so servers could disagree.
        None
    } else {
        // Some systems leave out older names, such as US/Eastern.
        TimeZone::get(name)
            .or_else(|_| TimeZoneDatabase::bundled().get(name))
            .ok()
    };
    zone.filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        format!(
            "timezone {} is unknown; write an IANA name such as Asia/Tokyo, or an offset such as \
             +09:00",
            quoted(text)
        )
    })
}

/// `UTC`, `Asia/Tokyo` or `+09:00`. It is part of stored key names, so it must never change.
pub(crate) fn zone_name(zone: &TimeZone) -> String {
    match zone.iana_name() {
        Some(name) => name.into(),
        None => jiff::Timestamp::UNIX_EPOCH
            .to_zoned_datetime(zone.clone())
            .strftime("%:z")
            .to_string(),
    }
}

pub(crate) enum Anchor {
    Civil(DateTime),
    Instant { at: jiff::Timestamp, offset: Offset },
}

/// The anchor's offset, if it has one other than that of UTC.
pub(crate) fn offset_of(anchor: &str) -> Option<Offset> {
    match parse_anchor(anchor) {
        Ok(Anchor::Instant { offset, .. }) if !offset.is_zero() => Some(offset),
        _ => None,
    }
}

/// Databases and git write `09:30:00 UTC` and `09:30:00 +0900`.
fn without_space_before_offset(text: &str) -> String {
    match text.rsplit_once(' ') {
        Some((time, "UTC" | "GMT")) => format!("{time}Z"),
        Some((time, offset)) if offset.starts_with(['+', '-']) => format!("{time}{offset}"),
        _ => text.into(),
    }
}

pub(crate) fn parse_anchor(text: &str) -> Result<Anchor, String> {
    let fault = |why: &str| format!("anchor {}: {why}", quoted(text));
    let written = without_space_before_offset(text.trim());
    let written = written.as_str();
    let pieces = Pieces::parse(written).ok().or_else(|| {
        let date = DATE_FORMATS
            .iter()
            .find_map(|format| Date::strptime(format, written).ok())?;
        Some(Pieces::from(date))
    });
    let pieces = pieces
        .filter(|pieces| pieces.date().year() >= FIRST_YEAR)
        .ok_or_else(|| {
            fault(
                "write a real date from 1900 on, year first, such as 2026-01-31 or \
                 2026-01-31T09:00",
            )
        })?;
    let time = pieces.time().unwrap_or(Time::midnight());
    let in_whole_micros = time.with().nanosecond(0).build().unwrap_or(time);
    let civil = pieces.date().to_datetime(in_whole_micros);
    let instant = |offset: Offset| {
        offset
            .to_timestamp(civil)
            .map_err(|_| fault("write an earlier date"))
    };
    match pieces.to_numeric_offset() {
        Some(offset) => instant(offset).map(|at| Anchor::Instant { at, offset }),
        None if pieces.time_zone_annotation().is_some() => {
            Err(fault("write the zone in timezone, and not here"))
        }
        None => Ok(Anchor::Civil(civil)),
    }
}
