//! Builds the tree from the parser's events, within limits of size and depth.

use std::rc::Rc;

use foldhash::HashMap;
use granit_parser::{Event, Marker, Parser, ScalarStyle};

use super::{Node, Position, Read, Value};

const MAX_DEPTH: usize = 64;

/// The most that a file may weigh with its aliases written out: one for each node and for each 16 bytes of text.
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
    Position { line: marker.line(), column: marker.col() + 1 }
}

/// Reads one document in UTF-8, or in UTF-16 with a byte order mark.
pub(crate) fn parse(bytes: &[u8]) -> Read<Node> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let (mut open, mut anchors) = (Vec::<Open>::new(), HashMap::<usize, (Value, usize, usize)>::default());
    let (mut root, mut weight) = (None::<Node>, 0);
    for event in Parser::new_from_str(&text) {
        let (event, span) = event.map_err(|error| syntax_fault(&text, position(error.marker()), &error.info()))?;
        let (mut at, mut weight_before, mut height) = (position(&span.start), weight, 0);
        let (value, anchor) = match event {
            Event::SequenceStart { anchor_id: anchor, .. } | Event::MappingStart { anchor_id: anchor, .. } => {
                if open.len() == MAX_DEPTH {
                    return Err(at.fault(format_args!("nested more than {MAX_DEPTH} deep")));
                }
                open.push(Open { at, anchor, weight_before, height, children: Vec::new() });
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(ended) = open.pop() else { continue };
                (at, weight_before, height) = (ended.at, ended.weight_before, ended.height + 1);
                let is_list = matches!(event, Event::SequenceEnd { .. });
                (if is_list { Value::List(ended.children.into()) } else { map(ended.children)? }, ended.anchor)
            }
            Event::Scalar { value, .. } if malformed && value.contains(char::REPLACEMENT_CHARACTER) => {
                return Err(at.fault("this text is not UTF-8; save the file as UTF-8"));
            }
            Event::Scalar { value, style, anchor_id, .. } => {
                weight += value.len() / 16;
                let is_plain = matches!(style, ScalarStyle::Plain { .. });
                let is_null = is_plain && matches!(&*value, "" | "~" | "null" | "Null" | "NULL");
                (
                    if is_null { Value::Null } else { Value::Text { text: Rc::from(&*value), quoted: !is_plain } },
                    anchor_id,
                )
            }
            Event::Alias { anchor_id, .. } => {
                let anchored =
                    anchors.get(&anchor_id).ok_or_else(|| at.fault("an alias cannot be inside its anchor"))?;
                (weight, height) = (weight + anchored.1, anchored.2);
                (anchored.0.clone(), 0)
            }
            _ => continue,
        };
        weight += 1;
        if weight > MAX_WEIGHT {
            return Err(at.fault(format_args!("too large: over {MAX_WEIGHT} values with the aliases written out")));
        }
        if open.len() + height > MAX_DEPTH {
            return Err(at.fault(format_args!("nested more than {MAX_DEPTH} deep with the aliases written out")));
        }
        if anchor != 0 {
            anchors.insert(anchor, (value.clone(), weight - weight_before, height));
        }
        let node = Node { at, value };
        match open.last_mut() {
            Some(parent) => {
                parent.height = parent.height.max(height);
                parent.children.push(node);
            }
            None if node.is_null() => {}
            None if root.is_some() => return Err(at.fault("a second document; remove the \"---\" above it")),
            None => root = Some(node),
        }
    }
    root.ok_or_else(|| {
        Position { line: 1, column: 1 }
            .fault("the file is empty; for no limits, write \"rules: []\", or a domain alone")
    })
}

/// Pairs keys with values. The entries that `<<` brings in give way to the map's own.
fn map(children: Vec<Node>) -> Read<Value> {
    let (mut entries, mut merged) = (Vec::with_capacity(children.len() / 2), Vec::new());
    let mut seen = HashMap::<Rc<str>, usize>::default();
    let mut children = children.into_iter();
    while let (Some(key), Some(value)) = (children.next(), children.next()) {
        if let Value::Text { text: name, .. } = &key.value {
            if &**name == "<<" {
                for source in value.one_or_more("<<", 64)? {
                    merged.extend_from_slice(source.entries("<<")?);
                }
                continue;
            }
            if let Some(line) = seen.insert(name.clone(), key.at.line) {
                return Err(key.fault(format_args!("this name is also on line {line}; remove one of the two")));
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
fn syntax_fault(text: &str, at: Position, cause: &str) -> super::Fault {
    // The parser may notice a tab only on the line before or after it.
    let nearby = text.lines().zip(1..).skip(at.line.saturating_sub(2)).take(3);
    for (line, number) in nearby.clone() {
        if let Some(index) = line[..line.len() - line.trim_start().len()].find('\t') {
            return Position { line: number, column: index + 1 }
                .fault("a tab indents this line; replace it with spaces");
        }
    }
    let line = nearby.filter(|(_, number)| *number == at.line).map(|(line, _)| line).next().unwrap_or_default();
    let fix = match line.contains("/{") || line.contains('*') {
        true => "put quotes round a value that has { or starts with *",
        false => "check the indentation, quotes and brackets up to here",
    };
    at.fault(format_args!("{}; {fix}", crate::text::printable(cause.as_bytes(), 120)))
}
