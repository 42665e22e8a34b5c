use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use toolbound_os::{open_private, patiently};

use super::{MAX_RECORD_BYTES, rotated_numbers, rotated_path};
use crate::file::Edit;
use crate::{Error, ErrorKind, os};

/// How long we go on trusting that the open file still has the log's name.
const RECHECK_AFTER: Duration = Duration::from_millis(100);
const ROTATION_PATIENCE: Duration = Duration::from_secs(5);
const ATTEMPTS: usize = 8;
const KEPT_BUFFER_BYTES: usize = 64 << 10;

/// When the log is rotated, and how much of it is kept. The default is 16 MiB and 7 old files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rotation {
    /// A new file starts once the log has this many bytes.
    pub max_bytes: u64,
    /// How many rotated files are kept. One always is.
    pub keep: usize,
}

impl Default for Rotation {
    fn default() -> Self {
        Self { max_bytes: 16 << 20, keep: 7 }
    }
}

/// Appends records. One costs a `write` and a look at the file, with no allocation, and on Unix no lock.
///
/// A record survives the death of the process once [`Log::append`] returns, and a power cut once
/// [`Log::sync`] does. Processes share a log safely on a local file system, but not over NFS.
#[derive(Debug)]
pub struct Log {
    path: PathBuf,
    rotation: Rotation,
    file: File,
    /// The offset just past our last whole line.
    end: u64,
    checked: Instant,
    line: Vec<u8>,
}

impl Log {
    /// Opens the log, creating it and its folders for their owner alone if need be.
    pub fn open(path: impl AsRef<Path>, rotation: Rotation) -> Result<Self, Error> {
        let path = path.as_ref();
        let path = os::follow_links(path).map_err(|error| ErrorKind::Write(error).at(path))?;
        let file = open_live(&path)?;
        let rotation =
            Rotation { max_bytes: rotation.max_bytes.max(1), keep: rotation.keep.max(1) };
        Ok(Self { path, rotation, file, end: 0, checked: Instant::now(), line: Vec::new() })
    }

    /// Appends one JSON text, given without a line end. After an error the record may be missing,
    /// and the log can still be used.
    pub fn append(&mut self, record: &[u8]) -> Result<(), Error> {
        if record.is_empty() || memchr::memchr2(b'\n', b'\r', record).is_some() {
            return Err(ErrorKind::NotOneLine.at(&self.path));
        }
        if record.len() > MAX_RECORD_BYTES {
            return Err(ErrorKind::TooLarge(MAX_RECORD_BYTES as u64).at(&self.path));
        }
        self.line.extend_from_slice(record);
        self.line.push(b'\n');
        let outcome = self.append_line();
        self.line.clear();
        self.line.shrink_to(KEPT_BUFFER_BYTES);
        outcome
    }

    /// Waits until the records in the current file are on the disk.
    pub fn sync(&self) -> Result<(), Error> {
        let synced = self.file.sync_data().and_then(|()| os::sync_folder_above(&self.path));
        synced.map_err(|error| self.failed(error))
    }

    fn append_line(&mut self) -> Result<(), Error> {
        for attempt in 0..ATTEMPTS {
            if attempt > 0
                || self.end >= self.rotation.max_bytes
                || self.checked.elapsed() > RECHECK_AFTER
            {
                self.move_to_live_file()?;
            }
            match self.write_once() {
                Ok(true) => return Ok(()),
                Err(error) if error.kind() != io::ErrorKind::Interrupted => {
                    return Err(self.failed(error));
                }
                _ => {}
            }
        }
        Err(self.failed(io::Error::other("the record was cut short again and again")))
    }

    /// Says whether the record now stands on a line of its own, in a file that has a name.
    ///
    /// Another process can die in the middle of a line at any moment, so a look before the write
    /// would need a lock. We look afterwards: a record that landed on a torn line has ended that
    /// line, and is written again.
    fn write_once(&mut self) -> io::Result<bool> {
        if toolbound_os::append(&self.file, &self.line)? < self.line.len() {
            return Ok(false);
        }
        let (length, links) = os::length_and_links(&self.file)?;
        // Some network file systems count no links for any file.
        if links == 0 && !os::is_at(&self.file, &self.path)? {
            return Ok(false);
        }
        if self.end.checked_add(self.line.len() as u64) == Some(length) {
            // Nobody else has written since our last line.
            self.end = length;
            return Ok(true);
        }
        let end = self.file.stream_position()?;
        let start = end.saturating_sub(self.line.len() as u64);
        if std::mem::replace(&mut self.end, end) == start || start == 0 {
            return Ok(true);
        }
        let mut before = [0];
        self.file.seek(SeekFrom::Start(start - 1))?;
        Ok(self.file.read(&mut before)? == 1 && before == *b"\n")
    }

    /// Rotates the log if it is full, and opens it again if it was rotated or removed.
    fn move_to_live_file(&mut self) -> Result<(), Error> {
        if self.end >= self.rotation.max_bytes && self.is_live()? {
            let _lock = Edit::begin_within(&self.path, ROTATION_PATIENCE)?;
            if self.is_live()? {
                self.rotate().map_err(|error| self.failed(error))?;
            }
        }
        if !self.is_live()? {
            self.file = open_live(&self.path)?;
            self.end = 0;
        }
        self.checked = Instant::now();
        Ok(())
    }

    fn rotate(&self) -> io::Result<()> {
        let old = rotated_numbers(&self.path)?;
        let number = old.last().map_or(Some(1), |last| last.checked_add(1));
        let number = number.ok_or_else(|| io::Error::other("no number is left to rotate to"))?;
        patiently(|| fs::rename(&self.path, rotated_path(&self.path, number)))?;
        let mut surplus = old.iter().rev().skip(self.rotation.keep - 1);
        surplus.try_for_each(|number| fs::remove_file(rotated_path(&self.path, *number)))
    }

    fn is_live(&self) -> Result<bool, Error> {
        os::is_at(&self.file, &self.path).map_err(|error| self.failed(error))
    }

    fn failed(&self, error: io::Error) -> Error {
        ErrorKind::Write(error).at(&self.path)
    }
}

fn open_live(path: &Path) -> Result<File, Error> {
    if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
        return Err(ErrorKind::NotAFile.at(path));
    }
    let open = || open_private(os::wary().read(true).append(true).create(true), path);
    open()
        .or_else(|_| os::create_folders_above(path).and_then(|()| open()))
        .and_then(os::refuse_link)
        .map_err(|error| ErrorKind::Write(error).at(path))
}
