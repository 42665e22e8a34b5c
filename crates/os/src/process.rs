//! Finding and starting programs.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

#[cfg(unix)]
pub use crate::system::process::Lifeline;
pub use crate::system::process::{Child, command, executable, name, spawn};

/// Whether `program` is only a name, and so is searched for.
pub(crate) fn is_bare(program: &Path) -> bool {
    program.components().count() == 1
}

/// Every file that `program` could mean, in the order that a shell would try them. `search` stands
/// in for `PATH`, and relative paths start from `cwd`, which is not itself searched.
pub fn candidates(
    program: &Path,
    search: &OsStr,
    cwd: &Path,
) -> impl Iterator<Item = PathBuf> + use<> {
    // To Unix an empty entry means the working directory. On Windows it is a stray semicolon.
    let listed = std::env::split_paths(search).filter(|it| cfg!(unix) || it != Path::new(""));
    let folders = if is_bare(program) { listed.collect() } else { vec![PathBuf::new()] };
    let (program, cwd) = (program.to_owned(), cwd.to_owned());
    folders.into_iter().filter_map(move |folder| executable(&cwd.join(folder).join(&program)))
}
