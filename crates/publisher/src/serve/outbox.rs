use std::{borrow::Cow, time::SystemTime};

use toolbound_wire::{compose, one_line};

use crate::{Notice, Source};

/// What a [`Session`](crate::Session) wants done, in order. A message never holds a line break.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output<'a> {
    /// Send this to the host.
    ToHost(Cow<'a, [u8]>),
    /// Send this to the server.
    ToServer(Cow<'a, [u8]>),
    /// Tell the publisher.
    Notice(Notice),
}

fn as_line(mut message: Cow<'_, [u8]>) -> Cow<'_, [u8]> {
    if message.contains(&b'\r') || message.contains(&b'\n') {
        one_line(message.to_mut());
    }
    message
}

/// What one input has led to so far, and when it came.
pub(super) struct Outbox<'a> {
    pub(super) now: SystemTime,
    pub(super) notices: Vec<Notice>,
    messages: Vec<Output<'a>>,
}

impl<'a> Outbox<'a> {
    pub(super) fn new(now: SystemTime) -> Self {
        Self { now, notices: Vec::new(), messages: Vec::new() }
    }

    pub(super) fn host(&mut self, message: impl Into<Cow<'a, [u8]>>) {
        self.messages.push(Output::ToHost(as_line(message.into())));
    }

    pub(super) fn server(&mut self, message: impl Into<Cow<'a, [u8]>>) {
        self.messages.push(Output::ToServer(as_line(message.into())));
    }

    pub(super) fn notify_host(&mut self, method: &str, params: &str) {
        self.host(compose::notification(method, Some(params)).into_bytes());
    }

    /// Notices come first, so that a new signature can be stored before a client sees it.
    pub(super) fn finish(mut self, source: &Source) -> Vec<Output<'a>> {
        source.drop_repeats(&mut self.notices);
        self.messages.splice(..0, self.notices.into_iter().map(Output::Notice));
        self.messages
    }
}
