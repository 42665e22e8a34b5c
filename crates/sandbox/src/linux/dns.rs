//! The name server that a sandboxed program talks to. It asks upstream only about granted names,
//! answers with the real addresses, and remembers which name each address was given for.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::{fs, io};

use toolbound_sandbox_capabilities::Host;

use super::report::Reporter;
use crate::{Attempt, Event, Sandbox};

const HEADER_BYTES: usize = 12;
const TYPE_A: u16 = 1;
const TYPE_AAAA: u16 = 28;
const SERVER_FAILURE: u8 = 2;
const NO_SUCH_NAME: u8 = 3;
const TIME_TO_LIVE: u8 = 30;
/// With the longest name, this many IPv6 records still fit in 512 bytes.
const MAX_RECORDS: usize = 8;
const MAX_NAMES_FOR_AN_ADDRESS: usize = 64;

pub(super) struct Query {
    /// The header and the question, which the answer repeats.
    prefix: Vec<u8>,
    name: String,
    kind: u16,
}

impl Query {
    pub(super) fn parse(packet: &[u8]) -> Option<Self> {
        let mut rest = packet.get(HEADER_BYTES..)?;
        let mut labels = Vec::new();
        loop {
            let (length, after) = rest.split_first().filter(|(length, _)| **length < 64)?;
            let (label, after) = after.split_at_checked(usize::from(*length))?;
            rest = after;
            if label.is_empty() {
                break;
            }
            labels.push(String::from_utf8_lossy(label));
        }
        let ([high, low, _, _], rest) = rest.split_first_chunk()?;
        let prefix = packet.get(..packet.len() - rest.len())?.to_vec();
        Some(Self { prefix, name: labels.join("."), kind: u16::from_be_bytes([*high, *low]) })
    }

    pub(super) fn refusal(&self) -> Vec<u8> {
        self.response(NO_SUCH_NAME, &[])
    }

    fn response(&self, code: u8, addresses: &[IpAddr]) -> Vec<u8> {
        let mut packet: Vec<u8> = self.prefix.iter().take(2).copied().collect();
        packet.extend([0x81, 0x80 | code, 0, 1, 0, addresses.len() as u8, 0, 0, 0, 0]);
        packet.extend(self.prefix.iter().skip(HEADER_BYTES));
        for address in addresses {
            let bytes = match address {
                IpAddr::V4(address) => address.octets().to_vec(),
                IpAddr::V6(address) => address.octets().to_vec(),
            };
            // A pointer to the question's name, the type, the class, the lifetime and the length.
            packet.extend([0xc0, HEADER_BYTES as u8, 0, self.kind as u8, 0, 1]);
            packet.extend([0, 0, 0, TIME_TO_LIVE, 0, bytes.len() as u8]);
            packet.extend(bytes);
        }
        packet
    }
}

pub(super) struct Names {
    sandbox: Sandbox,
    reporter: Arc<Reporter>,
    /// The latest name comes last.
    answered: Mutex<HashMap<IpAddr, Vec<Host>>>,
    hosts_file: OnceLock<HashMap<IpAddr, Vec<Host>>>,
}

impl Names {
    pub(super) fn new(sandbox: &Sandbox, reporter: Arc<Reporter>) -> Self {
        let (answered, hosts_file) = Default::default();
        Self { sandbox: sandbox.clone(), reporter, answered, hosts_file }
    }

    /// The name to resolve, or `None` if the query is refused.
    pub(super) fn admit(&self, query: &Query) -> Option<Host> {
        let host = query.name.parse::<Host>().ok().filter(|host| host.name().is_some())?;
        if self.sandbox.block.permits_lookup(&host) {
            return Some(host);
        }
        // Libraries look up addresses in reverse, and the machine's own name, unasked.
        let own_name = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        if query.name.ends_with(".arpa") || query.name.eq_ignore_ascii_case(own_name.trim()) {
            return None;
        }
        let allowed = self.sandbox.observe_only;
        self.reporter.report(Event { allowed, ..Attempt::Lookup(host.clone()).into() });
        allowed.then_some(host)
    }

    /// Blocks on the upstream resolver.
    pub(super) fn resolve(&self, query: &Query, host: &Host) -> Vec<u8> {
        if ![TYPE_A, TYPE_AAAA].contains(&query.kind) {
            return query.response(0, &[]);
        }
        let found = match (self.sandbox.resolver)(&host.to_string()) {
            Ok(found) => found,
            Err(error) if error.kind() == io::ErrorKind::TimedOut => {
                return query.response(SERVER_FAILURE, &[]);
            }
            Err(_) => return query.refusal(),
        };
        let found = found.into_iter().map(|address| address.to_canonical());
        let wanted = found.filter(|address| address.is_ipv4() == (query.kind == TYPE_A));
        let addresses: Vec<IpAddr> = wanted.take(MAX_RECORDS).collect();
        let mut answered = self.answered.lock().unwrap_or_else(PoisonError::into_inner);
        if answered.len() >= self.sandbox.limits.resolved_addresses {
            answered.clear();
        }
        for address in &addresses {
            let names = answered.entry(*address).or_default();
            names.retain(|name| name != host);
            names.drain(..names.len().saturating_sub(MAX_NAMES_FOR_AN_ADDRESS - 1));
            names.push(host.clone());
        }
        query.response(0, &addresses)
    }

    /// The names that this name server gave `address` for, the latest first.
    pub(super) fn answered_for(&self, address: IpAddr) -> Vec<Host> {
        let answered = self.answered.lock().unwrap_or_else(PoisonError::into_inner);
        answered.get(&address).into_iter().flatten().rev().cloned().collect()
    }

    /// The names that a program finds for `address` without asking.
    pub(super) fn listed_for(&self, address: IpAddr) -> Vec<Host> {
        let table = self.hosts_file.get_or_init(|| {
            let mut table = HashMap::<IpAddr, Vec<Host>>::new();
            let text = fs::read_to_string("/etc/hosts").unwrap_or_default();
            for line in text.lines().chain(["127.0.0.1 localhost", "::1 localhost"]) {
                let mut fields = line.split('#').next().unwrap_or_default().split_whitespace();
                if let Some(Ok(address)) = fields.next().map(str::parse) {
                    table.entry(address).or_default().extend(fields.flat_map(str::parse));
                }
            }
            table
        });
        table.get(&address).cloned().unwrap_or_default()
    }
}

/// Whether a resolver inside the sandbox would send its queries to `address`.
pub(super) fn is_name_server(address: IpAddr) -> bool {
    let config = fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
    let servers = config.lines().filter_map(|line| line.strip_prefix("nameserver"));
    let mut servers = servers.filter_map(|server| server.trim().split('%').next()?.parse().ok());
    address == Ipv4Addr::LOCALHOST || servers.any(|server: IpAddr| server == address)
}
