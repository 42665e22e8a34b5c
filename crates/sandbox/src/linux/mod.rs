//! Confinement on Linux.
//!
//! The caller forks a *keeper*, which builds the namespaces, forks the *server* and outlives it.
//! The server restricts itself with Landlock and seccomp and executes the program. A *supervisor*
//! thread in the caller answers the system calls that seccomp traps.
//!
//! One rule keeps that sound. Another thread of the server can rewrite a trapped call's memory, so
//! a call is let through only if its registers justify that or the kernel will judge it again.
//! Otherwise the supervisor makes the call itself, on its own copy of the arguments.

#![expect(unsafe_code, reason = "rustix has no clone, exec, signal, seccomp or Landlock calls")]

mod account;
mod baseline;
mod block;
mod confine;
mod control_socket;
mod dns;
mod dns_query;
mod file_calls;
mod files;
mod filter;
mod grants;
mod keeper;
mod landlock;
mod levels;
mod locate;
mod metadata;
mod mounts;
mod network;
mod plain_reads;
mod plan;
mod program;
mod program_files;
mod report;
mod resolution;
mod setup;
mod shared_memory;
mod shebang;
mod socket_address;
mod spawn;
mod supervisor;
mod sys;
mod system_files;
mod temporary;
mod trap;
mod workers;

pub use self::account::account_home;
use self::grants::Grants;
use crate::{Child, Command, Error, Pipes, Sandbox, Support};

pub(crate) fn launch(sandbox: &Sandbox, command: &Command) -> Result<(Child, Pipes), Error> {
    match &sandbox.baseline {
        Some(baseline) => baseline::launch(sandbox, baseline, command),
        None => block::launch(sandbox, command),
    }
}

/// Gives the notes on the grants.
pub(crate) fn check_grants(sandbox: &Sandbox, support: &Support) -> Result<Vec<String>, Error> {
    if let Some(baseline) = &sandbox.baseline {
        return Ok(baseline::notes(baseline));
    }
    let grants = Grants::new(sandbox, Vec::new())?;
    grants.require_maskable(support)?;
    Ok(grants.notes().collect())
}

pub(crate) fn probe(sandbox: &Sandbox) -> Support {
    if sandbox.baseline.is_some() { baseline::probe(sandbox) } else { block::probe(sandbox) }
}
