//! Keys made of parts. Each part has a tag for its kind, and `|` and `\` in a value are escaped, so parts never run
//! together and no value lands in another kind's bucket. Keys reach Redis, so this spelling must never change.

use std::fmt::Display;
use std::io::Write;

use sha2::{Digest, Sha256};
use smallvec::SmallVec;

use crate::text::printable;

/// A longer value is replaced by its hash.
const MAX_PLAIN_BYTES: usize = 200;

/// Parts that are this long together are replaced by their hash before another is added.
const MAX_JOINED_BYTES: usize = 1_024;

/// A secret this long is known by its first characters, which give too little of it away to matter.
const MIN_BYTES_TO_HINT: usize = 16;

#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Key {
    bytes: SmallVec<[u8; 48]>,
    secret: bool,
}

impl Key {
    /// A key that the caller of an inline limit chose whole.
    pub(crate) fn verbatim(bytes: &[u8]) -> Self {
        Self { bytes: SmallVec::from_slice(bytes), secret: false }
    }

    /// A key with no parts is shared by everyone.
    pub(crate) fn as_bytes(&self) -> &[u8] {
        if self.bytes.is_empty() { b"global" } else { &self.bytes }
    }

    pub(crate) fn is_secret(&self) -> bool {
        self.secret
    }

    fn start_part(&mut self, tag: &[u8]) {
        if self.bytes.len() > MAX_JOINED_BYTES {
            self.bytes = [b"h:", hex_digest(&self.bytes, 16).as_bytes()].concat().into();
        }
        if !self.bytes.is_empty() {
            self.bytes.push(b'|');
        }
        self.bytes.extend_from_slice(tag);
    }

    pub(crate) fn push_address(&mut self, address: impl Display) {
        self.start_part(b"ip:");
        let _infallible = write!(self.bytes, "{address}");
    }

    /// What a caller or a log gave in place of an address.
    pub(crate) fn push_name(&mut self, name: &[u8]) {
        self.push(b"n:", name);
    }

    pub(crate) fn push_value(&mut self, value: &[u8], secret: bool) {
        self.secret |= secret;
        self.push(if secret { b"s:" } else { b"v:" }, value);
    }

    fn push(&mut self, tag: &[u8], value: &[u8]) {
        if value.len() > MAX_PLAIN_BYTES {
            self.start_part(b"h:");
            self.bytes.extend_from_slice(hex_digest(&[tag, value].concat(), 16).as_bytes());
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
        let (mut parts, mut part, mut bytes) = (Vec::new(), Vec::new(), self.as_bytes().iter());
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

    /// The key for people to read, with its secrets masked.
    pub(crate) fn shown(&self) -> String {
        let show = |part: &Vec<u8>| match part.as_slice() {
            [b's', b':', secret @ ..] => {
                let hint = if secret.len() >= MIN_BYTES_TO_HINT { &secret[..4] } else { &[] };
                format!("{}***#{}", printable(hint, 4), hex_digest(secret, 3))
            }
            [b'h', b':', hash @ ..] => format!("(long)#{}", printable(&hash[..hash.len().min(6)], 6)),
            [b'v' | b'n', b':', value @ ..] | [b'i', b'p', b':', value @ ..] | value => printable(value, 80),
        };
        self.parts().iter().map(show).collect::<Vec<_>>().join(" | ")
    }
}

pub(crate) fn hex_digest(value: &[u8], bytes: usize) -> String {
    Sha256::digest(value)[..bytes].iter().map(|byte| format!("{byte:02x}")).collect()
}
