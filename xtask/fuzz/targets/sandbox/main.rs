//! What a confined server hands its supervisor, the arguments that can excuse it, and the
//! system's texts that the baseline is made from.
//!
//! Fields: a DNS packet, a socket address, a `#!` line, a table from `/proc`, a line of ssh's
//! settings or a variable; a call's arguments, or a path.
#![no_main]

mod baseline;

// The decoders are private to their crate, so their source is compiled in here.
#[allow(dead_code, reason = "the rest reads the system's own files")]
#[path = "../../../../crates/sandbox/src/linux/baseline/aliases.rs"]
mod aliases;
#[path = "../../../../crates/sandbox/src/linux/dns_query.rs"]
mod dns_query;
#[allow(dead_code, reason = "the rest reads the system's own files")]
#[path = "../../../../crates/sandbox/src/linux/baseline/listing.rs"]
mod listing;
#[path = "../../../../crates/sandbox/src/linux/shebang.rs"]
mod shebang;
#[path = "../../../../crates/sandbox/src/linux/socket_address.rs"]
mod socket_address;
#[allow(dead_code, reason = "the rest reads the system's own files")]
#[path = "../../../../crates/sandbox/src/linux/baseline/ssh.rs"]
mod ssh;
#[path = "../../../../crates/transport/src/http/listener/tcp_table.rs"]
mod tcp_table;

use std::ffi::OsStr;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::ffi::OsStrExt;

use serde_json::{Value, json};
use toolbound_fuzz::{fields, reached, text};
use toolbound_sandbox::{Attempt, Event};
use toolbound_sandbox_capabilities::{Access, Host};

use self::dns_query::DnsQuery;
use self::socket_address::{Address, Destination};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [first, arguments] = fields(input);
    question(first);
    address(first);
    let (interpreter, options) = shebang::split(text(first));
    assert!(options.iter().chain([&interpreter]).all(|word| text(first).contains(word)));
    sockets(first);
    baseline::includes(text(first));
    baseline::mounts(first, text(arguments).as_ref());
    if text(arguments).starts_with('/') {
        baseline::list(text(first), text(arguments).as_ref());
    }
    excuse(first, &serde_json::from_slice(arguments).unwrap_or_else(|_| text(arguments).into()));
});

fn question(packet: &[u8]) {
    let Some(query) = DnsQuery::parse(packet) else { return };
    let found = ["192.0.2.1", "2001:db8::1", "::ffff:192.0.2.2"].map(|it| it.parse().unwrap());
    let found =
        if query.asks_for_addresses() { query.wanted(found.repeat(20)) } else { Vec::new() };
    for answer in [query.answer(&found), query.refusal(), query.failure()] {
        assert!(answer.len() <= 512, "an answer fits one datagram");
        assert_eq!(answer[..2], packet[..2], "it has the question's id");
        assert_eq!(DnsQuery::parse(&answer).expect("it repeats the question").name, query.name);
    }
}

/// The supervisor judges its reading of the bytes, and the kernel then connects to its own.
fn address(bytes: &[u8]) {
    let address = Address(bytes.to_vec());
    let port = || u16::from_be_bytes([bytes[2], bytes[3]]);
    let ip = match address.family() {
        libc::AF_INET => bytes.get(4..8).map(|ip| IpAddr::from(<[u8; 4]>::try_from(ip).unwrap())),
        libc::AF_INET6 => bytes.get(8..24).map(|ip| <[u8; 16]>::try_from(ip).unwrap().into()),
        _ => None,
    };
    match address.destination() {
        Destination::Internet(to) => {
            assert_eq!(Some(to), ip.map(|ip| SocketAddr::new(ip.to_canonical(), port())));
        }
        Destination::Unix(path) => {
            let path = path.as_os_str().as_bytes();
            assert_eq!(address.family(), libc::AF_UNIX);
            assert!(!address.is_abstract() || path.starts_with(b"@"));
            assert!(bytes[2..].starts_with(path) || bytes[2..] == [&[0], &path[1..]].concat());
        }
        Destination::Other => assert!(ip.is_none() && address.family() != libc::AF_UNIX),
    }
}

/// Only a row with both ends of a connection can say whose it is.
fn sockets(table: &[u8]) {
    let ends = ["127.0.0.1:4660", "127.0.0.1:80"].map(|end| end.parse().unwrap());
    let Ok(Some(user)) = tcp_table::owner_in(table, ends) else { return };
    reached!("a connection's owner");
    let names_it = |row: &str| {
        let row = Vec::from_iter(row.split_whitespace());
        row.len() > 9
            && row[1].ends_with(":1234")
            && row[2].ends_with(":0050")
            && row[7].parse() == Ok(user)
    };
    assert!(String::from_utf8_lossy(table).lines().any(names_it));
}

fn excuse(subject: &[u8], arguments: &Value) {
    let mut attempts = vec![Attempt::UnixSocket(OsStr::from_bytes(subject).into())];
    attempts.push(Attempt::Access(Access::write(text(subject))));
    if let Ok(host) = text(subject).parse::<Host>() {
        assert!(Event::from(Attempt::Lookup(host.clone())).is_named_by(&text(subject).into()));
        attempts.push(Attempt::Access(Access::connect(host, 443)));
    }
    for event in attempts.into_iter().map(Event::from) {
        assert!(!event.to_string().contains(char::is_control), "an event is one inert line");
        assert!(!event.is_named_by(&json!({ "empty": "", "count": 1 })));
        assert_eq!(event.is_named_by(arguments), event.is_named_by(&json!([{ "a": arguments }])));
    }
}
