//! Builds the tree from the parser's events, within limits of size and depth.

use std::rc::Rc;

use foldhash::HashMap;
use granit_parser::{Event, Marker, Parser, ScalarStyle};

use super::fault::{Fault, Position, Read};
use super::node::{Node, Value};

const MAX_DEPTH: usize = 64;
const MAX_MERGED: usize = 64;
const NO_ANCHOR: usize = 0;

/// The most that a file may weigh with its aliases written out: one for each node and for each 16
/// bytes of text.
const MAX_WEIGHT: usize = 4_000_000;

/// A list or map whose end has not come yet.
struct Open {
    at: Position,
    anchor: usize,
    weight_before: usize,
    /// How deep its deepest child goes, through aliases too.
    height: usize,
    children: Vec<Node>,
}

fn position(marker: &Marker) -> Position {
    Position {
        line: marker.line(),
        column: marker.col() + 1,
    }
}

/// A value that has ended, with what it adds to the tree.
#[derive(Clone)]
struct Finished {
    node: Node,
    weight: usize,
    height: usize,
}

#[derive(Default)]
struct Builder {
    open: Vec<Open>,
    anchors: HashMap<usize, Finished>,
    weight: usize,
    root: Option<Node>,
}

/// Reads one document in UTF-8, or in UTF-16 with a byte order mark.
pub fn parse(bytes: &[u8]) -> Read<Node> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let mut builder = Builder::default();
    for event in Parser::new_from_str(&text) {
        let (event, span) =
            event.map_err(|error| syntax_fault(&text, position(error.marker()), &error.info()))?;
        let at = position(&span.start);
        match event {
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                builder.start(at, anchor_id)?;
            }
            Event::SequenceEnd { .. } => {
                builder.end(|children| Ok(Value::List(children.into())))?
            }
            Event::MappingEnd { .. } => builder.end(map)?,
            Event::Scalar { value, .. }
                if malformed && value.contains(char::REPLACEMENT_CHARACTER) =>
            {
                return Err(at.fault("this text is not UTF-8; save the file as UTF-8"));
            }
            Event::Scalar {
                value,
                style,
                anchor_id,
                ..
            } => {
                builder.scalar(
                    at,
                    &value,
                    !matches!(style, ScalarStyle::Plain { .. }),
                    anchor_id,
                )?;
            }
            Event::Alias { anchor_id, .. } => builder.alias(at, anchor_id)?,
            _ => {}
        }
    }
    builder.root.ok_or_else(|| {
        Position { line: 1, column: 1 }
            .fault("the file is empty; for no limits, write \"rules: []\", or a domain alone")
    })
}

impl Builder {
    fn start(&mut self, at: Position, anchor: usize) -> Read<()> {
        if self.open.len() == MAX_DEPTH {
            return Err(at.fault(format_args!("nested more than {MAX_DEPTH} deep")));
        }
        self.open.push(Open {
            at,
            anchor,
            weight_before: self.weight,
            height: 0,
            children: Vec::new(),
        });
        Ok(())
    }

    fn end(&mut self, value_of: impl FnOnce(Vec<Node>) -> Read<Value>) -> Read<()> {
        let Some(ended) = self.open.pop() else {
            return Ok(());
        };
        // Its children's weight is counted again, as part of its own.
        let weight = self.weight - ended.weight_before + 1;
        self.weight = ended.weight_before;
        let node = Node {
            at: ended.at,
            value: value_of(ended.children)?,
        };
        self.add(
            Finished {
                node,
                weight,
                height: ended.height + 1,
            },
            ended.anchor,
        )
    }

    fn scalar(&mut self, at: Position, text: &str, quoted: bool, anchor: usize) -> Read<()> {
        let is_null = !quoted && matches!(text, "" | "~" | "null" | "Null" | "NULL");
        let value = if is_null {
            Value::Null
        } else {
            Value::Text {
                text: text.into(),
                quoted,
            }
        };
        self.add(
            Finished {
                node: Node { at, value },
                weight: 1 + text.len() / 16,
                height: 0,
            },
            anchor,
        )
    }

    fn alias(&mut self, at: Position, anchor: usize) -> Read<()> {
        let anchored = self
            .anchors
            .get(&anchor)
            .ok_or_else(|| at.fault("an alias cannot be inside its anchor"))?;
        let node = Node {
            at,
            value: anchored.node.value.clone(),
        };
        self.add(
            Finished {
                node,
                weight: anchored.weight + 1,
                height: anchored.height,
            },
            NO_ANCHOR,
        )
    }

    fn add(&mut self, finished: Finished, anchor: usize) -> Read<()> {
        let at = finished.node.at;
        self.weight += finished.weight;
        if self.weight > MAX_WEIGHT {
            return Err(at.fault(format_args!(
                "too large: over {MAX_WEIGHT} values with the aliases written out"
            )));
        }
        if self.open.len() + finished.height > MAX_DEPTH {
            return Err(at.fault(format_args!(
                "nested more than {MAX_DEPTH} deep with the aliases written out"
            )));
        }
        if anchor != NO_ANCHOR {
            self.anchors.insert(anchor, finished.clone());
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.height = parent.height.max(finished.height);
                parent.children.push(finished.node);
            }
            None if finished.node.is_null() => {}
            None if finished
                .node
                .field("apiVersion")
                .and(finished.node.field("kind"))
                .is_some() =>
            {
                return Err(at.fault(
                    "this is a Kubernetes manifest, such as a ConfigMap; give the text under its \
                     data, or the file that it mounts",
                ));
            }
            None if self.root.is_some() => {
                return Err(at.fault("a second document; remove the \"---\" above it"));
            }
            None => self.root = Some(finished.node),
        }
        Ok(())
    }
}

/// Pairs keys with values. The entries that `<<` brings in give way to the map's own.
fn map(children: Vec<Node>) -> Read<Value> {
    let mut entries = Vec::with_capacity(children.len() / 2);
    let mut merged = Vec::new();
    let mut seen = HashMap::<Rc<str>, usize>::default();
    let mut children = children.into_iter();
    while let (Some(key), Some(value)) = (children.next(), children.next()) {
        if let Value::Text { text: name, .. } = &key.value {
            if &**name == "<<" {
                if value.one_or_list().len() > MAX_MERGED {
                    return Err(value.fault(format_args!("<< takes up to {MAX_MERGED} maps")));
                }
                for source in value.one_or_list() {
                    merged.extend_from_slice(source.entries("<<")?);
                }
                continue;
            }
            if let Some(line) = seen.insert(name.clone(), key.at.line) {
                return Err(key.fault(format_args!(
                    "this name is also on line {line}; remove one of the two"
                )));
            }
        }
        entries.push((key, value));
    }
    merged.retain(
        |(key, _)| matches!(&key.value, Value::Text { text: name, .. } if seen.insert(name.clone(), 0).is_none()),
    );
    entries.append(&mut merged);
    Ok(Value::Map(entries.into()))
}

/// Adds the fix for the mistakes that people commonly make.
fn syntax_fault(text: &str, at: Position, cause: &str) -> Fault {
    // The parser may notice a tab only on the line before or after it.
    let nearby = text
        .lines()
        .zip(1..)
        .skip(at.line.saturating_sub(2))
        .take(3);
    for (line, number) in nearby.clone() {
        if let Some(index) = line[..line.len() - line.trim_start().len()].find('\t') {
            return Position {
                line: number,
                column: index + 1,
            }
            .fault("a tab indents this line; replace it with spaces");
        }
    }
    let line = nearby
        .filter(|(_, number)| *number == at.line)
        .map(|(line, _)| line)
        .next()
        .unwrap_or_default();
    let fix = if line.contains("/{") || line.contains('*') {
        "put quotes round a value that has { or starts with *"
    } else {
        "check the indentation, quotes and brackets up to here"
    };
    at.fault(format_args!(
        "{}; {fix}",
        ratewell::text::printable(cause.as_bytes(), 120)
    ))
}
