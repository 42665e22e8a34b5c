use std::io::Write as _;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{bail, ensure};
use serde_json::{Value, json};
use toolbound_config::duration;
use toolbound_declarations::rfc3339;
use toolbound_deployment::{Approvals, Toolbound, keys};
use toolbound_jcs::{Document, quote};
use toolbound_seals::{Approval, PendingRequest};
use toolbound_wire::{Inert, edit, inert_json};

use crate::exit::Exit;
use crate::options::Global;
use crate::shared_state::SelectedState;
use crate::terminal::{self, BAD, BOLD, DIM, GOOD, prompt};

/// Enough of an id that a caller cannot make another request that shares it.
const SHORTEST_ID: usize = "sha256-".len() + 22;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  toolbound pending
  toolbound pending show ID
  toolbound pending approve ID --key approver.jwk")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<PendingAction>,
}

#[derive(clap::Subcommand)]
enum PendingAction {
    /// List the calls that wait for an approver (the default)
    List,
    /// Show one call, with its arguments in full
    Show {
        /// The request's id
        id: String,
    },
    /// Sign a yes to one call, for exactly its arguments, once
    Approve {
        /// The request's id
        id: String,
        /// Your private key, which the rule must name
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
        /// How long the caller has to use it, up to 24h [default: 15m]
        #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
        lifetime: Option<Duration>,
        /// Do not ask, even at a terminal
        #[arg(long, short)]
        yes: bool,
    },
    /// Refuse one call, and the same call for 15 minutes
    Deny {
        /// The request's id
        id: String,
    },
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<Exit> {
    let state = SelectedState::open(global)?;
    let approvals = Approvals::new(state.shared(), state.folder(), state.deployment.as_ref());
    let all = approvals.pending()?;
    let action = args.action.unwrap_or(PendingAction::List);
    let (PendingAction::Show { id }
    | PendingAction::Approve { id, .. }
    | PendingAction::Deny { id }) = &action
    else {
        return list(&state, &all, global).map(Exit::from);
    };
    let Some(request) = find(&all, id)? else {
        if global.json {
            state.print_json(json!({ "id": id, "found": false }))?;
        } else {
            let (id, store) = (Inert(id), Inert(state.shared()));
            writeln!(terminal::stdout(), "No call waits as {id} in {store}")?;
        }
        state.warn_of_doubts();
        return Ok(false.into());
    };
    let id = request.id().to_string();
    match action {
        PendingAction::Approve { key, lifetime, yes, .. } => {
            let key = keys::read_private_key(&key)?;
            let lifetime = lifetime.unwrap_or(Approval::DEFAULT_LIFETIME);
            if !global.json {
                show(request)?;
                if !yes && prompt::can_ask() && !prompt::confirm("Approve this call?")? {
                    return Ok(false.into());
                }
            }
            let approval = request.sign(&key, SystemTime::now(), lifetime, keys::random()?)?;
            approvals.grant(request, &approval)?;
            if global.json {
                let approval: Value = approval.as_json().parse()?;
                state
                    .print_json(json!({ "id": id, "answer": "approved", "approval": approval }))?;
            } else {
                let until = rfc3339::format(approval.expires_at());
                writeln!(terminal::stdout(), "{GOOD}Approved{GOOD:#} for one call, until {until}")?;
            }
        }
        PendingAction::Deny { .. } => {
            approvals.deny(request)?;
            if global.json {
                state.print_json(json!({ "id": id, "answer": "denied" }))?;
            } else {
                writeln!(terminal::stdout(), "{BAD}Denied{BAD:#} {id}")?;
            }
        }
        _ if global.json => print_with_store(&state, &described(request))?,
        _ => show(request)?,
    }
    Ok(true.into())
}

fn find<'a>(all: &'a [PendingRequest], id: &str) -> anyhow::Result<Option<&'a PendingRequest>> {
    ensure!(
        id.starts_with("sha256-") && id.len() >= SHORTEST_ID,
        "`{id}` is not a request's id; `{Toolbound} pending` lists them"
    );
    let mut found = all.iter().filter(|request| request.id().to_string().starts_with(id));
    match (found.next(), found.next()) {
        (_, Some(_)) => bail!("more than one request has an id that starts with `{id}`"),
        (first, None) => Ok(first),
    }
}

/// As text, since a `Value` would round the arguments' numbers.
fn described(request: &PendingRequest) -> String {
    let members = json!({
        "id": request.id().to_string(),
        "server": request.server(),
        "tool": request.tool(),
        "caller": request.caller(),
        "under": request.under().to_string(),
        "approvers": request.approvers(),
        "groups": request.groups(),
        "subject": request.caller_subject(),
        "asked": rfc3339::format(request.asked_at()),
    });
    edit::set(&members.to_string(), &["arguments"], request.arguments())
}

fn print_with_store(state: &SelectedState, json: &str) -> anyhow::Result<()> {
    let json = edit::set(json, &["store"], &quote(&state.shared().to_string()));
    Ok(writeln!(std::io::stdout(), "{}", inert_json(&json))?)
}

fn list(state: &SelectedState, all: &[PendingRequest], global: &Global) -> anyhow::Result<()> {
    if global.json {
        let pending = Vec::from_iter(all.iter().map(described)).join(",");
        return print_with_store(state, &format!(r#"{{"pending":[{pending}]}}"#));
    }
    let mut out = terminal::stdout();
    for request in all {
        let (id, at) = (request.id().to_string(), rfc3339::format(request.asked_at()));
        let id = id.get(..SHORTEST_ID).unwrap_or(&id);
        let (tool, server) = (Inert(request.tool()), Inert(request.server()));
        writeln!(out, "{id}  {DIM}{at}{DIM:#}  {BOLD}{tool}{BOLD:#} on {server}")?;
    }
    if all.is_empty() {
        writeln!(out, "No call waits for an approver in {}", Inert(state.shared()))?;
    } else {
        writeln!(out, "`{Toolbound} pending show ID` shows a call's arguments")?;
    }
    Ok(())
}

fn show(request: &PendingRequest) -> anyhow::Result<()> {
    let mut out = terminal::stdout();
    let (tool, server) = (Inert(request.tool()), Inert(request.server()));
    writeln!(out, "{BOLD}{tool}{BOLD:#} on {BOLD}{server}{BOLD:#}")?;
    let groups = request.groups().iter().map(|name| format!("callers.{name}"));
    let approvers =
        Vec::from_iter(request.approvers().iter().map(ToString::to_string).chain(groups));
    for (label, value) in [
        ("Request", request.id().to_string()),
        ("Caller", request.caller().to_owned()),
        ("Asked", rfc3339::format(request.asked_at())),
        ("Approvers", approvers.join(", ")),
    ] {
        writeln!(out, "{DIM}{label:<10}{DIM:#} {}", Inert(value))?;
    }
    let document = Document::parse(request.arguments().as_bytes())?;
    writeln!(out, "{DIM}{:<10}{DIM:#} {}", "Arguments", document.root().entries().count())?;
    for (name, value) in document.root().entries() {
        writeln!(out, "  {BOLD}{}{BOLD:#}: {}", Inert(name.raw()), Inert(value.raw()))?;
    }
    Ok(())
}
