//! A rule's `key`: whose usage a request counts as.

use std::borrow::Cow;
use std::fmt;
use std::net::IpAddr;

use http::HeaderName;
use ratewell::http::ClientAddresses;
use smallvec::{SmallVec, smallvec};

use super::conditions::{Conditions, header_name};
use super::path::{decode, readings, split_target};
use super::pattern::Params;
use super::visit::{Client, Visit, bare_host};
use crate::engine::Key;
use crate::text::{quoted, unknown};
use crate::yaml::{Node, Read, optional};

const MAX_PARTS: usize = 8;

/// Backends differ on which of a repeated value they read, so each is charged, up to these bounds.
const MAX_VALUES: usize = 4;
const MAX_KEYS: usize = 16;

#[derive(PartialEq)]
pub(crate) enum Part {
    Ip,
    Method,
    Host,
    Path,
    Header(HeaderName),
    Query(String),
    Cookie(String),
    Param(String),
}

impl Part {
    /// `global` adds nothing to a key.
    fn parse(text: &str) -> Result<Option<Self>, String> {
        let (kind, name) = text.split_once(':').map_or((text, ""), |(kind, name)| (kind, name.trim()));
        Ok(Some(match (kind.trim().to_ascii_lowercase().as_str(), name) {
            ("global", "") => return Ok(None),
            ("ip", "") => Self::Ip,
            ("method", "") => Self::Method,
            ("host", "") => Self::Host,
            ("path", "") => Self::Path,
            (kind @ ("header" | "query" | "cookie" | "param"), "") => return Err(format!("write {kind}:NAME")),
            (kind @ ("global" | "ip" | "method" | "host" | "path"), _) => {
                return Err(format!("write {kind} with no name"));
            }
            ("header", _) => Self::Header(header_name(name)?),
            ("query", _) => Self::Query(name.into()),
            ("cookie", _) => Self::Cookie(name.into()),
            ("param", _) => Self::Param(name.into()),
            _ => {
                let kinds = ["ip", "global", "method", "host", "path", "header", "query", "cookie", "param"];
                return Err(unknown("key", kind, &kinds));
            }
        }))
    }

    fn is_secret(&self) -> bool {
        matches!(self, Self::Header(_) | Self::Query(_) | Self::Cookie(_))
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip => write!(f, "ip"),
            Self::Method => write!(f, "method"),
            Self::Host => write!(f, "host"),
            Self::Path => write!(f, "path"),
            Self::Header(name) => write!(f, "header:{name}"),
            Self::Query(name) => write!(f, "query:{name}"),
            Self::Cookie(name) => write!(f, "cookie:{name}"),
            Self::Param(name) => write!(f, "param:{name}"),
        }
    }
}

#[derive(Clone, Copy, PartialEq, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum OnMissing {
    Ip,
    Skip,
    Deny,
}

/// One part of a key, as the API or an override gives it.
pub(crate) enum Given<'a> {
    Value(Cow<'a, str>),
    /// The address that stands in for a missing value.
    Address(Cow<'a, str>),
}

type Keys = SmallVec<[Key; 1]>;

/// The request lacks its key, or has too many. It is denied, and reported under this key.
pub(super) struct Refused(pub(super) Key);

pub(crate) struct Keying {
    pub(crate) parts: Vec<Part>,
    pub(crate) on_missing: OnMissing,
    case_sensitive: bool,
    addresses: ClientAddresses,
}

impl Keying {
    pub(super) fn by_address() -> Self {
        Self {
            parts: vec![Part::Ip],
            on_missing: OnMissing::Ip,
            case_sensitive: false,
            addresses: ClientAddresses::new(),
        }
    }

    pub(super) fn read(
        [key, on_missing]: [Option<&Node>; 2],
        conditions: &Conditions,
        addresses: &ClientAddresses,
    ) -> Read<Self> {
        let mut parts = if key.is_none() { vec![Part::Ip] } else { Vec::new() };
        for node in key.map_or(Ok(&[][..]), |key| key.one_or_more("key", MAX_PARTS))? {
            if node.is_map() {
                return Err(node.fault("write a key with no space after its colon, as in header:x-api-key"));
            }
            let part = node.parsed("key", Part::parse)?;
            if let Some(Part::Param(name)) = &part
                && !conditions.paths.iter().any(|pattern| pattern.captures(name))
            {
                return Err(
                    node.fault(format_args!("no path has the param {}; put {{name}} in match.path", quoted(name)))
                );
            }
            parts.extend(part.filter(|part| !parts.contains(part)));
        }
        let choices = [("ip", OnMissing::Ip), ("skip", OnMissing::Skip), ("deny", OnMissing::Deny)];
        let on_missing = optional(on_missing, |it| it.choice("on_missing_key", &choices))?.unwrap_or(OnMissing::Ip);
        Ok(Self { parts, on_missing, case_sensitive: conditions.case_sensitive, addresses: addresses.clone() })
    }

    /// Whether a client can get a fresh allowance by sending another value.
    pub(super) fn can_be_invented(&self, conditions: &Conditions) -> bool {
        self.parts.iter().any(|part| match part {
            Part::Ip | Part::Method => false,
            Part::Host => conditions.hosts.is_empty(),
            // Beside the address, these mean a limit for each resource.
            Part::Path | Part::Param(_) => !self.parts.contains(&Part::Ip),
            Part::Header(_) | Part::Query(_) | Part::Cookie(_) => true,
        })
    }

    /// Gives `take` each key that a request counts under; none if the rule skips it.
    pub(super) fn each_key(
        &self,
        visit: &Visit,
        path: &[u8],
        params: &Params,
        preflight: bool,
        take: &mut impl FnMut(&Key),
    ) -> Result<(), Refused> {
        if let [Part::Ip] = self.parts[..] {
            let mut key = Key::default();
            self.push_client(&mut key, visit.client);
            take(&key);
        } else {
            self.keys(visit, path, params, preflight)?.iter().for_each(take);
        }
        Ok(())
    }

    /// A browser puts no credentials on a preflight, so that is never refused for lack of them.
    fn keys(&self, visit: &Visit, path: &[u8], params: &Params, preflight: bool) -> Result<Keys, Refused> {
        let refused = || {
            let mut key = Key::default();
            self.push_client(&mut key, visit.client);
            Refused(key)
        };
        let mut keys: Keys = smallvec![Key::default()];
        for part in &self.parts {
            let values = match part {
                Part::Ip => Values::new(),
                Part::Method => distinct([visit.method]),
                Part::Host => distinct([bare_host(visit.host)]),
                Part::Path => distinct([if path.is_empty() { b"/" } else { path }]),
                Part::Header(name) => distinct(visit.header_values(name)),
                Part::Query(name) => distinct(visit.query_values(name)),
                Part::Cookie(name) => distinct(visit.cookie_values(name)),
                Part::Param(name) => distinct(params.iter().filter(|(own, _)| own == name).map(|(_, value)| *value)),
            };
            match (values.as_slice(), if *part == Part::Ip { OnMissing::Ip } else { self.on_missing }) {
                ([], OnMissing::Skip) => return Ok(Keys::new()),
                ([], OnMissing::Deny) if !preflight => return Err(refused()),
                ([], _) => keys.iter_mut().for_each(|key| self.push_client(key, visit.client)),
                ([value], _) => keys.iter_mut().for_each(|key| self.push(key, part, value)),
                _ if values.len() > MAX_VALUES || values.len() * keys.len() > MAX_KEYS => return Err(refused()),
                _ => {
                    let with = |value: &[u8], mut key: Key| {
                        self.push(&mut key, part, value);
                        key
                    };
                    keys = values.iter().flat_map(|value| keys.iter().map(|key| with(value, key.clone()))).collect();
                }
            }
        }
        Ok(keys)
    }

    /// The key that a request with these values would have. A global rule has one key whatever is given.
    pub(crate) fn key_of(&self, given: &[Given]) -> Result<Key, String> {
        if given.len() != self.parts.len() && !self.parts.is_empty() {
            let parts: Vec<_> = self.parts.iter().map(Part::to_string).collect();
            return Err(format!("key needs one value for each of this rule's parts: [{}]", parts.join(", ")));
        }
        let mut key = Key::default();
        for (part, given) in self.parts.iter().zip(given) {
            match (part, given) {
                (Part::Ip, Given::Value(text)) | (_, Given::Address(text)) => {
                    let address = self.address_in(text).map(Client::Address);
                    self.push_client(&mut key, address.unwrap_or(Client::Name(text.as_bytes())));
                }
                (Part::Host, Given::Value(text)) => self.push(&mut key, part, bare_host(text.as_bytes())),
                (Part::Param(_), Given::Value(text)) => self.push(&mut key, part, &decode(text.as_bytes(), false)),
                (Part::Path, Given::Value(text)) => {
                    let path = &readings(split_target(text.as_bytes()).0)[0];
                    self.push(&mut key, part, if path.is_empty() { b"/" } else { path });
                }
                (_, Given::Value(text)) => self.push(&mut key, part, text.as_bytes()),
            }
        }
        Ok(key)
    }

    /// The addresses among the given values.
    pub(super) fn addresses_in<'a>(&'a self, given: &'a [Given]) -> impl Iterator<Item = IpAddr> + 'a {
        self.parts.iter().zip(given).filter_map(|pair| match pair {
            (Part::Ip, Given::Value(text)) | (_, Given::Address(text)) => self.address_in(text),
            _ => None,
        })
    }

    /// An address, or an IPv6 network as keys show it.
    fn address_in(&self, text: &str) -> Option<IpAddr> {
        let address = ClientAddresses::parse(text.split('/').next()?)?;
        (!text.contains('/') || self.addresses.key(address).to_string().eq_ignore_ascii_case(text)).then_some(address)
    }

    fn push_client(&self, key: &mut Key, client: Client) {
        match client {
            Client::Address(IpAddr::V4(address)) => key.push_ipv4(address),
            Client::Address(address) => key.push_address(self.addresses.key(address)),
            Client::Name(name) => key.push_name(name),
        }
    }

    fn push(&self, key: &mut Key, part: &Part, value: &[u8]) {
        match part {
            Part::Method if value.eq_ignore_ascii_case(b"HEAD") => key.push_value(b"GET", false),
            Part::Method => key.push_value(&value.to_ascii_uppercase(), false),
            Part::Path | Part::Param(_) if self.case_sensitive => key.push_value(value, false),
            Part::Host | Part::Path | Part::Param(_) => key.push_value(&value.to_ascii_lowercase(), false),
            _ => key.push_value(value, part.is_secret()),
        }
    }
}

type Values<'a> = SmallVec<[Cow<'a, [u8]>; 1]>;

/// The different values that are not empty. It stops at one too many.
fn distinct<'a>(values: impl IntoIterator<Item = impl Into<Cow<'a, [u8]>>>) -> Values<'a> {
    let mut found = Values::new();
    for value in values.into_iter().map(Into::into) {
        if !value.is_empty() && !found.contains(&value) {
            found.push(value);
        }
        if found.len() > MAX_VALUES {
            break;
        }
    }
    found
}
