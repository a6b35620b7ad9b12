//! Reading JSON field by field, so that every error names the field at fault.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::text::{printable, unknown};

/// A string that is borrowed unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// The values of an object's known fields, unparsed and in the order of `names`. A null counts as absent.
pub(crate) fn fields<'a, const N: usize>(
    json: &'a str,
    names: &[&str; N],
) -> Result<[Option<&'a RawValue>; N], String> {
    struct Fields<'n, const N: usize>(&'n [&'n str; N]);

    impl<'a, const N: usize> Visitor<'a> for Fields<'_, N> {
        type Value = [Option<&'a RawValue>; N];

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
            use serde::de::Error;
            let mut values = [None; N];
            while let Some(Text(name)) = map.next_key()? {
                let index = self.0.iter().position(|known| *known == name);
                let index = index.ok_or_else(|| M::Error::custom(unknown_field(&name, self.0)))?;
                if std::mem::replace(&mut values[index], map.next_value()?).is_some() {
                    return Err(M::Error::custom(format_args!("field \"{name}\" is given twice")));
                }
            }
            Ok(values)
        }
    }

    if !json.trim_start().starts_with('{') {
        return Err(format!("expected a JSON object with the fields {}", names.join(", ")));
    }
    let mut parser = serde_json::Deserializer::from_str(json);
    parser.deserialize_map(Fields(names)).and_then(|values| parser.end().map(|()| values)).map_err(|error| {
        let message = error.to_string();
        match message.rsplit_once(" at line ") {
            Some((cause, _)) if error.is_data() => cause.to_owned(),
            _ => format!("malformed JSON: {message}"),
        }
    })
}

fn unknown_field(name: &str, known: &[&str]) -> String {
    match known.contains(&"limit") && crate::limit_spec::LimitSpec::FIELDS.contains(&name) {
        true => format!(
            "unknown field \"{name}\"; it goes inside limit, as in {{\"limit\": {{\"rate\": \"1/s\", \"{name}\": ...}}}}"
        ),
        false => unknown("field", name, known),
    }
}

/// All of an object's fields, unparsed.
pub(crate) fn entries(json: &str) -> Option<Vec<(Cow<'_, str>, &RawValue)>> {
    struct Entries;

    impl<'a> Visitor<'a> for Entries {
        type Value = Vec<(Cow<'a, str>, &'a RawValue)>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
            std::iter::from_fn(|| map.next_entry().transpose())
                .map(|entry| entry.map(|(Text(name), value)| (name, value)))
                .collect()
        }
    }

    let mut parser = serde_json::Deserializer::from_str(json);
    parser.deserialize_map(Entries).ok().filter(|_| parser.end().is_ok())
}

fn wrong(field: &str, wanted: &str, value: &RawValue) -> String {
    format!("{field} must be {wanted}, not {}", printable(value.get().as_bytes(), 40))
}

pub(crate) fn string<'a>(field: &str, value: &'a RawValue) -> Result<Cow<'a, str>, String> {
    serde_json::from_str(value.get()).map(|Text(text)| text).map_err(|_| wrong(field, "a string", value))
}

/// Takes `5.0` too, since some languages have only floats.
pub(crate) fn whole_number(field: &str, value: &RawValue, most: u64) -> Result<u64, String> {
    let text = value.get();
    let float = || text.parse::<f64>().ok().filter(|it| *it >= 0.0 && it.fract() == 0.0).map(|it| it as u64);
    let number = text.parse().ok().or_else(float).filter(|number| *number <= most);
    number.ok_or_else(|| wrong(field, &format!("a whole number from 0 to {most}"), value))
}

pub(crate) fn list<'a>(field: &str, value: &'a RawValue) -> Result<Vec<&'a RawValue>, String> {
    serde_json::from_str(value.get()).map_err(|_| wrong(field, "a list", value))
}
