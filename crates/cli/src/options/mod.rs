//! Options that several commands take.

pub(crate) mod calls;
pub(crate) mod listen;
pub(crate) mod upstream;

use std::fmt::Display;
use std::io::Write as _;
use std::path::PathBuf;

use serde_json::Value;
use toolbound_deployment::{Deployment, Error, Options};
use toolbound_trust_policy::HostKind;

use crate::terminal;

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
        options
    }

    pub(crate) fn deployment(&self) -> Result<Deployment, Error> {
        Deployment::open(self.options())
    }

    /// Only a config that `--config` names has to exist.
    pub(crate) fn optional_deployment(&self) -> Result<Option<Deployment>, Error> {
        match self.deployment() {
            Err(Error::NoConfig(_)) if self.config.is_none() => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// Prints a result in the form that was asked for. Foreign text in `text` must be inert already.
    pub(crate) fn print(&self, json: Value, text: impl Display) -> anyhow::Result<()> {
        if self.json {
            return terminal::print_json(&json);
        }
        Ok(writeln!(terminal::stdout(), "{text}")?)
    }
}
