//! The common and combined formats of nginx and Apache: `[VHOST] CLIENT IDENT USER [TIME] "REQUEST"
//! STATUS SIZE ["REFERER" "USER-AGENT" ["X-FORWARDED-FOR"]]`.
//!
//! The client is sought from the time backwards, so whatever syslog, `kubectl` or the like put in
//! front is passed over.

use std::borrow::Cow;

use http::header::{REFERER, USER_AGENT};
use memchr::{memchr_iter, memmem, memrchr};
use ratewell::http::ClientAddresses;
use smallvec::SmallVec;

use super::client::{Client, is_host_name, is_label};
use super::context::{Context, FORWARDED_FOR};
use super::record::{CUT_SHORT, Format, Record, SEVERAL_LINES, UNKNOWN, Unread};
use super::words::{Bracketed, quoted, request_line, unescape, words};
use ratewell::text::without_bom;

/// The most words before the time that are searched. It covers any prefix or list of proxies.
const MAX_WORDS: usize = 64;

pub(super) fn parse<'a>(line: &Bracketed<'a>, context: &mut Context) -> Result<Record<'a>, Unread> {
    let (request, rest) = quoted(line.tail)?;
    let (method, target) = request_line(request)?;
    let mut words = rest.trim_ascii_start().splitn(3, |byte| *byte == b' ');
    let mut rest = words
        .nth(1)
        .map(|_size| words.next().unwrap_or_default())
        .ok_or(CUT_SHORT)?;
    for name in &[REFERER, USER_AGENT, FORWARDED_FOR] {
        if rest.starts_with(b"\"") {
            let (value, after) = quoted(rest)?;
            if context.wants(name) {
                context.add_header(name, &unescape(value));
            }
            rest = after.trim_ascii_start();
        }
    }
    // rsyslog writes a line break as `#012`.
    if !rest.is_empty() && memmem::find(rest, b"#012").is_some() {
        return Err(SEVERAL_LINES);
    }
    let head = after_line_number(line.head, context);
    let usual = head
        .strip_suffix(b" - - ")
        .map(|word| Client::new(word.into()));
    let (host, client) = match usual {
        Some(client) if client.address.is_some() => (&[][..], client),
        _ => host_and_client(head, context)?,
    };
    let record = Record::new(Format::Combined, context.times.parse(line.time)?, client);
    Ok(Record {
        method: method.into(),
        host: host.into(),
        target: unescape(target),
        ..record
    })
}

/// Drops what `grep -n` puts before the client, since `12:2001:db8::1` is an address too. A number
/// that could start a real address is dropped only in a file that has shown that it has them.
#[inline]
fn after_line_number<'a>(head: &'a [u8], context: &mut Context) -> &'a [u8] {
    let mut start = 0;
    for colon in memchr_iter(b':', head).take(2) {
        let (number, rest) = (&head[start..colon], &head[colon + 1..]);
        let is_number = !number.is_empty() && number.iter().all(u8::is_ascii_digit);
        if is_number && let Some(client) = words(rest).next().and_then(ClientAddresses::parse) {
            let may_start_address = matches!(number, [b'2' | b'3', _, _, _] | b"0" | b"64");
            context.has_line_numbers |= !may_start_address || client.is_ipv4();
            return if context.has_line_numbers { rest } else { head };
        }
        // Only a file's name comes before the number. Hex digits are the start of an address.
        if number.contains(&b' ') || number.iter().all(u8::is_ascii_hexdigit) {
            break;
        }
        start = colon + 1;
    }
    head
}

fn host_and_client<'a>(
    head: &'a [u8],
    context: &mut Context,
) -> Result<(&'a [u8], Client<'a>), Unread> {
    let mut words: SmallVec<[&[u8]; 16]> = words(head).rev().take(MAX_WORDS).collect();
    words.reverse();
    let last = client_position(&words).ok_or_else(|| match words.len().checked_sub(3) {
        Some(usual) => Unread::Skip(Client::new(words[usual].into()).refusal().into()),
        None => UNKNOWN,
    })?;
    let first = last
        - words[..last]
            .iter()
            .rev()
            .take_while(|word| word.ends_with(b","))
            .count();
    let client = match &words[first..=last] {
        [word] if !word.contains(&b',') => Cow::Borrowed(bare(word)),
        list => Cow::Owned(
            list.iter()
                .flat_map(|word| entries(word))
                .collect::<Vec<_>>()
                .join(&b','),
        ),
    };
    let host = words[..first]
        .last()
        .copied()
        .filter(|word| is_virtual_host(word));
    // Some formats have the virtual host after the client.
    if let Some(address) =
        host.filter(|word| ClientAddresses::parse(word).is_some() && is_host_name(&client))
    {
        return Ok((words[last], Client::new(address.into())));
    }
    Ok((host.unwrap_or_default(), context.client(client)))
}

/// The client is the third word from the end, unless the user's name has spaces or the format has
/// other fields.
fn client_position(words: &[&[u8]]) -> Option<usize> {
    let is_address = |at: &usize| {
        entries(words[*at])
            .last()
            .and_then(ClientAddresses::parse)
            .is_some()
    };
    let is_before_dash = |at: &usize| words.get(at + 1).is_some_and(|next| *next == b"-");
    let usual = words.len().checked_sub(3);
    usual
        .filter(|at| is_address(at) || is_before_dash(at) && is_host_name(words[*at]))
        .or_else(|| {
            (0..words.len())
                .rev()
                .filter(is_before_dash)
                .find(is_address)
        })
        .or_else(|| usual.filter(|at| is_before_dash(at) && is_label(words[*at])))
        .or_else(|| (0..words.len().min(2)).rev().find(is_address))
}

fn entries(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|byte| *byte == b',')
        .map(bare)
        .filter(|entry| !entry.is_empty())
}

/// An address without its quotes, and without what grep (`FILE:`) or syslog (a byte order mark)
/// puts before it.
fn bare(word: &[u8]) -> &[u8] {
    let word = without_bom(word);
    let word = word.strip_prefix(b"\"").unwrap_or(word);
    let word = word.strip_suffix(b"\"").unwrap_or(word);
    let starts = [0]
        .into_iter()
        .chain(memchr_iter(b':', word).take(2).map(|colon| colon + 1));
    starts
        .map(|start| &word[start..])
        .find(|rest| ClientAddresses::parse(rest).is_some())
        .unwrap_or(word)
}

fn is_virtual_host(word: &[u8]) -> bool {
    let is_port = |digits: &[u8]| !digits.is_empty() && digits.iter().all(u8::is_ascii_digit);
    match memrchr(b':', word).filter(|colon| is_port(&word[colon + 1..])) {
        Some(colon) if is_label(&word[..colon]) || is_host_name(&word[..colon]) => true,
        _ => is_host_name(word) || ClientAddresses::parse(word).is_some(),
    }
}
