//! One server: whether it resolves, would start, is approved, and is confined.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::time::SystemTime;

use toolbound_deployment::code::Code;
use toolbound_deployment::config::{Endpoint, Launch, Server};
use toolbound_deployment::sandbox::{self, Confinement};
use toolbound_deployment::{Deployment, resume_command};

use super::checklist::Checklist;
use super::programs;
use crate::review::pauses;

pub(super) fn examine(report: &mut Checklist, deployment: &Deployment, name: &str) {
    report.about(format_args!("Server {name}"));
    // A store that is down has been reported already, and says nothing about this server.
    let server = match deployment.server(name).or_else(|_| deployment.server_on_disk(name)) {
        Ok(server) => server,
        Err(fault) => {
            report.problem("server.broken", fault);
            return;
        }
    };
    for warning in server.warnings() {
        report.warning("server.doubtful-setting", warning);
    }
    match server.endpoint() {
        Endpoint::Command(launch) => program(report, launch),
        Endpoint::Url(_) => report.ok("server.remote", "remote; `toolbound check` connects to it"),
        Endpoint::HostOnly(why) => {
            report.warning("server.host-only", why);
            let is_known = |word: &OsString| !word.to_string_lossy().contains(['$', '{']);
            let partial = why.partial.as_ref();
            if let Some(launch) = partial.filter(|it| it.command.first().is_some_and(is_known)) {
                program(report, launch);
            }
        }
    }
    approvals(report, deployment, &server);
    match deployment.code(&server) {
        Some(Code::Pinned(pin)) => report.ok("server.pinned", format_args!("pinned to {pin}")),
        Some(Code::Unpinned(why)) => {
            report.warning("server.unpinned", format_args!("not pinned: {why}"));
        }
        Some(Code::Refused(why)) => {
            report.problem("server.other-code", why);
        }
        None => {}
    }
    match sandbox::confinement(deployment, &server) {
        Some(confinement) => confined(report, deployment, &server, &confinement),
        None if !server.endpoint().is_remote() => {
            let why = server.baseline_exemption().unwrap_or_default();
            report.warning("server.unconfined", format_args!("it can do whatever you can: {why}"));
        }
        None => {}
    }
}

fn program(report: &mut Checklist, launch: &Launch) {
    let cwd = launch.cwd.as_deref();
    if let Some(cwd) = cwd.filter(|cwd| !cwd.is_dir()) {
        let message = format_args!("its working directory {} does not exist", cwd.display());
        report.problem("server.no-cwd", message);
    }
    let Some(program) = launch.command.first().map(Path::new) else { return };
    let search = toolbound_os::variable_in(&launch.env, "PATH").map(OsStr::new);
    match programs::find(program, search, cwd) {
        Some(path) => {
            let interpreter = programs::interpreter(&path);
            let interpreter = interpreter.filter(|it| programs::find(it, search, cwd).is_none());
            let script = programs::script(&launch.command).filter(|script| !script.exists());
            match interpreter.as_deref().or(script) {
                Some(gone) => {
                    let (path, gone) = (path.display(), gone.display());
                    let detail = format!("{path} needs `{gone}`, which is not there");
                    report.problem("server.no-program", detail).remedy("install the server again");
                }
                None => report.ok("server.program", format_args!("starts {}", path.display())),
            }
        }
        None => {
            let detail = format!("cannot find a program `{}`", program.display());
            report.problem("server.no-program", detail).remedy("install it, or give its full path");
        }
    }
}

fn approvals(report: &mut Checklist, deployment: &Deployment, server: &Server) {
    let policy = server.policy();
    let Some(approved) = &policy.approved else { return };
    let approve = &policy.approve_command;
    let saved = deployment.saved_offer(server).ok().flatten();
    let review = saved.and_then(|offer| server.review(&offer, SystemTime::now()).ok());
    let withheld = review.map_or(0, |review| review.withheld().count());
    match approved.accepted(&policy.baseline).count() {
        0 => report
            .warning("server.unapproved", "nothing is approved, so a host sees no tool")
            .remedy(approve),
        _ if withheld > 0 => {
            let detail = format!("a guard withholds {withheld} of its declarations");
            report.warning("server.withheld", detail).remedy(approve);
        }
        count => report.ok("server.approved", format_args!("declarations approved: {count}")),
    }
    for pause in server.pauses() {
        report
            .warning("server.paused", format_args!("paused: {}", pauses::subject(pause)))
            .remedy(resume_command(pause, &deployment.config().config_flag()));
    }
    let quarantined = &policy.restrictions.quarantined_tools;
    if !quarantined.is_empty() {
        let tools = Vec::from_iter(quarantined.iter().map(String::as_str)).join(", ");
        report
            .problem("server.quarantined", format_args!("in quarantine: {tools}"))
            .remedy(approve);
    }
}

fn confined(report: &mut Checklist, deployment: &Deployment, server: &Server, held: &Confinement) {
    if held.refusal.is_some() {
        report.problem("server.sandbox-refused", held);
    } else if held.is_enforced() {
        report.ok("server.confined", held);
    } else if !sandbox::EXISTS && held.exceptions.is_some() {
        report.warning("server.unconfined", "not confined: it can do whatever you can");
    } else {
        report.warning("server.claim", held);
    }
    let said: Vec<_> = report.findings.iter().filter(|one| one.code == "machine.note").collect();
    let notes = held.notes.iter().filter(|note| said.iter().all(|one| one.detail != **note));
    for note in notes.collect::<Vec<_>>() {
        report.warning("server.sandbox-note", note);
    }
    let pointer = deployment.config().host_entry(server.name()).ok().flatten();
    let own = toolbound_deployment::own_program().map(ToOwned::to_owned);
    let kept =
        toolbound_deployment::kept_guard().filter(|it| it.exists() && Some(it) != own.as_ref());
    for path in [pointer.map(|pointer| pointer.file), own, kept].into_iter().flatten() {
        if let Some(grant) = sandbox::write_grants_over(&held.block, &path).first() {
            let (grant, path) = (grant.display(), path.display());
            let detail = format!("it may write {path}, and so remove its own guard");
            report
                .warning("server.can-unwrap", detail)
                .remedy(format_args!("narrow the write grant {grant}"));
        }
    }
}
