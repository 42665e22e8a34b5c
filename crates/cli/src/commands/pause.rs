use std::time::SystemTime;

use anyhow::bail;
use serde_json::json;
use toolbound_config::nearest;
use toolbound_declarations::{Declaration, Kind};
use toolbound_deployment::{Deployment, LEASE, resume_command};
use toolbound_store::shared::Pause;

use crate::options::Global;
use crate::review::pauses::subject;
use crate::shared_state::SelectedState;
use crate::terminal::GOOD;
use crate::terminal::page::Page;

#[derive(clap::Args)]
#[command(
    after_help = "The server keeps running and its tools stay listed. Calls that it already has are not recalled."
)]
pub(crate) struct Args {
    /// The server
    name: String,
    /// Only these tools [default: the whole server]
    #[arg(value_name = "TOOL")]
    tools: Vec<String>,
    /// Why, for the status screen and the log
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<()> {
    let (deployment, state) = (global.deployment()?, SelectedState::open(global)?);
    check_names(&deployment, &args)?;
    let tools = args.tools.iter().map(|tool| Some(tool.as_str()));
    let (reason, flag) = (args.reason.as_deref(), deployment.config().config_flag());
    let (mut page, mut paused) = (Page::new(), Vec::new());
    for tool in tools.chain(args.tools.is_empty().then_some(None)) {
        let pause = Pause::new(&args.name, tool, reason.unwrap_or_default(), SystemTime::now());
        let is_new = deployment.pause(&pause)?;
        let verb = if is_new { "Paused" } else { "Already paused:" };
        page.line(GOOD, format_args!("{verb} {}", subject(&pause)));
        page.command("to resume", resume_command(&pause, &flag));
        paused.push(json!({ "tool": tool, "new": is_new }));
    }
    // After this, no guard that shares the state admits a call.
    std::thread::sleep(LEASE);
    match global.json {
        true => state.print_json(json!({ "name": args.name, "paused": paused }))?,
        false => page.print()?,
    }
    state.warn_of_doubts();
    Ok(())
}

/// A pause under a misspelt name would stop nothing.
fn check_names(deployment: &Deployment, Args { name, tools, .. }: &Args) -> anyhow::Result<()> {
    if !deployment.config().has_server(name) {
        return Err(deployment.config().unknown_server(name).into());
    }
    // Running guards keep their last good lock, so a damaged one must not stand in the way.
    let Ok(accepted) = deployment.accepted(name) else { return Ok(()) };
    let known = || accepted.iter().filter(|it| it.kind() == Kind::Tool).map(Declaration::key);
    let Some(tool) = tools.iter().find(|tool| known().all(|it| it != *tool)) else { return Ok(()) };
    let hint = nearest(tool, known().filter(|it| it.len() <= 256));
    let hint = hint.map(|it| format!("; did you mean `{}`?", it.escape_debug()));
    bail!("nothing was paused: `{name}` has no approved tool `{tool}`{}", hint.unwrap_or_default())
}
