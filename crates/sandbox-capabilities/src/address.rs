use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use crate::error::{BAD_RANGE, Error};

/// A range of addresses, such as `10.0.0.0/8`. A bare address parses as a range of one.
///
/// An IPv4-mapped IPv6 address or range counts as the IPv4 one that it stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cidr {
    base: IpAddr,
    prefix: u8,
}

impl Cidr {
    /// Whether `address` is in the range.
    pub fn contains(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        address.is_ipv4() == self.base.is_ipv4() && bits(address) & self.mask() == bits(self.base)
    }

    fn mask(&self) -> u128 {
        !u128::MAX.checked_shr(self.prefix.into()).unwrap_or(0)
    }
}

/// An address's bits, starting at the most significant end.
fn bits(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(v4) => u128::from(v4.to_bits()) << 96,
        IpAddr::V6(v6) => v6.to_bits(),
    }
}

impl FromStr for Cidr {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let bad = |problem| Error::about(BAD_RANGE, text, problem);
        let (address, prefix) = text.split_once('/').map_or((text, None), |(a, p)| (a, Some(p)));
        let address: IpAddr = address.parse().map_err(|_| bad("is not an IP address or range"))?;
        let width = if address.is_ipv4() { 32 } else { 128 };
        let prefix = match prefix {
            None => width,
            Some(digits) => (digits.parse::<u8>().ok())
                .filter(|&prefix| prefix <= width && prefix.to_string() == digits)
                .ok_or_else(|| bad("has a prefix length that does not fit its address"))?,
        };
        let range = Self { base: address, prefix };
        if bits(address) & !range.mask() != 0 {
            return Err(bad("has bits set past its prefix"));
        }
        Ok(match (address.to_canonical(), prefix.checked_sub(96)) {
            (base @ IpAddr::V4(_), Some(prefix)) => Self { base, prefix },
            _ => range,
        })
    }
}

impl fmt::Display for Cidr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.base, self.prefix)
    }
}

const fn v4(a: u8, b: u8, c: u8, d: u8, prefix: u8) -> Cidr {
    Cidr { base: IpAddr::V4(Ipv4Addr::new(a, b, c, d)), prefix }
}

const fn v6(a: u16, b: u16, prefix: u8) -> Cidr {
    Cidr { base: IpAddr::V6(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0)), prefix }
}

const GLOBAL_UNICAST: Cidr = v6(0x2000, 0, 3);

const SPECIAL: [Cidr; 22] = [
    v4(0, 0, 0, 0, 8),        // this network
    v4(10, 0, 0, 0, 8),       // private
    v4(100, 64, 0, 0, 10),    // carrier-grade NAT
    v4(127, 0, 0, 0, 8),      // loopback
    v4(168, 63, 129, 16, 32), // Azure's host services, local despite its public number
    v4(169, 254, 0, 0, 16),   // link-local
    v4(172, 16, 0, 0, 12),    // private
    v4(192, 0, 0, 0, 24),     // protocol assignments
    v4(192, 0, 2, 0, 24),     // documentation
    v4(192, 31, 196, 0, 24),  // AS112
    v4(192, 52, 193, 0, 24),  // multicast tunnelling
    v4(192, 88, 99, 0, 24),   // 6to4 relays
    v4(192, 168, 0, 0, 16),   // private
    v4(192, 175, 48, 0, 24),  // AS112
    v4(198, 18, 0, 0, 15),    // benchmarking
    v4(198, 51, 100, 0, 24),  // documentation
    v4(203, 0, 113, 0, 24),   // documentation
    v4(224, 0, 0, 0, 3),      // multicast, reserved and broadcast
    v6(0x2001, 0, 23),        // protocol assignments, Teredo among them
    v6(0x2001, 0xdb8, 32),    // documentation
    v6(0x3ffe, 0, 16),        // the former 6bone
    v6(0x3fff, 0, 20),        // documentation
];

/// Whether `address` is an ordinary destination on the internet.
///
/// Private, loopback, link-local, multicast, documentation and other special-purpose ranges are
/// not. An IPv6 address that carries an IPv4 one (mapped, NAT64 or 6to4) is judged by what it
/// carries.
#[must_use]
pub fn is_public(address: IpAddr) -> bool {
    let carried = |high: u16, low: u16| {
        is_public(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into())
    };
    if let IpAddr::V6(v6) = address {
        match v6.segments() {
            [0, 0, 0, 0, 0, 0xffff, high, low]
            | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
            | [0x2002, high, low, ..] => return carried(high, low),
            // AS112
            [0x2620, 0x4f, 0x8000, ..] => return false,
            // An ISATAP interface tunnels to the IPv4 address at its end.
            [.., 0 | 0x200, 0x5efe, high, low] if !carried(high, low) => return false,
            _ if !GLOBAL_UNICAST.contains(address) => return false,
            _ => {}
        }
    }
    !SPECIAL.iter().any(|range| range.contains(address))
}
