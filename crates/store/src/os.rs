//! What differs between systems. Outside Unix, a file is as private as its folder.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

#[cfg(unix)]
use rustix::fs::OFlags;

const MAX_LINKS: usize = 40;

/// Options under which a new file is its owner's alone.
pub(crate) fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    options.mode(0o600);
    options
}

/// Options that neither follow a link nor wait on a pipe.
pub(crate) fn wary() -> OpenOptions {
    let mut options = private();
    #[cfg(unix)]
    options.custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed());
    options
}

/// Turns a missing file into `None`.
pub(crate) fn found<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Creates whichever folders above `path` are missing, for their owner alone.
pub(crate) fn create_folders_above(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    builder.mode(0o700);
    builder.recursive(true).create(folder_of(path))
}

/// Where `path` leads, whether or not a file is there yet.
pub(crate) fn follow_links(path: &Path) -> io::Result<PathBuf> {
    // Linux refuses to follow another user's link in a shared folder, and so must we.
    match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
        _ => {}
    }
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        match fs::read_link(&path) {
            Ok(target) => path = folder_of(&path).join(target),
            Err(_) => return Ok(path),
        }
    }
    Err(io::Error::other("too many levels of symbolic links"))
}

/// Makes a new name in the folder above `path` survive a power cut.
pub(crate) fn sync_folder_above(path: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match File::open(folder_of(path)).and_then(|folder| folder.sync_all()) {
        // Windows and some network file systems cannot sync a folder.
        Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => {
            Ok(())
        }
        other => other,
    }
}

/// Gives `file` the owner and mode of the file that it will replace.
pub(crate) fn inherit(file: &File, old: &Metadata) -> io::Result<()> {
    let mut permissions = old.permissions();
    #[cfg(unix)]
    if file.metadata()?.gid() != old.gid() && fchown(file, None, Some(old.gid())).is_err() {
        // What one group was granted must not pass to another.
        permissions.set_mode(old.mode() & !0o070);
    }
    // Only root may give a file away, and only root needs to.
    #[cfg(unix)]
    drop(fchown(file, Some(old.uid()), None));
    file.set_permissions(permissions)
}

/// Tells one file from another that later takes its name.
#[cfg(unix)]
pub(crate) fn inode(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

#[cfg(not(unix))]
pub(crate) fn inode(_: &Metadata) -> (u64, u64) {
    (0, 0)
}

/// Whether `path` still names the open `file`.
#[cfg(unix)]
pub(crate) fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    let Some(named) = found(fs::symlink_metadata(path))? else { return Ok(false) };
    Ok(inode(&named) == inode(&file.metadata()?))
}

#[cfg(not(unix))]
pub(crate) fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    found(File::open(path))?.map_or(Ok(false), |named| is_same(file, &named))
}

#[cfg(unix)]
pub(crate) fn is_same(a: &File, b: &File) -> io::Result<bool> {
    Ok(inode(&a.metadata()?) == inode(&b.metadata()?))
}

#[cfg(not(unix))]
pub(crate) fn is_same(a: &File, b: &File) -> io::Result<bool> {
    use same_file::Handle;
    Ok(Handle::from_file(a.try_clone()?)? == Handle::from_file(b.try_clone()?)?)
}

#[cfg(unix)]
pub(crate) fn is_deleted(file: &File) -> io::Result<bool> {
    Ok(file.metadata()?.nlink() == 0)
}

#[cfg(not(unix))]
pub(crate) fn is_deleted(_: &File) -> io::Result<bool> {
    Ok(false)
}

/// When the inode last changed. Unlike the time of modification, no program can set it.
#[cfg(unix)]
pub(crate) fn change_time(metadata: &Metadata) -> (i64, i64) {
    (metadata.ctime(), metadata.ctime_nsec())
}

#[cfg(not(unix))]
pub(crate) fn change_time(_: &Metadata) -> (i64, i64) {
    (0, 0)
}
