//! The audit log: JSON Lines that any number of processes append to.
//!
//! A full `audit.jsonl` becomes `audit.jsonl.000001`, the next `audit.jsonl.000002`, and so on.
//! One rename does it, so a crash cannot leave the files half shifted.

mod reader;
mod writer;

use std::path::{Path, PathBuf};
use std::{fs, io};

pub use self::reader::{Line, Reader};
pub use self::writer::{Log, Rotation};
use crate::os;

/// The longest record that is written or read: 128 MiB.
const MAX_RECORD_BYTES: usize = 128 << 20;

fn rotated_path(live: &Path, number: u64) -> PathBuf {
    live.with_added_extension(format!("{number:06}"))
}

/// The numbers of the rotated files, oldest first.
fn rotated_numbers(live: &Path) -> io::Result<Vec<u64>> {
    let mut numbers = Vec::new();
    for entry in os::found(fs::read_dir(os::folder_of(live)))?.into_iter().flatten() {
        let path = entry?.path();
        let number = path.extension().and_then(|digits| digits.to_str()?.parse().ok());
        numbers.extend(number.filter(|n| rotated_path(live, *n).file_name() == path.file_name()));
    }
    numbers.sort_unstable();
    Ok(numbers)
}
