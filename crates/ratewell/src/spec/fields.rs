//! The values in the fields of a limit as data.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::{Deserializer, Error, IntoDeserializer, SeqAccess, Unexpected, Visitor};

use super::scalars::{Choice, FromText, Parsed, Units, any_case};
use crate::algorithm::Algorithm;
use crate::limit::builder::MAX_LOCKOUT_STEPS;
use crate::limit::civil::{offset_of, parse_anchor, parse_zone, zone_name};
use crate::limit::rate::{MAX_COUNT, Rate, UNLIMITED, parse_time};
use crate::text::quoted;

/// What a fixed window can be aligned to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Align {
    /// Multiples of the period since the Unix epoch.
    Clock,
}

impl Choice for Align {
    const FIELD: &str = "align";
    const WORDS: &[(&str, Self)] = &[("clock", Self::Clock)];
}

impl FromText for Rate {
    fn from_text(text: &str) -> Result<Self, String> {
        text.parse()
            .map_err(|error: crate::error::Error| error.to_string())
    }

    fn schema() -> Schema {
        let shape = format!(
            r"^\s*([0-9._]+|{})[^,]*(/|{})",
            any_case(UNLIMITED),
            any_case("per")
        );
        json_schema!({"type": "string", "pattern": shape, "examples": ["100/min", "5/15min", "1.5/2s", "10000/month"]})
    }
}

impl FromText for Algorithm {
    fn from_text(text: &str) -> Result<Self, String> {
        text.parse()
            .map_err(|error: crate::error::Error| error.to_string())
    }

    fn schema() -> Schema {
        let names: Vec<_> = Self::ALL
            .iter()
            .map(|algorithm| algorithm.name())
            .chain([Self::GCRA])
            .collect();
        let pattern = algorithm_pattern(&names);
        json_schema!({"type": "string", "anyOf": [{"enum": names}, {"pattern": pattern}]})
    }
}

pub(super) fn algorithm_pattern(names: &[&str]) -> String {
    format!(
        r"^\s*({})\s*$",
        any_case(&names.join("|")).replace('-', "[-_]")
    )
}

/// A valid time zone, as it was written.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ZoneText(pub(super) String);

impl FromText for ZoneText {
    fn from_text(text: &str) -> Result<Self, String> {
        parse_zone(text).map(|_| Self(text.into()))
    }

    fn schema() -> Schema {
        json_schema!({"type": "string", "examples": ["Asia/Tokyo", "+09:00"]})
    }
}

/// A valid anchor, as it was written. What it means can depend on the zone.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct AnchorText(pub(super) String);

impl AnchorText {
    /// The anchor's offset as a time zone, if it has one other than that of UTC.
    pub fn zone(&self) -> Option<ZoneText> {
        offset_of(&self.0).map(|offset| ZoneText(zone_name(&offset.to_time_zone())))
    }
}

impl FromText for AnchorText {
    const EXPECTED: &str = "a date such as \"2026-01-31\"";

    fn from_text(text: &str) -> Result<Self, String> {
        parse_anchor(text).map(|_| Self(text.into()))
    }

    fn schema() -> Schema {
        json_schema!({"type": "string", "pattern": "[0-9]{4}", "examples": ["2026-01-31", "2026-01-31T09:00"]})
    }
}

/// A count, or `unlimited`, which stands for the greatest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Overage(pub u64);

impl<'de> Deserialize<'de> for Overage {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct CountOrWord;

        impl Visitor<'_> for CountOrWord {
            type Value = u64;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                write!(f, "a whole number from 0 to {MAX_COUNT}, or unlimited")
            }

            /// A rules file has every value as text.
            fn visit_str<E: Error>(self, text: &str) -> Result<u64, E> {
                if text.trim().eq_ignore_ascii_case(UNLIMITED) {
                    return Ok(MAX_COUNT);
                }
                match text
                    .strip_suffix(".0")
                    .unwrap_or(text)
                    .replace('_', "")
                    .parse()
                {
                    Ok(number) => self.visit_u64(number),
                    Err(_) => Err(E::invalid_value(Unexpected::Str(text), &self)),
                }
            }

            fn visit_u64<E: Error>(self, number: u64) -> Result<u64, E> {
                Units::deserialize(number.into_deserializer()).map(|units| units.0)
            }

            fn visit_f64<E: Error>(self, number: f64) -> Result<u64, E> {
                Units::deserialize(number.into_deserializer()).map(|units| units.0)
            }
        }

        deserializer.deserialize_any(CountOrWord).map(Self)
    }
}

impl JsonSchema for Overage {
    fn schema_name() -> Cow<'static, str> {
        "Overage".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let word = json_schema!({"type": "string", "pattern": format!(r"^\s*{}\s*$", any_case(UNLIMITED))});
        json_schema!({"anyOf": [Units::json_schema(generator), word]})
    }
}

/// A length of time, such as `30s`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Length(pub Duration);

impl FromText for Length {
    const EXPECTED: &str = "a time with its unit, such as \"30s\"";

    fn from_text(text: &str) -> Result<Self, String> {
        parse_time(text).map(Self).ok_or_else(|| {
            format!(
                "time {}: write one amount with its unit (ms, s, min, h or d), such as 30s",
                quoted(text)
            )
        })
    }

    fn schema() -> Schema {
        json_schema!({"type": "string", "pattern": TIME_PATTERN, "examples": ["500ms", "30s"]})
    }
}

const TIME_PATTERN: &str = r"^\s*[0-9][0-9._]*\s*[A-Za-z]+\s*$";

/// One time, or a list. The builder checks how many there are, and how long.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct LockoutSteps(pub(super) Vec<Duration>);

struct LockoutStep(Duration);

impl FromText for LockoutStep {
    const EXPECTED: &str = "a time such as \"15min\"";

    fn from_text(text: &str) -> Result<Self, String> {
        parse_time(text).map(Self).ok_or_else(|| {
            format!(
                "lockout {}: write an amount of ms, s, min, h, d or week, such as 15min, or a \
                 list such as [15min, 1h]",
                quoted(text)
            )
        })
    }

    fn schema() -> Schema {
        json_schema!({"type": "string", "pattern": TIME_PATTERN, "examples": ["15min", "24h"]})
    }
}

impl<'de> Deserialize<'de> for LockoutSteps {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct TimeOrList;

        impl<'de> Visitor<'de> for TimeOrList {
            type Value = Vec<Duration>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a time such as \"15min\", or a list of them")
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
                LockoutStep::from_text(text)
                    .map(|step| vec![step.0])
                    .map_err(E::custom)
            }

            fn visit_seq<S: SeqAccess<'de>>(self, mut list: S) -> Result<Self::Value, S::Error> {
                let mut steps = Vec::new();
                while let Some(Parsed(LockoutStep(step))) = list.next_element()? {
                    steps.push(step);
                }
                Ok(steps)
            }
        }

        deserializer.deserialize_any(TimeOrList).map(Self)
    }
}

impl JsonSchema for LockoutSteps {
    fn schema_name() -> Cow<'static, str> {
        "Lockout".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let one = LockoutStep::schema();
        json_schema!({"anyOf": [one, {"type": "array", "minItems": 1, "maxItems": MAX_LOCKOUT_STEPS, "items": one}]})
    }
}
