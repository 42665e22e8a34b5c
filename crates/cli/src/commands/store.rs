use std::io::Write as _;
use std::time::SystemTime;

use anyhow::ensure;
use serde_json::json;
use toolbound_runtime::State;
use toolbound_wire::Inert;

use crate::terminal::{self, BAD, GOOD};
use crate::{Answer, Global};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Say where the shared state is, and whether guards can use it (the default)
    Status,
    /// Put a new Redis into use. Run this once, and never after Redis has lost data
    Init,
    /// Use a Redis again that lost data while no guard ran. Repeat its revocations first
    Recover,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<Answer> {
    let (state, now) = (State::open(global.options())?, SystemTime::now());
    let (shared, action) = (state.shared(), args.action.unwrap_or(Action::Status));
    ensure!(
        state.is_redis() || matches!(action, Action::Status),
        "the shared state is {shared}, which needs no setting up; for Redis, set `store` in the config"
    );
    match action {
        Action::Status => {}
        Action::Init => shared.danger_declare_new(now)?,
        Action::Recover => shared.danger_accept_loss(now)?,
    }
    let fault = shared.connect(now).err().map(|fault| fault.to_string());
    if global.json {
        let status =
            json!({ "store": shared.to_string(), "ready": fault.is_none(), "fault": fault });
        terminal::print_json(&status)?;
    } else if let Some(fault) = &fault {
        writeln!(terminal::stdout(), "{BAD}Not ready:{BAD:#} {}", Inert(fault))?;
    } else {
        writeln!(terminal::stdout(), "{GOOD}Ready:{GOOD:#} {}", Inert(shared))?;
    }
    Ok(fault.is_none().into())
}

/// A change that went to the wrong store must not pass in silence.
pub(super) fn warn_of_doubts(state: &State) {
    let doubts = state.doubts();
    if !doubts.is_empty() {
        let remedy = "To reach a guard, run this with its --config and its --state-dir.";
        terminal::warn(format_args!("{}\n{remedy}", doubts.join("\n")));
    }
}

/// What a Redis lists after a loss is not all that it was told.
pub(super) fn warn_unless_ready(state: &State) {
    if let Err(fault) = state.shared().connect(SystemTime::now()) {
        terminal::warn(fault);
    }
}
