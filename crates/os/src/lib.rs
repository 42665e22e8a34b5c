#![doc = include_str!("../README.md")]

mod identity;
#[cfg(feature = "process")]
pub mod process;
#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod system;

use std::ffi::OsStr;

pub use identity::Identity;
#[cfg(windows)]
pub use system::long_name;
pub use system::{
    Handle, SHORTAGES, append, create_like, create_private, create_private_folder, duplicate,
    identity, identity_of, open_private, patiently, real_path, refuse_link, try_lock, user_id,
    wary, write_stderr,
};

/// Whether two names mean one environment variable. Windows ignores their case.
pub fn is_same_variable(one: impl AsRef<OsStr>, other: impl AsRef<OsStr>) -> bool {
    let (one, other) = (one.as_ref(), other.as_ref());
    one == other || cfg!(windows) && one.eq_ignore_ascii_case(other)
}

/// What a list of names and values gives a variable.
pub fn variable_in<V>(
    variables: impl IntoIterator<Item = (impl AsRef<OsStr>, V)>,
    name: &str,
) -> Option<V> {
    variables.into_iter().find(|(key, _)| is_same_variable(key, name)).map(|(_, value)| value)
}
