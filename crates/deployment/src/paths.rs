//! Paths as a user gives them.

use std::path::{Path, PathBuf};

#[cfg(unix)]
use rustix::io::Errno;
use toolbound_provenance_lattice::DirEntry;

use crate::Error;

pub(crate) fn home() -> Option<PathBuf> {
    std::env::home_dir().filter(|home| home.is_absolute())
}

/// An absolute path, with a leading `~` expanded: hosts start a guard without a shell.
pub fn absolute(path: &Path) -> Result<PathBuf, Error> {
    let no_home =
        || Error::file(path, "`~` cannot be expanded, since HOME is not set to an absolute path");
    let expanded = match path.strip_prefix("~") {
        Ok(rest) => home().ok_or_else(no_home)?.join(rest),
        Err(_) => path.to_owned(),
    };
    let absolute = std::path::absolute(expanded).map_err(|problem| Error::file(path, problem))?;
    // A `..` would reach bounds through `${config_dir}`. Only the file system can say what it means.
    let climbing = absolute.ancestors().find(|start| start.ends_with(".."));
    let resolved = climbing.and_then(|start| {
        Some(toolbound_os::real_path(start).ok()?.join(absolute.strip_prefix(start).ok()?))
    });
    Ok(resolved.unwrap_or(absolute))
}

/// Creates a folder for its owner alone.
pub fn create_private_folder(path: &Path) -> Result<(), Error> {
    toolbound_os::create_private_folder(path).map_err(|cause| Error::file(path, cause))
}

/// What is at a path, for rules that follow symbolic links.
#[cfg(unix)]
pub(crate) fn dir_entry(path: &[u8]) -> DirEntry {
    /// No system's limit on a whole path is lower, nor any file system's on a name higher.
    const SHORT: usize = 1024;
    let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
    match rustix::fs::readlink(path, Vec::new()) {
        Ok(target) => DirEntry::Link(target.into_bytes()),
        Err(Errno::INVAL) if !path.contains(&0) => DirEntry::Plain,
        Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => DirEntry::Missing,
        // A longer one may be reachable through links, and hide another.
        Err(Errno::NAMETOOLONG) if path.len() < SHORT || name.len() > SHORT => DirEntry::Missing,
        Err(_) => DirEntry::Unknown,
    }
}

/// A junction counts as a link, and so does an 8.3 alias, to the long name.
#[cfg(windows)]
pub(crate) fn dir_entry(path: &[u8]) -> DirEntry {
    use std::io::ErrorKind::{InvalidFilename, NotADirectory, NotFound};
    let Ok(path) = str::from_utf8(path).map(Path::new) else { return DirEntry::Unknown };
    let name = path.file_name().unwrap_or_default();
    let target = match path.symlink_metadata() {
        Ok(found) => {
            let may_be_alias = name.as_encoded_bytes().contains(&b'~');
            // The long name comes first even for a link, since a rule may refuse that name.
            match may_be_alias.then(|| toolbound_os::long_name(path)) {
                Some(Err(_)) => None,
                Some(Ok(long)) if !long.eq_ignore_ascii_case(name) => Some(PathBuf::from(long)),
                _ if found.is_symlink() => path.read_link().ok(),
                _ => return DirEntry::Plain,
            }
        }
        Err(cause) if matches!(cause.kind(), InvalidFilename | NotADirectory | NotFound) => {
            return DirEntry::Missing;
        }
        // Unlike on Unix, a folder that is closed to us does not bar the way through it.
        Err(_) => None,
    };
    let target = target.and_then(|it| it.into_os_string().into_string().ok());
    target.map_or(DirEntry::Unknown, |it| DirEntry::Link(it.into_bytes()))
}
