//! The words and names in a rules file, each with what makes it valid.

use http::HeaderName;
use ratewell::Mode;
use ratewell::http::IpSet;
use ratewell::spec::{Choice, FromText, any_case};
use ratewell::text::quoted;
use schemars::{Schema, json_schema};

use crate::matching::header_name;
use crate::request::bare_host;

const MAX_NAME_BYTES: usize = 64;

const HEADER_NAME: &str = r"[A-Za-z0-9!#$%&'*+.^_`|~-]+";

/// YAML reads `404` as a number and `true` as a flag, where we read text.
const ANY_SCALAR: [&str; 3] = ["string", "number", "boolean"];

/// A name that can be a metric's label and a header's value as it is.
fn plain_name(field: &str, text: &str) -> Result<String, String> {
    let is_plain = text
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte));
    if !is_plain || !(1..=MAX_NAME_BYTES).contains(&text.len()) {
        return Err(format!(
            "{field} {}: write 1 to {MAX_NAME_BYTES} ASCII letters, digits, _, . and -",
            quoted(text)
        ));
    }
    Ok(text.into())
}

pub(super) struct RuleName(pub(super) String);

impl FromText for RuleName {
    fn from_text(text: &str) -> Result<Self, String> {
        plain_name("name", text).map(Self)
    }

    fn schema() -> Schema {
        json_schema!({"type": ANY_SCALAR, "pattern": format!("^[A-Za-z0-9_.-]{{1,{MAX_NAME_BYTES}}}$")})
    }
}

pub(super) struct PlanName(pub(super) String);

impl FromText for PlanName {
    fn from_text(text: &str) -> Result<Self, String> {
        plain_name("plan", text).map(Self)
    }

    fn schema() -> Schema {
        RuleName::schema()
    }
}

/// `header:NAME`.
pub(super) struct PlanHeader(pub(super) HeaderName);

impl FromText for PlanHeader {
    fn from_text(text: &str) -> Result<Self, String> {
        match text.split_once(':') {
            Some((kind, name)) if kind.trim().eq_ignore_ascii_case("header") => {
                header_name(name.trim()).map(Self)
            }
            _ => Err(format!(
                "plan {}: write the header that names the plan, such as header:x-plan",
                quoted(text)
            )),
        }
    }

    fn schema() -> Schema {
        let pattern = format!(r"^\s*{}\s*:\s*{HEADER_NAME}\s*$", any_case("header"));
        json_schema!({"type": "string", "pattern": pattern, "examples": ["header:x-plan"]})
    }
}

#[derive(Clone, Copy)]
pub(super) struct Unlimited;

impl Unlimited {
    pub(super) fn is(text: &str) -> bool {
        text.trim().eq_ignore_ascii_case(Self::WORDS[0].0)
    }
}

impl Choice for Unlimited {
    const FIELD: &str = "a plan";
    const WORDS: &[(&str, Self)] = &[("unlimited", Self)];
}

/// `match: none`.
#[derive(Clone, Copy)]
pub(super) struct NoRequest;

impl Choice for NoRequest {
    const FIELD: &str = "match";
    const WORDS: &[(&str, Self)] = &[("none", Self)];
}

/// An HTTP method, in upper case.
pub(super) struct Method(pub(super) String);

impl FromText for Method {
    fn from_text(text: &str) -> Result<Self, String> {
        if text.is_empty()
            || !text
                .bytes()
                .all(|byte| byte.is_ascii_alphabetic() || byte == b'-')
        {
            return Err(format!(
                "method {}: write one, a list such as [GET, POST], or none for all",
                quoted(text)
            ));
        }
        Ok(Self(text.to_ascii_uppercase()))
    }

    fn schema() -> Schema {
        json_schema!({"type": "string", "pattern": "^[A-Za-z-]+$", "examples": ["GET", "POST"]})
    }
}

/// A host name, in lower case and with no port.
pub(super) struct Host(pub(super) String);

impl FromText for Host {
    fn from_text(text: &str) -> Result<Self, String> {
        let name = String::from_utf8_lossy(bare_host(text.as_bytes())).to_ascii_lowercase();
        let below_wildcard = name.strip_prefix("*.").unwrap_or(&name);
        if name.is_empty()
            || !text.is_ascii()
            || text.contains(['/', ' ', ','])
            || below_wildcard.contains('*')
        {
            return Err(format!(
                "host {}: write a name in ASCII, such as api.example.com or *.example.com",
                quoted(text)
            ));
        }
        Ok(Self(name))
    }

    fn schema() -> Schema {
        json_schema!({"type": ANY_SCALAR, "pattern": r"^(\*\.)?[^*/ ,]+$"})
    }
}

pub(super) struct HeaderNameText(pub(super) HeaderName);

impl FromText for HeaderNameText {
    fn from_text(text: &str) -> Result<Self, String> {
        header_name(text).map(Self)
    }

    fn schema() -> Schema {
        json_schema!({"type": ANY_SCALAR, "pattern": format!("^{HEADER_NAME}$")})
    }
}

pub(super) struct HeaderValueText(pub(super) String);

impl FromText for HeaderValueText {
    fn from_text(text: &str) -> Result<Self, String> {
        Ok(Self(text.trim().into()))
    }

    fn schema() -> Schema {
        json_schema!({"type": ANY_SCALAR})
    }
}

/// An address, or a network.
pub(super) struct Network(pub(super) String);

impl FromText for Network {
    fn from_text(text: &str) -> Result<Self, String> {
        IpSet::parse([text]).map_err(|error| error.to_string())?;
        Ok(Self(text.into()))
    }

    fn schema() -> Schema {
        let pattern = r"^\s*([0-9]+(\.[0-9]+){3}|[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*)(/[0-9]+)?\s*$";
        json_schema!({"type": "string", "pattern": pattern, "examples": ["10.0.0.0/8", "2001:db8::1"]})
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum HeaderFamily {
    XRateLimit,
    Draft10,
}

impl Choice for HeaderFamily {
    const FIELD: &str = "headers";
    const WORDS: &[(&str, Self)] = &[
        ("x-ratelimit", Self::XRateLimit),
        ("draft-10", Self::Draft10),
    ];
}

#[derive(Clone, Copy)]
pub(super) struct RuleMode(pub(super) Mode);

impl Choice for RuleMode {
    const FIELD: &str = "mode";
    const WORDS: &[(&str, Self)] = &[
        ("enforce", Self(Mode::Enforced)),
        ("shadow", Self(Mode::Shadow)),
    ];
}
