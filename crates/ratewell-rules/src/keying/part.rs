//! One part of a key, as a rules file names it.

use std::fmt;

use http::HeaderName;
use ratewell::spec::{FromText, any_case};
use ratewell::text::unknown;
use schemars::{Schema, json_schema};

use crate::matching::header_name;

const WITHOUT_NAME: [&str; 5] = ["ip", "global", "method", "host", "path"];
const WITH_NAME: [&str; 4] = ["header", "query", "cookie", "param"];

/// One of the things that a rule counts by.
#[derive(Clone, PartialEq)]
pub enum KeyPart {
    /// The client's address.
    Ip,
    /// The request's method.
    Method,
    /// The request's host.
    Host,
    /// The request's path.
    Path,
    /// A header's value.
    Header(HeaderName),
    /// A query parameter's value.
    Query(String),
    /// A cookie's value.
    Cookie(String),
    /// The part of the path that a `{name}` in the rule's pattern matched.
    Param(String),
}

impl KeyPart {
    pub(super) fn is_secret(&self) -> bool {
        matches!(self, Self::Header(_) | Self::Query(_) | Self::Cookie(_))
    }
}

/// An entry of a rule's `key`. `global` adds no part.
pub(crate) struct KeyEntry(pub(crate) Option<KeyPart>);

impl FromText for KeyEntry {
    fn from_text(text: &str) -> Result<Self, String> {
        let (written_kind, name) = text.split_once(':').unwrap_or((text, ""));
        let kind = written_kind.trim().to_ascii_lowercase();
        let name = name.trim();
        if WITH_NAME.contains(&kind.as_str()) && name.is_empty() {
            return Err(format!("write {kind}:NAME"));
        }
        if WITHOUT_NAME.contains(&kind.as_str()) && !name.is_empty() {
            return Err(format!("write {kind} with no name"));
        }
        let part = match kind.as_str() {
            "global" => return Ok(Self(None)),
            "ip" => KeyPart::Ip,
            "method" => KeyPart::Method,
            "host" => KeyPart::Host,
            "path" => KeyPart::Path,
            "header" => KeyPart::Header(header_name(name)?),
            "query" => KeyPart::Query(name.into()),
            "cookie" => KeyPart::Cookie(name.into()),
            "param" => KeyPart::Param(name.into()),
            _ => {
                return Err(unknown(
                    "key",
                    written_kind,
                    &[&WITHOUT_NAME[..], &WITH_NAME].concat(),
                ));
            }
        };
        Ok(Self(Some(part)))
    }

    fn schema() -> Schema {
        let (bare, named) = (
            any_case(&WITHOUT_NAME.join("|")),
            any_case(&WITH_NAME.join("|")),
        );
        let pattern = format!(r"^\s*(({bare})\s*:?\s*$|({named})\s*:\s*\S)");
        json_schema!({"type": "string", "pattern": pattern, "examples": ["ip", "header:x-api-key", "param:id"]})
    }
}

impl fmt::Display for KeyPart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip => write!(f, "ip"),
            Self::Method => write!(f, "method"),
            Self::Host => write!(f, "host"),
            Self::Path => write!(f, "path"),
            Self::Header(name) => write!(f, "header:{name}"),
            Self::Query(name) => write!(f, "query:{name}"),
            Self::Cookie(name) => write!(f, "cookie:{name}"),
            Self::Param(name) => write!(f, "param:{name}"),
        }
    }
}
