//! Requests from the processes to the host. Each process counts its ids from the same start, so an
//! id or a progress token is replaced whenever the host could confuse it with another's.

use std::collections::HashMap;

use toolbound_wire::{Id, edit};

use super::worker::Serial;

const TOKEN: &[&str] = &["params", "_meta", "progressToken"];

struct Ask {
    worker: Serial,
    id: Id,
    /// The progress token as the host knows it, and as the process does.
    token: Option<(Id, Id)>,
}

/// By the id that the host knows.
#[derive(Default)]
pub(super) struct Asks {
    open: HashMap<Id, Ask>,
    renamed: u64,
}

impl Asks {
    pub(super) fn len(&self) -> usize {
        self.open.len()
    }

    /// The request as the host gets it. Only a session's first process keeps its own names.
    pub(super) fn open(&mut self, worker: Serial, id: Id, request: &str) -> String {
        let token = edit::get(request, TOKEN).and_then(Id::parse);
        let is_reserved = |name: &Id| name.as_json().starts_with("\"toolbound-ask-");
        if worker == 0 && !is_reserved(&id) && !token.as_ref().is_some_and(is_reserved) {
            let token = token.map(|token| (token.clone(), token));
            self.open.insert(id.clone(), Ask { worker, id, token });
            return request.to_owned();
        }
        self.renamed += 1;
        let outer = Id::from_text(&format!("toolbound-ask-{}", self.renamed));
        let mut request = edit::set(request, &["id"], outer.as_json());
        if token.is_some() {
            request = edit::set(&request, TOKEN, outer.as_json());
        }
        let token = token.map(|token| (outer.clone(), token));
        self.open.insert(outer, Ask { worker, id, token });
        request
    }

    /// The host's response, as its process expects it.
    pub(super) fn answer(&mut self, outer: &Id, response: &str) -> Option<(Serial, String)> {
        let Ask { worker, id, .. } = self.open.remove(outer)?;
        Some((worker, renamed(response, &["id"], outer, &id)))
    }

    /// The host's progress notification, as its process expects it.
    pub(super) fn progress(&self, notification: &str) -> Option<(Serial, String)> {
        let path = ["params", "progressToken"];
        let named = Id::parse(edit::get(notification, &path)?)?;
        self.open.values().find_map(|ask| {
            let (outer, own) = ask.token.as_ref().filter(|(outer, _)| *outer == named)?;
            Some((ask.worker, renamed(notification, &path, outer, own)))
        })
    }

    /// A process's cancellation of its own request, as the host gets it.
    pub(super) fn cancel(&mut self, worker: Serial, notification: &str) -> Option<String> {
        let path = ["params", "requestId"];
        let own = Id::parse(edit::get(notification, &path)?)?;
        let (outer, _) =
            self.open.extract_if(|_, ask| ask.worker == worker && ask.id == own).next()?;
        Some(renamed(notification, &path, &own, &outer))
    }

    /// Forgets what a process asked, and gives the ids that the host knows.
    pub(super) fn abandon(&mut self, worker: Serial) -> Vec<Id> {
        self.open.extract_if(|_, ask| ask.worker == worker).map(|(outer, _)| outer).collect()
    }
}

fn renamed(message: &str, path: &[&str], from: &Id, to: &Id) -> String {
    if from == to { message.to_owned() } else { edit::set(message, path, to.as_json()) }
}
