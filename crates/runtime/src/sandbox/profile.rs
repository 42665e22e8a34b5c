//! From a profile to a sandbox, and words for the operator about one.

use toolbound_confinement::{Basis, Profile};
use toolbound_sandbox::{Dimension, Level, Sandbox};
use toolbound_sandbox_capabilities::Access;

use crate::config::Launch;

/// An error if the config names a key that could not be found to protect.
pub(crate) fn sandbox_for(profile: &Profile) -> Result<Sandbox, &str> {
    let safeguards = &profile.safeguards;
    safeguards.unprotected.as_deref().map_or(Ok(()), Err)?;
    let sandbox = Sandbox::new(profile.block.clone())
        .max_level(safeguards.max_level)
        .max_landlock_abi(safeguards.max_landlock_abi)
        .protect(&safeguards.lock);
    let sandbox = safeguards.protected.iter().fold(sandbox, Sandbox::protect);
    Ok(safeguards.accepted.iter().copied().fold(sandbox, Sandbox::accept_unenforced))
}

pub(crate) fn notes(profile: &Profile, launch: &Launch) -> Vec<String> {
    let demoted = profile.demoted.iter().map(|grant| {
        format!("{grant:?} is read-only until the first approval creates the lock in it")
    });
    let hidden = launch.env.keys().filter(|name| {
        !toolbound_sandbox::is_always_visible(name) && !profile.block.permits(&Access::env(*name))
    });
    let hidden = hidden
        .map(|name| format!("the config sets {name}, but the block's `env` does not name it"));
    demoted.chain(hidden).collect()
}

/// A refusal, with the config's own way out of it.
pub(crate) fn explain(refusal: &toolbound_sandbox::Error) -> String {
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

pub(crate) fn headline(basis: Basis, level: Level, claims: &[Dimension]) -> String {
    match claims {
        [] => format!("held to {basis} by the kernel ({level})"),
        _ => format!(
            "under {basis}, which is only a claim for {} ({level})",
            names(claims).join(", ")
        ),
    }
}
