//! The path of a `tools/call`: every check that it must pass, in order.

use std::mem;
use std::sync::Arc;

use toolbound_declarations::Kind;
use toolbound_jcs::Digest;
use toolbound_regate::Reason;
use toolbound_seals::{
    Approval, LinkRules, Met, PendingCall, Receipt, Replay, RevocationCheck, RevocationId,
    VerifiedCall, Verifier,
};
use toolbound_trust_policy::{Egress, Sensitivity};
use toolbound_wire::{List, code, one_line};

use crate::confirmation::is_accepted;
use crate::request::{Expected, Next, Reply, Request, Round, Stop};
use crate::retry::Purpose;
use crate::terms::Charge;
use crate::tool_call::{Attachment, QUESTION, ToolCall, spent_state};
use crate::{
    AbsentProvenance, ClearedCall, DecisionRecord, FlowAction, Guard, LedgerAnswer, LedgerQuery,
    Outcome, Outlet, Paused, Policy, Redemption, Refusal, ResultKind, Step,
};

impl<O: Outlet> Guard<O> {
    pub(crate) fn call(
        &mut self,
        request: &Request<'_>,
        context: &mut O::Context,
    ) -> Result<Next, Stop> {
        let mut receipt = None;
        let next = self.judge_call(request, context, &mut receipt);
        // A call that ends here, or that will come again under another seal, costs its links nothing.
        if let Some((receipt, is_first_use)) =
            receipt.filter(|_| matches!(next, Ok(Next::Nothing) | Err(Stop::Refuse(_))))
        {
            self.give_back(receipt, is_first_use && next.is_err());
        }
        next
    }

    /// Leaves in `receipt` what an earlier guard may have charged the call under, unless it goes on,
    /// and whether this request spent its seal.
    fn judge_call(
        &mut self,
        request: &Request<'_>,
        context: &mut O::Context,
        receipt: &mut Option<(Receipt, bool)>,
    ) -> Result<Next, Stop> {
        let policy = Arc::clone(&self.policy);
        let call = ToolCall::read(request, &self.authority.state_prefix)?;
        let mut violation = None;

        // Who is calling. This comes first, so that a stranger learns nothing and causes no listing.
        let sealed = self.authenticate(&policy, request, &call).or_else(|refusal| {
            violation = Some(policy.mode.excuse(refusal)?);
            Ok::<_, Refusal>(None)
        })?;
        let own_seal = policy.seals.sealer.as_ref().filter(|_| !policy.seals.verifies());
        self.signer = sealed.as_ref().map(PendingCall::signer).or(own_seal.map(|it| it.signer()));
        let has_terms = |it: &&PendingCall| {
            it.link_rules().iter().any(LinkRules::has_terms)
                || call.meta.is_some_and(|meta| meta.get(Approval::META_KEY).is_some())
        };
        *receipt =
            sealed.as_ref().filter(has_terms).map(|it| (Receipt::new(it.replay_id()), false));

        self.check_tool(&call.name)?;

        // Whether the tool is the one that was approved.
        let lists = match policy.results.refuses(ResultKind::WithheldLinks) {
            true => &[List::Tools, List::Resources, List::ResourceTemplates][..],
            false => &[List::Tools],
        };
        self.need(lists, request)?;
        if let Some(notice) =
            self.catalogue.notice.as_ref().filter(|it| it.tool.name() == call.name)
        {
            let result = notice.result(&request.era());
            request.observe(Step::Answered(Ok(&result)));
            request.id.inspect(|id| self.respond(id, Ok(&result)));
            return Ok(Next::Nothing);
        }
        let tool = match self.catalogue.exposed(Kind::Tool, &call.name, &policy) {
            Ok(tool) => tool,
            Err(refusal) => {
                return self.look_again(&[List::Tools], request).and(Err(refusal.into()));
            }
        };
        request.observe(Step::Named(&call.name));
        self.outlet.check_context(context, &tool.declaration, call.arguments).map_err(
            |mismatch| {
                Refusal::new("message.header-mismatch", mismatch)
                    .with_rpc_code(code::HEADER_MISMATCH)
            },
        )?;

        // Whether every delegator conferred it.
        let hop = self.authority.confer(
            &policy,
            &call,
            sealed.as_ref(),
            &tool.declaration,
            &self.catalogue,
        )?;
        violation = violation.or(hop.violation);

        // What other guards know: revocations, pauses, quarantines, replays and the flow's label.
        let flow = policy.flow.as_ref().filter(|_| tool.labels.egress == Egress::External);
        let rests_on: Vec<_> = sealed.iter().flat_map(PendingCall::revocation_ids).collect();
        let facts = self.consult(LedgerQuery {
            tool: Some(&call.name),
            rests_on: &rests_on,
            nonce: sealed.as_ref().map(|sealed| policy.seals.nonce_of(sealed)).as_ref(),
            flow: flow.map(|flow| flow.name.as_str()),
        })?;
        let call_digest = sealed.as_ref().map(PendingCall::call_digest);
        let digest = || call_digest.unwrap_or_else(|| call.digest());
        let round = self.round(request, &call, digest)?;
        let replay = replay(request, round, &facts);
        let verified = match sealed.map(|it| it.confirm(RevocationCheck::NoneRevoked, replay)) {
            Some(Err(replayed)) => {
                violation = violation.or(Some(policy.mode.excuse(replayed.into())?));
                None
            }
            Some(Ok(verified)) => Some(verified),
            None => None,
        };
        if let Some((_, is_first_use)) = receipt {
            *is_first_use = verified.is_some() && round == Round::First;
        }

        // Whether a person must agree.
        let mut ground = policy.confirm.ground(&call.name, &tool.labels);
        if let Some((flow, why)) = flow.and_then(|flow| Some((flow, flow.ground(facts.flow)?))) {
            match flow.external {
                FlowAction::Refuse => {
                    violation = violation
                        .or(Some(policy.mode.excuse(flow.refusal(&why, &policy.command_name))?))
                }
                FlowAction::Confirm => ground = Some(why),
            }
        }
        if let Some(ground) = ground.filter(|_| round != Round::Confirmed) {
            request.observe(Step::Decided(Outcome::Asked));
            return Ok(self.ask(request, &call, digest(), &ground)?);
        }

        // Whether its budgets, origins and approvals allow it. A call that the server sent back for
        // input has met them already.
        let watch = self.watch(&policy, &call, verified.as_ref()).or_else(|refusal| {
            violation = violation.take().or(Some(policy.mode.excuse(refusal)?));
            Ok::<_, Refusal>(None)
        })?;
        let is_paid = call.state.as_ref().is_some_and(|it| it.purpose != Purpose::Confirmation);
        let charge = match &hop.demands[..] {
            demands if demands.is_empty() || is_paid || violation.is_some() => {
                Ok(Charge::default())
            }
            demands => self.charge(&policy, &call, verified.as_ref(), demands),
        };
        let charge = match charge.map_err(|refusal| policy.mode.excuse(refusal)) {
            Ok(charge) => charge,
            Err(Ok(excused)) => {
                violation = Some(excused);
                Charge::default()
            }
            Err(Err(refusal)) => return Ok(self.wait_for_approver(request, &call, round, refusal)?),
        };

        let taint = Some(tool.labels.data_sensitivity);
        let outcome = match &violation {
            Some(violation) => Outcome::WouldRefuse(violation),
            None if round == Round::Confirmed => Outcome::Confirmed,
            None => Outcome::Admitted,
        };
        let approvers = &charge.met.as_ref().map(Met::approvers).unwrap_or_default();
        let approving_subjects =
            &charge.met.as_ref().map(Met::approving_subjects).unwrap_or_default();
        let admitted = violation.is_none().then_some(&charge);
        let attached =
            self.attach(&policy, &call, hop.json.as_deref(), verified.as_ref(), admitted);
        let recorded = attached.and_then(|message| {
            self.raise_flow(taint)?;
            self.commit(&DecisionRecord {
                approvers,
                approving_subjects,
                ..call.decision(request.id, outcome)
            })?;
            Ok(message)
        });
        let message = recorded.inspect_err(|_| self.refund(charge))?;
        request.observe(Step::Decided(outcome));
        let mut message = request.traced(message, !policy.omits_provenance);
        one_line(&mut message);
        *receipt = None;
        if let Some(id) = request.id {
            let retry = match round {
                Round::Confirmed => Some(call.retry(Purpose::ConfirmedInput, digest())),
                _ if call_digest.is_none() && hop.demands.is_empty() => None,
                Round::First | Round::Retry => Some(call.retry(Purpose::Input, digest())),
            };
            let form = request.refusal_form(policy.refusals);
            let observer = request.history.observer.clone();
            self.await_answer(
                id.clone(),
                Expected { reply: Reply::Call, taint, retry, watch, form, observer, sent: 0 },
            );
        }
        let cleared = ClearedCall {
            id: request.id,
            tool: &tool.declaration,
            arguments: call.arguments,
            params: call.params,
            message,
        };
        self.outlet.send_call(cleared, mem::take(context));
        Ok(Next::Nothing)
    }

    /// Checks that the call has the provenance that this guard demands, and verifies its seals.
    fn authenticate(
        &mut self,
        policy: &Policy,
        request: &Request<'_>,
        call: &ToolCall<'_>,
    ) -> Result<Option<PendingCall>, Refusal> {
        if let Some(verifier) = &policy.seals.verifier {
            let ToolCall { provenance, seals, arguments, .. } = *call;
            if let Some(deputy) = policy.seals.deputy.as_deref() {
                let (served, nonce) = ((deputy, provenance, seals), self.entropy.nonce());
                return Ok(Some(
                    verifier.verify_onward(served, &call.name, arguments, self.now, nonce)?,
                ));
            }
            let is_retry = call.state.is_some()
                || request.history.consent.is_some()
                || request.history.wait.is_some();
            let verify = if is_retry { Verifier::verify_retry } else { Verifier::verify };
            return Ok(Some(verify(verifier, provenance, seals, &call.name, arguments, self.now)?));
        }
        let is_absent = call.provenance.is_none() && policy.seals.held_provenance.is_none();
        if is_absent && policy.absent_provenance == AbsentProvenance::Reject {
            return Err(Refusal::new(
                "provenance.absent",
                "it carries no provenance, which this guard requires",
            )
            .with_remedy("call through a guard that originates the chain"));
        }
        Ok(None)
    }

    /// Asks the ledger, adding what every request rests on. A revocation binds in audit mode too.
    pub(crate) fn consult(&mut self, query: LedgerQuery<'_>) -> Result<LedgerAnswer, Refusal> {
        let signers = self.catalogue.signing_keys().map(RevocationId::Key);
        let held = &self.policy.seals.held_ids;
        let rests_on: Vec<_> = query.rests_on.iter().chain(held).copied().chain(signers).collect();
        let facts = self.outlet.ledger().consult(&LedgerQuery { rests_on: &rests_on, ..query });
        let facts = facts.map_err(Refusal::store_unavailable)?;
        if let Some(revoked) = &facts.revoked {
            return Err(Refusal::new("authority.revoked", format_args!("{revoked} is revoked"))
                .with_remedy(format_args!(
                    "`{} revoke --list` shows when and why",
                    self.policy.command_name
                )));
        }
        let listed = &self.policy.restrictions.revoked_keys;
        let is_listed =
            |id: &&RevocationId| matches!(id, RevocationId::Key(key) if listed.contains(key));
        if let Some(key) = rests_on.iter().find(is_listed) {
            return Err(Refusal::new("authority.revoked", format_args!("key {key} is revoked"))
                .with_remedy("see `revoked_keys` in the config"));
        }
        if let Some(Paused { is_whole_server, resume_command }) = &facts.paused {
            let what = if *is_whole_server { "server" } else { "tool" };
            return Err(Refusal::new("authority.paused", format_args!("the {what} is paused"))
                .with_remedy(format_args!("whoever paused it can run `{resume_command}`")));
        }
        if facts.quarantined {
            return Err(Refusal::new(Reason::QUARANTINED.code(), Reason::QUARANTINED)
                .with_remedy(format_args!("run `{}`", self.policy.approve_command)));
        }
        Ok(facts)
    }

    /// Spends the state that a retry carries, and reads the user's answer if there is one.
    fn round(
        &mut self,
        request: &Request<'_>,
        call: &ToolCall<'_>,
        digest: impl FnOnce() -> Digest,
    ) -> Result<Round, Refusal> {
        let declined = || Refusal::new("confirmation.declined", "the user did not confirm it");
        if let (None, Some(wait)) = (request.history.consent, request.history.wait) {
            return Ok(wait.round);
        }
        let state = match (request.history.consent, &call.state) {
            (Some(true), _) => return Ok(Round::Confirmed),
            (Some(false), _) => return Err(declined()),
            (None, None) => return Ok(Round::First),
            (None, Some(state)) => state,
        };
        let id = state.id(&self.authority.state_prefix, digest());
        let span =
            state.span(self.policy.limits.state_lifetime, self.now).ok_or_else(spent_state)?;
        match self.outlet.ledger().redeem(id, span).map_err(Refusal::store_unavailable)? {
            Redemption::Granted => {}
            Redemption::Refused => return Err(spent_state()),
        }
        let answer = request.param("inputResponses").and_then(|all| all.get(QUESTION));
        match state.purpose {
            Purpose::Input => Ok(Round::Retry),
            Purpose::Confirmation if !answer.is_some_and(|answer| is_accepted(answer.raw())) => {
                Err(declined())
            }
            Purpose::Confirmation | Purpose::ConfirmedInput => Ok(Round::Confirmed),
        }
    }

    /// The message for the server, with this guard's hop and, if it holds a key, its seal.
    fn attach(
        &mut self,
        policy: &Policy,
        call: &ToolCall<'_>,
        hop: Option<&str>,
        verified: Option<&VerifiedCall>,
        admitted: Option<&Charge>,
    ) -> Result<Vec<u8>, Refusal> {
        let verifies = policy.seals.verifies();
        if policy.omits_provenance {
            return Ok(call.onward(&Attachment::Omitted, true));
        }
        let Some(hop) = hop else { return Ok(call.onward(&Attachment::Nothing, verifies)) };
        // A deputy still serves a caller that hands nothing over, and has nothing to pass on.
        let ends_here = policy.pass_on.is_some() && verified.is_some_and(|it| !it.is_handed_over());
        // A seal is this guard's word for a call, which it never gives to one that it would refuse.
        let Some((sealer, charge)) =
            policy.seals.sealer.as_ref().filter(|_| !ends_here).zip(admitted)
        else {
            return Ok(call.onward(&Attachment::Hops(hop), verifies));
        };
        let nonce = charge.nonce.unwrap_or_else(|| self.entropy.nonce());
        let sealed = match verified {
            Some(verified) => sealer.pass_on(verified, hop, self.now, nonce),
            None => {
                let unsealed =
                    toolbound_seals::Call::new(&policy.seals.audience, &call.name, call.arguments);
                sealer.seal(unsealed.with_inbound(call.provenance), hop, self.now, nonce)
            }
        };
        Ok(charge.with_approvals(call, call.onward(&Attachment::Sealed(sealed?), verifies)))
    }

    /// Called before a request goes out, since progress and tasks return data too, and again before
    /// its result is released, in case the label was cleared meanwhile.
    pub(crate) fn raise_flow(&mut self, level: Option<Sensitivity>) -> Result<(), Refusal> {
        let (Some(flow), Some(level)) = (&self.policy.flow, level) else { return Ok(()) };
        self.outlet.ledger().raise_flow(&flow.name, level).map_err(Refusal::store_unavailable)
    }
}

fn replay(request: &Request<'_>, round: Round, facts: &LedgerAnswer) -> Replay {
    match round {
        Round::Retry | Round::Confirmed => Replay::RetryStateSpent,
        // It spent its seal before it began to wait.
        Round::First if request.history.wait.is_some() => Replay::RetryStateSpent,
        Round::First if facts.replayed => Replay::SeenBefore,
        Round::First => Replay::FirstUse,
    }
}
