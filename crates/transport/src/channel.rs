//! An in-memory queue of messages that counts its bytes.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::Notify;

use crate::{Closed, End, Incoming, Message, lock, wait_for};

#[derive(Default)]
pub(crate) struct Channel {
    state: Mutex<State>,
    queued: AtomicUsize,
    filled: Notify,
    pub(crate) drained: Notify,
}

#[derive(Default)]
struct State {
    messages: VecDeque<Message>,
    end: Option<End>,
}

/// Counts the newline of stdio, so that even an empty message has weight.
fn weight(message: &Message) -> usize {
    message.bytes().len() + 1
}

impl Channel {
    pub(crate) fn push(&self, message: Message) -> Result<(), Closed> {
        let mut state = lock(&self.state);
        if state.end.is_some() {
            return Err(Closed);
        }
        self.queued.fetch_add(weight(&message), Ordering::SeqCst);
        state.messages.push_back(message);
        drop(state);
        self.filled.notify_waiters();
        Ok(())
    }

    pub(crate) async fn pop(&self) -> Incoming {
        wait_for(&self.filled, || self.try_pop()).await
    }

    fn try_pop(&self) -> Option<Incoming> {
        let mut state = lock(&self.state);
        let Some(message) = state.messages.pop_front() else {
            state.messages.shrink_to(64);
            return state.end.clone().map(Incoming::End);
        };
        self.queued.fetch_sub(weight(&message), Ordering::SeqCst);
        drop(state);
        self.drained.notify_waiters();
        Some(Incoming::Message(message))
    }

    pub(crate) fn queued(&self) -> usize {
        self.queued.load(Ordering::SeqCst)
    }

    pub(crate) fn end(&self, end: End) {
        lock(&self.state).end.get_or_insert(end);
        self.filled.notify_waiters();
    }

    /// The receiver has gone: nobody may wait for it to make room.
    pub(crate) fn abandon(&self) {
        let mut state = lock(&self.state);
        *state = State { messages: VecDeque::new(), end: Some(End::Closed) };
        self.queued.store(0, Ordering::SeqCst);
        drop(state);
        self.drained.notify_waiters();
    }
}
