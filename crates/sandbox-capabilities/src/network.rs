use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use crate::error::{BAD_HOST, BAD_PORT, Error};

const MAX_NAME_BYTES: usize = 253;
const MAX_LABEL_BYTES: usize = 63;

/// A DNS name or an IP address, in one spelling: lower case, no trailing dot, and an IPv4-mapped
/// address as IPv4. An IPv6 address displays in brackets.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Host(HostKind);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum HostKind {
    Name(String),
    Ip(IpAddr),
}

impl Host {
    /// The DNS name, unless this is an address.
    pub fn name(&self) -> Option<&str> {
        match &self.0 {
            HostKind::Name(name) => Some(name),
            HostKind::Ip(_) => None,
        }
    }

    /// The address, unless this is a DNS name.
    pub fn ip(&self) -> Option<IpAddr> {
        match self.0 {
            HostKind::Name(_) => None,
            HostKind::Ip(ip) => Some(ip),
        }
    }

    /// Whether this is `localhost` or a loopback address.
    pub fn is_loopback(&self) -> bool {
        self.name() == Some("localhost") || self.ip().is_some_and(|ip| ip.is_loopback())
    }
}

impl From<IpAddr> for Host {
    fn from(ip: IpAddr) -> Self {
        Self(HostKind::Ip(ip.to_canonical()))
    }
}

impl FromStr for Host {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse_host(text).map_err(|problem| Error::about(BAD_HOST, text, problem))
    }
}

fn parse_host(text: &str) -> Result<Host, &'static str> {
    let unbracketed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    if let Ok(ip) = unbracketed.unwrap_or(text).parse::<Ipv6Addr>() {
        return Ok(IpAddr::V6(ip).into());
    }
    if let Ok(ip) = text.parse::<Ipv4Addr>() {
        return Ok(IpAddr::V4(ip).into());
    }
    if !text.is_ascii() {
        return Err("is not ASCII; write an international name in its xn-- form");
    }
    let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
    let is_label = |label: &str| {
        (1..=MAX_LABEL_BYTES).contains(&label.len())
            && !label.starts_with('-')
            && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_')
    };
    if name.len() > MAX_NAME_BYTES || !name.split('.').all(is_label) {
        return Err("is not a host name or an IP address");
    }
    // Resolvers read `127.1`, `0x7f000001` and `0177.0.0.1` as addresses, so they are not names.
    let last = name.rsplit('.').next().unwrap_or_default();
    let is_hex = last.strip_prefix("0x").is_some_and(|n| n.bytes().all(|b| b.is_ascii_hexdigit()));
    if is_hex || last.bytes().all(|b| b.is_ascii_digit()) {
        return Err("is not an IPv4 address in plain dotted decimal");
    }
    Ok(Host(HostKind::Name(name)))
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            HostKind::Name(name) => f.write_str(name),
            HostKind::Ip(IpAddr::V4(ip)) => write!(f, "{ip}"),
            HostKind::Ip(IpAddr::V6(ip)) => write!(f, "[{ip}]"),
        }
    }
}

/// One entry of `network`: `host`, `host:port`, `*.suffix` or `*`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NetworkRule(Rule);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Rule {
    Any,
    Suffix(String),
    Exact(Host, Option<u16>),
}

impl NetworkRule {
    pub(crate) fn exact(host: Host, port: Option<u16>) -> Self {
        Self(Rule::Exact(host, port))
    }

    /// Whether this entry is `*`.
    pub fn is_any(&self) -> bool {
        self.0 == Rule::Any
    }

    /// The one host that this entry names, unless it is a wildcard.
    pub fn host(&self) -> Option<&Host> {
        match &self.0 {
            Rule::Exact(host, _) => Some(host),
            Rule::Any | Rule::Suffix(_) => None,
        }
    }

    /// The one port that this entry names. `None` stands for every port.
    pub fn port(&self) -> Option<u16> {
        match self.0 {
            Rule::Exact(_, port) => port,
            Rule::Any | Rule::Suffix(_) => None,
        }
    }

    /// Whether this entry grants a connection to `host` on `port`.
    #[must_use]
    pub fn permits(&self, host: &Host, port: u16) -> bool {
        self.matches_host(host) && self.port().is_none_or(|own| own == port)
    }

    pub(crate) fn matches_host(&self, host: &Host) -> bool {
        match &self.0 {
            Rule::Any => true,
            Rule::Suffix(suffix) => host.name().is_some_and(|n| suffixes(n).any(|s| s == suffix)),
            Rule::Exact(own, _) => own == host,
        }
    }

    /// Every entry that grants strictly more. Two entries are always nested or disjoint, so
    /// looking these up in a set decides coverage without scanning it.
    pub(crate) fn wider(&self) -> Vec<Self> {
        let wildcard = |suffix: &str| Rule::Suffix(suffix.to_owned());
        let mut rules = Vec::new();
        match &self.0 {
            Rule::Any => return Vec::new(),
            Rule::Suffix(suffix) => rules.extend(suffixes(suffix).skip(1).map(wildcard)),
            Rule::Exact(host, port) => {
                rules.extend(port.map(|_| Rule::Exact(host.clone(), None)));
                rules.extend(host.name().into_iter().flat_map(suffixes).map(wildcard));
            }
        }
        rules.into_iter().chain([Rule::Any]).map(Self).collect()
    }
}

/// `a.b.c`, then `b.c`, then `c`.
fn suffixes(name: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(name), |name| name.split_once('.').map(|(_, rest)| rest))
}

impl FromStr for NetworkRule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let bad_host = |problem| Error::about(BAD_HOST, text, problem);
        if text == "*" {
            return Ok(Self(Rule::Any));
        }
        if text.contains('/') {
            return Err(bad_host("is a URL or a range; write host, host:port, *.suffix or *"));
        }
        if text.contains('*') {
            return match text.strip_prefix("*.").map(parse_host) {
                Some(Ok(Host(HostKind::Name(suffix)))) => Ok(Self(Rule::Suffix(suffix))),
                _ => Err(bad_host("is not a wildcard; write *.suffix or *, without a port")),
            };
        }
        let with_port =
            text.rsplit_once(':').filter(|(host, _)| host.ends_with(']') || !host.contains(':'));
        let Some((host, port)) = with_port else {
            return Ok(Self::exact(parse_host(text).map_err(bad_host)?, None));
        };
        let host = parse_host(host).map_err(bad_host)?;
        match port.parse::<u16>() {
            Ok(number) if !port.starts_with(['+', '0']) => Ok(Self::exact(host, Some(number))),
            _ => Err(Error::about(BAD_PORT, text, "needs a port from 1 to 65535")),
        }
    }
}

impl fmt::Display for NetworkRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Rule::Any => f.write_str("*"),
            Rule::Suffix(suffix) => write!(f, "*.{suffix}"),
            Rule::Exact(host, None) => write!(f, "{host}"),
            Rule::Exact(host, Some(port)) => write!(f, "{host}:{port}"),
        }
    }
}
