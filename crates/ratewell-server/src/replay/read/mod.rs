//! Reads requests from a log. Each line's format is told from its content.

mod combined;
mod json_line;
mod lines;
mod table;
mod time;

use std::borrow::Cow;
use std::io::Read;

use anyhow::{Context as _, Result, anyhow, bail};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::Serialize;

use self::lines::{Line, Lines};
use self::table::Table;
pub(super) use self::time::DateOrder;
use self::time::Times;
use crate::limit_spec::MAX_UNITS;
use crate::text::{printable, without_bom};

const TIME_NAMES: &[&str] = &["time", "timestamp", "ts"];
const KEY_NAMES: &[&str] = &["key"];
const KNOWN_FORMATS: &str = "nginx and Apache common and combined, Caddy JSON, Traefik JSON, \
    and events in JSON Lines or CSV with the columns time, key and optionally cost";

const MAX_SKIPS_LISTED: usize = 10;

/// A file that starts with this many unreadable lines is no log.
const MAX_LEADING_SKIPS: u64 = 100_000;

/// The most values of one header that are kept.
const MAX_HEADER_VALUES: usize = 64;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Format {
    Combined,
    Caddy,
    Traefik,
    JsonEvents,
    Csv,
}

/// One request. What the line lacks is empty.
pub(super) struct Record<'a> {
    pub(super) format: Format,
    pub(super) time: u64,
    /// An address, a host name, or an event's key.
    pub(super) client: Cow<'a, [u8]>,
    pub(super) method: Cow<'a, [u8]>,
    pub(super) host: Cow<'a, [u8]>,
    pub(super) target: Cow<'a, [u8]>,
    pub(super) cost: Option<u64>,
}

/// Why a line gave no request.
enum Unread {
    /// It is blank, a header, or part of a row.
    Nothing,
    Skip(Cow<'static, str>),
    /// It ends this many lines that a stray quote joined.
    Unclosed(u64),
    /// Going on would mean guessing.
    Stop(String),
}

/// What the parsers share.
struct Context {
    times: Times,
    /// The headers that the rules need, each with whether any line has had it.
    wanted: Vec<(HeaderName, bool)>,
    headers: HeaderMap,
}

impl Context {
    #[inline]
    fn offer_header<'a, V: IntoIterator<Item = Cow<'a, [u8]>>>(&mut self, name: &str, values: impl FnOnce() -> V) {
        let Some((name, seen)) = self.wanted.iter_mut().find(|(wanted, _)| wanted.as_str().eq_ignore_ascii_case(name))
        else {
            return;
        };
        self.headers.remove(&*name);
        for value in values().into_iter().take(MAX_HEADER_VALUES).filter(|value| **value != *b"REDACTED") {
            *seen = true;
            HeaderValue::from_bytes(&value).into_iter().for_each(|value| _ = self.headers.try_append(&*name, value));
        }
    }
}

fn event<'a>(
    time: &[u8],
    key: Cow<'a, [u8]>,
    cost: &[u8],
    format: Format,
    context: &mut Context,
) -> Result<Record<'a>, Unread> {
    let text = std::str::from_utf8(cost).unwrap_or("?").trim();
    let units = text.parse().ok().or_else(|| spreadsheet_number(text)).filter(|units| *units <= MAX_UNITS);
    if units.is_none() && !text.is_empty() {
        return Err(Unread::Skip(
            format!("its cost \"{}\" is no whole number from 0 to {MAX_UNITS}", printable(cost, 20)).into(),
        ));
    }
    let [method, host, target] = Default::default();
    Ok(Record { format, time: context.times.parse(time)?, client: key, method, host, target, cost: units })
}

/// A whole number written as `5.0`, `5,00`, `1 200` or `1.2E+03`. `5.000` may be five or five thousand, and is refused.
fn spreadsheet_number(text: &str) -> Option<u64> {
    let text = text.replace(',', ".").replace(char::is_whitespace, "");
    let is_ambiguous =
        text.split_once('.').is_some_and(|(_, rest)| rest.len() == 3 && rest.bytes().all(|it| it.is_ascii_digit()));
    text.parse::<f64>().ok().filter(|it| !is_ambiguous && *it >= 0.0 && it.fract() == 0.0).map(|it| it as u64)
}

/// What came of reading one file.
#[derive(Default, Serialize)]
pub(super) struct Account {
    pub(super) name: String,
    pub(super) format: Option<Format>,
    pub(super) requests: u64,
    pub(super) skipped: u64,
    /// The first few lines that were skipped.
    pub(super) skipped_lines: Vec<SkippedLine>,
}

#[derive(Serialize)]
pub(super) struct SkippedLine {
    pub(super) line: u64,
    pub(super) reason: Cow<'static, str>,
}

impl Account {
    fn skip(&mut self, line: u64, count: u64, reason: Cow<'static, str>) {
        self.skipped += count;
        self.skipped_lines
            .extend((self.skipped_lines.len() < MAX_SKIPS_LISTED).then_some(SkippedLine { line, reason }));
    }

    fn skip_unclosed(&mut self, last_line: u64, count: u64) {
        self.skip(last_line + 1 - count, count, "it has a quote that is never closed, or too many cells".into());
    }
}

pub(super) struct Reader {
    pub(super) account: Account,
    lines: Lines,
    line_number: u64,
    first_line: Option<String>,
    context: Context,
    table: Option<Table>,
    scratch: String,
}

impl Reader {
    pub(super) fn new(
        name: String,
        source: Box<dyn Read>,
        headers: &[HeaderName],
        order: Option<DateOrder>,
    ) -> Result<Self> {
        let wanted = headers.iter().map(|name| (name.clone(), false)).collect();
        Ok(Self {
            lines: Lines::new(source).with_context(|| format!("cannot read {name}"))?,
            account: Account { name, ..Account::default() },
            line_number: 0,
            first_line: None,
            context: Context { times: Times::new(order), wanted, headers: HeaderMap::new() },
            table: None,
            scratch: String::new(),
        })
    }

    pub(super) fn has_had(&self, header: &HeaderName) -> bool {
        self.context.wanted.iter().any(|(name, seen)| name == header && *seen)
    }

    /// Gives the next request, its headers and its line number to `take`. Nothing at the end of the file.
    pub(super) fn next<T>(&mut self, take: impl FnOnce(&Record, &HeaderMap, u64) -> T) -> Result<Option<T>> {
        let Self { account, context, table, .. } = self;
        while account.requests > 0 || account.skipped < MAX_LEADING_SKIPS {
            let line = self
                .lines
                .next()
                .with_context(|| format!("cannot read {} at line {}", account.name, self.line_number + 1))?;
            let Some(line) = line else { break };
            self.line_number += 1;
            let Line::Text(line) = line else {
                self.first_line.get_or_insert_default();
                account.skip(self.line_number, 1, "it is too long; the most is 1 MiB".into());
                continue;
            };
            let trimmed = without_bom(line).trim_ascii();
            if trimmed.is_empty() {
                continue;
            }
            self.first_line.get_or_insert_with(|| printable(trimmed, 120));
            if !context.headers.is_empty() {
                context.headers.clear();
            }
            let parsed = match (table.as_mut(), without_container_prefix(trimmed)) {
                (Some(table), _) => table.parse(without_bom(line), context),
                (None, json @ [b'{', ..]) => json_line::parse(json, &mut self.scratch, context),
                (None, other) => combined::parse(other, context),
            };
            match parsed {
                Ok(record) if record.client.is_empty() => {
                    account.skip(self.line_number, 1, "it has no client or key".into())
                }
                Ok(record) => {
                    account.requests += 1;
                    account.format.get_or_insert(record.format);
                    return Ok(Some(take(&record, &context.headers, self.line_number)));
                }
                Err(Unread::Nothing) => {}
                Err(Unread::Unclosed(count)) => account.skip_unclosed(self.line_number, count),
                Err(Unread::Stop(why)) => bail!("{}:{}: {why}", account.name, self.line_number),
                Err(Unread::Skip(reason)) => {
                    match (account.requests == 0).then(|| Table::under_header(without_bom(line))).flatten() {
                        // What is above a header is a title.
                        Some(found) => (*table, account.skipped, account.skipped_lines) = (Some(found), 0, Vec::new()),
                        None => account.skip(self.line_number, 1, reason),
                    }
                }
            }
        }
        if let Some(count @ 1..) = table.take().map(|table| table.open_lines()) {
            account.skip_unclosed(self.line_number, count);
        }
        match &self.first_line {
            Some(first) if account.requests == 0 && account.skipped > 0 => Err(unreadable(account, first)),
            _ => Ok(None),
        }
    }
}

fn unreadable(account: &Account, first_line: &str) -> anyhow::Error {
    let SkippedLine { line, reason } = &account.skipped_lines[0];
    let cause = format!("{} has no readable line (line {line}: {reason})", account.name);
    anyhow!("{cause}. Its first line is \"{first_line}\". The formats known are {KNOWN_FORMATS}")
}

/// Docker Compose starts each line with `NAME  | `.
fn without_container_prefix(line: &[u8]) -> &[u8] {
    let name = memchr::memchr3(b' ', b'{', b'"', line).unwrap_or(0);
    line[name..].trim_ascii_start().strip_prefix(b"| ").map_or(line, <[u8]>::trim_ascii_start)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::test_runner::RngSeed;

    use super::*;

    const SAMPLES: [&str; 5] = [
        r#"web | a.test:80 ::1 - "" [25/Dec/2026:09:00:39 +0330] "GET /a\x22\"?b HTTP/1.1" 200 3 "-" "c\\" "1.1.1.1""#,
        r#"{"ts":1.5e9,"request":{"client_ip":"::1","method":"GET","uri":"/","headers":{"User-Agent":["a"]}}}"#,
        r#"{"ClientHost":"a, b","RequestMethod":"GET","request_User-Agent":"a","StartUTC":"2026-12-25T09:02:09.1Z"}"#,
        r#"{"time":"12/25/26 3:00:05 PM -05:00","key":7,"cost":2.0}"#,
        "title\ntime;key;cost\n25.12.2026 15:00:05,5;\"a\nb\";1\n1798210805;c;",
    ];

    fn count_requests(bytes: Vec<u8>) -> Result<u64> {
        let mut reader =
            Reader::new("log".into(), Box::new(std::io::Cursor::new(bytes)), &[http::header::USER_AGENT], None)?;
        while reader.next(|_, _, _| ())?.is_some() {}
        assert!(reader.account.requests + reader.account.skipped <= reader.line_number);
        Ok(reader.account.requests)
    }

    #[test]
    fn the_samples_are_read() {
        assert_eq!(SAMPLES.map(|sample| count_requests(sample.into()).unwrap()), [1, 1, 1, 1, 2]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::with_cases(5_000) })]

        #[test]
        fn no_damage_makes_a_reader_panic_or_print_a_control_code(
            sample in select(&SAMPLES[..]),
            edits in prop::collection::vec((any::<Index>(), 0..4usize, prop_oneof![any::<u8>(), select(&b"\"\\[]{} :,;.+-/09e\r\n"[..])]), 1..6),
        ) {
            let mut bytes = sample.as_bytes().to_vec();
            for (at, removed, byte) in edits {
                let at = at.index(bytes.len());
                bytes.splice(at..bytes.len().min(at + removed * removed), [byte]);
            }
            if let Err(error) = count_requests(bytes) {
                prop_assert!(!error.to_string().contains(|c: char| c.is_control() && c != '\n'));
            }
        }
    }
}
