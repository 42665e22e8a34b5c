//! A server's settings and this machine's files, as `toolbound-confinement` takes them.

use std::path::{Path, PathBuf};

use toolbound_confinement::{Record, Request, Safeguards, Terms, real_path};
use toolbound_sandbox_capabilities::Capabilities;

use crate::Deployment;
use crate::config::{Isolate, Server};

impl Server {
    /// All that the choice of its block rests on.
    pub fn terms(&self) -> Terms<'_> {
        let mut terms = Terms::new(self.policy());
        terms.isolates_tools = self.sandboxing.isolate == Isolate::PerTool;
        terms.expects_unsigned = self.sandboxing.expects_unsigned;
        terms.is_behind_serve = self.front.is_some();
        terms.is_inspected = self.is_inspected;
        let is_held = !self.endpoint().is_remote() && self.baseline_exemption().is_none();
        terms.baseline = is_held.then_some(&self.sandboxing.baseline);
        terms
    }

    /// Whether its block's `deny` list covers the path, so that no grant could open it.
    pub fn denies(&self, record: &Record) -> bool {
        let (Request::Read(path) | Request::Write(path)) = &record.request else { return false };
        let mut denied = self.sandboxing.denied.iter().filter_map(|it| real_path(it, canonicalize));
        let real = real_path(path.as_ref(), canonicalize);
        real.is_some_and(|real| denied.any(|denied| real.starts_with(denied)))
    }

    /// Whether its `id` is the only reason to confine it, so that an unsigned approval lets it out.
    pub fn is_only_presumed_signed(&self) -> bool {
        !self.endpoint().is_remote() && self.terms().is_only_presumed_signed()
    }
}

/// What is kept from a server whatever its block grants.
pub fn safeguards(deployment: &Deployment, server: &Server) -> Safeguards {
    let (config, settings) = (deployment.config(), &server.sandboxing);
    let mut protected = vec![config.path().to_owned(), deployment.state_folder().path().to_owned()];
    protected.extend(server.files.iter().chain(&settings.secrets).cloned());
    protected.extend(server.front.iter().flat_map(|front| front.files.clone()));
    Safeguards {
        lock: config.lock_path(),
        protected,
        denied: settings.denied.iter().cloned().collect(),
        unprotected: settings.unplaced_secret.as_ref().map(ToString::to_string),
        accepted: settings.accepted.clone(),
        max_level: settings.max_level,
        max_landlock_abi: settings.max_landlock_abi,
    }
}

/// The real path of what exists.
pub fn canonicalize(path: &Path) -> Option<PathBuf> {
    toolbound_os::real_path(path).ok()
}

/// The write grants that `path`, which need not exist, lies in.
pub fn write_grants_over(block: &Capabilities, path: &Path) -> Vec<PathBuf> {
    toolbound_confinement::write_grants_over(block, path, canonicalize)
}
