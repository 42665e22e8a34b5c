use std::{borrow::Cow, collections::BTreeSet, time::SystemTime};

use toolbound_wire::{Id, one_line};

use crate::{Notice, Output, Source};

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

/// The host's batches that are not yet fully answered.
#[derive(Debug, Default)]
pub(super) struct Batches(Vec<Batch>);

#[derive(Debug)]
struct Batch {
    unanswered: BTreeSet<Id>,
    /// Each answer so far, after a comma.
    answers: Vec<u8>,
}

impl Batches {
    pub(super) fn unanswered(&self) -> usize {
        self.0.iter().map(|batch| batch.unanswered.len()).sum()
    }

    /// Starts collecting the answers to these requests, after the `errors` for unreadable elements.
    pub(super) fn open(
        &mut self,
        unanswered: BTreeSet<Id>,
        errors: &[String],
        out: &mut Outbox<'_>,
    ) {
        let answers =
            errors.iter().flat_map(|error| [b",", error.as_bytes()]).flatten().copied().collect();
        let mut batch = Batch { unanswered, answers };
        if batch.unanswered.is_empty() { batch.flush(out) } else { self.0.push(batch) }
    }

    /// Delivers the answer to a request, or with `None` notes that it was cancelled.
    pub(super) fn settle<'a>(
        &mut self,
        id: &Id,
        answer: Option<Cow<'a, [u8]>>,
        max_bytes: usize,
        out: &mut Outbox<'a>,
    ) {
        let held: usize = self.0.iter().map(|batch| batch.answers.len()).sum();
        let Some(batch) = self.0.iter_mut().find(|batch| batch.unanswered.contains(id)) else {
            return answer.into_iter().for_each(|answer| out.host(answer));
        };
        batch.unanswered.remove(id);
        if let Some(answer) = &answer {
            batch.answers.push(b',');
            batch.answers.extend_from_slice(answer);
        }
        // Past the limit a batch is answered in parts, which loses nothing.
        if batch.unanswered.is_empty() || held + answer.map_or(0, |answer| answer.len()) > max_bytes
        {
            batch.flush(out);
        }
        self.0.retain(|batch| !batch.unanswered.is_empty());
    }
}

impl Batch {
    fn flush(&mut self, out: &mut Outbox<'_>) {
        let mut array = std::mem::take(&mut self.answers);
        if let Some(comma) = array.first_mut() {
            *comma = b'[';
            array.push(b']');
            out.host(array);
        }
    }
}
