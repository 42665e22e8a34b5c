//! A server that runs in the sandbox, as one process or several behind one link.

mod asks;
mod conduct;
mod launcher;
mod packages;
mod plain;
mod replay;
mod router;
mod worker;

use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use toolbound_guard::ClearedCall;
use toolbound_transport::Link;
use toolbound_wire::Id;

use self::conduct::Declared;
use self::launcher::Launcher;
use self::replay::Replay;
use self::router::Router;
use super::{Attendant, Stopping, Upstream};
use crate::Error;
use crate::config::{Launch, Server};
use crate::sandbox::Basis;
use crate::sandbox::plan::{Plan, is_known_signed};
use crate::session::Surroundings;

/// Also bounds the wait for a package that is still being installed.
const STOP_WAIT: Duration = Duration::from_secs(3);
const NO_CONFINED_START: &str = "it does not start with nothing granted, so it is taken as unsigned \
    and runs unconfined. If it is signed, give it a `publisher` and a `sandbox` block";

/// Starts the server in the sandbox if anything confines it, and else as a plain process.
pub(super) async fn start(
    around: &Surroundings,
    server: &Arc<Server>,
    launch: &Launch,
) -> Result<Upstream, Error> {
    let trial = around.deployment.options.trial.as_ref();
    let plan = trial.map(|trial| trial.plan.clone()).or_else(|| Plan::of(server, false));
    let Some(plan) = plan else { return plain::start(around, server, launch) };
    let declared = Arc::<Declared>::default();
    let launcher = Launcher::new(around, server, launch, &plan, &declared).await;
    if may_be_unsigned(server, &plan) {
        let is_signed = match &launcher {
            Ok(launcher) => launcher.offers_a_signature(server, &plan).await,
            Err(_) => None,
        };
        if is_signed.is_none() {
            around.console.notice(server.name(), &NO_CONFINED_START);
        }
        if is_signed != Some(true) {
            return plain::start(around, server, launch);
        }
    }
    let (link, inner) = Link::pair();
    let (changes, changed) = mpsc::unbounded_channel();
    let router = Router::start(launcher?, Arc::clone(server), plan, inner.tx, Handover::default())?;
    let task = tokio::spawn(router.run(inner.rx, changed));
    Ok(Upstream { link, attendant: Box::new(Confined { changes, declared, task }) })
}

/// Whether an `id`, which seals need too, is the only reason to confine the server.
fn may_be_unsigned(server: &Server, plan: &Plan) -> bool {
    plan.basis == Basis::FirstListing
        && server.policy().trust.ceiling.is_none()
        // A damaged lock may hide a signer.
        && server.policy().approved.is_some()
        && !is_known_signed(server)
}

/// A session that a plain process began.
#[derive(Default)]
struct Handover {
    replay: Replay,
    /// Each unanswered request, whole if it is a subscription.
    open: Vec<(Option<String>, Id)>,
}

/// As [`start`], in mid-session. The link holds messages until the server runs, and ends if it cannot.
fn take_over(
    around: &Surroundings,
    server: &Arc<Server>,
    launch: &Launch,
    plan: Plan,
    handover: Handover,
) -> Upstream {
    let (link, inner) = Link::pair();
    let (changes, changed) = mpsc::unbounded_channel();
    let declared = Arc::<Declared>::default();
    let (around, server, launch, shared) =
        (around.clone(), Arc::clone(server), launch.clone(), Arc::clone(&declared));
    let task = tokio::spawn(async move {
        let launcher = Launcher::new(&around, &server, &launch, &plan, &shared).await;
        let router = launcher.and_then(|launcher| {
            Router::start(launcher, Arc::clone(&server), plan, inner.tx, handover)
        });
        let router = router.inspect_err(|error| around.console.notice(server.name(), error));
        router.ok()?.run(inner.rx, changed).await
    });
    Upstream { link, attendant: Box::new(Confined { changes, declared, task }) }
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
        Box::pin(async { tokio::time::timeout(STOP_WAIT, task).await.ok()?.ok()? })
    }
}
