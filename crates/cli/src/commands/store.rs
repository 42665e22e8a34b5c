use std::io::Write as _;
use std::time::SystemTime;

use anyhow::ensure;
use serde_json::json;
use toolbound_wire::Inert;

use super::shared_state::print_json;
use crate::terminal::{self, BAD, GOOD};
use crate::{Answer, Global};

pub(crate) type Args = super::shared_state::Args<Action>;

#[derive(clap::Subcommand, Default)]
pub(crate) enum Action {
    /// Say where the shared state is, and whether guards can use it (the default)
    #[default]
    Status,
    /// Put a new Redis into use. Run this once, and never after Redis has lost data
    Init,
    /// Use a Redis again that lost data while no guard ran. Repeat its revocations first
    Recover,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<Answer> {
    let (state, action) = args.open(global)?;
    let (shared, now) = (state.shared(), SystemTime::now());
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
        print_json(&state, json!({ "ready": fault.is_none(), "fault": fault }))?;
    } else if let Some(fault) = &fault {
        writeln!(terminal::stdout(), "{BAD}Not ready:{BAD:#} {}", Inert(fault))?;
    } else {
        writeln!(terminal::stdout(), "{GOOD}Ready:{GOOD:#} {}", Inert(shared))?;
    }
    Ok(fault.is_none().into())
}
