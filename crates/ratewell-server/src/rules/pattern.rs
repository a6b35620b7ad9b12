//! Path patterns, and an index that finds the few of many that a path can match.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::path::{decode, segments};
use crate::text::quoted;

const MAX_SEGMENTS: usize = 64;

enum Segment {
    Literal(Vec<u8>),
    /// `*` or `{name}`.
    One(Option<String>),
    /// `**`.
    Any,
}

pub(crate) struct Pattern {
    pub(crate) text: String,
    segments: Vec<Segment>,
}

/// The segments that the `{name}`s of a pattern stood for.
pub(super) type Params<'a> = SmallVec<[(&'a str, &'a [u8]); 2]>;

impl Pattern {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let refuse = |why: &str| Err(format!("path {}: {why}", quoted(text)));
        if !text.starts_with('/') && !text.starts_with("**") {
            return refuse("start it with /");
        }
        if text.contains(['?', '#']) {
            return refuse("a path is matched without its query; remove the ? or # and what follows");
        }
        let mut pattern = Self { text: text.into(), segments: Vec::new() };
        for segment in text.split('/').filter(|segment| !segment.is_empty()) {
            let name = segment.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
            let name =
                name.filter(|name| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)));
            pattern.segments.push(match (segment, name) {
                (_, Some(name)) if pattern.captures(name) => return refuse("two segments have one name; rename one"),
                (_, Some(name)) => Segment::One(Some(name.into())),
                ("*", _) => Segment::One(None),
                ("**", _) => Segment::Any,
                ("." | "..", _) => return refuse("write it without . and .."),
                _ if segment.contains(['*', '{', '}']) => {
                    return refuse("*, ** and {name} each stand for whole segments, as in /api/** or /users/{id}");
                }
                _ if segment.starts_with(':') => return refuse("write {name} for :name, or %3A for a real colon"),
                _ => Segment::Literal(decode(segment.as_bytes(), false)),
            });
            if pattern.segments.len() > MAX_SEGMENTS {
                return refuse(&format!("the most is {MAX_SEGMENTS} segments"));
            }
        }
        Ok(pattern)
    }

    pub(super) fn captures(&self, name: &str) -> bool {
        self.segments.iter().any(|segment| matches!(segment, Segment::One(Some(own)) if own == name))
    }

    /// On a mismatch only the latest `**` takes one more segment, so the work is at most pattern times path.
    pub(super) fn matches<'a>(&'a self, path: &'a [u8], case_sensitive: bool) -> Option<Params<'a>> {
        let (mut at, mut rest, mut params, mut retry) = (0, segments(path), Params::new(), None);
        loop {
            let before = rest.clone();
            let fits = match (self.segments.get(at), rest.next()) {
                (None, None) => return Some(params),
                (Some(Segment::Any), _) if at + 1 == self.segments.len() => return Some(params),
                (Some(Segment::Any), _) => {
                    rest = before.clone();
                    retry = Some((at + 1, before, params.len()));
                    true
                }
                (Some(Segment::One(name)), Some(segment)) => {
                    params.extend(name.as_deref().map(|name| (name, segment)));
                    true
                }
                (Some(Segment::Literal(literal)), Some(segment)) if case_sensitive => literal == segment,
                (Some(Segment::Literal(literal)), Some(segment)) => literal.eq_ignore_ascii_case(segment),
                _ => false,
            };
            if fits {
                at += 1;
                continue;
            }
            let (after_any, untaken, captured) = retry.as_mut()?;
            untaken.next()?;
            params.truncate(*captured);
            (at, rest) = (*after_any, untaken.clone());
        }
    }
}

/// A tree of the patterns' segments in lower case, each as far as its first `**`.
#[derive(Default)]
pub(super) struct PathIndex {
    literals: HashMap<Vec<u8>, PathIndex>,
    one: Option<Box<PathIndex>>,
    ending_here: Vec<usize>,
    open_from_here: Vec<usize>,
}

pub(super) type Candidates = SmallVec<[usize; 8]>;

impl PathIndex {
    /// With no pattern, the rule is a candidate for every path.
    pub(super) fn insert(&mut self, pattern: Option<&Pattern>, rule: usize) {
        let mut node = self;
        for segment in pattern.map_or(&[Segment::Any][..], |pattern| &pattern.segments) {
            node = match segment {
                Segment::Literal(literal) => node.literals.entry(literal.to_ascii_lowercase()).or_default(),
                Segment::One(_) => node.one.get_or_insert_default(),
                Segment::Any => return node.open_from_here.push(rule),
            };
        }
        node.ending_here.push(rule);
    }

    pub(super) fn find(&self, path: &[u8], found: &mut Candidates) {
        let mut lower = SmallVec::<[u8; 128]>::from_slice(path);
        lower.make_ascii_lowercase();
        self.descend(segments(&lower), found);
    }

    fn descend<'a>(&self, mut rest: impl Iterator<Item = &'a [u8]> + Clone, found: &mut Candidates) {
        found.extend_from_slice(&self.open_from_here);
        let Some(segment) = rest.next() else { return found.extend_from_slice(&self.ending_here) };
        for child in self.literals.get(segment).into_iter().chain(self.one.as_deref()) {
            child.descend(rest.clone(), found);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn by_definition(pattern: &[&str], path: &[&str]) -> bool {
        match pattern {
            [] => path.is_empty(),
            ["**", rest @ ..] => (0..=path.len()).any(|taken| by_definition(rest, &path[taken..])),
            [first, rest @ ..] => {
                path.first().is_some_and(|it| *first == "*" || first.eq_ignore_ascii_case(it))
                    && by_definition(rest, &path[1..])
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::with_cases(3_000) })]

        #[test]
        fn matching_follows_the_definition_and_the_index_misses_nothing(
            pattern in prop::collection::vec(select(&["a", "B", "*", "**"][..]), 0..6),
            path in prop::collection::vec(select(&["a", "A", "b"][..]), 0..7),
        ) {
            let (parsed, text) = (Pattern::parse(&format!("/{}", pattern.join("/"))).unwrap(), format!("/{}", path.join("/")));
            let (mut index, mut found) = (PathIndex::default(), Candidates::new());
            index.insert(Some(&parsed), 7);
            index.find(text.as_bytes(), &mut found);
            let matched = parsed.matches(text.as_bytes(), false).is_some();
            prop_assert_eq!(matched, by_definition(&pattern, &path));
            prop_assert!(!matched || found.contains(&7));
        }
    }
}
