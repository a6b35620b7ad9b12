//! The `key` of a request. It may be a secret, so no message repeats it.

use std::borrow::Cow;

use ratewell::http::Key;
use ratewell::{MAX_KEY_BYTES, validate_key};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::value::RawValue;
use smallvec::{SmallVec, smallvec};

use crate::engine::Engine;
use crate::error::{Error, ErrorCode};
use crate::json::{self, Text};
use crate::keying::KeyValue;
use crate::rule_set::NamedKey;

/// The `key` of a request. It is left as text, so that a number of any length means its digits.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct KeyField<'a>(#[serde(borrow)] &'a RawValue);

/// A key of any bytes.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Hex {
    hex: String,
}

/// The address that stands in for a missing value.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StandIn<'a> {
    #[serde(borrow)]
    ip: KeyField<'a>,
    #[serde(default)]
    missing: bool,
}

/// A key by its handle.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Handle {
    id: String,
}

impl<'a> KeyField<'a> {
    /// The key of an inline limit.
    pub(super) fn whole(&self) -> Result<Key, Error> {
        if !self.has_field("hex") {
            return Ok(Key::verbatim(self.text()?.as_bytes()));
        }
        let Hex { hex } = json::object(self.0.get()).map_err(|error| error.within("key"))?;
        let bytes =
            hex::decode(hex).map_err(|_| Error::invalid("key: hex must be pairs of hex digits"))?;
        validate_key(&bytes)?;
        Ok(Key::verbatim(&bytes))
    }

    fn text(&self) -> Result<Cow<'a, str>, Error> {
        let json = self.0.get();
        let text = if json
            .bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'-')
        {
            json.into()
        } else if json.starts_with('"') {
            serde_json::from_str::<Text>(json)
                .map_err(|_| Error::invalid("key must be valid Unicode"))?
                .0
        } else {
            return Err(Error::wrong_field("key must be a string or a whole number"));
        };
        validate_key(text.as_bytes())?;
        Ok(text)
    }

    fn has_field(&self, name: &str) -> bool {
        let json = self.0.get();
        json.starts_with('{')
            && json::entries(json).is_some_and(|all| all.iter().any(|(own, _)| own == name))
    }

    /// The key of a rule, which a global one may lack.
    pub fn named(field: Option<&Self>, engine: &Engine) -> Result<NamedKey<'a>, Error> {
        let Some(field) = field else {
            return Ok(NamedKey::Values(SmallVec::new()));
        };
        if !field.has_field("id") {
            return field.values().map(NamedKey::Values);
        }
        let Handle { id } = json::object(field.0.get()).map_err(|error| error.within("key"))?;
        let no_handle = || {
            Error::invalid(
                "key: id is no handle; copy one from `ratewell status`, /v1/rules or /v1/usage",
            )
        };
        Ok(NamedKey::Whole(engine.handles.resolve(
            Key::from_handle(id.trim()).ok_or_else(no_handle)?,
        )))
    }

    /// Like [`named`](Self::named), for a request about the key's usage. In memory, a hash alone
    /// cannot find that.
    pub fn with_usage(field: Option<&Self>, engine: &Engine) -> Result<NamedKey<'a>, Error> {
        match Self::named(field, engine)? {
            NamedKey::Whole(key) if key.is_hashed() && engine.store().is_memory() => {
                Err(Error::new(
                    ErrorCode::UnknownHandle,
                    "this server no longer knows that handle; give the key itself",
                ))
            }
            key => Ok(key),
        }
    }

    /// The value of each part of a rule's key.
    fn values(&self) -> Result<SmallVec<[KeyValue<'a>; 1]>, Error> {
        if !self.0.get().starts_with('[') {
            return Ok(smallvec![self.value()?]);
        }
        let parts: Vec<Self> = serde_json::from_str(self.0.get())
            .map_err(|_| Error::invalid("key is no list of values"))?;
        parts.iter().map(Self::value).collect()
    }

    fn value(&self) -> Result<KeyValue<'a>, Error> {
        if !self.0.get().starts_with('{') {
            return Ok(KeyValue::Value(self.text()?));
        }
        let stand_in: StandIn = json::object(self.0.get()).map_err(|error| error.within("key"))?;
        let address = stand_in.ip.text()?;
        Ok(if stand_in.missing {
            KeyValue::Missing(address)
        } else {
            KeyValue::Address(address)
        })
    }
}

impl JsonSchema for KeyField<'_> {
    fn schema_name() -> Cow<'static, str> {
        "Key".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "integer", "array", "object"], "minLength": 1, "maxLength": MAX_KEY_BYTES})
    }
}
