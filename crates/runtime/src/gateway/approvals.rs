//! `/approvals`: the calls that wait for a group that the asker is in, and its answers to them.

use std::fmt::Display;
use std::sync::Arc;
use std::time::SystemTime;

use serde_json::{Value, json};
use toolbound_declarations::rfc3339;
use toolbound_deployment::{SharedTerms, described, keys};
use toolbound_guard::Identity;
use toolbound_seals::PendingRequest;
use toolbound_transport::http::{ApiRequest, Principal};

use crate::Service;

pub(super) const PATH: &str = "/approvals";

/// A status and a body.
type Answer = (u16, Value);

/// A server whose rules know the asker as a member of these groups.
struct Seat {
    service: Service,
    name: String,
    name_in_requests: String,
    groups: Vec<String>,
}

pub(super) fn identity(principal: &Principal) -> Identity {
    Identity::new(principal.id(), principal.name().to_owned(), Arc::clone(principal.claims()))
}

fn failure(status: u16, reason: &str, detail: impl Display) -> Answer {
    (status, json!({ "reason": reason, "detail": detail.to_string() }))
}

/// `services` are those that the asker's token is good for.
pub(super) async fn answer(services: Vec<Service>, request: ApiRequest) -> Answer {
    let answer = move || route(services, &request).unwrap_or_else(|failure| failure);
    let answered = tokio::task::spawn_blocking(answer).await;
    answered.unwrap_or_else(|_| failure(503, "guard.stopping", "the gateway is shutting down"))
}

fn route(services: Vec<Service>, request: &ApiRequest) -> Result<Answer, Answer> {
    let rest = request.path.strip_prefix(PATH).unwrap_or_default();
    let steps = Vec::from_iter(rest.split('/').filter(|step| !step.is_empty()));
    let method = match steps[..] {
        [] | [_] => "GET",
        [_, "approve" | "deny"] => "POST",
        _ => return Err(failure(404, "approvals.no-such-route", "there is no such route")),
    };
    if request.method != method {
        return Err(failure(405, "approvals.wrong-method", format_args!("this takes {method}")));
    }
    let asker = identity(&request.principal);
    let seats = Vec::from_iter(services.into_iter().filter_map(|it| Seat::of(it, &asker)));
    let mut waiting = waiting_for(&seats)?.into_iter();
    let is_own = |it: &PendingRequest| it.caller_subject() == Some(&asker.subject);
    let Some(id) = steps.first() else {
        let others = waiting.filter(|(_, it)| !is_own(it));
        let pending = Vec::from_iter(others.map(|(seat, it)| described(&it, &seat.name, false)));
        return Ok((200, json!({ "pending": pending })));
    };
    // Whoever may not answer a request does not learn that it exists.
    let (seat, pending) = waiting.find(|(_, it)| it.id().to_string() == *id).ok_or_else(|| {
        failure(404, "approvals.not-found", "no call with this id waits for a group of yours")
    })?;
    match steps.get(1) {
        None => Ok((200, described(&pending, &seat.name, true))),
        Some(_) if is_own(&pending) => Err(own_call()),
        Some(&"approve") => seat.approve(&pending, &asker),
        Some(_) => seat.deny(&pending, &asker),
    }
}

fn own_call() -> Answer {
    failure(403, "approvals.own-call", "the call is your own, so someone else must answer it")
}

fn waiting_for(seats: &[Seat]) -> Result<Vec<(&Seat, PendingRequest)>, Answer> {
    let Some(first) = seats.first() else { return Ok(Vec::new()) };
    let all = PendingRequest::all(&mut first.store(), SystemTime::now());
    let seated = |request: PendingRequest| {
        let is_asked = |seat: &&Seat| {
            seat.name_in_requests == request.server()
                && request.groups().iter().any(|group| seat.groups.contains(group))
        };
        Some((seats.iter().find(is_asked)?, request))
    };
    Ok(all
        .map_err(|it| first.unavailable("store.unavailable", it))?
        .into_iter()
        .filter_map(seated)
        .collect())
}

impl Seat {
    fn of(service: Service, asker: &Identity) -> Option<Self> {
        let server = service.server();
        let policy = Some(server.policy()).filter(|it| !it.is_removed && !it.is_unread)?;
        let groups = Some(policy.callers.as_ref()?.groups_of(&asker.claims));
        Some(Self {
            groups: groups.filter(|it| !it.is_empty())?,
            name: policy.server.clone(),
            name_in_requests: policy.name_in_requests().to_owned(),
            service,
        })
    }

    fn store(&self) -> SharedTerms<&toolbound_store::shared::SharedState> {
        SharedTerms(self.service.deployment.shared())
    }

    /// The cause names files and hosts, so only the operator gets it.
    fn unavailable(&self, reason: &str, cause: impl Display) -> Answer {
        self.service.console.notice(&self.name, &format_args!("{PATH} failed: {cause}"));
        failure(503, reason, "the gateway cannot do this now; its standard error says why")
    }

    fn approve(&self, request: &PendingRequest, asker: &Identity) -> Result<Answer, Answer> {
        let nonce = keys::random().map_err(|it| self.unavailable("guard.failed", it))?;
        let now = SystemTime::now();
        let yes =
            request.yes_from(&asker.subject, &self.groups, now, nonce).ok_or_else(own_call)?;
        self.log(request, "approved", asker)?;
        PendingRequest::grant_for_group(&mut self.store(), &yes, now)
            .map_err(|it| self.unavailable("store.unavailable", it))?;
        let (id, expires) = (request.id().to_string(), rfc3339::format(yes.expires_at()));
        Ok((200, json!({ "id": id, "answer": "approved", "expires": expires })))
    }

    fn deny(&self, request: &PendingRequest, asker: &Identity) -> Result<Answer, Answer> {
        self.log(request, "denied", asker)?;
        (request.deny(&mut self.store(), SystemTime::now()))
            .map_err(|it| self.unavailable("store.unavailable", it))?;
        Ok((200, json!({ "id": request.id().to_string(), "answer": "denied" })))
    }

    /// An answer is logged before it counts.
    fn log(&self, request: &PendingRequest, answer: &str, asker: &Identity) -> Result<(), Answer> {
        let id = request.id().to_string();
        let fields = json!({ "answer": answer, "pending": id, "name": request.tool() });
        (self.service.journal.event_for(Some(asker), "answer", &fields, SystemTime::now()))
            .map_err(|it| self.unavailable("audit.unavailable", it))
    }
}
