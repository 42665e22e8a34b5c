//! The running cross-check: what one process was refused, whose doing that was, and the quarantine.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::SystemTime;

use serde_json::{Value, json};
use toolbound_declarations::Declaration;
use toolbound_sandbox::{Attempt, Event};
use toolbound_sandbox_capabilities::Capabilities;
use toolbound_store::shared::Quarantine;
use toolbound_wire::{Id, Parser, edit};

use super::launcher::Launcher;
use crate::config::Server;
use crate::sandbox::Basis;
use crate::sandbox::plan::Plan;
use crate::sandbox::trial::Suspects;
use crate::session::Surroundings;

/// How many cancelled calls and tasks are remembered, and how many bytes of their arguments.
const LINGERING_CALLS: usize = 64;
const LINGERING_BYTES: usize = 16 << 20;
/// How many calls one record of the log names.
const LOGGED_CALLS: usize = 64;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The declaration that each tool was last called under.
#[derive(Default)]
pub(super) struct Declared(Mutex<HashMap<String, Declaration>>);

impl Declared {
    pub(super) fn remember(&self, tool: &Declaration) {
        let mut known = lock(&self.0);
        if known.get(tool.name()).is_none_or(|old| old.content_hash() != tool.content_hash()) {
            known.insert(tool.name().to_owned(), tool.clone());
        }
    }

    fn block(&self, tool: &str) -> Option<Capabilities> {
        crate::sandbox::plan::declared_by(lock(&self.0).get(tool)?)
    }
}

/// A request that a process is working on.
pub(super) struct Work {
    method: String,
    pub(super) tool: Option<String>,
    /// The JSON in which the caller may have named a path or a host.
    named: Option<String>,
}

impl Work {
    pub(super) fn read(method: &str, params: Option<&str>) -> Self {
        let params = params.unwrap_or("{}");
        let tool = (method == "tools/call").then(|| edit::get_text(params, &["name"]));
        let member = match method {
            "completion/complete" => "argument",
            _ if method.starts_with("resources/") => "uri",
            _ => "arguments",
        };
        Self {
            method: method.to_owned(),
            tool: tool.map(|name| name.unwrap_or_default().into_owned()),
            named: edit::get(params, &[member]).map(str::to_owned),
        }
    }

    fn names(&self, event: &Event) -> bool {
        let parser = Parser::new().with_max_depth(Parser::DEEPEST);
        let value = |json: &String| parser.parse(json.as_bytes()).ok()?.root().to_value().ok();
        self.named.as_ref().and_then(value).is_some_and(|named| event.is_named_by(&named))
    }
}

#[derive(Default)]
struct Workload {
    in_flight: HashMap<Id, Arc<Work>>,
    /// Cancelled calls and tasks, which may go on with no request open.
    lingering: VecDeque<Arc<Work>>,
    /// In a trial, the tool that was last called, or that the process was started for.
    latest: Option<String>,
}

/// Judges one process's events, on its supervisor's thread, while its system call waits.
pub(super) struct Conduct {
    around: Surroundings,
    server: Arc<Server>,
    /// The plan's basis, and what it declares.
    terms: Mutex<(Basis, Capabilities)>,
    declared: Arc<Declared>,
    workload: Mutex<Workload>,
    child: Mutex<Weak<toolbound_sandbox::Child>>,
    is_stopped: AtomicBool,
}

impl Conduct {
    pub(super) fn new(
        launcher: &Launcher,
        server: &Arc<Server>,
        plan: &Plan,
        tool: Option<&str>,
    ) -> Self {
        Self {
            around: launcher.around.clone(),
            server: Arc::clone(server),
            terms: Mutex::new((plan.basis, plan.declared.clone())),
            declared: Arc::clone(&launcher.declared),
            workload: Mutex::new(Workload {
                latest: tool.map(str::to_owned),
                ..Workload::default()
            }),
            child: Mutex::default(),
            is_stopped: AtomicBool::new(false),
        }
    }

    /// A plan can change and leave this process's block as it is.
    pub(super) fn follow(&self, plan: &Plan) {
        *lock(&self.terms) = (plan.basis, plan.declared.clone());
    }

    pub(super) fn attach(&self, child: &Arc<toolbound_sandbox::Child>) {
        *lock(&self.child) = Arc::downgrade(child);
        // Its first system calls are judged before the launch returns.
        if self.is_stopped() {
            child.kill();
        }
    }

    /// A kill takes a moment, and nothing that the process says meanwhile may be passed on.
    pub(super) fn is_stopped(&self) -> bool {
        self.is_stopped.load(SeqCst)
    }

    fn stop(&self) {
        self.is_stopped.store(true, SeqCst);
        let child = lock(&self.child).upgrade();
        child.inspect(|child| child.kill());
    }

    pub(super) fn begin(&self, id: Option<Id>, work: Work) {
        if let Some((trial, tool)) =
            self.around.deployment.options.trial.as_ref().zip(work.tool.as_ref())
        {
            trial.witness.called(tool);
            lock(&self.workload).latest = Some(tool.clone());
        }
        match id {
            Some(id) => drop(lock(&self.workload).in_flight.insert(id, Arc::new(work))),
            None => self.linger(Arc::new(work)),
        }
    }

    pub(super) fn end(&self, id: &Id, may_go_on: bool) {
        let work = lock(&self.workload).in_flight.get(id).filter(|_| may_go_on).cloned();
        work.into_iter().for_each(|work| self.linger(work));
        lock(&self.workload).in_flight.remove(id);
    }

    fn linger(&self, work: Arc<Work>) {
        let lingering = &mut lock(&self.workload).lingering;
        let size = |work: &Arc<Work>| work.named.as_ref().map_or(0, String::len);
        while lingering.len() >= LINGERING_CALLS
            || lingering.iter().map(size).sum::<usize>() > LINGERING_BYTES
        {
            lingering.pop_front();
        }
        lingering.push_back(work);
    }

    pub(super) fn judge(&self, event: &Event) {
        let (mut in_flight, lingering): (Vec<_>, _) = {
            let workload = lock(&self.workload);
            (workload.in_flight.clone().into_iter().collect(), workload.lingering.clone())
        };
        in_flight.sort_by(|(one, _), (other, _)| one.cmp(other));
        let works = || in_flight.iter().map(|(_, work)| work);
        let tools: BTreeSet<&str> = works().filter_map(|work| work.tool.as_deref()).collect();
        if let Some(trial) = &self.around.deployment.options.trial {
            let latest = lock(&self.workload).latest.clone();
            let in_flight = tools.into_iter().collect();
            return trial.witness.saw(event, &Suspects { in_flight, latest: latest.as_deref() });
        }
        let excuse = if !event.is_violation() {
            Some(Excuse::Harmless)
        } else if works().chain(&lingering).any(|work| work.names(event)) {
            Some(Excuse::Named)
        } else if self.is_declared(event, &tools) {
            Some(Excuse::Declared)
        } else if lock(&self.terms).0 == Basis::FirstListing && tools.is_empty() {
            Some(Excuse::Unapproved)
        } else {
            None
        };

        let call = |(id, work): &(Id, Arc<Work>)| {
            let id = serde_json::from_str::<Value>(id.as_json()).unwrap_or_default();
            json!({ "id": id, "method": work.method, "name": work.tool })
        };
        let fields = json!({
            "reason": excuse.map_or("sandbox.violation", Excuse::code),
            "attempt": event.to_string(),
            "blocked": !event.was_allowed(),
            "calls": in_flight.iter().take(LOGGED_CALLS).map(call).collect::<Vec<_>>(),
        });
        self.around.log(if excuse.is_some() { "denial" } else { "violation" }, &fields);

        let what = if event.was_allowed() { "could not stop" } else { "blocked" };
        let notice = |rest: &str| {
            let text = format_args!("the sandbox {what} an attempt to {event}{rest}");
            self.around.console.notice(self.server.name(), &text);
        };
        match excuse {
            Some(Excuse::Harmless)
                if !matches!(event.attempt(), Attempt::PrivateAddress { .. }) => {}
            Some(excuse) => notice(excuse.words()),
            None if self.around.journal.is_none() => notice(""),
            None => notice(&self.quarantine(event, &tools)),
        }
    }

    /// Whether the server said that it would do this, and only the operator has not granted it.
    fn is_declared(&self, event: &Event, tools: &BTreeSet<&str>) -> bool {
        let permits = |block: &Capabilities| crate::sandbox::plan::permits(block, event);
        let (basis, entitled) = &*lock(&self.terms);
        if *basis == Basis::Operator || tools.is_empty() {
            return permits(entitled);
        }
        tools.iter().filter_map(|tool| self.declared.block(tool)).any(|block| permits(&block))
    }

    /// Any call in flight could be the cause. With none, the whole server is.
    fn quarantine(&self, event: &Event, tools: &BTreeSet<&str>) -> String {
        let (name, reason) = (self.server.name(), format!("it tried to {event}"));
        let subjects = tools.iter().copied().map(Some).chain(tools.is_empty().then_some(None));
        for tool in subjects {
            let quarantine = Quarantine::new(name, tool, &reason, SystemTime::now());
            match self.around.deployment.shared.quarantine(&quarantine) {
                Ok(true) => {
                    self.around.log("quarantine", &json!({ "name": tool, "detail": reason }))
                }
                Ok(false) => {}
                Err(fault) => {
                    self.stop();
                    return format!("\nno quarantine can be recorded, so it is stopped: {fault}");
                }
            }
        }
        let subject = match Vec::from_iter(tools.iter().copied()).as_slice() {
            [] => "every tool is".to_owned(),
            [tool] => format!("`{tool}` is"),
            several => format!("`{}` are", several.join("`, `")),
        };
        format!("\n{subject} quarantined until `{}`", self.server.policy().approve_command)
    }
}

/// Why a denial does not count against the server.
#[derive(Clone, Copy)]
enum Excuse {
    Harmless,
    Named,
    Declared,
    Unapproved,
}

impl Excuse {
    fn code(self) -> &'static str {
        match self {
            Self::Harmless => "sandbox.harmless",
            Self::Named => "sandbox.named-by-caller",
            Self::Declared => "sandbox.not-granted",
            Self::Unapproved => "sandbox.first-listing",
        }
    }

    fn words(self) -> &'static str {
        match self {
            Self::Harmless => "; grant the address too if it is meant",
            Self::Named => ", which the caller named",
            Self::Declared => {
                ", which is declared but awaits approval or is over the config's block"
            }
            Self::Unapproved => "; before approval, only the config's sandbox block is granted",
        }
    }
}
