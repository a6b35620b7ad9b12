//! The pieces that logs in plain text are made of.

use std::borrow::Cow;

use memchr::{memchr, memchr_iter, memchr2, memmem, memrchr};

use super::record::{CUT_SHORT, Unread};

/// `HEAD [TIME] "REQUEST" REST`, as nginx, Apache and Envoy write.
pub(super) struct Bracketed<'a> {
    pub(super) head: &'a [u8],
    pub(super) time: &'a [u8],
    /// The rest of the line, from the request's opening quote.
    pub(super) tail: &'a [u8],
}

impl<'a> Bracketed<'a> {
    #[inline]
    pub(super) fn find(line: &'a [u8]) -> Option<Self> {
        let quote = memchr(b'"', line)?;
        // The first quote is nearly always the request's, but a prefix or a user's name can have
        // one too.
        let quote = if line[..quote].ends_with(b"] ") {
            quote
        } else {
            memmem::find(line, b"] \"")? + 2
        };
        let bracket = memrchr(b'[', &line[..quote])?;
        Some(Self {
            head: &line[..bracket],
            time: &line[bracket + 1..quote - 2],
            tail: &line[quote..],
        })
    }
}

pub(super) fn words(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    text.split(|byte| matches!(byte, b' ' | b'\t'))
        .filter(|word| !word.is_empty())
}

/// Splits text into words. Quoted text is one word, with its quotes. Envoy does not escape inner
/// quotes, so only a quote before a space ends the word.
pub(super) fn words_and_quotes(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let text = rest.trim_ascii_start();
        let end = match text.first()? {
            b'"' => memchr_iter(b'"', text)
                .skip(1)
                .map(|quote| quote + 1)
                .find(|end| text.get(*end) == Some(&b' ')),
            _ => text.iter().position(|byte| *byte == b' '),
        };
        let word;
        (word, rest) = text.split_at(end.unwrap_or(text.len()));
        Some(word)
    })
}

pub(super) fn in_quotes(word: &[u8]) -> Option<&[u8]> {
    word.strip_prefix(b"\"")?.strip_suffix(b"\"")
}

/// The text between the quotes that start `text`, and what follows them. A backslash escapes a
/// quote.
#[inline]
pub(super) fn quoted(text: &[u8]) -> Result<(&[u8], &[u8]), Unread> {
    let mut at = 1;
    loop {
        at += memchr2(b'"', b'\\', text.get(at..).ok_or(CUT_SHORT)?).ok_or(CUT_SHORT)?;
        if text[at] == b'"' {
            return Ok((&text[1..at], &text[at + 1..]));
        }
        at += 2;
    }
}

#[inline]
pub(super) fn unescape(text: &[u8]) -> Cow<'_, [u8]> {
    if memchr(b'\\', text).is_none() {
        return text.into();
    }
    let (mut plain, mut rest) = (Vec::new(), text);
    let hex = |digits: &[u8]| u8::from_str_radix(std::str::from_utf8(digits).ok()?, 16).ok();
    while let Some(first) = rest.first() {
        let (byte, length) = match rest {
            [b'\\', b'x', high, low, ..] => {
                hex(&[*high, *low]).map_or((*first, 1), |byte| (byte, 4))
            }
            [b'\\', escaped @ (b'"' | b'\\'), ..] => (*escaped, 2),
            _ => (*first, 1),
        };
        plain.push(byte);
        rest = &rest[length..];
    }
    plain.into()
}

/// The method and the target of `METHOD TARGET [HTTP/VERSION]`.
#[inline]
pub(super) fn request_line(request: &[u8]) -> Result<(&[u8], &[u8]), Unread> {
    let length = request
        .iter()
        .take_while(|byte| byte.is_ascii_alphabetic() || **byte == b'-')
        .count();
    let (method, rest) = request.split_at(length);
    let target = rest
        .strip_prefix(b" ")
        .filter(|_| method.first().is_some_and(u8::is_ascii_alphabetic));
    let target = target.ok_or(Unread::Skip(Cow::Borrowed("it holds no HTTP request")))?;
    let version = target
        .iter()
        .rposition(|byte| *byte == b' ')
        .filter(|space| target[*space..].starts_with(b" HTTP/"));
    Ok((method, &target[..version.unwrap_or(target.len())]))
}

/// Splits a whole URL into its host and the rest. Any other target gets an empty host.
pub(super) fn split_url(target: &[u8]) -> (&[u8], &[u8]) {
    let scheme = target
        .iter()
        .take_while(|byte| byte.is_ascii_alphabetic())
        .count();
    let Some(rest) = target[scheme..].strip_prefix(b"://") else {
        return (&[], target);
    };
    match rest.split_at(memchr2(b'/', b'?', rest).unwrap_or(rest.len())) {
        (host, b"") => (host, b"/"),
        parts => parts,
    }
}
