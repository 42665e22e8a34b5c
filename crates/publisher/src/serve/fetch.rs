//! The session's own requests to the server.

use toolbound_declarations::{Declaration, Kind, MANIFEST_METHOD};
use toolbound_jcs::quote;
use toolbound_wire::{Fetch, Fetched, Id, Progress, code, edit};

use super::{Session, outbox::Outbox, pending::Refresh, server::failure};
use crate::Notice;

/// How often a listing starts again because the server announced a change while it ran.
const RESTARTS: u8 = 3;

impl Session {
    /// Lists for the messages that are held, which share one fetch of each kind.
    pub(super) fn refresh(&mut self, kind: Kind, out: &mut Outbox<'_>) {
        if !self.fetches.purposes().any(|fetch| fetch.kind == kind && fetch.host.is_none()) {
            self.start(Refresh::new(kind, None, self.era.params()), out);
        }
    }

    /// Notes that the server announced a change to this kind.
    pub(super) fn outdate(&mut self, kind: Kind) {
        self.listings.invalidate(kind);
        self.fetches.purposes_mut().for_each(|fetch| fetch.outdated |= fetch.kind == kind);
    }

    /// Forgets the fetch behind a host's request, and returns the id that the server knows it by.
    pub(super) fn abandon_fetch_for(&mut self, host: &Id) -> Option<Id> {
        self.fetches.abandon(|fetch| fetch.host.as_ref() == Some(host)).pop().map(|(own, _)| own)
    }

    pub(super) fn start(&mut self, refresh: Refresh, out: &mut Outbox<'_>) {
        let fetch = match refresh.kind.list() {
            Some(list) => Fetch::list(list, &refresh.params, self.limits.pages),
            None => Fetch::result("server/discover", refresh.params.clone()),
        };
        let fetch = fetch.empty_if_unoffered(refresh.host.is_none());
        out.server(self.fetches.start(fetch, refresh).into_bytes());
    }

    /// Takes the response to one of the session's own requests.
    pub(super) fn fetched(&mut self, id: &Id, outcome: Result<&str, &str>, out: &mut Outbox<'_>) {
        let (fetch, fetched) = match self.fetches.answer(id, outcome) {
            None => return,
            Some(Progress::More(request)) => return out.server(request.into_bytes()),
            Some(Progress::Done(fetch, fetched)) => (fetch, fetched),
        };
        let kind = fetch.kind;
        let listed = match fetched {
            Fetched::Result(result) => {
                self.listings.introduce(&self.source, result, out);
                return self.release(kind, None, out);
            }
            Fetched::List(_) if outcome.is_ok() && fetch.outdated && fetch.restarts < RESTARTS => {
                let again = Refresh { outdated: false, restarts: fetch.restarts + 1, ..fetch };
                return self.start(again, out);
            }
            Fetched::List(listed) => Ok(listed),
            Fetched::Broken(error) => Err(failure(error.code(), &error.to_string())),
            Fetched::Refused(error) => Err(error.to_owned()),
        };
        match &listed {
            Ok(listed) => self.listings.record(&self.source, kind, &listed.items, out),
            Err(error) if edit::error_code(error) == Some(code::METHOD_NOT_FOUND) => {}
            Err(error) => {
                let message = edit::get_text(error, &["message"]).unwrap_or_default();
                let text = format!("could not get the server's {}: {message:.200}", kind.member());
                out.notices.push(Notice::warning("publisher.list-failed", text));
            }
        }
        if fetch.outdated || listed.is_err() {
            self.listings.invalidate(kind);
        }
        match fetch.host {
            Some(host) => {
                let result = listed.map(|listed| self.list_result(kind, &listed.rest));
                self.reply(&host, result.as_deref().map_err(String::as_str), out);
            }
            None => self.release(kind, listed.err().as_deref(), out),
        }
    }

    fn list_result(&mut self, kind: Kind, rest: &str) -> String {
        self.listings.tell(kind);
        let items: Vec<_> =
            self.listings.exposed.of(kind).iter().map(Declaration::compact).collect();
        let items = format!("[{}]", items.join(","));
        edit::with(
            rest,
            &[(kind.member(), Some(&items)), ("manifest", Some(&quote(MANIFEST_METHOD)))],
        )
    }
}
