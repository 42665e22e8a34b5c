//! An in-memory queue of messages that counts its bytes.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};

use tokio::sync::Notify;

use crate::{Closed, End, Incoming, Message, lock};

#[derive(Default)]
pub(crate) struct Channel {
    state: Mutex<State>,
    queued: AtomicUsize,
    pub(crate) drained: Notify,
}

#[derive(Default)]
struct State {
    messages: VecDeque<Message>,
    end: Option<End>,
    receiver: Option<Waker>,
}

/// Counts the newline of stdio, so that even an empty message has weight.
fn weight(message: &Message) -> usize {
    message.bytes().len() + 1
}

fn wake_receiver(mut state: MutexGuard<'_, State>) {
    let receiver = state.receiver.take();
    drop(state);
    if let Some(receiver) = receiver {
        receiver.wake();
    }
}

impl Channel {
    pub(crate) fn push(&self, message: Message) -> Result<(), Closed> {
        let mut state = lock(&self.state);
        if state.end.is_some() {
            return Err(Closed);
        }
        self.queued.fetch_add(weight(&message), Ordering::SeqCst);
        state.messages.push_back(message);
        wake_receiver(state);
        Ok(())
    }

    pub(crate) fn poll_pop(&self, cx: &Context<'_>) -> Poll<Incoming> {
        let mut state = lock(&self.state);
        if let Some(message) = state.messages.pop_front() {
            self.queued.fetch_sub(weight(&message), Ordering::SeqCst);
            drop(state);
            self.drained.notify_waiters();
            return Poll::Ready(Incoming::Message(message));
        }
        if let Some(end) = &state.end {
            return Poll::Ready(Incoming::End(end.clone()));
        }
        state.messages.shrink_to(64);
        if !state.receiver.as_ref().is_some_and(|known| known.will_wake(cx.waker())) {
            state.receiver = Some(cx.waker().clone());
        }
        Poll::Pending
    }

    pub(crate) fn queued(&self) -> usize {
        self.queued.load(Ordering::SeqCst)
    }

    pub(crate) fn end(&self, end: End) {
        let mut state = lock(&self.state);
        state.end.get_or_insert(end);
        wake_receiver(state);
    }

    /// The receiver has gone: nobody may wait for it to make room.
    pub(crate) fn abandon(&self) {
        let mut state = lock(&self.state);
        *state = State { end: Some(End::Closed), ..State::default() };
        self.queued.store(0, Ordering::SeqCst);
        drop(state);
        self.drained.notify_waiters();
    }
}
