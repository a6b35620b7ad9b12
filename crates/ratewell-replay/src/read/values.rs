//! Makes a request of the named fields of one line.

use std::borrow::Cow;
use std::rc::Rc;

use ratewell::MAX_COUNT;
use ratewell::text::printable;

use super::client::Client;
use super::context::Context;
use super::names::{Field, ROLES, Role};
use super::record::{Customer, Format, Record, Unread};
use super::words::{request_line, split_url};

/// The start of 1990. A "time" field with a smaller value is probably the request's duration.
const EARLIEST_REQUEST: u64 = 631_152_000_000_000;

/// Where the fields are from.
#[derive(Clone, Copy)]
pub(super) enum Container {
    Json,
    Csv,
    W3c,
}

type Value<'a> = (Rc<Field>, Cow<'a, [u8]>);

/// For each role, the best field that the line has, and its text.
#[derive(Default)]
pub(super) struct Values<'a>([Option<Value<'a>>; ROLES.len()]);

impl<'a> Values<'a> {
    pub(super) fn add(&mut self, field: &Rc<Field>, text: Cow<'a, [u8]>, context: &mut Context) {
        if let Some(header) = &field.header {
            context.add_header(header, &text);
        }
        let Some(role) = field.role else { return };
        let is_absent = text.is_empty() || *text == *b"-" && role != Role::Key;
        let best = &mut self.0[role as usize];
        if !is_absent
            && best
                .as_ref()
                .is_none_or(|(earlier, _)| field.rank < earlier.rank)
        {
            *best = Some((field.clone(), text));
        }
    }

    pub(super) fn has(&self, role: Role) -> bool {
        self.0[role as usize].is_some()
    }

    fn get(&self, role: Role) -> Option<(&str, &[u8])> {
        self.0[role as usize]
            .as_ref()
            .map(|(field, text)| (&*field.name, &**text))
    }

    /// Takes the text for this role, and records its field for the report.
    pub(super) fn take(&mut self, role: Role, context: &mut Context) -> Option<Cow<'a, [u8]>> {
        let (field, text) = self.0[role as usize].take()?;
        context.used.push(field);
        Some(text)
    }

    pub(super) fn record(
        &mut self,
        container: Container,
        context: &mut Context,
    ) -> Result<Record<'a>, Unread> {
        let format = self.format(container, context);
        // A request that failed is logged twice, once as an error and once in the access log.
        let is_other_log =
            |(_, logger): (&str, &[u8])| !logger.windows(10).any(|part| part == b"log.access");
        if format == Format::Caddy && self.get(Role::Logger).is_some_and(is_other_log) {
            return Err(Unread::Skip("it is not from Caddy's access log".into()));
        }
        let client = self.client(format, context)?;
        let time = self.time(format, context)?;
        let mut record = Record::new(format, time, client);
        self.add_request(&mut record, context);
        record.cost = self
            .take(Role::Cost, context)
            .map(|text| cost(&text))
            .transpose()?;
        record.customer = Customer {
            plan: self.take(Role::Plan, context).unwrap_or_default(),
            has_calendar: format.is_of_events() && self.has(Role::Calendar),
        };
        Ok(record)
    }

    fn format(&self, container: Container, context: &Context) -> Format {
        let is_event = self.has(Role::Key) || context.names.is_chosen(Role::Key);
        let name_of = |role| self.get(role).map_or("", |(name, _)| name);
        match container {
            Container::Json if is_event => Format::JsonEvents,
            Container::Json if name_of(Role::Client).starts_with("request.") => Format::Caddy,
            Container::Json if matches!(name_of(Role::Client), "ClientHost" | "ClientAddr") => {
                Format::Traefik
            }
            Container::Json => Format::JsonLog,
            Container::Csv | Container::W3c if is_event => Format::CsvEvents,
            Container::Csv => Format::CsvLog,
            Container::W3c => Format::W3c,
        }
    }

    fn client(&mut self, format: Format, context: &mut Context) -> Result<Client<'a>, Unread> {
        let role = if format.is_of_events() {
            Role::Key
        } else {
            Role::Client
        };
        let text = self
            .take(role, context)
            .ok_or(Unread::Skip(Cow::Borrowed("it has no client or key")))?;
        if role == Role::Key {
            return Ok(Client::new(text));
        }
        let client = context.client(text);
        // Caddy and Traefik can be set to hash the address, so any text is accepted from them.
        let is_surely_its_field = matches!(format, Format::Caddy | Format::Traefik)
            || context.names.is_chosen(Role::Client);
        if is_surely_its_field || client.is_address_or_host_name() {
            return Ok(client);
        }
        Err(Unread::Skip(
            format!("{}; if it is a key, add --field key=NAME", client.refusal()).into(),
        ))
    }

    /// The time's text. A time of day is joined with the date field, if there is one.
    fn time_text(&mut self, context: &mut Context) -> Option<Cow<'a, [u8]>> {
        let is_time_of_day = |text: &[u8]| text.iter().take(3).any(|byte| *byte == b':');
        let roles = if self.has(Role::Key) {
            [Role::Time, Role::Start]
        } else {
            [Role::Start, Role::Time]
        };
        match roles.into_iter().find_map(|role| self.take(role, context)) {
            Some(time) if is_time_of_day(&time) && self.has(Role::Date) => Some(
                [&*self.take(Role::Date, context)?, b" ", &time]
                    .concat()
                    .into(),
            ),
            time => time.or_else(|| self.take(Role::Date, context)),
        }
    }

    pub(super) fn has_time(&self) -> bool {
        [Role::Time, Role::Start, Role::Date]
            .into_iter()
            .any(|role| self.has(role))
    }

    /// Copies the wrapper's time fields, for a line that has none of its own.
    pub(super) fn inherit_time(&mut self, wrapper: &Values) {
        for role in [Role::Time, Role::Start, Role::Date] {
            let value = wrapper.0[role as usize].as_ref();
            self.0[role as usize] =
                value.map(|(field, text)| (field.clone(), text.to_vec().into()));
        }
    }

    fn time(&mut self, format: Format, context: &mut Context) -> Result<u64, Unread> {
        let text = self
            .time_text(context)
            .ok_or(Unread::Skip(Cow::Borrowed("it has no time")))?;
        match context.times.parse(&text)? {
            ..EARLIEST_REQUEST if !format.is_of_events() => {
                let text = printable(&text, 40);
                Err(Unread::Skip(
                    format!(
                        "\"{text}\" is too small for a request's time; format it as a date, or \
                         name another field with --field time=NAME"
                    )
                    .into(),
                ))
            }
            time => Ok(time),
        }
    }

    /// Fills in the method, host and target. The request line is preferred, since it is as the
    /// client sent it, while a path field may be rewritten or lack the query.
    fn add_request(&mut self, record: &mut Record<'a>, context: &mut Context) {
        let request = self
            .get(Role::Request)
            .map(|(_, text)| text)
            .filter(|_| !context.names.is_chosen(Role::Path));
        let line = request.and_then(|text| {
            request_line(text)
                .ok()
                .or(text.starts_with(b"/").then_some((b"", text)))
        });
        if let Some((method, target)) = line.filter(|(_, target)| target.contains(&b'/')) {
            (record.method, record.target) = (method.to_vec().into(), target.to_vec().into());
            self.take(Role::Request, context);
        } else if let Some(path) = self.take(Role::Path, context) {
            let query = if path.contains(&b'?') {
                None
            } else {
                self.take(Role::Query, context)
            };
            record.target = match query {
                Some(query) => [&*path, b"?", query.strip_prefix(b"?").unwrap_or(&query)]
                    .concat()
                    .into(),
                None => path,
            };
        }
        if let Some(method) = self.take(Role::Method, context) {
            record.method = method;
        }
        if let (host @ [_, ..], rest) = split_url(&record.target) {
            (record.host, record.target) = (host.to_vec().into(), rest.to_vec().into());
        }
        if (record.host.is_empty() || context.names.is_chosen(Role::Host))
            && let Some(host) = self.take(Role::Host, context)
        {
            record.host = host;
        }
    }
}

fn cost(bytes: &[u8]) -> Result<u64, Unread> {
    let text = std::str::from_utf8(bytes).unwrap_or("?").trim();
    let units = text
        .parse()
        .ok()
        .or_else(|| spreadsheet_number(text))
        .filter(|units| *units <= MAX_COUNT);
    units.ok_or_else(|| {
        Unread::Skip(
            format!(
                "its cost \"{}\" is no whole number from 0 to {MAX_COUNT}",
                printable(bytes, 20)
            )
            .into(),
        )
    })
}

/// A whole number written as `5.0`, `5,00`, `1 200` or `1.2E+03`. `5.000` may be five or five
/// thousand, and is refused.
fn spreadsheet_number(text: &str) -> Option<u64> {
    let text = text.replace(',', ".").replace(char::is_whitespace, "");
    let is_ambiguous = text
        .split_once('.')
        .is_some_and(|(_, rest)| rest.len() == 3 && rest.bytes().all(|it| it.is_ascii_digit()));
    text.parse::<f64>()
        .ok()
        .filter(|it| !is_ambiguous && *it >= 0.0 && it.fract() == 0.0)
        .map(|it| it as u64)
}
