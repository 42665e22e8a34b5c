//! Reading hosts' config files, which keep the commands of wrapped servers.

use std::path::{Path, PathBuf};

use toolbound_hosts::{Launch, Limits, Places, Pointer};

use crate::Error;
use crate::config::{absolute, home};

/// Where this user's hosts keep their files.
pub fn places() -> Result<Places, Error> {
    let home = home().map_err(|_| Error::system("find the hosts' files", "HOME is not set"))?;
    let config = if cfg!(target_os = "macos") {
        home.join("Library/Application Support")
    } else {
        let given = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
        given.filter(|path| path.is_absolute()).unwrap_or_else(|| home.join(".config"))
    };
    let working = std::env::current_dir().unwrap_or_else(|_| home.clone());
    Ok(Places::new(home, config, working))
}

/// The bytes of a host's file.
pub fn read(path: &Path) -> Result<Vec<u8>, Error> {
    // A pipe could not be read twice, nor replaced.
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return Err(Error::file(path, "this is not a regular file"));
    }
    Ok(toolbound_store::file::read_bytes(path, Limits::default().bytes as u64)?)
}

/// What the host would start for this entry, with placeholders expanded from this environment.
pub(crate) fn look_up(pointer: &Pointer) -> Result<Launch, Error> {
    let path = absolute(&pointer.file)?;
    let bytes = read(&path)?;
    let file = places()?.recognise(&path, &bytes);
    file.and_then(|file| file.lookup(&bytes, &pointer.entry, |name| std::env::var(name).ok()))
        .map_err(|problem| Error::file(&path, problem))
}
