//! One host's conversation with an unmodified server, with the signed fields put in.

mod catalogue;
mod fetch;
mod gate;
mod host;
mod outbox;
mod server;
mod waiting;

use std::{
    borrow::Cow,
    collections::{BTreeMap, VecDeque},
    time::{Duration, SystemTime},
};

use toolbound_wire::{Era, Frame, Id, PageLimits, Parser, Subscriptions, compose};

use crate::{Notice, Source};
use catalogue::Catalogue;
use fetch::Fetch;
use outbox::{Batches, Outbox};
use waiting::Waiter;

/// What a [`Session`] wants done, in order. A message never holds a line break.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output<'a> {
    /// Send this to the host.
    ToHost(Cow<'a, [u8]>),
    /// Send this to the server.
    ToServer(Cow<'a, [u8]>),
    /// Tell the publisher.
    Notice(Notice),
}

/// Bounds on one session. Start from `Limits::default()`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// How messages are read, and so how deeply they may nest.
    pub parser: Parser,
    /// How much of a list is fetched.
    pub pages: PageLimits,
    /// Messages that wait on the server for something that the session must see: 1,024.
    pub waiting: usize,
    /// The bytes of those messages, and separately of a batch's answers: 64 MiB.
    pub waiting_bytes: usize,
    /// How long a listing vouches for calls under a bundle, since a server may change unannounced: 60 s.
    pub listing_age: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            parser: Parser::new(),
            pages: PageLimits::default(),
            waiting: 1024,
            waiting_bytes: 64 << 20,
            listing_age: Duration::from_secs(60),
        }
    }
}

/// A host's request whose response the session must see.
#[derive(Clone, Copy, Debug)]
enum Watched {
    /// `initialize` or `server/discover`.
    Introduction,
    Subscription,
}

/// The state machine behind `serve`, for every protocol revision. [`Source::session`] makes one.
#[derive(Debug)]
pub struct Session {
    source: Source,
    limits: Limits,
    /// The source's revision that the host has been told of.
    revision: u64,
    /// Whether calls are held to the listing, as they are under a bundle.
    gates_calls: bool,
    id_prefix: String,
    requests_sent: u64,
    /// On whose behalf the session makes requests of its own.
    era: Era,
    catalogue: Catalogue,
    fetches: BTreeMap<Id, Fetch>,
    waiters: VecDeque<Waiter>,
    watched: BTreeMap<Id, Watched>,
    subscriptions: Subscriptions,
    batches: Batches,
}

impl Session {
    pub(crate) fn new(
        source: Source,
        id_prefix: String,
        revision: u64,
        gates_calls: bool,
        limits: Limits,
    ) -> Self {
        Self {
            source,
            limits,
            revision,
            gates_calls,
            id_prefix,
            requests_sent: 0,
            era: Era::default(),
            catalogue: Catalogue::default(),
            fetches: BTreeMap::new(),
            waiters: VecDeque::new(),
            watched: BTreeMap::new(),
            subscriptions: Subscriptions::default(),
            batches: Batches::default(),
        }
    }

    /// Takes one line or HTTP body from the host. A batch goes on as single messages, and is answered as a batch.
    #[must_use]
    pub fn from_host<'a>(&mut self, bytes: &'a [u8], now: SystemTime) -> Vec<Output<'a>> {
        let mut out = Outbox::new(now);
        match Frame::parse(bytes, &self.limits.parser) {
            Ok(Frame::Single(message)) => self.host_message(message, bytes, &mut out),
            Ok(Frame::Batch(items)) => self.host_batch(&items, &mut out),
            Err(_) if bytes.trim_ascii().is_empty() => {}
            Err(invalid) => {
                let id = Id::recover(bytes, bytes);
                out.host(compose::failure(
                    id.as_ref(),
                    invalid.rpc_code(),
                    invalid.code(),
                    &invalid.to_string(),
                ));
            }
        }
        out.finish(&self.source)
    }

    /// Takes one message, or one batch, from the server.
    #[must_use]
    pub fn from_server<'a>(&mut self, bytes: &'a [u8], now: SystemTime) -> Vec<Output<'a>> {
        let mut out = Outbox::new(now);
        match Frame::parse(bytes, &self.limits.parser) {
            Ok(Frame::Single(message)) => self.server_message(message, bytes, &mut out),
            Ok(Frame::Batch(items)) => self.server_batch(&items, &mut out),
            Err(_) if bytes.trim_ascii().is_empty() => {}
            Err(invalid) => self.server_garbage(bytes, &invalid, &mut out),
        }
        out.finish(&self.source)
    }

    /// Announces each list if the source was [replaced](Source::replace), so that the host fetches the new manifest.
    #[must_use]
    pub fn poll(&mut self, now: SystemTime) -> Vec<Output<'static>> {
        let (revision, is_bundle) = self.source.revision();
        if std::mem::replace(&mut self.revision, revision) == revision {
            return Vec::new();
        }
        self.gates_calls = is_bundle;
        let mut out = Outbox::new(now);
        self.announce_everything(&mut out);
        out.finish(&self.source)
    }

    /// Whether a message is held back until the server answers. When the host's input ends, keep
    /// the server's open until this is false, or those messages are lost.
    pub fn is_waiting(&self) -> bool {
        !self.waiters.is_empty() || !self.fetches.is_empty()
    }

    fn is_own(&self, id: &Id) -> bool {
        id.as_json().strip_prefix('"').is_some_and(|text| text.starts_with(&self.id_prefix))
    }

    /// Whether one more message of this size may wait.
    fn has_room(&self, bytes: usize) -> bool {
        let held =
            self.waiters.iter().map(Waiter::bytes).chain(self.fetches.values().map(Fetch::bytes));
        self.waiters.len() + self.fetches.len() + self.watched.len() < self.limits.waiting
            && held.sum::<usize>() + bytes <= self.limits.waiting_bytes
    }

    /// Answers a host's request, alone or as part of its batch.
    fn reply<'a>(&mut self, id: &Id, response: impl outbox::Line<'a>, out: &mut Outbox<'a>) {
        self.batches.settle(id, Some(response.into_line()), self.limits.waiting_bytes, out);
    }
}
