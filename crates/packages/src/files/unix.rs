//! A folder that is held open, so that no link can take its place.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags, linkat, mkdirat, openat, renameat, unlinkat};

const READING: OFlags =
    OFlags::RDONLY.union(OFlags::NOFOLLOW).union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

pub(super) struct Folder(OwnedFd);

impl Folder {
    pub(super) fn at(path: &Path) -> io::Result<Self> {
        Ok(Self(rustix::fs::open(path, READING | OFlags::DIRECTORY, Mode::empty())?))
    }

    pub(super) fn enter(&self, name: &OsStr) -> io::Result<Self> {
        Ok(Self(openat(&self.0, name, READING | OFlags::DIRECTORY, Mode::empty())?))
    }

    pub(super) fn create_folder(&self, name: &OsStr) -> io::Result<()> {
        Ok(mkdirat(&self.0, name, Mode::RWXU)?)
    }

    pub(super) fn open(&self, name: &OsStr) -> io::Result<File> {
        Ok(openat(&self.0, name, READING, Mode::empty())?.into())
    }

    pub(super) fn create(&self, name: &str) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        Ok(openat(&self.0, name, flags, Mode::RUSR | Mode::WUSR)?.into())
    }

    pub(super) fn link(&self, name: &OsStr, folder: &Self, new: &str) -> io::Result<()> {
        Ok(linkat(&self.0, name, &folder.0, new, AtFlags::empty())?)
    }

    pub(super) fn rename(&self, name: &str, new: &OsStr) -> io::Result<()> {
        Ok(renameat(&self.0, name, &self.0, new)?)
    }

    pub(super) fn remove(&self, name: &OsStr) -> io::Result<()> {
        Ok(unlinkat(&self.0, name, AtFlags::empty())?)
    }

    pub(super) fn remove_folder(&self, name: &OsStr) -> io::Result<()> {
        Ok(unlinkat(&self.0, name, AtFlags::REMOVEDIR)?)
    }
}

pub(super) fn open(path: &Path) -> io::Result<File> {
    Ok(rustix::fs::open(path, READING, Mode::empty())?.into())
}

pub(super) fn path_from(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

pub(super) fn metadata(entry: &std::fs::DirEntry) -> io::Result<Metadata> {
    entry.metadata()
}

/// What is locked to lock a folder.
pub(crate) fn gate(folder: &Path) -> io::Result<File> {
    File::open(folder)
}

/// Whether a folder has this name, or a file has that of a folder above it.
pub(crate) fn is_blocked(path: &Path) -> bool {
    let found = path.symlink_metadata();
    found.map_or_else(|cause| cause.kind() == io::ErrorKind::NotADirectory, |it| it.is_dir())
}

/// Whether the system would run it.
pub(crate) fn is_runnable(_: &Path, file: &Metadata) -> bool {
    file.mode() & 0o111 != 0
}

/// Differs whenever a program has written to the file in the usual way.
pub(crate) fn stamp(file: &Metadata) -> String {
    format!("{} {}.{}", file.len(), file.mtime(), file.mtime_nsec())
}

/// Has `to` read as `from` does, which need not exist.
pub(crate) fn mirror(from: &Path, to: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(from, to)
}
