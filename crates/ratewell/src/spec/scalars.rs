//! The values that requests and config files are made of. Each type reads itself, says what it
//! expects, and describes itself in a JSON Schema, so the three cannot drift apart.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Deserialize, Deserializer, Error, Unexpected, Visitor};

use crate::limit::MAX_COUNT;
use crate::policy::FailurePolicy;
use crate::text::unknown;

/// A value that is written as text.
pub trait FromText: Sized {
    /// What an error message asks for when it finds a number, a list or the like.
    const EXPECTED: &str = "a string";

    /// Parses the text. The error names the field, and says what to write.
    fn from_text(text: &str) -> Result<Self, String>;

    /// The JSON Schema by which an editor checks the text.
    fn schema() -> Schema {
        json_schema!({"type": "string"})
    }
}

/// One of a few words, in any case.
pub trait Choice: Copy + 'static {
    /// The field's name in messages.
    const FIELD: &str;
    /// Each word, with what it means.
    const WORDS: &[(&str, Self)];
}

impl<T: Choice> FromText for T {
    fn from_text(text: &str) -> Result<Self, String> {
        let found = T::WORDS
            .iter()
            .find(|(word, _)| word.eq_ignore_ascii_case(text));
        found
            .map(|(_, value)| *value)
            .ok_or_else(|| unknown(T::FIELD, text, &words::<T>()))
    }

    /// Editors offer the list, and the pattern takes the other spellings.
    fn schema() -> Schema {
        let pattern = format!("^({})$", any_case(&words::<T>().join("|")));
        json_schema!({"type": "string", "anyOf": [{"enum": words::<T>()}, {"pattern": pattern}]})
    }
}

fn words<T: Choice>() -> Vec<&'static str> {
    T::WORDS.iter().map(|(word, _)| *word).collect()
}

/// Makes the letters of a pattern match in either case. JSON Schema has no flag for that.
pub fn any_case(pattern: &str) -> String {
    let either = |c: char| {
        if c.is_ascii_lowercase() {
            format!("[{c}{}]", c.to_ascii_uppercase())
        } else {
            c.into()
        }
    };
    pattern.chars().map(either).collect()
}

impl Choice for FailurePolicy {
    const FIELD: &str = "on_store_failure";
    const WORDS: &[(&str, Self)] = &Self::NAMES;
}

/// A field that holds a [`FromText`] value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Parsed<T>(pub T);

impl<'de, T: FromText> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Text<T>(PhantomData<T>);

        impl<T: FromText> Visitor<'_> for Text<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(T::EXPECTED)
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
                T::from_text(text).map_err(E::custom)
            }
        }

        deserializer.deserialize_str(Text(PhantomData)).map(Self)
    }
}

impl<T: FromText> JsonSchema for Parsed<T> {
    fn schema_name() -> Cow<'static, str> {
        std::any::type_name::<T>().into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        T::schema()
    }
}

/// A whole number from 0 to `MOST`. It takes `5.0` too, since some languages have only floats.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Whole<const MOST: u64>(pub u64);

/// A cost or a burst.
pub type Units = Whole<MAX_COUNT>;

impl<'de, const MOST: u64> Deserialize<'de> for Whole<MOST> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct UpTo(u64);

        impl Visitor<'_> for UpTo {
            type Value = u64;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                write!(f, "a whole number from 0 to {}", self.0)
            }

            fn visit_u64<E: Error>(self, number: u64) -> Result<u64, E> {
                if number > self.0 {
                    return Err(E::invalid_value(Unexpected::Unsigned(number), &self));
                }
                Ok(number)
            }

            fn visit_i64<E: Error>(self, number: i64) -> Result<u64, E> {
                let whole = number
                    .try_into()
                    .map_err(|_| E::invalid_value(Unexpected::Signed(number), &self))?;
                self.visit_u64(whole)
            }

            fn visit_f64<E: Error>(self, number: f64) -> Result<u64, E> {
                if number.fract() != 0.0 || !(0.0..=self.0 as f64).contains(&number) {
                    return Err(E::invalid_value(Unexpected::Float(number), &self));
                }
                Ok(number as u64)
            }
        }

        deserializer.deserialize_u64(UpTo(MOST)).map(Self)
    }
}

impl<const MOST: u64> JsonSchema for Whole<MOST> {
    fn schema_name() -> Cow<'static, str> {
        format!("Whole{MOST}").into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "integer", "minimum": 0, "maximum": MOST})
    }
}
