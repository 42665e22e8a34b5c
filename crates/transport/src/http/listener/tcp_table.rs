//! Linux's table of TCP sockets, as `/proc/net/tcp` and `/proc/net/tcp6` give it.

use std::io::{self, BufRead};
use std::net::{IpAddr, SocketAddr};

/// Established, or done sending. One that is still connecting cannot be what was accepted.
pub(super) const CONNECTED: [u8; 3] = [1, 4, 5];

pub(super) fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    }
}

/// The user whose open socket leads from the first end to the second.
pub(super) fn owner_in(table: impl BufRead, ends: [SocketAddr; 2]) -> io::Result<Option<u32>> {
    let [local, remote] = ends.map(|end| {
        let octets = octets(end.ip());
        let words = octets.as_chunks().0.iter().map(|it| u32::from_ne_bytes(*it));
        let words: String = words.map(|word| format!("{word:08X}")).collect();
        format!("{words}:{:04X}", end.port())
    });
    for line in table.lines() {
        if let [_, from, to, state, _, _, _, user, _, inode, ..] =
            Vec::from_iter(line?.split_whitespace())[..]
            && (from, to) == (&local, &remote)
            && u8::from_str_radix(state, 16).is_ok_and(|state| CONNECTED.contains(&state))
            && inode != "0"
        {
            return Ok(user.parse().ok());
        }
    }
    Ok(None)
}
