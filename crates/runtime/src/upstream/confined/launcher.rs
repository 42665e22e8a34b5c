//! From a configured command to a confined process.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;
use toolbound_declarations::Offer;
use toolbound_sandbox::{Command, Error as Refusal, Freshness, PackageCache, Resolved};
use toolbound_transport::{Link, relay_stderr};
use toolbound_wire::Parser;

use super::conduct::{Conduct, Declared};
use super::worker::Process;
use crate::config::{Launch, Server};
use crate::inspect::Client;
use crate::sandbox::plan::Plan;
use crate::sandbox::profile::{Profile, explain, write_grants_over};
use crate::sandbox::{headline, names};
use crate::session::Surroundings;
use crate::{Console, Error};

#[derive(Clone)]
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
    ) -> Result<Self, Error> {
        let mut command = launch.to_confined();
        if PackageCache::applies_to(&command) {
            command = resolve(around, server, plan, command).await?;
        }
        Ok(Self {
            around: around.clone(),
            declared: Arc::default(),
            launch: launch.clone(),
            command,
        })
    }

    pub(super) fn launch(
        &self,
        server: &Arc<Server>,
        plan: &Plan,
        profile: &Profile,
    ) -> Result<(Process, Link), Error> {
        let conduct = Arc::new(Conduct::new(self, server, plan));
        let watcher = Arc::clone(&conduct);
        let sandbox = profile.sandbox().on_event(move |event| watcher.judge(&event));
        let state = self.around.deployment.state_folder().path();
        let launched = match sandbox.launch(&self.command) {
            Err(Refusal::ProtectedMissing { protected, .. }) if protected == state => {
                let mut folder = std::fs::DirBuilder::new();
                std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700).recursive(true);
                folder.create(state).map_err(|cause| Error::file(state, cause))?;
                sandbox.launch(&self.command)
            }
            launched => launched,
        };
        let (child, pipes) =
            launched.map_err(|refusal| Error::server(server.name(), explain(&refusal)))?;
        let child = Arc::new(child);
        conduct.attach(&child);

        let support = child.support();
        let mut notes = support.notes().to_vec();
        notes.extend(profile.notes(&self.launch));
        // A command that only inspects shows the confinement in its own output.
        if self.around.journal.is_some() {
            let headline = headline(plan.basis, support.level(), support.unenforceable());
            let lines = notes.iter().fold(headline, |text, note| format!("{text}\n{note}"));
            self.around.console.notice(server.name(), &lines);
        }
        let fields = json!({
            "basis": plan.basis.as_str(),
            "level": support.level().name(),
            "landlock_abi": support.landlock_abi(),
            "claims": names(support.unenforceable()),
            "block": profile.block,
            "pid": child.pid(),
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

    /// Greets the server with nothing granted, to tell a signed one from one that has an `id` for seals.
    pub(super) async fn offers_a_signature(&self, server: &Arc<Server>, plan: &Plan) -> bool {
        let mut quiet = self.clone();
        (quiet.around.console, quiet.around.journal) = (Arc::new(Silent), None);
        let profile = Profile::new(&self.around.deployment, server, &plan.main);
        let Ok((process, link)) = quiet.launch(server, plan, &profile) else { return false };
        let greeted = Client::new(link, server).greet().await;
        process.child.kill();
        greeted.is_ok_and(|(_, greeting)| {
            let parser = Parser::new().max_depth(Parser::DEEPEST).allow_lone_surrogates();
            parser.parse(greeting.as_bytes()).is_ok_and(|greeting| {
                let capabilities = greeting.root().get("capabilities");
                capabilities.is_some_and(|all| Offer::from_capabilities(all).signed)
            })
        })
    }
}

struct Silent;

impl Console for Silent {
    fn notice(&self, _: &str, _: &dyn Display) {}

    fn server_output(&self, _: &str, _: &[u8]) {}
}

fn package_folder() -> Result<PathBuf, Error> {
    let set = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = set.filter(|folder| folder.is_absolute());
    let cache = cache.map_or_else(|| crate::config::absolute("~/.cache".as_ref()), Ok)?;
    Ok(cache.join("toolbound").join("packages"))
}

/// Installs an `npx` or `uvx` command's package outside the sandbox, and gives its entry point.
async fn resolve(
    around: &Surroundings,
    server: &Server,
    plan: &Plan,
    command: Command,
) -> Result<Command, Error> {
    let (name, folder) = (server.name(), package_folder()?);
    // The package manager reads its settings there, and runs unconfined.
    if let Some(grant) = write_grants_over(&plan.union(), &folder).next() {
        let problem = format_args!(
            "the write grant {grant:?} covers the package cache {folder:?}; \
             narrow the grant, or set XDG_CACHE_HOME to a folder outside it"
        );
        return Err(Error::server(name, problem));
    }
    let mut cache = PackageCache::new(folder);
    if server.sandboxing.install_scripts {
        cache = cache.danger_run_install_scripts();
    }
    let runner = command.program().to_string_lossy().into_owned();
    around.console.notice(name, &format_args!("resolving {runner}'s package, outside the sandbox"));
    let original = command.clone();
    let resolved = tokio::task::spawn_blocking(move || cache.resolve(&command)).await;
    let resolved = resolved.map_err(|cause| Error::system("resolve a package", cause))?;
    let Some(Resolved { command, package, version, freshness, .. }) =
        resolved.map_err(|refusal| Error::server(name, explain(&refusal)))?
    else {
        return Ok(original);
    };
    let (state, words) = match &freshness {
        Freshness::Resolved => ("resolved", "resolved just now".to_owned()),
        Freshness::Cached => ("cached", "already installed".to_owned()),
        Freshness::Stale(output) => {
            ("stale", format!("as last time, since resolving failed:\n{output}"))
        }
    };
    let shown = version.as_ref().map(|version| format!(", version {version}")).unwrap_or_default();
    around.console.notice(name, &format_args!("using {package}{shown}, {words}"));
    around.log("package", &json!({ "package": package, "version": version, "state": state }));
    Ok(command)
}
