//! Whose usage a request counts as: the keys of the layer, of rules files and of Envoy's
//! descriptors.
//!
//! A key is made of parts. Each part has a tag for its kind, and `|` and `\` in a value are
//! escaped, so parts never run together and no value lands in another kind's bucket. Keys reach
//! Redis, so this spelling must never change.

use std::net::IpAddr;

use smallvec::SmallVec;

use super::address::ClientAddresses;
use crate::digest::{digest, hex_digest};
use crate::item::{Item, KeyForm, MAX_KEY_BYTES};
use crate::limit::Limit;
use crate::text::printable;

/// A longer value is replaced by its hash.
const MAX_PLAIN_BYTES: usize = 200;

/// Parts that are this long together are replaced by their hash before another is added.
const MAX_JOINED_BYTES: usize = 1_024;

/// A secret this long is known by its first characters, which give too little of it away to matter.
const MIN_BYTES_TO_HINT: usize = 16;

/// A hashed key starts with a CRC and a hash. Its masked text comes after these bytes.
pub(super) const HASHED_BYTES: usize = 2 + 16;

/// The spelling of the key with no parts.
const GLOBAL: &[u8] = b"global";

/// Whose usage a request counts as, put together part by part. The default has no parts, and is
/// shared by everyone.
#[derive(Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub(super) bytes: SmallVec<[u8; 32]>,
    pub(super) form: KeyForm,
}

impl Clone for Key {
    /// `SmallVec`'s own `clone` copies byte by byte.
    fn clone(&self) -> Self {
        Self {
            bytes: SmallVec::from_slice(&self.bytes),
            form: self.form,
        }
    }
}

impl Key {
    /// A key that the caller of an inline limit chose whole.
    pub fn verbatim(bytes: &[u8]) -> Self {
        Self {
            bytes: SmallVec::from_slice(bytes),
            form: KeyForm::Plain,
        }
    }

    /// The same key as a credential, of which only the hash goes to Redis.
    #[must_use]
    pub fn into_secret(self) -> Self {
        Self {
            form: KeyForm::Secret,
            ..self
        }
    }

    /// The layer's key for a value. It can have no other part, so nothing is escaped.
    pub(super) fn of_secret(value: &[u8]) -> Self {
        let bytes = if value.len() < MAX_KEY_BYTES - 2 {
            [b"s:", value].concat()
        } else {
            [&b"h:"[..], &digest(value).to_be_bytes()].concat()
        };
        Self {
            bytes: bytes.into(),
            form: KeyForm::Secret,
        }
    }

    /// The key as a store takes it. A key with no parts is `global`, which everyone shares.
    pub fn as_bytes(&self) -> &[u8] {
        if self.bytes.is_empty() {
            GLOBAL
        } else {
            &self.bytes
        }
    }

    /// A limit on this key.
    pub fn under<'a>(&'a self, limit: &'a Limit) -> Item<'a> {
        Item {
            form: self.form,
            make_handle: Some(|bytes, form| {
                let bytes = if bytes == GLOBAL { &[] } else { bytes };
                Self {
                    bytes: bytes.into(),
                    form,
                }
                .handle()
            }),
            ..limit.on(self.as_bytes())
        }
    }

    fn start_part(&mut self, tag: &[u8]) {
        if self.bytes.len() > MAX_JOINED_BYTES {
            self.bytes = [b"h:", hex_digest(&self.bytes, 16).as_bytes()]
                .concat()
                .into();
        }
        if !self.bytes.is_empty() {
            self.bytes.push(b'|');
        }
        self.bytes.extend_from_slice(tag);
    }

    /// Adds a client's IPv4 address, or its IPv6 network.
    pub fn push_address(&mut self, addresses: &ClientAddresses, client: IpAddr) {
        let IpAddr::V4(address) = client else {
            self.start_part(b"ip:");
            return self
                .bytes
                .extend_from_slice(addresses.key(client).to_string().as_bytes());
        };
        // Put together on the stack, since many small copies cost replay a twentieth of its time.
        let mut text = *b"ip:................";
        let mut length = 3;
        for octet in address.octets() {
            for place in [100, 10, 1] {
                // A leading zero is written over.
                text[length] = b'0' + octet / place % 10;
                length += usize::from(octet >= place || place == 1);
            }
            length += 1;
        }
        self.start_part(&text[..length - 1]);
    }

    /// Adds what a caller or a log gave in place of an address.
    pub fn push_name(&mut self, name: &[u8]) {
        self.push(b"n:", name);
    }

    /// Adds a value. A key with a secret part is hashed in Redis.
    pub fn push_value(&mut self, value: &[u8], secret: bool) {
        if secret {
            self.form = KeyForm::Secret;
        }
        self.push(if secret { b"s:" } else { b"v:" }, value);
    }

    fn push(&mut self, tag: &[u8], value: &[u8]) {
        if value.len() > MAX_PLAIN_BYTES {
            self.start_part(b"h:");
            self.bytes
                .extend_from_slice(hex_digest(&[tag, value].concat(), 16).as_bytes());
            return;
        }
        self.start_part(tag);
        for &byte in value {
            if matches!(byte, b'|' | b'\\') {
                self.bytes.push(b'\\');
            }
            self.bytes.push(byte);
        }
    }

    fn parts(&self) -> Vec<Vec<u8>> {
        let mut parts = Vec::new();
        let mut part = Vec::new();
        let mut bytes = self.as_bytes().iter();
        while let Some(&byte) = bytes.next() {
            match byte {
                b'|' => parts.push(std::mem::take(&mut part)),
                b'\\' => part.extend(bytes.next()),
                _ => part.push(byte),
            }
        }
        parts.push(part);
        parts
    }

    /// The address or the IPv6 network, if that is the key's only part.
    pub fn client(&self) -> Option<&str> {
        let text = self
            .bytes
            .strip_prefix(b"ip:")
            .filter(|rest| self.form == KeyForm::Plain && !rest.contains(&b'|'));
        std::str::from_utf8(text?).ok()
    }

    /// The key for people to read, with its secrets masked.
    pub fn shown(&self) -> String {
        self.shown_up_to(80)
    }

    /// Like [`shown`](Self::shown), with no value cut short, as a bill needs it.
    pub fn shown_whole(&self) -> String {
        self.shown_up_to(MAX_JOINED_BYTES)
    }

    fn shown_up_to(&self, longest_value: usize) -> String {
        if self.form == KeyForm::Hashed {
            return printable(&self.bytes[HASHED_BYTES..], MAX_JOINED_BYTES);
        }
        let show = |part: &Vec<u8>| match part.as_slice() {
            [b's', b':', secret @ ..] => {
                let hint = if secret.len() >= MIN_BYTES_TO_HINT {
                    &secret[..4]
                } else {
                    &[]
                };
                format!("{}***#{}", printable(hint, 4), hex_digest(secret, 3))
            }
            [b'h', b':', hash @ ..] => {
                format!("(long)#{}", printable(&hash[..hash.len().min(6)], 6))
            }
            [b'v' | b'n', b':', value @ ..] | [b'i', b'p', b':', value @ ..] | value => {
                printable(value, longest_value)
            }
        };
        self.parts()
            .iter()
            .map(show)
            .collect::<Vec<_>>()
            .join(" | ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spelling_that_reaches_redis_is_fixed() {
        let mut key = Key::default();
        assert_eq!(key.as_bytes(), b"global");
        key.push_address(&ClientAddresses::new(), "203.0.13.255".parse().unwrap());
        key.push_address(&ClientAddresses::new(), "2001:db8::7".parse().unwrap());
        key.push_value(br"a|b\c", false);
        key.push_value(b"secret", true);
        key.push_name(b"host");
        key.push_value(&[b'x'; 201], true);
        let spelled = r"ip:203.0.13.255|ip:2001:db8::/64|v:a\|b\\c|s:secret|n:host|h:96b1a6106258d057fa58e031d3a08d37";
        assert_eq!(String::from_utf8_lossy(key.as_bytes()), spelled);

        assert_eq!(Key::of_secret(br"a|b\c").as_bytes(), br"s:a|b\c");
        assert_eq!(
            [4_093, 4_094].map(|length| Key::of_secret(&vec![b'x'; length]).as_bytes().len()),
            [4_095, 18]
        );
    }
}
