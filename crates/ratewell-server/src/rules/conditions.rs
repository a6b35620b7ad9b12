//! A rule's `match`: which requests it applies to.

use http::HeaderName;

use super::pattern::{Params, Pattern};
use super::visit::{Visit, bare_host};
use crate::text::{quoted, unknown};
use crate::yaml::{Fault, Node, Read, optional};

pub(super) const FIELDS: [&str; 5] = ["method", "host", "path", "header", "case_sensitive"];
const MAX_VALUES: usize = 1_000;
const USUAL_METHODS: [&str; 9] = ["get", "head", "post", "put", "patch", "delete", "options", "connect", "trace"];

/// Every field must hold, each by any of its values. An empty field holds always.
#[derive(Default)]
pub(crate) struct Conditions {
    pub(crate) methods: Vec<String>,
    pub(crate) hosts: Vec<String>,
    pub(crate) paths: Vec<Pattern>,
    pub(crate) headers: Vec<(HeaderName, Vec<String>)>,
    pub(super) case_sensitive: bool,
}

impl Conditions {
    pub(super) fn read(node: Option<&Node>, case_sensitive: bool, warnings: &mut Vec<Fault>) -> Read<Self> {
        let Some(node) = node else { return Ok(Self { case_sensitive, ..Self::default() }) };
        if node.is_null() {
            return Err(node.fault("match is empty; indent its fields under it, or remove it to match everything"));
        }
        let [methods, hosts, paths, headers, own_case] = node.fields("match", &FIELDS)?;
        for method in methods.map_or(Ok(&[][..]), |it| it.one_or_more("method", MAX_VALUES))? {
            let name = method.text("method")?;
            if !USUAL_METHODS.iter().any(|usual| usual.eq_ignore_ascii_case(name)) {
                warnings.push(method.fault(unknown("method", name, &USUAL_METHODS)));
            }
        }
        let header = |(name, value): &(Node, Node)| {
            let values = each(Some(value), "a header's value", |text| Ok(text.trim().to_owned()))?;
            Ok((name.parsed("a header's name", header_name)?, values))
        };
        Ok(Self {
            methods: each(methods, "method", method)?,
            hosts: each(hosts, "host", host)?,
            paths: each(paths, "path", Pattern::parse)?,
            headers: optional(headers, |it| it.entries("header")?.iter().map(header).collect())?.unwrap_or_default(),
            case_sensitive: optional(own_case, |it| it.flag("case_sensitive"))?.unwrap_or(case_sensitive),
        })
    }

    /// Whether everything but the path holds.
    pub(super) fn admit(&self, visit: &Visit) -> bool {
        let is_method = |own: &String| {
            own.as_bytes().eq_ignore_ascii_case(visit.method)
                || own == "GET" && visit.method.eq_ignore_ascii_case(b"HEAD")
        };
        let is_host = |own: &String| {
            let host = bare_host(visit.host);
            match own.strip_prefix('*') {
                Some(suffix) => host[host.len().saturating_sub(suffix.len())..].eq_ignore_ascii_case(suffix.as_bytes()),
                None => host.eq_ignore_ascii_case(own.as_bytes()),
            }
        };
        let has_header = |(name, values): &(HeaderName, Vec<String>)| {
            visit.header_values(name).any(|sent| values.iter().any(|own| own.as_bytes() == sent))
        };
        (self.methods.is_empty() || self.methods.iter().any(is_method))
            && (self.hosts.is_empty() || self.hosts.iter().any(is_host))
            && self.headers.iter().all(has_header)
    }

    /// What the `{name}`s stand for, if the path matches.
    pub(super) fn params<'a>(&'a self, path: &'a [u8]) -> Option<Params<'a>> {
        match self.paths.is_empty() {
            true => Some(Params::new()),
            false => self.paths.iter().find_map(|pattern| pattern.matches(path, self.case_sensitive)),
        }
    }

    /// Whether every request that `other` matches evidently matches this too.
    pub(super) fn cover(&self, other: &Self) -> bool {
        fn includes<T>(own: &[T], others: &[T], has: impl Fn(&T) -> bool) -> bool {
            own.is_empty() || !others.is_empty() && others.iter().all(has)
        }
        includes(&self.methods, &other.methods, |it| self.methods.contains(it))
            && includes(&self.hosts, &other.hosts, |it| self.hosts.contains(it))
            && includes(&self.paths, &other.paths, |it| self.params(it.text.as_bytes()).is_some())
            && self.headers.iter().all(|header| other.headers.contains(header))
    }
}

fn each<T>(node: Option<&Node>, field: &str, parse: impl Fn(&str) -> Result<T, String>) -> Read<Vec<T>> {
    let values = node.map_or(Ok(&[][..]), |node| node.one_or_more(field, MAX_VALUES))?;
    values.iter().map(|value| value.parsed(field, &parse)).collect()
}

fn method(text: &str) -> Result<String, String> {
    match !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-') {
        true => Ok(text.to_ascii_uppercase()),
        false => Err(format!("method {}: write one, a list such as [GET, POST], or none for all", quoted(text))),
    }
}

fn host(text: &str) -> Result<String, String> {
    let name = String::from_utf8_lossy(bare_host(text.as_bytes())).to_ascii_lowercase();
    let below_wildcard = name.strip_prefix("*.").unwrap_or(&name);
    match !name.is_empty() && text.is_ascii() && !text.contains(['/', ' ', ',']) && !below_wildcard.contains('*') {
        true => Ok(name),
        false => Err(format!("host {}: write a name in ASCII, such as api.example.com or *.example.com", quoted(text))),
    }
}

pub(super) fn header_name(text: &str) -> Result<HeaderName, String> {
    text.parse().map_err(|_| format!("{} is no header name; write one such as x-api-key", quoted(text)))
}
