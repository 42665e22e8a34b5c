//! Guarding one configured server, for one host or for many.

use std::sync::Arc;
use std::time::SystemTime;

use serde_json::json;
use tokio::sync::watch;
use toolbound_deployment::config::Server;
use toolbound_deployment::{AUDIT_MODE, Journal, Reloader};
use toolbound_guard::{Identity, Mode};
use toolbound_transport::Link;

use crate::purpose::{Purpose, Trial};
use crate::telemetry::{Tally, Telemetry};
use crate::{Console, Deployment, Ending, Error, guarding};

/// One server's policy, kept up to date with its files, and its audit log. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Service {
    pub(crate) deployment: Arc<Deployment>,
    pub(crate) console: Arc<dyn Console>,
    pub(crate) journal: Arc<Journal>,
    trial: Option<Arc<Trial>>,
    telemetry: Telemetry,
    pub(crate) tally: Arc<Tally>,
    pub(crate) current: watch::Receiver<Arc<Server>>,
}

impl Service {
    /// Reads the server's policy and starts to watch its files. No server runs yet.
    pub fn start(
        deployment: Deployment,
        name: &str,
        console: Arc<dyn Console>,
    ) -> Result<Self, Error> {
        let mut reloader = Reloader::new(deployment.clone(), name, Arc::clone(&console))?;
        let server = reloader.first();
        let journal = Arc::new(Journal::open(&deployment, &server)?);

        server
            .warnings()
            .for_each(|warning| console.notice(name, &format_args!("warning: {warning}")));
        if let Some(fault) = server.lock_fault() {
            console.notice(
                name,
                &format_args!("everything is withheld until the lock is repaired: {fault}"),
            );
        }
        let is_audit = server.policy().mode == Mode::Audit;
        if is_audit {
            console.notice(name, &AUDIT_MODE);
        }
        let fields = json!({
            "mode": if is_audit { "audit" } else { "enforce" },
            "host": server.policy().trust.host.as_str(),
            "store": deployment.shared().to_string(),
            "pid": std::process::id(),
            "lock_fault": server.lock_fault(),
        });
        journal.event("start", &fields, SystemTime::now())?;

        let (telemetry, tally) = (Telemetry::start(&server, &console)?, Arc::default());
        let (updates, current) = watch::channel(server);
        reloader.spawn(updates, Arc::clone(&journal))?;
        Ok(Self {
            deployment: Arc::new(deployment),
            console,
            journal,
            trial: None,
            telemetry,
            tally,
            current,
        })
    }

    /// Has a witness watch the server under the trial's plan, in place of its own.
    #[must_use]
    pub fn on_trial(self, trial: Trial) -> Self {
        Self { trial: Some(Arc::new(trial)), ..self }
    }

    /// Has its calls counted for `/metrics`.
    pub(crate) fn counted(self) -> Self {
        Self { telemetry: self.telemetry.counting_in(Arc::clone(&self.tally)), ..self }
    }

    /// The server as it is configured now.
    pub fn server(&self) -> Arc<Server> {
        Arc::clone(&self.current.borrow())
    }

    /// Starts or connects to the server, and guards it for this host until one of them ends or `stop` does.
    pub async fn guard(
        &self,
        host: Link,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> Result<Ending, Error> {
        let server = self.server();
        if server.policy().callers.is_some() && self.trial.is_none() {
            let why = "the config has [callers], and this host has no token, so it gets nothing";
            self.console.notice(server.name(), &why);
        }
        self.guard_for(None, host, stop).await
    }

    /// As [`guard`](Self::guard), for a host whose token has shown who it is.
    pub(crate) async fn guard_for(
        &self,
        principal: Option<Arc<Identity>>,
        host: Link,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> Result<Ending, Error> {
        let Self { deployment, console, journal, trial, telemetry, current, .. } = self.clone();
        let purpose =
            Purpose { deployment, console, journal: Some(journal), trial, principal, telemetry };
        let outcome = guarding::guard(purpose.clone(), current, host, stop, || {}).await;
        let outcome = outcome.map(|finished| finished.ending);
        let cause = Ending::fault(&outcome);
        purpose.log("stop", &json!({ "detail": cause }));
        outcome
    }
}
