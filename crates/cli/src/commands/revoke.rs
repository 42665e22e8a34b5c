use std::io::Write as _;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context as _, ensure};
use serde_json::json;
use toolbound_declarations::{Kind, rfc3339};
use toolbound_deployment::{Deployment, LEASE, keys, tool_id};
use toolbound_jcs::Digest;
use toolbound_jose::Thumbprint;
use toolbound_store::shared::{Revocation, RevocationKind};
use toolbound_wire::Inert;

use crate::options::Global;
use crate::shared_state::SelectedState;
use crate::terminal::{self, DIM, GOOD};

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("what").required(true).multiple(true),
    after_help = "A revocation cannot be undone, as `pause` can. Calls that a server already has are not recalled."
)]
pub(crate) struct Args {
    /// A delegation and all that was delegated from it: its file or its id. May be repeated
    #[arg(long = "delegation", group = "what", value_name = "FILE|ID")]
    delegations: Vec<String>,
    /// A key and every chain through it, or a publisher's key: its file or its thumbprint. May be repeated
    #[arg(
        long = "key",
        group = "what",
        value_name = "FILE|THUMBPRINT",
        allow_hyphen_values = true
    )]
    keys: Vec<String>,
    /// A tool, for every caller. May be repeated
    #[arg(long = "tool", group = "what", value_name = "SERVER/TOOL")]
    tools: Vec<String>,
    /// Why, for --list to show
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Show what is revoked
    #[arg(long, group = "what", conflicts_with_all = ["delegations", "keys", "tools", "reason"])]
    list: bool,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<()> {
    let state = SelectedState::open(global)?;
    if args.list {
        return list(&state, global);
    }
    // Everything is read before anything is written, so a mistake changes nothing.
    let mut ids = Vec::new();
    for delegation in &args.delegations {
        ids.push((RevocationKind::Delegation, delegation_id(delegation)?.to_string()));
    }
    for key in &args.keys {
        ids.push((RevocationKind::Key, thumbprint(key)?.to_string()));
    }
    for tool in &args.tools {
        ids.push((RevocationKind::Tool, tool_name(tool, state.deployment.as_ref())?));
    }
    let (reason, now) = (args.reason.unwrap_or_default(), SystemTime::now());
    let revocations =
        Vec::from_iter(ids.iter().map(|(kind, id)| Revocation::new(*kind, id, &reason, now)));
    let outcomes = revocations.iter().zip(revoke(&state, &revocations)?);

    if global.json {
        let revoked = Vec::from_iter(outcomes.map(|(revocation, is_new)| {
            json!({ "kind": revocation.kind().as_str(), "id": revocation.id(), "new": is_new })
        }));
        state.print_json(json!({ "revoked": revoked }))?;
    } else {
        let mut out = terminal::stdout();
        for (revocation, is_new) in outcomes {
            let verb = if is_new { "Revoked" } else { "Already revoked:" };
            writeln!(out, "{GOOD}{verb}{GOOD:#} {} {}", revocation.kind(), Inert(revocation.id()))?;
        }
        writeln!(out, "This binds every guard that uses {}", Inert(state.shared()))?;
    }
    state.warn_of_doubts();
    Ok(())
}

/// Records revocations, and says of each whether it is new. Once this returns, every running
/// guard that shares the store refuses new calls under them.
fn revoke(state: &SelectedState, revocations: &[Revocation]) -> anyhow::Result<Vec<bool>> {
    let recorded = revocations.iter().map(|revocation| state.shared().revoke(revocation));
    let are_new = recorded.collect::<Result<_, _>>()?;
    // Outwaits every lease, and the poll at which a verifier's or an endorsing key falls.
    // With Redis, running guards meanwhile take the copy that survives its loss.
    if state.is_redis() || revocations.iter().any(|one| one.kind() != RevocationKind::Delegation) {
        std::thread::sleep(LEASE);
    }
    Ok(are_new)
}

/// A file's contents may be a secret.
fn shown(text: &str) -> String {
    match toolbound_store::file::is_contents(Path::new(text)) {
        true => "JSON or PEM".to_owned(),
        false => format!("`{text}`"),
    }
}

fn delegation_id(text: &str) -> anyhow::Result<Digest> {
    text.parse().or_else(|_| {
        ensure!(Path::new(text).exists(), "{} is neither a file nor a `sha256-…` id", shown(text));
        Ok(keys::read_delegation(Path::new(text))?.id())
    })
}

/// A file comes first, since its name could pass for a thumbprint.
fn thumbprint(text: &str) -> anyhow::Result<Thumbprint> {
    let path = Path::new(text);
    if !path.exists() {
        let neither = || format!("{} is neither a file nor a thumbprint", shown(text));
        return text.parse().ok().with_context(neither);
    }
    let private = keys::read_private_key(path).map(|key| key.public().clone());
    Ok(private.or_else(|_| keys::read_public_key(path))?.thumbprint())
}

/// A name that the config does not know is revoked all the same: another config may have it.
fn tool_name(text: &str, deployment: Option<&Deployment>) -> anyhow::Result<String> {
    let names = deployment.into_iter().flat_map(|deployment| deployment.config().server_names());
    let configured = names
        .filter_map(|name| Some((name, text.strip_prefix(name)?.strip_prefix('/')?)))
        .max_by_key(|(name, _)| name.len());
    let (server, tool) = configured
        .or(text.split_once('/'))
        .filter(|(server, tool)| !server.is_empty() && !tool.is_empty())
        .with_context(|| format!("`{text}` is not SERVER/TOOL, as in fs/write_file"))?;
    if let Some(deployment) = deployment {
        let is_unknown =
            |lock: toolbound_regate::Lock| lock.server(server).get(Kind::Tool, tool).is_none();
        if configured.is_none() {
            terminal::warn(format_args!("the config has no server `{server}`; check the spelling"));
        } else if deployment.lock().is_ok_and(is_unknown) {
            terminal::warn(format_args!(
                "`{server}` has no approved tool `{tool}`; check the spelling"
            ));
        }
    }
    Ok(tool_id(server, tool))
}

fn list(state: &SelectedState, global: &Global) -> anyhow::Result<()> {
    let revocations = state.shared().revocations()?;
    state.warn_unless_ready();
    if global.json {
        let revoked = Vec::from_iter(revocations.iter().map(|revocation| {
            json!({
                "kind": revocation.kind().as_str(),
                "id": revocation.id(),
                "at": rfc3339::format(revocation.at()),
                "reason": revocation.reason(),
            })
        }));
        return state.print_json(json!({ "revoked": revoked }));
    }
    let mut out = terminal::stdout();
    for revocation in &revocations {
        let (at, id) = (rfc3339::format(revocation.at()), Inert(revocation.id()));
        write!(out, "{DIM}{at}{DIM:#}  {:<10}  {id}", revocation.kind())?;
        match revocation.reason() {
            "" => writeln!(out)?,
            reason => writeln!(out, "  {}", Inert(reason))?,
        }
    }
    if revocations.is_empty() {
        writeln!(out, "Nothing is revoked in {}", Inert(state.shared()))?;
    }
    Ok(())
}
