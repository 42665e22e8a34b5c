//! From a configured command to a running process, confined or not.

use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::task::JoinHandle;
use toolbound_confinement::{Basis, Plan, Profile, Start, Workload};
use toolbound_deployment::blocking::waiting;
use toolbound_deployment::code::{Prepared, cache_refusal, cache_to_protect};
use toolbound_deployment::config::{Launch, Server, confined_command, plain_command};
use toolbound_deployment::create_private_folder;
use toolbound_deployment::sandbox::{
    allow_runner, baseline_for, explain, headline, held_back, names, notes, sandbox_for,
    write_grants_over,
};
use toolbound_sandbox::{Command, Dimension, Level, Limits};
use toolbound_sandbox_capabilities::{Baseline, Capabilities, Exceptions, Mark};
use toolbound_transport::{Incoming, Link, relay_stderr};

use super::denials::DenialWatch;
use crate::Error;
use crate::publishing::Publication;
use crate::purpose::Purpose;

/// How long a confined process has to exit after the end of its input, and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);
const LAST_WORDS: Duration = Duration::from_millis(200);

pub(super) struct Launcher {
    purpose: Purpose,
    launch: Launch,
    /// Its host's entry as it was when this guard inherited its variables.
    first_settings: Server,
    /// Signs for each process, if the command was `toolbound serve`.
    publication: Option<Publication>,
    /// What starts in place of `launch`, where that is a package runner.
    prepared: Option<Arc<Prepared>>,
    /// Whether a process has been able to write in its folder since that was checked.
    has_run: bool,
}

impl Launcher {
    pub(super) fn new(purpose: &Purpose, server: &Server, launch: &Launch) -> Result<Self, Error> {
        let front = server.front.as_ref();
        let open = |front| Publication::of_front(front, server.name(), &purpose.console);
        let launch = front.map_or(launch, |front| &front.launch).clone();
        let publication = front.map(open).transpose()?;
        let (purpose, first_settings) = (purpose.clone(), server.clone());
        Ok(Self { purpose, launch, first_settings, publication, prepared: None, has_run: false })
    }

    /// Whether its code must be checked, or installed, before a process can start.
    pub(super) fn needs_a_package(&self, server: &Server, has_block: bool) -> bool {
        match &self.prepared {
            Some(prepared) => self.has_run && !waiting(|| prepared.is_intact()),
            None => Prepared::is_needed(server, &self.launch, has_block),
        }
    }

    pub(super) fn prepare(
        &self,
        server: &Arc<Server>,
        block: Capabilities,
    ) -> JoinHandle<Result<Prepared, Error>> {
        let (purpose, server) = (self.purpose.clone(), Arc::clone(server));
        let launch = self.launch.clone();
        tokio::task::spawn_blocking(move || match cache_refusal(&launch, &block) {
            Some(refusal) => Err(Error::server(server.name(), refusal)),
            None => Prepared::new(&purpose.deployment, &*purpose.console, &server, &launch)
                .inspect(|code| code.record.iter().for_each(|it| purpose.log("package", it))),
        })
    }

    pub(super) fn use_package(&mut self, prepared: Prepared) {
        (self.prepared, self.has_run) = (Some(Arc::new(prepared)), false);
    }

    /// What really starts.
    fn program(&self) -> &Launch {
        self.prepared.as_ref().map_or(&self.launch, |prepared| &prepared.launch)
    }

    pub(super) fn launch(&mut self, server: &Arc<Server>, start: Start) -> Result<Running, Error> {
        self.has_run = true;
        let (link, child) = match start.confinement {
            Some((basis, profile)) => self.confine(server, basis, &profile, start.workload)?,
            None => {
                let limit = server.policy().limits.message_bytes;
                let mut command = plain_command(self.program());
                limits(server).impose_on(&mut command);
                for note in limits(server).notes(Level::Unconfined) {
                    self.purpose.console.notice(server.name(), &note);
                }
                let spawned =
                    toolbound_transport::Child::spawn(command, limit, self.output(server));
                let (link, child) = spawned.map_err(|cause| Error::server(server.name(), cause))?;
                (link, Child::Plain(child))
            }
        };
        let link = match &self.publication {
            Some(publication) => publication.in_front_of(link),
            None => link,
        };
        Ok(Running { link, child, code: self.prepared.clone() })
    }

    fn output(&self, server: &Server) -> impl FnMut(&[u8]) + Send + use<> {
        let (console, name) = (Arc::clone(&self.purpose.console), server.name().to_owned());
        move |line| console.server_output(&name, line)
    }

    fn baseline(&self, server: &Server, exceptions: &Exceptions) -> Baseline {
        let mut baseline = baseline_for(&self.purpose.deployment, server, &self.launch, exceptions);
        match self.prepared.as_ref().and_then(|code| code.folder()) {
            Some(own) => baseline.mark(Mark::Write, own),
            None => allow_runner(&mut baseline, &self.launch),
        }
        baseline
    }

    /// Without the variables that the baseline holds back, which are recorded as requests.
    fn command_for(&self, profile: &Profile) -> Command {
        let (server, command) = (&self.first_settings, confined_command(self.program()));
        let Some(exceptions) = &profile.baseline else { return command };
        let is_installed = self.program().command != self.launch.command;
        let (names, requests) = held_back(server, &self.launch, exceptions, is_installed);
        // The host's log is where a user looks when a server says that it has no key.
        if !names.is_empty() && self.purpose.journal.is_some() {
            let names = Vec::from_iter(names.iter().map(|name| name.to_string_lossy())).join(", ");
            let approve = &server.policy().approve_command;
            let text = format_args!("held back {names}\nif it needs one, run `{approve}`");
            self.purpose.console.notice(server.name(), &text);
        }
        self.purpose.record_requests(server.name(), requests);
        names.iter().fold(command, Command::env_remove)
    }

    fn confine(
        &self,
        server: &Arc<Server>,
        basis: Basis,
        profile: &Profile,
        workload: Workload,
    ) -> Result<(Link, Child), Error> {
        let Purpose { deployment, console, journal, trial, .. } = &self.purpose;
        let watch = Arc::new(DenialWatch::new(&self.purpose, server, workload));
        let watcher = Arc::clone(&watch);
        let mut widened = profile.clone();
        self.prepared.iter().for_each(|code| widened.block = code.widen(&profile.block));
        let sandbox = sandbox_for(&widened, |exceptions| self.baseline(server, exceptions));
        let sandbox = sandbox.map_err(|fault| Error::server(server.name(), fault))?;
        let mut sandbox = sandbox.on_event(move |event| watcher.judge(&event));
        let is_learning = trial.as_ref().is_some_and(|trial| trial.is_permissive);
        if is_learning {
            sandbox = sandbox.danger_observe_only();
            if let Some(mut exceptions) = server.terms().baseline.cloned() {
                for block in server.terms().plan().iter().map(Plan::union) {
                    exceptions.read.extend(block.read_paths().map(Into::into));
                    exceptions.write.extend(block.write_paths().map(Into::into));
                }
                sandbox = sandbox.within_baseline(&self.baseline(server, &exceptions));
            }
        }
        let (state, lock) = (deployment.state_folder().path(), &profile.safeguards.lock);
        let may_write = |path| is_learning || !write_grants_over(&profile.block, path).is_empty();
        // Only a folder that exists can be masked, or locked.
        if may_write(state) || may_write(lock) {
            create_private_folder(state)?;
        }
        if may_write(lock) {
            sandbox = sandbox.pause_while_locked(state);
        }
        if let Some(refusal) = cache_refusal(&self.launch, &profile.block) {
            return Err(Error::server(server.name(), refusal));
        } else if let Some(cache) = cache_to_protect(&profile.block)? {
            sandbox = sandbox.protect(cache);
        }
        let command = self.command_for(profile).limits(limits(server));
        let launched = waiting(|| sandbox.launch(&command));
        let (child, pipes) =
            launched.map_err(|refusal| Error::server(server.name(), explain(&refusal)))?;
        let child = Arc::new(child);
        watch.attach(&child);

        let support = child.support();
        let unlimited = limits(server).notes(support.level());
        let notes = [support.notes(), &notes(profile, server, &self.launch), &unlimited].concat();
        if is_learning {
            console.notice(server.name(), &"learning: the server is NOT held to a block");
        } else if journal.is_some() && (basis != Basis::Baseline || !notes.is_empty()) {
            // A command that only inspects shows the confinement in its own output.
            let headline = headline(basis, support.level(), support.unenforceable());
            let lines = notes.iter().fold(headline, |text, note| format!("{text}\n{note}"));
            console.notice(server.name(), &lines);
        }
        let fields = json!({
            "program": command.program().to_string_lossy(),
            "basis": if is_learning { "learning" } else { basis.as_str() },
            "level": support.level().as_str(),
            "landlock_abi": support.landlock_abi(),
            "claims": names(if is_learning { Dimension::ALL } else { support.unenforceable() }),
            "block": (basis != Basis::Baseline).then_some(&profile.block),
            "pid": child.id(),
            "notes": notes,
        });
        self.purpose.log("sandbox", &fields);

        let failed = |cause| Error::system("connect to the server", cause);
        let stderr = relay_stderr(pipes.stderr, self.output(server)).map_err(failed)?;
        let limit = server.policy().limits.message_bytes;
        let link = Link::from_fds(pipes.stdout, pipes.stdin, limit).map_err(failed)?;
        Ok((link, Child::Confined { child, watch, stderr }))
    }
}

fn limits(server: &Server) -> Limits {
    let mut limits = Limits::default();
    (limits.memory, limits.processes) =
        (server.sandboxing.max_memory, server.sandboxing.max_processes);
    limits
}

pub(super) struct Running {
    pub(super) link: Link,
    child: Child,
    /// Its data is saved when the last process lets go of this.
    code: Option<Arc<Prepared>>,
}

enum Child {
    Plain(toolbound_transport::Child),
    Confined {
        child: Arc<toolbound_sandbox::Child>,
        watch: Arc<DenialWatch>,
        stderr: JoinHandle<()>,
    },
}

impl Running {
    pub(super) fn send(&self, message: Vec<u8>, is_work: bool) {
        if let (true, Child::Confined { child, .. }) = (is_work, &self.child) {
            child.checkpoint();
        }
        let _shows_as_the_links_end = self.link.tx.send(message);
    }

    /// Its next message, once it has fewer than `backlog` bytes left to read. Cancel-safe.
    pub(super) async fn recv(&mut self, backlog: usize) -> Incoming {
        loop {
            self.link.tx.below(backlog).await;
            let incoming = self.link.rx.recv().await;
            let is_silenced =
                matches!(&self.child, Child::Confined { watch, .. } if watch.has_stopped_it());
            if !is_silenced || matches!(incoming, Incoming::End(_)) {
                return incoming;
            }
        }
    }

    pub(super) fn kill(&self) {
        if let Child::Confined { child, .. } = &self.child {
            child.kill();
        }
    }

    /// Closes its input, then asks it to end, then kills it.
    pub(super) async fn stop(self) -> Option<ExitStatus> {
        let Self { link, child, code: _held } = self;
        let (child, stderr) = match child {
            Child::Plain(child) => return child.stop().await,
            Child::Confined { child, stderr, .. } => (child, stderr),
        };
        link.tx.close();
        let status = tokio::task::spawn_blocking(move || {
            child.wait_timeout(GRACE).ok()?.or_else(|| child.stop(GRACE).ok())
        });
        let status = status.await.ok().flatten();
        let _may_be_held_open = tokio::time::timeout(LAST_WORDS, stderr).await;
        status
    }
}
