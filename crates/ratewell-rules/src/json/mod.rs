//! Reading JSON with serde, so that every error has a code, names the field at fault and says what
//! to write.

mod fault;
mod shapes;

use ratewell::spec::{LimitSpec, LimitValue};
use serde::Deserialize;
use serde::de::IgnoredAny;

pub use self::shapes::{Object, Text, entries};
use crate::error::{Error, ErrorCode};

/// Reads a JSON object as a `T`. A null counts as absent.
pub fn object<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Error> {
    if !json.trim_start().starts_with('{') {
        return Err(Error::wrong_field("expected a JSON object"));
    }
    read(json)
}

/// Reads a limit: a rate in quotes, or an object.
pub fn limit(json: &str) -> Result<LimitSpec, Error> {
    if !json.trim_start().starts_with(['{', '"']) {
        return Err(Error::wrong_field(
            "write a rate such as \"10/min\", or an object with one",
        ));
    }
    read(json).map(|LimitValue(spec)| spec)
}

/// Reads any JSON value as a `T`.
pub fn read<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Error> {
    // Finding the cause has a cost, so only JSON that has failed is read a second time for it.
    serde_json::from_str(json).map_err(|error| {
        let malformed = |error| {
            Error::new(
                ErrorCode::Malformed,
                format_args!("malformed JSON: {error}"),
            )
        };
        match serde_json::from_str::<IgnoredAny>(json) {
            Err(error) => malformed(error),
            Ok(_) => fault::find::<T>(json).unwrap_or_else(|| malformed(error)),
        }
    })
}
