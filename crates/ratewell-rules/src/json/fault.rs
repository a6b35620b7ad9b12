//! Finds out why valid JSON is not a value of some type.
//!
//! serde_json gives its errors only as English text. So the JSON is read again here, by a
//! deserializer whose errors keep what serde knew: what was found, and what was expected.

use std::fmt;

use ratewell::spec::LimitSpec;
use ratewell::text::{printable, quoted, unknown};
use serde::Deserialize;
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, Deserializer, Expected, IntoDeserializer, Unexpected, Visitor};
use serde_json::value::RawValue;
use serde_path_to_error::Segment;

use super::shapes::entries;
use crate::error::{Error, ErrorCode};

/// No request nests so deep, and the reader recurses.
const MAX_DEPTH: usize = 16;

/// The error names the place of the object that is at fault, and then its field.
pub(super) fn find<'a, T: Deserialize<'a>>(json: &'a str) -> Option<Error> {
    let failure = serde_path_to_error::deserialize::<_, T>(Value {
        text: json.trim(),
        depth: 0,
    })
    .err()?;
    let mut segments: Vec<_> = failure.path().iter().collect();
    let field = match segments.pop_if(|last| matches!(last, Segment::Map { .. })) {
        Some(Segment::Map { key }) => key.as_str(),
        _ => "it",
    };
    let error = match failure.inner() {
        Fault::Misfit {
            code,
            expected,
            found,
        } => Error::new(
            *code,
            format_args!("{field} must be {expected}, not {found}"),
        ),
        Fault::Worded(error) => error.clone(),
    };
    let place: String = segments.iter().map(|segment| segment.to_string()).collect();
    Some(if place.is_empty() {
        error
    } else {
        error.within(place)
    })
}

#[derive(Debug)]
enum Fault {
    /// A value is not what its field takes. Only the caller knows the field's name.
    Misfit {
        code: ErrorCode,
        expected: String,
        found: String,
    },
    Worded(Error),
}

impl Fault {
    fn misfit(code: ErrorCode, found: Unexpected, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Bool(flag) => flag.to_string(),
            Unexpected::Unsigned(number) => number.to_string(),
            Unexpected::Signed(number) => number.to_string(),
            Unexpected::Float(number) => format!("{number:?}"),
            Unexpected::Str(text) => format!("\"{}\"", printable(text.as_bytes(), 40)),
            Unexpected::Seq => "a list".into(),
            Unexpected::Map => "an object".into(),
            Unexpected::Unit => "null".into(),
            other => other.to_string(),
        };
        Self::Misfit {
            code,
            expected: expected.to_string(),
            found,
        }
    }
}

impl de::Error for Fault {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::Worded(Error::invalid(message))
    }

    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Self {
        Self::misfit(ErrorCode::WrongField, found, expected)
    }

    fn invalid_value(found: Unexpected, expected: &dyn Expected) -> Self {
        Self::misfit(ErrorCode::Invalid, found, expected)
    }

    fn unknown_field(name: &str, known: &'static [&'static str]) -> Self {
        let message = if known.contains(&"limit") && name == "concurrent" {
            r#"unknown field "concurrent"; it is a limit, as in {"limit": "3 concurrent"}"#.into()
        } else if known.contains(&"limit") && LimitSpec::has_field(name) {
            format!(
                r#"unknown field "{name}"; it goes inside limit, as in {{"limit": {{"rate": "1/s", "{name}": ...}}}}"#
            )
        } else {
            unknown("field", name, known)
        };
        Self::Worded(Error::wrong_field(message))
    }

    fn missing_field(name: &'static str) -> Self {
        let hint = if name == "rate" {
            "; write one such as \"10/min\""
        } else {
            ""
        };
        Self::custom(format_args!("{name} is missing{hint}"))
    }

    fn duplicate_field(name: &'static str) -> Self {
        Self::custom(format_args!("field {} is given twice", quoted(name)))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Misfit {
                expected, found, ..
            } => write!(f, "expected {expected}, not {found}"),
            Self::Worded(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Fault {}

/// The text of one JSON value, which is known to be well formed.
#[derive(Clone, Copy)]
struct Value<'a> {
    text: &'a str,
    depth: usize,
}

/// The one fault that well-formed JSON can still have is half of a surrogate pair.
fn not_unicode() -> Fault {
    de::Error::custom("text must be valid Unicode")
}

impl<'de> Deserializer<'de> for Value<'de> {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let Self { text, depth } = self;
        let inner = |raw: &'de RawValue| Value {
            text: raw.get(),
            depth: depth + 1,
        };
        match text.as_bytes().first() {
            _ if depth > MAX_DEPTH => Err(de::Error::custom("the JSON is nested too deep")),
            Some(b'{') => {
                let fields = entries(text).ok_or_else(not_unicode)?;
                visitor.visit_map(MapDeserializer::new(
                    fields.into_iter().map(|(name, raw)| (name, inner(raw))),
                ))
            }
            Some(b'[') => {
                let list: Vec<&RawValue> = serde_json::from_str(text).map_err(de::Error::custom)?;
                visitor.visit_seq(SeqDeserializer::new(list.into_iter().map(inner)))
            }
            Some(b'"') => {
                visitor.visit_string(serde_json::from_str(text).map_err(|_| not_unicode())?)
            }
            Some(b't' | b'f') => visitor.visit_bool(text == "true"),
            Some(b'n') => visitor.visit_unit(),
            _ => match (text.parse(), text.parse()) {
                (Ok(unsigned), _) => visitor.visit_u64(unsigned),
                (_, Ok(signed)) => visitor.visit_i64(signed),
                _ => visitor.visit_f64(text.parse().map_err(de::Error::custom)?),
            },
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.text == "null" {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    /// Makes the error say "a list", where serde would say "a sequence".
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_any(visitor).map_err(|fault| match fault {
            Fault::Misfit { code, found, .. } if !self.text.starts_with('[') => Fault::Misfit {
                code,
                expected: "a list".into(),
                found,
            },
            other => other,
        })
    }

    /// A field that keeps its raw text asks for it in this way, and only serde_json can give it.
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        let mut reader = serde_json::Deserializer::from_str(self.text);
        reader
            .deserialize_newtype_struct(name, visitor)
            .map_err(de::Error::custom)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct tuple
        tuple_struct map struct enum identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, Fault> for Value<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
