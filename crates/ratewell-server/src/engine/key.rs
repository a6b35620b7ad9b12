//! Keys made of parts. Each part has a tag for its kind, and `|` and `\` in a value are escaped, so parts never run
//! together and no value lands in another kind's bucket. Keys reach Redis, so this spelling must never change.

use std::fmt::{self, Display, Write};
use std::net::Ipv4Addr;

use sha2::{Digest, Sha256};
use smallvec::SmallVec;

use crate::text::printable;

/// A longer value is replaced by its hash.
const MAX_PLAIN_BYTES: usize = 200;

/// Parts that are this long together are replaced by their hash before another is added.
const MAX_JOINED_BYTES: usize = 1_024;

/// A secret this long is known by its first characters, which give too little of it away to matter.
const MIN_BYTES_TO_HINT: usize = 16;

#[derive(Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Key {
    bytes: SmallVec<[u8; 32]>,
    secret: bool,
}

impl Clone for Key {
    /// `SmallVec`'s own goes byte by byte.
    fn clone(&self) -> Self {
        Self { bytes: SmallVec::from_slice(&self.bytes), secret: self.secret }
    }
}

/// Lets `write!` add to a key.
impl fmt::Write for Key {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.bytes.extend_from_slice(text.as_bytes());
        Ok(())
    }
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

    #[inline(always)]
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
        let _infallible = write!(self, "{address}");
    }

    /// `push_address`, several times quicker.
    pub(crate) fn push_ipv4(&mut self, address: Ipv4Addr) {
        let (mut text, mut length) = (*b"ip:................", 3);
        for octet in address.octets() {
            let digits = u32::from_le_bytes([b'0' + octet / 100, b'0' + octet / 10 % 10, b'0' + octet % 10, b'.']);
            let leading_zeros = usize::from(octet < 100) + usize::from(octet < 10);
            text[length..length + 4].copy_from_slice(&(digits >> (8 * leading_zeros)).to_le_bytes());
            length += 4 - leading_zeros;
        }
        self.start_part(&text[..length - 1]);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spelling_that_reaches_redis_is_fixed() {
        let mut key = Key::default();
        assert_eq!(key.as_bytes(), b"global");
        key.push_ipv4(Ipv4Addr::new(203, 0, 13, 255));
        key.push_address("2001:db8::/64");
        key.push_value(br"a|b\c", false);
        key.push_value(b"secret", true);
        key.push_name(b"host");
        key.push_value(&[b'x'; 201], true);
        let spelled = r"ip:203.0.13.255|ip:2001:db8::/64|v:a\|b\\c|s:secret|n:host|h:96b1a6106258d057fa58e031d3a08d37";
        assert_eq!(String::from_utf8_lossy(key.as_bytes()), spelled);
    }
}
