//! A request as the rules see it, whether it is at hand, or a gateway or a log describes it.

use std::net::IpAddr;

use axum::extract::OriginalUri;
use http::header::HOST;
use http::request::Parts;
use http::{HeaderMap, HeaderName};

use crate::calendar::OwnCalendar;

/// Frameworks let these headers, and `_method` in the query, stand in for the method.
pub static METHOD_OVERRIDES: [HeaderName; 3] = [
    HeaderName::from_static("x-http-method-override"),
    HeaderName::from_static("x-http-method"),
    HeaderName::from_static("x-method-override"),
];

/// Who sent a request.
#[derive(Clone, Copy)]
pub enum Client<'a> {
    /// The address behind any trusted proxies.
    Address(IpAddr),
    /// What a log has in place of an address, such as a host name.
    Name(&'a [u8]),
}

/// The parts of an HTTP request that rules can match and count by.
pub struct RequestView<'a> {
    /// Who sent it.
    pub client: Client<'a>,
    /// Its method, in any case.
    pub method: &'a [u8],
    /// Its host, with or without a port.
    pub host: &'a [u8],
    /// The path and query, as the client sent them.
    pub target: &'a [u8],
    /// Its headers.
    pub headers: &'a HeaderMap,
    /// The plan that the application or a log names for it, in place of the rule's plan header.
    pub plan: Option<&'a str>,
    /// The calendar of its customer, if the application gives one.
    pub calendar: Option<&'a OwnCalendar>,
}

impl<'a> RequestView<'a> {
    pub(crate) fn of(request: &'a Parts, client: IpAddr) -> Self {
        // A nested axum router strips its prefix from the path, and rules are written for the whole
        // path.
        let uri = request
            .extensions
            .get::<OriginalUri>()
            .map_or(&request.uri, |original| &original.0);
        let host = match uri.host() {
            Some(host) => host.as_bytes(),
            None => request
                .headers
                .get(HOST)
                .map_or(&[][..], |host| host.as_bytes()),
        };
        Self {
            client: Client::Address(client),
            method: request.method.as_str().as_bytes(),
            host,
            target: uri
                .path_and_query()
                .map_or("/", |target| target.as_str())
                .as_bytes(),
            headers: &request.headers,
            plan: None,
            calendar: request.extensions.get(),
        }
    }
}

/// A host without its port and its trailing dot.
pub(crate) fn bare_host(host: &[u8]) -> &[u8] {
    let host = host.trim_ascii();
    let end = match host.first() {
        Some(b'[') => host
            .iter()
            .position(|byte| *byte == b']')
            .map(|bracket| bracket + 1),
        _ => host.iter().position(|byte| *byte == b':'),
    };
    let name = &host[..end.unwrap_or(host.len())];
    name.strip_suffix(b".").unwrap_or(name)
}
