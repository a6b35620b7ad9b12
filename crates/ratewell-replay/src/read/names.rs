//! What the fields of JSON, CSV and W3C logs hold, told from their names.

use std::cell::Cell;
use std::rc::Rc;
use std::str::FromStr;

use foldhash::HashMap;
use http::HeaderName;
use ratewell::text::{printable, unknown};

/// What a field of a log means to replay.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Time,
    /// When the request began, where `Time` may be when its line was shipped.
    Start,
    Date,
    Client,
    Key,
    Method,
    Host,
    Path,
    Query,
    /// `METHOD TARGET HTTP/VERSION`.
    Request,
    Cost,
    Plan,
    /// A whole line of some log.
    Line,
    Calendar,
    Logger,
}

/// Each role, its name for `--field`, and the usual names of its field, the best first. Case and
/// punctuation do not matter, so `client_ip` is also `ClientIP`, `Client IP` and Elastic's
/// `client.ip`.
pub(super) const ROLES: [(Role, &str, &str); 15] = [
    (
        Role::Time,
        "time",
        "time timestamp ts datetime event_time created_at TimeGenerated timestamp(ms) msec",
    ),
    (
        Role::Start,
        "time",
        "StartUTC StartLocal EdgeStartTimestamp request_creation_time start_time time_iso8601 \
         time_local",
    ),
    (Role::Date, "date", "date"),
    (
        Role::Client,
        "client",
        "request.client_ip request.remote_ip request.remote_addr ClientHost client_ip ClientAddr \
         remote_addr downstream_remote_address httpRequest.remoteIp httpRequest.clientIp c-ip \
         client.address source.ip source.address network.client.ip remote_ip remote_address \
         request_ip src_ip ip ip_address remote client x_forwarded_for http_x_forwarded_for",
    ),
    (Role::Key, "key", "key"),
    (
        Role::Method,
        "method",
        "request_method method ClientRequestMethod httpRequest.requestMethod http.request.method \
         http_method cs-method request_verb verb",
    ),
    (
        Role::Host,
        "host",
        "request_host RequestAddr ClientRequestHost authority x-host-header cs-host url.domain \
         http_host host server_name vhost",
    ),
    (
        Role::Path,
        "path",
        "request_uri RequestPath ClientRequestURI ClientRequestPath httpRequest.requestUrl \
         url.original url.full url.path cs-uri-stem cs-uri request_url uri_path http.url path uri \
         url",
    ),
    (
        Role::Query,
        "query",
        "cs-uri-query url.query query_string args query",
    ),
    (Role::Request, "request", "request request_line"),
    (Role::Cost, "cost", "cost"),
    (Role::Plan, "plan", "plan"),
    (
        Role::Line,
        "line",
        "log event.original message textPayload _raw _source line content body msg",
    ),
    (Role::Calendar, "", "timezone anchor"),
    (Role::Logger, "", "logger"),
];

/// What stands before a header's own name, as in `http_user_agent` and `cs(Referer)`.
const HEADER_PREFIXES: &str =
    "http request cs ClientRequest httpRequest headers request.headers http.request.headers";

/// Other names of a header's field.
const HEADER_NAMES: [(&str, &str); 3] = [
    ("user-agent", "user_agent.original agent"),
    ("referer", "referrer http_referrer http.request.referrer"),
    ("x-forwarded-for", "xff forwarded_for"),
];

/// Objects in which shippers and search tools put a line's own fields.
const ENVELOPES: [&str; 9] = [
    "_source",
    "fields",
    "jsonPayload",
    "json",
    "log",
    "message",
    "attributes",
    "properties",
    "result",
];

const MAX_NAME_BYTES: usize = 256;

/// The most field names that are cached. The cache is cleared when it is full.
const MAX_REMEMBERED: usize = 4_096;

#[derive(Clone, PartialEq)]
enum Wanted {
    Role(Role),
    Header(HeaderName),
}

/// One `--field`. With no name, no field is read in that role.
#[derive(Clone)]
pub(crate) struct FieldChoice {
    wanted: Wanted,
    name: String,
}

impl FromStr for FieldChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (what, name) = text
            .split_once('=')
            .ok_or("write what the field is and its name in the log, as in client=src")?;
        let what = what.trim().to_ascii_lowercase();
        let roles = || ROLES.iter().filter(|(_, flag, _)| !flag.is_empty());
        let wanted = match (
            what.strip_prefix("header:"),
            roles().find(|(_, flag, _)| *flag == what),
        ) {
            (Some(header), _) => {
                Wanted::Header(header.parse().map_err(|_| "that is no header's name")?)
            }
            (None, Some((role, ..))) => Wanted::Role(*role),
            (None, None) => {
                let known: Vec<_> = roles()
                    .map(|(_, flag, _)| *flag)
                    .chain(["header:NAME"])
                    .collect();
                return Err(unknown("kind of field", &what, &known));
            }
        };
        Ok(Self {
            wanted,
            name: name.trim().into(),
        })
    }
}

/// A field of a log, and what it holds.
#[derive(Default)]
pub(super) struct Field {
    /// The field's name, with dots between the names of nested objects.
    pub(super) name: String,
    pub(super) role: Option<Role>,
    /// Of two fields in one role, that with the lower rank is read.
    pub(super) rank: usize,
    pub(super) header: Option<HeaderName>,
    /// Whether a field nested in this one may have a role or be a header.
    pub(super) is_parent: bool,
}

pub(super) struct FieldNames {
    /// By plain name: the role, the rank, and the name as the table or the user wrote it.
    roles: HashMap<String, (Role, usize, String)>,
    headers: HashMap<String, HeaderName>,
    /// The `--field` choices, each with whether the log has had that field.
    choices: Vec<(FieldChoice, Cell<bool>)>,
    remembered: HashMap<String, Rc<Field>>,
}

/// A name without its case and punctuation.
fn plain(name: &str) -> String {
    name.chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

impl FieldNames {
    pub(super) fn new(choices: &[FieldChoice], needed: &[HeaderName]) -> Self {
        let mut names = Self {
            roles: HashMap::default(),
            headers: HashMap::default(),
            choices: choices
                .iter()
                .map(|choice| (choice.clone(), Cell::new(choice.name.is_empty())))
                .collect(),
            remembered: HashMap::default(),
        };
        for (role, _, usual) in ROLES {
            // A key outranks a client, and a start outranks a time. So when `--field` names the
            // lesser role, the usual names of the greater one are dropped too.
            let outranked = match role {
                Role::Key => Role::Client,
                Role::Start => Role::Time,
                own => own,
            };
            if !names.is_chosen(role) && !names.is_chosen(outranked) {
                let ranked = usual.split_whitespace().enumerate();
                names
                    .roles
                    .extend(ranked.map(|(rank, name)| (plain(name), (role, rank, name.into()))));
            }
        }
        for header in needed.iter().filter(|it| {
            choices
                .iter()
                .all(|own| own.wanted != Wanted::Header((*it).clone()))
        }) {
            let prefixed = HEADER_PREFIXES
                .split(' ')
                .chain([""])
                .map(|prefix| format!("{prefix}{header}"));
            let others = HEADER_NAMES
                .iter()
                .filter(|(own, _)| header == own)
                .flat_map(|(_, others)| others.split(' '));
            names.headers.extend(
                prefixed
                    .chain(others.map(String::from))
                    .map(|name| (plain(&name), header.clone())),
            );
        }
        for FieldChoice { wanted, name } in choices.iter().filter(|choice| !choice.name.is_empty())
        {
            match wanted {
                Wanted::Role(role) => {
                    _ = names.roles.insert(
                        plain(name.trim_end_matches(".keyword")),
                        (*role, 0, name.clone()),
                    )
                }
                Wanted::Header(header) => _ = names.headers.insert(plain(name), header.clone()),
            }
        }
        names
    }

    pub(super) fn is_chosen(&self, role: Role) -> bool {
        self.choices
            .iter()
            .any(|(choice, _)| choice.wanted == Wanted::Role(role))
    }

    /// The names from `--field` that the log has not had.
    pub(super) fn missing(&self) -> impl Iterator<Item = String> {
        let missing = self.choices.iter().filter(|(_, is_seen)| !is_seen.get());
        missing.map(|(choice, _)| printable(choice.name.as_bytes(), 80))
    }

    pub(super) fn field(&mut self, name: &str) -> Rc<Field> {
        if let Some(field) = self.remembered.get(name) {
            return field.clone();
        }
        if name.len() > MAX_NAME_BYTES {
            return Rc::default();
        }
        if self.remembered.len() == MAX_REMEMBERED {
            self.remembered.clear();
        }
        let field = Rc::new(Field {
            name: name.into(),
            ..self.work_out(name.trim().trim_end_matches(".keyword"))
        });
        self.remembered.insert(name.into(), field.clone());
        field
    }

    fn work_out(&self, name: &str) -> Field {
        let own = plain(name);
        for (choice, is_seen) in &self.choices {
            is_seen.set(is_seen.get() || plain(choice.name.trim_end_matches(".keyword")) == own);
        }
        let is_start = |known: &String| known.len() > own.len() && known.starts_with(&own);
        let role = self.roles.get(&own);
        let field = Field {
            name: String::new(),
            role: role.map(|(role, ..)| *role),
            // An exact spelling wins over one that differs in punctuation: `key` before `_key`.
            rank: role.map_or(0, |(_, rank, written)| {
                2 * rank + usize::from(!written.eq_ignore_ascii_case(name))
            }),
            header: self
                .headers
                .get(&own)
                .map(|header| as_sent(name).unwrap_or_else(|| header.clone())),
            is_parent: ENVELOPES.contains(&name)
                || self.roles.keys().chain(self.headers.keys()).any(is_start),
        };
        match name.split_once('.') {
            Some((outer, inner))
                if ENVELOPES.contains(&outer) && field.role.is_none() && field.header.is_none() =>
            {
                let inner = self.work_out(inner);
                Field {
                    is_parent: field.is_parent || inner.is_parent,
                    ..inner
                }
            }
            _ => field,
        }
    }
}

/// The header's name as the client sent it, which `request.headers` keeps. The spelling matters,
/// since the rules tell `_` from `-`.
fn as_sent(name: &str) -> Option<HeaderName> {
    name.strip_prefix("request.headers.")?.parse().ok()
}
