//! Who may use the API.

use std::net::IpAddr;
use std::sync::Arc;

use arc_swap::ArcSwap;
use http::header::{AUTHORIZATION, HOST, ORIGIN};
use http::{HeaderValue, StatusCode};
use sha2::{Digest, Sha256};

use crate::front::listener::HttpRequest;
use crate::front::response::Problem;

/// What a token may do.
#[derive(Clone, Copy, PartialEq, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    Admin,
    App,
    Read,
}

impl Role {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::App => "app",
            Self::Read => "read",
        }
    }

    pub(crate) fn flag(self) -> &'static str {
        match self {
            Self::Admin => "--token",
            Self::App => "--app-token",
            Self::Read => "--read-token",
        }
    }

    /// Fails unless this role is admin or one of `others`.
    pub(super) fn require(self, others: &[Self]) -> Result<(), Problem> {
        if self == Self::Admin || others.contains(&self) {
            return Ok(());
        }
        let needed = others
            .iter()
            .chain([&Self::Admin])
            .map(|role| format!("the {} role ({})", role.name(), role.flag()));
        let detail = format!(
            "this needs {}, and the token has the {} role",
            needed.collect::<Vec<_>>().join(" or "),
            self.name()
        );
        Err(Problem::new(StatusCode::FORBIDDEN, detail))
    }
}

/// Each token's digest. Comparing digests tells an observer of our timing nothing about a token.
#[derive(Default)]
pub(crate) struct Tokens(ArcSwap<Vec<([u8; 32], Role)>>);

impl Tokens {
    pub(crate) fn replace(&self, tokens: &[(String, Role)]) {
        self.0.store(Arc::new(
            tokens
                .iter()
                .map(|(token, role)| (Sha256::digest(token).into(), *role))
                .collect(),
        ));
    }

    fn role_of(&self, token: &[u8]) -> Option<Role> {
        let given: [u8; 32] = Sha256::digest(token).into();
        self.0
            .load()
            .iter()
            .find(|(digest, _)| *digest == given)
            .map(|(_, role)| *role)
    }
}

pub(crate) enum Access {
    Tokens(Arc<Tokens>),
    /// No token is needed, but requests from a web page on another origin are refused.
    Open {
        loopback: bool,
    },
}

impl Access {
    pub(super) fn admit(&self, request: &HttpRequest) -> Result<Role, Problem> {
        let header = |name| request.headers().get(name).map(HeaderValue::as_bytes);
        match self {
            Self::Tokens(tokens) => {
                let given = header(AUTHORIZATION).and_then(|value| value.split_at_checked(7));
                let role = match given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "))
                {
                    Some((_, token)) => tokens
                        .role_of(token.trim_ascii())
                        .ok_or("the token in Authorization is wrong"),
                    None => {
                        Err("this server needs a token; send it as Authorization: Bearer TOKEN")
                    }
                };
                role.map_err(|detail| Problem::new(StatusCode::UNAUTHORIZED, detail))
            }
            Self::Open { loopback } => {
                let host = header(HOST)
                    .or_else(|| request.uri().authority().map(|it| it.as_str().as_bytes()));
                let detail = match header(ORIGIN) {
                    // DNS rebinding: a page can aim its own name at 127.0.0.1 to share our origin.
                    _ if *loopback && !host.is_none_or(is_local_name) => {
                        "Host must be localhost or an IP address; to use another name, start the \
                         server with --token"
                    }
                    Some(origin) if !host.is_some_and(|host| is_origin_of(origin, host)) => {
                        "Origin is another site; to allow that, start the server with --token"
                    }
                    _ => return Ok(Role::Admin),
                };
                Err(Problem::new(StatusCode::FORBIDDEN, detail))
            }
        }
    }
}

fn is_origin_of(origin: &[u8], host: &[u8]) -> bool {
    let authority = origin
        .strip_prefix(b"http://")
        .or_else(|| origin.strip_prefix(b"https://"));
    authority.is_some_and(|authority| authority.eq_ignore_ascii_case(host))
}

/// Whether `host` is an IP address or a localhost name, which no DNS server can redirect.
fn is_local_name(host: &[u8]) -> bool {
    let Ok(host) = std::str::from_utf8(host) else {
        return false;
    };
    let name = match host.strip_prefix('[') {
        Some(bracketed) => bracketed.split(']').next(),
        None => host.split(':').next(),
    };
    let name = name.unwrap_or_default().trim_end_matches('.');
    name.parse::<IpAddr>().is_ok()
        || name
            .rsplit('.')
            .next()
            .is_some_and(|last| last.eq_ignore_ascii_case("localhost"))
}
