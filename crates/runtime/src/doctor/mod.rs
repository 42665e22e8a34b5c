//! Finding what commonly breaks, without starting a server or writing a file.

mod hosts;
mod programs;
mod servers;
mod setup;

use std::fmt::Display;

use serde::Serialize;

use crate::{Deployment, Options};

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    /// It works.
    Ok,
    /// It works, but guards less than it could, or may not work for a host.
    Warning,
    /// It does not work, or does not guard.
    Problem,
}

/// One thing that was checked. Escape its text before showing it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What it is about: the machine, the setup, a server or a host's file.
    pub subject: String,
    /// How much it matters.
    pub severity: Severity,
    /// A stable name, such as `hosts.guard-missing`.
    pub code: &'static str,
    /// What was found.
    pub detail: String,
    /// What to do about it.
    pub remedy: Option<String>,
}

/// Checks the machine, the config and state, each server, and each host's file, in that order.
pub fn examine(options: &Options) -> Vec<Finding> {
    let mut report = Report::default();
    setup::machine(&mut report);
    let deployment = setup::files(&mut report, options);
    if let Some(deployment) = &deployment {
        for name in deployment.config().server_names() {
            servers::examine(&mut report, deployment, name);
        }
    }
    hosts::examine(&mut report, options, deployment.as_ref().map(Deployment::config));
    report.findings
}

#[derive(Default)]
struct Report {
    subject: String,
    findings: Vec<Finding>,
}

impl Report {
    fn about(&mut self, subject: impl Display) {
        self.subject = subject.to_string();
    }

    fn ok(&mut self, code: &'static str, message: impl Display) {
        self.add(Severity::Ok, code, message);
    }

    fn warning(&mut self, code: &'static str, message: impl Display) -> &mut Self {
        self.add(Severity::Warning, code, message)
    }

    fn problem(&mut self, code: &'static str, message: impl Display) -> &mut Self {
        self.add(Severity::Problem, code, message)
    }

    fn add(&mut self, severity: Severity, code: &'static str, message: impl Display) -> &mut Self {
        let (subject, message) = (self.subject.clone(), message.to_string());
        self.findings.push(Finding { subject, severity, code, detail: message, remedy: None });
        self
    }

    /// For the last finding.
    fn remedy(&mut self, remedy: impl Display) {
        if let Some(finding) = self.findings.last_mut() {
            finding.remedy = Some(remedy.to_string());
        }
    }
}
