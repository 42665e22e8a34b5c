//! Systems on which nothing is enforceable.

use crate::{Child, Command, Error, Level, Pipes, Sandbox, Support};

const REASON: &str = if cfg!(windows) {
    "there is no sandbox on Windows, so servers are pinned but not confined"
} else if cfg!(target_os = "macos") {
    "there is no sandbox on macOS, so servers are pinned but not confined"
} else {
    "the sandbox needs Linux on x86-64 or AArch64, so servers are pinned but not confined"
};

pub(crate) fn launch(sandbox: &Sandbox, command: &Command) -> Result<(Child, Pipes), Error> {
    crate::unconfined::launch(sandbox, command, REASON)
}

pub(crate) fn check_grants(_: &Sandbox, _: &Support) -> Result<Vec<String>, Error> {
    Ok(Vec::new())
}

/// The home folder in the user's account, whatever `HOME` says. It is not looked up on this system.
pub fn account_home() -> Option<std::path::PathBuf> {
    None
}

pub(crate) fn probe(_: &Sandbox) -> Support {
    Support::at(Level::Unconfined, 0, vec![REASON.to_owned()])
}
