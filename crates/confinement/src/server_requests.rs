//! Requests from the processes to the host. Each process counts its ids from the same start, so an
//! id or a progress token is replaced whenever the host could confuse it with another's.

use std::collections::BTreeMap;

use toolbound_guard::Screening;
use toolbound_wire::{Id, edit};

use crate::action::ProcessId;

const TOKEN: &[&str] = &["params", "_meta", "progressToken"];
const ID_PREFIX: &str = "toolbound-ask-";

#[derive(Debug)]
struct Asker {
    process: ProcessId,
    id: Id,
    /// The progress token as the host knows it, and as the process does.
    token: Option<(Id, Id)>,
}

/// By the id that the host knows.
#[derive(Debug, Default)]
pub(crate) struct ServerRequests {
    open: BTreeMap<Id, Asker>,
    renamed: u64,
}

impl ServerRequests {
    /// Only a session's first process keeps its own names, so only it needs no entry past `limit`.
    /// `None` if the request cannot go on.
    pub(crate) fn open(
        &mut self,
        process: ProcessId,
        id: Id,
        request: &str,
        limit: usize,
    ) -> Option<Screening> {
        let (token, has_room) =
            (edit::get(request, TOKEN).and_then(Id::parse), self.open.len() < limit);
        if process == ProcessId::FIRST && !is_ours(&id) && !token.as_ref().is_some_and(is_ours) {
            let asker = Asker { process, id: id.clone(), token: None };
            self.open.extend(has_room.then_some((id, asker)));
            return Some(Screening::Take);
        }
        if !has_room {
            return None;
        }
        self.renamed += 1;
        let outer = Id::from_text(&format!("{ID_PREFIX}{}", self.renamed));
        let mut request = edit::set(request, &["id"], outer.as_json());
        if token.is_some() {
            request = edit::set(&request, TOKEN, outer.as_json());
        }
        let token = token.map(|token| (outer.clone(), token));
        self.open.insert(outer, Asker { process, id, token });
        Some(Screening::Replace(request))
    }

    /// The host's response, as its process expects it. One that answers nothing can only be meant
    /// for the first process, unless its id is one of ours.
    pub(crate) fn answer(
        &mut self,
        outer: Option<&Id>,
        response: Vec<u8>,
    ) -> Option<(ProcessId, Vec<u8>)> {
        match outer.and_then(|outer| self.open.remove_entry(outer)) {
            Some((outer, Asker { process, id, .. })) => {
                Some((process, renamed(response, &["id"], &outer, &id)))
            }
            None if outer.is_some_and(is_ours) => None,
            None => Some((ProcessId::FIRST, response)),
        }
    }

    /// The host's progress notification, as its process expects it.
    pub(crate) fn progress(&self, params: &str, message: Vec<u8>) -> Option<(ProcessId, Vec<u8>)> {
        let named = edit::get(params, &["progressToken"]).and_then(Id::parse);
        let known = self.open.values().find_map(|asker| {
            let token = asker.token.as_ref().filter(|(outer, _)| Some(outer) == named.as_ref());
            Some((asker.process, token?))
        });
        match known {
            Some((process, (outer, own))) => {
                Some((process, renamed(message, &["params", "progressToken"], outer, own)))
            }
            None if named.as_ref().is_some_and(is_ours) => None,
            None => Some((ProcessId::FIRST, message)),
        }
    }

    /// A process's cancellation of its own request.
    pub(crate) fn cancel(&mut self, process: ProcessId, notification: &str) -> Screening {
        let path = ["params", "requestId"];
        let own = edit::get(notification, &path).and_then(Id::parse);
        let is_it =
            |_: &Id, asker: &mut Asker| asker.process == process && Some(&asker.id) == own.as_ref();
        match self.open.extract_if(.., is_it).next() {
            Some((outer, asker)) if outer != asker.id => {
                Screening::Replace(edit::set(notification, &path, outer.as_json()))
            }
            Some(_) => Screening::Take,
            None if process == ProcessId::FIRST && !own.as_ref().is_some_and(is_ours) => {
                Screening::Take
            }
            None => Screening::Drop,
        }
    }

    /// Forgets what a process asked, and gives the ids that the host knows.
    pub(crate) fn abandon(&mut self, process: ProcessId) -> impl Iterator<Item = Id> {
        self.open.extract_if(.., move |_, asker| asker.process == process).map(|(outer, _)| outer)
    }
}

fn is_ours(name: &Id) -> bool {
    name.as_json().strip_prefix('"').is_some_and(|text| text.starts_with(ID_PREFIX))
}

fn renamed(message: Vec<u8>, path: &[&str], from: &Id, to: &Id) -> Vec<u8> {
    match str::from_utf8(&message) {
        Ok(text) if from != to => edit::set(text, path, to.as_json()).into(),
        _ => message,
    }
}
