mod access;
mod files;
#[cfg(feature = "process")]
pub(crate) mod process;

use std::fs::File;
use std::io::{self, IsTerminal as _, Write as _};
use std::os::windows::io::AsHandle;

use windows_sys::Win32::Foundation::{
    ERROR_NO_SYSTEM_RESOURCES, ERROR_NOT_ENOUGH_MEMORY, ERROR_TOO_MANY_OPEN_FILES,
};

pub use self::access::{create_like, create_private, create_private_folder, open_private};
pub use self::files::{
    append, identity, identity_of, long_name, patiently, real_path, refuse_link, try_lock, wary,
};

/// An open file or pipe.
pub type Handle = std::os::windows::io::OwnedHandle;

/// The system's codes for a want of handles or memory.
pub const SHORTAGES: [i32; 3] = [
    ERROR_TOO_MANY_OPEN_FILES.cast_signed(),
    ERROR_NOT_ENOUGH_MEMORY.cast_signed(),
    ERROR_NO_SYSTEM_RESOURCES.cast_signed(),
];

/// A second handle to a stream, such as standard output.
pub fn duplicate(stream: impl AsHandle) -> io::Result<File> {
    stream.as_handle().try_clone_to_owned().map(File::from)
}

/// Writes without the standard library's lock, which a write that never ends would keep.
pub fn write_stderr(bytes: &[u8]) -> io::Result<usize> {
    let mut stderr = io::stderr();
    // A console takes UTF-16, which the standard library makes.
    if stderr.is_terminal() { stderr.write(bytes) } else { duplicate(stderr)?.write(bytes) }
}

/// This process's user, where users have numbers.
pub fn user_id() -> Option<u32> {
    None
}
