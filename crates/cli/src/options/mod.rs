//! Options that several commands take.

pub(crate) mod calls;
pub(crate) mod listen;
pub(crate) mod upstream;

use std::path::PathBuf;

use toolbound_runtime::{Deployment, Options};
use toolbound_trust_policy::HostKind;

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

    pub(crate) fn deployment(&self) -> anyhow::Result<Deployment> {
        Ok(Deployment::open(self.options())?)
    }
}
