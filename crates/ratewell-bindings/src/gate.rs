//! Carries a middleware's request to the gate that the tower layers use: that of limits in code, or
//! a rules file.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Instant;

use http::header::HOST;
use http::{HeaderMap, HeaderName, HeaderValue};
use ratewell::http::{Answer, ClientAddresses, IpSet, LimitGate, Peer, SharedUsage, Visit};
use ratewell::spec::{AnchorText, Parsed, Units, ZoneText};
use ratewell::text::quoted;
use ratewell_rules::request::{Client, RequestView};
use ratewell_rules::{OwnCalendar, Rules, json};
use serde::Deserialize;

use crate::connection::{Connection, Connector};
use crate::error::Error;
use crate::handle::{Handle, Pending, Returned};
use crate::key::ChosenKey;
use crate::limits::limits_in;
use crate::run::returned;

/// An HTTP request. Its text has one character for each byte, as WSGI and Node give it.
#[derive(Deserialize)]
pub(crate) struct Head {
    method: String,
    target: String,
    headers: Vec<(String, String)>,
    peer: Option<String>,
    /// What the framework made of `X-Forwarded-For`, if it has a setting for proxies.
    followed: Option<Followed>,
    /// Whether the server has put an entry of `X-Forwarded-For` in the place of the peer.
    #[serde(default)]
    is_peer_replaced: bool,
    /// These three are for rules, and the fields after them are for limits in code.
    pub(crate) plan: Option<String>,
    timezone: Option<Parsed<ZoneText>>,
    anchor: Option<Parsed<AnchorText>>,
    key: Option<ChosenKey>,
    cost: Option<Units>,
    #[serde(default)]
    limits: Vec<String>,
}

#[derive(Deserialize)]
struct Followed {
    client: String,
    hops: usize,
}

/// A Unix socket has no address, and counts as loopback. An unreadable address must not get the
/// trust of loopback.
fn address_in(text: &str) -> IpAddr {
    if text.is_empty() {
        return Ipv4Addr::LOCALHOST.into();
    }
    ClientAddresses::parse(text).unwrap_or(Ipv4Addr::UNSPECIFIED.into())
}

fn bytes_of(text: &str) -> Vec<u8> {
    text.chars()
        .map(|character| u8::try_from(character).unwrap_or(b'?'))
        .collect()
}

impl Head {
    fn peer(&self) -> Peer {
        let socket = address_in(self.peer.as_deref().unwrap_or_default());
        match &self.followed {
            Some(Followed { client, hops }) => Peer::Followed {
                socket,
                hops: *hops,
                client: address_in(client),
            },
            None if self.is_peer_replaced => Peer::Replaced(socket),
            None => Peer::Socket(socket),
        }
    }

    /// What HTTP does not allow, such as HTTP/2's `:path`, is left out.
    fn headers(&self) -> Result<HeaderMap, Error> {
        let mut headers = HeaderMap::new();
        for (name, value) in &self.headers {
            let name = if name == ":authority" { "host" } else { name };
            if let (Ok(name), Ok(value)) = (
                HeaderName::try_from(name),
                HeaderValue::try_from(bytes_of(value)),
            ) {
                headers
                    .try_append(name, value)
                    .map_err(|_| Error::invalid("the request has too many headers"))?;
            }
        }
        Ok(headers)
    }
}

/// What a middleware gets back. It has no verdict if the client is told nothing. The value is a
/// denial's body, and the handle holds the slots.
fn admission(connection: &Arc<Connection>, answer: Option<Answer>) -> Returned {
    let mut admission = answer
        .map(|answer| returned(connection, answer))
        .unwrap_or_default();
    admission.verdict.take_if(|verdict| !verdict.is_enforced());
    let denial = admission
        .verdict
        .as_ref()
        .filter(|verdict| !verdict.is_allowed());
    admission.value = denial
        .map(|verdict| verdict.denial_body())
        .unwrap_or_default()
        .into();
    admission
}

pub(crate) async fn admit_by_rules(
    connection: &Arc<Connection>,
    rules: &Rules,
    head: Head,
) -> Result<Returned, Error> {
    let (target, headers) = (bytes_of(&head.target), head.headers()?);
    let calendar = OwnCalendar {
        timezone: head.timezone.clone(),
        anchor: head.anchor.clone(),
    };
    let answer = rules.admit(|set| RequestView {
        client: Client::Address(set.addresses.client_of(head.peer(), &headers)),
        method: head.method.as_bytes(),
        host: headers.get(HOST).map_or(&[], HeaderValue::as_bytes),
        target: &target,
        headers: &headers,
        plan: head.plan.as_deref(),
        calendar: Some(&calendar),
    });
    Ok(admission(connection, answer.await?))
}

#[derive(Deserialize)]
pub(crate) struct Options {
    key_header: Option<String>,
    trusted_proxies: Vec<String>,
    client_ip_header: Option<String>,
    /// Whether the framework makes this same middleware several times in one process.
    #[serde(default)]
    is_remade: bool,
}

/// The gate of a middleware whose limits are in code. A rules file is its own gate.
pub(crate) struct GateHandle {
    connector: Arc<Connector>,
    gate: LimitGate,
}

impl GateHandle {
    pub(crate) fn new(connector: Arc<Connector>, options: Options) -> Result<Self, Error> {
        let header = |name: String| {
            HeaderName::try_from(&name)
                .map_err(|_| Error::invalid(format_args!("{} is no header name", quoted(&name))))
        };
        let mut addresses =
            ClientAddresses::new().trusted_proxies(IpSet::parse(options.trusted_proxies)?);
        if let Some(name) = options.client_ip_header {
            addresses = addresses.client_ip_header(header(name)?);
        }
        let key_header = options.key_header.map(header).transpose()?;
        Ok(Self {
            connector,
            gate: LimitGate {
                key_header,
                addresses,
                shared_usage: if options.is_remade {
                    SharedUsage::unwatched()
                } else {
                    SharedUsage::default()
                },
                ..LimitGate::default()
            },
        })
    }

    async fn admit(&self, connection: &Arc<Connection>, head: Head) -> Result<Returned, Error> {
        let limits = limits_in(&head.limits)?;
        let key = head.key.as_ref().map(ChosenKey::as_bytes);
        let (method, headers, peer) = (&*head.method, &head.headers()?, Some(head.peer()));
        let visit = Visit {
            method,
            headers,
            peer,
            limits: &limits,
            key,
            cost: head.cost.map_or(1, |cost| cost.0),
        };
        let started = Instant::now();
        let outcome = self.gate.admit(connection.store(), visit).await;
        match &outcome {
            Ok(Some(answer)) => connection.observe_check(started, Ok(answer.verdict.summary())),
            Ok(None) => {}
            Err(error) => connection.observe_check(started, Err(error)),
        }
        Ok(admission(connection, outcome?))
    }
}

impl Handle for GateHandle {
    fn call(self: Arc<Self>, _admit_request: &str, json: &str) -> Result<Pending, Error> {
        let head = json::object(json)?;
        Ok(self
            .connector
            .connection()?
            .run(|connection| async move { self.admit(&connection, head).await }))
    }
}
