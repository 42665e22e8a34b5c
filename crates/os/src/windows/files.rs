//! Paths, locks and identities.
#![expect(unsafe_code, reason = "std has no lock on a range, and no stable identity of a file")]

use std::ffi::OsString;
use std::fs::{File, Metadata, OpenOptions, TryLockError};
use std::io;
use std::os::windows::ffi::{OsStrExt as _, OsStringExt as _};
use std::os::windows::fs::OpenOptionsExt as _;
use std::os::windows::io::AsRawHandle as _;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_DELETE_PENDING, ERROR_LOCK_VIOLATION, ERROR_SHARING_VIOLATION,
    INVALID_HANDLE_VALUE,
};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_BASIC_INFO, FILE_FLAG_BACKUP_SEMANTICS,
    FILE_FLAG_OPEN_REPARSE_POINT, FILE_READ_ATTRIBUTES, FileBasicInfo, FindClose, FindFirstFileW,
    GetFileInformationByHandle, GetFileInformationByHandleEx, LockFile, UnlockFile,
    WIN32_FIND_DATAW,
};

use crate::Identity;

const PATIENCE: Duration = Duration::from_secs(2);
/// The high half of the offset of the one byte that is locked, since nobody else can read that byte.
const FAR_OFF: u32 = 1 << 30;
const TICKS_A_SECOND: i64 = 10_000_000;

pub(super) fn checked(outcome: i32) -> io::Result<()> {
    if outcome == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// A path in a folder that exists, in the form that may be of any length.
pub(super) fn wide(path: &Path) -> io::Result<Vec<u16>> {
    let path = std::path::absolute(path)?;
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::NotFound)?;
    Ok(folder.canonicalize()?.join(name).as_os_str().encode_wide().chain([0]).collect())
}

fn is_one_of(error: &io::Error, codes: &[u32]) -> bool {
    error.raw_os_error().is_some_and(|code| codes.contains(&code.cast_unsigned()))
}

/// Takes an exclusive lock that keeps out other locks, and no reader, until the file is closed.
pub fn try_lock(file: &File) -> Result<(), TryLockError> {
    // SAFETY: the handle is open, and the rest are numbers.
    let locked = checked(unsafe { LockFile(file.as_raw_handle(), 0, FAR_OFF, 1, 0) });
    locked.map_err(|error| match is_one_of(&error, &[ERROR_LOCK_VIOLATION]) {
        true => TryLockError::WouldBlock,
        false => TryLockError::Error(error),
    })
}

/// One write to a file that was opened to append, which no other process's overlaps. Not every
/// file system sees to that, so writers take turns.
pub fn append(mut file: &File, bytes: &[u8]) -> io::Result<usize> {
    let started = Instant::now();
    loop {
        match try_lock(file) {
            Err(TryLockError::WouldBlock) if started.elapsed() < PATIENCE => {
                std::thread::sleep(Duration::from_micros(100));
            }
            locked => break locked?,
        }
    }
    let written = io::Write::write(&mut file, bytes);
    // SAFETY: the handle is open, and the rest are numbers.
    checked(unsafe { UnlockFile(file.as_raw_handle(), 0, FAR_OFF, 1, 0) }).and(written)
}

/// Opens, renames or removes a file, and tries again for 2 s while another process is in the way:
/// a reader, a virus scanner, or one that is removing it.
pub fn patiently<T>(mut step: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let (started, mut pause) = (Instant::now(), Duration::from_millis(1));
    let passing = [ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION, ERROR_DELETE_PENDING];
    loop {
        match step() {
            Err(error) if is_one_of(&error, &passing) && started.elapsed() < PATIENCE => {
                std::thread::sleep(pause);
                pause = (pause * 2).min(PATIENCE / 40);
            }
            outcome => return outcome,
        }
    }
}

/// Where a path leads, with every link followed. It starts with `\\?\`, which people and many
/// programs cannot use, only if no other spelling names the file.
pub fn real_path(path: impl AsRef<Path>) -> io::Result<PathBuf> {
    let real = path.as_ref().canonicalize()?;
    let plain = real.to_str().and_then(|text| match text.strip_prefix(r"\\?\UNC\") {
        Some(share) => Some(format!(r"\\{share}")),
        None => text.strip_prefix(r"\\?\").map(str::to_owned),
    });
    let means_the_same =
        |plain: &String| std::path::absolute(plain).is_ok_and(|read| read.as_os_str() == &**plain);
    Ok(plain.filter(means_the_same).map_or(real, PathBuf::from))
}

/// The name that its folder lists for a file that exists, which may be asked for by its 8.3 alias.
/// A link is not followed.
pub fn long_name(path: &Path) -> io::Result<OsString> {
    let (path, mut found) = (wide(path)?, WIN32_FIND_DATAW::default());
    // SAFETY: the path ends in a zero, and the search is closed only if it was opened.
    unsafe {
        let search = FindFirstFileW(path.as_ptr(), &raw mut found);
        checked((search != INVALID_HANDLE_VALUE).into())?;
        FindClose(search);
    }
    Ok(OsString::from_wide(found.cFileName.split(|unit| *unit == 0).next().unwrap_or_default()))
}

/// Options that follow no link. Pass what they open through [`refuse_link`].
pub fn wary() -> OpenOptions {
    OpenOptions::new().custom_flags(FILE_FLAG_OPEN_REPARSE_POINT).clone()
}

/// Fails if [`wary`] options have opened a link itself.
pub fn refuse_link(file: File) -> io::Result<File> {
    if file.metadata()?.is_symlink() { Err(io::Error::other("it is a link")) } else { Ok(file) }
}

/// That of the file which `metadata` was just read from at this path.
pub fn identity(path: &Path, metadata: &Metadata) -> io::Result<Identity> {
    let link = if metadata.is_symlink() { FILE_FLAG_OPEN_REPARSE_POINT } else { 0 };
    let mut options = File::options();
    options.access_mode(FILE_READ_ATTRIBUTES).custom_flags(FILE_FLAG_BACKUP_SEMANTICS | link);
    identity_of(&options.open(path)?)
}

/// That of an open file.
pub fn identity_of(file: &File) -> io::Result<Identity> {
    let (mut about, mut times) =
        (BY_HANDLE_FILE_INFORMATION::default(), FILE_BASIC_INFO::default());
    let (handle, size) = (file.as_raw_handle(), size_of::<FILE_BASIC_INFO>() as u32);
    // SAFETY: the handle is open, and each call gets the structure that it fills.
    unsafe {
        checked(GetFileInformationByHandle(handle, &raw mut about))?;
        checked(GetFileInformationByHandleEx(
            handle,
            FileBasicInfo,
            (&raw mut times).cast(),
            size,
        ))?;
    }
    let index = u64::from(about.nFileIndexHigh) << 32 | u64::from(about.nFileIndexLow);
    Ok(Identity {
        inode: (about.dwVolumeSerialNumber.into(), index),
        links: about.nNumberOfLinks.into(),
        changed: (times.ChangeTime / TICKS_A_SECOND, times.ChangeTime % TICKS_A_SECOND * 100),
    })
}
