//! Where the guard's own program is, where it is kept for hosts, and how a user calls it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use toolbound_config::shell_word;

use crate::paths;

/// No variable moves it: hosts hide them, and a snap points `XDG_DATA_HOME` at one of its revisions.
/// The baseline's list seals it.
const KEPT_IN: [&str; 4] = [".local", "share", "toolbound", "bin"];

/// The path that this program was started from. The first call reads it, so make one at start-up:
/// once an upgrade has replaced the file, the system gives another name.
pub fn own_program() -> Option<&'static Path> {
    static OWN: OnceLock<Option<PathBuf>> = OnceLock::new();
    OWN.get_or_init(|| std::env::current_exe().ok().map(as_started)).as_deref()
}

/// Linux marks the name of a program that was replaced, which may be even before its first step.
fn as_started(path: PathBuf) -> PathBuf {
    let unmarked = path.to_str().and_then(|it| it.strip_suffix(" (deleted)"));
    unmarked.filter(|_| !path.exists()).map(PathBuf::from).unwrap_or(path)
}

/// Where `wrap` keeps a copy of this program, if it runs from a place that may not last.
pub fn kept_guard() -> Option<PathBuf> {
    let folder = paths::home()?.join(PathBuf::from_iter(KEPT_IN));
    Some(folder.join(format!("toolbound{}", std::env::consts::EXE_SUFFIX)))
}

/// This program, as a remedy spells it. Whoever has the kept copy may have no `toolbound` in `PATH`.
#[derive(Clone, Copy, Debug)]
pub struct Toolbound;

impl fmt::Display for Toolbound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        static WORD: OnceLock<String> = OnceLock::new();
        f.write_str(WORD.get_or_init(command_word))
    }
}

fn command_word() -> String {
    // By its folder, since an upgrade renames or unlinks a program that is running.
    let real_folder = |program: &Path| program.parent()?.canonicalize().ok();
    let own = own_program().and_then(real_folder);
    match kept_guard().filter(|kept| own.is_some() && real_folder(kept) == own) {
        None => "toolbound".to_owned(),
        Some(_) if cfg!(unix) => format!("~/{}/toolbound", KEPT_IN.join("/")),
        Some(kept) => shell_word(&kept.to_string_lossy()),
    }
}
