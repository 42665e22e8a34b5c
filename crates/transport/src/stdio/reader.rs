//! Splits a descriptor's bytes into lines, in bounded memory.

#[cfg(unix)]
use std::sync::Arc;
use std::{io, mem};

#[cfg(unix)]
use tokio::io::{Interest, unix::AsyncFd};

use super::Fd;
use crate::{End, Incoming, Oversized};

/// The buffer's resting size. A line longer than this leaves with the buffer instead of a copy.
const BUFFER: usize = 64 << 10;

pub(crate) struct LineReader {
    #[cfg(unix)]
    fd: AsyncFd<Arc<Fd>>,
    #[cfg(windows)]
    fd: super::windows::Chunks,
    limit: usize,
    buffer: Vec<u8>,
    /// Where the current line starts.
    start: usize,
    /// There is no newline between `start` and here.
    scanned: usize,
    discarding: Option<Oversized>,
    enlarged: bool,
    end: Option<End>,
}

impl LineReader {
    pub(crate) fn new(fd: Fd, limit: usize) -> io::Result<Self> {
        Ok(Self {
            #[cfg(windows)]
            fd: super::windows::Chunks::new(fd)?,
            #[cfg(unix)]
            fd: Arc::new(fd).register(Interest::READABLE)?,
            limit,
            buffer: Vec::with_capacity(BUFFER),
            start: 0,
            scanned: 0,
            discarding: None,
            enlarged: false,
            end: None,
        })
    }

    pub(crate) async fn next(&mut self) -> Incoming {
        loop {
            if let Some(incoming) = self.buffered_line() {
                return incoming;
            }
            if let Some(end) = &self.end {
                return Incoming::End(end.clone());
            }
            self.make_room();
            match self.fill().await {
                Ok(0) => {
                    // The last line may lack its newline.
                    self.buffer.push(b'\n');
                    self.end = Some(End::Closed);
                }
                Ok(_) => {}
                Err(error) => self.end = Some(End::Failed(error.to_string())),
            }
        }
    }

    fn buffered_line(&mut self) -> Option<Incoming> {
        loop {
            let Some(offset) = memchr::memchr(b'\n', self.buffer.get(self.scanned..)?) else {
                self.scanned = self.buffer.len();
                return None;
            };
            let (start, newline) = (self.start, self.scanned + offset);
            (self.start, self.scanned) = (newline + 1, newline + 1);
            let line = self.buffer.get(start..newline)?;
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            if self.discarding.is_some() || line.len() > self.limit {
                let mut oversized = self.discarding.take().unwrap_or_default();
                oversized.absorb(line);
                return Some(Incoming::Oversized(oversized));
            }
            if line.trim_ascii_start().is_empty() {
                continue;
            }
            if start > 0 || line.len() < BUFFER {
                return Some(Incoming::Message(line.to_vec().into()));
            }
            let length = line.len();
            let mut rest = Vec::with_capacity(BUFFER);
            rest.extend_from_slice(self.buffer.get(newline + 1..)?);
            let mut line = mem::replace(&mut self.buffer, rest);
            line.truncate(length);
            (self.start, self.scanned) = (0, 0);
            return Some(Incoming::Message(line.into()));
        }
    }

    /// Leaves only the unfinished line in the buffer, with space after it.
    fn make_room(&mut self) {
        self.buffer.drain(..mem::take(&mut self.start));
        // One more than the limit, for the CR of a CRLF.
        if self.discarding.is_some() || self.buffer.len() > self.limit.saturating_add(1) {
            self.discarding.get_or_insert_default().absorb(&self.buffer);
            self.buffer.clear();
        }
        let length = self.buffer.len();
        self.scanned = length;
        if length == 0 {
            self.buffer.shrink_to(BUFFER);
        } else if self.buffer.capacity() - length < BUFFER / 4 {
            if !mem::replace(&mut self.enlarged, true) {
                #[cfg(unix)]
                self.fd.get_ref().enlarge();
            }
            // Untouched pages cost nothing, so grow fast, but never far past the limit.
            let allowed = self.limit.saturating_sub(length).saturating_add(BUFFER);
            self.buffer.reserve_exact(length.saturating_mul(3).min(allowed));
        }
    }

    #[cfg(windows)]
    async fn fill(&mut self) -> io::Result<usize> {
        self.fd.read(&mut self.buffer).await
    }

    #[cfg(unix)]
    async fn fill(&mut self) -> io::Result<usize> {
        loop {
            let mut ready = self.fd.readable().await?;
            let space = self.buffer.capacity() - self.buffer.len();
            match ready.get_inner().read(&mut self.buffer) {
                Ok(read) => {
                    // A short read emptied the descriptor: spare the call that would say so.
                    if read < space {
                        ready.clear_ready();
                    }
                    return Ok(read);
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => ready.clear_ready(),
                Err(error) => return Err(error),
            }
        }
    }
}
