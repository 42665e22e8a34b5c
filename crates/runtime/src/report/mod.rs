//! A deployment's conformance statement (SEP-3246, sections 4.6 and 4.7), from its files alone.

mod hosts;
mod requirements;
mod tools;

use std::path::PathBuf;

use serde::Serialize;
use toolbound_guard::Mode;

pub use self::requirements::{Requirement, Status};
use crate::Deployment;
use crate::config::Server;
use crate::sandbox::confinement;

/// What a deployment can claim. Names in it are foreign text: escape them to show them.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The claim, in one sentence.
    pub statement: String,
    /// R1 to R6.
    pub requirements: Vec<Requirement>,
    /// How each server's chains are protected.
    pub integrity: Vec<Integrity>,
    /// The unmediated set U, as far as it was found.
    pub unmediated: Vec<Unmediated>,
    /// What could not be inspected. Unless this is empty, U may be larger.
    pub not_inspected: Vec<String>,
    /// The files that were inspected.
    pub inspected: Vec<String>,
}

/// How one server's chains are protected.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Integrity {
    /// The server.
    pub server: String,
    /// Whether its guard verifies seals. If not, what it receives rests on a trusted path.
    pub sealed: bool,
    /// The same in words.
    pub detail: String,
}

/// One way to cause an effect that no guard decides on.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Unmediated {
    /// What sort of way it is.
    pub kind: Route,
    /// The server, the tool as `SERVER/TOOL`, or the operator's own words.
    pub subject: String,
    /// Why it is listed.
    pub detail: String,
}

/// The sorts of [`Unmediated`], widest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Route {
    /// The guards record violations and forward them.
    AuditMode,
    /// The operator listed it under `unmediated`.
    Declared,
    /// A host reaches a server with no guard between.
    UnwrappedServer,
    /// The kernel does not hold a server to a block.
    NoSandbox,
    /// A tool seems to run what it is given.
    RunsCode,
    /// The guard's own bound lets an argument take any value.
    UnconstrainedArguments,
}

impl Route {
    /// A heading for its members.
    pub fn title(self) -> &'static str {
        match self {
            Self::AuditMode => "Audit mode",
            Self::Declared => "Declared by the operator",
            Self::UnwrappedServer => "Servers that a host reaches without the guard",
            Self::NoSandbox => "Servers with no enforced sandbox",
            Self::RunsCode => "Tools that seem to run code",
            Self::UnconstrainedArguments => "Arguments that may take any value",
        }
    }
}

impl Report {
    /// Inspects the config, the lock, the known hosts' files and `more_hosts`. No server starts.
    pub fn of(deployment: &Deployment, more_hosts: &[PathBuf]) -> Self {
        let (mut report, config) = (Self::default(), deployment.config());
        report.inspected.push(config.path().display().to_string());
        if config.file.mode == Mode::Audit {
            report.add(Route::AuditMode, "every server", "calls outside a bound are forwarded");
        }
        match &config.file.unmediated {
            Some(declared) => declared.iter().for_each(|what| report.add(Route::Declared, what, "")),
            None => report.not_inspected.push(
                "what a host can do by itself, such as a built-in shell; list it in the config under `unmediated`, as [] if there is nothing"
                    .to_owned(),
            ),
        }
        let mut every_server_read = config.server_names().next().is_some();
        if !every_server_read {
            report.not_inspected.push("any guarded server, since the config has none".to_owned());
        }
        for name in config.server_names() {
            match deployment.server(name) {
                Ok(server) => report.inspect_server(deployment, &server),
                Err(fault) => {
                    every_server_read = false;
                    report.not_inspected.push(format!("server `{name}`: {fault}"));
                }
            }
        }
        report.inspect_hosts(config, more_hosts);
        report.unmediated.sort_by_key(|member| member.kind);
        report.conclude(every_server_read);
        report
    }

    fn add(&mut self, kind: Route, subject: impl Into<String>, detail: impl Into<String>) {
        self.unmediated.push(Unmediated { kind, subject: subject.into(), detail: detail.into() });
    }

    fn inspect_server(&mut self, deployment: &Deployment, server: &Server) {
        let (name, seals) = (server.name(), &server.policy().seals);
        let detail = match (seals.verifies(), seals.signs()) {
            (true, true) => "seals are verified, and calls are sealed again for the next guard",
            (true, false) => "seals are verified; from the guard to the server the path is trusted",
            (false, true) => {
                "the path from the host is trusted; calls are sealed from the guard on"
            }
            (false, false) => "no seals; the path from the host to the server is trusted",
        };
        let (sealed, detail) = (seals.verifies(), detail.to_owned());
        self.integrity.push(Integrity { server: name.to_owned(), sealed, detail });

        match (confinement(deployment, server), server.endpoint()) {
            (Some(confined), _) if confined.is_enforced() => {}
            (Some(confined), _) => self.add(Route::NoSandbox, name, confined.to_string()),
            (None, endpoint) if !endpoint.is_remote() => {
                self.add(Route::NoSandbox, name, "it runs with all of its user's rights");
            }
            (None, _) => {
                self.add(Route::NoSandbox, name, "it is remote, so nothing here confines it")
            }
        }
        self.inspect_tools(server);
    }
}
