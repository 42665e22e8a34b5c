use std::io::Write as _;

use serde_json::json;
use toolbound_declarations::rfc3339;
use toolbound_deployment::flow_level;
use toolbound_wire::Inert;

use crate::exit::Exit;
use crate::options::Global;
use crate::shared_state::SelectedState;
use crate::terminal::{self, BOLD, CAUTION, GOOD};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<FlowAction>,
}

#[derive(clap::Subcommand)]
enum FlowAction {
    /// Show the most sensitive data that each flow has seen (the default)
    Show,
    /// Forget a flow's label, once its data is out of the model's context
    Clear {
        /// The flow's name
        name: String,
    },
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<Exit> {
    let state = SelectedState::open(global)?;
    match args.action {
        None | Some(FlowAction::Show) => show(&state, global).map(Exit::from),
        Some(FlowAction::Clear { name }) => clear(&state, &name, global),
    }
}

fn show(state: &SelectedState, global: &Global) -> anyhow::Result<()> {
    let labels = state.shared().flows()?;
    state.warn_unless_ready();
    if global.json {
        let flows = Vec::from_iter(labels.iter().map(|label| {
            json!({
                "name": label.flow(),
                "label": flow_level(label).to_string(),
                "server": label.source(),
                "at": rfc3339::format(label.at()),
            })
        }));
        return state.print_json(json!({ "flows": flows }));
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
    Ok(())
}

fn clear(state: &SelectedState, name: &str, global: &Global) -> anyhow::Result<Exit> {
    let (cleared, store) = (state.shared().clear_flow(name)?, state.shared());
    if global.json {
        state.print_json(json!({ "name": name, "cleared": cleared }))?;
    } else if cleared {
        writeln!(terminal::stdout(), "{GOOD}Cleared{GOOD:#} flow `{}`", Inert(name))?;
    } else {
        writeln!(terminal::stdout(), "Flow `{}` has no label in {}", Inert(name), Inert(store))?;
    }
    if !cleared {
        state.warn_of_doubts();
    }
    Ok(cleared.into())
}
