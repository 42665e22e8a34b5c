//! Which block each of a server's processes gets.

use std::collections::BTreeMap;
use std::fmt;

use toolbound_declarations::{Declaration, Kind};
use toolbound_regate::ServerLock;
use toolbound_sandbox::{Attempt, Event};
use toolbound_sandbox_capabilities::Capabilities;

use crate::config::{Isolate, Server};

/// Where a server's block comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// The server is unsigned, and the block is the operator's.
    Operator,
    /// The approved tools' signed blocks, capped by the operator's.
    Signed,
    /// The server is or may be signed, and no signed approval stands. It is listed under the
    /// operator's block, or with nothing granted.
    FirstListing,
}

impl Basis {
    /// `operator`, `signed` or `first-listing`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Operator => "operator",
            Self::Signed => "signed",
            Self::FirstListing => "first-listing",
        }
    }
}

impl fmt::Display for Basis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Operator => "the config's sandbox block",
            Self::Signed => "its approved tools' signed blocks",
            Self::FirstListing => "the block for a first listing",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Plan {
    pub(crate) basis: Basis,
    pub(crate) is_per_tool: bool,
    /// For the process that takes everything but tool calls.
    pub(crate) main: Capabilities,
    /// For the tools that have a block of their own, and then for all others.
    pub(crate) tools: BTreeMap<String, Capabilities>,
    pub(crate) other_tools: Capabilities,
    /// What the server is entitled to try, though a ceiling may refuse it.
    pub(crate) declared: Capabilities,
}

impl Plan {
    /// `None` if nothing confines the server. `has_signed` says that it was seen to offer a signature.
    pub(crate) fn of(server: &Server, has_signed: bool) -> Option<Self> {
        let policy = server.policy();
        let ceiling = policy.trust.ceiling.as_ref();
        let nothing = ServerLock::default();
        let approved = policy.approved.as_ref().unwrap_or(&nothing);
        if let Some(signer) = approved.signer() {
            let is_per_tool = server.sandboxing.isolate == Isolate::PerTool;
            // A quarantined tool keeps its block, or the quarantine would kill the call that caused it.
            let revoked = &policy.restrictions;
            let blocks = approved.signed_capabilities();
            let blocks = blocks.filter(|(tool, _)| !revoked.revoked_tools.contains(*tool));
            let signed = Self::signed(blocks, ceiling, is_per_tool);
            if !revoked.revoked_keys.contains(&signer.key().thumbprint()) {
                return Some(signed);
            }
            // It must still be listed to approve a new key, on what the operator granted too.
            return Some(Self::first_listing(ceiling.map(|_| signed.main).unwrap_or_default()));
        }
        let is_approved = approved.approvals().next().is_some();
        // A damaged lock may hide a signer.
        let is_excused = server.sandboxing.expects_unsigned && policy.approved.is_some();
        let may_be_signed = has_signed || policy.trust.server.is_some() && !is_excused;
        if !is_known_signed(server) && (is_approved || !may_be_signed) {
            return ceiling.map(|ceiling| Self::single(Basis::Operator, ceiling.clone()));
        }
        let block = ceiling.cloned().unwrap_or_default();
        let unsigned = approved.approvals().map(|approval| approval.declaration());
        let unsigned = unsigned.filter(|declared| declared.kind() == Kind::Tool);
        let tools = unsigned.map(|tool| (tool.name().to_owned(), block.clone())).collect();
        Some(Self { tools, ..Self::first_listing(block) })
    }

    /// A trusted publisher's read-only tool can be called already, but only approval grants anything.
    fn first_listing(block: Capabilities) -> Self {
        Self { other_tools: Capabilities::default(), ..Self::single(Basis::FirstListing, block) }
    }

    pub(crate) fn single(basis: Basis, block: Capabilities) -> Self {
        Self {
            basis,
            is_per_tool: false,
            main: block.clone(),
            tools: BTreeMap::new(),
            other_tools: block.clone(),
            declared: block,
        }
    }

    pub(crate) fn signed<'a>(
        blocks: impl Iterator<Item = (&'a str, Capabilities)>,
        ceiling: Option<&Capabilities>,
        is_per_tool: bool,
    ) -> Self {
        let mut tools: BTreeMap<_, _> =
            blocks.map(|(tool, block)| (tool.to_owned(), block)).collect();
        let declared: Capabilities = tools.values().collect();
        if let Some(ceiling) = ceiling {
            tools.values_mut().for_each(|block| *block = block.capped_by(ceiling));
        }
        if !is_per_tool {
            return Self { declared, ..Self::single(Basis::Signed, tools.values().collect()) };
        }
        // The server starts under each tool's block, so what all of them share is enough to start.
        let shared = tools.values().cloned().reduce(|all, block| all.capped_by(&block));
        let single = Self::single(Basis::Signed, shared.unwrap_or_default());
        Self { is_per_tool, tools, declared, ..single }
    }

    /// The block for a call of `tool`, or for any other request.
    pub(crate) fn block_for(&self, tool: Option<&str>) -> &Capabilities {
        tool.map_or(&self.main, |tool| self.tools.get(tool).unwrap_or(&self.other_tools))
    }

    pub(crate) fn blocks(&self) -> impl Iterator<Item = &Capabilities> {
        [&self.main, &self.other_tools].into_iter().chain(self.tools.values())
    }

    pub(crate) fn union(&self) -> Capabilities {
        self.blocks().collect()
    }
}

impl Server {
    /// Whether its `id` is the only reason to confine it, so that an unsigned approval lets it out.
    pub fn is_only_presumed_signed(&self) -> bool {
        self.is_confined_only_if_signed()
            && self.policy().approved.is_some()
            && !is_known_signed(self)
            && Plan::of(self, false).is_some()
    }
}

/// Whether something other than an `id`, which seals need too, says that the server is signed.
fn is_known_signed(server: &Server) -> bool {
    let policy = server.policy();
    server.front.is_some()
        || policy.trust.required_publisher.is_some()
        || policy.approved.iter().chain([&policy.baseline]).any(|record| record.signer().is_some())
}

/// The block in a tool's declaration. Whether anyone vouches for it is the caller's question.
pub(crate) fn declared_by(tool: &Declaration) -> Option<Capabilities> {
    let block = tool.document().ok()?.root().get("trust")?.get("capabilities")?.to_value().ok()?;
    Some(Capabilities::from_value_lenient(&block).granted)
}

pub(crate) fn permits(block: &Capabilities, event: &Event) -> bool {
    match event.attempt() {
        Attempt::Access(access) => block.permits(access),
        Attempt::Lookup(host) => block.permits_lookup(host),
        _ => false,
    }
}
