use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use toolbound_sandbox_capabilities::{Cidr, is_public};

/// Each IPv4 address, and the IPv6 addresses that carry it.
fn spellings(address: Ipv4Addr) -> [IpAddr; 4] {
    let bits = u128::from(address.to_bits());
    let nat64 = Ipv6Addr::from_bits(0x0064_ff9b << 96 | bits);
    let six_to_four = Ipv6Addr::from_bits(0x2002 << 112 | bits << 80 | 1);
    [address.into(), address.to_ipv6_mapped().into(), nat64.into(), six_to_four.into()]
}

#[test]
fn special_ipv4_ranges_end_where_they_should_in_every_spelling() {
    for (first, last) in [
        ("0.0.0.0", "0.255.255.255"),
        ("10.0.0.0", "10.255.255.255"),
        ("100.64.0.0", "100.127.255.255"),
        ("127.0.0.0", "127.255.255.255"),
        ("169.254.0.0", "169.254.255.255"),
        ("172.16.0.0", "172.31.255.255"),
        ("192.0.0.0", "192.0.0.255"),
        ("192.0.2.0", "192.0.2.255"),
        ("192.88.99.0", "192.88.99.255"),
        ("192.168.0.0", "192.168.255.255"),
        ("198.18.0.0", "198.19.255.255"),
        ("198.51.100.0", "198.51.100.255"),
        ("203.0.113.0", "203.0.113.255"),
        ("224.0.0.0", "255.255.255.255"),
    ] {
        let [first, last] = [first, last].map(|text| text.parse::<Ipv4Addr>().unwrap().to_bits());
        let edges = [
            (first.checked_sub(1), true),
            (Some(first), false),
            (Some(last), false),
            (last.checked_add(1), true),
        ];
        for (bits, public) in edges {
            for address in bits.map(Ipv4Addr::from_bits).into_iter().flat_map(spellings) {
                assert_eq!(is_public(address), public, "{address}");
            }
        }
    }
}

#[test]
fn only_global_unicast_ipv6_is_public() {
    for special in [
        "::",
        "::1",
        "::8.8.8.8",
        "::ffff:0:8.8.8.8",
        "64:ff9b:1::808:808",
        "100::1",
        "2001::1",
        "2001:1ff::1",
        "2001:db8::1",
        "2620:4f:8000::1",
        "2a00::5efe:10.0.0.1",
        "3fff::1",
        "5f00::1",
        "fc00::1",
        "fd00::1",
        "fe80::1",
        "fec0::1",
        "ff02::1",
    ] {
        assert!(!is_public(special.parse().unwrap()), "{special}");
    }
    for public in ["2001:200::1", "2001:db9::1", "2606:4700::1", "2a00::5efe:8.8.8.8"] {
        assert!(is_public(public.parse().unwrap()), "{public}");
    }
}

#[test]
fn a_range_holds_its_own_family_only() {
    for (range, address, inside) in [
        ("10.1.0.0/16", "10.1.255.255", true),
        ("10.1.0.0/16", "10.2.0.0", false),
        ("10.1.0.0/16", "::ffff:10.1.0.1", true),
        ("::ffff:10.1.0.0/112", "10.1.0.1", true),
        ("10.1.0.1", "10.1.0.1", true),
        ("10.1.0.1", "10.1.0.0", false),
        ("0.0.0.0/0", "8.8.8.8", true),
        ("0.0.0.0/0", "::1", false),
        ("::/0", "8.8.8.8", false),
        ("::1/128", "::1", true),
        ("fd00::/8", "fdff::1", true),
    ] {
        let parsed: Cidr = range.parse().unwrap();
        assert_eq!(parsed.contains(address.parse().unwrap()), inside, "{address} in {range}");
        assert_eq!(parsed.to_string().parse(), Ok(parsed));
    }
    for malformed in ["", "a/8", "10.0.0.0/", "10.0.0.0/33", "10.0.0.0/+8", "10.0.0.1/8", "::/129"]
    {
        assert_eq!(malformed.parse::<Cidr>().unwrap_err().code(), "capabilities.bad-range");
    }
}
