//! Writes lines straight to a descriptor, and queues only what it will not take.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use tokio::io::Interest;
use tokio::runtime::Handle;
use tokio::sync::Notify;

use super::Fd;
use crate::message::blank_line_breaks;
use crate::{Closed, lock};

/// How many queued lines go into one system call.
const BATCH: usize = 64;

pub(crate) struct LineWriter {
    state: Mutex<State>,
    queued: AtomicUsize,
    runtime: Handle,
    pub(crate) drained: Notify,
}

struct State {
    /// `None` once closed. The draining task holds a reference of its own until it is done.
    fd: Option<Arc<Fd>>,
    /// Lines without their newlines. A task is draining exactly when this is not empty.
    lines: VecDeque<Vec<u8>>,
    /// How much of the first line has been written.
    written: usize,
}

impl LineWriter {
    pub(crate) fn new(fd: Fd) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            state: Mutex::new(State { fd: Some(Arc::new(fd)), lines: VecDeque::new(), written: 0 }),
            queued: AtomicUsize::new(0),
            runtime: Handle::try_current().map_err(io::Error::other)?,
            drained: Notify::new(),
        }))
    }

    pub(crate) fn send(self: &Arc<Self>, mut line: Vec<u8>) -> Result<(), Closed> {
        blank_line_breaks(&mut line);
        let mut state = lock(&self.state);
        let fd = state.fd.as_ref().ok_or(Closed)?;
        let mut unwritten = line.len() + 1;
        if state.lines.is_empty() {
            let written = match fd.write(&[IoSlice::new(&line), IoSlice::new(b"\n")]) {
                Ok(written) if written == unwritten => return Ok(()),
                Ok(written) => written,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => 0,
                Err(_) => {
                    state.fd = None;
                    return Err(Closed);
                }
            };
            self.runtime.spawn(self.clone().drain(fd.clone()));
            state.written = written;
            unwritten -= written;
        }
        state.lines.push_back(line);
        self.queued.fetch_add(unwritten, Ordering::SeqCst);
        Ok(())
    }

    pub(crate) fn queued(&self) -> usize {
        self.queued.load(Ordering::SeqCst)
    }

    pub(crate) fn close(&self) {
        lock(&self.state).fd = None;
    }

    async fn drain(self: Arc<Self>, fd: Arc<Fd>) {
        fd.enlarge();
        if self.write_all(fd).await.is_err() {
            let mut state = lock(&self.state);
            *state = State { fd: None, lines: VecDeque::new(), written: 0 };
            self.queued.store(0, Ordering::SeqCst);
        }
        self.drained.notify_waiters();
    }

    async fn write_all(&self, fd: Arc<Fd>) -> io::Result<()> {
        // Registered only while there is a queue, or each read by the peer would wake the runtime.
        let fd = fd.register(Interest::WRITABLE)?;
        loop {
            let mut ready = fd.writable().await?;
            let mut state = lock(&self.state);
            let Ok(written) = ready.try_io(|fd| state.write_some(fd.get_ref())) else { continue };
            self.queued.fetch_sub(written?, Ordering::SeqCst);
            if state.lines.is_empty() {
                state.lines.shrink_to(BATCH);
                // Deregister under the lock: the next task to drain registers the same descriptor.
                drop(fd);
                return Ok(());
            }
            drop(state);
            self.drained.notify_waiters();
        }
    }
}

impl State {
    fn write_some(&mut self, fd: &Fd) -> io::Result<usize> {
        let lines = self.lines.iter().take(BATCH);
        let mut parts: Vec<_> =
            lines.flat_map(|line| [IoSlice::new(line), IoSlice::new(b"\n")]).collect();
        let mut parts = parts.as_mut_slice();
        IoSlice::advance_slices(&mut parts, self.written);
        let written = fd.write(parts)?;
        if written == 0 {
            return Err(io::ErrorKind::WriteZero.into());
        }
        self.written += written;
        while let Some(line) = self.lines.pop_front_if(|line| line.len() < self.written) {
            self.written -= line.len() + 1;
        }
        Ok(written)
    }
}
