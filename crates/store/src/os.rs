//! Small steps on files, which the rest of the crate shares.

use std::fs::{self, File, Metadata};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use toolbound_os::{identity, identity_of};
pub(crate) use toolbound_os::{refuse_link, wary};

const MAX_LINKS: usize = 40;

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
    toolbound_os::create_private_folder(folder_of(path))
}

/// Where `path` leads, whether or not a file is there yet.
pub(crate) fn follow_links(path: &Path) -> io::Result<PathBuf> {
    // Linux refuses to follow another user's link in a shared folder, and so must we.
    match fs::metadata(path) {
        Err(error) if cfg!(unix) && error.kind() == io::ErrorKind::PermissionDenied => {
            return Err(error);
        }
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
#[cfg(unix)]
pub(crate) fn inherit(file: &File, old: &Metadata) -> io::Result<()> {
    let mut permissions = old.permissions();
    if file.metadata()?.gid() != old.gid() && fchown(file, None, Some(old.gid())).is_err() {
        // What one group was granted must not pass to another.
        permissions.set_mode(old.mode() & !0o070);
    }
    // Only root may give a file away, and only root needs to.
    drop(fchown(file, Some(old.uid()), None));
    file.set_permissions(permissions)
}

/// It was created with the old file's access list.
#[cfg(windows)]
pub(crate) fn inherit(_: &File, _: &Metadata) -> io::Result<()> {
    Ok(())
}

/// Whether `path` still names the open `file`.
pub(crate) fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    match fs::symlink_metadata(path).and_then(|named| identity(path, &named)) {
        // Windows may keep a removed file's name until it is closed, and lets nobody open it.
        Err(error) if cfg!(windows) && error.kind() == io::ErrorKind::PermissionDenied => Ok(false),
        named => Ok(found(named)?.map(|it| it.inode) == Some(identity_of(file)?.inode)),
    }
}

pub(crate) fn is_same(a: &File, b: &File) -> io::Result<bool> {
    Ok(identity_of(a)?.inode == identity_of(b)?.inode)
}

pub(crate) fn length_and_links(file: &File) -> io::Result<(u64, u64)> {
    // Asking for the file's times too would make Linux store a finer one at the next write.
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, StatxFlags, statx};
        let wanted = StatxFlags::SIZE | StatxFlags::NLINK;
        if let Ok(found) = statx(file, c"", AtFlags::EMPTY_PATH, wanted) {
            return Ok((found.stx_size, found.stx_nlink.into()));
        }
    }
    Ok((file.metadata()?.len(), identity_of(file)?.links))
}
