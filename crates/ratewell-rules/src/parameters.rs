//! The values in a query or in cookies. Backends differ on names: PHP reads `api.key` as `api_key`,
//! ASP.NET ignores case, and Express takes `api_key[]` too. So each value comes with whether it is
//! under the name itself.

use std::borrow::Cow;

use http::HeaderMap;
use http::header::COOKIE;
use percent_encoding::percent_decode;

pub(crate) type Found<'a> = (Cow<'a, [u8]>, bool);

pub(crate) fn query_values<'a>(query: &'a [u8], name: &'a str) -> impl Iterator<Item = Found<'a>> {
    let query = query.split(|byte| *byte == b'#').next().unwrap_or_default();
    let usual = query.split(|byte| *byte == b'&');
    // Older backends also split at `;`.
    let further = usual
        .clone()
        .filter(|pair| pair.contains(&b';'))
        .flat_map(|pair| pair.split(|byte| *byte == b';'));
    let pairs = usual
        .map(|pair| (pair, true))
        .chain(further.map(|pair| (pair, false)));
    pairs.filter_map(move |(pair, is_usual)| {
        let (sent, value) = name_and_value(pair);
        let sent = form_decode(sent);
        is_same_name(&sent, name)
            .then(|| (form_decode(value), is_usual && *sent == *name.as_bytes()))
    })
}

pub(crate) fn cookie_values<'a>(
    headers: &'a HeaderMap,
    name: &'a str,
) -> impl Iterator<Item = Found<'a>> {
    let pairs = headers
        .get_all(COOKIE)
        .into_iter()
        .flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    pairs.map(name_and_value).filter_map(move |(sent, value)| {
        let is_as_named = sent.trim_ascii() == name.as_bytes();
        let value = value.trim_ascii();
        let unquoted = value
            .strip_prefix(b"\"")
            .and_then(|rest| rest.strip_suffix(b"\""))
            .unwrap_or(value);
        let is_found = is_as_named
            || [sent.trim_ascii(), sent]
                .iter()
                .any(|it| is_same_name(&form_decode(it), name));
        is_found.then(|| (percent_decode(unquoted).into(), is_as_named))
    })
}

/// Whether some backend files what was sent under `name`.
fn is_same_name(sent: &[u8], name: &str) -> bool {
    fn starts_alike<'a>(sent: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
        let is_separator = |byte: &u8| b"_. [".contains(byte);
        let (start, rest) = sent.split_at_checked(name.len())?;
        let mut pairs = start.iter().zip(name);
        pairs
            .all(|(a, b)| a.eq_ignore_ascii_case(b) || is_separator(a) && is_separator(b))
            .then_some(rest)
    }
    // Express and Rack drop brackets round a name.
    let unbracketed = &sent[sent.iter().take_while(|byte| b"[]".contains(byte)).count()..];
    let mut starts = [sent.trim_ascii_start(), unbracketed].into_iter();
    starts.any(|start| starts_alike(start, name.as_bytes()).is_some_and(adds_nothing_to_name))
}

/// Whether a backend may ignore `rest` after a name. An index such as `[0]` makes an array, which
/// code may well take for the value itself, and PHP stops at a zero byte.
fn adds_nothing_to_name(rest: &[u8]) -> bool {
    match &rest[rest.iter().take_while(|byte| **byte == b']').count()..] {
        [] | [0, ..] => true,
        [b'[', index @ ..] => index.iter().find(|byte| !byte.is_ascii_digit()) == Some(&b']'),
        _ => false,
    }
}

fn name_and_value(pair: &[u8]) -> (&[u8], &[u8]) {
    let mut halves = pair.splitn(2, |byte| *byte == b'=');
    (
        halves.next().unwrap_or_default(),
        halves.next().unwrap_or_default(),
    )
}

fn form_decode(text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'+') {
        return percent_decode(text).into();
    }
    let spaced: Vec<_> = text
        .iter()
        .map(|&byte| if byte == b'+' { b' ' } else { byte })
        .collect();
    percent_decode(&spaced).collect::<Vec<_>>().into()
}
