//! What `doctor` found.

use std::fmt::Display;
use std::path::Path;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Severity {
    Ok,
    /// It works, but guards less than it could, or may not work for a host.
    Warning,
    /// It does not work, or does not guard.
    Problem,
}

/// One thing that was checked. Escape its text before showing it.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Diagnosis {
    /// What it is about: the machine, the setup, a server or a host's file.
    pub(super) subject: String,
    pub(super) severity: Severity,
    /// A stable name, such as `hosts.guard-missing`.
    pub(super) code: &'static str,
    pub(super) detail: String,
    pub(super) remedy: Option<String>,
}

#[derive(Default)]
pub(super) struct Checklist {
    subject: String,
    pub(super) findings: Vec<Diagnosis>,
}

impl Checklist {
    pub(super) fn about(&mut self, subject: impl Display) {
        self.subject = subject.to_string();
    }

    pub(super) fn ok(&mut self, code: &'static str, message: impl Display) {
        self.add(Severity::Ok, code, message);
    }

    pub(super) fn warning(&mut self, code: &'static str, message: impl Display) -> &mut Self {
        self.add(Severity::Warning, code, message)
    }

    pub(super) fn problem(&mut self, code: &'static str, message: impl Display) -> &mut Self {
        self.add(Severity::Problem, code, message)
    }

    fn add(&mut self, severity: Severity, code: &'static str, message: impl Display) -> &mut Self {
        let (subject, message) = (self.subject.clone(), message.to_string());
        self.findings.push(Diagnosis { subject, severity, code, detail: message, remedy: None });
        self
    }

    /// For the last finding.
    pub(super) fn remedy(&mut self, remedy: impl Display) {
        if let Some(finding) = self.findings.last_mut() {
            finding.remedy = Some(remedy.to_string());
        }
    }
}

/// A path as a remedy's command must spell it.
pub(super) fn shell_path(path: &Path) -> String {
    toolbound_config::shell_word(&path.to_string_lossy())
}
