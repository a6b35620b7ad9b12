//! Users' text in messages.

use std::fmt::Write;

/// Text that is safe in a terminal or a log, and of a readable length. Control and invisible characters are escaped.
pub(crate) fn printable(bytes: &[u8], most_chars: usize) -> String {
    let (mut text, mut shown) = (String::new(), 0);
    for chunk in bytes.utf8_chunks() {
        for piece in chunk.valid().chars().map(Ok).chain(chunk.invalid().iter().map(Err)) {
            if shown == most_chars {
                return text + "...";
            }
            shown += 1;
            let _infallible = match piece {
                Ok(c @ ('"' | '\'' | '\\')) => text.write_char(c),
                Ok(c) => write!(text, "{}", c.escape_debug()),
                Err(byte) => write!(text, "\\x{byte:02x}"),
            };
        }
    }
    text
}

pub(crate) fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(text.as_bytes(), 60))
}

/// Says that a word is not one of those known, and what to write.
pub(crate) fn unknown(what: &str, word: &str, known: &[&str]) -> String {
    let lower = printable(word.as_bytes(), 60).to_lowercase().replace('-', "_");
    let scored = known.iter().map(|known| (strsim::damerau_levenshtein(&lower, &known.replace('-', "_")), known));
    match scored.min().filter(|(distance, known)| *distance <= (known.len() / 3).max(1)) {
        Some((_, nearest)) => format!("unknown {what} {}; did you mean \"{nearest}\"?", quoted(word)),
        None => format!("unknown {what} {}; write one of: {}", quoted(word), known.join(", ")),
    }
}

/// Editors on Windows start a file with a byte order mark.
pub(crate) fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes)
}

/// A number with commas between its thousands.
pub(crate) fn grouped(number: u64) -> String {
    match number {
        ..1_000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1_000), number % 1_000),
    }
}

/// `1 rule`, `2 rules`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}
