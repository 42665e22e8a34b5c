use std::collections::HashSet;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use super::trap::Trap;
use crate::sandbox::EventSink;
use crate::{Attempt, Event, Sandbox};

const ENFORCING_LIMIT: usize = 256;
const OBSERVING_LIMIT: usize = 65_536;

/// Delivers events one at a time, without repeats, and only so many in a window.
pub(super) struct Reporter {
    sink: EventSink,
    limit: usize,
    seen: Mutex<HashSet<Event>>,
    /// A flag rather than a call, so that a checkpoint never waits for the callback.
    pub(super) new_window: Arc<AtomicBool>,
}

impl Reporter {
    pub(super) fn new(sandbox: &Sandbox) -> Self {
        let default = if sandbox.observe_only { OBSERVING_LIMIT } else { ENFORCING_LIMIT };
        Self {
            sink: Arc::clone(&sandbox.on_event),
            limit: sandbox.max_events.unwrap_or(default),
            seen: Mutex::default(),
            new_window: Arc::default(),
        }
    }

    pub(super) fn report(&self, event: impl Into<Event>) {
        let mut event = event.into();
        // Held through the callback, so that a repeat also waits until the first is delivered.
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        if self.new_window.swap(false, Ordering::SeqCst) {
            seen.clear();
        }
        if seen.len() >= self.limit && !seen.contains(&event) {
            event = Attempt::Overflow.into();
        }
        if seen.insert(event.clone()) {
            (self.sink)(event);
        }
    }

    /// Reports a failure to read a call's arguments, if the process brought it about.
    pub(super) fn unreadable(&self, trap: &Trap, error: &io::Error) {
        if error.raw_os_error() == Some(libc::EPERM) && trap.is_waiting() {
            self.report(Attempt::Unreadable);
        }
    }
}
