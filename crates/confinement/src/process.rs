//! One process, as the router sees it.

use std::collections::VecDeque;
use std::sync::Arc;

use toolbound_wire::Id;

use crate::action::{Action, ProcessId};
use crate::layout::Slot;
use crate::profile::Profile;
use crate::work::Work;
use crate::workload::Workload;

/// A message on its way to a process.
#[derive(Debug)]
pub(crate) struct Parcel {
    pub(crate) message: Vec<u8>,
    pub(crate) id: Option<Id>,
    pub(crate) work: Option<Arc<Work>>,
}

impl Parcel {
    /// One that sets the process no work.
    pub(crate) fn plain(message: impl Into<Vec<u8>>) -> Self {
        Self { message: message.into(), id: None, work: None }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// It has yet to run. It then gets this `initialize`, if the session began with one.
    Starting(Option<String>),
    /// It has yet to answer that.
    Greeted,
    Ready,
}

#[derive(Debug)]
pub(crate) struct Process {
    id: ProcessId,
    /// `None` if nothing confines it.
    pub(crate) profile: Option<Profile>,
    /// `None` once it takes no more requests, and ends with its last one.
    pub(crate) slot: Option<Slot>,
    pub(crate) stage: Stage,
    pub(crate) workload: Workload,
    /// What waits for it to be ready, and how many bytes that is.
    waiting: Vec<Parcel>,
    pub(crate) waiting_bytes: usize,
}

impl Process {
    pub(crate) fn new(
        id: ProcessId,
        profile: Option<Profile>,
        slot: Slot,
        greeting: Option<String>,
    ) -> Self {
        Self {
            id,
            profile,
            slot: Some(slot),
            stage: Stage::Starting(greeting),
            workload: Workload::default(),
            waiting: Vec::new(),
            waiting_bytes: 0,
        }
    }

    pub(crate) fn send(&mut self, parcel: Parcel, actions: &mut VecDeque<Action>) {
        if self.stage != Stage::Ready {
            self.waiting_bytes += parcel.message.len();
            return self.waiting.push(parcel);
        }
        let Parcel { message, id, work } = parcel;
        if let Some(work) = &work {
            self.workload.begin(id, Arc::clone(work));
        }
        actions.push_back(Action::Send { process: self.id, message, work });
    }

    /// Sends a message ahead of all that waits.
    pub(crate) fn send_first(&self, message: Vec<u8>, actions: &mut VecDeque<Action>) {
        actions.push_back(Action::Send { process: self.id, message, work: None });
    }

    /// Moves on a stage: it runs, or it has answered its greeting.
    pub(crate) fn advance(&mut self, actions: &mut VecDeque<Action>) {
        if let Stage::Starting(Some(greeting)) = std::mem::replace(&mut self.stage, Stage::Ready) {
            self.stage = Stage::Greeted;
            return self.send_first(greeting.into(), actions);
        }
        self.waiting_bytes = 0;
        std::mem::take(&mut self.waiting).into_iter().for_each(|it| self.send(it, actions));
    }

    pub(crate) fn was_sent(&self, request: &Id) -> bool {
        self.workload.lock().in_flight.contains_key(request)
    }

    /// Whether the request is this process's, sent or not.
    pub(crate) fn has(&self, request: &Id) -> bool {
        self.was_sent(request) || self.waiting.iter().any(|it| it.id.as_ref() == Some(request))
    }

    /// Its requests, sent or not.
    pub(crate) fn requests(&self) -> Vec<(Id, Arc<Work>)> {
        let waiting = self.waiting.iter().filter_map(|it| it.id.clone().zip(it.work.clone()));
        self.workload.lock().in_flight.clone().into_iter().chain(waiting).collect()
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.workload.lock().in_flight.is_empty() && self.waiting.iter().all(|it| it.id.is_none())
    }

    /// Makes sure that a request that still waits is never sent.
    pub(crate) fn withdraw(&mut self, request: &Id) {
        for parcel in self.waiting.extract_if(.., |it| it.id.as_ref() == Some(request)) {
            self.waiting_bytes -= parcel.message.len();
        }
    }
}
