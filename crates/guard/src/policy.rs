use std::sync::Arc;

use serde::Deserialize;
use toolbound_declarations::SignedAttestation;
use toolbound_provenance_lattice::{self as lattice, Kinds};
use toolbound_regate::{Restrictions, ServerLock, TrustSettings};
use toolbound_trust_policy::HostKind;

use crate::{Callers, Confirm, Flow, Limits, ResultRules, Seals};

pub(crate) const PROVENANCE: &str = lattice::META_KEY;
pub(crate) const SEALS: &str = toolbound_seals::META_KEY;

/// All that a guard decides by, for one server.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Policy {
    /// The operator's name for the server.
    pub server: String,
    /// This guard's name in a chain.
    pub component: String,
    /// What a call without a chain means.
    pub absent_provenance: AbsentProvenance,
    /// Whether calls go on without a chain, for a server that rejects `_meta`. They are judged all the same.
    pub omits_provenance: bool,
    /// Whether the server is a deputy, which passes the chain on to other servers.
    pub pass_on: Option<PassOn>,
    /// How the host is told that a tool call was refused.
    pub refusals: Refusals,
    /// Whether violations are refused or only recorded.
    pub mode: Mode,
    /// The guard's own bound. `None` stands for every approved tool.
    pub bound: Option<lattice::LocalBound>,
    /// Who may do what within that bound. With `None`, whoever reaches the guard may do all of it.
    pub callers: Option<Arc<Callers>>,
    /// What the rules of other servers draw from this one's results, and so must be remembered.
    pub sources_elsewhere: Vec<lattice::Source>,
    /// The kinds that the operator declared. Approved schemas fill in the rest.
    pub kinds: Kinds,
    /// Looks up symbolic links, for a server on this machine. Without it, paths are judged as text.
    pub resolver: Option<lattice::Resolver>,
    /// Whom the operator trusts, and the kind of host.
    pub trust: TrustSettings,
    /// The server's part of the lock. `None` if the lock is damaged, which withholds everything.
    pub approved: Option<ServerLock>,
    /// The stored baseline of a trusted publisher's declarations.
    pub baseline: ServerLock,
    /// Revocations and quarantines, for filtering lists. Each call asks the ledger afresh.
    pub restrictions: Restrictions,
    /// Attestations that the operator supplied.
    pub attestations: Vec<SignedAttestation>,
    /// Which calls the user must confirm.
    pub confirm: Confirm,
    /// The flow that this server belongs to.
    pub flow: Option<Flow>,
    /// What the server may not send back.
    pub results: ResultRules,
    /// The keys that verify or sign calls.
    pub seals: Seals,
    /// Sizes, counts and times.
    pub limits: Limits,
    /// How the user starts toolbound, for refusals to name.
    pub command_name: String,
    /// The command that shows what is withheld, for refusals to name.
    pub approve_command: String,
    /// Whether an interactive host is listed `toolbound_withheld` while something waits.
    pub lists_notice: bool,
    /// Whether the server has left the config. Everything is then withheld, and nothing is reviewed.
    pub is_removed: bool,
    /// The files may have changed, and the machine lacks the means to read them. Everything is withheld.
    pub is_unread: bool,
}

/// What to do with a call that carries no chain (SEP-3246, section 4.5.1). It has no default.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AbsentProvenance {
    /// Start a chain, and hold the call to this guard's bound.
    Originate,
    /// Refuse it.
    Reject,
}

/// What a guard's hop keeps of the tools that its server lacks. It never exceeds the chain.
#[derive(Clone, Debug)]
pub enum PassOn {
    /// Whatever the chain that it received confers.
    Chain,
    /// These other servers' bounds.
    Bounds(Vec<lattice::Bound>),
}

/// The form of a refusal of a tool call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Refusals {
    /// The error -32001, as SEP-3246 section 4.3 requires.
    #[default]
    Error,
    /// A result with `isError`, for a framework that hides errors from the model.
    Result,
}

/// Whether violations are refused (SEP-3246, section 4.4).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// They are.
    #[default]
    Enforce,
    /// A call that breaks a bound, a seal or a flow rule is recorded and forwarded.
    /// Approval, revocation, quarantine and confirmation still bind.
    Audit,
}

impl Policy {
    /// A policy under which nothing is approved yet.
    pub fn new(
        server: impl Into<String>,
        component: impl Into<String>,
        absent_provenance: AbsentProvenance,
    ) -> Self {
        let server = server.into();
        Self {
            command_name: "toolbound".to_owned(),
            approve_command: format!("toolbound approve {server}"),
            server,
            component: component.into(),
            absent_provenance,
            omits_provenance: false,
            pass_on: None,
            refusals: Refusals::default(),
            mode: Mode::default(),
            bound: None,
            callers: None,
            sources_elsewhere: Vec::new(),
            kinds: Kinds::new(),
            resolver: None,
            trust: TrustSettings::default(),
            approved: Some(ServerLock::default()),
            baseline: ServerLock::default(),
            restrictions: Restrictions::default(),
            attestations: Vec::new(),
            confirm: Confirm::default(),
            flow: None,
            results: ResultRules::default(),
            seals: Seals::default(),
            limits: Limits::default(),
            lists_notice: true,
            is_removed: false,
            is_unread: false,
        }
    }

    /// What its requests for an approver call the server: its URI under seals, and else its name.
    pub fn name_in_requests(&self) -> &str {
        self.seals.audience_or(&self.server)
    }

    pub(crate) fn has_user_to_tell(&self) -> bool {
        // A gateway's callers cannot approve, and need not learn what waits.
        self.lists_notice && self.callers.is_none() && self.trust.host == HostKind::Interactive
    }

    /// Whether to list a tool. Audit mode hides none, or it could not record calls to them.
    pub(crate) fn may_admit(&self, tool: &str) -> bool {
        self.mode == Mode::Audit
            || self.bound.as_ref().is_none_or(|bound| bound.may_admit(tool))
                && self.seals.may_admit(tool)
    }
}
