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

/// Each rate in a text such as `20/s, 9000/month`. A comma after a digit is part of a number.
pub fn rates_in(text: &str) -> impl Iterator<Item = &str> {
    let mut is_after_word = false;
    let ends_a_rate = move |c: char| {
        let ends = is_after_word && matches!(c, ',' | ';');
        is_after_word = c.is_alphabetic() || is_after_word && c == ' ';
        ends
    };
    text.split(ends_a_rate)
        .map(str::trim)
        .filter(|rate| !rate.is_empty())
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

/// A length of time in milliseconds, as people say it. It rounds up, so that a wait is never understated.
pub fn length(millis: u64) -> String {
    let (seconds, minutes, hours) = (
        millis.div_ceil(1_000),
        millis.div_ceil(60_000),
        millis.div_ceil(3_600_000),
    );
    let two = |count: u64, size: u64, large: &str, small: &str| match count % size {
        0 => format!("{} {large}", count / size),
        rest => format!("{} {large} {rest} {small}", count / size),
    };
    match minutes {
        _ if seconds < 120 => format!("{seconds} s"),
        ..60 => format!("{minutes} min"),
        60..2_880 => two(minutes, 60, "h", "min"),
        _ => two(hours, 24, "days", "h"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_comma_parts_rates_and_not_numbers() {
        let rates = |text| super::rates_in(text).collect::<Vec<_>>();
        assert_eq!(rates("500/s,1000000/month"), ["500/s", "1000000/month"]);
        assert_eq!(
            rates("5 per day ; 3 concurrent,"),
            ["5 per day", "3 concurrent"]
        );
        assert_eq!(rates("1,000/s"), ["1,000/s"]);
    }

    #[test]
    fn lengths_read_as_people_say_them() {
        let shown = [
            1,
            119_000,
            301_000,
            3_599_900,
            86_391_300,
            90_060_000,
            260_000_000,
        ]
        .map(super::length);
        assert_eq!(
            shown,
            [
                "1 s",
                "119 s",
                "6 min",
                "1 h",
                "24 h",
                "25 h 1 min",
                "3 days 1 h"
            ]
        );
    }
}
