//! Running a signed server's tools under their own blocks, and signing what came of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde_json::json;
use toolbound_declarations::{
    AttestationDraft, Coverage, Issue, Kind, SignedAttestation, ToolVerdict, VerifiedManifest,
};
use toolbound_jose::PrivateKey;
use toolbound_regate::Standing;
use toolbound_sandbox::Event;
use toolbound_sandbox_capabilities::Capabilities;

use super::plan::{Plan, declared_by, permits};
use super::trial::{Calls, Played, Suspects, Trial, Witness, launch_of};
use crate::config::Server;
use crate::inspect::inspect;
use crate::{Console, Deployment, Error, keys};

/// How many attempts are kept for one tool. One is enough for the verdict.
const ATTEMPTS: usize = 32;

/// Who attests.
#[derive(Debug)]

pub struct Verifier<'a> {
    /// The identity that operators name under `[verifiers]`.
    pub identity: &'a str,
    /// Its key, which may not be the publisher's.
    pub key: &'a PrivateKey,
    /// How long the attestation is valid.
    pub lifetime: Duration,
}

/// What was found of one tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "verdict", content = "detail", rename_all = "lowercase")]
pub enum Finding {
    /// A call succeeded, and none went beyond its block.
    Conformant,
    /// It tried these things, which its block does not declare.
    Nonconformant(Vec<String>),
    /// It is not attested, for this reason.
    Unexercised(String),
}

/// A signed verdict, good or bad.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Attested {
    /// The attestation.
    pub attestation: SignedAttestation,
    /// The same findings, for each tool in the manifest.
    pub findings: BTreeMap<String, Finding>,
}

#[derive(Default)]
struct Attempts {
    undeclared: BTreeSet<String>,
    /// Something declared that the config's own block refused.
    capped: Option<String>,
}

struct Examiner(BTreeMap<String, (Capabilities, Mutex<Attempts>)>);

impl Witness for Examiner {
    /// The verifier chose the arguments, so naming a path excuses nothing here.
    fn saw(&self, event: &Event, suspects: &Suspects<'_>) {
        // What a server does as it starts, it does for every tool.
        let is_suspect = |tool: &str| suspects.latest.is_none_or(|latest| latest == tool);
        let tools = self.0.iter().filter(|(tool, _)| event.is_violation() && is_suspect(tool));
        for (_, (block, attempts)) in tools {
            let mut attempts = attempts.lock().unwrap_or_else(PoisonError::into_inner);
            if !permits(block, event) {
                if attempts.undeclared.len() < ATTEMPTS {
                    attempts.undeclared.insert(event.to_string());
                }
            } else if suspects.latest.is_some() {
                attempts.capped = Some(event.to_string());
            }
        }
    }
}

impl Examiner {
    fn finding(&self, tool: &str, played: &[Played]) -> Finding {
        let Some((_, attempts)) = self.0.get(tool) else {
            return Finding::Unexercised("no call names it".to_owned());
        };
        let attempts = attempts.lock().unwrap_or_else(PoisonError::into_inner);
        if !attempts.undeclared.is_empty() {
            return Finding::Nonconformant(attempts.undeclared.iter().cloned().collect());
        }
        if let Some(attempt) = &attempts.capped {
            return Finding::Unexercised(format!("it may {attempt}, which is not granted here"));
        }
        let calls = played.iter().filter(|call| call.tool == tool);
        let failures: Option<Vec<_>> = calls.map(|call| call.failure.as_deref()).collect();
        failures.map_or(Finding::Conformant, |failures| {
            Finding::Unexercised(format!("every call failed: {}", failures.first().unwrap_or(&"")))
        })
    }
}

/// Makes the calls, each in a process that is held to that tool's signed block and to the config's,
/// and signs the verdicts. It needs no approval, and logs and quarantines nothing.
pub async fn attest(
    deployment: &Deployment,
    server: &Server,
    calls: &Calls,
    verifier: &Verifier<'_>,
    console: Arc<dyn Console>,
) -> Result<Attested, Error> {
    let fault = |problem: &dyn std::fmt::Display| Error::server(server.name(), problem);
    launch_of(server)?;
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
    let mut blocks = BTreeMap::new();
    for tool in calls.tools() {
        let listed = offer.listing.get(Kind::Tool, tool);
        let Some(signed) = listed.filter(|it| matches!(manifest.check(it), Coverage::Signed))
        else {
            return Err(fault(&format_args!("it lists no signed tool `{tool}`")));
        };
        blocks.insert(tool.to_owned(), (declared_by(signed).unwrap_or_default(), Mutex::default()));
    }

    let examiner = Arc::new(Examiner(blocks));
    let blocks = examiner.0.iter().map(|(tool, (block, _))| (tool.as_str(), block.clone()));
    let plan = Plan::signed(blocks, server.policy().trust.ceiling.as_ref(), true);
    let trial = Trial { plan, is_permissive: false, witness: examiner.clone() };
    // A run that nobody watched would pass for a clean one.
    let mut watched = server.clone();
    watched.sandboxing.accepted.clear();
    let played = calls.play(deployment.on_trial(trial), &watched, console).await?;

    let finding = |tool: &str| (tool.to_owned(), examiner.finding(tool, &played));
    let findings = manifest.names(Kind::Tool).map(finding).collect();
    let attestation = sign(manifest, &findings, verifier)?;
    Ok(Attested { attestation, findings })
}

fn sign(
    manifest: &VerifiedManifest,
    findings: &BTreeMap<String, Finding>,
    verifier: &Verifier<'_>,
) -> Result<SignedAttestation, Error> {
    let verdict = |(tool, finding): (&String, &Finding)| {
        let violations = match finding {
            Finding::Conformant => Vec::new(),
            Finding::Nonconformant(all) => all.iter().map(|it| json!({ "attempt": it })).collect(),
            Finding::Unexercised(_) => return None,
        };
        Some(ToolVerdict::new(tool.clone(), violations))
    };
    let draft = AttestationDraft::new(
        verifier.identity.to_owned(),
        findings.iter().filter_map(verdict).collect(),
        Issue { at: SystemTime::now(), lifetime: verifier.lifetime, nonce: keys::random()? },
    );
    draft.sign(manifest, verifier.key).map_err(|cause| Error::system("sign the attestation", cause))
}
