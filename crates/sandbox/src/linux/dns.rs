//! The name server that a sandboxed program talks to. It asks upstream only about granted names,
//! answers with the real addresses, and remembers which name each address was given for.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::{fs, io};

use toolbound_sandbox_capabilities::Host;

use super::dns_query::DnsQuery;
use super::report::Reporter;
use crate::{Attempt, Event, Sandbox};

/// Resolved addresses remembered. Past it all must be looked up again.
const MAX_ADDRESSES: usize = 16_384;
const MAX_NAMES_FOR_AN_ADDRESS: usize = 64;

pub(super) struct NameServer {
    sandbox: Sandbox,
    reporter: Arc<Reporter>,
    /// The latest name comes last.
    answered: Mutex<HashMap<IpAddr, Vec<Host>>>,
    hosts_file: OnceLock<HashMap<IpAddr, Vec<Host>>>,
}

impl NameServer {
    pub(super) fn new(sandbox: &Sandbox, reporter: Arc<Reporter>) -> Self {
        let (answered, hosts_file) = Default::default();
        Self { sandbox: sandbox.clone(), reporter, answered, hosts_file }
    }

    /// The name to resolve, or `None` if the query is refused.
    pub(super) fn admit(&self, query: &DnsQuery) -> Option<Host> {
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
    pub(super) fn resolve(&self, query: &DnsQuery, host: &Host) -> Vec<u8> {
        if !query.asks_for_addresses() {
            return query.answer(&[]);
        }
        let found = match (self.sandbox.resolver)(&host.to_string()) {
            Ok(found) => found,
            Err(error) if error.kind() == io::ErrorKind::TimedOut => return query.failure(),
            Err(_) => return query.refusal(),
        };
        let addresses = query.wanted(found);
        let mut answered = self.answered.lock().unwrap_or_else(PoisonError::into_inner);
        if answered.len() >= MAX_ADDRESSES {
            answered.clear();
        }
        for address in &addresses {
            let names = answered.entry(*address).or_default();
            names.retain(|name| name != host);
            names.drain(..names.len().saturating_sub(MAX_NAMES_FOR_AN_ADDRESS - 1));
            names.push(host.clone());
        }
        query.answer(&addresses)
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
