//! What confines a server, and what this machine enforces.

mod baseline;
mod pause;
mod profile;
mod terms;
mod variables;

use std::collections::BTreeMap;
use std::fmt;

use toolbound_confinement::{Basis, Profile};
pub use toolbound_sandbox::{Dimension, EXISTS, Level, Support};
use toolbound_sandbox_capabilities::{Baseline, Capabilities, Exceptions, Store, Surroundings};

pub use self::baseline::{allow_runner, baseline_for};
pub use self::profile::{explain, headline, names, notes, sandbox_for};
pub use self::terms::{canonicalize, safeguards, write_grants_over};
pub use self::variables::{held_back, holding_keys, kept_from_signed};
use crate::Deployment;
use crate::config::{Endpoint, Server};

/// What this machine enforces, found by building a sandbox and running nothing in it.
pub fn machine() -> Support {
    toolbound_sandbox::Sandbox::default().probe()
}

/// The baseline's list for this user, by group.
pub fn stores() -> Vec<Store> {
    let (home, user) = (crate::paths::home(), toolbound_os::user_id().unwrap_or_default());
    let variable = &|name: &str| std::env::var_os(name);
    home.iter().flat_map(|home| Baseline::stores(&Surroundings { home, user, variable })).collect()
}

/// What confines a server, and how. It displays as one line. Escape its text before showing it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Confinement {
    /// Where the block comes from.
    pub basis: Basis,
    /// All that any of the server's processes is granted.
    pub block: Capabilities,
    /// Whether it runs from the package cache, and so may also write its own folder there.
    pub has_package_folder: bool,
    /// What is taken out of those grants.
    pub denied: Vec<std::path::PathBuf>,
    /// Under the baseline, its exceptions. The block is then empty, and means nothing.
    pub exceptions: Option<Exceptions>,
    /// Each approved tool's own block, where tools are isolated from each other.
    pub per_tool: BTreeMap<String, Capabilities>,
    /// The level that a launch gets here.
    pub level: Level,
    /// The Landlock ABI that it uses, or 0.
    pub landlock_abi: u32,
    /// The dimensions that are not enforced here, for which the block is only a claim.
    pub claims: Vec<Dimension>,
    /// Why a launch would be refused.
    pub refusal: Option<String>,
    /// Sentences for the operator.
    pub notes: Vec<String>,
}

/// What would confine `server` if it started now. `None` for a URL, and for a server that is
/// [exempt](Server::baseline_exemption). The server is not started.
pub fn confinement(deployment: &Deployment, server: &Server) -> Option<Confinement> {
    let launch = match server.endpoint() {
        Endpoint::Command(launch) => launch,
        other if other.is_remote() => return None,
        _ => &crate::config::Launch::default(),
    };
    let plan = server.terms().plan_or_baseline()?;
    let (block, safeguards) = (plan.union(), safeguards(deployment, server));
    let profile = match plan.basis() {
        Basis::Baseline => Profile::baseline(&server.sandboxing.baseline, &safeguards),
        _ => Profile::new(&block, &safeguards, canonicalize),
    };
    let baseline = |exceptions: &_| baseline::baseline_for(deployment, server, launch, exceptions);
    let (support, refusal) = match sandbox_for(&profile, baseline) {
        Ok(sandbox) => match sandbox.check() {
            Ok(support) => (support, None),
            Err(error) => (sandbox.probe(), Some(explain(&error))),
        },
        Err(fault) => (machine(), Some(fault.to_string())),
    };
    // In the order that a launch meets them.
    let refusal = server.launch().and_then(|it| crate::code::cache_refusal(it, &block)).or(refusal);
    let mut notes = support.notes().to_vec();
    notes.extend(profile::notes(&profile, server, launch));
    Some(Confinement {
        basis: plan.basis(),
        block,
        has_package_folder: deployment.has_package_folder(server),
        denied: safeguards.denied,
        exceptions: profile.baseline,
        per_tool: plan.isolated_tools().cloned().unwrap_or_default(),
        level: support.level(),
        landlock_abi: support.landlock_abi(),
        claims: support.unenforceable().to_vec(),
        refusal,
        notes,
    })
}

impl Confinement {
    /// Whether the server would start, with the kernel holding it to the whole block.
    pub fn is_enforced(&self) -> bool {
        self.claims.is_empty() && self.refusal.is_none()
    }
}

impl fmt::Display for Confinement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.refusal {
            Some(refusal) => write!(f, "cannot start: {refusal}"),
            None => f.write_str(&headline(self.basis, self.level, &self.claims)),
        }
    }
}
