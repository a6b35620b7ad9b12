//! The one reader of a limit as data. The HTTP API, rules files, Envoy's config and replay all use
//! it.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserializer, Error, MapAccess, Visitor};

use super::fields::{
    Align, AnchorText, Length, LockoutSteps, Overage, ZoneText, algorithm_pattern,
};
use super::scalars::{FromText, Parsed, Units, Whole, any_case};
use crate::algorithm::Algorithm;
use crate::billing::MAX_KEEP;
use crate::limit::builder::{
    LimitBuilder, MAX_NAME_BYTES, MAX_SLICES, MAX_SLOTS, parse_concurrent,
};
use crate::limit::identity::DEFAULT_SLICES;
use crate::limit::rate::Rate;
use crate::limit::validated::Limit;

/// A rate with its options, or a concurrent limit.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline, extend("dependentSchemas" = algorithms_by_field(), "if" = is_in_months(), "then" = calendar_quota()))]
#[schemars(extend("oneOf" = [{"required": ["rate"]}, {"required": ["concurrent"]}]))]
pub struct LimitSpec {
    /// COUNT/PERIOD.
    pub rate: Option<Parsed<Rate>>,
    /// In place of rate: how many reservations a key may have at once.
    pub concurrent: Option<Whole<MAX_SLOTS>>,
    /// How the rate is enforced; by default sliding-slices. A burst or a fraction makes the default
    /// leaky-bucket, and months, timezone, anchor or align make it fixed-window.
    pub algorithm: Option<Parsed<Algorithm>>,
    /// A bucket's size; by default the count.
    pub burst: Option<Units>,
    /// Starts fixed windows at multiples of the period.
    pub align: Option<Parsed<Align>>,
    /// For sliding-slices.
    #[schemars(range(min = 1, max = MAX_SLICES), extend("default" = DEFAULT_SLICES))]
    pub slices: Option<Units>,
    /// For a calendar quota: an IANA name or an offset; by default the anchor's offset, or UTC.
    pub timezone: Option<Parsed<ZoneText>>,
    /// For a calendar quota: a date, or a date and time, at which one of its windows starts.
    pub anchor: Option<Parsed<AnchorText>>,
    /// For a calendar quota: how many more units each window allows, once the quota and the key's
    /// credits are spent.
    pub overage: Option<Overage>,
    /// For a calendar quota: how many closed windows it keeps; by default 1.
    pub keep: Option<Whole<MAX_KEEP>>,
    /// How long a key is locked out when this limit denies it. With a list, each offence takes the
    /// next time.
    pub lockout: Option<LockoutSteps>,
    /// On Redis, lets each process charge a busy key in advance, and decide from that for this
    /// long: 10ms to 60s.
    pub prefetch: Option<Parsed<Length>>,
    /// What headers and results call the limit.
    #[schemars(length(min = 1, max = MAX_NAME_BYTES), pattern("^[ -~]*$"))]
    pub name: Option<String>,
}

/// The algorithms that each optional field is for.
fn algorithms_by_field() -> Schema {
    json_schema!({
        "burst": {"properties": among(&[Algorithm::TokenBucket.name(), Algorithm::LeakyBucket.name(), Algorithm::GCRA])},
        "align": {"not": {"required": ["burst"]}, "properties": among(&[Algorithm::FixedWindow.name()])},
        "slices": {"not": {"required": ["burst"]}, "properties": among(&[Algorithm::SlidingSlices.name()])},
        "prefetch": {
            "properties": among(&[Algorithm::TokenBucket.name(), Algorithm::LeakyBucket.name(), Algorithm::GCRA, Algorithm::FixedWindow.name(), Algorithm::SlidingSlices.name()]),
            "not": {"required": ["lockout"]},
        },
        "concurrent": {"propertyNames": {"enum": ["concurrent", "name"]}},
        "timezone": calendar_quota(),
        "anchor": calendar_quota(),
        "overage": calendar_quota(),
        "keep": calendar_quota(),
    })
}

fn among(algorithms: &[&str]) -> Schema {
    json_schema!({"algorithm": {"pattern": algorithm_pattern(algorithms)}})
}

fn is_in_months() -> Schema {
    let pattern = format!(
        r"(/|{}|[0-9])\s*({})\s*$",
        any_case("per"),
        any_case("mo|mon|months?|y|yrs?|years?")
    );
    json_schema!({"properties": {"rate": {"pattern": pattern}}})
}

fn calendar_quota() -> Schema {
    let has_other_options =
        json_schema!({"anyOf": [{"required": ["burst"]}, {"required": ["align"]}]});
    json_schema!({"properties": among(&[Algorithm::FixedWindow.name()]), "not": has_other_options})
}

impl LimitSpec {
    /// A rate with no options.
    pub fn of(rate: Rate) -> Self {
        Self {
            rate: Some(Parsed(rate)),
            ..Self::default()
        }
    }

    /// A copy with only the rate or the concurrent count, and no options.
    pub fn bare(&self) -> Self {
        Self {
            rate: self.rate,
            concurrent: self.concurrent,
            ..Self::default()
        }
    }

    /// The text that tells this limit from the others in a list: `1s`, `1month` or `concurrent`.
    pub fn period_text(&self) -> String {
        self.rate
            .map_or(Algorithm::Concurrent.name().into(), |Parsed(rate)| {
                rate.period().to_string()
            })
    }

    /// Whether a limit has a field of this name, for messages about a misplaced field.
    pub fn has_field(name: &str) -> bool {
        schemars::schema_for!(Self).as_value()["properties"]
            .get(name)
            .is_some()
    }

    /// Whether its windows start at civil times.
    pub fn is_calendar_quota(&self) -> bool {
        self.rate.is_some_and(|rate| rate.0.months > 0)
            || self.timezone.is_some()
            || self.anchor.is_some()
    }

    /// The algorithm that the spec names, or else the default.
    pub fn algorithm_in_force(&self) -> Algorithm {
        match (self.algorithm, self.rate) {
            (_, None) => Algorithm::Concurrent,
            (Some(Parsed(named)), _) => named,
            _ if self.is_calendar_quota() || self.align.is_some() => Algorithm::FixedWindow,
            _ if self.burst.is_some() => Algorithm::LeakyBucket,
            (None, Some(Parsed(rate))) => rate.default_algorithm(),
        }
    }

    /// A builder with these options. Its `build` checks them together.
    pub fn builder(&self) -> LimitBuilder {
        let mut builder = match self.rate {
            Some(Parsed(rate)) => Limit::builder(self.algorithm_in_force(), rate),
            None => Limit::concurrent(self.concurrent.map_or(0, |count| count.0)),
        };
        if let Some(burst) = self.burst {
            builder = builder.burst(burst.0);
        }
        if self.align.is_some() {
            builder = builder.align_to_clock();
        }
        if let Some(slices) = self.slices {
            builder = builder.slices(slices.0.try_into().unwrap_or(u32::MAX));
        }
        if let Some(Parsed(ZoneText(timezone))) = &self.timezone {
            builder = builder.timezone(timezone);
        }
        if let Some(Parsed(AnchorText(anchor))) = &self.anchor {
            builder = builder.anchor(anchor);
        }
        if let Some(Overage(units)) = self.overage {
            builder = builder.overage(units);
        }
        if let Some(keep) = self.keep {
            builder = builder.keep(keep.0);
        }
        if let Some(LockoutSteps(steps)) = &self.lockout {
            builder = builder.lockout(steps.iter().copied());
        }
        if let Some(Parsed(Length(time))) = self.prefetch {
            builder = builder.prefetch(time);
        }
        if let Some(name) = &self.name {
            builder = builder.named(name);
        }
        builder
    }
}

impl FromText for LimitSpec {
    fn from_text(text: &str) -> Result<Self, String> {
        match parse_concurrent(text).map_err(|error| error.to_string())? {
            Some(count) => Ok(Self {
                concurrent: Some(Whole(count)),
                ..Self::default()
            }),
            None => Rate::from_text(text).map(Self::of),
        }
    }

    /// Covers only `3 concurrent`, since a rate has a schema of its own.
    fn schema() -> Schema {
        let pattern = format!(r"^\s*[0-9_]+\s*{}\s*$", any_case("concurrent"));
        json_schema!({"type": "string", "pattern": pattern, "examples": ["3 concurrent"]})
    }
}

/// A field that holds a limit: a bare rate, or a [`LimitSpec`].
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct LimitValue(pub LimitSpec);

impl<'de> Deserialize<'de> for LimitValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct RateOrObject;

        impl<'de> Visitor<'de> for RateOrObject {
            type Value = LimitSpec;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a rate such as \"10/min\", or an object with one")
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<LimitSpec, E> {
                LimitSpec::from_text(text).map_err(E::custom)
            }

            fn visit_map<M: MapAccess<'de>>(self, fields: M) -> Result<LimitSpec, M::Error> {
                let spec = LimitSpec::deserialize(MapAccessDeserializer::new(fields))?;
                let is_alone = LimitSpec {
                    name: None,
                    ..spec.clone()
                } == LimitSpec {
                    rate: None,
                    ..spec.bare()
                };
                match spec.concurrent {
                    None if spec.rate.is_none() => Err(M::Error::missing_field("rate")),
                    Some(_) if !is_alone => Err(M::Error::custom(
                        "concurrent takes only a name; write a rate as another limit",
                    )),
                    _ => Ok(spec),
                }
            }
        }

        deserializer.deserialize_any(RateOrObject).map(Self)
    }
}

impl JsonSchema for LimitValue {
    fn schema_name() -> Cow<'static, str> {
        "Limit".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [Rate::schema(), LimitSpec::schema(), generator.subschema_for::<LimitSpec>()]})
    }
}
