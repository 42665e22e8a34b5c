//! Being started by `uvx` or `npx`.

use std::env;
use std::path::Path;
use std::process::{Command, ExitCode};

use toolbound_deployment::own_program;

/// The runner whose cache this program is in. Its user has no `toolbound` in `PATH`.
pub(crate) fn name() -> Option<&'static str> {
    holding(own_program()?)
}

/// Whether a cleaning of some runner's cache would take this file, or the one that it links to.
pub(crate) fn is_cached(file: &Path) -> bool {
    file.is_absolute()
        && file.canonicalize().is_ok_and(|real| holding(file).or(holding(&real)).is_some())
}

fn holding(path: &Path) -> Option<&'static str> {
    path.iter().filter_map(|name| name.to_str()).find_map(|name| match name {
        "_npx" => Some("npx"),
        _ => name.strip_prefix("archive-v")?.parse::<u32>().ok().map(|_| "uvx"),
    })
}

/// `uvx` puts our environment first in `PATH`, so a server whose command is `python` would get one
/// that lacks its packages. This starts the program again with that folder last.
pub(crate) fn step_out_of_uvx() -> Option<ExitCode> {
    name().filter(|runner| *runner == "uvx")?;
    let own = own_program()?.canonicalize().ok()?;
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
