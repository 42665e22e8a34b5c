//! This process's variables, and which of them a server goes without.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use toolbound_confinement::{Profile, Record, Variables, holds_private_key, private_members};
use toolbound_sandbox_capabilities::{Access, Exceptions};

use crate::config::{Launch, Server};
use crate::hosts;

/// The variables that the baseline keeps from a server, and a request for each that can be granted.
pub fn held_back(
    server: &Server,
    launch: &Launch,
    exceptions: &Exceptions,
    is_installed: bool,
) -> (Vec<OsString>, Vec<Record>) {
    let names = &server.sandboxing.variables;
    // An entry that cannot be read opens nothing, since the server may have seen to that.
    if names.has_env_file {
        return Default::default();
    }
    let mut variables = for_command(launch);
    variables.named.extend(names.in_entry.iter().chain(&exceptions.env).cloned());
    (variables.for_others, variables.is_installed) = (names.for_others.clone(), is_installed);
    spell_as_inherited(&mut variables.named);
    spell_as_inherited(&mut variables.for_others);
    let mut held = inherited(|name, value| variables.holds_back(name, value));
    if !held.is_empty() && (!names.is_wrapped || names.unread.is_some()) {
        let mut named = hosts::variables_for(server.name());
        spell_as_inherited(&mut named);
        held.retain(|name| !named.contains(&*name.to_string_lossy()));
    }
    let requests = held.iter().filter_map(|name| variables.request(server.name(), name.to_str()?));
    let requests = requests.collect();
    (held, requests)
}

/// What a server that is being signed goes without, however it is confined: each credential that
/// its command does not name, and whatever is [`holding_keys`].
pub fn kept_from_signed(launch: &Launch, key: Option<&Path>) -> BTreeSet<OsString> {
    let (variables, mut kept) = (for_command(launch), holding_keys(key));
    kept.extend(inherited(|name, value| variables.holds_back(name, value)));
    kept
}

/// The variables that hold a private key, or the secret in the file `key`.
pub fn holding_keys(key: Option<&Path>) -> BTreeSet<OsString> {
    // A pipe cannot be read a second time.
    let read = |key| toolbound_store::file::read_text(key, toolbound_config::keys::MAX_BYTES).ok();
    let json = key.filter(|key| key.is_file()).and_then(read).map(|text| text.into_string());
    let secrets = private_members(&zeroize::Zeroizing::new(json.unwrap_or_default()));
    let kept = inherited(|_, value| {
        holds_private_key(value) || secrets.iter().any(|secret| value.contains(secret))
    });
    kept.into_iter().collect()
}

fn for_command(launch: &Launch) -> Variables {
    let mut variables = Variables::default();
    variables.command.extend(launch.command.iter().map(|word| word.to_string_lossy().into_owned()));
    variables.named.extend(launch.env.keys().cloned());
    variables
}

/// Adds this process's spelling of each name, since Windows ignores their case.
fn spell_as_inherited(names: &mut BTreeSet<String>) {
    if cfg!(windows) {
        let own =
            inherited(|name, _| names.iter().any(|it| toolbound_os::is_same_variable(it, name)));
        names.extend(own.into_iter().filter_map(|name| name.into_string().ok()));
    }
}

fn inherited(is_meant: impl Fn(&str, &str) -> bool) -> Vec<OsString> {
    let meant = std::env::vars_os()
        .filter(|(name, value)| is_meant(&name.to_string_lossy(), &value.to_string_lossy()));
    meant.map(|(name, _)| name).collect()
}

/// What the operator may not expect of a server's variables under this profile.
pub(crate) fn notes(server: &Server, launch: &Launch, profile: &Profile) -> Vec<String> {
    let names = &server.sandboxing.variables;
    if profile.baseline.is_some() {
        let note = |why| match names.has_env_file {
            true => format!("no variable is held back, since {why}"),
            false => format!("even its own credentials may be held back, since {why}"),
        };
        return names.unread.iter().map(note).collect();
    }
    let set: BTreeSet<_> = launch.env.keys().chain(&names.in_entry).collect();
    let hidden = set.into_iter().filter(|name| {
        !toolbound_sandbox::is_always_visible(name) && !profile.block.permits(&Access::env(*name))
    });
    let hidden = hidden.map(|name| {
        let setter = if names.in_entry.contains(name) { "its host's entry" } else { "the config" };
        format!("{setter} sets {name}, but the block's `env` does not name it")
    });
    let note =
        |why| format!("the block's `env` must name each variable that it needs, since {why}");
    hidden.chain(names.unread.iter().map(note)).collect()
}
