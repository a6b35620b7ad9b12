//! Path patterns.

use smallvec::SmallVec;

use super::glob::{Glob, name_in_braces};
use crate::path::{decode, segments};
use ratewell::spec::FromText;
use ratewell::text::quoted;

const MAX_SEGMENTS: usize = 64;
const MAX_WILDCARDS: usize = 128;

/// A literal segment is stored inline, since among many rules most of the time goes in waiting for
/// memory.
pub(super) type Literal = SmallVec<[u8; 16]>;

pub(super) enum Segment {
    Literal(Literal),
    /// `*` or `{name}`.
    One(Option<String>),
    /// `**`.
    Any,
    Glob(Box<Glob>),
}

impl Segment {
    fn parse(text: &str) -> Result<Self, &'static str> {
        if let Some((name, "")) = name_in_braces(text) {
            return Ok(Self::One(Some(name.into())));
        }
        match text {
            "*" => Ok(Self::One(None)),
            "**" => Ok(Self::Any),
            "." | ".." => Err("write it without . and .."),
            ".*" => Err(
                "a path is no regular expression; write ** for anything, or %2E* for names that \
                 start with a dot",
            ),
            _ if text.starts_with("{*") || text.ends_with("...}") || text.ends_with(":path}") => {
                Err("for the rest of a path, write **")
            }
            _ if text.starts_with(':') => Err("write {name} for :name, or %3A for a real colon"),
            _ if text.contains(['*', '{', '}']) => Ok(Self::Glob(Glob::parse(text)?.into())),
            _ => Ok(Self::Literal(Literal::from_slice(&decode(
                text.as_bytes(),
                false,
            )))),
        }
    }
}

/// A pattern for paths, such as `/users/{id}/**`.
pub struct Pattern {
    /// The pattern as the file has it.
    pub text: String,
    pub(super) segments: Vec<Segment>,
}

/// What the `{name}`s of a pattern stood for.
pub(crate) type Params<'a> = SmallVec<[(&'a str, &'a [u8]); 2]>;

impl FromText for Pattern {
    fn from_text(text: &str) -> Result<Self, String> {
        let refuse = |why: &str| Err(format!("path {}: {why}", quoted(text)));
        if !text.starts_with('/') && !text.starts_with("**") {
            return refuse(if text.starts_with('^') {
                "a path is no regular expression; start it with /, and write * or ** for what \
                 varies"
            } else if text.contains(" /") {
                "start it with /, and put the method in a field of its own, as in {method: POST, \
                 path: /login}"
            } else {
                "start it with /"
            });
        }
        if text.contains("?}") {
            return refuse("no segment is optional; list the path with it and without it");
        }
        if text.contains(['?', '#']) {
            return refuse(
                "a path is matched without its query; remove the ? or # and what follows",
            );
        }
        if text.contains("${") {
            return refuse("Ratewell fills in no variables; write the value itself");
        }
        let mut pattern = Self {
            text: text.into(),
            segments: Vec::new(),
        };
        for segment in text.split('/').filter(|segment| !segment.is_empty()) {
            match Segment::parse(segment) {
                Ok(segment) => pattern.segments.push(segment),
                Err(why) => return refuse(why),
            }
            if pattern.segments.len() > MAX_SEGMENTS {
                return refuse(&format!("the most is {MAX_SEGMENTS} segments"));
            }
        }
        if text.matches(['*', '{']).count() > MAX_WILDCARDS {
            return refuse(&format!("the most is {MAX_WILDCARDS} wildcards"));
        }
        if pattern
            .names()
            .enumerate()
            .any(|(at, name)| pattern.names().take(at).any(|earlier| earlier == name))
        {
            return refuse("two wildcards have one name; rename one");
        }
        Ok(pattern)
    }

    fn schema() -> schemars::Schema {
        let name = r"\{[^ -,./:-@\[-^`{-~]+\}";
        // In turn: `**` beside text; `.`, `..` or `.*`; `:name`; a variable; two wildcards in a
        // row.
        let refused = [
            r"[^/]\*\*|\*\*[^/]",
            r"/\.[.*]?(/|$)",
            "/:",
            r"\$\{",
            r"[*}]\{|\}\*",
        ];
        schemars::json_schema!({
            "type": "string",
            "pattern": format!(r"^(/|\*\*)([^?#{{}}]|{name})*$"),
            "not": {"pattern": refused.join("|")},
            "examples": ["/api/**", "/users/{id}", "/login*"],
        })
    }
}

impl Pattern {
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.segments.iter().flat_map(|segment| match segment {
            Segment::One(Some(name)) => vec![name.as_str()],
            Segment::Glob(glob) => glob.names().collect(),
            _ => Vec::new(),
        })
    }

    /// Whether the path and the pattern agree on a trailing slash. After `**`, either will do.
    pub(super) fn ends_as(&self, path: &[u8]) -> bool {
        matches!(self.segments.last(), None | Some(Segment::Any))
            || self.text.ends_with('/') == path.ends_with(b"/")
    }

    /// Whether every path that `other` matches evidently matches this too.
    pub(super) fn covers(&self, other: &Self) -> bool {
        // Read as a path, a `**` is one segment that a `*` would match, so it is tried as two as
        // well.
        let as_two = other.text.replace("**", "**/**");
        [&other.text, &as_two]
            .iter()
            .all(|path| self.matches(path.as_bytes(), false).is_some())
    }

    /// On a mismatch only the latest `**` takes one more segment, so the work is at most pattern
    /// times path.
    pub(crate) fn matches<'a>(
        &'a self,
        path: &'a [u8],
        case_sensitive: bool,
    ) -> Option<Params<'a>> {
        let mut at = 0;
        let mut rest = segments(path);
        let mut params = Params::new();
        // Where to go on from, if the latest `**` must take more.
        let mut retry = None;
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
                (Some(Segment::Glob(glob)), Some(segment)) => {
                    glob.matches(segment, case_sensitive, |name, value| {
                        params.push((name, value))
                    })
                }
                (Some(Segment::Literal(literal)), Some(segment)) if case_sensitive => {
                    **literal == *segment
                }
                (Some(Segment::Literal(literal)), Some(segment)) => {
                    literal.eq_ignore_ascii_case(segment)
                }
                _ => false,
            };
            if fits {
                at += 1;
                continue;
            }
            let (after_any, untaken, captured) = retry.as_mut()?;
            untaken.next()?;
            params.truncate(*captured);
            at = *after_any;
            rest = untaken.clone();
        }
    }
}
