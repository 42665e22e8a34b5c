//! What a session has under way: messages that it holds, and why it lists.

use toolbound_declarations::Kind;
use toolbound_wire::{Id, Weighed};

use super::gate::Target;

#[derive(Debug)]
pub(super) enum Deferred {
    Call { id: Option<Id>, target: Target, message: Vec<u8> },
    Manifest { id: Id, stateless: bool },
    Announcement { method: &'static str, params: String },
}

#[derive(Debug)]
pub(super) struct Waiter {
    pub(super) held: Deferred,
    pub(super) needs: Vec<Kind>,
    /// The error object of the first of its lists that failed.
    pub(super) failure: Option<String>,
}

impl Weighed for Waiter {
    fn bytes(&self) -> usize {
        match &self.held {
            Deferred::Call { message, .. } => message.len(),
            Deferred::Announcement { params, .. } => params.len(),
            Deferred::Manifest { .. } => 0,
        }
    }
}

/// What a list, or for instructions a `server/discover`, is being fetched for.
#[derive(Debug)]
pub(super) struct Refresh {
    pub(super) kind: Kind,
    /// The host's request that it answers. `None` if it is for the messages that are held.
    pub(super) host: Option<Id>,
    pub(super) params: String,
    pub(super) outdated: bool,
    pub(super) restarts: u8,
}

impl Refresh {
    pub(super) fn new(kind: Kind, host: Option<Id>, params: String) -> Self {
        Self { kind, host, params, outdated: false, restarts: 0 }
    }
}
