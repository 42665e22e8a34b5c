//! Just enough HTTP/1.1 for a load and a backend that cost less than what they measure.

pub(crate) mod backend;
pub(crate) mod issuer;
pub(crate) mod load;

use std::io::{ErrorKind, Read};

use anyhow::Result;
use httparse::Header;

fn header<'a>(headers: &[Header<'a>], name: &str) -> Option<&'a str> {
    let found = headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?;
    str::from_utf8(found.value).ok()
}

fn content_length(headers: &[Header<'_>]) -> Result<usize> {
    Ok(header(headers, "content-length").unwrap_or("0").parse()?)
}

/// Appends what has arrived, and says whether the peer is still there.
fn read_ready(stream: &mut impl Read, scratch: &mut [u8], into: &mut Vec<u8>) -> Result<bool> {
    loop {
        match stream.read(scratch) {
            Ok(0) => return Ok(false),
            Ok(read) => {
                into.extend(&scratch[..read]);
                if read < scratch.len() {
                    return Ok(true);
                }
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(true),
            Err(error) if error.kind() == ErrorKind::ConnectionReset => return Ok(false),
            Err(error) => return Err(error.into()),
        }
    }
}
