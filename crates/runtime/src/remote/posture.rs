//! Whether a remote server authenticates its callers (SEP-3140, P-1).

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use tokio::sync::watch;
use toolbound_deployment::config::{Endpoint, Remote, Server};
use toolbound_deployment::remote::{Published, Reach, explained, is_outage};
use toolbound_transport::http::{self, BoxFuture, Gate, is_loopback};
use toolbound_trust_policy::{
    AuthDecision, AuthPosture, Credentials, Locality, Unauthenticated, decide_auth,
};

use crate::Deployment;
use crate::purpose::Purpose;

/// What a remote server says about authentication, and what follows for this host.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Posture {
    /// What it declares, or what its credentials suggest.
    pub posture: AuthPosture,
    /// Whether it may be used.
    pub decision: AuthDecision,
    /// Why its metadata could not be read, if it has some that could not.
    pub fault: Option<String>,
}

impl Posture {
    /// `{"posture", "reason", "fault"}`.
    pub fn to_json(&self) -> Value {
        json!({ "posture": self.posture.as_str(), "reason": self.decision.code(), "fault": self.fault })
    }

    /// Whether the operator should be told unasked.
    pub fn is_a_concern(&self) -> bool {
        matches!(self.decision, AuthDecision::Warn | AuthDecision::Deny)
    }
}

impl fmt::Display for Posture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.posture {
            AuthPosture::Required => "it requires authentication",
            AuthPosture::Credentialed => "it is sent credentials, and declares no auth posture",
            AuthPosture::Open => "it declares that it is unauthenticated",
            AuthPosture::Undeclared => "it is unauthenticated, and declares no auth posture",
        })?;
        if let Some(fault) = &self.fault {
            write!(f, " ({fault})")?;
        }
        f.write_str(match self.decision {
            AuthDecision::Authenticated => "",
            AuthDecision::Local => "; it is on this machine",
            AuthDecision::OptedIn => "; the config accepts that",
            AuthDecision::Warn => "; it is a third party, so anyone may be calling it too. `allow_unauthenticated = true` accepts that",
            AuthDecision::Deny => "; an autonomous host uses no such third party without `allow_unauthenticated = true`",
        })
    }
}

fn decide(posture: AuthPosture, server: &Server, remote: &Remote) -> AuthDecision {
    let place = if is_loopback(&remote.url) { Locality::Loopback } else { Locality::ThirdParty };
    let operator = match server.allows_unauthenticated {
        true => Unauthenticated::OptedIn,
        false => Unauthenticated::ByHost,
    };
    decide_auth(posture, place, server.policy().trust.host, operator)
}

/// A tracing or API-version header authenticates nobody.
fn has_credential_header(remote: &Remote) -> bool {
    const WORDS: [&str; 7] = ["auth", "key", "token", "secret", "cookie", "password", "credential"];
    remote.headers.iter().any(|(name, _)| {
        let name = name.to_ascii_lowercase();
        WORDS.iter().any(|word| name.contains(word))
    })
}

fn judge(
    published: &Published,
    deployment: &Deployment,
    server: &Server,
    remote: &Remote,
) -> Posture {
    let declared = published.metadata.as_ref().and_then(|metadata| metadata.mcp_auth_required);
    let declared = declared.or(published.challenges.then_some(true));
    let has_credentials = declared.is_none()
        && (has_credential_header(remote) || deployment.tokens().contains(&remote.url) == Ok(true));
    let credentials = if has_credentials { Credentials::Sent } else { Credentials::NotSent };
    let posture = AuthPosture::new(declared.map(Value::Bool).as_ref(), credentials);
    let fault = published.fault.as_ref().map(explained);
    Posture { posture, decision: decide(posture, server, remote), fault }
}

pub(crate) async fn posture(
    deployment: &Deployment,
    server: &Server,
    remote: &Remote,
    reach: &Reach,
) -> Posture {
    let published = reach.metadata.get(&reach.fetcher, &remote.url, None).await;
    judge(&published, deployment, server, remote)
}

/// What the files alone say about a remote server's authentication, in words. Nothing is sent.
pub fn auth_on_file(deployment: &Deployment, server: &Server) -> Option<String> {
    let Endpoint::Url(remote) = server.endpoint() else { return None };
    let credentials =
        match (has_credential_header(remote), deployment.tokens().contains(&remote.url)) {
            (true, _) => "it is sent headers".to_owned(),
            (false, Ok(true)) => "signed in".to_owned(),
            (false, Ok(false)) => "no credentials".to_owned(),
            (false, Err(fault)) => fault.to_string(),
        };
    let if_open = match decide(AuthPosture::Open, server, remote) {
        AuthDecision::Local | AuthDecision::Authenticated => "it is on this machine",
        AuthDecision::OptedIn => "a third party, accepted even if unauthenticated",
        AuthDecision::Warn => "a third party, used with a warning if unauthenticated",
        AuthDecision::Deny => "a third party, refused if unauthenticated",
    };
    Some(format!("{credentials}; {if_open}"))
}

/// Applies the posture to each request of one session.
pub(crate) struct PostureGate {
    pub(crate) purpose: Purpose,
    pub(crate) server: watch::Receiver<Arc<Server>>,
    pub(crate) remote: Remote,
    pub(crate) reach: Arc<Reach>,
    pub(crate) has_told: AtomicBool,
}

impl PostureGate {
    fn server(&self) -> Arc<Server> {
        Arc::clone(&self.server.borrow())
    }

    /// The decision if the server turned out to be open.
    fn at_worst(&self) -> AuthDecision {
        decide(AuthPosture::Open, &self.server(), &self.remote)
    }

    /// Looks the posture up where only a warning can come of it, so that no request waits for that.
    pub(crate) async fn warn(self: Arc<Self>) {
        if self.at_worst() == AuthDecision::Warn {
            let _already_told = self.look().await;
        }
    }

    async fn look(&self) -> Result<(), http::Error> {
        let Self { purpose, remote, reach, .. } = self;
        let published = reach.metadata.get(&reach.fetcher, &remote.url, None).await;
        let server = self.server();
        let posture = judge(&published, &purpose.deployment, &server, remote);
        if !posture.is_a_concern() {
            return Ok(());
        }
        if let Some(outage) = published.fault.filter(is_outage) {
            return Err(outage);
        }
        let is_denied = posture.decision == AuthDecision::Deny;
        let text =
            format!("{} {remote}: {posture}", if is_denied { "refusing" } else { "warning:" });
        if !self.has_told.swap(true, Ordering::Relaxed) {
            purpose.console.notice(server.name(), &text);
            let fields =
                json!({ "posture": posture.posture.as_str(), "reason": posture.decision.code() });
            purpose.log("auth", &fields);
        }
        // The host's copy leaves out the fault, which may quote the server.
        let text = format!("refusing {remote}: {}", Posture { fault: None, ..posture });
        if is_denied { Err(http::Error::new(AuthDecision::Deny.code(), text)) } else { Ok(()) }
    }
}

impl Gate for PostureGate {
    fn admit(&self) -> BoxFuture<'_, Result<(), http::Error>> {
        match self.at_worst() {
            AuthDecision::Deny => Box::pin(self.look()),
            _ => Box::pin(async { Ok(()) }),
        }
    }
}
