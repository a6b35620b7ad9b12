//! How one log was read, and which of its lines were skipped.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::rc::Rc;

use ratewell::text::printable;
use serde::Serialize;

use super::names::{Field, ROLES};
use super::record::{Format, Record};
use crate::instant::rfc_3339;

const KNOWN_FORMATS: &str = "the common and combined formats of nginx and Apache, Envoy's and \
                             Istio's text, HAProxy, AWS load balancers, W3C (CloudFront, IIS), \
                             and JSON Lines (Caddy, Traefik and others) or CSV with a time and a \
                             client or key";

const MAX_SKIPS_LISTED: usize = 10;

#[derive(Default, Serialize)]
pub(crate) struct Account {
    pub(crate) name: String,
    /// The format of the first request.
    pub(crate) format: Option<Format>,
    pub(crate) requests: u64,
    pub(crate) skipped: u64,
    /// The first few lines that were skipped.
    pub(crate) skipped_lines: Vec<SkippedLine>,
    /// An example line for each format in the file.
    pub(crate) readings: Vec<Reading>,
    pub(crate) newest_first: bool,
}

#[derive(Serialize)]
pub(crate) struct SkippedLine {
    pub(crate) line: u64,
    pub(crate) reason: Cow<'static, str>,
}

/// The first line in a format, as it was understood.
#[derive(Serialize)]
pub(crate) struct Reading {
    pub(crate) format: Format,
    /// The log's name for each kind of field that `--field` takes.
    pub(crate) fields: BTreeMap<&'static str, String>,
    pub(crate) line: u64,
    pub(crate) time: String,
    /// The client, as found through the trusted proxies, or an event's key.
    pub(crate) client: String,
    pub(crate) method: Option<String>,
    pub(crate) host: Option<String>,
    /// The path without its query, which may hold a secret.
    pub(crate) path: Option<String>,
    pub(crate) cost: Option<u64>,
    pub(crate) plan: Option<String>,
}

impl Reading {
    fn new(record: &Record, line: u64, used: &[Rc<Field>]) -> Self {
        let shown = |text: &[u8]| (!text.is_empty()).then(|| printable(text, 80));
        let named = |field: &Rc<Field>| {
            Some((ROLES[field.role? as usize].1, shown(field.name.as_bytes())?))
        };
        Self {
            format: record.format,
            fields: used.iter().filter_map(named).collect(),
            line,
            time: rfc_3339(record.time),
            client: printable(&record.client.text, 80),
            method: shown(&record.method),
            host: shown(&record.host),
            path: record
                .target
                .split(|byte| *byte == b'?')
                .next()
                .and_then(shown),
            cost: record.cost,
            plan: shown(&record.customer.plan),
        }
    }
}

impl Account {
    /// Gives the reading, if this is the first line in its format.
    #[inline]
    pub(super) fn note_format(
        &mut self,
        record: &Record,
        line: u64,
        used: &[Rc<Field>],
    ) -> Option<&mut Reading> {
        if self
            .readings
            .iter()
            .any(|reading| reading.format == record.format)
        {
            return None;
        }
        self.format.get_or_insert(record.format);
        self.readings.push(Reading::new(record, line, used));
        self.readings.last_mut()
    }

    pub(super) fn skip(&mut self, line: u64, count: u64, reason: Cow<'static, str>) {
        self.skipped += count;
        if self.skipped_lines.len() < MAX_SKIPS_LISTED {
            self.skipped_lines.push(SkippedLine { line, reason });
        }
    }

    pub(super) fn skip_unclosed(&mut self, last_line: u64, count: u64) {
        self.skip(
            last_line + 1 - count,
            count,
            "it has a quote that is never closed, or too many cells".into(),
        );
    }

    /// Forgets the lines skipped so far, since lines above a header are only a title.
    pub(super) fn forget_skips(&mut self) {
        self.skipped = 0;
        self.skipped_lines.clear();
    }

    /// The error for a file whose every line was skipped. `start` is the start of its first line.
    pub(super) fn unreadable(&self, start: &str, found: &[String], missing: &[String]) -> String {
        let name = &self.name;
        let opening: String = start.chars().filter(|c| *c != ' ').take(2).collect();
        let cause = match self.skipped_lines.first() {
            Some(SkippedLine { line, reason }) => {
                format!("{name} has no readable line (line {line}: {reason})")
            }
            None => format!("{name} has no readable line"),
        };
        // An array with a whole object on each line is read, so there the fields are at fault.
        let has_whole_objects = self.skipped_lines.first().is_some_and(|it| {
            !["it is not a whole JSON object", "it is in no known format"].contains(&&*it.reason)
        });
        match (&*opening, found) {
            _ if is_of_pairs(start) => format!(
                "{name} has lines of name:value or name=value pairs, which replay does not read. \
                 Log JSON in their place, as nginx does with `log_format NAME escape=json`. The \
                 formats known are {KNOWN_FORMATS}"
            ),
            ("[" | "[{", _) if found.is_empty() || !has_whole_objects => {
                format!("{name} is a JSON array; use `jq -c '.[]' FILE | ratewell replay - ...`")
            }
            ("{", _) => format!(
                "{name} is JSON over several lines; use `jq -c . FILE | ratewell replay - ...`"
            ),
            (_, []) => format!(
                "{cause}. Its first line is \"{start}\". The formats known are {KNOWN_FORMATS}"
            ),
            _ => {
                let found: Vec<_> = found
                    .iter()
                    .map(|name| printable(name.as_bytes(), 80))
                    .collect();
                // An unrecognised CSV header is skipped as an unknown format, so give the cause.
                let cause = if start.contains('{') {
                    cause
                } else {
                    cause.replace(
                        "it is in no known format",
                        "no column has a usual name for the time and the client",
                    )
                };
                let missing: String = missing
                    .iter()
                    .map(|name| format!(" It has no field \"{name}\"."))
                    .collect();
                format!(
                    "{cause}.{missing} Its fields are {}. Say which to read with --field \
                     time=NAME and --field client=NAME, or --field key=NAME for a key that is no \
                     address. With no NAME, as in --field cost=, a field is left unread",
                    found.join(", ")
                )
            }
        }
    }
}

/// Whether a line starts like `time:...|ip:...`, as in LTSV and logfmt too. Its tabs are escaped.
fn is_of_pairs(line: &str) -> bool {
    let is_name = |name: &str| {
        name.starts_with(char::is_alphabetic)
            && name
                .chars()
                .all(|c| c.is_alphanumeric() || "_-.".contains(c))
    };
    let is_pair = |part: &str| {
        part.trim()
            .split_once([':', '='])
            .is_some_and(|(name, _)| is_name(name))
    };
    let has_pairs = |separator: &&str| line.split(separator).filter(|it| is_pair(it)).count() > 1;
    is_pair(line) && !line.contains('{') && ["|", "\\t", ";", ",", " "].iter().any(has_pairs)
}
