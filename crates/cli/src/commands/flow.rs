use std::io::Write as _;

use serde_json::json;
use toolbound_declarations::rfc3339;
use toolbound_runtime::flow_level;
use toolbound_wire::Inert;

use super::shared_state::{print_json, warn_of_doubts, warn_unless_ready};
use crate::state::State;
use crate::terminal::{self, BOLD, CAUTION, GOOD};
use crate::{Answer, Global};

pub(crate) type Args = super::shared_state::Args<Action>;

#[derive(clap::Subcommand, Default)]
pub(crate) enum Action {
    /// Show the most sensitive data that each flow has seen (the default)
    #[default]
    Show,
    /// Forget a flow's label, once its data is out of the model's context
    Clear {
        /// The flow's name
        name: String,
    },
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<Answer> {
    let (state, action) = args.open(global)?;
    match action {
        Action::Show => show(&state, global),
        Action::Clear { name } => clear(&state, &name, global),
    }
}

fn show(state: &State, global: &Global) -> anyhow::Result<Answer> {
    let labels = state.shared().flows()?;
    warn_unless_ready(state);
    if global.json {
        let flows = Vec::from_iter(labels.iter().map(|label| {
            json!({
                "name": label.flow(),
                "label": flow_level(label).to_string(),
                "server": label.source(),
                "at": rfc3339::format(label.at()),
            })
        }));
        print_json(state, json!({ "flows": flows }))?;
        return Ok(Answer::Yes);
    }
    let mut out = terminal::stdout();
    for label in &labels {
        writeln!(
            out,
            "{BOLD}{}{BOLD:#} has seen {CAUTION}{}{CAUTION:#} data, first from `{}` at {}",
            Inert(label.flow()),
            flow_level(label),
            Inert(label.source()),
            rfc3339::format(label.at())
        )?;
    }
    if labels.is_empty() {
        writeln!(out, "No flow has a label in {}", Inert(state.shared()))?;
    }
    Ok(Answer::Yes)
}

fn clear(state: &State, name: &str, global: &Global) -> anyhow::Result<Answer> {
    let (cleared, store) = (state.shared().clear_flow(name)?, state.shared());
    if global.json {
        print_json(state, json!({ "name": name, "cleared": cleared }))?;
    } else if cleared {
        writeln!(terminal::stdout(), "{GOOD}Cleared{GOOD:#} flow `{}`", Inert(name))?;
    } else {
        writeln!(terminal::stdout(), "Flow `{}` has no label in {}", Inert(name), Inert(store))?;
    }
    if !cleared {
        warn_of_doubts(state);
    }
    Ok(cleared.into())
}
