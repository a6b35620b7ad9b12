//! What a rule reads from a request, beyond its client. A log may not have it.

use std::fmt;

use http::HeaderName;
use http::header::COOKIE;

use crate::keying::KeyPart;
use crate::matching::Conditions;
use crate::rule::Rule;

/// A part of a request that a rule reads. Replay warns when a log lacks one.
#[derive(PartialEq)]
pub enum RequestField {
    /// The method.
    Method,
    /// The host.
    Host,
    /// The path and query.
    Path,
    /// One header.
    Header(HeaderName),
}

impl fmt::Display for RequestField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Method => write!(f, "the method"),
            Self::Host => write!(f, "the host"),
            Self::Path => write!(f, "the path and query"),
            Self::Header(name) => write!(f, "the header {name}"),
        }
    }
}

impl Conditions {
    /// The parts of a request that this rule reads.
    pub fn fields(&self) -> Vec<RequestField> {
        let mut fields = Vec::new();
        if !self.methods.is_empty() {
            fields.push(RequestField::Method);
        }
        if !self.hosts.is_empty() {
            fields.push(RequestField::Host);
        }
        if !self.paths.is_empty() {
            fields.push(RequestField::Path);
        }
        fields.extend(
            self.headers
                .iter()
                .map(|(name, _)| RequestField::Header(name.clone())),
        );
        fields
    }
}

impl Rule {
    /// The fields that its `except` reads.
    pub fn excepted_fields(&self) -> Vec<RequestField> {
        let mut fields = Vec::new();
        for field in self.exceptions.iter().flat_map(Conditions::fields) {
            if !fields.contains(&field) {
                fields.push(field);
            }
        }
        fields
    }

    /// The fields that its `match` or its `key` reads.
    pub fn needed_fields(&self) -> Vec<RequestField> {
        let mut fields = self.conditions.fields();
        for part in self.keying.parts.iter().filter(|_| !self.matches_none) {
            let field = match part {
                KeyPart::Ip => continue,
                KeyPart::Method => RequestField::Method,
                KeyPart::Host => RequestField::Host,
                KeyPart::Path | KeyPart::Query(_) | KeyPart::Param(_) => RequestField::Path,
                KeyPart::Header(name) => RequestField::Header(name.clone()),
                KeyPart::Cookie(_) => RequestField::Header(COOKIE),
            };
            if !fields.contains(&field) {
                fields.push(field);
            }
        }
        fields
    }
}
