//! The draft that will be renamed over a file is also that file's lock. So nothing stays beside
//! the file, and a killed writer leaves one draft at most, which the next writer clears away.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use toolbound_os::patiently;

use super::Text;
use crate::error::if_exists;
use crate::{Error, ErrorKind, os};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

/// The sole right, among all processes that use this crate, to read a file and then replace it.
///
/// Readers need no lock: they see the old bytes or the new. Dropping an `Edit` changes nothing.
/// A symbolic link stays a link, and its target is replaced. Missing folders are created, private.
#[derive(Debug)]
#[must_use = "the file changes only on `commit`"]
pub struct Edit {
    target: PathBuf,
    draft_path: PathBuf,
    draft: File,
    private: bool,
}

impl Edit {
    /// Locks the file, which need not exist. It will keep its mode and owner.
    /// Another writer is waited for, up to 30 s.
    pub fn begin(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::begin_within(path, DEFAULT_TIMEOUT)
    }

    /// Like [`Edit::begin`], but gives up after `timeout`.
    pub fn begin_within(path: impl AsRef<Path>, timeout: Duration) -> Result<Self, Error> {
        Self::lock(path.as_ref(), false, timeout)
    }

    /// Like [`Edit::begin`], but the new file will be readable by its owner alone.
    pub fn begin_private(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::lock(path.as_ref(), true, DEFAULT_TIMEOUT)
    }

    /// Where the new text of `target`, which is no link, lies until it is committed.
    pub fn draft_of(target: &Path) -> PathBuf {
        let name = target.file_name().unwrap_or_default();
        target.with_file_name(OsString::from_iter([
            ".".as_ref(),
            name,
            ".toolbound-draft".as_ref(),
        ]))
    }

    fn lock(path: &Path, private: bool, timeout: Duration) -> Result<Self, Error> {
        let failed = |error| ErrorKind::Write(error).at(path);
        let target = os::follow_links(path).map_err(failed)?;
        let is_special = fs::metadata(path).is_ok_and(|metadata| !metadata.is_file());
        if is_special || target.file_name().is_none() {
            return Err(ErrorKind::NotAFile.at(path));
        }
        let draft_path = Self::draft_of(&target);
        os::create_folders_above(&target).map_err(failed)?;

        let started = Instant::now();
        let mut pause = Duration::from_micros(200);
        loop {
            // Only a file that is new and not private takes its mode from the umask.
            let create = || match private {
                true => toolbound_os::create_private(&draft_path),
                false if target.exists() => toolbound_os::create_like(&draft_path, &target),
                false => File::create_new(&draft_path),
            };
            if let Some(draft) = claim(&draft_path, create).map_err(failed)? {
                return Ok(Self { target, draft_path, draft, private });
            }
            let obstacle = clear_abandoned(&draft_path);
            if started.elapsed() > timeout {
                return Err(match obstacle {
                    Ok(()) => ErrorKind::Busy(timeout).at(path),
                    Err(error) => ErrorKind::Write(error).at(&draft_path),
                });
            }
            thread::sleep(pause);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// The file's exact bytes, or `None` if it does not exist.
    pub fn read_bytes(&self, max_bytes: u64) -> Result<Option<Vec<u8>>, Error> {
        if_exists(super::read_bytes(&self.target, max_bytes))
    }

    /// The file's text, or `None` if it does not exist.
    pub fn read_text(&self, max_bytes: u64) -> Result<Option<Text>, Error> {
        if_exists(super::read_text(&self.target, max_bytes))
    }

    /// Replaces the file, atomically and durably, and unlocks it.
    pub fn commit(self, bytes: impl AsRef<[u8]>) -> Result<(), Error> {
        self.commit_after(bytes, || Ok(()))
    }

    /// As [`commit`](Self::commit), but `first` runs once the bytes are on the disk, just before
    /// they replace the file. If it fails, they do not.
    pub fn commit_after<E: From<Error>>(
        self,
        bytes: impl AsRef<[u8]>,
        first: impl FnOnce() -> Result<(), E>,
    ) -> Result<(), E> {
        let failed = |error| ErrorKind::Write(error).at(&self.target);
        let prepare = || {
            if let Some(old) = os::found(fs::metadata(&self.target))?.filter(|_| !self.private) {
                os::inherit(&self.draft, &old)?;
            }
            self.fill(bytes.as_ref())
        };
        prepare().map_err(failed)?;
        first()?;
        patiently(|| fs::rename(&self.draft_path, &self.target)).map_err(failed)?;
        Ok(os::sync_folder_above(&self.target).map_err(failed)?)
    }

    /// Removes the file, and says whether it existed.
    pub fn remove(self) -> Result<bool, Error> {
        let removed = patiently(|| fs::remove_file(&self.target))
            .and_then(|()| os::sync_folder_above(&self.target));
        Ok(os::found(removed).map_err(|error| ErrorKind::Write(error).at(&self.target))?.is_some())
    }

    fn fill(&self, bytes: &[u8]) -> io::Result<()> {
        (&self.draft).write_all(bytes)?;
        self.draft.sync_all()
    }
}

impl Drop for Edit {
    fn drop(&mut self) {
        // After a commit the name may already be the next writer's. A failure here leaves a draft
        // that the next writer clears.
        if os::is_at(&self.draft, &self.draft_path).unwrap_or(false) {
            drop(fs::remove_file(&self.draft_path));
        }
    }
}

/// Makes a new draft and locks it. We never write to a file that someone else put there.
fn claim(path: &Path, create: impl Fn() -> io::Result<File>) -> io::Result<Option<File>> {
    match patiently(create) {
        Ok(draft) => Ok(holds(&draft, path)?.then_some(draft)),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(None),
        Err(error) => Err(error),
    }
}

/// Removes a draft that nobody has locked. If its maker was only slow, it notices and starts over.
fn clear_abandoned(path: &Path) -> io::Result<()> {
    // NFS locks only what is open for writing, but the draft of a read-only file cannot be.
    let opened = os::wary().write(true).open(path).or_else(|_| os::wary().read(true).open(path));
    match os::found(opened.and_then(os::refuse_link))? {
        Some(draft) if holds(&draft, path)? => fs::remove_file(path),
        _ => Ok(()),
    }
}

/// Whether we got the lock on `draft` while it still had this name. Only such a holder renames or
/// removes it.
fn holds(draft: &File, path: &Path) -> io::Result<bool> {
    match toolbound_os::try_lock(draft) {
        Ok(()) => os::is_at(draft, path),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Creates or replaces a file, atomically and durably, as [`Edit`] does.
pub fn replace(path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> Result<(), Error> {
    Edit::begin(path)?.commit(bytes)
}

/// Creates a file that only its owner can read, whole or not at all. It never overwrites.
pub fn create_private(path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> Result<(), Error> {
    let path = path.as_ref();
    let vacant = || match fs::symlink_metadata(path) {
        Ok(_) => Err(ErrorKind::AlreadyExists.at(path)),
        Err(_) => Ok(()),
    };
    let failed = |error| ErrorKind::Write(error).at(path);
    vacant()?;
    let edit = Edit::begin_private(path)?;
    edit.fill(bytes.as_ref()).map_err(failed)?;
    // Unlike a rename, a link fails if the name is taken. Where there are none, the lock must do.
    if fs::hard_link(&edit.draft_path, path).is_err() {
        vacant()?;
        fs::rename(&edit.draft_path, path).map_err(failed)?;
    }
    os::sync_folder_above(path).map_err(failed)
}

/// Moves a private file, if there is one, to a place that has none. A crash leaves it in one or both.
pub fn move_private(from: &Path, to: &Path) -> Result<(), Error> {
    if !from.exists() || to.exists() {
        return Ok(());
    }
    let old = Edit::begin_private(from)?;
    create_private(to, super::read_bytes(from, super::DEFAULT_MAX_BYTES)?)?;
    old.remove().map(drop)
}
