//! Gives each line to the reader of its format, through any wrapper.

use std::borrow::Cow;

use memchr::memmem;

use super::context::Context;
use super::names::Role;
use super::record::{CUT_SHORT, Record, SEVERAL_LINES, UNKNOWN, Unread};
use super::table::Table;
use super::values::{Container, Values};
use super::w3c::Columns;
use super::words::{Bracketed, words};
use super::{combined, json_line, proxies};

/// How deeply lines may be wrapped, as when an export holds Docker's JSON, which holds nginx's.
const MAX_WRAPPERS: usize = 3;

const MAX_REPEATS: u32 = 100_000;

/// The fields beside a line that is itself in a field.
struct Wrapper<'a> {
    values: &'a Values<'a>,
    depth: usize,
}

/// What the last header said of the lines after it.
#[derive(Default)]
pub(super) enum Parser {
    /// Each line stands alone.
    #[default]
    Lines,
    Csv(Box<Table>),
    W3c(Columns),
}

impl Parser {
    #[inline]
    pub(super) fn parse<'a>(
        &'a mut self,
        line: &'a [u8],
        context: &mut Context,
    ) -> Result<Record<'a>, Unread> {
        match self {
            Self::Lines => lone_line(line, None, context),
            Self::Csv(table) => fields(
                &mut table.values(line, context)?,
                Container::Csv,
                None,
                context,
            ),
            Self::W3c(_) if line.starts_with(b"#") => Err(UNKNOWN),
            Self::W3c(columns) => columns
                .values(line.trim_ascii(), context)?
                .record(Container::W3c, context),
        }
    }

    /// Takes a line that was no request as a header or a comment, if it is one. CSV starts only
    /// before the first request, and its header may come again where files were joined.
    pub(super) fn take_header(
        &mut self,
        line: &[u8],
        is_at_start: bool,
        context: &mut Context,
    ) -> bool {
        if let Some(columns) = Columns::under_header(line, context) {
            *self = Self::W3c(columns);
            return true;
        }
        let may_be_header = match self {
            Self::Lines => {
                is_at_start && !line.trim_ascii().starts_with(b"{") && !line.starts_with(b"[{")
            }
            Self::Csv(table) => table.row_may_be_header(),
            Self::W3c(_) => return line.starts_with(b"#"),
        };
        let table = may_be_header
            .then(|| Table::under_header(line, context))
            .flatten();
        table
            .map(|table| *self = Self::Csv(Box::new(table)))
            .is_some()
    }

    /// The lines of a CSV row whose closing quote has not come.
    pub(super) fn open_lines(&self) -> u64 {
        if let Self::Csv(table) = self {
            table.open_lines()
        } else {
            0
        }
    }
}

#[inline]
fn lone_line<'a>(
    line: &'a [u8],
    wrapper: Option<&Wrapper>,
    context: &mut Context,
) -> Result<Record<'a>, Unread> {
    match context.parts.join_cri(line).ok_or(Unread::Nothing)? {
        Cow::Borrowed(line) => whole_line(line.trim_ascii(), wrapper, context),
        Cow::Owned(line) => whole_line(line.trim_ascii(), wrapper, context).map(Record::into_owned),
    }
}

fn whole_line<'a>(
    line: &'a [u8],
    wrapper: Option<&Wrapper>,
    context: &mut Context,
) -> Result<Record<'a>, Unread> {
    if line.starts_with(b"{") {
        return json(line, wrapper, context);
    }
    match text(line, context) {
        Err(Unread::Skip(reason)) => {
            match memmem::find(line, b"{\"").or_else(|| memmem::find(line, b"{ \"")) {
                Some(start) if line.ends_with(b"}") || start == 1 => {
                    json(&line[start..], wrapper, context)
                }
                _ => Err(Unread::Skip(reason)),
            }
        }
        parsed => parsed,
    }
}

#[inline]
fn text<'a>(line: &'a [u8], context: &mut Context) -> Result<Record<'a>, Unread> {
    if line.ends_with(b"]") {
        context.repeats = repeats(line)?;
    }
    if let Some(line) = Bracketed::find(line) {
        return proxies::envoy(&line, context).unwrap_or_else(|| combined::parse(&line, context));
    }
    let parsed = proxies::alb(line, context).or_else(|| proxies::haproxy(line, context));
    parsed.unwrap_or_else(|| {
        Err(if memmem::find(line, b" - [").is_some() {
            CUT_SHORT
        } else {
            UNKNOWN
        })
    })
}

/// rsyslog folds equal lines into `message repeated 40 times: [ LINE]`.
fn repeats(line: &[u8]) -> Result<u32, Unread> {
    let prefix = &line[..memchr::memchr(b'"', line).unwrap_or(0)];
    let Some(start) = memmem::find(prefix, b": message repeated ") else {
        return Ok(1);
    };
    let count = words(&prefix[start..])
        .nth(3)
        .and_then(|count| std::str::from_utf8(count).ok()?.parse().ok());
    count
        .filter(|count| (1..=MAX_REPEATS).contains(count))
        .ok_or(UNKNOWN)
}

fn json<'a>(
    line: &'a [u8],
    wrapper: Option<&Wrapper>,
    context: &mut Context,
) -> Result<Record<'a>, Unread> {
    match json_line::decode(line) {
        Cow::Borrowed(object) => json_text(object, wrapper, context),
        Cow::Owned(object) => json_text(&object, wrapper, context).map(Record::into_owned),
    }
}

fn json_text<'a>(
    text: &'a str,
    wrapper: Option<&Wrapper>,
    context: &mut Context,
) -> Result<Record<'a>, Unread> {
    let object = text.trim_end_matches([',', ']']);
    let mut values = json_line::values(object, context)
        .ok_or(Unread::Skip("it is not a whole JSON object".into()))?;
    fields(&mut values, Container::Json, wrapper, context)
        .inspect_err(|_| context.note_found(|| json_line::names(object)))
}

/// Reads a request from named fields. If one field holds a whole log line, an address beside it may
/// be the server's. The other fields are then used only if that line cannot be read and they
/// describe a request themselves.
fn fields<'a>(
    values: &mut Values<'a>,
    container: Container,
    wrapper: Option<&Wrapper>,
    context: &mut Context,
) -> Result<Record<'a>, Unread> {
    let is_named =
        values.has(Role::Key) || values.has(Role::Client) && context.names.is_chosen(Role::Client);
    let (used, depth) = (
        context.used.len(),
        wrapper.map_or(0, |wrapper| wrapper.depth),
    );
    if let Some(wrapper) = wrapper.filter(|_| !values.has_time()) {
        values.inherit_time(wrapper.values);
    }
    if !is_named
        && depth < MAX_WRAPPERS
        && let Some(part) = values.take(Role::Line, context)
    {
        let line = context.parts.join_docker(&part).ok_or(Unread::Nothing)?;
        let is_request = values.has(Role::Client)
            && [Role::Path, Role::Request]
                .into_iter()
                .any(|role| values.has(role));
        let has_several = memchr::memchr(b'\n', line.trim_ascii()).is_some()
            && !line.trim_ascii().starts_with(b"{");
        let wrapper = Wrapper {
            values,
            depth: depth + 1,
        };
        match if has_several {
            Err(SEVERAL_LINES)
        } else {
            lone_line(&line, Some(&wrapper), context)
        } {
            Err(Unread::Skip(_)) if is_request => context.used.truncate(used),
            parsed => return parsed.map(Record::into_owned),
        }
    }
    values.record(container, context)
}
