//! Text for messages, logs and terminals, in which whatever a user wrote stays harmless.

/// Text that is safe in a terminal or a log, and of a readable length. Control and invisible
/// characters are escaped.
pub fn printable(bytes: &[u8], most_chars: usize) -> String {
    let mut shown = bytes.utf8_chunks().flat_map(|chunk| {
        let valid = chunk.valid().chars().map(printable_char);
        valid.chain(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")))
    });
    let mut text: String = shown.by_ref().take(most_chars).collect();
    if shown.next().is_some() {
        text += "...";
    }
    text
}

fn printable_char(c: char) -> String {
    if matches!(c, '"' | '\'' | '\\') {
        c.to_string()
    } else {
        c.escape_debug().to_string()
    }
}

/// The start of a text, printable and in quotes.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(text.as_bytes(), 60))
}

/// Says that a word is not one of those known, and what to write.
pub fn unknown(what: &str, word: &str, known: &[&str]) -> String {
    format!(
        "unknown {what} {}; {}",
        quoted(word),
        suggestion(word, known)
    )
}

/// The known word that this one misspells, or else all of them.
pub(crate) fn suggestion(word: &str, known: &[&str]) -> String {
    match nearest(word, known) {
        Some(nearest) => format!("did you mean \"{nearest}\"?"),
        None => format!("write one of: {}", known.join(", ")),
    }
}

/// The known word that this one probably misspells.
pub fn nearest<'a>(word: &str, known: &[&'a str]) -> Option<&'a str> {
    let word = printable(word.as_bytes(), 60)
        .to_lowercase()
        .replace('-', "_");
    let scored = known.iter().map(|known| {
        (
            strsim::damerau_levenshtein(&word, &known.replace('-', "_")),
            *known,
        )
    });
    scored
        .min()
        .filter(|(distance, nearest)| *distance <= (nearest.len() / 3).max(1))
        .map(|(_, nearest)| nearest)
}

/// Drops the byte order mark that editors on Windows start a file with.
pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes)
}

/// A number with commas between its thousands.
pub fn grouped(number: u64) -> String {
    match number {
        ..1_000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1_000), number % 1_000),
    }
}

/// A count with its noun, such as `1 rule` or `2 rules`.
pub fn counted(count: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        grouped(count),
        if count == 1 { "" } else { "s" }
    )
}
