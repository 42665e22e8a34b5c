//! Finding a program as the system would, without running it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read as _;
use std::path::{Path, PathBuf};

use toolbound_os::process;

/// `search` stands in for this process's `PATH`.
pub(super) fn find(program: &Path, search: Option<&OsStr>, cwd: Option<&Path>) -> Option<PathBuf> {
    let search = search.map(OsStr::to_owned).or_else(|| std::env::var_os("PATH"));
    process::candidates(program, &search.unwrap_or_default(), cwd.unwrap_or(Path::new(""))).next()
}

/// What a script's `#!` line runs. It goes stale when a virtual environment moves.
pub(super) fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    File::open(script).ok()?.take(256).read_to_end(&mut start).ok()?;
    let line = start.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?;
    let mut words = str::from_utf8(line).ok()?.split([' ', '\t']).filter(|word| !word.is_empty());
    let first = words.next()?;
    let is_name = |word: &&str| first.ends_with("/env") && !word.contains(['-', '=']);
    Some(words.next().filter(is_name).unwrap_or(first).into())
}

/// The script in a command such as `node /srv/index.js`, where its path is certain.
pub(super) fn script(command: &[OsString]) -> Option<&Path> {
    let [program, script, ..] = command else { return None };
    let program = process::name(program);
    let program = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let is_literal = !script.to_string_lossy().contains(['$', '{']);
    // Node would try extensions for a path that has none.
    let is_certain =
        |script: &&Path| is_literal && script.is_absolute() && script.extension().is_some();
    let runs_scripts = ["node", "bun", "python", "ruby", "sh", "bash"].contains(&program);
    Some(Path::new(script)).filter(|script| runs_scripts && is_certain(script))
}

/// In a sticky folder, others cannot replace what is not theirs.
#[cfg(unix)]
pub(super) fn is_world_writable(path: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt as _;
    path.metadata().is_ok_and(|it| it.permissions().mode() & 0o1002 == 0o002)
}
