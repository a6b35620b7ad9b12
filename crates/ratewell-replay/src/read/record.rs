//! What a line of a log can turn out to be.

use std::borrow::Cow;

use serde::Serialize;

use super::client::Client;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Format {
    Combined,
    Envoy,
    Haproxy,
    Alb,
    W3c,
    Caddy,
    Traefik,
    JsonLog,
    CsvLog,
    JsonEvents,
    #[serde(rename = "csv")]
    CsvEvents,
}

impl Format {
    /// An event has a key, where a request has a client.
    pub(crate) fn is_of_events(self) -> bool {
        matches!(self, Self::CsvEvents | Self::JsonEvents)
    }

    pub(crate) fn description(self) -> &'static str {
        match self {
            Self::Combined => "the common or combined format",
            Self::Envoy => "Envoy's or Istio's text",
            Self::Haproxy => "HAProxy's HTTP log",
            Self::Alb => "an AWS load balancer's log",
            Self::W3c => "the W3C format",
            Self::Caddy => "Caddy's JSON",
            Self::Traefik => "Traefik's JSON",
            Self::JsonLog => "requests in JSON",
            Self::CsvLog => "requests in CSV",
            Self::JsonEvents => "events in JSON",
            Self::CsvEvents => "events in CSV",
        }
    }
}

/// One request. What the line lacks is empty.
pub(crate) struct Record<'a> {
    pub(crate) format: Format,
    pub(crate) time: u64,
    pub(crate) client: Client<'a>,
    pub(crate) method: Cow<'a, [u8]>,
    pub(crate) host: Cow<'a, [u8]>,
    pub(crate) target: Cow<'a, [u8]>,
    pub(crate) cost: Option<u64>,
    pub(crate) customer: Customer<'a>,
}

impl<'a> Record<'a> {
    pub(super) fn new(format: Format, time: u64, client: Client<'a>) -> Self {
        let [method, host, target] = Default::default();
        Self {
            format,
            time,
            client,
            method,
            host,
            target,
            cost: None,
            customer: Customer::default(),
        }
    }

    /// Copies the borrowed text, for a record that was read from a temporary buffer.
    pub(super) fn into_owned(self) -> Record<'static> {
        let owned = |text: Cow<[u8]>| Cow::Owned(text.into_owned());
        Record {
            client: Client {
                text: owned(self.client.text),
                ..self.client
            },
            method: owned(self.method),
            host: owned(self.host),
            target: owned(self.target),
            customer: Customer {
                plan: owned(self.customer.plan),
                ..self.customer
            },
            ..self
        }
    }
}

/// What an event says of its key.
#[derive(Default)]
pub(crate) struct Customer<'a> {
    pub(crate) plan: Cow<'a, [u8]>,
    /// Whether the event has a time zone or an anchor.
    pub(crate) has_calendar: bool,
}

/// Why a line gave no request.
pub(super) enum Unread {
    /// The line is blank, a header, or part of a longer row.
    Nothing,
    Skip(Cow<'static, str>),
    /// A stray quote joined this many lines, ending with this one.
    Unclosed(u64),
    /// Reading must stop, since going on would mean guessing.
    Stop(String),
}

pub(super) const CUT_SHORT: Unread = Unread::Skip(Cow::Borrowed("it is cut short"));
pub(super) const UNKNOWN: Unread = Unread::Skip(Cow::Borrowed("it is in no known format"));
pub(super) const SEVERAL_LINES: Unread =
    Unread::Skip(Cow::Borrowed("it holds several lines; give each its own"));
