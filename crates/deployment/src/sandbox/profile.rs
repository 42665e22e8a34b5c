//! From a profile to a sandbox, and words for the operator about one.

use toolbound_confinement::{Basis, Profile};
use toolbound_sandbox::{Dimension, Level, Sandbox};
use toolbound_sandbox_capabilities::{Baseline, Exceptions};

use crate::config::{Launch, Server};

/// An error if the config names a key that could not be found to protect.
pub fn sandbox_for(
    profile: &Profile,
    baseline: impl FnOnce(&Exceptions) -> Baseline,
) -> Result<Sandbox, &str> {
    let safeguards = &profile.safeguards;
    let limited = |sandbox: Sandbox| {
        sandbox.max_level(safeguards.max_level).max_landlock_abi(safeguards.max_landlock_abi)
    };
    if let Some(exceptions) = &profile.baseline {
        return Ok(limited(Sandbox::baseline(&baseline(exceptions))));
    }
    safeguards.unprotected.as_deref().map_or(Ok(()), Err)?;
    let sandbox = limited(Sandbox::new(profile.block.clone())).protect(&safeguards.lock);
    let sandbox = safeguards.protected.iter().fold(sandbox, Sandbox::protect);
    let sandbox = safeguards.denied.iter().fold(sandbox, Sandbox::deny);
    Ok(safeguards.accepted.iter().copied().fold(sandbox, Sandbox::accept_unenforced))
}

/// Sentences for the operator about a launch under this profile.
pub fn notes(profile: &Profile, server: &Server, launch: &Launch) -> Vec<String> {
    let of_variables = super::variables::notes(server, launch, profile);
    if profile.baseline.is_some() {
        return profile.safeguards.unprotected.iter().cloned().chain(of_variables).collect();
    }
    let demoted = profile.demoted.iter().map(|grant| {
        format!("{grant:?} is read-only until the first approval creates the lock in it")
    });
    demoted.chain(of_variables).collect()
}

/// A refusal, with the config's own way out of it.
pub fn explain(refusal: &toolbound_sandbox::Error) -> String {
    let remedy = match refusal {
        toolbound_sandbox::Error::Unenforceable { dimensions, .. } => {
            format!(": accept_unenforced = {:?}", names(dimensions))
        }
        _ => String::new(),
    };
    format!("{refusal}{remedy} ({})", refusal.code())
}

/// Each dimension as the config spells it.
pub fn names(dimensions: &[Dimension]) -> Vec<&'static str> {
    dimensions.iter().map(|dimension| dimension.as_str()).collect()
}

/// What holds a server, and how well, in one line.
pub fn headline(basis: Basis, level: Level, claims: &[Dimension]) -> String {
    let part = |claim: &Dimension| match claim {
        Dimension::Filesystem => Some("files"),
        Dimension::Network => Some("sockets"),
        Dimension::Env => Some("other processes' variables"),
        Dimension::Subprocess => None,
    };
    match claims {
        _ if basis == Basis::Baseline && !toolbound_sandbox::EXISTS => {
            "not confined: it runs with all of your access".to_owned()
        }
        [_, ..] if basis == Basis::Baseline => {
            let parts = Vec::from_iter(claims.iter().filter_map(part)).join(", ");
            format!("under {basis}, which this machine cannot enforce for {parts} ({level})")
        }
        [] => format!("held to {basis} by the kernel ({level})"),
        _ => format!(
            "under {basis}, which is only a claim for {} ({level})",
            names(claims).join(", ")
        ),
    }
}
