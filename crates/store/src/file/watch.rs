use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

/// The coarsest timestamps in use are FAT's, at two seconds.
const TIMESTAMP_GRAIN: Duration = Duration::from_millis(2100);

/// Polls a file for changes, normally at the cost of one `stat`.
///
/// Make it before the first read of the file, so that no change falls between the two.
#[derive(Debug)]
pub struct Watch {
    path: PathBuf,
    stamp: Result<Stamp, io::ErrorKind>,
    /// Kept while the file is so new that another write could leave the same stamp.
    contents: Option<[u8; 32]>,
}

#[derive(Debug, PartialEq, Eq)]
struct Stamp {
    is_file: bool,
    inode: (u64, u64),
    length: u64,
    modified: Option<SystemTime>,
    changed: (i64, i64),
}

impl Watch {
    /// Starts from the file as it is now. It need not exist.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let mut watch =
            Self { path: path.into(), stamp: Err(io::ErrorKind::Other), contents: None };
        watch.changed();
        watch
    }

    /// Whether the file was written, replaced, created or removed since the last look.
    pub fn changed(&mut self) -> bool {
        let stamp = Stamp::of(&self.path).map_err(|error| error.kind());
        let is_new = stamp.as_ref().is_ok_and(Stamp::is_new);
        let contents =
            if is_new || self.contents.is_some() { digest(&self.path, &stamp) } else { None };
        let changed = stamp != self.stamp || (self.contents.is_some() && contents != self.contents);
        self.stamp = stamp;
        self.contents = contents.filter(|_| is_new);
        changed
    }
}

impl Stamp {
    fn of(path: &Path) -> io::Result<Self> {
        let metadata = fs::metadata(path)?;
        let identity = toolbound_os::identity(path, &metadata)?;
        Ok(Self {
            is_file: metadata.is_file(),
            inode: identity.inode,
            length: metadata.len(),
            modified: metadata.modified().ok(),
            changed: identity.changed,
        })
    }

    fn is_new(&self) -> bool {
        let distance = |at: SystemTime| at.elapsed().unwrap_or_else(|ahead| ahead.duration());
        self.modified.is_some_and(|at| distance(at) < TIMESTAMP_GRAIN)
    }
}

fn digest(path: &Path, stamp: &Result<Stamp, io::ErrorKind>) -> Option<[u8; 32]> {
    // Reading a pipe would take its bytes from the real reader.
    stamp.as_ref().ok().filter(|stamp| stamp.is_file)?;
    let mut file = File::open(path).ok()?.take(super::DEFAULT_MAX_BYTES);
    let mut hasher = Sha256::new();
    let mut buffer = [0; 16 << 10];
    loop {
        match file.read(&mut buffer).ok()? {
            0 => return Some(hasher.finalize().into()),
            length => hasher.update(buffer.get(..length)?),
        }
    }
}
