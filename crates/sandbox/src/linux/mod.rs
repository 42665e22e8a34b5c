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

mod confine;
mod control_socket;
mod dns;
mod dns_query;
mod files;
mod filter;
mod grants;
mod keeper;
mod landlock;
mod metadata;
mod mounts;
mod network;
mod plan;
mod program;
mod program_files;
mod report;
mod setup;
mod shebang;
mod socket_address;
mod spawn;
mod supervisor;
mod sys;
mod system_files;
mod trap;

use self::grants::Grants;
use self::plan::ForkPlan;
use self::program::Program;
use self::spawn::{StartFailure, Started};
use crate::{Child, Command, Error, Level, Pipes, Sandbox, Support};

const NO_LANDLOCK: &str = "Landlock is not available (it needs Linux 5.13, with Landlock enabled)";

pub(crate) fn launch(sandbox: &Sandbox, command: &Command) -> Result<(Child, Pipes), Error> {
    let program = Program::find(sandbox, command)?;
    let grants = Grants::new(sandbox, program_files::files(&program))?;
    let mut support = best_case(sandbox);
    while support.level != Level::Unconfined {
        if !sandbox.observe_only {
            sandbox.require_accepted(&support.unenforceable, NO_LANDLOCK)?;
            grants.require_maskable(&support)?;
        }
        match spawn::start(&ForkPlan::new(sandbox, &support, &grants, Some(&program))?) {
            Ok(started) => {
                support.notes.extend(grants.notes());
                return supervisor::run(sandbox, support, grants, &program, started);
            }
            Err(StartFailure::Level(reason)) => support = lowered(support, reason),
            Err(StartFailure::Launch(error)) => return Err(error),
        }
    }
    crate::unconfined::launch(sandbox, command, support.notes.last().map_or("", String::as_str))
}

/// Gives the notes on the grants.
pub(crate) fn check_grants(sandbox: &Sandbox, support: &Support) -> Result<Vec<String>, Error> {
    let grants = Grants::new(sandbox, Vec::new())?;
    grants.require_maskable(support)?;
    Ok(grants.notes().collect())
}

pub(crate) fn probe(sandbox: &Sandbox) -> Support {
    let bare = Sandbox::default();
    let attempt = |support: &Support| -> Result<Started, StartFailure> {
        let grants = Grants::new(&bare, Vec::new())?;
        spawn::start(&ForkPlan::new(&bare, support, &grants, None)?)
    };
    let mut support = best_case(sandbox);
    while support.level != Level::Unconfined {
        match attempt(&support) {
            Ok(_) => break,
            Err(StartFailure::Level(reason)) => support = lowered(support, reason),
            Err(StartFailure::Launch(error)) => support = lowered(support, error.to_string()),
        }
    }
    support
}

fn best_case(sandbox: &Sandbox) -> Support {
    let abi = landlock::abi().min(sandbox.max_landlock_abi);
    let mut notes = Vec::new();
    if abi == 0 {
        notes.push(NO_LANDLOCK.to_owned());
    }
    if sandbox.max_level != Level::Namespaces {
        notes.push(format!("the level is limited to {}", sandbox.max_level));
    }
    Support::at(sandbox.max_level, abi, notes)
}

fn lowered(mut support: Support, reason: String) -> Support {
    let (level, what) = match support.level {
        Level::Namespaces => (Level::Fallback, "namespaces are not available"),
        _ => (Level::Unconfined, "system calls cannot be supervised"),
    };
    support.notes.push(format!("{what}: {reason}"));
    Support::at(level, support.landlock_abi, support.notes)
}
