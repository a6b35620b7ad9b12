//! The loose shapes that people write in YAML: one value for a list, `yes` for true, nothing for an
//! empty map.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use ratewell::spec::any_case;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, Unexpected, Visitor};

/// Implements `JsonSchema` for a shape that is written out wherever it is used.
macro_rules! inline_schema {
    (impl[$($generics:tt)*] $shape:ty, |$generator:pat_param| $schema:expr) => {
        impl<$($generics)*> JsonSchema for $shape {
            fn schema_name() -> Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn inline_schema() -> bool {
                true
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                $schema
            }
        }
    };
}

/// One value, or a list of 1 to `MOST`.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct OneOrMore<T, const MOST: usize>(pub(crate) Vec<T>);

impl<'de, T: Deserialize<'de>, const MOST: usize> Deserialize<'de> for OneOrMore<T, MOST> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let values = Vec::deserialize(deserializer)?;
        if !(1..=MOST).contains(&values.len()) {
            return Err(D::Error::invalid_length(
                values.len(),
                &format!("1 to {MOST} values").as_str(),
            ));
        }
        Ok(Self(values))
    }
}

inline_schema!(impl[T: JsonSchema, const MOST: usize] OneOrMore<T, MOST>, |generator| {
    let one = generator.subschema_for::<T>();
    json_schema!({"anyOf": [one, {"type": "array", "minItems": 1, "maxItems": MOST, "items": one}]})
});

/// Nothing, one value, or a list.
#[derive(serde::Deserialize)]
#[serde(transparent)]
pub(crate) struct AnyNumber<T>(pub(crate) Vec<T>);

inline_schema!(impl[T: JsonSchema] AnyNumber<T>, |generator| {
    let one = generator.subschema_for::<T>();
    json_schema!({"anyOf": [one, {"type": "array", "items": one}, {"const": null}]})
});

/// A map in the file's order, or nothing.
pub(crate) struct Entries<K, V>(pub(crate) Vec<(K, V)>);

impl<'de, K: Deserialize<'de>, V: Deserialize<'de>> Deserialize<'de> for Entries<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct InOrder<K, V>(PhantomData<(K, V)>);

        impl<'de, K: Deserialize<'de>, V: Deserialize<'de>> Visitor<'de> for InOrder<K, V> {
            type Value = Vec<(K, V)>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a map")
            }

            fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
                std::iter::from_fn(|| map.next_entry().transpose()).collect()
            }
        }

        deserializer.deserialize_map(InOrder(PhantomData)).map(Self)
    }
}

inline_schema!(impl[K: JsonSchema, V: JsonSchema] Entries<K, V>, |generator| {
    let values = generator.subschema_for::<V>();
    let names = generator.subschema_for::<K>();
    json_schema!({"anyOf": [{"type": "object", "propertyNames": names, "additionalProperties": values}, {"const": null}]})
});

/// True or false, in any of YAML's words for them.
#[derive(Clone, Copy)]
pub struct Flag(pub bool);

const TRUE: [&str; 3] = ["true", "yes", "on"];
const FALSE: [&str; 3] = ["false", "no", "off"];

impl<'de> Deserialize<'de> for Flag {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let word = String::deserialize(deserializer)
            .unwrap_or_default()
            .to_ascii_lowercase();
        if !TRUE.contains(&word.as_str()) && !FALSE.contains(&word.as_str()) {
            return Err(D::Error::invalid_value(
                Unexpected::Str(&word),
                &"true or false",
            ));
        }
        Ok(Self(TRUE.contains(&word.as_str())))
    }
}

inline_schema!(impl[] Flag, |_| {
    let pattern = format!("^({})$", any_case(&[TRUE, FALSE].concat().join("|")));
    json_schema!({"type": ["boolean", "string"], "pattern": pattern})
});
