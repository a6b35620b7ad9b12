//! The spellings of one header's name. PHP, and other backends that follow CGI, read `X_Api_Key` as
//! `X-Api-Key`.

use http::{HeaderMap, HeaderName};

/// Whether some backend takes two names for one.
pub fn is_same_header(one: &str, other: &str) -> bool {
    let is_alike = |(a, b): (u8, u8)| {
        a.eq_ignore_ascii_case(&b) || !a.is_ascii_alphanumeric() && !b.is_ascii_alphanumeric()
    };
    one.len() == other.len() && one.bytes().zip(other.bytes()).all(is_alike)
}

/// The values under every spelling of a name, each with whether it was sent under the exact name.
pub fn header_values<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
) -> impl Iterator<Item = (&'a [u8], bool)> {
    let named = headers
        .iter()
        .filter(move |(sent, _)| is_same_header(sent.as_str(), name.as_str()));
    named.map(move |(sent, value)| (value.as_bytes().trim_ascii(), sent == name))
}
