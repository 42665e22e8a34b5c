//! Lines on Windows, where no runtime can wait for an inherited pipe. Each handle has a thread.

use std::fs::File;
use std::io::{self, Read as _, Write as _};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use tokio::sync::Notify;
use toolbound_os::{Handle, duplicate};

use crate::message::blank_line_breaks;
use crate::{Closed, lock};

const CHUNK: usize = 64 << 10;

pub(crate) struct Fd(File);

impl Fd {
    pub(crate) fn stdin() -> io::Result<Self> {
        duplicate(io::stdin()).map(Self)
    }

    pub(crate) fn stdout() -> io::Result<Self> {
        duplicate(io::stdout()).map(Self)
    }

    pub(crate) fn reader(handle: Handle) -> io::Result<Self> {
        Ok(Self(handle.into()))
    }

    pub(crate) fn writer(handle: Handle) -> io::Result<Self> {
        Ok(Self(handle.into()))
    }
}

/// What a handle gives, read at most two chunks ahead.
pub(super) struct Chunks(tokio::sync::mpsc::Receiver<io::Result<Vec<u8>>>);

impl Chunks {
    pub(super) fn new(Fd(mut file): Fd) -> io::Result<Self> {
        let (feed, chunks) = tokio::sync::mpsc::channel(1);
        thread::Builder::new().name("link-input".into()).spawn(move || {
            let mut buffer = vec![0; CHUNK];
            loop {
                let chunk = match file.read(&mut buffer) {
                    Ok(0) => return,
                    read => read.map(|length| buffer.get(..length).unwrap_or_default().to_vec()),
                };
                if feed.blocking_send(chunk).is_err() {
                    return;
                }
            }
        })?;
        Ok(Self(chunks))
    }

    /// Appends to `buffer`. Cancel-safe.
    pub(super) async fn read(&mut self, buffer: &mut Vec<u8>) -> io::Result<usize> {
        let chunk = self.0.recv().await.transpose()?.unwrap_or_default();
        buffer.extend_from_slice(&chunk);
        Ok(chunk.len())
    }
}

pub(crate) struct LineWriter {
    /// `None` once closed. The thread then writes what is left, and closes the handle.
    lines: Mutex<Option<mpsc::Sender<Vec<u8>>>>,
    queued: AtomicUsize,
    pub(crate) drained: Notify,
}

impl LineWriter {
    pub(crate) fn new(Fd(file): Fd) -> io::Result<Arc<Self>> {
        let (lines, queue) = mpsc::channel();
        let lines = Mutex::new(Some(lines));
        let writer = Arc::new(Self { lines, queued: AtomicUsize::new(0), drained: Notify::new() });
        let shared = Arc::clone(&writer);
        thread::Builder::new()
            .name("link-output".into())
            .spawn(move || shared.drain(file, &queue))?;
        Ok(writer)
    }

    pub(crate) fn send(&self, mut line: Vec<u8>) -> Result<(), Closed> {
        blank_line_breaks(&mut line);
        line.push(b'\n');
        let lines = lock(&self.lines);
        let lines = lines.as_ref().ok_or(Closed)?;
        self.queued.fetch_add(line.len(), Ordering::SeqCst);
        lines.send(line).map_err(|_| Closed)
    }

    pub(crate) fn queued(&self) -> usize {
        self.queued.load(Ordering::SeqCst)
    }

    pub(crate) fn close(&self) {
        *lock(&self.lines) = None;
    }

    fn drain(&self, mut file: File, queue: &mpsc::Receiver<Vec<u8>>) {
        let _the_peer_has_gone = queue.iter().try_for_each(|line| {
            line.chunks(CHUNK).try_for_each(|chunk| {
                file.write_all(chunk)?;
                self.queued.fetch_sub(chunk.len(), Ordering::SeqCst);
                self.drained.notify_waiters();
                io::Result::Ok(())
            })
        });
        self.close();
        self.queued.store(0, Ordering::SeqCst);
        self.drained.notify_waiters();
    }
}
