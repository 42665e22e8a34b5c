//! From a configured command to a confined process.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt as _;
use std::sync::Arc;

use serde_json::json;
use toolbound_sandbox::{Command, Dimension, PackageCache};
use toolbound_transport::{Link, relay_stderr};

use super::conduct::{Conduct, Declared};
use super::worker::Process;
use crate::Error;
use crate::config::{Launch, Server, confined_command};
use crate::sandbox::plan::Plan;
use crate::sandbox::profile::{Profile, explain, write_grants_over};
use crate::sandbox::{headline, names};
use crate::session::Surroundings;
use crate::workers::waiting;

pub(super) struct Launcher {
    pub(super) around: Surroundings,
    pub(super) declared: Arc<Declared>,
    launch: Launch,
    /// With any package resolved.
    command: Command,
}

impl Launcher {
    pub(super) async fn new(
        around: &Surroundings,
        server: &Server,
        launch: &Launch,
        plan: &Plan,
        declared: &Arc<Declared>,
    ) -> Result<Self, Error> {
        let mut command = confined_command(launch);
        if PackageCache::applies_to(&command) {
            command = super::packages::resolve(around, server, plan, command).await?;
        }
        Ok(Self {
            around: around.clone(),
            declared: Arc::clone(declared),
            launch: launch.clone(),
            command,
        })
    }

    pub(super) fn launch(
        &self,
        server: &Arc<Server>,
        plan: &Plan,
        profile: &Profile,
        tool: Option<&str>,
    ) -> Result<(Process, Link), Error> {
        let conduct = Arc::new(Conduct::new(self, server, plan, tool));
        let watcher = Arc::clone(&conduct);
        let sandbox = profile.sandbox().map_err(|fault| Error::server(server.name(), fault))?;
        let mut sandbox = sandbox.on_event(move |event| watcher.judge(&event));
        let deployment = &self.around.deployment;
        let is_watched = deployment.options.trial.as_ref().is_some_and(|trial| trial.is_permissive);
        if is_watched {
            sandbox = sandbox.danger_observe_only();
        }
        let (state, lock) = (deployment.state_folder().path(), deployment.config().lock_path());
        let may_write =
            |path| is_watched || write_grants_over(&profile.block, path).next().is_some();
        // Only a folder that exists can be masked, or locked.
        if may_write(state) || may_write(&lock) {
            let created = DirBuilder::new().mode(0o700).recursive(true).create(state);
            created.map_err(|cause| Error::file(state, cause))?;
        }
        if may_write(&lock) {
            sandbox = sandbox.pause_while_locked(state);
        }
        if PackageCache::applies_to(&confined_command(&self.launch)) {
            super::packages::check_grants(server, &profile.block)?;
        } else if let Some(cache) = super::packages::cache_to_protect(&profile.block)? {
            sandbox = sandbox.protect(cache);
        }
        let launched = waiting(|| sandbox.launch(&self.command));
        let (child, pipes) =
            launched.map_err(|refusal| Error::server(server.name(), explain(&refusal)))?;
        let child = Arc::new(child);
        conduct.attach(&child);

        let support = child.support();
        let mut notes = support.notes().to_vec();
        notes.extend(profile.notes(&self.launch));
        if is_watched {
            self.around.console.notice(server.name(), &"learning: the server is NOT confined");
        } else if self.around.journal.is_some() {
            // A command that only inspects shows the confinement in its own output.
            let headline = headline(plan.basis, support.level(), support.unenforceable());
            let lines = notes.iter().fold(headline, |text, note| format!("{text}\n{note}"));
            self.around.console.notice(server.name(), &lines);
        }
        let fields = json!({
            "basis": if is_watched { "learning" } else { plan.basis.as_str() },
            "level": support.level().as_str(),
            "landlock_abi": support.landlock_abi(),
            "claims": names(if is_watched { Dimension::ALL } else { support.unenforceable() }),
            "block": profile.block,
            "pid": child.id(),
            "notes": notes,
        });
        self.around.log("sandbox", &fields);

        let failed = |cause| Error::system("connect to the server", cause);
        let (console, name) = (Arc::clone(&self.around.console), server.name().to_owned());
        let stderr = relay_stderr(pipes.stderr, move |line| console.server_output(&name, line));
        let limit = server.policy().limits.message_bytes;
        let link = Link::from_fds(pipes.stdout, pipes.stdin, limit).map_err(failed)?;
        Ok((Process { child, conduct, stderr: stderr.map_err(failed)? }, link))
    }
}
