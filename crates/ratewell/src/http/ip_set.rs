//! A set of IP networks.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

use crate::error::Error;
use crate::text::quoted;

/// An address as a number. Every IPv4 address sorts before every IPv6 one.
type Point = (bool, u128);

fn point(address: IpAddr) -> Point {
    match address {
        IpAddr::V4(address) => (false, address.to_bits().into()),
        IpAddr::V6(address) => (true, address.to_bits()),
    }
}

/// The IPv4 address that an IPv4-mapped address stands for, or one that came through NAT64 under
/// `64:ff9b::/96`. Any other address is itself.
#[inline]
pub fn unmapped(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(address) if address.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            Ipv4Addr::from_bits(address.to_bits() as u32).into()
        }
        _ => address.to_canonical(),
    }
}

/// Addresses and networks. An IPv6 address that [stands for](unmapped) an IPv4 one counts as that.
///
/// ```
/// let private = ratewell::http::IpSet::parse(["10.0.0.0/8", "::1"])?;
/// assert!(private.contains("10.1.2.3".parse().unwrap()));
/// # Ok::<(), ratewell::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct IpSet {
    /// First and last addresses, in order and with no overlap.
    ranges: Vec<(Point, Point)>,
}

impl IpSet {
    pub(super) fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    /// Each entry is an address, or a network such as `10.0.0.0/8`.
    pub fn parse(entries: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, Error> {
        let mut ranges = entries
            .into_iter()
            .map(|entry| range(entry.as_ref()))
            .collect::<Result<Vec<_>, _>>()?;
        // Two networks are apart, or one holds the other.
        ranges.sort_unstable_by_key(|&(first, last)| (first, std::cmp::Reverse(last)));
        ranges.dedup_by(|inner, outer| inner.1 <= outer.1);
        Ok(Self { ranges })
    }

    /// Whether an entry holds the address.
    pub fn contains(&self, address: IpAddr) -> bool {
        let point = point(unmapped(address));
        self.ranges
            .get(self.ranges.partition_point(|range| range.1 < point))
            .is_some_and(|range| range.0 <= point)
    }
}

fn range(text: &str) -> Result<(Point, Point), Error> {
    let network = text
        .trim()
        .parse::<IpNet>()
        .or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
    let network = network.map_err(|_| {
        Error::invalid(format!(
            "{} is no address or network; write one such as 192.0.2.7 or 10.0.0.0/8",
            quoted(text)
        ))
    })?;
    let (first, last) = (network.network(), network.broadcast());
    if unmapped(first).is_ipv4() && unmapped(last).is_ipv4() {
        return Ok((point(unmapped(first)), point(unmapped(last))));
    }
    Ok((point(first), point(last)))
}
