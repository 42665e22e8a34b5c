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

use crate::sandbox::plan::Plan;
use crate::session::Surroundings;

/// Also bounds the wait for a package that is still being installed.
const STOP_WAIT: Duration = Duration::from_secs(3);
const PRESUMED_SIGNED: &str = "it has an `id`, so until it is approved it gets nothing but its \
    `sandbox` table. If it is signed, grant there what it needs to start. If the `id` is only for \
    seals, set `expect_unsigned = true`";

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
    let launcher = Launcher::new(around, server, launch, &plan, &declared).await?;
    let (link, inner) = Link::pair();
    let (changes, changed) = mpsc::unbounded_channel();
    let router = Router::start(launcher, Arc::clone(server), plan, inner.tx, Handover::default())
        .inspect_err(|_| explain_failure(around, server))?;
    let task = tokio::spawn(router.run(inner.rx, changed));
    Ok(Upstream { link, attendant: Box::new(Confined { changes, declared, task }) })
}

/// Says why a server that would not run was confined, if the operator may not expect that.
fn explain_failure(around: &Surroundings, server: &Server) {
    if around.deployment.options.trial.is_none() && server.is_only_presumed_signed() {
        around.console.notice(server.name(), &PRESUMED_SIGNED);
    }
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
