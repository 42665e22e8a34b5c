//! A DNS question from a sandboxed program, and the packets that answer it.

use std::net::IpAddr;

const HEADER_BYTES: usize = 12;
const MAX_LABEL_BYTES: u8 = 63;
/// With its length bytes.
const MAX_NAME_BYTES: usize = 255;
const TYPE_A: u16 = 1;
const TYPE_AAAA: u16 = 28;
const SERVER_FAILURE: u8 = 2;
const NO_SUCH_NAME: u8 = 3;
const TIME_TO_LIVE: u8 = 30;
/// With the longest name, this many IPv6 records still fit in 512 bytes.
const MAX_RECORDS: usize = 8;

pub(super) struct DnsQuery {
    /// The header and the question, which the answer repeats.
    prefix: Vec<u8>,
    pub(super) name: String,
    kind: u16,
}

impl DnsQuery {
    pub(super) fn parse(packet: &[u8]) -> Option<Self> {
        let question = packet.get(HEADER_BYTES..)?;
        let (mut rest, mut labels) = (question, Vec::new());
        loop {
            let (length, after) = rest.split_first().filter(|(it, _)| **it <= MAX_LABEL_BYTES)?;
            let (label, after) = after.split_at_checked(usize::from(*length))?;
            rest = after;
            if question.len() - rest.len() > MAX_NAME_BYTES {
                return None;
            }
            if label.is_empty() {
                break;
            }
            labels.push(String::from_utf8_lossy(label));
        }
        let ([high, low, _, _], rest) = rest.split_first_chunk()?;
        let prefix = packet.get(..packet.len() - rest.len())?.to_vec();
        Some(Self { prefix, name: labels.join("."), kind: u16::from_be_bytes([*high, *low]) })
    }

    pub(super) fn asks_for_addresses(&self) -> bool {
        [TYPE_A, TYPE_AAAA].contains(&self.kind)
    }

    /// Those of `found` that are of the family asked for, as many as an answer holds.
    pub(super) fn wanted(&self, found: Vec<IpAddr>) -> Vec<IpAddr> {
        let found = found.into_iter().map(|address| address.to_canonical());
        let wanted = found.filter(|address| address.is_ipv4() == (self.kind == TYPE_A));
        wanted.take(MAX_RECORDS).collect()
    }

    pub(super) fn answer(&self, addresses: &[IpAddr]) -> Vec<u8> {
        self.response(0, addresses)
    }

    pub(super) fn refusal(&self) -> Vec<u8> {
        self.response(NO_SUCH_NAME, &[])
    }

    pub(super) fn failure(&self) -> Vec<u8> {
        self.response(SERVER_FAILURE, &[])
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_name_is_answered_in_one_datagram_and_a_longer_one_is_not_read() {
        let query = |last: u8| {
            let label = |length: u8| [vec![length], vec![b'a'; length.into()]].concat();
            let name = [63, 63, 63, last, 0].map(label).concat();
            DnsQuery::parse(&[vec![0; HEADER_BYTES], name, vec![0, 28, 0, 1]].concat())
        };
        let longest = query(61).unwrap();
        let addresses = longest.wanted(vec!["2001:db8::1".parse().unwrap(); 100]);
        assert_eq!(longest.answer(&addresses).len(), 12 + 255 + 4 + 8 * 28);
        assert!(query(62).is_none());
    }
}
