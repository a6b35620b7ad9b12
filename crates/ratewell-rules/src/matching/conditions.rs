//! What a request must be like for a rule to apply.

use http::HeaderName;
use ratewell::http::{header_values, usual_spelling};
use ratewell::text::quoted;

use super::pattern::{Params, Pattern};
use crate::readings::Readings;
use crate::request::bare_host;

/// Every field must hold, each by any of its values. An empty field holds always.
#[derive(Default)]
pub struct Conditions {
    /// The request must have one of these methods, if there are any.
    pub methods: Vec<String>,
    /// The request must be for one of these hosts, if there are any.
    pub hosts: Vec<String>,
    /// The request's path must match one of these patterns, if there are any.
    pub paths: Vec<Pattern>,
    /// Each of these headers must have one of its listed values.
    pub headers: Vec<(HeaderName, Vec<String>)>,
    pub(crate) case_sensitive: bool,
}

impl Conditions {
    /// Whether everything but the path holds, in some reading of the request.
    pub(crate) fn admit(&self, readings: &Readings) -> bool {
        let request = readings.request;
        let has_method = || {
            self.has_method(request.method)
                || readings
                    .method_overrides()
                    .is_none_or(|all| all.iter().any(|method| self.has_method(method)))
        };
        let has_header = |(name, values): &(HeaderName, Vec<String>)| {
            header_values(request.headers, name)
                .any(|(sent, _)| values.iter().any(|own| is_same_value(name, own, sent)))
        };
        self.has_host(request.host) && self.headers.iter().all(has_header) && has_method()
    }

    pub(super) fn has_method(&self, method: &[u8]) -> bool {
        let is_method = |own: &String| {
            own.as_bytes().eq_ignore_ascii_case(method)
                || own == "GET" && method.eq_ignore_ascii_case(b"HEAD")
        };
        self.methods.is_empty() || self.methods.iter().any(is_method)
    }

    pub(super) fn has_host(&self, host: &[u8]) -> bool {
        let is_host = |own: &String| {
            let host = bare_host(host);
            match own.strip_prefix('*') {
                Some(suffix) => host[host.len().saturating_sub(suffix.len())..]
                    .eq_ignore_ascii_case(suffix.as_bytes()),
                None => host.eq_ignore_ascii_case(own.as_bytes()),
            }
        };
        self.hosts.is_empty() || self.hosts.iter().any(is_host)
    }

    /// What the `{name}`s stand for, if the path matches.
    pub(crate) fn params<'a>(&'a self, path: &'a [u8]) -> Option<Params<'a>> {
        if self.paths.is_empty() {
            return Some(Params::new());
        }
        self.paths
            .iter()
            .find_map(|pattern| pattern.matches(path, self.case_sensitive))
    }

    /// Whether every request that `other` matches evidently matches this too.
    pub(crate) fn cover(&self, other: &Self) -> bool {
        fn includes<T>(own: &[T], others: &[T], has: impl Fn(&T) -> bool) -> bool {
            own.is_empty() || !others.is_empty() && others.iter().all(has)
        }
        let matches_every_path = self
            .paths
            .iter()
            .any(|own| own.text.trim_matches('/') == "**");
        includes(&self.methods, &other.methods, |it| {
            self.methods.contains(it)
        }) && includes(&self.hosts, &other.hosts, |it| self.hosts.contains(it))
            && (matches_every_path
                || includes(&self.paths, &other.paths, |it| {
                    self.paths.iter().any(|own| own.covers(it))
                }))
            && self
                .headers
                .iter()
                .all(|header| other.headers.contains(header))
    }
}

fn is_same_value(header: &HeaderName, own: &str, sent: &[u8]) -> bool {
    let own = own.as_bytes();
    usual_spelling(header, own) == usual_spelling(header, sent)
}

pub(crate) fn header_name(text: &str) -> Result<HeaderName, String> {
    text.parse().map_err(|_| {
        format!(
            "{} is no header name; write one such as x-api-key",
            quoted(text)
        )
    })
}
