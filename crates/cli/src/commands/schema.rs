use std::io::{self, Write as _};

use crate::exit::Exit;
use crate::options::Global;
use crate::terminal;

#[derive(clap::Args)]
#[command(
    after_help = "For completion in an editor, save it beside the config, and start that with:
  #:schema ./toolbound.schema.json"
)]
pub(crate) struct Args {}

pub(crate) fn run(_: Args, global: &Global) -> anyhow::Result<Exit> {
    let schema = toolbound_config::schema();
    if global.json {
        terminal::print_json(&schema)?;
    } else {
        writeln!(io::stdout(), "{schema:#}")?;
    }
    Ok(Exit::Yes)
}
