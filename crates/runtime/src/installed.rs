//! Where the guard's own program is kept for hosts, and how a user calls it.

use std::path::{Path, PathBuf};

use toolbound_config::shell_word;

use crate::paths;

/// No variable moves it: hosts hide them, and a snap points `XDG_DATA_HOME` at one of its revisions.
/// The baseline's list seals it.
const KEPT_IN: [&str; 4] = [".local", "share", "toolbound", "bin"];

/// Where `wrap` keeps a copy of this program, if it runs from a place that may not last.
pub fn kept_guard() -> Option<PathBuf> {
    let folder = paths::home()?.join(PathBuf::from_iter(KEPT_IN));
    Some(folder.join(format!("toolbound{}", std::env::consts::EXE_SUFFIX)))
}

/// This program, as a remedy spells it. Whoever has the kept copy may have no `toolbound` in `PATH`.
pub(crate) fn command_name() -> String {
    // By its folder, since an upgrade renames or unlinks a program that is running.
    let real_folder = |program: &Path| program.parent()?.canonicalize().ok();
    let own = std::env::current_exe().ok().and_then(|own| real_folder(&own));
    match kept_guard().filter(|kept| own.is_some() && real_folder(kept) == own) {
        None => "toolbound".to_owned(),
        Some(_) if cfg!(unix) => format!("~/{}/toolbound", KEPT_IN.join("/")),
        Some(kept) => shell_word(&kept.to_string_lossy()),
    }
}
