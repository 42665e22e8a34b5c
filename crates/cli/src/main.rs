//! The `toolbound` command. Each command has a module in `commands`, with its work.
#![forbid(unsafe_code)]

mod commands;
mod host_files;
mod state;
#[cfg(test)]
mod surface;
mod terminal;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use toolbound_runtime::{Deployment, Options};
use toolbound_trust_policy::HostKind;

use crate::commands::{Command, GuardCommand};

/// Makes MCP tool use verifiable: approved tools only, confined servers, and calls inside what was delegated.
#[derive(Parser)]
#[command(
    name = "toolbound",
    version,
    after_help = "With no command, shows where each server stands.\nExit status: 0 for yes, 1 for no, 2 for could not run."
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten, next_help_heading = "Options for every command")]
    global: Global,
}

/// `run` alone. Describing every command would page in the code of each, for as long as a guard lives.
#[derive(Parser)]
struct GuardCli {
    #[command(subcommand)]
    command: GuardCommand,
    #[command(flatten)]
    global: Global,
}

#[derive(clap::Args, Clone, Debug, Default)]
pub(crate) struct Global {
    /// The config [default: $TOOLBOUND_CONFIG, else ~/.config/toolbound/toolbound.toml]
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// The state folder [default: $TOOLBOUND_STATE, else ~/.local/state/toolbound]
    #[arg(long, global = true, value_name = "FOLDER")]
    pub(crate) state_dir: Option<PathBuf>,
    /// Print results as JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// Override the config's kind of host: interactive or autonomous
    #[arg(long, global = true, value_name = "KIND")]
    pub(crate) host: Option<HostKind>,
    /// Override this guard's name in a chain
    #[arg(long, global = true, value_name = "NAME")]
    pub(crate) component: Option<String>,
}

impl Global {
    pub(crate) fn options(&self) -> Options {
        let mut options = Options::default();
        options.state_dir = self.state_dir.clone();
        (options.config, options.host, options.component) =
            (self.config.clone(), self.host, self.component.clone());
        options.front = Some(commands::front);
        options
    }

    pub(crate) fn deployment(&self) -> anyhow::Result<Deployment> {
        Ok(Deployment::open(self.options())?)
    }
}

/// What a command that could run has found: exit status 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Yes,
    No,
}

impl From<bool> for Answer {
    fn from(yes: bool) -> Self {
        if yes { Self::Yes } else { Self::No }
    }
}

/// Runs a command's asynchronous part on this thread.
pub(crate) fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A read from a terminal cannot be interrupted, and must not keep the process alive.
    runtime.shutdown_background();
    outcome
}

#[inline(never)]
fn run_any() -> anyhow::Result<Answer> {
    let Cli { command, global } = Cli::parse();
    command.map_or_else(|| commands::status::run(&global), |command| command.run(&global))
}

fn main() -> ExitCode {
    // Help and mistakes are left to the whole command line.
    let outcome = match GuardCli::try_parse() {
        Ok(GuardCli { command, global }) => command.run(&global),
        Err(_) => run_any(),
    };
    match outcome {
        Ok(Answer::Yes) => ExitCode::SUCCESS,
        Ok(Answer::No) => ExitCode::from(1),
        Err(error) => {
            terminal::report(&error);
            ExitCode::from(2)
        }
    }
}
