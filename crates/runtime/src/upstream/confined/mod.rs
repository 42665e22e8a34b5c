//! A server that runs in the sandbox, as one process or several behind one link.

mod asks;
mod conduct;
mod launcher;
mod replay;
mod router;
mod worker;

use std::process::ExitStatus;
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use toolbound_guard::ClearedCall;
use toolbound_transport::Link;

use self::conduct::Declared;
use self::launcher::Launcher;
use self::router::Router;
use super::{Attendant, Stopping, Upstream};
use crate::Error;
use crate::config::{Launch, Server};
use crate::sandbox::Basis;
use crate::sandbox::plan::{Plan, is_known_signed};
use crate::session::Surroundings;

/// Starts the server in the sandbox if anything confines it, and else as a plain process.
pub(super) async fn start(
    around: &Surroundings,
    server: &Arc<Server>,
    launch: &Launch,
) -> Result<Upstream, Error> {
    let plain = || super::process::start(around, server, launch);
    let Some(plan) = Plan::of(server, false) else { return plain() };
    let launcher = Launcher::new(around, server, launch, &plan).await;
    let has_only_an_id = plan.basis == Basis::FirstListing
        && server.policy().trust.ceiling.is_none()
        && !is_known_signed(server);
    if has_only_an_id {
        let is_signed = match &launcher {
            Ok(launcher) => launcher.offers_a_signature(server, &plan).await,
            Err(_) => false,
        };
        if !is_signed {
            return plain();
        }
    }
    route(launcher?, server, plan)
}

fn route(launcher: Launcher, server: &Arc<Server>, plan: Plan) -> Result<Upstream, Error> {
    let (link, inner) = Link::pair();
    let (changes, changed) = mpsc::unbounded_channel();
    let declared = Arc::clone(&launcher.declared);
    let router = Router::start(launcher, Arc::clone(server), plan, inner.tx)?;
    let task = tokio::spawn(router.run(inner.rx, changed));
    Ok(Upstream { link, attendant: Box::new(Confined { changes, declared, task }) })
}

struct Confined {
    /// Dropping this stops every process.
    changes: mpsc::UnboundedSender<Arc<Server>>,
    declared: Arc<Declared>,
    task: JoinHandle<Option<ExitStatus>>,
}

impl Attendant for Confined {
    fn call_cleared(&mut self, call: &ClearedCall<'_>) {
        self.declared.remember(call.tool());
    }

    fn server_changed(&mut self, server: &Arc<Server>) {
        let _already_stopped = self.changes.send(Arc::clone(server));
    }

    fn stop(self: Box<Self>) -> Stopping {
        let task = self.task;
        Box::pin(async { task.await.ok()? })
    }
}
