//! The options with which `sign` and `serve` reach a server at a URL.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context as _, anyhow};
use toolbound_config::{Endpoint, Environment as _, Launch, Remote};
use toolbound_deployment::config::ThisMachine;
use toolbound_deployment::{Config, NetworkSettings};

use super::Global;

#[derive(clap::Args)]
pub(crate) struct UpstreamArgs {
    /// A Streamable HTTP server's address, in place of a command
    #[arg(long, group = "endpoint")]
    url: Option<String>,
    /// Send it this header, with the value of this environment variable. May be repeated
    #[arg(long, value_name = "HEADER=VARIABLE", requires = "url")]
    header_env: Vec<String>,
    /// Also trust the CAs in this PEM file
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
}

/// A publisher needs no config, so only one that `--config` names is read.
pub(crate) fn named_config(global: &Global) -> anyhow::Result<Option<Config>> {
    Ok(global.config.as_deref().map(Config::load).transpose()?)
}

impl UpstreamArgs {
    pub(crate) fn endpoint(&self, command: &[OsString]) -> anyhow::Result<Endpoint> {
        let Some(url) = &self.url else {
            return Ok(Endpoint::Command(Launch::new(command.into())));
        };
        // Neither half is quoted, in case the secret itself was given.
        let header = |pair: &String| {
            let (name, variable) = pair.split_once('=')?;
            let value = std::env::var(variable).ok().filter(|value| !value.is_empty())?;
            Some((name.to_owned(), value))
        };
        let headers = self.header_env.iter().map(header).collect::<Option<_>>();
        let headers =
            headers.context("--header-env takes HEADER=VARIABLE, and the variable must be set")?;
        let checked = |remote| ThisMachine.check_remote(&remote).map(|()| Endpoint::Url(remote));
        Remote::new(url, headers)
            .and_then(checked)
            .map_err(|why| anyhow!("cannot use the URL: {why}"))
    }

    pub(crate) fn network(&self, config: Option<&Config>) -> anyhow::Result<NetworkSettings> {
        let mut network = config.map(|it| it.network()).transpose()?.unwrap_or_default();
        network.ca = self.ca.clone().or(network.ca);
        Ok(network)
    }
}
