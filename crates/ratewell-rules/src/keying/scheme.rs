//! Which parts a rule's key has, and how each value is spelled in it.

use http::header::{AUTHORIZATION, PROXY_AUTHORIZATION};
use ratewell::http::ClientAddresses;
use ratewell::http::{Key, usual_spelling};
use ratewell::spec::Choice;

use super::part::KeyPart;
use crate::request::Client;

/// What happens when a part of the key is absent or empty.
#[derive(Clone, Copy, PartialEq, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnMissing {
    /// The client's address is counted in its place.
    Ip,
    /// The rule does not apply.
    Skip,
    /// The request is denied.
    Deny,
}

impl Choice for OnMissing {
    const FIELD: &str = "on_missing_key";
    const WORDS: &[(&str, Self)] = &[("ip", Self::Ip), ("skip", Self::Skip), ("deny", Self::Deny)];
}

/// How a rule makes its keys.
#[derive(Clone)]
pub struct Keying {
    /// The parts of the key. A global rule has none.
    pub parts: Vec<KeyPart>,
    /// What happens when a request lacks a part.
    pub on_missing: OnMissing,
    pub(crate) case_sensitive: bool,
    pub(crate) addresses: ClientAddresses,
    /// Whether credentials get their usual spelling. False only in what [`Self::as_sent`] gives.
    pub(crate) respells_credentials: bool,
}

impl Keying {
    pub(crate) fn by_address() -> Self {
        Self {
            parts: vec![KeyPart::Ip],
            on_missing: OnMissing::Ip,
            case_sensitive: false,
            addresses: ClientAddresses::new(),
            respells_credentials: true,
        }
    }

    /// A copy that leaves credentials as they were sent, if the key has any. Usage is never counted
    /// under such a key. But a stored override may name only that spelling, by a hash that cannot
    /// be respelled.
    pub(crate) fn as_sent(&self) -> Option<Self> {
        let is_credential = |part: &KeyPart| matches!(part, KeyPart::Header(name) if name == AUTHORIZATION || name == PROXY_AUTHORIZATION);
        self.parts.iter().any(is_credential).then(|| Self {
            respells_credentials: false,
            ..self.clone()
        })
    }

    /// The key that has the client as its only part.
    pub(crate) fn key_of_client(&self, client: Client) -> Key {
        let mut key = Key::default();
        self.push_client(&mut key, client);
        key
    }

    pub(super) fn push_client(&self, key: &mut Key, client: Client) {
        match client {
            Client::Address(address) => key.push_address(&self.addresses, address),
            Client::Name(name) => key.push_name(name),
        }
    }

    pub(super) fn push(&self, key: &mut Key, part: &KeyPart, value: &[u8]) {
        match part {
            KeyPart::Method if value.eq_ignore_ascii_case(b"HEAD") => key.push_value(b"GET", false),
            KeyPart::Method => key.push_value(&value.to_ascii_uppercase(), false),
            KeyPart::Path if value.is_empty() => key.push_value(b"/", false),
            KeyPart::Path | KeyPart::Param(_) if self.case_sensitive => {
                key.push_value(value, false)
            }
            KeyPart::Host | KeyPart::Path | KeyPart::Param(_) => {
                key.push_value(&value.to_ascii_lowercase(), false)
            }
            KeyPart::Header(name) if self.respells_credentials => {
                key.push_value(&usual_spelling(name, value), true)
            }
            _ => key.push_value(value, part.is_secret()),
        }
    }
}
