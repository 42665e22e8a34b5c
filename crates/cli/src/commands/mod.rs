//! The commands. Each module has its `Args` and a `run`.

use clap::{CommandFactory as _, Parser};

use crate::exit::Exit;
use crate::options::Global;

/// Makes MCP tool use verifiable: approved tools only, confined servers, and calls inside what was delegated.
#[derive(Parser)]
#[command(
    name = "toolbound",
    version,
    after_help = "With no command, shows where each server stands.\nExit status: 0 for yes, 1 for no, 2 for could not run."
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
    #[command(flatten, next_help_heading = "Options for every command")]
    pub(crate) global: Global,
}

/// `run` alone. Describing every command would page in the code of each, for as long as a guard lives.
#[derive(Parser)]
pub(crate) struct GuardCli {
    #[command(subcommand)]
    pub(crate) command: GuardCommand,
    #[command(flatten)]
    pub(crate) global: Global,
}

/// Gives each command its place in the help and its dispatch from one line.
macro_rules! commands {
    ($name:ident: $($(#[$attribute:meta])* $variant:ident => $module:ident $(($extra:expr))?,)+) => {
        #[derive(clap::Subcommand)]
        #[allow(clippy::large_enum_variant, reason = "a process has one")]
        pub(crate) enum $name {
            $($(#[$attribute])* $variant($module::Args),)+
        }

        impl $name {
            pub(crate) fn run(self, global: &Global) -> anyhow::Result<Exit> {
                match self {
                    $(Self::$variant(args) => $module::run(args, global $(, $extra)?).map(Exit::from),)+
                }
            }
        }
    };
}

mod add;
mod approve;
mod attest;
mod callers;
mod check;
mod completions;
mod decide;
mod delegate;
mod demo;
mod demo_server;
mod doctor;
mod flow;
mod jcs;
mod keygen;
mod learn;
mod log;
mod login;
mod man;
mod meet;
mod pause;
mod pending;
mod prune;
mod publisher;
mod remove;
mod report;
mod resume;
mod revoke;
mod run;
mod schema;
mod serve;
mod sign;
pub(crate) mod status;
mod store;
mod subset;
mod unwrap;
mod update;
mod verify;
mod wrap;

commands! {
    GuardCommand:
    Run => run,
}

commands! {
    Command:
    /// Put the guard in front of the servers in your hosts' configs
    Wrap => wrap,
    /// Take the guard out of your hosts' configs
    Unwrap => unwrap,
    /// Show the whole product on a built-in server
    Demo => demo,
    /// Add a server to the config
    Add => add,
    /// Take a server out of the config, the lock and the saved state
    Remove => remove,
    /// Review what a server declares that is new or changed, and record consent in the lock, or take it back
    Approve => approve,
    /// Compare live servers with the lock, changing nothing
    Check => check,
    /// Say what a caller of a gateway may do, or who may call a tool
    Callers => callers,
    /// Move pinned servers to the code that their commands would run now
    Update => update,
    /// Remove installed packages that no server is pinned to, keeping their data
    Prune => prune,
    /// Guard a server: speak MCP on stdio or HTTP, and pass on only what policy allows
    Run => run,
    /// Refuse calls to a server, or to some of its tools, for now
    Pause => pause,
    /// End a pause
    Resume => resume,
    /// Watch a server at work, and draft a sandbox block for it
    Learn => learn,
    /// Sign in to a remote server with OAuth
    Login => login,
    /// Make a key pair, for signing declarations, attestations or seals
    Keygen => keygen,
    /// Sign what a server declares, into a bundle
    Sign => sign,
    /// Front an unmodified server, and add signatures to what it declares
    Serve => serve,
    /// Verify a bundle, and an attestation of it, offline
    Verify => verify,
    /// Write your publisher document, and rotate or revoke its keys
    Publisher => publisher,
    /// Run a signed server's tools under their own blocks, and sign the verdict
    Attest => attest,
    /// Confer part of your authority on a sub-agent, as a file
    Delegate => delegate,
    /// List, show, approve or deny the calls that wait for an approver
    Pending => pending,
    /// Withdraw a delegation, a key or a tool, and all that was delegated from it
    Revoke => revoke,
    /// Show or clear what guards remember of the data that they returned
    Flow => flow,
    /// Check the state that guards share, or put a Redis into use
    Store => store,
    /// Print the conformance statement, with all that can act outside the guard
    Report => report,
    /// Read the audit log, or draft `allow` rules from it
    Log => log,
    /// Judge calls against their chains: JSON Lines in, one verdict a line out
    Decide => decide,
    /// Print the bound that admits exactly what two bounds both admit
    Meet => meet,
    /// Say whether one bound is within another, or give a call that shows it is not
    Subset => subset,
    /// Print JSON in its canonical form (RFC 8785)
    Jcs => jcs,
    /// Find what is broken or unguarded, and say what this machine enforces
    Doctor => doctor,
    /// Print a shell's completion script
    Completions => completions(Cli::command()),
    /// Print the man page
    Man => man(Cli::command()),
    /// Print the config's JSON Schema
    Schema => schema,
    #[command(hide = true)]
    DemoServer => demo_server,
}

impl Command {
    /// Whether it is one that a newcomer meets, and that ends by naming another.
    pub(crate) fn names_next_steps(&self) -> bool {
        matches!(self, Self::Demo(_) | Self::Wrap(_) | Self::Add(_) | Self::Doctor(_))
    }
}
