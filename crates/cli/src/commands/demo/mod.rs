//! The whole product on the built-in server. Each scene checks its own outcome.

mod release;
mod scenes;
mod stage;

use anyhow::Context as _;
use serde_json::json;
use toolbound_deployment::Toolbound;
use toolbound_deployment::sandbox::machine;

use self::scenes::{NEED_A_SANDBOX, SCENES};
use self::stage::DemoHome;
use crate::options::Global;
use crate::terminal::{self, BOLD, CAUTION};

#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn run(Args {}: Args, global: &Global) -> anyhow::Result<()> {
    let stage = DemoHome::new(global.json)?;
    stage.print(
        "Real guards and servers run below, in a scratch folder that is removed afterwards.",
    )?;
    let mut outcomes = Vec::new();
    for (number, (name, title, scene)) in (1..).zip(SCENES) {
        stage.print(format_args!("\n{BOLD}{number}. {title}{BOLD:#}"))?;
        let can_show = !NEED_A_SANDBOX.contains(&name) || machine().unenforceable().is_empty();
        if can_show {
            scene(&stage).with_context(|| format!("the demo failed at “{title}”"))?;
        } else {
            let why = "this system has no sandbox; `toolbound doctor` says why";
            stage.print(format_args!("   {CAUTION}Skipped:{CAUTION:#} {why}"))?;
        }
        outcomes.push(json!({ "scene": name, "shown": can_show }));
    }
    stage.print(format_args!(
        "\nTo guard the servers of your own hosts: {BOLD}{Toolbound} wrap{BOLD:#}"
    ))?;
    if global.json {
        terminal::print_json(&json!({ "scenes": outcomes }))?;
    }
    Ok(())
}
