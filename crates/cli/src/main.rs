//! The `toolbound` command. Each command has a module in `commands`, with its work.
#![forbid(unsafe_code)]

mod commands;
mod executor;
mod exit;
mod host_files;
mod options;
mod review;
mod runner;
mod shared_state;
#[cfg(test)]
mod surface;
mod terminal;
mod toml;

use std::process::ExitCode;

use clap::Parser as _;

use crate::commands::{Cli, Command, GuardCli};
use crate::exit::Exit;

#[inline(never)]
fn run_any() -> anyhow::Result<Exit> {
    let Cli { command, global } = Cli::parse();
    let names_commands = command.as_ref().is_none_or(Command::names_next_steps) && !global.json;
    let outcome = match command {
        Some(command) => command.run(&global),
        None => commands::status::run(&global).map(Exit::from),
    };
    if let Some(runner) = runner::name().filter(|_| names_commands) {
        terminal::note(format_args!(
            "where a command starts with `toolbound`, start it through {runner}, as you did this one"
        ));
    }
    outcome
}

fn main() -> ExitCode {
    // Before an upgrade can replace the file.
    toolbound_deployment::own_program();
    if let Some(code) = runner::step_out_of_uvx() {
        return code;
    }
    // This has a console read the styles and the spinner that are written to it raw.
    #[cfg(windows)]
    drop(anstream::stderr());
    // Help and mistakes are left to the whole command line.
    let outcome = match GuardCli::try_parse() {
        Ok(GuardCli { command, global }) => command.run(&global),
        Err(_) => run_any(),
    };
    let code = match outcome {
        Ok(Exit::Yes) => ExitCode::SUCCESS,
        Ok(Exit::No) => ExitCode::from(1),
        Err(error) => {
            terminal::report(&error);
            ExitCode::from(2)
        }
    };
    toolbound_deployment::Stderr.flush();
    code
}
