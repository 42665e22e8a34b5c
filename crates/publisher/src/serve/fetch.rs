//! The session's own requests to the server.

use toolbound_declarations::{Declaration, Kind, MANIFEST_METHOD};
use toolbound_jcs::quote;
use toolbound_wire::{Fetch, Fetched, Id, Progress, code, compose, edit};

use super::{Session, outbox::Outbox, pending::Refresh, server::failure};
use crate::Notice;

/// How often a listing starts again because the server announced a change while it ran.
const RESTARTS: u8 = 3;

impl Session {
    /// Lists afresh, with the host's own `params`.
    pub(super) fn fetch_for_host(
        &mut self,
        id: Id,
        kind: Kind,
        params: &str,
        out: &mut Outbox<'_>,
    ) {
        self.start(kind, Some(id), params.to_owned(), 0, out);
    }

    /// Lists for the messages that are held, which share one fetch of each kind.
    pub(super) fn refresh(&mut self, kind: Kind, out: &mut Outbox<'_>) {
        if !self.fetches.purposes().any(|fetch| fetch.kind == kind && fetch.host.is_none()) {
            self.start(kind, None, self.era.params(), 0, out);
        }
    }

    /// Notes that the server announced a change to this kind.
    pub(super) fn outdate(&mut self, kind: Kind) {
        self.catalogue.invalidate(kind);
        self.fetches.purposes_mut().for_each(|fetch| fetch.outdated |= fetch.kind == kind);
    }

    /// Forgets the fetch behind a host's request, and returns the id that the server knows it by.
    pub(super) fn abandon_fetch_for(&mut self, host: &Id) -> Option<Id> {
        self.fetches.abandon(|fetch| fetch.host.as_ref() == Some(host)).pop().map(|(own, _)| own)
    }

    fn start(
        &mut self,
        kind: Kind,
        host: Option<Id>,
        params: String,
        restarts: u8,
        out: &mut Outbox<'_>,
    ) {
        let fetch = match kind.list() {
            Some(list) => Fetch::list(list, &params, self.limits.pages),
            None => Fetch::result("server/discover", params.clone()),
        };
        let fetch = fetch.empty_if_unoffered(host.is_none());
        let refresh = Refresh { kind, host, params, outdated: false, restarts };
        out.server(self.fetches.start(fetch, refresh));
    }

    /// Takes the response to one of the session's own requests.
    pub(super) fn fetched(&mut self, id: &Id, outcome: Result<&str, &str>, out: &mut Outbox<'_>) {
        let (fetch, fetched) = match self.fetches.answer(id, outcome) {
            None => return,
            Some(Progress::More(request)) => return out.server(request),
            Some(Progress::Done(fetch, fetched)) => (fetch, fetched),
        };
        let kind = fetch.kind;
        let listed = match fetched {
            Fetched::Result(result) => {
                self.catalogue.introduce(&self.source, result, out);
                return self.release(kind, None, out);
            }
            Fetched::List(_) if outcome.is_ok() && fetch.outdated && fetch.restarts < RESTARTS => {
                return self.start(kind, fetch.host, fetch.params, fetch.restarts + 1, out);
            }
            Fetched::List(listed) => Ok(listed),
            Fetched::Broken(error) => Err(failure(error.code(), &error.to_string())),
            Fetched::Refused(error) => Err(error.to_owned()),
        };
        match &listed {
            Ok(listed) => self.catalogue.record(&self.source, kind, &listed.items, out),
            Err(error) if edit::error_code(error) == Some(code::METHOD_NOT_FOUND) => {}
            Err(error) => {
                let problem = edit::get_text(error, &["message"])
                    .unwrap_or_default()
                    .chars()
                    .take(200)
                    .collect();
                out.notices.push(Notice::ListFailed { kind, problem });
            }
        }
        if fetch.outdated || listed.is_err() {
            self.catalogue.invalidate(kind);
        }
        match fetch.host {
            Some(host) => {
                let result = listed.map(|listed| self.list_result(kind, &listed.rest));
                self.reply(
                    &host,
                    compose::response(Some(&host), result.as_deref().map_err(String::as_str)),
                    out,
                );
            }
            None => self.release(kind, listed.err().as_deref(), out),
        }
    }

    fn list_result(&mut self, kind: Kind, rest: &str) -> String {
        self.catalogue.tell(kind);
        let items: Vec<_> =
            self.catalogue.exposed.of(kind).iter().map(Declaration::compact).collect();
        let items = format!("[{}]", items.join(","));
        edit::with(
            rest,
            &[(kind.member(), Some(&items)), ("manifest", Some(&quote(MANIFEST_METHOD)))],
        )
    }
}
