//! A short cut for the commonest trapped call: opening a file to read, where all may be read.
//!
//! It only ever lets the kernel go on with the call, so Landlock and the mounts still decide.
//! Whatever it cannot tell at little cost takes the usual way.

use std::ffi::{OsString, c_int};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{Mode, OFlags, open, readlinkat};

use super::file_calls::{CALLS, Intent};
use super::setup::c_string;
use super::sys;
use super::trap::Trap;

/// What is opened there depends on who asks.
const PERSONAL: [&str; 2] = ["/proc", "/dev"];

#[derive(Default)]
pub(super) struct PlainReads {
    /// The thread that asked last, and its folder of descriptors in `/proc`.
    descriptors: Option<(c_int, OwnedFd)>,
}

impl PlainReads {
    /// Whether the call only reads a file, through no link, in a folder of which `is_open` holds.
    pub(super) fn covers(&mut self, trap: &Trap, is_open: impl FnOnce(&Path) -> bool) -> bool {
        self.judge(trap, is_open).unwrap_or(false)
    }

    fn judge(&mut self, trap: &Trap, is_open: impl FnOnce(&Path) -> bool) -> Option<bool> {
        let (_, operands) = CALLS.iter().find(|(call, _)| *call == trap.call)?;
        let [(operand, Intent::Open(flags))] = **operands else { return None };
        let flags = trap.int(flags);
        if flags & (libc::O_ACCMODE | libc::O_CREAT) != 0 {
            return None;
        }
        let (base, path) = operand.read(trap).ok()?;
        let name = path.as_os_str().as_bytes();
        // A block takes note of this one, to excuse what the C library reads next.
        if name.ends_with(b"nsswitch.conf") {
            return None;
        }
        if flags & libc::O_NOFOLLOW != 0 && !name.contains(&b'/') && name != b".." {
            // As a walk of a tree does it. The kernel has resolved the folder already.
            let folder = self.folder(trap.thread, base)?;
            return Some(!is_personal(&folder) && is_open(&folder));
        }
        if path.components().any(|part| part == Component::ParentDir) {
            return None;
        }
        let path =
            if path.is_absolute() { path } else { self.folder(trap.thread, base)?.join(path) };
        let has_no_link = || {
            let opened = sys::open_resolved(&c_string(&path).ok()?);
            Some(opened.err().is_none_or(|error| error.kind() == io::ErrorKind::NotFound))
        };
        Some(!is_personal(&path) && is_open(path.parent()?) && has_no_link()?)
    }

    /// Where one of the thread's descriptors leads, or its working folder.
    fn folder(&mut self, thread: c_int, descriptor: c_int) -> Option<PathBuf> {
        let descriptors = match self.descriptors.take() {
            Some((known, descriptors)) if known == thread => descriptors,
            _ => {
                let flags = OFlags::PATH | OFlags::CLOEXEC;
                open(format!("/proc/{thread}/fd"), flags, Mode::empty()).ok()?
            }
        };
        let link = match descriptor {
            libc::AT_FDCWD => "../cwd".to_owned(),
            number => number.to_string(),
        };
        // Once its thread has gone the folder is empty, whoever has that id next.
        let target = readlinkat(&descriptors, link, Vec::new()).ok()?;
        self.descriptors = Some((thread, descriptors));
        Some(OsString::from_vec(target.into_bytes()).into())
    }
}

/// Also if it is the root, which holds them.
fn is_personal(path: &Path) -> bool {
    path.parent().is_none() || PERSONAL.iter().any(|folder| path.starts_with(folder))
}
