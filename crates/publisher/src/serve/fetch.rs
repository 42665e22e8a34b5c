//! The session's own requests to the server.

use toolbound_declarations::{Declaration, Kind, MANIFEST_METHOD};
use toolbound_jcs::quote;
use toolbound_wire::{Id, Listed, Pager, Turn, code, compose, edit};

use super::{Session, outbox::Outbox, server::failure};
use crate::Notice;

/// How often a listing starts again because the server announced a change while it ran.
const RESTARTS: u8 = 3;

/// A list, or for instructions a `server/discover`, that is under way.
#[derive(Debug)]
pub(super) struct Fetch {
    kind: Kind,
    /// The host's request that it answers. `None` if it is for the messages that are held.
    host: Option<Id>,
    params: String,
    pager: Option<Pager>,
    outdated: bool,
    restarts: u8,
}

impl Fetch {
    pub(super) fn bytes(&self) -> usize {
        self.params.len()
    }
}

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
        if !self.fetches.values().any(|fetch| fetch.kind == kind && fetch.host.is_none()) {
            self.start(kind, None, self.era.params(), 0, out);
        }
    }

    /// Notes that the server announced a change to this kind.
    pub(super) fn outdate(&mut self, kind: Kind) {
        self.catalogue.invalidate(kind);
        self.fetches.values_mut().for_each(|fetch| fetch.outdated |= fetch.kind == kind);
    }

    /// Forgets the fetch behind a host's request, and returns the id that the server knows it by.
    pub(super) fn abandon_fetch_for(&mut self, host: &Id) -> Option<Id> {
        let (own, _) = self.fetches.iter().find(|(_, fetch)| fetch.host.as_ref() == Some(host))?;
        self.fetches.remove_entry(&own.clone()).map(|(own, _)| own)
    }

    fn start(
        &mut self,
        kind: Kind,
        host: Option<Id>,
        params: String,
        restarts: u8,
        out: &mut Outbox<'_>,
    ) {
        let pager = kind.list().map(|list| Pager::with_params(list, &params, self.limits.pages));
        self.send(Fetch { kind, host, params, pager, outdated: false, restarts }, out);
    }

    fn send(&mut self, fetch: Fetch, out: &mut Outbox<'_>) {
        self.requests_sent += 1;
        let id = Id::from_text(&format!("{}{}", self.id_prefix, self.requests_sent));
        out.server(match &fetch.pager {
            Some(pager) => pager.request(&id),
            None => compose::request(&id, "server/discover", &fetch.params),
        });
        self.fetches.insert(id, fetch);
    }

    /// Takes the response to one of the session's own requests.
    pub(super) fn fetched(&mut self, id: &Id, outcome: Result<&str, &str>, out: &mut Outbox<'_>) {
        let Some(mut fetch) = self.fetches.remove(id) else { return };
        let kind = fetch.kind;
        let listed = match (outcome, fetch.pager.take()) {
            (Ok(result), None) => {
                self.catalogue.introduce(&self.source, result, out);
                return self.release(kind, None, out);
            }
            (Ok(result), Some(pager)) => match pager.turn(result) {
                Ok(Turn::More(pager)) => {
                    return self.send(Fetch { pager: Some(pager), ..fetch }, out);
                }
                Ok(Turn::Done(_)) if fetch.outdated && fetch.restarts < RESTARTS => {
                    return self.start(kind, fetch.host, fetch.params, fetch.restarts + 1, out);
                }
                Ok(Turn::Done(listed)) => Ok(listed),
                Err(error) => Err(failure(error.code(), &error.to_string())),
            },
            (Err(error), _)
                if fetch.host.is_none() && rpc_code(error) == Some(code::METHOD_NOT_FOUND) =>
            {
                Ok(Listed::default())
            }
            (Err(error), _) => Err(error.to_owned()),
        };
        match &listed {
            Ok(listed) => self.catalogue.record(&self.source, kind, &listed.items, out),
            Err(error) if rpc_code(error) == Some(code::METHOD_NOT_FOUND) => {}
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

fn rpc_code(error: &str) -> Option<i64> {
    edit::get(error, &["code"])?.parse().ok()
}
