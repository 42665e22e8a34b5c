//! Noticing a new quarantine without a read of the database.

use std::fs::File;
use std::io::{Seek as _, SeekFrom};

/// A file that grows by a byte with each quarantine, and its length when it was opened.
#[derive(Debug)]
pub struct Tally {
    file: File,
    length: u64,
}

impl Tally {
    #[cfg(feature = "sqlite")]
    pub(super) fn open(path: &std::path::Path) -> std::io::Result<Self> {
        let file = toolbound_os::open_private(File::options().append(true).create(true), path)?;
        Ok(Self { length: file.metadata()?.len(), file })
    }

    #[cfg(feature = "sqlite")]
    pub(super) fn add_one(mut self) -> std::io::Result<()> {
        std::io::Write::write_all(&mut self.file, b".")
    }

    /// Whether no process has recorded a quarantine since. It costs one system call.
    pub fn is_unchanged(&self) -> bool {
        (&self.file).seek(SeekFrom::End(0)).is_ok_and(|length| length == self.length)
    }
}
