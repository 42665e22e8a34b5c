//! Asking the user about one call: by elicitation, or by `input_required` in the stateless era.

use std::fmt::Write as _;
use std::time::SystemTime;

use toolbound_jcs::{Digest, JsonKind, Node, quote};
use toolbound_trust_policy::HostKind;
use toolbound_wire::{Id, Inert, compose, edit, meta};

use crate::request::{Next, Request};
use crate::retry::{Purpose, Retry, RetryState};
use crate::tool_call::{QUESTION, ToolCall, spent_state};
use crate::{Guard, Outcome, Outlet, Refusal};

const ELICIT: &str = "elicitation/create";

/// Whether a client's capabilities include form elicitation. An empty object means forms alone.
pub(crate) fn shows_forms(capabilities: Option<Node<'_>>) -> bool {
    let modes = capabilities.and_then(|all| all.get("elicitation"));
    modes.is_some_and(|modes| {
        modes.kind() == JsonKind::Object
            && (modes.get("form").is_some() || modes.get("url").is_none())
    })
}

pub(crate) fn is_accepted(answer: &str) -> bool {
    edit::get_text(answer, &["action"]).as_deref() == Some("accept")
}

impl<O: Outlet> Guard<O> {
    /// Puts the question. `digest` stands for the call, so that the answer serves no other.
    pub(crate) fn ask(
        &mut self,
        request: &Request<'_>,
        call: &ToolCall<'_>,
        digest: Digest,
        ground: &str,
    ) -> Result<Next, Refusal> {
        let is_stateless = request.era().is_stateless();
        let can_ask = if is_stateless {
            shows_forms(call.meta.and_then(|all| all.get(meta::CLIENT_CAPABILITIES)))
        } else {
            self.host_shows_forms
        };
        let cannot = |code, why| {
            Refusal::new(code, format_args!("it needs confirmation because {ground}, and {why}"))
                .with_remedy("call it from a host that can ask, or change the rule in the config")
        };
        if self.policy.trust.host == HostKind::Autonomous {
            return Err(cannot("confirmation.autonomous", "an autonomous host has nobody to ask"));
        }
        let Some(id) = request.id.filter(|_| can_ask) else {
            return Err(cannot("confirmation.unsupported", "this host cannot show a question"));
        };
        self.room_to_hold(request.bytes.len())?;
        self.commit(&call.decision(request.id, Outcome::Asked))?;

        let params = format!(
            r#"{{"message":{},"requestedSchema":{{"type":"object","properties":{{}}}}}}"#,
            quote(&question(&self.policy.server, call, ground))
        );
        if !is_stateless {
            let question = self.surveys.new_id();
            self.tell_host(
                compose::request(&question, ELICIT, &params),
                self.outlet.context_for(id),
            );
            return Ok(Next::Confirm(question));
        }
        let inner = match &call.state {
            Some(own) => own.inner.clone(),
            None => request.param("requestState").and_then(Node::as_str).map(Into::into),
        };
        let state = self.issue_state(call.retry(Purpose::Confirmation, digest), inner)?;
        let result = format!(
            r#"{{"resultType":"input_required","inputRequests":{{"{QUESTION}":{{"method":"{ELICIT}","params":{params}}}}},"requestState":{state}}}"#
        );
        self.respond(id, Ok(&result));
        Ok(Next::Nothing)
    }

    /// Takes a legacy host's answer, and judges the call again. `false` if the guard never asked this.
    pub(crate) fn take_consent(&mut self, question: &Id, answer: Result<&str, &str>) -> bool {
        let position = self.confirming.iter().position(|asked| asked.question == *question);
        let Some(asked) = position.and_then(|at| self.confirming.remove(at)) else { return false };
        self.pending.remove(&asked.request);
        let mut held = asked.call;
        held.history.arrived = self.next_in_sequence();
        held.history.consent = Some(answer.is_ok_and(is_accepted));
        self.enter(held);
        true
    }

    pub(crate) fn abandon_question_for(&mut self, request: &Id) {
        for asked in self.confirming.extract(|asked| asked.request == *request) {
            self.tell_host(compose::cancellation(&asked.question), O::Context::default());
        }
    }

    /// The result with a state of the guard's around the server's, if the server asks for input.
    pub(crate) fn wrap_state(
        &mut self,
        retry: Option<Retry>,
        outcome: Result<&str, &str>,
    ) -> Result<Option<String>, Refusal> {
        let (Some(retry), Ok(result)) = (retry, outcome) else { return Ok(None) };
        if edit::get_text(result, &["resultType"]).as_deref() != Some("input_required") {
            return Ok(None);
        }
        let inner = edit::get_text(result, &["requestState"]).map(Into::into);
        Ok(Some(edit::set(result, &["requestState"], &self.issue_state(retry, inner)?)))
    }

    /// A new single-use state, as JSON.
    fn issue_state(
        &mut self,
        Retry { purpose, position, call }: Retry,
        inner: Option<String>,
    ) -> Result<String, Refusal> {
        let issued = self.now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
        let state = RetryState { position, purpose, issued, token: self.entropy.token(), inner };
        let prefix = &self.authority.state_prefix;
        let span =
            state.span(self.policy.limits.state_lifetime, self.now).ok_or_else(spent_state)?;
        self.outlet
            .ledger()
            .issue(state.id(prefix, call), span)
            .map_err(Refusal::store_unavailable)?;
        Ok(quote(&state.write(prefix)))
    }
}

/// Each argument is cut on its own, so that a long one cannot push another out of sight.
fn question(server: &str, call: &ToolCall<'_>, ground: &str) -> String {
    const SHOWN_ARGUMENTS: usize = 32;
    const SHOWN_BYTES: usize = 400;
    let cut = |text: &str| match text.split_at(text.floor_char_boundary(SHOWN_BYTES)) {
        (all, "") => Inert(all).to_string(),
        (start, rest) => format!("{}… ({} more bytes not shown)", Inert(start), rest.len()),
    };
    let mut text = format!(
        "toolbound: allow this call to `{}` on `{}`? It needs confirmation because {ground}.",
        cut(&call.name),
        Inert(server)
    );
    let mut arguments = call.arguments.into_iter().flat_map(Node::entries);
    for (name, value) in arguments.by_ref().take(SHOWN_ARGUMENTS) {
        let _infallible = write!(text, "\n  {}: {}", cut(name.raw()), cut(value.raw()));
    }
    if let hidden @ 1.. = arguments.count() {
        let _infallible = write!(text, "\n  … and {hidden} more arguments not shown");
    }
    text
}
