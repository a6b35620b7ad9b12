//! Lets serde's derived readers run over the tree, with errors that have a place and name their
//! field.

use std::fmt;

use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Expected, MapAccess, SeqAccess, Unexpected, Visitor,
};

use super::fault::{Fault, Read};
use super::node::{Node, Value, unknown_field};

impl Node {
    /// Reads the node as a `T`. `name` is what messages call it.
    pub fn read<T: DeserializeOwned>(&self, name: &str) -> Read<T> {
        let field = Field { node: self, name };
        T::deserialize(field).map_err(|error| field.place(error))
    }
}

/// A reader knows what it wanted, and only the node knows the place and what is there.
#[derive(Debug)]
enum ReadError {
    Placed(Fault),
    Message(String),
    Wanted(String),
    WrongCount { wanted: String, found: usize },
}

impl de::Error for ReadError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::Message(message.to_string())
    }

    fn invalid_type(_: Unexpected, wanted: &dyn Expected) -> Self {
        Self::Wanted(wanted.to_string())
    }

    fn invalid_value(_: Unexpected, wanted: &dyn Expected) -> Self {
        Self::Wanted(wanted.to_string())
    }

    fn invalid_length(found: usize, wanted: &dyn Expected) -> Self {
        Self::WrongCount {
            wanted: wanted.to_string(),
            found,
        }
    }

    fn unknown_field(name: &str, known: &'static [&'static str]) -> Self {
        Self::Message(unknown_field(name, known))
    }

    fn missing_field(name: &'static str) -> Self {
        Self::custom(match name {
            "rules" => "rules is missing; for none, write \"rules: []\"",
            "name" => "this rule has no name; add one, such as \"name: api\"",
            "limit" => "this rule has no limit; add one, such as \"limit: 100/min\"",
            "rate" => "rate is missing; add one, such as \"rate: 100/min\"",
            _ => return Self::Message(format!("{name} is missing")),
        })
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl std::error::Error for ReadError {}

impl From<Fault> for ReadError {
    fn from(fault: Fault) -> Self {
        Self::Placed(fault)
    }
}

#[derive(Clone, Copy)]
struct Field<'a> {
    node: &'a Node,
    name: &'a str,
}

impl Field<'_> {
    fn place(self, error: ReadError) -> Fault {
        let Self { node, name } = self;
        match error {
            ReadError::Placed(fault) => fault,
            ReadError::Message(message) => node.fault(message),
            ReadError::Wanted(wanted) => node.wrong(name, wanted),
            ReadError::WrongCount { .. } if node.is_null() => node.fault(format_args!(
                "{name} is empty; write its value after the colon, or indented below"
            )),
            ReadError::WrongCount { wanted, found } => {
                node.fault(format_args!("{name} takes {wanted}, not {found}"))
            }
        }
    }

    fn read<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, ReadError> {
        seed.deserialize(self)
            .map_err(|error| self.place(error).into())
    }
}

/// A scalar is text, and becomes a number only where a number is wanted.
impl<'de> de::Deserializer<'de> for Field<'_> {
    type Error = ReadError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        match &self.node.value {
            Value::Null => visitor.visit_unit(),
            Value::Text { text, .. } => visitor.visit_str(text),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        visitor.visit_str(self.node.text(self.name)?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        self.deserialize_str(visitor)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        let digits = self
            .node
            .text(self.name)
            .unwrap_or_default()
            .replace('_', "");
        match digits.strip_suffix(".0").unwrap_or(&digits).parse() {
            Ok(number) => visitor.visit_u64(number),
            Err(_) => Err(ReadError::Wanted((&visitor as &dyn Expected).to_string())),
        }
    }

    /// A field that is written and left empty is a mistake, not an absent field.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        visitor.visit_some(self)
    }

    /// One value stands for a list of one.
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        visitor.visit_seq(Items {
            nodes: self.node.one_or_list().iter(),
            name: self.name,
        })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        visitor.visit_map(Fields {
            entries: self.node.entries(self.name)?.iter(),
            value: self,
        })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ReadError> {
        self.deserialize_map(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 f32 f64 char bytes byte_buf unit unit_struct newtype_struct tuple tuple_struct enum
    }
}

struct Items<'a> {
    nodes: std::slice::Iter<'a, Node>,
    name: &'a str,
}

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = ReadError;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, ReadError> {
        self.nodes
            .next()
            .map(|node| {
                Field {
                    node,
                    name: self.name,
                }
                .read(seed)
            })
            .transpose()
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.nodes.len())
    }
}

struct Fields<'a> {
    entries: std::slice::Iter<'a, (Node, Node)>,
    /// The value of the key that was read last.
    value: Field<'a>,
}

impl<'de> MapAccess<'de> for Fields<'_> {
    type Error = ReadError;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, ReadError> {
        const KEY: &str = "a field's name";
        let Some((key, value)) = self.entries.next() else {
            return Ok(None);
        };
        self.value = Field {
            node: value,
            name: key.text(KEY)?,
        };
        Field {
            node: key,
            name: KEY,
        }
        .read(seed)
        .map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, ReadError> {
        self.value.read(seed)
    }
}
