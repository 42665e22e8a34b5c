//! Being started by `uvx` or `npx`.

use std::env;
use std::process::{Command, ExitCode};

/// The runner whose cache this program is in. Its user has no `toolbound` in `PATH`.
pub(crate) fn name() -> Option<&'static str> {
    let own = env::current_exe().ok()?;
    let is_in = |name: &str| own.iter().any(|part| part.to_string_lossy().starts_with(name));
    [("_npx", "npx"), ("archive-v", "uvx")].into_iter().find(|(it, _)| is_in(it)).map(|it| it.1)
}

/// `uvx` puts our environment first in `PATH`, so a server whose command is `python` would get one
/// that lacks its packages. This starts the program again with that folder last.
pub(crate) fn step_out_of_uvx() -> Option<ExitCode> {
    name().filter(|runner| *runner == "uvx")?;
    let own = env::current_exe().ok()?.canonicalize().ok()?;
    let folders = Vec::from_iter(env::split_paths(&env::var_os("PATH")?));
    let (ours, others): (Vec<_>, Vec<_>) =
        folders.iter().partition(|it| it.canonicalize().ok().as_deref() == own.parent());
    if others.is_empty() || ours.first() != folders.first().as_ref() {
        return None;
    }
    let mut again = Command::new(&own);
    again.args(env::args_os().skip(1)).env("PATH", env::join_paths([others, ours].concat()).ok()?);
    #[cfg(unix)]
    let _going_on_is_better = std::os::unix::process::CommandExt::exec(&mut again);
    let status = cfg!(windows).then(|| again.status().ok())??;
    Some(status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(2).into())
}
