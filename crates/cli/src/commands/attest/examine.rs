//! Running a signed server's tools under their own blocks.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use anyhow::bail;
use toolbound_confinement::{Examination, Finding, Suspects};
use toolbound_declarations::{Coverage, Kind, VerifiedManifest};
use toolbound_deployment::{Console, Deployment, Server};
use toolbound_regate::Standing;
use toolbound_runtime::inspect;
use toolbound_runtime::trial::{Calls, Trial, Witness, watched_command};
use toolbound_sandbox::Event;

use crate::terminal::progress::AboveProgress;

struct Examiner(Mutex<Examination>);

impl Examiner {
    fn examination(&self) -> MutexGuard<'_, Examination> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Witness for Examiner {
    fn saw(&self, event: &Event, suspects: &Suspects) {
        if event.is_violation() {
            self.examination().saw(event.attempt(), suspects.latest());
        }
    }
}

/// Makes the calls, each in a process that is held to that tool's signed block and to the config's.
/// Gives a finding for each tool in the manifest. It needs no approval, and logs and quarantines nothing.
pub(super) async fn examine(
    deployment: &Deployment,
    server: &Server,
    calls: &Calls,
) -> anyhow::Result<(VerifiedManifest, BTreeMap<String, Finding>)> {
    let (name, console) = (server.name(), Arc::new(AboveProgress));
    watched_command(server)?;
    let options = server.front.as_ref().and_then(|front| front.options.as_ref().ok());
    if options.is_some_and(|options| options.bundle.is_none()) {
        let warning = "`serve --key` signs again from time to time, which voids an attestation; serve a bundle";
        console.notice(name, &warning);
    }
    let offer = inspect(deployment, server, console.clone()).await?.offer;
    let review = server.review(&offer, SystemTime::now())?;
    let manifest = match (review.standing(), review.manifest()) {
        (Standing::Failed(failure), _) => {
            bail!("server `{name}`: {}: {}", failure.reason(), failure.detail())
        }
        (_, None) => {
            bail!("server `{name}`: it is unsigned, and an attestation binds a signed manifest")
        }
        (_, Some(manifest)) => manifest,
    };
    let mut tools = Vec::new();
    for (tool, _) in &calls.list {
        let listed = offer.listing.get(Kind::Tool, tool);
        let Some(signed) = listed.filter(|it| matches!(manifest.check(it), Coverage::Signed))
        else {
            bail!("server `{name}`: it lists no signed tool `{tool}`");
        };
        tools.push(signed);
    }

    let examination = Examination::new(tools);
    let plan = examination.plan(server.policy().trust.ceiling.as_ref());
    let examiner = Arc::new(Examiner(Mutex::new(examination)));
    let trial = Trial { plan, is_permissive: false, witness: examiner.clone() };
    let played = trial.play(deployment, server, calls, console).await?;

    let finding = |tool: &str| {
        let failures = played.iter().filter(|it| it.tool == tool).map(|it| it.failure.as_deref());
        (tool.to_owned(), examiner.examination().finding(tool, failures))
    };
    Ok((manifest.clone(), manifest.names(Kind::Tool).map(finding).collect()))
}
