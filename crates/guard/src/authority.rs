//! The bounds that a call must lie within, and the hop that the guard adds (SEP-3246, section 4).

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::{Arc, OnceLock};

use toolbound_declarations::{Declaration, Kind};
use toolbound_jcs::{Document, Node, quote};
use toolbound_provenance_lattice::{
    self as lattice, Call, Chain, Conferral, Demand, Kinds, Source,
};
use toolbound_seals::PendingCall;
use toolbound_wire::edit;

use crate::catalogue::Catalogue;
use crate::refusal::{Fault, excerpt};
use crate::tool_call::ToolCall;
use crate::{Mode, PassOn, Policy, Refusal, Rights, retry};

/// With no bound of its own and more tools than this, a guard confers only the tool being called.
const CONFERRED_TOOLS: usize = 256;
/// How many arguments of one refused call are offered to the operator.
const OFFERED_ARGUMENTS: usize = 8;

#[derive(Debug)]
pub(crate) struct Authority {
    pub(crate) state_prefix: String,
    /// The start of this guard's hop, up to its bound.
    hop_start: String,
    /// What the config's rules draw from results.
    pub(crate) sources: Vec<Source>,
    /// The caller's, where the config has `[callers]`.
    rights: Option<Arc<Rights>>,
    kinds: Kinds,
    /// The tools whose schemas `kinds` has taken in.
    tools_read: HashSet<String>,
    /// Every exposed tool, for a guard with no bound of its own.
    every_tool: Option<Option<lattice::LocalBound>>,
    /// Compiled chains by their text. The empty text stands for absent provenance.
    memo: HashMap<Box<str>, Arc<Compiled>>,
    memo_bytes: usize,
}

#[derive(Debug)]
struct Compiled {
    /// The delegation's hops, then the host's.
    chain: Option<Chain>,
    conferral: OnceLock<Conferral>,
}

/// The guard's hop for one call.
pub(crate) struct OwnHop {
    /// `None` where the chain cannot be read, and so must not be extended.
    pub(crate) json: Option<String>,
    /// What must be met before the call may go on with it.
    pub(crate) demands: Vec<Demand>,
    /// What audit mode lets pass.
    pub(crate) violation: Option<Refusal>,
}

impl Authority {
    pub(crate) fn new(policy: &Policy, rights: Option<Arc<Rights>>) -> Self {
        let callers = rights.as_deref().and_then(Rights::tools);
        let own_sources = policy.bound.iter().chain(callers).flat_map(lattice::LocalBound::sources);
        Self {
            state_prefix: retry::prefix(policy),
            sources: own_sources.chain(&policy.sources_elsewhere).cloned().collect(),
            hop_start: format!(r#"{{"component":{},"bound":"#, quote(&policy.component)),
            rights,
            kinds: policy.kinds.clone(),
            tools_read: HashSet::new(),
            every_tool: None,
            memo: HashMap::new(),
            memo_bytes: 0,
        }
    }

    /// Checks the call against every hop, the guard's own bound, and the rules of its sealed links.
    pub(crate) fn confer(
        &mut self,
        policy: &Policy,
        call: &ToolCall<'_>,
        sealed: Option<&PendingCall>,
        tool: &Declaration,
        catalogue: &Catalogue,
    ) -> Result<OwnHop, Refusal> {
        let compiled = match self.compile(policy, call.provenance) {
            Ok(compiled) => compiled,
            Err(refusal) => {
                let violation = Some(policy.mode.excuse(refusal)?);
                return Ok(OwnHop { json: None, demands: Vec::new(), violation });
            }
        };
        self.read_schema(tool);
        let lasting = policy.bound.as_ref().or_else(|| {
            let few = |tools: Vec<_>| {
                (tools.len() <= CONFERRED_TOOLS).then(|| lattice::LocalBound::allow_tools(tools))
            };
            self.every_tool.get_or_insert_with(|| few(catalogue.exposed_tools().collect())).as_ref()
        });
        let own = lasting.map_or_else(
            || Cow::Owned(lattice::LocalBound::allow_tools([&call.name])),
            Cow::Borrowed,
        );
        let (chain, limits) = (compiled.chain.as_ref(), &policy.limits.bounds);
        let once = OnceLock::new();
        let kept = if lasting.is_some() { &compiled.conferral } else { &once };
        let conferral = || {
            kept.get_or_init(|| {
                let offered = offered(&own, policy.pass_on.as_ref(), chain, catalogue);
                let rights = self.rights.as_deref();
                let callers = rights.and_then(|it| granted(it, &own, &offered, policy, catalogue));
                Conferral::within(&offered, callers.as_ref(), chain, limits)
            })
        };

        let judged = Call::from_node(&call.name, call.arguments, &self.kinds).with_limits(limits);
        let callers = self.rights.as_deref().and_then(|it| Some((it, it.tools()?)));
        let for_caller = |judged: &Call<'_>| {
            let Some((rights, tools)) = callers else { return Ok(Vec::new()) };
            let assessed = tools.assess(None, std::iter::empty(), judged);
            assessed.map(lattice::Provisional::into_demands).map_err(|outside| {
                let tables = rights.tables().join(", ");
                explain(&outside, Vec::new(), policy, chain).with_remedy(format_args!(
                    "stay within what [callers] gives this caller, as a member of {tables}"
                ))
            })
        };
        // The text comes first, so that no caller can have a path looked up that its rules refuse.
        let as_text = for_caller(&judged);
        let is_a_roots = policy.seals.is_first_hop_a_roots(sealed);
        let judged = judged.with_resolver(policy.resolver).trusting_first_hop(is_a_roots);
        let links = sealed.map_or(&[][..], PendingCall::link_rules);
        let links = policy.seals.held_rules.iter().chain(links).map(|it| (it.hop(), it.rules()));
        let mut demands = Vec::new();
        let assessed = as_text.and_then(|as_text| {
            let provisional = own.assess(chain, links, &judged).map_err(|outside| {
                explain(&outside, overlooked(&outside, &own, call, &self.kinds), policy, chain)
            })?;
            Ok((
                provisional,
                if policy.resolver.is_some() { for_caller(&judged)? } else { as_text },
            ))
        });
        let (bound, violation) = match assessed {
            Ok((provisional, of_caller)) => {
                // They are met last, so that a call that is refused for anything else is not charged.
                let Ok(admitted) = provisional.admit_if(|later| {
                    demands = later.to_vec();
                    Ok::<_, Infallible>(())
                });
                demands.extend(of_caller);
                (conferral().bound_for(&admitted), None)
            }
            Err(outside) => {
                let violation = policy.mode.excuse(outside)?;
                (conferral().bound_for_refused().into(), Some(violation))
            }
        };
        Ok(OwnHop { json: Some([&self.hop_start, &*bound, "}"].concat()), demands, violation })
    }

    fn compile(
        &mut self,
        policy: &Policy,
        provenance: Option<Node<'_>>,
    ) -> Result<Arc<Compiled>, Refusal> {
        let text = provenance.map_or("", Node::raw);
        if let Some(compiled) = self.memo.get(text) {
            return Ok(Arc::clone(compiled));
        }
        let limits = &policy.limits.bounds;
        let mut chain =
            provenance.map(|node| Chain::from_node(node, limits)).transpose().map_err(malformed)?;
        // An empty chain admits nothing, and must not vanish behind the delegation's hops.
        if let Some(held) = policy.seals.held_provenance.as_deref()
            && chain.as_ref().is_none_or(|chain| !chain.hops().is_empty())
        {
            let hops = [held, text].map(|json| edit::get(json, &["chain"]).and_then(edit::items));
            let hops: Vec<_> = hops.into_iter().flatten().flatten().collect();
            let joined = format!(r#"{{"v":1,"chain":[{}]}}"#, hops.join(","));
            chain = Some(Chain::parse(joined.as_bytes(), limits).map_err(malformed)?);
        }
        let compiled = Arc::new(Compiled { chain, conferral: OnceLock::new() });
        // Each entry also holds a conferral, so even a short chain is charged a share.
        let charge = text.len().max(4 << 10);
        if charge <= policy.limits.memo_bytes {
            if self.memo_bytes + charge > policy.limits.memo_bytes {
                self.memo.clear();
                self.memo_bytes = 0;
            }
            self.memo_bytes += charge;
            self.memo.insert(text.into(), Arc::clone(&compiled));
        }
        Ok(compiled)
    }

    fn read_schema(&mut self, tool: &Declaration) {
        if self.tools_read.contains(tool.name()) {
            return;
        }
        self.tools_read.insert(tool.name().to_owned());
        self.kinds.fill_from_tool(tool.name(), tool.document().ok().as_ref().map(Document::root));
    }
}

impl Policy {
    /// Whether some rule refuses an argument of an approved tool only for not naming it.
    pub fn overlooks(&self, tool: &str, argument: &str) -> bool {
        let mut locks = self.approved.iter().chain([&self.baseline]);
        let Some(approval) = locks.find_map(|lock| lock.get(Kind::Tool, tool)) else {
            return false;
        };
        let (mut kinds, document) = (Kinds::new(), approval.declaration().document().ok());
        let schema = kinds.fill_from_tool(tool, document.as_ref().map(Document::root)).schema(tool);
        let mut rules = self.bound.iter().flat_map(lattice::LocalBound::rules);
        rules.any(|rule| rule.tool() == tool && rule.overlooks(argument, schema))
    }
}

impl Mode {
    /// In audit mode a violation is noted and the call goes on. Otherwise it ends the call.
    pub(crate) fn excuse(self, violation: Refusal) -> Result<Refusal, Refusal> {
        match self {
            Self::Audit => Ok(violation),
            Self::Enforce => Err(violation),
        }
    }
}

/// What the guard's hop holds before the chain narrows it. For a deputy that is also the rules
/// for tools that it lacks, so the guard's own bound alone speaks for those that it has.
fn offered(
    own: &lattice::LocalBound,
    pass_on: Option<&PassOn>,
    chain: Option<&Chain>,
    catalogue: &Catalogue,
) -> lattice::LocalBound {
    let others = match (pass_on, chain.and_then(|chain| chain.hops().last())) {
        (Some(PassOn::Bounds(bounds)), _) => bounds,
        (Some(PassOn::Chain), Some(last)) => std::slice::from_ref(last.bound()),
        _ => return own.clone(),
    };
    own.with_other_tools(others, |tool| !catalogue.declares(tool))
}

/// What the caller's rights leave of `offered`, unless that is all of it.
fn granted(
    rights: &Rights,
    own: &lattice::LocalBound,
    offered: &lattice::LocalBound,
    policy: &Policy,
    catalogue: &Catalogue,
) -> Option<lattice::LocalBound> {
    if policy.pass_on.is_none() {
        return rights.tools().cloned();
    }
    let onward = rights.onward.clone().unwrap_or_else(|| vec![offered.cover()]);
    let here = rights.tools().unwrap_or(own);
    Some(here.with_other_tools(&onward, |tool| !catalogue.declares(tool)))
}

fn malformed(error: lattice::Error) -> Refusal {
    let argument = error.argument().map(|name| excerpt(name).to_owned());
    Refusal::new(error.code(), format_args!("its provenance is malformed: {error}"))
        .with_fault(Fault { hop: error.hop(), rule: error.rule(), argument, ..Fault::default() })
        .with_remedy("correct the component that wrote the chain")
}

/// The arguments without which the guard's own rule would have admitted the call.
fn overlooked(
    outside: &lattice::Refusal,
    own: &lattice::LocalBound,
    call: &ToolCall<'_>,
    kinds: &Kinds,
) -> Vec<String> {
    let at = outside.rule().filter(|_| outside.is_unnamed() && outside.hop().is_none());
    let Some(rule) = at.and_then(|at| own.rules().nth(at)) else { return Vec::new() };
    let names = call.arguments.into_iter().flat_map(Node::members).map(|(name, _)| name);
    let names = names.filter(|name| rule.overlooks(name, kinds.schema(&call.name)));
    names.take(OFFERED_ARGUMENTS).map(Cow::into_owned).collect()
}

fn explain(
    outside: &lattice::Refusal,
    overlooked: Vec<String>,
    policy: &Policy,
    chain: Option<&Chain>,
) -> Refusal {
    let server = &policy.server;
    let earlier = chain.map_or(0, |chain| chain.hops().len());
    let is_own = outside.hop().is_none() && chain.is_none_or(|chain| !chain.hops().is_empty());
    let argument = outside.argument().map(excerpt);
    // The detail names any kind that would lift it. That is no remedy: it may be what an attack wants.
    let remedy = match is_own {
        true if !overlooked.is_empty() && policy.mode == Mode::Enforce => {
            format!("leave it out, or ask the user to allow it with `{}`", policy.approve_command)
        }
        true => format!("stay within [[servers.{server}.allow]], or widen it in the config"),
        false => "stay within what was delegated, or ask that delegator for more".to_owned(),
    };
    let component = outside.component().or(is_own.then_some(&policy.component));
    let refusal = Refusal::new(outside.code(), outside).with_overlooked(overlooked);
    refusal.with_remedy(remedy).with_fault(Fault {
        hop: outside.hop().or(is_own.then_some(earlier)),
        component: component.map(|name| excerpt(name).to_owned()),
        rule: outside.rule(),
        argument: argument.map(str::to_owned),
        reading: outside.reading().map(|reading| reading.to_string()),
        lifted_by: outside.lifted_by().map(lattice::ArgumentKind::as_str),
    })
}
