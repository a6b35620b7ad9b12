//! The key that a caller or an override names by its values.

use std::borrow::Cow;
use std::net::IpAddr;

use ratewell::http::ClientAddresses;
use ratewell::http::Key;
use ratewell::validate_key;

use super::part::KeyPart;
use super::scheme::Keying;
use crate::path::{decode, readings, split_target};
use crate::request::{Client, bare_host};

/// The value of one part of a key.
#[derive(Clone)]
pub enum KeyValue<'a> {
    /// The value itself.
    Value(Cow<'a, str>),
    /// The address that stands in for a missing value.
    Address(Cow<'a, str>),
    /// The address of a client that sent no value. The rule's `on_missing_key` says whether it
    /// stands in.
    Missing(Cow<'a, str>),
}

impl KeyValue<'_> {
    pub(crate) fn validate(&self) -> Result<(), String> {
        let (Self::Value(text) | Self::Address(text) | Self::Missing(text)) = self;
        validate_key(text.as_bytes()).map_err(|error| error.to_string())
    }
}

impl Keying {
    /// The key that a request with these values would have. A global rule has one key whatever is
    /// given.
    pub fn key_of(&self, values: &[KeyValue]) -> Result<Key, String> {
        if values.len() != self.parts.len() && !self.parts.is_empty() {
            let parts: Vec<_> = self.parts.iter().map(KeyPart::to_string).collect();
            return Err(format!(
                "key needs one value for each of this rule's parts: [{}]",
                parts.join(", ")
            ));
        }
        let mut key = Key::default();
        for (part, value) in self.parts.iter().zip(values) {
            match (part, value) {
                (KeyPart::Ip, KeyValue::Value(text))
                | (_, KeyValue::Address(text) | KeyValue::Missing(text)) => {
                    let address = self.address_in(text).map(Client::Address);
                    self.push_client(&mut key, address.unwrap_or(Client::Name(text.as_bytes())));
                }
                (KeyPart::Host, KeyValue::Value(text)) => {
                    self.push(&mut key, part, bare_host(text.as_bytes()))
                }
                (KeyPart::Param(_), KeyValue::Value(text)) => {
                    self.push(&mut key, part, &decode(text.as_bytes(), false))
                }
                (KeyPart::Path, KeyValue::Value(text)) => {
                    let (path, _query) = split_target(text.as_bytes());
                    self.push(&mut key, part, &readings(path)[0]);
                }
                (_, KeyValue::Value(text)) => self.push(&mut key, part, text.as_bytes()),
            }
        }
        Ok(key)
    }

    /// Whether a value is missing for a part that the client has to send.
    pub(crate) fn lacks_a_value(&self, values: &[KeyValue]) -> bool {
        let is_lacking =
            |(part, value)| !matches!(part, &KeyPart::Ip) && matches!(value, &KeyValue::Missing(_));
        self.parts.iter().zip(values).any(is_lacking)
    }

    /// The addresses among the given values.
    pub(crate) fn addresses_in<'a>(
        &'a self,
        values: &'a [KeyValue],
    ) -> impl Iterator<Item = IpAddr> + 'a {
        self.parts.iter().zip(values).filter_map(|pair| match pair {
            (KeyPart::Ip, KeyValue::Value(text))
            | (_, KeyValue::Address(text) | KeyValue::Missing(text)) => self.address_in(text),
            _ => None,
        })
    }

    /// An address, or an IPv6 network as keys show it.
    pub(crate) fn address_in(&self, text: &str) -> Option<IpAddr> {
        let address = ClientAddresses::parse(text.split('/').next()?)?;
        (!text.contains('/')
            || self
                .addresses
                .key(address)
                .to_string()
                .eq_ignore_ascii_case(text))
        .then_some(address)
    }
}
