use std::fmt;

use serde_json::Value;

use crate::HostKind;

vocabulary! {
    /// Whether a server authenticates its callers.
    AuthPosture as "posture" {
        /// Its metadata says that it does.
        Required = "required",
        /// Its metadata does not say, and the operator has credentials for it.
        Credentialed = "credentialed",
        /// Its metadata says that it does not.
        Open = "open",
        /// Its metadata does not say, and it is called without credentials.
        Undeclared = "undeclared",
    }
}

/// Whether requests to a server carry credentials.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Credentials {
    /// They do.
    Sent,
    /// They do not.
    NotSent,
}

impl AuthPosture {
    /// From the `mcp_auth_required` member of a server's metadata, and whether requests to it
    /// carry credentials. Anything but a JSON boolean declares nothing.
    pub fn new(mcp_auth_required: Option<&Value>, credentials: Credentials) -> Self {
        match mcp_auth_required.and_then(Value::as_bool) {
            Some(true) => Self::Required,
            Some(false) => Self::Open,
            None if credentials == Credentials::Sent => Self::Credentialed,
            None => Self::Undeclared,
        }
    }
}

vocabulary! {
    /// Where a server is.
    Locality as "locality" {
        /// A child process.
        Stdio = "stdio",
        /// A URL on this machine.
        Loopback = "loopback",
        /// Any other URL.
        ThirdParty = "third-party",
    }
}

vocabulary! {
    /// The operator's stance on a third-party server that authenticates nobody.
    #[derive(Default)]
    Unauthenticated as "unauthenticated" {
        /// Nothing was said, so the kind of host decides.
        #[default]
        ByHost = "by-host",
        /// The operator has accepted it for this server.
        OptedIn = "opted-in",
    }
}

/// Whether a server may be used, given its [`AuthPosture`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub enum AuthDecision {
    /// Yes: it is not a third party.
    Local,
    /// Yes: it authenticates its callers.
    Authenticated,
    /// Yes: the operator has accepted that it does not.
    OptedIn,
    /// Yes, after a warning.
    Warn,
    /// No.
    Deny,
}

impl AuthDecision {
    /// A stable code for the decision.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Local => "auth.local",
            Self::Authenticated => "auth.authenticated",
            Self::OptedIn => "auth.opted-in",
            Self::Warn => "auth.unauthenticated",
            Self::Deny => "auth.unauthenticated-denied",
        }
    }
}

impl fmt::Display for AuthDecision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Local => "the server is on this machine",
            Self::Authenticated => "the server requires authentication",
            Self::OptedIn => "the server is unauthenticated, which the operator has accepted",
            Self::Warn => "this third-party server does not authenticate its callers",
            Self::Deny => {
                "an autonomous host does not use an unauthenticated third-party server unless \
                 the operator opts in"
            }
        })
    }
}

/// Applies SEP-3140's P-1 to a server.
pub fn decide_auth(
    posture: AuthPosture,
    locality: Locality,
    host: HostKind,
    operator: Unauthenticated,
) -> AuthDecision {
    match (locality, posture, operator, host) {
        (Locality::Stdio | Locality::Loopback, ..) => AuthDecision::Local,
        (_, AuthPosture::Required | AuthPosture::Credentialed, ..) => AuthDecision::Authenticated,
        (.., Unauthenticated::OptedIn, _) => AuthDecision::OptedIn,
        (.., HostKind::Interactive) => AuthDecision::Warn,
        (.., HostKind::Autonomous) => AuthDecision::Deny,
    }
}
