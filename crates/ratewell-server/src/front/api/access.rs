//! Who may use the API.

use std::net::IpAddr;

use http::header::{AUTHORIZATION, HOST, ORIGIN};
use http::{HeaderValue, StatusCode};
use sha2::{Digest, Sha256};

use crate::front::listener::Request;
use crate::front::response::Problem;

pub(crate) enum Access {
    /// The token's digest. Comparing digests tells an observer of our timing nothing about the token.
    Token([u8; 32]),
    /// Anyone who can connect, but no web page on another origin.
    Open { loopback: bool },
}

impl Access {
    pub(crate) fn token(token: &str) -> Self {
        Self::Token(Sha256::digest(token).into())
    }

    pub(super) fn admit(&self, request: &Request) -> Result<(), Problem> {
        let header = |name| request.headers().get(name).map(HeaderValue::as_bytes);
        match self {
            Self::Token(digest) => {
                let given = header(AUTHORIZATION).and_then(|value| value.split_at_checked(7));
                let detail = match given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer ")) {
                    Some((_, token)) if Sha256::digest(token.trim_ascii())[..] == digest[..] => return Ok(()),
                    Some(_) => "the token in Authorization is wrong",
                    None => "this server needs a token; send it as Authorization: Bearer TOKEN",
                };
                Err(Problem::new(StatusCode::UNAUTHORIZED, detail))
            }
            Self::Open { loopback } => {
                let host = header(HOST).or_else(|| request.uri().authority().map(|it| it.as_str().as_bytes()));
                let detail = match header(ORIGIN) {
                    // A page can point its own name at 127.0.0.1, and is then of the same origin.
                    _ if *loopback && !host.is_none_or(is_local_name) => {
                        "Host must be localhost or an IP address; to use another name, start the server with --token"
                    }
                    Some(origin) if !host.is_some_and(|host| is_origin_of(origin, host)) => {
                        "Origin is another site; to allow that, start the server with --token"
                    }
                    _ => return Ok(()),
                };
                Err(Problem::new(StatusCode::FORBIDDEN, detail))
            }
        }
    }
}

fn is_origin_of(origin: &[u8], host: &[u8]) -> bool {
    let authority = origin.strip_prefix(b"http://").or_else(|| origin.strip_prefix(b"https://"));
    authority.is_some_and(|authority| authority.eq_ignore_ascii_case(host))
}

/// A name that no DNS server can answer for.
fn is_local_name(host: &[u8]) -> bool {
    let Ok(host) = std::str::from_utf8(host) else { return false };
    let name = match host.strip_prefix('[') {
        Some(bracketed) => bracketed.split(']').next(),
        None => host.split(':').next(),
    };
    let name = name.unwrap_or_default().trim_end_matches('.');
    name.parse::<IpAddr>().is_ok() || name.rsplit('.').next().is_some_and(|last| last.eq_ignore_ascii_case("localhost"))
}
