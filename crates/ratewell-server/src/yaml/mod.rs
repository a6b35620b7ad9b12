//! YAML (and so JSON) as a tree whose every node knows its line, so that every error can point at one.

mod parse;

use std::fmt::Display;
use std::path::Path;
use std::rc::Rc;

pub(crate) use self::parse::parse;
use crate::text::{printable, quoted, unknown};

/// Past this many, more errors are most likely the same one again.
const MAX_FAULTS_SHOWN: usize = 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub(crate) line: usize,
    pub(crate) column: usize,
}

impl Position {
    pub(crate) fn fault(self, message: impl Display) -> Fault {
        Fault { at: self, message: message.to_string() }
    }
}

/// What is wrong at one place. It never quotes a whole line, which may hold a secret.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Fault {
    at: Position,
    message: String,
}

impl Fault {
    pub(crate) fn in_file(&self, path: &Path) -> String {
        let file = printable(path.as_os_str().as_encoded_bytes(), 4_096);
        format!("{file}:{}:{}: {}", self.at.line, self.at.column, self.message)
    }
}

pub(crate) type Read<T> = Result<T, Fault>;

/// Gathers the faults of parts that can be read apart, so that one run reports them all.
#[derive(Default)]
pub(crate) struct Faults(Vec<Fault>);

impl Faults {
    pub(crate) fn keep<T>(&mut self, read: Read<T>) -> Option<T> {
        read.map_err(|fault| self.0.extend((self.0.len() < MAX_FAULTS_SHOWN).then_some(fault))).ok()
    }

    /// `value` if there was no fault, or else one line for each.
    pub(crate) fn or<T>(mut self, value: Option<T>, path: &Path) -> anyhow::Result<T> {
        self.0.sort();
        self.0.dedup();
        let lines: Vec<_> = self.0.iter().map(|fault| fault.in_file(path)).collect();
        value.filter(|_| lines.is_empty()).ok_or_else(|| anyhow::anyhow!(lines.join("\n")))
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Node {
    pub(crate) at: Position,
    pub(crate) value: Value,
}

/// Scalars stay text, so that `007` and `no` mean what the field needs. An alias shares its anchor's nodes.
#[derive(Debug, Clone)]
pub(crate) enum Value {
    Null,
    Text { text: Rc<str>, quoted: bool },
    List(Rc<[Node]>),
    Map(Rc<[(Node, Node)]>),
}

impl Node {
    pub(crate) fn fault(&self, message: impl Display) -> Fault {
        self.at.fault(message)
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub(crate) fn is_list(&self) -> bool {
        matches!(self.value, Value::List(_))
    }

    pub(crate) fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    fn wrong(&self, field: &str, wanted: impl Display) -> Fault {
        let found = match &self.value {
            Value::Null => "empty".into(),
            Value::Text { text, .. } => quoted(text),
            Value::List(_) => "a list".into(),
            Value::Map(_) => "a map".into(),
        };
        self.fault(format_args!("{field} must be {wanted}, not {found}"))
    }

    pub(crate) fn text(&self, field: &str) -> Read<&str> {
        match &self.value {
            Value::Text { text, .. } => Ok(text),
            _ => Err(self.wrong(field, "text")),
        }
    }

    /// The text, read by `parse`, whose error is placed here.
    pub(crate) fn parsed<T, E: Display>(&self, field: &str, parse: impl FnOnce(&str) -> Result<T, E>) -> Read<T> {
        parse(self.text(field)?).map_err(|why| self.fault(why))
    }

    /// The value that goes with one of the known words, in any case.
    pub(crate) fn choice<T: Copy>(&self, field: &str, known: &[(&str, T)]) -> Read<T> {
        self.parsed(field, |text| {
            let found = known.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|(_, value)| *value);
            found.ok_or_else(|| unknown(field, text, &known.iter().map(|(word, _)| *word).collect::<Vec<_>>()))
        })
    }

    pub(crate) fn whole_number(&self, field: &str, most: u64) -> Read<u64> {
        let digits = self.text(field).map(|text| text.replace('_', "")).unwrap_or_default();
        let number = digits.strip_suffix(".0").unwrap_or(&digits).parse().ok().filter(|number| *number <= most);
        number.ok_or_else(|| self.wrong(field, format_args!("a whole number from 0 to {most}")))
    }

    pub(crate) fn flag(&self, field: &str) -> Read<bool> {
        match self.text(field).unwrap_or_default().to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err(self.wrong(field, "true or false")),
        }
    }

    /// A list. With every entry commented out, it is empty.
    pub(crate) fn list(&self, field: &str) -> Read<&[Node]> {
        match &self.value {
            Value::List(items) => Ok(items),
            Value::Null => Ok(&[]),
            _ => Err(self.wrong(field, "a list, each entry on a line that starts with \"- \"")),
        }
    }

    /// One value, or a list of 1 to `most`.
    pub(crate) fn one_or_more(&self, field: &str, most: usize) -> Read<&[Node]> {
        match &self.value {
            Value::List(items) if (1..=most).contains(&items.len()) => Ok(items),
            Value::List(items) => {
                Err(self.fault(format_args!("{field} takes 1 to {most} values, not {}", items.len())))
            }
            _ => Ok(std::slice::from_ref(self)),
        }
    }

    pub(crate) fn entries(&self, field: &str) -> Read<&[(Node, Node)]> {
        match &self.value {
            Value::Map(entries) => Ok(entries),
            Value::Null => Ok(&[]),
            _ => {
                Err(self.fault(format_args!("{field} must be a map of \"name: value\", with a space after the colon")))
            }
        }
    }

    pub(crate) fn field(&self, name: &str) -> Option<&Node> {
        let entries = self.entries("").ok()?;
        entries.iter().find(|(key, _)| key.text("").is_ok_and(|key| key == name)).map(|(_, value)| value)
    }

    /// The values of a map's known fields, in the order of `names`.
    pub(crate) fn fields<const N: usize>(&self, what: &str, names: &[&str; N]) -> Read<[Option<&Node>; N]> {
        let mut values = [None; N];
        for (key, value) in self.entries(what)? {
            let index = key.parsed("a field's name", |name| {
                names.iter().position(|known| *known == name).ok_or_else(|| unknown_field(name, names))
            })?;
            values[index] = Some(value);
        }
        Ok(values)
    }
}

/// An override that is indented too little looks like a field, and its name may be a secret. So only a name that
/// could be a misspelt field's is repeated.
pub(crate) fn unknown_field(name: &str, known: &[&str]) -> String {
    let letters = name.bytes().filter(|byte| byte.is_ascii_lowercase() || b"_- ".contains(byte)).count();
    match name.len() <= 24 && letters + 1 >= name.len() {
        true => unknown("field", name, known),
        false => format!("unknown field; check its indentation, or write one of: {}", known.join(", ")),
    }
}

/// Reads a field that may be absent.
pub(crate) fn optional<'a, T>(node: Option<&'a Node>, read: impl FnOnce(&'a Node) -> Read<T>) -> Read<Option<T>> {
    node.map(read).transpose()
}
