//! Reading files as people save them, and changing them so that a crash or a rival loses nothing.

mod edit;
mod text;
mod watch;

use std::fs::File;
use std::io::Read;
use std::path::Path;

pub use self::edit::{Edit, create_private, move_private, replace};
pub use self::text::Text;
pub use self::watch::Watch;
pub use crate::error::is_contents;
use crate::{Error, ErrorKind};

/// A size cap that suits a config, a lock or a bundle: 256 MiB.
pub const DEFAULT_MAX_BYTES: u64 = 256 << 20;

/// Reads a file's exact bytes. A pipe will do; nothing past `max_bytes` is held.
pub fn read_bytes(path: impl AsRef<Path>, max_bytes: u64) -> Result<Vec<u8>, Error> {
    let path = path.as_ref();
    let read = || {
        // Windows refuses to open a folder, and does not say why.
        if cfg!(windows) && path.is_dir() {
            return Err(ErrorKind::NotAFile);
        }
        let file = toolbound_os::patiently(|| File::open(path)).map_err(ErrorKind::reading)?;
        let metadata = file.metadata().map_err(ErrorKind::Read)?;
        if metadata.is_dir() {
            return Err(ErrorKind::NotAFile);
        }
        if metadata.len() > max_bytes {
            return Err(ErrorKind::TooLarge(max_bytes));
        }
        let mut bytes = Vec::with_capacity(metadata.len().try_into().unwrap_or(0));
        file.take(max_bytes.saturating_add(1)).read_to_end(&mut bytes).map_err(ErrorKind::Read)?;
        if bytes.len() as u64 > max_bytes { Err(ErrorKind::TooLarge(max_bytes)) } else { Ok(bytes) }
    };
    read().map_err(|kind| kind.at(path))
}

/// Reads a text file in UTF-8, or in UTF-16 if its byte order mark says so. Lines may end in CRLF.
pub fn read_text(path: impl AsRef<Path>, max_bytes: u64) -> Result<Text, Error> {
    Text::decode(read_bytes(&path, max_bytes)?, path)
}
