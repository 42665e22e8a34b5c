//! A server's processes on this machine: doing what the router asks, and reading from them all.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::process::ExitStatus;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::task::{JoinHandle, JoinSet};
use toolbound_confinement::{Action, Loss, ProcessId, Program, Router, Shutdown, Start};
use toolbound_deployment::code::Prepared;
use toolbound_deployment::config::{Endpoint, Launch, Server};
use toolbound_deployment::sandbox::{canonicalize, safeguards};
use toolbound_guard::Screening;
use toolbound_transport::{End, Incoming};
use toolbound_wire::{Id, Message};

use super::launcher::{Launcher, Running};
use crate::Error;
use crate::purpose::Purpose;
use crate::session::server_side::{Room, ServerSide, Stopping};

/// Even SIGKILL does not end a process that waits for a hung file system.
const STOP_WAIT: Duration = Duration::from_secs(3);
const OTHER_PROGRAM: &str = "the server's command has changed and its sandbox is wider, so the old \
    program is stopped; reconnect the host to start the new one";
const APPROVED_UNSIGNED: &str = "it was confined as a signed server, and is now approved as an \
    unsigned one; reconnect the host to start it unconfined";
const PRESUMED_SIGNED: &str = "it has an `id`, so until it is approved it gets nothing but its \
    `sandbox` table. If it is signed, grant there what it needs to start. If the `id` is only for \
    seals, set `expect_unsigned = true`";

type Installing = JoinHandle<Result<Prepared, Error>>;

/// What the processes' relay has to act on.
pub(crate) enum Report {
    /// For the host.
    Notification(String),
    Unanswerable(Id, Loss),
    /// Another process answers now, and may declare other things.
    Replaced,
    Ended(End),
}

pub(crate) struct Processes {
    purpose: Purpose,
    server: Arc<Server>,
    /// What the launcher starts, whatever the config says by now.
    endpoint: Endpoint,
    launcher: Launcher,
    router: Router,
    running: BTreeMap<ProcessId, Running>,
    stopping: JoinSet<Option<ExitStatus>>,
    /// A package that is being installed, and the processes that wait for it.
    resolving: Option<(Installing, Vec<Start>)>,
    /// Who sent the last message.
    speaker: ProcessId,
    /// Moves on with each read, so that no process can keep another from being heard.
    turn: usize,
    reports: VecDeque<Report>,
    /// Why a process could not start, until somebody is told.
    fault: Option<Error>,
    /// How the last process to end did.
    last_end: End,
    is_closing: bool,
}

impl Processes {
    /// Starts the main process, in the sandbox if anything confines it.
    pub(super) async fn start(
        purpose: &Purpose,
        server: &Arc<Server>,
        launch: &Launch,
    ) -> Result<Box<Self>, Error> {
        let mut safeguards = safeguards(&purpose.deployment, server);
        if purpose.trial.as_ref().is_some_and(|trial| !trial.is_permissive) {
            // A run that nobody watched would pass for a clean one.
            safeguards.accepted.clear();
        }
        let on_trial = purpose.trial.as_ref().map(|trial| trial.plan.clone());
        let plan = on_trial.or_else(|| server.terms().plan_or_baseline());
        let router = Router::new(plan, &safeguards, canonicalize);
        let mut processes = Box::new(Self {
            purpose: purpose.clone(),
            server: Arc::clone(server),
            endpoint: server.endpoint().clone(),
            launcher: Launcher::new(purpose, server, launch)?,
            speaker: router.main(),
            router,
            running: BTreeMap::new(),
            stopping: JoinSet::new(),
            resolving: None,
            turn: 0,
            reports: VecDeque::new(),
            fault: None,
            last_end: End::Closed,
            is_closing: false,
        });
        processes.act();
        processes.finish_resolving().await;
        processes.fault.take().map_or(Ok(processes), Err)
    }

    /// Tells the router something, and does what it then asks.
    pub(super) fn route<T>(&mut self, tell: impl FnOnce(&mut Router) -> T) -> T {
        let answer = tell(&mut self.router);
        self.act();
        answer
    }

    pub(super) fn screen(&mut self, parsed: &Message<'_>, message: &[u8]) -> Screening {
        let (from, limit) = (self.speaker, self.server.policy().limits.requests);
        self.route(|router| router.screen(from, parsed, message, limit))
    }

    pub(super) fn follow(&mut self, server: &Arc<Server>) {
        self.server = Arc::clone(server);
        if self.purpose.trial.is_none() {
            let program = match server.endpoint() {
                _ if server.policy().is_removed => Program::Removed,
                endpoint if *endpoint == self.endpoint => Program::Same,
                _ => Program::Changed,
            };
            let safeguards = safeguards(&self.purpose.deployment, server);
            self.route(|router| router.replan(&server.terms(), &safeguards, program));
        }
    }

    pub(super) fn is_confined(&self) -> bool {
        self.router.has_block()
    }

    pub(super) fn next_report(&mut self) -> Option<Report> {
        if let Some(fault) = self.fault.take() {
            self.notice(&fault);
        }
        self.reports.pop_front()
    }

    fn act(&mut self) {
        while let Some(action) = self.router.next_action() {
            match action {
                Action::Start(start) => self.launch(*start),
                Action::Send { process, message, work } => {
                    if let Some((trial, tool)) =
                        self.purpose.trial.as_ref().zip(work.as_ref().and_then(|it| it.tool()))
                    {
                        trial.witness.called(tool);
                    }
                    if let Some(running) = self.running.get(&process) {
                        running.send(message, work.is_some());
                    }
                }
                Action::Close(process) => {
                    self.running.get(&process).inspect(|running| running.link.tx.close());
                }
                Action::Kill(process) => {
                    self.running.get(&process).inspect(|running| running.kill());
                    self.retire(process);
                }
                Action::Stop(process) => self.retire(process),
                Action::Notify(message) => self.reports.push_back(Report::Notification(message)),
                Action::Fail(id, loss) => self.reports.push_back(Report::Unanswerable(id, loss)),
                Action::Refresh => self.reports.push_back(Report::Replaced),
                Action::End(why) => self.end(why),
            }
        }
    }

    fn launch(&mut self, start: Start) {
        if self.launcher.needs_a_package(&self.server, self.router.has_block()) {
            let block = self.router.plan().map(|plan| plan.union()).unwrap_or_default();
            let resolve = || (self.launcher.prepare(&self.server, block), Vec::new());
            return self.resolving.get_or_insert_with(resolve).1.push(start);
        }
        let process = start.process;
        match self.launcher.launch(&self.server, start) {
            Ok(running) => {
                self.running.insert(process, running);
                self.router.started(process);
            }
            Err(fault) => {
                self.fault = Some(fault);
                self.router.lost(process, Loss::NeverStarted);
            }
        }
    }

    /// Waits for the package, if one is being installed, and starts what waited for it. Cancel-safe.
    async fn finish_resolving(&mut self) {
        let Some((installing, _)) = &mut self.resolving else { return };
        let installed = installing.await.map_err(|cause| Error::system("resolve a package", cause));
        let waiting = self.resolving.take().into_iter().flat_map(|(_, waiting)| waiting);
        match installed.flatten() {
            Ok(prepared) => {
                self.launcher.use_package(prepared);
                waiting.for_each(|start| self.launch(start));
            }
            Err(fault) => {
                self.fault = Some(fault);
                waiting.for_each(|start| self.router.lost(start.process, Loss::NeverStarted));
            }
        }
        self.act();
    }

    fn retire(&mut self, process: ProcessId) {
        while self.stopping.try_join_next().is_some() {}
        if let Some(running) = self.running.remove(&process) {
            self.stopping.spawn(running.stop());
        }
        if let Some((_, waiting)) = &mut self.resolving {
            waiting.retain(|start| start.process != process);
        }
    }

    fn end(&mut self, why: Shutdown) {
        let may_surprise = self.purpose.trial.is_none() && !self.is_closing;
        match why {
            Shutdown::MainLost if may_surprise && self.server.is_only_presumed_signed() => {
                self.notice(&PRESUMED_SIGNED);
            }
            Shutdown::MainLost | Shutdown::Removed => {}
            Shutdown::OtherProgram => self.notice(&OTHER_PROGRAM),
            Shutdown::ApprovedUnsigned => self.notice(&APPROVED_UNSIGNED),
        }
        let end = if why == Shutdown::MainLost { self.last_end.clone() } else { End::Closed };
        self.reports.push_back(Report::Ended(end));
    }

    fn notice(&self, text: &dyn std::fmt::Display) {
        self.purpose.console.notice(self.server.name(), text);
    }

    /// The next thing that any process says. Cancel-safe.
    async fn hear(&mut self, backlog: usize) -> (ProcessId, Incoming) {
        if self.running.len() == 1
            && let Some((process, running)) = self.running.iter_mut().next()
        {
            return (*process, running.recv(backlog).await);
        }
        let each = self.running.iter_mut();
        let mut reads: Vec<_> = each.map(|(id, it)| (*id, Box::pin(it.recv(backlog)))).collect();
        self.turn = (self.turn + 1).checked_rem(reads.len()).unwrap_or_default();
        reads.rotate_left(self.turn);
        poll_fn(|task| {
            let mut polls = reads.iter_mut().map(|(id, read)| (*id, read.as_mut().poll(task)));
            let ready = polls.find(|(_, poll)| poll.is_ready());
            ready.map_or(Poll::Pending, |(id, poll)| poll.map(|incoming| (id, incoming)))
        })
        .await
    }
}

impl ServerSide for Processes {
    fn room_below(&self, bytes: usize) -> Room {
        if self.router.waiting_bytes() >= bytes {
            return Room::Later;
        }
        Room::of(self.running.values().map(|running| &running.link.tx), bytes)
    }

    async fn recv(&mut self, backlog: usize) -> Option<Incoming> {
        // No process runs meanwhile, since the first confined one is what waits.
        if self.resolving.is_some() {
            self.finish_resolving().await;
            return None;
        }
        match self.hear(backlog).await {
            (process, Incoming::End(end)) => {
                self.last_end = end;
                self.route(|router| router.lost(process, Loss::Ended));
                None
            }
            (process, incoming) => {
                self.speaker = process;
                Some(incoming)
            }
        }
    }

    fn close(&mut self) {
        self.is_closing = true;
        self.route(Router::close);
    }

    fn stop(&mut self) -> Stopping {
        let main = self.running.remove(&self.router.main());
        let mut others = std::mem::take(&mut self.stopping);
        others.extend(std::mem::take(&mut self.running).into_values().map(Running::stop));
        let stopping = async move {
            let status = async { main?.stop().await }.await;
            while others.join_next().await.is_some() {}
            status
        };
        Box::pin(async { tokio::time::timeout(STOP_WAIT, stopping).await.ok()? })
    }
}
