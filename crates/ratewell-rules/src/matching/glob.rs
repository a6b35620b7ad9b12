//! One segment of a path pattern that mixes text with wildcards, such as `login*` or `{id}.csv`.

use crate::path::decode;

pub(super) struct Glob {
    /// The text before the first wildcard.
    pub(super) prefix: Vec<u8>,
    wildcards: Vec<Wildcard>,
}

struct Wildcard {
    /// `*` has no name, and may match nothing. `{name}` matches at least one byte.
    name: Option<String>,
    /// The text up to the next wildcard. Only the last may be empty.
    then: Vec<u8>,
}

impl Glob {
    /// The error says what to write.
    pub(super) fn parse(segment: &str) -> Result<Self, &'static str> {
        if segment.contains("**") {
            return Err("** stands for whole segments, as in /api/**; within one segment, write *");
        }
        let (prefix, mut rest) = split_at_wildcard(segment);
        let mut wildcards = Vec::new();
        while !rest.is_empty() {
            let (name, after) = match rest.strip_prefix('*') {
                Some(after) => (None, after),
                None => {
                    let (name, after) = name_in_braces(rest).ok_or(
                        "write {name}, with only letters, digits, _ and -; for alternatives, list \
                         several paths",
                    )?;
                    (Some(name.into()), after)
                }
            };
            let (then, next) = split_at_wildcard(after);
            if then.is_empty() && !next.is_empty() {
                return Err("put some text between two wildcards, or keep one of them");
            }
            wildcards.push(Wildcard {
                name,
                then: decode(then.as_bytes(), false),
            });
            rest = next;
        }
        Ok(Self {
            prefix: decode(prefix.as_bytes(), false),
            wildcards,
        })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.wildcards
            .iter()
            .filter_map(|wildcard| wildcard.name.as_deref())
    }

    /// Each wildcard but the last takes as little as it can. `capture` may be called before a
    /// mismatch shows.
    pub(super) fn matches<'a>(
        &'a self,
        segment: &'a [u8],
        case_sensitive: bool,
        mut capture: impl FnMut(&'a str, &'a [u8]),
    ) -> bool {
        let has_at = |at: usize, text: &[u8]| {
            let there = segment.get(at..at + text.len());
            there.is_some_and(|there| {
                if case_sensitive {
                    there == text
                } else {
                    there.eq_ignore_ascii_case(text)
                }
            })
        };
        if !has_at(0, &self.prefix) {
            return false;
        }
        let mut start = self.prefix.len();
        for (index, Wildcard { name, then }) in self.wildcards.iter().enumerate() {
            let mut earliest = start + usize::from(name.is_some());
            if index + 1 == self.wildcards.len() {
                earliest = earliest.max(segment.len().saturating_sub(then.len()));
            }
            let Some(end) = (earliest..=segment.len()).find(|at| has_at(*at, then)) else {
                return false;
            };
            if let Some(name) = name {
                capture(name, &segment[start..end]);
            }
            start = end + then.len();
        }
        true
    }
}

fn split_at_wildcard(text: &str) -> (&str, &str) {
    text.split_at(text.find(['*', '{', '}']).unwrap_or(text.len()))
}

/// The name that `text` starts with, and what follows it.
pub(super) fn name_in_braces(text: &str) -> Option<(&str, &str)> {
    let (name, after) = text.strip_prefix('{')?.split_once('}')?;
    (!name.is_empty()
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || "_-".contains(c)))
    .then_some((name, after))
}
