//! A folder that was seen to be no link or junction. A server that swaps it at that very moment
//! gains nothing, since no sandbox holds it here.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::windows::fs::MetadataExt as _;
use std::path::{Path, PathBuf};

use toolbound_os::patiently;

const RUNNABLE: [&str; 7] = ["bat", "cmd", "com", "dll", "exe", "ps1", "pyd"];

pub(super) struct Folder(PathBuf);

impl Folder {
    pub(super) fn at(path: &Path) -> io::Result<Self> {
        let is_folder = path.symlink_metadata()?.is_dir();
        is_folder.then(|| Self(path.into())).ok_or(io::ErrorKind::NotADirectory.into())
    }

    pub(super) fn enter(&self, name: &OsStr) -> io::Result<Self> {
        Self::at(&self.0.join(name))
    }

    pub(super) fn create_folder(&self, name: &OsStr) -> io::Result<()> {
        fs::create_dir(self.0.join(name))
    }

    pub(super) fn open(&self, name: &OsStr) -> io::Result<File> {
        open(&self.0.join(name))
    }

    pub(super) fn create(&self, name: &str) -> io::Result<File> {
        File::create_new(self.0.join(name))
    }

    pub(super) fn link(&self, name: &OsStr, folder: &Self, new: &str) -> io::Result<()> {
        fs::hard_link(self.0.join(name), folder.0.join(new))
    }

    pub(super) fn rename(&self, name: &str, new: &OsStr) -> io::Result<()> {
        patiently(|| fs::rename(self.0.join(name), self.0.join(new)))
    }

    pub(super) fn remove(&self, name: &OsStr) -> io::Result<()> {
        fs::remove_file(self.0.join(name))
    }

    pub(super) fn remove_folder(&self, name: &OsStr) -> io::Result<()> {
        fs::remove_dir(self.0.join(name))
    }
}

pub(super) fn open(path: &Path) -> io::Result<File> {
    let is_file = path.symlink_metadata()?.is_file();
    if is_file { File::open(path) } else { Err(io::ErrorKind::InvalidInput.into()) }
}

pub(super) fn path_from(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// A folder's listing lags behind a file that is open, or was written under another name.
pub(super) fn metadata(entry: &fs::DirEntry) -> io::Result<Metadata> {
    entry.path().symlink_metadata()
}

/// What is locked to lock a folder: a file beside it, so that it can be removed meanwhile.
pub(crate) fn gate(folder: &Path) -> io::Result<File> {
    let path = folder.with_added_extension("lock");
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

/// Whether a folder has this name, or a file has that of a folder above it.
pub(crate) fn is_blocked(path: &Path) -> bool {
    let nearest = path.ancestors().find_map(|it| Some((it, it.symlink_metadata().ok()?)));
    nearest.is_some_and(|(found, metadata)| metadata.is_dir() == (found == path))
}

/// Whether the system would run it.
pub(crate) fn is_runnable(path: &Path, _: &Metadata) -> bool {
    path.extension().is_some_and(|own| RUNNABLE.iter().any(|it| own.eq_ignore_ascii_case(it)))
}

/// Differs whenever a program has written to the file in the usual way.
pub(crate) fn stamp(file: &Metadata) -> String {
    format!("{} {}", file.len(), file.last_write_time())
}

/// Has `to` read as `from` does, which need not exist. A link would need a privilege.
pub(crate) fn mirror(from: &Path, to: &Path) -> io::Result<()> {
    fs::write(to, if from.exists() { fs::read(from)? } else { Vec::new() })
}
