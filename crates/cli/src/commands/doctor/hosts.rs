//! Hosts' files: whether each entry runs a guard, and whether that guard shares our config and state.

use std::ffi::OsStr;
use std::path::Path;

use toolbound_deployment::config::{Config, shell_word};
use toolbound_deployment::{Options, Toolbound};
use toolbound_hosts::{EntryState, HostApp, HostFile, Reason, ServerEntry, Wrapped};
use toolbound_store::StateFolder;

use super::checklist::{Checklist, shell_path};
use super::programs;
use crate::host_files::moves::earlier_home;
use crate::host_files::program::{KeptCopy, Standing};
use crate::host_files::{self, config_of, is_same_file, path_in_entry};
use crate::runner::is_cached;

/// What a program that is started from a desktop can count on.
const SHORT_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";

pub(super) fn examine(report: &mut Checklist, options: &Options, config: Option<&Config>) {
    let found = host_files::discover(config).unwrap_or_else(|fault| vec![Err(fault)]);
    for opened in found.iter().flatten() {
        let file = &opened.file;
        report.about(format_args!("{} {}", file.host(), file.path().display()));
        for entry in &opened.entries {
            let is_merged = opened.is_merged(entry, &found);
            EntryCheck { file, entry, is_merged, options, config }.examine(report);
        }
    }
    report.about("Hosts' files that cannot be read");
    for fault in found.iter().filter_map(|opened| opened.as_ref().err()) {
        report.problem("hosts.unreadable", fault);
    }
}

struct EntryCheck<'a> {
    file: &'a HostFile,
    entry: &'a ServerEntry,
    is_merged: bool,
    options: &'a Options,
    config: Option<&'a Config>,
}

impl EntryCheck<'_> {
    fn examine(&self, report: &mut Checklist) {
        let name = self.entry.name();
        match &self.entry.state {
            EntryState::Wrapped(wrapped) => {
                let before = report.findings.len();
                if let Some(reason) =
                    self.entry.obstacle.or(self.is_merged.then_some(Reason::Merged))
                {
                    report.problem(reason.code(), format_args!("{name} cannot start: {reason}"));
                }
                self.guard(report, wrapped);
                self.policy(report, wrapped);
                self.state(report, wrapped);
                self.short_path(report, wrapped);
                if report.findings.len() == before {
                    report.ok("hosts.guarded", format_args!("{name} is guarded"));
                }
            }
            EntryState::Left(reason) => {
                report.warning("hosts.unwrappable", format_args!("{name} is unguarded: {reason}"));
            }
            _ => {
                let message = match self.config.is_some_and(|config| self.has_table(config)) {
                    true => format!(
                        "{name} has settings in the config, but is unguarded; a running host can undo a wrap"
                    ),
                    false => format!("{name} is unguarded"),
                };
                let only =
                    self.entry.may_need_sign_in.then(|| format!(" --only {}", shell_word(name)));
                let remedy = self.command("wrap") + &only.unwrap_or_default();
                report.warning("hosts.unguarded", message).remedy(remedy);
            }
        }
    }

    fn has_table(&self, config: &Config) -> bool {
        let mut pointers = config.server_names().filter_map(|name| config.host_entry(name).ok()?);
        pointers.any(|to| to.entry == self.entry.path && is_same_file(&to.file, self.file.path()))
    }

    fn command(&self, verb: &str) -> String {
        let flag = self.config.map(|config| config.config_flag()).unwrap_or_default();
        format!("{Toolbound} {verb} {}{flag}", shell_path(self.file.path()))
    }

    fn wrap_again(&self) -> String {
        format!("{} && {}", self.command("unwrap"), self.command("wrap"))
    }

    /// An entry counts as wrapped by its program's name alone, so that program is compared with this one.
    fn guard(&self, report: &mut Checklist, wrapped: &Wrapped) {
        let (name, guard) = (self.entry.name(), &wrapped.guard);
        let own = toolbound_deployment::own_program();
        match programs::find(Path::new(guard), variable(wrapped, "PATH"), self.file.project()) {
            None if has_placeholder(guard) => {
                let detail = format!("{name} runs {guard}, which only the host can find");
                report.warning("hosts.guard-unknown", detail);
            }
            None => {
                let detail = format!("{name} runs {guard}, which is not there");
                let is_path = Path::new(guard).is_absolute();
                let remedy = if is_path { self.command("wrap") } else { self.wrap_again() };
                report.problem("hosts.guard-missing", detail).remedy(remedy);
            }
            Some(found) if let Some(copy) = KeptCopy::at(&found) => match copy.standing() {
                Standing::Current => {}
                standing @ Standing::Newer(_) => report
                    .warning("hosts.newer-guard", format_args!("{name} runs {standing}"))
                    .remedy(standing.remedy(self.config).unwrap_or_default()),
                standing @ Standing::Other => report
                    .warning("hosts.other-guard", format_args!("{name} runs {standing}"))
                    .remedy(self.command("wrap --replace-copy")),
                standing => report
                    .warning("hosts.older-guard", format_args!("{name} runs {standing}"))
                    .remedy(self.command("wrap")),
            },
            Some(_) if is_cached(guard.as_ref()) => {
                let detail = format!("{name} runs {guard}, which a cleaning of that cache removes");
                report.warning("hosts.cached-guard", detail).remedy(self.command("wrap"));
            }
            Some(found) if !own.is_some_and(|own| is_same_file(&found, own)) => {
                let detail = format!("{name} runs {}, which is not this program", found.display());
                report.warning("hosts.other-guard", detail).remedy(self.wrap_again());
            }
            Some(_) => {}
        }
    }

    fn policy(&self, report: &mut Checklist, wrapped: &Wrapped) {
        let (name, server) = (self.entry.name(), &wrapped.server);
        let (Ok(theirs), Ok(ours)) = (config_of(self.file, wrapped), self.options.config_path())
        else {
            return;
        };
        let shown = theirs.display();
        if wrapped.config.as_deref().is_some_and(has_placeholder) {
            let detail = format!("{name} reads a config that only the host can find");
            report.warning("hosts.config-unknown", detail);
        } else if !theirs.exists() {
            let is_ours = theirs == ours || has_moved(&theirs, &ours);
            let remedy = if is_ours { self.command("wrap") } else { self.wrap_again() };
            let detail = format!("{name} reads {shown}, which is not there");
            report.problem("hosts.config-missing", detail).remedy(remedy);
        } else if !is_same_file(&theirs, &ours) {
            let detail = format!("{name} reads {shown}, so approvals made here miss it");
            report
                .warning("hosts.other-config", detail)
                .remedy(format_args!("{Toolbound} doctor --config {}", shell_path(&theirs)));
        } else if self.config.is_some_and(|config| !config.has_server(server)) {
            let is_process = !wrapped.inner.command.is_empty();
            let remedy = if is_process { self.command("wrap") } else { self.wrap_again() };
            let detail = format!("{name} runs the server `{server}`, which the config lacks");
            report.problem("hosts.unknown-server", detail).remedy(remedy);
        } else if let Some(config) = self.config.filter(|_| wrapped.inner.command.is_empty()) {
            let is_set = |variable: &str| host_files::variable(wrapped, variable).is_some();
            if let Some(lost) = config.lost_from_entry(server, is_set) {
                let detail = format!("{name} cannot start: its entry has lost {lost}");
                report.problem("hosts.incomplete", detail).remedy("put it back in the entry");
            }
        }
    }

    fn state(&self, report: &mut Checklist, wrapped: &Wrapped) {
        let set = variable(wrapped, "TOOLBOUND_STATE").and_then(OsStr::to_str);
        let usual = format!("~{}{}", std::path::MAIN_SEPARATOR, StateFolder::IN_HOME);
        let named = wrapped.state_dir.as_deref().or(set).unwrap_or(&usual);
        let (Ok(theirs), Ok(ours)) = (path_in_entry(self.file, named), self.options.state_folder())
        else {
            return;
        };
        if !has_placeholder(named) && !is_same_file(&theirs, ours.path()) {
            let (name, shown) = (self.entry.name(), theirs.display());
            let detail =
                format!("{name} keeps its state in {shown}, so `revoke` and `log` miss it");
            let remedy = match has_moved(&theirs, ours.path()) {
                true => self.command("wrap"),
                false if cfg!(windows) => format!("setx TOOLBOUND_STATE {}", shell_path(&theirs)),
                false => format!("export TOOLBOUND_STATE={}", shell_path(&theirs)),
            };
            report.problem("hosts.other-state", detail).remedy(remedy);
        }
    }

    /// The editors ask a login shell for its variables. Claude Desktop may not.
    fn short_path(&self, report: &mut Checklist, wrapped: &Wrapped) {
        // On Windows, a desktop has the same PATH as a shell.
        if cfg!(windows)
            || self.file.host() != HostApp::ClaudeDesktop
            || variable(wrapped, "PATH").is_some()
        {
            return;
        }
        let server = wrapped.inner.command.first().map(|word| word.expose());
        for program in server.into_iter().chain([wrapped.guard.as_str()]).map(Path::new) {
            if programs::find(program, Some(SHORT_PATH.as_ref()), None).is_none()
                && let Some(found) = programs::find(program, None, None)
            {
                let (name, program) = (self.entry.name(), program.display());
                let detail = format!("{name} needs `{program}`, which a desktop's PATH may lack");
                report
                    .warning("hosts.short-path", detail)
                    .remedy(format_args!("write {} in the entry", found.display()));
            }
        }
    }
}

fn variable<'w>(wrapped: &'w Wrapped, name: &str) -> Option<&'w OsStr> {
    host_files::variable(wrapped, name).filter(|text| !has_placeholder(text)).map(OsStr::new)
}

fn has_moved(theirs: &Path, ours: &Path) -> bool {
    earlier_home(theirs, ours).is_some()
}

fn has_placeholder(text: &str) -> bool {
    text.contains(['$', '{'])
}
