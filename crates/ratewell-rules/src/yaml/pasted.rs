//! What comes along when a file is pasted from a web page, a chat or a template. YAML reads these
//! as something else, so its own errors miss the cause.

use std::borrow::Cow;

use super::fault::{Fault, Position};

const INVISIBLE: [(char, &str); 5] = [
    ('\u{a0}', "a non-breaking space"),
    ('\u{202f}', "a non-breaking space"),
    ('\u{3000}', "an ideographic space"),
    ('\u{200b}', "a zero-width space"),
    ('\u{feff}', "a zero-width space"),
];

fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Each line's number, and its text without any comment.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let code = text.lines().map(|line| {
        if line.starts_with('#') {
            ""
        } else {
            line.split(" #").next().unwrap_or_default()
        }
    });
    (1..).zip(code)
}

fn position(line: usize, text: &str, index: usize) -> Position {
    Position {
        line,
        column: text[..index].chars().count() + 1,
    }
}

/// The first invisible character. Such a character may leave a file valid and a rule unable to
/// match.
pub(crate) fn invisible_character(bytes: &[u8]) -> Option<Fault> {
    if bytes.is_ascii() {
        return None;
    }
    lines(&decode(bytes))
        .filter(|(_, text)| !text.is_ascii())
        .find_map(|(line, text)| {
            let (index, name) = INVISIBLE
                .iter()
                .filter_map(|(c, name)| Some((text.find(*c)?, name)))
                .min()?;
            Some(position(line, text, index).fault(format_args!(
                "this is {name}; replace each with a plain space, or remove it"
            )))
        })
}

/// Likely causes of the faults on some lines of a file.
pub(super) fn causes(bytes: &[u8], faulty_lines: &[usize]) -> Vec<Fault> {
    let text = decode(bytes);
    if let Some((line, _)) = lines(&text).find(|(_, text)| text.trim_start().starts_with("```")) {
        return vec![
            Position { line, column: 1 }
                .fault("this is a Markdown fence; remove the lines that start with ```"),
        ];
    }
    let mut causes = Vec::from_iter(invisible_character(bytes));
    for (line, text) in lines(&text).filter(|(line, _)| faulty_lines.contains(line)) {
        if let Some(index) = text.find("${").or(text.find("{{")) {
            let why =
                "this looks like a variable, and Ratewell fills in none; write the value itself";
            causes.push(position(line, text, index).fault(why));
        }
        if text.trim_start().starts_with(['\u{2013}', '\u{2014}']) {
            causes.push(
                position(line, text, text.len() - text.trim_start().len())
                    .fault("this is a long dash; write -"),
            );
        }
        if let Some(index) = text.find(['\u{201c}', '\u{201d}', '\u{2018}', '\u{2019}']) {
            causes.push(
                position(line, text, index)
                    .fault("this is a curly quote; replace each with a straight one"),
            );
        }
    }
    causes
}
