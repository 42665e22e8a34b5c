//! Keeps the processes that the plan calls for, and replaces them when it changes.

mod traffic;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use toolbound_sandbox_capabilities::Capabilities;
use toolbound_transport::{HIGH_WATER, Incoming, Receiver, Sender};
use toolbound_wire::{Id, code, compose};

pub(super) use self::traffic::read;
use super::asks::Asks;
use super::launcher::Launcher;
use super::replay::Replay;
use super::worker::{Serial, Worker};
use super::{Handover, explain_failure};
use crate::Error;
use crate::config::{Endpoint, Server};
use crate::sandbox::Basis;
use crate::sandbox::plan::Plan;
use crate::sandbox::profile::Profile;
use crate::session::Control;

const OTHER_PROGRAM: &str = "the server's command has changed and its sandbox is wider, so the old \
    program is stopped; reconnect the host to start the new one";

const APPROVED_UNSIGNED: &str = "it was confined as a signed server, and is now approved as an \
    unsigned one; reconnect the host to start it unconfined";

/// A tool call that goes on after its answer.
struct Task {
    id: String,
    tool: String,
    worker: Serial,
    /// Its result is yet to be fetched, and it has not been cancelled.
    is_open: bool,
    expires: Option<Instant>,
}

impl Task {
    fn needs(&self, worker: Serial) -> bool {
        self.worker == worker && self.is_open && self.expires.is_none_or(|at| Instant::now() < at)
    }
}

/// A request that awaits a process's answer.
struct Routed {
    worker: Serial,
    kind: Kind,
}

enum Kind {
    /// A tool call, which is never sent twice.
    Call { tool: String, is_task: bool },
    /// A request about a task, which only that task's process can answer.
    AboutTask { task: String, is_last: bool },
    /// Any other request, whole, so that a new process can take it over.
    Repeatable { message: String, is_acknowledged: bool },
}

pub(super) struct Router {
    launcher: Launcher,
    server: Arc<Server>,
    /// What the launcher starts, whatever the config says by now.
    endpoint: Endpoint,
    plan: Plan,
    /// What each of the plan's blocks is launched with.
    profiles: BTreeMap<Capabilities, Profile>,
    guard: Sender,
    workers: BTreeMap<Serial, Worker>,
    /// The process that takes everything but tool calls. The link ends with it.
    main: Serial,
    started: Serial,
    hear: mpsc::Sender<(Serial, Incoming)>,
    heard: mpsc::Receiver<(Serial, Incoming)>,
    stopping: JoinSet<Option<ExitStatus>>,
    requests: HashMap<Id, Routed>,
    /// Which process runs each recent task.
    tasks: VecDeque<Task>,
    asks: Asks,
    replay: Replay,
    /// The guard has no more to say.
    is_closing: bool,
}

impl Router {
    pub(super) fn start(
        launcher: Launcher,
        server: Arc<Server>,
        plan: Plan,
        guard: Sender,
        handover: Handover,
    ) -> Result<Self, Error> {
        let (hear, heard) = mpsc::channel(1);
        let mut router = Self {
            profiles: profiles(&launcher, &server, &plan),
            endpoint: server.endpoint.clone(),
            launcher,
            server,
            plan,
            guard,
            workers: BTreeMap::new(),
            main: 0,
            started: 0,
            hear,
            heard,
            stopping: JoinSet::new(),
            requests: HashMap::new(),
            tasks: VecDeque::new(),
            asks: Asks::default(),
            replay: handover.replay,
            is_closing: false,
        };
        router.main = router.worker_for(None)?;
        for (subscription, id) in handover.open {
            match subscription {
                Some(message) => {
                    router.repeat(id, Kind::Repeatable { message, is_acknowledged: true })
                }
                None => router.fail(&id, "sandbox.replaced", "the server was put in a sandbox"),
            }
        }
        Ok(router)
    }

    /// Runs until the main process ends or `changes` does, and gives that process's status.
    pub(super) async fn run(
        mut self,
        mut from_guard: Receiver,
        mut changes: mpsc::UnboundedReceiver<Arc<Server>>,
    ) -> Option<ExitStatus> {
        let _ended = self.serve(&mut from_guard, &mut changes).await;
        self.guard.close();
        let main = self.workers.remove(&self.main);
        for worker in std::mem::take(&mut self.workers).into_values() {
            self.stopping.spawn(worker.stop());
        }
        let status = async { main?.stop().await }.await;
        self.stopping.join_all().await;
        status
    }

    async fn serve(
        &mut self,
        from_guard: &mut Receiver,
        changes: &mut mpsc::UnboundedReceiver<Arc<Server>>,
    ) -> Option<()> {
        loop {
            let expiry = self.next_expiry();
            let Self { workers, guard, heard, is_closing, .. } = self;
            let takes_more = !*is_closing
                && workers.values().map(Worker::held_bytes).sum::<usize>() < HIGH_WATER;
            let downward = async {
                for worker in workers.values() {
                    worker.tx.room().await;
                }
                from_guard.recv().await
            };
            let upward = async {
                guard.room().await;
                heard.recv().await
            };
            tokio::select! {
                server = changes.recv() => self.change(server?)?,
                Some(()) = async { tokio::time::sleep_until(expiry?.into()).await; Some(()) } => {}
                incoming = downward, if takes_more => {
                    // The guard cleared this message under the latest policy that it sent here.
                    while let Ok(server) = changes.try_recv() {
                        self.change(server)?;
                    }
                    match incoming {
                        Incoming::Message(message) => self.take_from_guard(message.into_parts().0),
                        Incoming::Oversized(_) | Incoming::End(_) => self.is_closing = true,
                    }
                }
                heard = upward => match heard? {
                    (serial, _) if !self.workers.contains_key(&serial) => {}
                    (serial, Incoming::Message(message)) => {
                        self.take_from_worker(serial, message.into_parts().0, true);
                    }
                    (serial, Incoming::Oversized(ends)) => self.drop_oversized(serial, &ends),
                    (serial, Incoming::End(_)) if serial == self.main && !self.has_last_calls() => {
                        if !self.is_closing {
                            explain_failure(&self.launcher.around, &self.server);
                        }
                        return None;
                    }
                    (serial, Incoming::End(_)) => {
                        self.remove(serial, "server.closed", "the process for this tool ended");
                    }
                },
            }
            self.tidy();
        }
    }

    /// When the next task ends by itself, of those that keep a replaced process.
    fn next_expiry(&self) -> Option<Instant> {
        let retiring = self.workers.iter().filter(|(_, worker)| worker.is_retiring);
        let tasks =
            retiring.flat_map(|(serial, _)| self.tasks.iter().filter(|task| task.needs(*serial)));
        tasks.filter_map(|task| task.expires).min()
    }

    /// Whether other processes still owe answers to a host that has left.
    fn has_last_calls(&self) -> bool {
        self.is_closing && self.requests.values().any(|routed| routed.worker != self.main)
    }

    fn tidy(&mut self) {
        let is_idle = |serial| {
            self.requests.values().all(|routed| routed.worker != serial)
                && !self.tasks.iter().any(|task| task.needs(serial))
        };
        let done = self.workers.iter().filter(|(serial, w)| w.is_retiring && is_idle(**serial));
        for serial in done.map(|(serial, _)| *serial).collect::<Vec<_>>() {
            self.remove(serial, "sandbox.replaced", "the server was replaced");
        }
        if self.is_closing {
            self.workers.values().filter(|w| w.held.is_none()).for_each(|w| w.tx.close());
        }
        while self.stopping.try_join_next().is_some() {}
    }

    fn profile_for(&self, tool: Option<&str>) -> Option<&Profile> {
        self.profiles.get(self.plan.block_for(tool))
    }

    /// The process for a call of `tool`, or for any other request. It is started if need be.
    fn worker_for(&mut self, tool: Option<&str>) -> Result<Serial, Error> {
        let unplanned = || Error::server(self.server.name(), "it has no sandbox profile");
        let profile = self.profile_for(tool).ok_or_else(unplanned)?;
        let running = self.workers.iter().find(|(_, w)| !w.is_retiring && w.profile == *profile);
        if let Some((serial, _)) = running {
            return Ok(*serial);
        }
        let launched = self.launcher.launch(&self.server, &self.plan, profile, tool)?;
        let serial = self.started;
        let mut worker = Worker::new(serial, profile.clone(), launched, self.hear.clone());
        if let Some(greeting) = self.replay.greeting() {
            worker.send(greeting.into());
            worker.held = Some(Vec::new());
            self.replay.rest(tool.is_none()).for_each(|message| worker.send(message.into()));
        }
        self.started += 1;
        self.workers.insert(serial, worker);
        Ok(serial)
    }

    /// `None` if the server cannot go on.
    fn change(&mut self, server: Arc<Server>) -> Option<()> {
        if self.is_closing || self.launcher.around.deployment.options.trial.is_some() {
            return Some(());
        }
        // A running server is never let out: that takes a new connection.
        let plan = Plan::of(&server, self.plan.basis != Basis::Operator);
        if plan.is_none() && self.plan.basis == Basis::FirstListing {
            // With nothing granted, its tools would only fail and be quarantined.
            self.launcher.around.console.notice(server.name(), &APPROVED_UNSIGNED);
            return None;
        }
        let plan = plan.unwrap_or_else(|| self.plan.clone());
        let planned = profiles(&self.launcher, &server, &plan);
        // What is granted to a new program must not reach the old one.
        let is_held = |new: &Profile| self.profiles.values().any(|old| new.is_within(old));
        if server.endpoint != self.endpoint && !planned.values().all(is_held) {
            self.launcher.around.console.notice(server.name(), &OTHER_PROGRAM);
            return None;
        }
        (self.server, self.plan, self.profiles) = (server, plan, planned);
        self.workers.values().for_each(|w| w.process.conduct.follow(&self.plan));

        let wanted = self.profile_for(None)?.clone();
        let replaces_main = self.workers.get(&self.main)?.profile != wanted;
        for (serial, worker) in &mut self.workers {
            let is_planned = self.profiles.values().any(|profile| *profile == worker.profile);
            let is_in_the_way = replaces_main && (*serial == self.main || worker.profile == wanted);
            worker.is_retiring |= !is_planned || is_in_the_way;
        }
        let taken_over = if replaces_main { self.take_repeatable() } else { Vec::new() };
        for serial in self.workers.keys().copied().collect::<Vec<_>>() {
            if self.holds_too_much(serial) {
                self.workers.get(&serial)?.process.child.kill();
                self.remove(serial, "sandbox.replaced", "the server's sandbox was narrowed");
            }
        }
        if replaces_main {
            self.tidy();
            let console = Arc::clone(&self.launcher.around.console);
            let name = self.server.name().to_owned();
            self.main = self.worker_for(None).inspect_err(|e| console.notice(&name, e)).ok()?;
            taken_over.into_iter().for_each(|(id, kind)| self.repeat(id, kind));
            let _session_is_over = self.launcher.around.control.send(Control::Refresh);
        }
        Some(())
    }

    fn take_repeatable(&mut self) -> Vec<(Id, Kind)> {
        let is_repeatable = |_: &Id, routed: &mut Routed| {
            routed.worker == self.main && matches!(routed.kind, Kind::Repeatable { .. })
        };
        let taken = self.requests.extract_if(is_repeatable).map(|(id, routed)| (id, routed.kind));
        let mut taken: Vec<_> = taken.collect();
        taken.sort_by(|(one, _), (other, _)| one.cmp(other));
        taken
    }

    /// Whether a retiring process has something that the plan now withholds from it or its calls.
    fn holds_too_much(&self, serial: Serial) -> bool {
        let Some(old) = self.workers.get(&serial).filter(|w| w.is_retiring) else { return false };
        let has_less =
            |tool: &str| self.profile_for(Some(tool)).is_none_or(|new| !old.profile.is_within(new));
        let takes_away = |routed: &Routed| match &routed.kind {
            Kind::Call { tool, .. } if routed.worker == serial => has_less(tool),
            _ => false,
        };
        !self.profiles.values().any(|new| old.profile.is_within(new))
            || self.requests.values().any(takes_away)
            || self.tasks.iter().any(|task| task.needs(serial) && has_less(&task.tool))
    }

    /// Stops a process. What it was asked fails, and what it asked is cancelled.
    fn remove(&mut self, serial: Serial, reason: &str, cause: &str) {
        let open = self.requests.extract_if(|_, routed| routed.worker == serial);
        for id in open.map(|(id, _)| id).collect::<Vec<_>>() {
            self.fail(&id, reason, cause);
        }
        for id in self.asks.abandon(serial) {
            let params = format!(r#"{{"requestId":{}}}"#, id.as_json());
            self.tell_guard(compose::notification("notifications/cancelled", Some(&params)));
        }
        if let Some(worker) = self.workers.remove(&serial) {
            self.stopping.spawn(worker.stop());
        }
    }

    fn fail(&self, id: &Id, reason: &str, cause: &str) {
        let message = format!("toolbound: {cause}");
        self.tell_guard(compose::failure(Some(id), code::INTERNAL_ERROR, reason, &message));
    }

    fn tell_guard(&self, message: impl Into<Vec<u8>>) {
        let _session_is_over = self.guard.send(message.into());
    }
}

fn profiles(launcher: &Launcher, server: &Server, plan: &Plan) -> BTreeMap<Capabilities, Profile> {
    let mut profiles = BTreeMap::new();
    for block in plan.blocks() {
        let profile = || Profile::new(&launcher.around.deployment, server, block);
        profiles.entry(block.clone()).or_insert_with(profile);
    }
    profiles
}
