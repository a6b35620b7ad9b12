//! The fields of a line of JSON.

use std::borrow::Cow;
use std::fmt;
use std::rc::Rc;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::context::Context;
use super::names::{Field, Role};
use super::values::Values;
use ratewell_rules::json::{self, Text};

/// The deepest nesting that is read. It is enough for `_source.http.request.headers.referer`.
const MAX_DEPTH: usize = 6;

/// The most names that an error lists.
const MAX_LISTED: usize = 60;

/// Bytes that are not UTF-8 are read as Latin-1, which keeps different keys different.
pub(super) fn decode(line: &[u8]) -> Cow<'_, str> {
    std::str::from_utf8(line)
        .map(Cow::Borrowed)
        .unwrap_or_else(|_| {
            line.utf8_chunks()
                .flat_map(|chunk| {
                    chunk
                        .valid()
                        .chars()
                        .chain(chunk.invalid().iter().map(|byte| char::from(*byte)))
                })
                .collect()
        })
}

/// Reads the object's fields. Returns `None` if the text is not one whole object.
pub(super) fn values<'a>(object: &'a str, context: &mut Context) -> Option<Values<'a>> {
    let (mut values, mut parser) = (
        Values::default(),
        serde_json::Deserializer::from_str(object),
    );
    parser
        .deserialize_map(Member {
            field: None,
            depth: 0,
            values: &mut values,
            context,
        })
        .ok()?;
    parser.end().ok().map(|()| values)
}

/// Reads one value of any type, and what is nested in it, in a single pass.
struct Member<'r, 'a> {
    /// The field that holds this value, or `None` for the line's outermost object.
    field: Option<&'r Rc<Field>>,
    depth: usize,
    values: &'r mut Values<'a>,
    context: &'r mut Context,
}

impl<'a> Member<'_, 'a> {
    fn add(&mut self, text: Cow<'a, [u8]>) {
        if let Some(field) = self.field {
            self.values.add(field, text, self.context);
        }
    }
}

impl<'a> DeserializeSeed<'a> for Member<'_, 'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(mut self, parser: D) -> Result<(), D::Error> {
        let field = self.field.filter(|_| self.depth < MAX_DEPTH);
        match field.map(|field| (field.role, field.header.is_some(), field.is_parent)) {
            None | Some((None, false, false)) => IgnoredAny::deserialize(parser).map(drop),
            Some((None | Some(Role::Line), false, _)) => parser.deserialize_any(self),
            // The value is read as raw text, since a float would round a long number.
            Some(_) => {
                let raw = <&RawValue>::deserialize(parser)?;
                match raw.get().as_bytes() {
                    b"null" => {}
                    [b'{' | b'[', ..] => {
                        return raw.deserialize_any(self).map_err(D::Error::custom);
                    }
                    _ => self.add(text_of(raw)),
                }
                Ok(())
            }
        }
    }
}

impl<'a> Visitor<'a> for Member<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<(), M::Error> {
        let mut path = String::new();
        while let Some(Text(name)) = map.next_key()? {
            let field = self.context.names.field(match self.field {
                None => &name,
                Some(parent) => {
                    path.clear();
                    path.extend([&parent.name, ".", &name]);
                    &path
                }
            });
            map.next_value_seed(Member {
                field: Some(&field),
                depth: self.depth + 1,
                values: self.values,
                context: self.context,
            })?;
        }
        Ok(())
    }

    /// A list holds a header's values. For any other field, only the first value is kept.
    fn visit_seq<S: SeqAccess<'a>>(mut self, mut list: S) -> Result<(), S::Error> {
        while let Some(raw) = list.next_element()? {
            self.add(text_of(raw));
        }
        Ok(())
    }

    fn visit_borrowed_str<E>(mut self, text: &'a str) -> Result<(), E> {
        self.add(text.as_bytes().into());
        Ok(())
    }

    fn visit_str<E>(mut self, text: &str) -> Result<(), E> {
        self.add(text.as_bytes().to_vec().into());
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_u64<E>(self, _: u64) -> Result<(), E> {
        Ok(())
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        Ok(())
    }
}

/// A string's content, or a number's digits.
fn text_of(value: &RawValue) -> Cow<'_, [u8]> {
    match value.get().as_bytes() {
        [b'"', text @ .., b'"'] if !text.contains(&b'\\') => text.into(),
        raw @ [b'"', ..] => serde_json::from_str(value.get())
            .map_or(raw.into(), |Text(it)| it.into_owned().into_bytes().into()),
        raw => raw.into(),
    }
}

/// Lists the object's field names, spelled as `--field` takes them.
pub(super) fn names(object: &str) -> Vec<String> {
    let mut names = Vec::new();
    add_names(object, "", 1, &mut names);
    names
}

fn add_names(object: &str, prefix: &str, depth: usize, names: &mut Vec<String>) {
    for (name, value) in json::entries(object).unwrap_or_default() {
        if names.len() == MAX_LISTED {
            return;
        } else if value.get().starts_with('{') && depth < MAX_DEPTH {
            add_names(value.get(), &format!("{prefix}{name}."), depth + 1, names);
        } else {
            names.push(format!("{prefix}{name}"));
        }
    }
}
