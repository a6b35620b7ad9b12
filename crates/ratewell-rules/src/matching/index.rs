//! An index that finds the few of many rules that a path can match.

use std::collections::BTreeSet;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::pattern::{Literal, Pattern, Segment};
use crate::path::segments;

/// The tree is no deeper, so that its size is bounded by the number of patterns.
const MAX_DEPTH: usize = 8;

/// A tree of the patterns' segments in lower case, each as far as its first `**`.
#[derive(Default)]
pub(crate) struct PathIndex {
    below: Below,
    literals: HashMap<Literal, PathIndex>,
    globs: Option<Box<Globs>>,
    one: Option<Box<PathIndex>>,
    ending_here: SmallVec<[usize; 2]>,
    open_from_here: SmallVec<[usize; 2]>,
}

/// The rules at a node or under it. Where there is only one, trying it is quicker than going
/// further down.
#[derive(Default, Clone, Copy)]
enum Below {
    #[default]
    None,
    Only(usize),
    Several,
}

/// Segments such as `login*`, by the text before their first wildcard.
#[derive(Default)]
struct Globs {
    by_prefix: HashMap<Vec<u8>, PathIndex>,
    prefix_lengths: BTreeSet<usize>,
}

pub(crate) type Candidates = SmallVec<[usize; 8]>;

impl PathIndex {
    /// With no pattern, the rule is a candidate for every path.
    pub(crate) fn insert(&mut self, pattern: Option<&Pattern>, rule: usize) {
        let mut node = self;
        let segments = pattern.map_or(&[Segment::Any][..], |pattern| &pattern.segments);
        for (depth, segment) in segments.iter().enumerate() {
            node.count(rule);
            if depth == MAX_DEPTH {
                return node.open_from_here.push(rule);
            }
            node = match segment {
                Segment::Literal(literal) => node
                    .literals
                    .entry(Literal::from_slice(&literal.to_ascii_lowercase()))
                    .or_default(),
                Segment::Glob(glob) => {
                    let globs = node.globs.get_or_insert_default();
                    globs.prefix_lengths.insert(glob.prefix.len());
                    globs
                        .by_prefix
                        .entry(glob.prefix.to_ascii_lowercase())
                        .or_default()
                }
                Segment::One(_) => node.one.get_or_insert_default(),
                Segment::Any => return node.open_from_here.push(rule),
            };
        }
        node.count(rule);
        node.ending_here.push(rule);
    }

    fn count(&mut self, rule: usize) {
        self.below = match self.below {
            Below::None => Below::Only(rule),
            Below::Only(only) if only == rule => Below::Only(rule),
            _ => Below::Several,
        };
    }

    pub(crate) fn find(&self, path: &[u8], found: &mut Candidates) {
        if !path.iter().any(u8::is_ascii_uppercase) {
            return self.descend(segments(path), found);
        }
        let mut lower = SmallVec::<[u8; 128]>::from_slice(path);
        lower.make_ascii_lowercase();
        self.descend(segments(&lower), found);
    }

    fn descend<'a>(
        &self,
        mut rest: impl Iterator<Item = &'a [u8]> + Clone,
        found: &mut Candidates,
    ) {
        if let Below::Only(rule) = self.below {
            return found.push(rule);
        }
        found.extend(self.open_from_here.iter().copied());
        let Some(segment) = rest.next() else {
            return found.extend(self.ending_here.iter().copied());
        };
        for child in self
            .literals
            .get(segment)
            .into_iter()
            .chain(self.one.as_deref())
        {
            child.descend(rest.clone(), found);
        }
        let Some(globs) = &self.globs else { return };
        for length in &globs.prefix_lengths {
            if let Some(child) = segment
                .get(..*length)
                .and_then(|prefix| globs.by_prefix.get(prefix))
            {
                child.descend(rest.clone(), found);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use ratewell::spec::FromText;

    use super::*;

    fn fits(glob: &[u8], text: &[u8]) -> bool {
        match glob {
            [] => text.is_empty(),
            [b'*', rest @ ..] => (0..=text.len()).any(|taken| fits(rest, &text[taken..])),
            [first, rest @ ..] => {
                text.first()
                    .is_some_and(|it| it.eq_ignore_ascii_case(first))
                    && fits(rest, &text[1..])
            }
        }
    }

    fn by_definition(pattern: &[&str], path: &[&str]) -> bool {
        match pattern {
            [] => path.is_empty(),
            ["**", rest @ ..] => (0..=path.len()).any(|taken| by_definition(rest, &path[taken..])),
            [first, rest @ ..] => {
                path.first()
                    .is_some_and(|it| fits(first.as_bytes(), it.as_bytes()))
                    && by_definition(rest, &path[1..])
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::with_cases(3_000) })]

        #[test]
        fn matching_follows_the_definition_and_the_index_misses_nothing(
            pattern in prop::collection::vec(select(&["a", "B", "*", "**", "**", "A*", "*b", "a*a", "*a*b*"][..]), 0..6),
            path in prop::collection::vec(select(&["a", "A", "b", "ab", "aba", "bAab"][..]), 0..7),
        ) {
            let (parsed, text) = (Pattern::from_text(&format!("/{}", pattern.join("/"))).unwrap(), format!("/{}", path.join("/")));
            let (mut index, mut found) = (PathIndex::default(), Candidates::new());
            index.insert(Some(&parsed), 7);
            // A second rule makes the search go some or all of the way down.
            let other = pattern[..pattern.len().saturating_sub(path.len() % 3)].join("/");
            index.insert(Some(&Pattern::from_text(&format!("/{other}")).unwrap()), 8);
            index.find(text.as_bytes(), &mut found);
            let matched = parsed.matches(text.as_bytes(), false).is_some();
            prop_assert_eq!(matched, by_definition(&pattern, &path));
            prop_assert!(!matched || found.contains(&7));
        }
    }
}
