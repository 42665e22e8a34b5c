//! Why a server is run, and what its session works with.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use serde_json::Value;
use toolbound_confinement::{Plan, Record, Suspects};
use toolbound_deployment::Journal;
use toolbound_guard::Identity;
use toolbound_sandbox::Event;

use crate::telemetry::Telemetry;
use crate::{Console, Deployment};

/// Hears what a server on trial tries. It is called while the server's system call waits.
pub trait Witness: Send + Sync {
    /// A tool is about to be called.
    fn called(&self, _tool: &str) {}

    /// A process tried something outside its block.
    fn saw(&self, event: &Event, suspects: &Suspects);
}

/// A run whose denials go to a witness, in place of the log and the quarantine.
#[derive(Clone)]
pub struct Trial {
    /// The blocks, in place of the config's and the lock's.
    pub plan: Plan,
    /// Whether what lies outside them is **allowed**.
    pub is_permissive: bool,
    /// Who hears of it.
    pub witness: Arc<dyn Witness>,
}

impl fmt::Debug for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trial").field("plan", &self.plan).finish_non_exhaustive()
    }
}

/// What a session is for, and what it works with. Cheap to clone.
///
/// | To | `journal` | `trial` |
/// |---|---|---|
/// | Guard | Yes | |
/// | Inspect, leaving no trace | | |
/// | Learn under a real host | Yes | Yes |
/// | Learn from a file of calls, or attest | | Yes |
#[derive(Clone, Debug)]
pub(crate) struct Purpose {
    pub(crate) deployment: Arc<Deployment>,
    pub(crate) console: Arc<dyn Console>,
    pub(crate) journal: Option<Arc<Journal>>,
    pub(crate) trial: Option<Arc<Trial>>,
    /// Who the host is, if a token has shown that.
    pub(crate) principal: Option<Arc<Identity>>,
    pub(crate) telemetry: Telemetry,
}

impl Purpose {
    pub(crate) fn inspection(deployment: &Deployment, console: Arc<dyn Console>) -> Self {
        Self {
            deployment: Arc::new(deployment.clone()),
            console,
            journal: None,
            trial: None,
            principal: None,
            telemetry: Telemetry::default(),
        }
    }

    /// Stores requests for `approve` to offer, if this session keeps any.
    pub(crate) fn record_requests(&self, name: &str, records: Vec<Record>) {
        let keeps_any = self.journal.is_some() || self.deployment.options().records_requests;
        if records.is_empty() || !keeps_any {
            return;
        }
        if let Err(fault) = self.deployment.record_requests(name, records) {
            self.console.notice(name, &format_args!("cannot record a request: {fault}"));
        }
    }

    /// Logs an event that stands whether or not the log takes it.
    pub(crate) fn log(&self, event: &str, fields: &Value) {
        if let Some(journal) = &self.journal {
            let _stands_unrecorded =
                journal.event_for(self.principal.as_deref(), event, fields, SystemTime::now());
        }
    }
}
