//! Which client a request is from.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use http::header::FORWARDED;
use http::{HeaderMap, HeaderName};

use super::ip_set::{IpSet, unmapped};
use crate::error::Error;

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// The headers that show that a request has come through a proxy.
static PROXY_HEADERS: [HeaderName; 3] = [
    FORWARDED_FOR,
    HeaderName::from_static("x-real-ip"),
    FORWARDED,
];

static HAS_WARNED: AtomicBool = AtomicBool::new(false);

/// What a server or a framework says about the sender of a request.
#[derive(Debug, Clone, Copy)]
pub enum Peer {
    /// The other end of the connection.
    Socket(IpAddr),
    /// The framework has a setting for proxies, and has followed `X-Forwarded-For` by it.
    Followed {
        /// The other end of the connection.
        socket: IpAddr,
        /// How many entries the framework followed, from the right.
        hops: usize,
        /// The client that the framework found.
        client: IpAddr,
    },
    /// The server trusts the other end of the connection, and gives this entry of `X-Forwarded-For`
    /// in its place.
    Replaced(IpAddr),
}

/// Finds the client's address behind your proxies, in a way that the client cannot forge.
///
/// `X-Forwarded-For` is read from the right, where your own proxies wrote, up to the first address
/// that is not one of theirs. Whatever stands to the left of that is the client's own claim.
///
/// ```
/// use ratewell::http::{ClientAddresses, IpSet};
///
/// let addresses = ClientAddresses::new().trusted_proxies(IpSet::parse(["10.0.0.0/8"])?);
/// let mut headers = http::HeaderMap::new();
/// headers.insert(
///     "x-forwarded-for",
///     "192.0.2.1, 203.0.113.7:4711, 10.0.0.2".parse().unwrap(),
/// );
/// let client = addresses.client("10.0.0.1".parse().unwrap(), &headers);
/// assert_eq!(addresses.key(client).to_string(), "203.0.113.7");
/// # Ok::<(), ratewell::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct ClientAddresses {
    trusted: IpSet,
    ipv6_prefix: u8,
    client_ip_header: Option<HeaderName>,
}

impl Default for ClientAddresses {
    fn default() -> Self {
        Self::new()
    }
}

impl ClientAddresses {
    /// Trusts no proxy, and groups IPv6 addresses by /64.
    pub fn new() -> Self {
        Self {
            trusted: IpSet::default(),
            ipv6_prefix: 64,
            client_ip_header: None,
        }
    }

    /// Believes what these addresses add to `X-Forwarded-For`.
    pub fn trusted_proxies(self, trusted: IpSet) -> Self {
        Self { trusted, ..self }
    }

    /// Takes the client from a header that your CDN sets, such as `CF-Connecting-IP`. It is
    /// believed only when the last entry of `X-Forwarded-For` is a trusted proxy, since a client
    /// that goes round the CDN can send it too.
    pub fn client_ip_header(self, name: HeaderName) -> Self {
        Self {
            client_ip_header: Some(name),
            ..self
        }
    }

    /// How many leading bits of an IPv6 address make one client: 1 to 128. One subscriber has at
    /// least a /64.
    pub fn ipv6_prefix(self, bits: u8) -> Result<Self, Error> {
        match bits {
            1..=128 => Ok(Self {
                ipv6_prefix: bits,
                ..self
            }),
            _ => Err(Error::invalid("ipv6_prefix must be 1 to 128")),
        }
    }

    /// The client of a request that came from `peer`. The header counts only if the peer is a
    /// trusted proxy.
    pub fn client(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        self.client_within(usize::MAX, peer, headers)
    }

    /// The client, for middleware. Where the framework has a setting for proxies too, an entry is
    /// believed only if both settings allow it. If the client looks like a proxy that no setting
    /// names, that is logged once in a process.
    pub fn client_of(&self, peer: Peer, headers: &HeaderMap) -> IpAddr {
        match peer {
            Peer::Followed { client, .. } if self.trusted.is_empty() => unmapped(client),
            Peer::Followed { socket, hops, .. } => {
                let client = self.client_within(hops, socket, headers);
                if client != self.client(socket, headers) {
                    warn_of_proxy(client);
                }
                self.watch_for_proxy(client, socket, headers);
                client
            }
            Peer::Replaced(client) if hops_in(headers).any(|hop| hop == unmapped(client)) => {
                let ours = self.forwarded(headers).filter(|_| !self.trusted.is_empty());
                ours.unwrap_or(unmapped(client))
            }
            Peer::Socket(socket) | Peer::Replaced(socket) => {
                let client = self.client(socket, headers);
                self.watch_for_proxy(client, socket, headers);
                client
            }
        }
    }

    /// Warns if a request is counted by its socket's address, though its headers name somebody else.
    fn watch_for_proxy(&self, client: IpAddr, socket: IpAddr, headers: &HeaderMap) {
        if client != unmapped(socket) || HAS_WARNED.load(Relaxed) {
            return;
        }
        // Once the proxies are listed, a public address with such a header is a client that forges it.
        if !self.trusted.is_empty() && (self.trusted.contains(client) || !is_private(client)) {
            return;
        }
        let mut values = PROXY_HEADERS
            .iter()
            .flat_map(|name| headers.get_all(name))
            .map(|value| String::from_utf8_lossy(value.as_bytes()))
            .peekable();
        // An earlier layer may have taken the address from one of these headers.
        if values.peek().is_some() && !values.any(|value| value.contains(&client.to_string())) {
            warn_of_proxy(client);
        }
    }

    fn client_within(&self, hops: usize, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let forwarded = if !self.trusted.contains(peer) {
            None
        } else if headers.contains_key(FORWARDED_FOR) {
            self.forwarded_within(hops, headers)
        } else {
            self.in_client_ip_header(headers)
        };
        forwarded.unwrap_or(unmapped(peer))
    }

    /// The client that `X-Forwarded-For` names, for a peer that you trust whatever its address. The
    /// search stops at an entry that is no address, and then gives the proxy that wrote it.
    pub fn forwarded(&self, headers: &HeaderMap) -> Option<IpAddr> {
        self.forwarded_within(usize::MAX, headers)
    }

    fn forwarded_within(&self, hops: usize, headers: &HeaderMap) -> Option<IpAddr> {
        let mut nearest = None;
        for hop in hops_in(headers).take(hops) {
            if !self.trusted.contains(hop) {
                return Some(hop);
            }
            if nearest.is_none()
                && let Some(client) = self.in_client_ip_header(headers)
            {
                return Some(client);
            }
            nearest = Some(hop);
        }
        nearest
    }

    /// Reads the last value, since a proxy that appends to the header puts its own there.
    fn in_client_ip_header(&self, headers: &HeaderMap) -> Option<IpAddr> {
        let line = headers
            .get_all(self.client_ip_header.as_ref()?)
            .into_iter()
            .next_back()?;
        Self::parse(line.as_bytes().rsplit(|byte| *byte == b',').next()?)
    }

    /// Reads an address as proxies and logs write it: with or without a port, brackets or a zone.
    pub fn parse(text: impl AsRef<[u8]>) -> Option<IpAddr> {
        if let Some(address) = plain_ipv4(text.as_ref()) {
            return Some(address.into());
        }
        let text = std::str::from_utf8(text.as_ref().trim_ascii()).ok()?;
        if let Ok(address) = text.parse::<IpAddr>() {
            return Some(unmapped(address));
        }
        let (host, port) = match text.strip_prefix('[') {
            Some(rest) => rest.split_once(']')?,
            None if text.contains('%') => (text, ""),
            None => text.split_at(text.rfind(':')?),
        };
        let address: IpAddr = host.split('%').next()?.parse().ok()?;
        (port.is_empty() || port.strip_prefix(':')?.parse::<u16>().is_ok())
            .then(|| unmapped(address))
    }

    /// What a client is counted under: its IPv4 address, or its IPv6 network such as
    /// `2001:db8::/64`.
    pub fn key(&self, client: IpAddr) -> impl fmt::Display + use<> {
        let bits = self.ipv6_prefix;
        fmt::from_fn(move |f| match unmapped(client) {
            IpAddr::V4(address) => fmt::Display::fmt(&address, f),
            IpAddr::V6(address) => {
                write!(
                    f,
                    "{}/{bits}",
                    Ipv6Addr::from_bits(address.to_bits() & (!0 << (128 - bits)))
                )
            }
        })
    }
}

/// The addresses in `X-Forwarded-For`, from the right, up to the first entry that is no address.
fn hops_in(headers: &HeaderMap) -> impl Iterator<Item = IpAddr> {
    let lines = headers.get_all(FORWARDED_FOR).into_iter().rev();
    lines
        .flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b','))
        .filter(|entry| !entry.trim_ascii().is_empty())
        .map_while(ClientAddresses::parse)
}

fn warn_of_proxy(proxy: IpAddr) {
    if !HAS_WARNED.swap(true, Relaxed) {
        tracing::warn!(
            "Requests from {proxy} say that they were forwarded, and all count as one client. If \
             that is your proxy, list it in trusted_proxies (trustedProxies in Node). If you use \
             the framework's own setting, such as \"trust proxy\" or NUM_PROXIES, that must allow \
             for it too."
        );
    }
}

fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_private() || address.is_loopback(),
        IpAddr::V6(address) => address.is_unique_local() || address.is_loopback(),
    }
}

/// Reads a bare IPv4 address, the usual case, in under half the time that `FromStr` takes.
#[inline]
fn plain_ipv4(text: &[u8]) -> Option<Ipv4Addr> {
    let mut octets = [0; 4];
    let mut rest = text;
    for (index, octet) in octets.iter_mut().enumerate() {
        if index > 0 {
            rest = rest.strip_prefix(b".")?;
        }
        (*octet, rest) = match *rest {
            [
                a @ b'1'..=b'2',
                b @ b'0'..=b'9',
                c @ b'0'..=b'9',
                ref rest @ ..,
            ] => (
                ((a - b'0') * 100).checked_add((b - b'0') * 10 + (c - b'0'))?,
                rest,
            ),
            [a @ b'1'..=b'9', b @ b'0'..=b'9', ref rest @ ..] => {
                ((a - b'0') * 10 + (b - b'0'), rest)
            }
            [a @ b'0'..=b'9', ref rest @ ..] => (a - b'0', rest),
            _ => return None,
        };
    }
    rest.is_empty().then_some(octets.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_reading_of_an_address_is_the_standard_one() {
        for number in 0..1_100 {
            for text in [
                format!("{number}.2.30.{number}"),
                format!("1.0{number}.3.4"),
                format!("1.2.{number}"),
            ] {
                assert_eq!(plain_ipv4(text.as_bytes()), text.parse().ok(), "{text}");
            }
        }
    }
}
