//! Running a signed server's tools under their own blocks, and signing what came of it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use anyhow::{Context as _, anyhow};
use serde_json::json;
use toolbound_confinement::{Examination, Finding, Suspects};
use toolbound_declarations::{
    AttestationDraft, Coverage, Issue, Kind, SignedAttestation, ToolVerdict, VerifiedManifest,
};
use toolbound_jose::PrivateKey;
use toolbound_regate::Standing;
use toolbound_runtime::trial::{Calls, Trial, Witness, watched_command};
use toolbound_runtime::{Console, Deployment, Server, inspect, keys};
use toolbound_sandbox::Event;

/// Who attests.
pub(super) struct Verifier<'a> {
    /// The identity that operators name under `[verifiers]`.
    pub(super) identity: &'a str,
    /// Its key, which may not be the publisher's.
    pub(super) key: &'a PrivateKey,
    pub(super) lifetime: Duration,
}

/// A signed verdict, good or bad.
pub(super) struct Attested {
    pub(super) attestation: SignedAttestation,
    /// The same findings, for each tool in the manifest.
    pub(super) findings: BTreeMap<String, Finding>,
}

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

/// Makes the calls, each in a process that is held to that tool's signed block and to the config's,
/// and signs the verdicts. It needs no approval, and logs and quarantines nothing.
pub(super) async fn attest(
    deployment: &Deployment,
    server: &Server,
    calls: &Calls,
    verifier: &Verifier<'_>,
    console: Arc<dyn Console>,
) -> anyhow::Result<Attested> {
    let fault = |problem: &dyn std::fmt::Display| anyhow!("server `{}`: {problem}", server.name());
    watched_command(server)?;
    let options = server.front.as_ref().and_then(|front| front.options.as_ref().ok());
    if options.is_some_and(|options| options.bundle.is_none()) {
        let warning = "`serve --key` signs again from time to time, which voids an attestation; serve a bundle";
        console.notice(server.name(), &warning);
    }
    let offer = inspect(deployment, server, Arc::clone(&console)).await?.offer;
    let review = server.review(&offer, SystemTime::now())?;
    let manifest = match (review.standing(), review.manifest()) {
        (Standing::Failed(failure), _) => {
            return Err(fault(&format_args!("{}: {}", failure.reason(), failure.detail())));
        }
        (_, None) => {
            return Err(fault(&"it is unsigned, and an attestation binds a signed manifest"));
        }
        (_, Some(manifest)) => manifest,
    };
    let mut tools = Vec::new();
    for (tool, _) in &calls.list {
        let listed = offer.listing.get(Kind::Tool, tool);
        let Some(signed) = listed.filter(|it| matches!(manifest.check(it), Coverage::Signed))
        else {
            return Err(fault(&format_args!("it lists no signed tool `{tool}`")));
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
    let findings = manifest.names(Kind::Tool).map(finding).collect();
    let attestation = sign(manifest, &findings, verifier)?;
    Ok(Attested { attestation, findings })
}

fn sign(
    manifest: &VerifiedManifest,
    findings: &BTreeMap<String, Finding>,
    verifier: &Verifier<'_>,
) -> anyhow::Result<SignedAttestation> {
    let verdict = |(tool, finding): (&String, &Finding)| {
        let violations = match finding {
            Finding::Conformant => Vec::new(),
            Finding::Nonconformant(all) => all.iter().map(|it| json!({ "attempt": it })).collect(),
            Finding::Unexercised(_) => return None,
        };
        Some(ToolVerdict { name: tool.clone(), violations })
    };
    let draft = AttestationDraft {
        verifier: verifier.identity.to_owned(),
        tools: findings.iter().filter_map(verdict).collect(),
        issue: Issue { at: SystemTime::now(), lifetime: verifier.lifetime, nonce: keys::random()? },
    };
    draft.sign(manifest, verifier.key).context("cannot sign the attestation")
}
