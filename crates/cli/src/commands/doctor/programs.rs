//! Finding a program as the system would, without running it.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};

/// `search` stands in for this process's `PATH`.
pub(super) fn find(program: &Path, search: Option<&OsStr>, cwd: Option<&Path>) -> Option<PathBuf> {
    let from_cwd = |path: &Path| cwd.map_or(path.to_owned(), |cwd| cwd.join(path));
    let is_bare = program.parent() == Some(Path::new(""));
    if !is_bare {
        return Some(from_cwd(program)).filter(|path| is_executable(path));
    }
    let search = search.map(OsStr::to_owned).or_else(|| std::env::var_os("PATH"))?;
    let mut candidates = std::env::split_paths(&search).map(|dir| from_cwd(&dir.join(program)));
    candidates.find(|path| is_executable(path))
}

fn is_executable(path: &Path) -> bool {
    path.is_file() && mode(path).is_none_or(|mode| mode & 0o111 != 0)
}

pub(super) fn mode(path: &Path) -> Option<u32> {
    Some(path.metadata().ok()?.permissions().mode())
}
