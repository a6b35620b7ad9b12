//! A request as the rules see it, whether a gateway or a log describes it.

use std::borrow::Cow;
use std::net::IpAddr;

use http::HeaderMap;
use http::header::{COOKIE, HeaderName};
use percent_encoding::percent_decode;

use super::path::split_target;

#[derive(Clone, Copy)]
pub(crate) enum Client<'a> {
    Address(IpAddr),
    /// What a log has in place of an address, such as a host name.
    Name(&'a [u8]),
}

pub(crate) struct Visit<'a> {
    pub(crate) client: Client<'a>,
    pub(crate) method: &'a [u8],
    pub(crate) host: &'a [u8],
    /// The path and query, as the client sent them.
    pub(crate) target: &'a [u8],
    pub(crate) headers: &'a HeaderMap,
}

impl<'a> Visit<'a> {
    pub(super) fn header_values(&self, name: &HeaderName) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.headers.get_all(name).into_iter().map(|value| value.as_bytes().trim_ascii())
    }

    pub(super) fn query_values(&self, name: &'a str) -> impl Iterator<Item = Cow<'a, [u8]>> + use<'a> {
        let query = split_target(self.target).1.split(|byte| *byte == b'#').next().unwrap_or_default();
        let pairs = query.split(|byte| *byte == b'&').map(name_and_value);
        pairs.filter(move |(own, _)| *form_decode(own) == *name.as_bytes()).map(|(_, value)| form_decode(value))
    }

    pub(super) fn cookie_values(&self, name: &'a str) -> impl Iterator<Item = Cow<'a, [u8]>> + use<'a> {
        let pairs = self.header_values(&COOKIE).flat_map(|line| line.split(|byte| *byte == b';')).map(name_and_value);
        pairs.filter(move |(own, _)| own.trim_ascii() == name.as_bytes()).map(|(_, value)| {
            let value = value.trim_ascii();
            percent_decode(value.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")).unwrap_or(value)).into()
        })
    }
}

fn name_and_value(pair: &[u8]) -> (&[u8], &[u8]) {
    let mut halves = pair.splitn(2, |byte| *byte == b'=');
    (halves.next().unwrap_or_default(), halves.next().unwrap_or_default())
}

fn form_decode(text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'+') {
        return percent_decode(text).into();
    }
    let spaced: Vec<_> = text.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    percent_decode(&spaced).collect::<Vec<_>>().into()
}

/// A host without its port and its trailing dot.
pub(super) fn bare_host(host: &[u8]) -> &[u8] {
    let host = host.trim_ascii();
    let end = match host.first() {
        Some(b'[') => host.iter().position(|byte| *byte == b']').map(|bracket| bracket + 1),
        _ => host.iter().position(|byte| *byte == b':'),
    };
    let name = &host[..end.unwrap_or(host.len())];
    name.strip_suffix(b".").unwrap_or(name)
}
