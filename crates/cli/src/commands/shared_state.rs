//! What `flow`, `revoke` and `store` share.

use std::time::SystemTime;

use serde_json::Value;

use crate::state::State;
use crate::{Global, terminal};

#[derive(clap::Args)]
pub(crate) struct Args<A: clap::Subcommand> {
    #[command(subcommand)]
    action: Option<A>,
}

impl<A: clap::Subcommand + Default> Args<A> {
    pub(super) fn open(self, global: &Global) -> anyhow::Result<(State, A)> {
        Ok((State::open(global.options())?, self.action.unwrap_or_default()))
    }
}

/// Prints a result, with the store that it speaks of.
pub(super) fn print_json(state: &State, mut result: Value) -> anyhow::Result<()> {
    terminal::set(&mut result, "store", state.shared().to_string());
    terminal::print_json(&result)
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
