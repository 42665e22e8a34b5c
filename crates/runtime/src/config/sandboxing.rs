//! The keys that say how a server is confined, beside the `sandbox` block that says to what.

use std::path::PathBuf;

use serde::Deserialize;
use toolbound_sandbox::{Dimension, Level};

use super::error::nearest;
use super::{Config, ConfigError, Endpoint, model};
use crate::Options;
use crate::sandbox::{level_names, names};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Isolate {
    /// One process, under the union of the blocks.
    #[default]
    PerServer,
    /// One process for each distinct block.
    PerTool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Sandboxing {
    pub(crate) isolate: Isolate,
    pub(crate) accepted: Vec<Dimension>,
    pub(crate) max_level: Level,
    pub(crate) max_landlock_abi: u32,
    pub(crate) install_scripts: bool,
    pub(crate) expects_unsigned: bool,
    /// Private keys that are not this server's guard's own.
    pub(crate) secrets: Vec<PathBuf>,
}

impl Config {
    pub(super) fn sandboxing(
        &self,
        name: &str,
        written: &model::Server,
        options: &Options,
    ) -> Result<Sandboxing, ConfigError> {
        let unknown = |key, found: &str, known: &[&str]| {
            let word = nearest(found, known.iter().copied()).unwrap_or_default();
            let known = known.join(", ");
            self.fault(
                &["servers", name, key],
                format_args!("unknown value `{found}`; did you mean `{word}`? Known here: {known}"),
            )
        };
        let dimension = |found: &String| {
            let known = names(Dimension::ALL);
            Dimension::from_name(found).ok_or_else(|| unknown("accept_unenforced", found, &known))
        };
        let level = |found: &String| {
            let known = level_names();
            Level::from_name(found).ok_or_else(|| unknown("max_sandbox_level", found, &known))
        };
        Ok(Sandboxing {
            isolate: written.isolate,
            accepted: written.accept_unenforced.iter().map(dimension).collect::<Result<_, _>>()?,
            max_level: written.max_sandbox_level.as_ref().map_or(Ok(Level::Namespaces), level)?,
            max_landlock_abi: written.max_landlock_abi.unwrap_or(u32::MAX),
            expects_unsigned: written.expect_unsigned,
            install_scripts: written.danger_run_install_scripts,
            secrets: [self.sealing_keys(), self.serving_files(name, options)].concat(),
        })
    }

    /// What the other servers' `serve` commands sign with.
    fn serving_files(&self, own: &str, options: &Options) -> Vec<PathBuf> {
        let others = self.file.servers.iter().filter(|(name, it)| *name != own && it.url.is_none());
        let fronts = others.filter_map(|(name, written)| {
            match self.endpoint(name, written, &Options::default()).ok()? {
                Endpoint::Command(launch) => options.front?(&launch),
                Endpoint::Url(_) | Endpoint::HostOnly(_) => None,
            }
        });
        fronts.flat_map(|front| front.files).filter(|path| path.exists()).collect()
    }

    /// The keys and delegations of every server's guard. Another server's fault is not this one's.
    fn sealing_keys(&self) -> Vec<PathBuf> {
        let own = self.file.servers.values().filter_map(|server| server.seals.as_ref());
        let tables = self.file.seals.iter().chain(own);
        let named = tables.flat_map(|seals| seals.key.iter().chain(&seals.delegation));
        let paths = named.filter_map(|text| self.expand_path(&[], text).ok());
        paths.filter(|path| path.exists()).collect()
    }
}
