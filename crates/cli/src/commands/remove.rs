use serde_json::json;
use toolbound_config::shell_word;
use toolbound_deployment::config::{Endpoint, Remote};
use toolbound_deployment::{Deployment, Error, Toolbound};
use toolbound_hosts::EntryState;

use crate::executor::block_on;
use crate::exit::Exit;
use crate::host_files::selection::label;
use crate::host_files::{config_of, discover, is_same_file};
use crate::options::Global;
use crate::review::summary::census;
use crate::terminal::page::{PLAIN, Page, counted};
use crate::terminal::{self, CAUTION, GOOD, prompt};

#[derive(clap::Args)]
#[command(
    after_help = "The server's own data, hosts' files and the audit log are left as they are."
)]
pub(crate) struct Args {
    /// The server
    name: String,
    /// Remove it without asking
    #[arg(long, short)]
    yes: bool,
}

/// A host's entry that runs the server's guard. It is never restored here: that would run the
/// server unguarded, when its user may be removing it out of distrust.
#[derive(serde::Serialize)]
struct Pointing {
    host: &'static str,
    file: String,
    entry: Vec<String>,
}

pub(crate) fn run(Args { name, yes }: Args, global: &Global) -> anyhow::Result<Exit> {
    let deployment = global.deployment()?;
    let (config, lock) = (deployment.config(), deployment.lock()?);
    let (is_configured, recorded) = (config.has_server(&name), lock.server(&name));
    let is_recorded = !recorded.is_empty() || recorded.pin().is_some();
    let saved = deployment.saved_files(&name);
    if !is_configured && !is_recorded && saved.is_empty() {
        return Err(config.unknown_server(&name).into());
    }
    let (entries, sign_in) = (pointing(&deployment, &name), own_sign_in(&deployment, &name));

    let mut page = Page::new();
    page.server_title(&name, "to be removed");
    if is_configured {
        page.field(
            "config",
            PLAIN,
            format_args!("all of its settings in {}", config.path().display()),
        );
    }
    if is_recorded {
        let approved = census(recorded.approvals().map(|it| it.declaration().kind()));
        let pinned = recorded.pin().map(|pin| format!(" and {pin} pinned")).unwrap_or_default();
        page.field("lock", PLAIN, format_args!("its entry, with {approved} approved{pinned}"));
    }
    if !saved.is_empty() {
        page.field(
            "state",
            PLAIN,
            format_args!("{} that guards saved", counted(saved.len(), "file")),
        );
    }
    if let Some(remote) = &sign_in {
        page.field("sign-in", PLAIN, format_args!("the tokens for {remote}"));
    }
    let data = deployment.kept_data(&name).map(|folder| folder.display().to_string());
    if let Some(folder) = &data {
        page.field("kept", PLAIN, format_args!("the data from beside its code, in {folder}"));
    }
    for Pointing { host, file, entry } in &entries {
        let note = format_args!(
            "{host}'s entry {} in {file} still runs it, and will fail to start. Delete it there. To keep the server with no guard, run this first:",
            label(entry)
        );
        page.field("host", CAUTION, note);
        let (file, only) = (shell_word(file), shell_word(&name));
        page.command(
            "",
            format_args!("{Toolbound} unwrap {file} --only {only}{}", config.config_flag()),
        );
    }
    let can_ask = !global.json && prompt::can_ask();
    if !global.json {
        page.print()?;
    }
    let consents = yes || (can_ask && prompt::confirm(&format!("Remove {name}?"))?);

    let mut page = Page::new();
    if consents {
        // First, since only the config says which tokens are its own.
        if let Some(remote) = &sign_in {
            block_on(async { Ok(deployment.tokens().remove(&remote.url).await?) })?;
        }
        deployment.remove(&name)?;
        page.line(GOOD, format_args!("Removed {name}. Its own data is left as it was."));
        let pauses = deployment.pauses(&name).unwrap_or_default();
        page.pauses(&pauses);
        page.resume_commands(&pauses, &deployment);
    } else {
        let hint = if can_ask { "" } else { " Add --yes to make this change." };
        page.line(PLAIN, format_args!("Nothing was changed.{hint}"));
    }
    match global.json {
        true => terminal::print_json(&json!({
            "name": name,
            "removed": consents,
            "signed_out": consents && sign_in.is_some(),
            "data": data,
            "host_entries": entries,
        }))?,
        false => page.print()?,
    }
    Ok(consents.into())
}

fn pointing(deployment: &Deployment, name: &str) -> Vec<Pointing> {
    let config = deployment.config();
    let pointer = config.host_entry(name).ok().flatten();
    let unread = |fault: Error| terminal::warn(format_args!("a host may still run it: {fault}"));
    let files = discover(Some(config)).unwrap_or_else(|fault| vec![Err(fault)]);
    let mut found = Vec::new();
    for opened in files.into_iter().filter_map(|opened| opened.map_err(unread).ok()) {
        let file = &opened.file;
        let is_its_file = pointer.as_ref().is_some_and(|to| is_same_file(&to.file, file.path()));
        for entry in &opened.entries {
            let EntryState::Wrapped(guard) = &entry.state else { continue };
            let reads_ours =
                config_of(file, guard).is_ok_and(|it| is_same_file(&it, config.path()));
            if guard.server == name && (is_its_file || reads_ours) {
                let (host, file) = (file.host().as_str(), file.path().display().to_string());
                found.push(Pointing { host, file, entry: entry.path.clone() });
            }
        }
    }
    found
}

/// Where `login` has signed in for this server, unless another in the config has the same URL.
fn own_sign_in(deployment: &Deployment, name: &str) -> Option<Remote> {
    let config = deployment.config();
    let remote = |name: &str| match config.server(name, deployment.options()).ok()?.endpoint() {
        Endpoint::Url(remote) => Some(remote.clone()),
        _ => None,
    };
    let own = remote(name).filter(|it| deployment.tokens().contains(&it.url).unwrap_or(false))?;
    let mut others = config.server_names().filter(|other| *other != name).filter_map(remote);
    others.all(|other| other.url != own.url).then_some(own)
}
