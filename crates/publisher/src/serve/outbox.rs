use std::{borrow::Cow, time::SystemTime};

use toolbound_wire::one_line;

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

/// A message that was received or composed.
pub(super) trait Line<'a> {
    fn into_line(self) -> Cow<'a, [u8]>;
}

impl<'a> Line<'a> for Cow<'a, [u8]> {
    fn into_line(mut self) -> Self {
        if self.contains(&b'\r') || self.contains(&b'\n') {
            one_line(self.to_mut());
        }
        self
    }
}

impl<'a> Line<'a> for &'a [u8] {
    fn into_line(self) -> Cow<'a, [u8]> {
        Cow::Borrowed(self).into_line()
    }
}

impl<'a> Line<'a> for Vec<u8> {
    fn into_line(self) -> Cow<'a, [u8]> {
        Cow::<[u8]>::Owned(self).into_line()
    }
}

impl<'a> Line<'a> for String {
    fn into_line(self) -> Cow<'a, [u8]> {
        self.into_bytes().into_line()
    }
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

    pub(super) fn host(&mut self, message: impl Line<'a>) {
        self.messages.push(Output::ToHost(message.into_line()));
    }

    pub(super) fn server(&mut self, message: impl Line<'a>) {
        self.messages.push(Output::ToServer(message.into_line()));
    }

    /// Notices come first, so that a new signature can be stored before a client sees it.
    pub(super) fn finish(mut self, source: &Source) -> Vec<Output<'a>> {
        source.drop_repeats(&mut self.notices);
        self.messages.splice(..0, self.notices.into_iter().map(Output::Notice));
        self.messages
    }
}
