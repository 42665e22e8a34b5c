//! Reading hosts' config files, which keep the commands of wrapped servers.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use toolbound_config::{EntryLookup, HostEntry, Launch};
use toolbound_hosts::{EntryState, Error as HostError, Limits, Places, Reason};

use crate::Error;
use crate::paths::{absolute, home};

/// Where this user's hosts keep their files.
pub fn places() -> Result<Places, Error> {
    let home = home().ok_or_else(|| Error::system("find the hosts' files", "HOME is not set"))?;
    let config = config_folder(&home);
    let working = std::env::current_dir().unwrap_or_else(|_| home.clone());
    Ok(Places::new(home, config, working).with_variables(|name| std::env::var_os(name)))
}

pub(crate) fn config_folder(home: &Path) -> PathBuf {
    if cfg!(target_os = "macos") {
        return home.join("Library/Application Support");
    }
    let (variable, usual) = if cfg!(windows) {
        ("APPDATA", r"AppData\Roaming")
    } else {
        ("XDG_CONFIG_HOME", ".config")
    };
    let given = std::env::var_os(variable).map(PathBuf::from);
    given.filter(|path| path.is_absolute()).unwrap_or_else(|| home.join(usual))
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
pub(crate) fn look_up(entry: &HostEntry) -> Result<EntryLookup, Error> {
    let path = absolute(&entry.file)?;
    let bytes = read(&path)?;
    let fault = |problem| Error::file(&path, problem);
    let variable = |name: &str| std::env::var(name).ok();
    let file = places()?.recognise(&path, &bytes);
    let (found, placeholders) =
        match file.and_then(|file| file.lookup_partly(&bytes, &entry.entry, variable)) {
            Ok(found) => found,
            Err(problem) if means_no_process(&problem) || !mentions_serve(&bytes) => {
                return Ok(EntryLookup::Missing(fault(problem).to_string()));
            }
            Err(problem) => return Err(fault(problem)),
        };
    let mut launch = Launch::new(found.command.iter().map(|word| word.expose().into()).collect());
    launch.env = found.env.into_iter().map(|(key, text)| (key, text.expose().into())).collect();
    launch.cwd = found.cwd;
    if placeholders.is_empty() {
        return Ok(EntryLookup::Found(launch));
    }
    let cause = fault(HostError::Unexpandable(placeholders.clone())).to_string();
    Ok(EntryLookup::Partial { launch, placeholders, cause })
}

/// The variables of the entries that run this server's guard, where no `wrapped` says which is its own.
pub(crate) fn variables_for(server: &str) -> BTreeSet<String> {
    let files = places().map(|places| places.discover()).unwrap_or_default();
    let entries = files.iter().filter_map(|file| file.inspect(&read(file.path()).ok()?).ok());
    let variables = entries.flatten().flat_map(|entry| match entry.state {
        EntryState::Wrapped(wrapped) if wrapped.server == server => wrapped.inner.env,
        _ => Vec::new(),
    });
    variables.map(|(name, _)| name).collect()
}

/// A broken file that does not mention it names no signing key, so it need not stop other servers.
fn mentions_serve(file: &[u8]) -> bool {
    // Text with zero bytes, such as UTF-16, cannot be searched so.
    file.contains(&0)
        || file.split(|byte| !byte.is_ascii_alphanumeric()).any(|word| word == b"serve")
}

fn means_no_process(problem: &HostError) -> bool {
    matches!(
        problem,
        HostError::Empty
            | HostError::Unrecognised
            | HostError::NoServerList { .. }
            | HostError::NoEntry(_)
            | HostError::Unusable(
                Reason::NotWrapped
                    | Reason::NothingToWrap
                    | Reason::HostSignIn
                    | Reason::RemoteNotRead
                    | Reason::RemotePlaceholder
                    | Reason::HeadersAndEnv
                    | Reason::NotWebUrl
                    | Reason::UserInUrl
                    | Reason::Cleartext
                    | Reason::UnsendableHeader
                    | Reason::OtherMachine
            )
    )
}
