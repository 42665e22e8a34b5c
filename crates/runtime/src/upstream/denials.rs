//! Acting on the verdict about each of one process's denials: the log, the notice and the quarantine.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::SystemTime;

use serde_json::{Value, json};
use toolbound_confinement::{
    Excuse, Record, Request, Scope, Verdict, Work, Workload, quarantine_reason,
};
use toolbound_deployment::config::Server;
use toolbound_sandbox::{Attempt, Child, Event};
use toolbound_store::shared::Quarantine;
use toolbound_wire::Id;

use crate::purpose::Purpose;

/// How many calls one record of the log names.
const LOGGED_CALLS: usize = 64;

/// Runs on the process's supervisor's thread, while its system call waits.
pub(super) struct DenialWatch {
    purpose: Purpose,
    server: Arc<Server>,
    workload: Workload,
    child: Mutex<Weak<Child>>,
    has_stopped_it: AtomicBool,
}

impl DenialWatch {
    pub(super) fn new(purpose: &Purpose, server: &Arc<Server>, workload: Workload) -> Self {
        let (purpose, server) = (purpose.clone(), Arc::clone(server));
        Self { purpose, server, workload, child: Mutex::default(), has_stopped_it: false.into() }
    }

    pub(super) fn attach(&self, child: &Arc<Child>) {
        *self.child.lock().unwrap_or_else(PoisonError::into_inner) = Arc::downgrade(child);
        // Its first system calls are judged before the launch returns.
        if self.has_stopped_it() {
            child.kill();
        }
    }

    /// A kill takes a moment, and nothing that the process says meanwhile may be passed on.
    pub(super) fn has_stopped_it(&self) -> bool {
        self.has_stopped_it.load(SeqCst)
    }

    pub(super) fn judge(&self, event: &Event) {
        let suspects = self.workload.suspects();
        if let Some(trial) = &self.purpose.trial {
            // While learning, only the baseline refuses a file, and no draft may grant it unasked.
            let is_refused = trial.is_permissive && !event.was_allowed();
            let request = Request::of(event.attempt()).filter(|_| is_refused);
            let Some(request) = request.filter(|_| matches!(event.attempt(), Attempt::Access(_)))
            else {
                return trial.witness.saw(event, &suspects);
            };
            let (name, approve) = (self.server.name(), &self.server.policy().approve_command);
            let record = Record::new(request, Scope::Baseline, suspects.tools());
            self.purpose.record_requests(name, vec![record]);
            let text = format_args!(
                "the baseline blocked an attempt to {event}\nif that is meant, run `{approve}` and learn again"
            );
            return self.purpose.console.notice(name, &text);
        }
        let mut verdict =
            suspects.judge(event.attempt(), event.is_violation(), |json| event.is_named_by(json));
        let request = suspects.request(event.attempt(), &event.needs(), &verdict);
        if !matches!(verdict, Verdict::Excused(_)) && self.is_reviewed(event, request.as_ref()) {
            verdict = Verdict::Excused(Excuse::Reviewed);
        }
        let (kind, reason) = match verdict {
            Verdict::Excused(excuse) => ("denial", excuse.code()),
            Verdict::Tools(_) | Verdict::Server => ("violation", "sandbox.violation"),
        };
        let call = |(id, work): (&Id, &Work)| {
            let id = serde_json::from_str::<Value>(id.as_json()).unwrap_or_default();
            json!({ "id": id, "method": work.method(), "name": work.tool() })
        };
        let fields = json!({
            "reason": reason,
            "attempt": event.to_string(),
            "blocked": !event.was_allowed(),
            "calls": suspects.requests().take(LOGGED_CALLS).map(call).collect::<Vec<_>>(),
        });
        self.purpose.log(kind, &fields);

        // Before the quarantine, so that whoever sees that finds its cause on offer.
        let remedy = match &request {
            Some(_) if self.purpose.journal.is_some() => {
                format!("\nif that is meant, run `{}`", self.server.policy().approve_command)
            }
            _ => String::new(),
        };
        self.purpose.record_requests(self.server.name(), Vec::from_iter(request));

        let sequel = match verdict {
            Verdict::Excused(Excuse::Harmless) => match event.attempt() {
                Attempt::PrivateAddress { .. } => "; grant the address too if it is meant",
                _ => return,
            },
            Verdict::Excused(Excuse::Baseline) => &remedy,
            Verdict::Excused(Excuse::Reviewed) => ", which was reviewed and not granted",
            Verdict::Excused(Excuse::Named) => ", which the caller named",
            Verdict::Excused(Excuse::Declared) => {
                ", which is declared but awaits approval or is over the config's block"
            }
            Verdict::Excused(Excuse::Unapproved) => {
                "; before approval, only the config's sandbox block is granted"
            }
            Verdict::Tools(_) | Verdict::Server if self.purpose.journal.is_none() => "",
            Verdict::Tools(tools) => &self.quarantine(event, &Vec::from_iter(tools)),
            Verdict::Server => &self.quarantine(event, &[]),
        };
        let what = if event.was_allowed() { "could not stop" } else { "blocked" };
        let text = format_args!("the sandbox {what} an attempt to {event}{sequel}");
        self.purpose.console.notice(self.server.name(), &text);
    }

    /// An attempt that could not be stopped counts every time.
    fn is_reviewed(&self, event: &Event, request: Option<&Record>) -> bool {
        let known = self.purpose.deployment.requests(self.server.name());
        !event.was_allowed() && known.is_ok_and(|it| it.has_reviewed(event.attempt(), request))
    }

    /// Quarantines these tools, or with none the whole server, and says what came of it.
    fn quarantine(&self, event: &Event, tools: &[&str]) -> String {
        let (name, reason) = (self.server.name(), quarantine_reason(event.attempt()));
        for tool in tools.iter().copied().map(Some).chain(tools.is_empty().then_some(None)) {
            let quarantine = Quarantine::new(name, tool, &reason, SystemTime::now());
            match self.purpose.deployment.shared().quarantine(&quarantine) {
                Ok(true) => {
                    self.purpose.log("quarantine", &json!({ "name": tool, "detail": reason }));
                }
                Ok(false) => {}
                Err(fault) => {
                    self.has_stopped_it.store(true, SeqCst);
                    let child = self.child.lock().unwrap_or_else(PoisonError::into_inner).upgrade();
                    child.inspect(|child| child.kill());
                    return format!("\nno quarantine can be recorded, so it is stopped: {fault}");
                }
            }
        }
        let subject = match tools {
            [] => "the whole server is".to_owned(),
            [tool] => format!("`{tool}` is"),
            several => format!("`{}` are", several.join("`, `")),
        };
        format!("\n{subject} quarantined until `{}`", self.server.policy().approve_command)
    }
}
