//! The tree, whose every node knows its line.

use std::fmt::Display;
use std::rc::Rc;

use ratewell::spec::LimitSpec;
use ratewell::text::{quoted, unknown};

use super::fault::{Fault, Position, Read};

/// A value with its place in the file.
#[derive(Debug, Clone)]
pub struct Node {
    /// Where it starts.
    pub at: Position,
    /// What it is.
    pub value: Value,
}

/// Scalars stay text, so that `007` and `no` mean what the field needs. An alias shares its
/// anchor's nodes.
#[derive(Debug, Clone)]
pub enum Value {
    /// Nothing was written.
    Null,
    /// A scalar. Its reader decides whether it is a number or a flag.
    Text {
        /// What it says.
        text: Rc<str>,
        /// Whether it stood in quotes.
        quoted: bool,
    },
    /// A list.
    List(Rc<[Node]>),
    /// A map, in the file's order.
    Map(Rc<[(Node, Node)]>),
}

impl Node {
    /// A fault at this node's place.
    pub fn fault(&self, message: impl Display) -> Fault {
        self.at.fault(message)
    }

    /// Whether nothing was written.
    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    /// Whether it is a list.
    pub fn is_list(&self) -> bool {
        matches!(self.value, Value::List(_))
    }

    /// Whether it is a map.
    pub fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    pub(super) fn wrong(&self, field: &str, wanted: impl Display) -> Fault {
        let found = match &self.value {
            Value::Null => "empty".into(),
            Value::Text { text, .. } => quoted(text),
            Value::List(_) => "a list".into(),
            Value::Map(_) => "a map".into(),
        };
        self.fault(format_args!("{field} must be {wanted}, not {found}"))
    }

    /// The scalar's text. An error calls the node `field`.
    pub fn text(&self, field: &str) -> Read<&str> {
        match &self.value {
            Value::Text { text, .. } => Ok(text),
            _ => Err(self.wrong(field, "text")),
        }
    }

    /// A list. With every entry commented out, it is empty.
    pub fn list(&self, field: &str) -> Read<&[Node]> {
        match &self.value {
            Value::List(items) => Ok(items),
            Value::Null => Ok(&[]),
            _ => Err(self.wrong(
                field,
                "a list, each entry on a line that starts with \"- \"",
            )),
        }
    }

    /// The entries of a list, or else this node alone. With every entry commented out, there are
    /// none.
    pub fn one_or_list(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            Value::Null => &[],
            _ => std::slice::from_ref(self),
        }
    }

    /// A map's names and values. An error calls it `field`.
    pub fn entries(&self, field: &str) -> Read<&[(Node, Node)]> {
        match &self.value {
            Value::Map(entries) => Ok(entries),
            Value::Null => Ok(&[]),
            _ => Err(self.fault(format_args!(
                "{field} must be a map of \"name: value\", with a space after the colon"
            ))),
        }
    }

    /// The value under this name, if it is a map that has one.
    pub fn field(&self, name: &str) -> Option<&Node> {
        let entries = self.entries("").ok()?;
        entries
            .iter()
            .find(|(key, _)| key.text("").is_ok_and(|key| key == name))
            .map(|(_, value)| value)
    }

    /// A field's value, or the entries of its list. An absent field has none.
    pub(crate) fn values_of(&self, name: &str) -> &[Node] {
        self.field(name).map_or(&[], Node::one_or_list)
    }

    /// The entries of a field, if it is a map.
    pub(crate) fn entries_of(&self, name: &str) -> &[(Node, Node)] {
        self.field(name)
            .and_then(|map| map.entries("").ok())
            .unwrap_or_default()
    }

    /// Where a field's value is or, if it is absent, where this map is.
    pub(crate) fn field_or_self(&self, name: &str) -> &Node {
        self.field(name).unwrap_or(self)
    }
}

/// An override that is indented too little looks like a field, and its name may be a secret. So
/// only a name that could be a misspelt field's is repeated.
pub fn unknown_field(name: &str, known: &[&str]) -> String {
    if known.contains(&"limit") && name == "concurrent" {
        return "unknown field \"concurrent\"; it is a limit, as in limit: [10/s, 3 concurrent]"
            .into();
    }
    if known.contains(&"limit") && LimitSpec::has_field(name) {
        return format!(
            "unknown field \"{name}\"; it goes inside limit, as in limit: {{rate: 1/s, {name}: \
             ...}}"
        );
    }
    let letters = name
        .bytes()
        .filter(|byte| byte.is_ascii_lowercase() || b"_- ".contains(byte))
        .count();
    if name.len() <= 24 && letters + 1 >= name.len() {
        return unknown("field", name, known);
    }
    format!(
        "unknown field; check its indentation, or write one of: {}",
        known.join(", ")
    )
}

/// Reads a field that may be absent.
pub fn optional<'a, T>(
    node: Option<&'a Node>,
    read: impl FnOnce(&'a Node) -> Read<T>,
) -> Read<Option<T>> {
    node.map(read).transpose()
}
