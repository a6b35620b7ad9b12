//! One entry of an override's limits: a limit, or the word that lifts one.

use std::borrow::Cow;
use std::fmt;

use ratewell::spec::{FromText, LimitSpec, LimitValue, any_case};
use ratewell::text::quoted;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserializer, Error, MapAccess, Visitor};

use crate::yaml::OneOrMore;

const UNLIMITED: &str = "unlimited";

pub(crate) type LimitChanges = OneOrMore<LimitChange, 16>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum LimitChange {
    /// Replaces the limit with this one's period, or is added.
    Set(Box<LimitSpec>),
    /// `unlimited/month` or `unlimited concurrent`. It has that limit's
    /// [period](LimitSpec::period_text).
    Lift(String),
    /// `unlimited`.
    LiftAll,
}

impl LimitChange {
    pub(crate) fn is_lift(text: &str) -> bool {
        after_unlimited(text).is_some()
    }

    fn from_text(text: &str) -> Result<Self, String> {
        match after_unlimited(text) {
            None => LimitSpec::from_text(text).map(|spec| Self::Set(spec.into())),
            Some("") => Ok(Self::LiftAll),
            // What follows the word is what follows the count in a limit.
            Some(rest) => LimitSpec::from_text(&format!("1 {rest}"))
                .map(|spec| Self::Lift(spec.period_text()))
                .map_err(|_| {
                    format!(
                        "{}: write unlimited, or lift one limit, as in unlimited/month or \
                         unlimited concurrent",
                        quoted(text)
                    )
                }),
        }
    }

    pub(crate) fn spec(&self) -> Option<&LimitSpec> {
        match self {
            Self::Set(spec) => Some(spec),
            _ => None,
        }
    }

    pub(crate) fn lifts(&self, spec: &LimitSpec) -> bool {
        match self {
            Self::Set(_) => false,
            Self::Lift(period) => *period == spec.period_text(),
            Self::LiftAll => true,
        }
    }
}

fn after_unlimited(text: &str) -> Option<&str> {
    let (word, rest) = text.trim().split_at_checked(UNLIMITED.len())?;
    word.eq_ignore_ascii_case(UNLIMITED).then_some(rest)
}

impl<'de> Deserialize<'de> for LimitChange {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct TextOrObject;

        impl<'de> Visitor<'de> for TextOrObject {
            type Value = LimitChange;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a rate such as \"10/min\", or an object with one")
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<LimitChange, E> {
                LimitChange::from_text(text).map_err(E::custom)
            }

            fn visit_map<M: MapAccess<'de>>(self, fields: M) -> Result<LimitChange, M::Error> {
                LimitValue::deserialize(MapAccessDeserializer::new(fields))
                    .map(|LimitValue(spec)| LimitChange::Set(spec.into()))
            }
        }

        deserializer.deserialize_any(TextOrObject)
    }
}

impl JsonSchema for LimitChange {
    fn schema_name() -> Cow<'static, str> {
        "LimitChange".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let pattern = format!(
            r"^\s*{}\s*($|/|{}|{})",
            any_case(UNLIMITED),
            any_case("per"),
            any_case("concurrent")
        );
        let lift = json_schema!({"type": "string", "pattern": pattern, "examples": [UNLIMITED, "unlimited/month"]});
        json_schema!({"anyOf": [generator.subschema_for::<LimitValue>(), lift]})
    }
}
