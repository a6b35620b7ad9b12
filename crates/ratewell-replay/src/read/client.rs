//! A log line's client field, and whether its text can be a client at all.

use std::borrow::Cow;
use std::net::IpAddr;

use ratewell::http::ClientAddresses;
use ratewell::text::printable;

/// An address, a host name, or an event's key.
pub(crate) struct Client<'a> {
    pub(crate) text: Cow<'a, [u8]>,
    pub(crate) address: Option<IpAddr>,
    /// The log has a forwarded list in the client's place, and this is its last entry.
    pub(crate) ends_a_list: bool,
}

impl<'a> Client<'a> {
    #[inline]
    pub(super) fn new(text: Cow<'a, [u8]>) -> Self {
        Self {
            address: ClientAddresses::parse(&text),
            text,
            ends_a_list: false,
        }
    }

    pub(crate) fn is_address_or_host_name(&self) -> bool {
        self.address.is_some() || is_host_name(&self.text)
    }

    pub(super) fn refusal(&self) -> String {
        format!(
            "its client \"{}\" is no address or host name",
            printable(&self.text, 40)
        )
    }
}

/// Whether the text could be a machine's short name or a hashed address: letters, digits, dashes
/// and underscores, with at least one letter.
pub(super) fn is_label(text: &[u8]) -> bool {
    text.iter().all(is_of_a_label) && text.iter().any(u8::is_ascii_alphabetic)
}

fn is_of_a_label(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')
}

/// Whether the text is `localhost` or a name with a dot. Without the dot, any word would pass.
pub(super) fn is_host_name(text: &[u8]) -> bool {
    match memchr::memrchr(b'.', text) {
        Some(dot) => {
            is_label(&text[dot + 1..])
                && text[..dot]
                    .iter()
                    .all(|byte| *byte == b'.' || is_of_a_label(byte))
        }
        None => text == b"localhost",
    }
}
