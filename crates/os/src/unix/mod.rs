#[cfg(feature = "process")]
pub(crate) mod process;

use std::fs::{DirBuilder, File, Metadata, OpenOptions, TryLockError};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt as _, MetadataExt as _, OpenOptionsExt as _};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use rustix::io::Errno;

use crate::Identity;

/// An open file, pipe or socket.
pub type Handle = std::os::fd::OwnedFd;

/// The system's codes for a want of descriptors or memory.
pub const SHORTAGES: [i32; 3] =
    [Errno::MFILE.raw_os_error(), Errno::NFILE.raw_os_error(), Errno::NOMEM.raw_os_error()];

/// Options that neither follow a link nor wait on a pipe. Pass what they open through [`refuse_link`].
pub fn wary() -> OpenOptions {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK;
    OpenOptions::new().custom_flags(flags.bits().cast_signed()).clone()
}

/// Fails if [`wary`] options have opened a link itself, which only Windows does.
pub fn refuse_link(file: File) -> io::Result<File> {
    Ok(file)
}

/// Opens a file with options that may create it, for its owner alone.
pub fn open_private(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    options.mode(0o600).open(path)
}

/// Creates a file for its owner alone, and opens it to write. The name must be free.
pub fn create_private(path: &Path) -> io::Result<File> {
    open_private(File::options().write(true).create_new(true), path)
}

/// As [`create_private`], for a file that will replace another. Its mode is the caller's to set.
pub fn create_like(path: &Path, _old: &Path) -> io::Result<File> {
    create_private(path)
}

/// Creates whichever of a folder and those above it are missing, for their owner alone.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).recursive(true).create(path)
}

/// Takes an exclusive lock that keeps out other locks, and no reader, until the file is closed.
pub fn try_lock(file: &File) -> Result<(), TryLockError> {
    file.try_lock()
}

/// One write to a file that was opened to append, which no other process's overlaps.
pub fn append(mut file: &File, bytes: &[u8]) -> io::Result<usize> {
    io::Write::write(&mut file, bytes)
}

/// Opens, renames or removes a file. Only on Windows can another process be in the way.
pub fn patiently<T>(mut step: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    step()
}

/// Where a path leads, with every link followed.
pub fn real_path(path: impl AsRef<Path>) -> io::Result<PathBuf> {
    path.as_ref().canonicalize()
}

/// That of the file which `metadata` was just read from at this path.
pub fn identity(_path: &Path, metadata: &Metadata) -> io::Result<Identity> {
    let (inode, changed) =
        ((metadata.dev(), metadata.ino()), (metadata.ctime(), metadata.ctime_nsec()));
    Ok(Identity { inode, links: metadata.nlink(), changed })
}

/// That of an open file.
pub fn identity_of(file: &File) -> io::Result<Identity> {
    identity(Path::new(""), &file.metadata()?)
}

/// A second handle to a stream, such as standard output.
pub fn duplicate(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

/// Writes without the standard library's lock, which a write that never ends would keep.
pub fn write_stderr(bytes: &[u8]) -> io::Result<usize> {
    Ok(rustix::io::write(io::stderr(), bytes)?)
}

/// This process's user, where users have numbers.
pub fn user_id() -> Option<u32> {
    Some(rustix::process::geteuid().as_raw())
}
