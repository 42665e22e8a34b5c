//! All that one process is launched with. When any of it changes, the process is replaced.

use std::path::{Path, PathBuf};

use toolbound_sandbox::{Error as Refusal, Sandbox};
use toolbound_sandbox_capabilities::{Access, Capabilities};

use crate::Deployment;
use crate::config::{ConfigError, Launch, Sandboxing, Server};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Profile {
    pub(crate) block: Capabilities,
    /// Write grants that count as read grants until there is a lock to mask.
    demoted: Vec<PathBuf>,
    protected: Vec<PathBuf>,
    settings: Sandboxing,
}

impl Profile {
    pub(crate) fn new(deployment: &Deployment, server: &Server, block: &Capabilities) -> Self {
        let (config, lock) = (deployment.config(), deployment.config().lock_path());
        let mut protected = vec![config.path().to_owned()];
        protected.extend([lock.clone(), deployment.state_folder().path().to_owned()]);
        protected.extend(server.files.iter().cloned());
        protected.extend(server.sandboxing.secrets.iter().flatten().cloned());
        protected.extend(server.front.iter().flat_map(|front| front.files.clone()));
        // With no lock, no tool is approved, so the server has nothing to write for yet.
        let demoted: Vec<_> = write_grants_over(block, &lock).filter(|_| !lock.exists()).collect();
        let block = if demoted.is_empty() { block.clone() } else { read_only(block, &demoted) };
        Self { block, demoted, protected, settings: server.sandboxing.clone() }
    }

    /// An error if the config names a key that could not be found to protect.
    pub(crate) fn sandbox(&self) -> Result<Sandbox, ConfigError> {
        self.settings.secrets.as_ref().map_err(ConfigError::clone)?;
        let sandbox = Sandbox::new(self.block.clone())
            .max_level(self.settings.max_level)
            .max_landlock_abi(self.settings.max_landlock_abi);
        let sandbox = self.protected.iter().fold(sandbox, Sandbox::protect);
        Ok(self.settings.accepted.iter().copied().fold(sandbox, Sandbox::accept_unenforced))
    }

    /// Whether a process under this profile can do nothing that one under `other` cannot.
    pub(crate) fn is_within(&self, other: &Self) -> bool {
        self.block.is_within(&other.block)
            && other.protected.iter().all(|path| self.protected.contains(path))
            && self.settings.accepted.iter().all(|gap| other.settings.accepted.contains(gap))
    }

    pub(crate) fn notes(&self, launch: &Launch) -> Vec<String> {
        let demoted = self.demoted.iter().map(|grant| {
            format!("{grant:?} is read-only until the first approval creates the lock in it")
        });
        let hidden = launch.env.keys().filter(|name| {
            !toolbound_sandbox::is_always_visible(name) && !self.block.permits(&Access::env(*name))
        });
        let hidden = hidden
            .map(|name| format!("the config sets {name}, but the block's `env` does not name it"));
        demoted.chain(hidden).collect()
    }
}

/// The write grants that `path`, which need not exist, lies in.
pub fn write_grants_over(block: &Capabilities, path: &Path) -> impl Iterator<Item = PathBuf> {
    let real = path
        .ancestors()
        .find_map(|above| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?)));
    let covers = move |grant: &&Path| {
        let grant = grant.canonicalize();
        grant.is_ok_and(|grant| real.as_ref().is_some_and(|real| real.starts_with(grant)))
    };
    block.write_paths().filter(covers).map(Path::to_owned)
}

fn read_only(block: &Capabilities, grants: &[PathBuf]) -> Capabilities {
    let writes: Vec<_> = grants.iter().map(Access::write).collect();
    let reads: Vec<_> = grants.iter().map(Access::read).collect();
    block.reconcile(&writes).unused.join(&Capabilities::covering(&reads))
}

/// A refusal, with the config's own way out of it.
pub(crate) fn explain(refusal: &Refusal) -> String {
    let remedy = match refusal {
        Refusal::Unenforceable { dimensions, .. } => {
            format!(": accept_unenforced = {:?}", super::names(dimensions))
        }
        _ => String::new(),
    };
    format!("{refusal}{remedy} ({})", refusal.code())
}
