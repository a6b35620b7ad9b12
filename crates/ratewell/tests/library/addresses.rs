//! Finding the client behind proxies.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use http::{HeaderMap, HeaderValue};
use proptest::prelude::*;
use ratewell::http::{ClientAddresses, IpSet};

fn behind_proxies() -> ClientAddresses {
    ClientAddresses::new()
        .trusted_proxies(IpSet::parse(["10.0.0.0/8", "10.1.0.0/16", "fd00::/8"]).unwrap())
}

fn key(peer: &str, lines: &[&[u8]]) -> String {
    let mut headers = HeaderMap::new();
    for line in lines {
        headers.append("x-forwarded-for", HeaderValue::from_bytes(line).unwrap());
    }
    behind_proxies()
        .key(behind_proxies().client(peer.parse().unwrap(), &headers))
        .to_string()
}

#[test]
fn each_spelling_of_an_address_is_one_client() {
    for spelling in [
        "203.0.113.7:40001",
        "203.0.113.7:40002",
        " 203.0.113.7 ",
        "::ffff:203.0.113.7",
        "[::ffff:cb00:7107]:1",
    ] {
        assert_eq!(key("10.0.0.1", &[spelling.as_bytes()]), "203.0.113.7");
    }
    for spelling in [
        "[2001:db8::7]:40001",
        "2001:DB8:0:0:ffff::1",
        "[2001:db8::8]",
        "2001:db8::9%eth0",
    ] {
        assert_eq!(key("10.0.0.1", &[spelling.as_bytes()]), "2001:db8::/64");
    }
    let by_48 = ClientAddresses::new().ipv6_prefix(48).unwrap();
    assert_eq!(
        by_48.key("2001:db8:1:2::3".parse().unwrap()).to_string(),
        "2001:db8:1::/48"
    );
    assert!(ClientAddresses::new().ipv6_prefix(0).is_err());
}

#[test]
fn only_trusted_proxies_are_believed() {
    assert_eq!(
        key(
            "::ffff:10.0.0.1",
            &[b"192.0.2.1", b"203.0.113.9, 10.2.0.1,, fd00::1"]
        ),
        "203.0.113.9"
    );
    assert_eq!(key("198.51.100.1", &[b"203.0.113.9"]), "198.51.100.1");
    assert_eq!(
        key("10.0.0.1", &[b"192.0.2.1, unknown, 10.0.0.2"]),
        "10.0.0.2"
    );
    assert_eq!(key("10.0.0.1", &[b"10.0.0.3, 10.0.0.2"]), "10.0.0.3");
    assert_eq!(key("10.0.0.1", &[]), "10.0.0.1");
    assert!(
        IpSet::parse(["10.0.0.0/33"])
            .unwrap_err()
            .to_string()
            .contains("such as")
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn nothing_to_the_left_of_the_client_matters(forged in prop::collection::vec(32u8..=255, 0..80)) {
        let forged: Vec<u8> = forged.into_iter().filter(|byte| *byte != 127).collect();
        let one_line = [&forged[..], b", 203.0.113.9"].concat();
        prop_assert_eq!(key("10.0.0.1", &[&one_line]), "203.0.113.9");
        prop_assert_eq!(key("10.0.0.1", &[&forged, b"203.0.113.9, 10.0.0.2"]), "203.0.113.9");
    }

    #[test]
    fn any_address_reads_back_with_or_without_a_port(address: IpAddr, port: u16, noise in "[0-9a-f:.%\\[\\] é]{0,24}") {
        prop_assert_eq!(ClientAddresses::parse(address.to_string()), Some(address.to_canonical()));
        prop_assert_eq!(ClientAddresses::parse(SocketAddr::new(address, port).to_string()), Some(address.to_canonical()));
        prop_assert!(ClientAddresses::parse(noise).is_none_or(|read| read == read.to_canonical()));
    }

    #[test]
    fn a_set_holds_what_its_networks_hold(networks in prop::collection::vec((0u32..256, 24u32..=32), 0..8), asked in 0u32..256) {
        let set = IpSet::parse(networks.iter().map(|(base, bits)| format!("{}/{bits}", Ipv4Addr::from(*base)))).unwrap();
        let held = networks.iter().any(|(base, bits)| base >> (32 - bits) == asked >> (32 - bits));
        prop_assert_eq!(set.contains(Ipv4Addr::from(asked).into()), held);
    }
}
