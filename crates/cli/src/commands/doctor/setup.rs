//! The machine, the config, the lock and the state.

use std::fs::File;
use std::hint::black_box;
use std::io::ErrorKind;
use std::panic;
use std::path::Path;
use std::time::SystemTime;

use toolbound_deployment::sandbox::{self, Dimension};
use toolbound_deployment::{Deployment, Error, Options};
use toolbound_guard::Mode;

use super::checklist::Checklist;

pub(super) fn machine(report: &mut Checklist) {
    report.about("This machine");
    let support = sandbox::machine();
    let claims = support.unenforceable();
    let held: Vec<_> = Dimension::ALL.iter().copied().filter(|one| !claims.contains(one)).collect();
    let level = match support.landlock_abi() {
        0 => format!("sandbox level `{}`, no Landlock", support.level()),
        abi => format!("sandbox level `{}`, Landlock ABI {abi}", support.level()),
    };
    if !held.is_empty() {
        let held = sandbox::names(&held).join(", ");
        report.ok("machine.enforced", format_args!("the kernel enforces {held} ({level})"));
    }
    if !claims.is_empty() {
        let names = sandbox::names(claims);
        let detail = format!("cannot enforce {} ({level})", names.join(", "));
        report.warning("machine.unenforced", detail).remedy(format_args!(
            "a server with a block starts only with accept_unenforced = {names:?}"
        ));
    }
    for note in support.notes() {
        report.warning("machine.note", note);
    }
    if cfg!(panic = "unwind") && !checks_overflow() {
        report
            .warning("machine.unchecked-build", "this program was built without overflow checks")
            .remedy("build it with CARGO_PROFILE_RELEASE_OVERFLOW_CHECKS=true");
    }
}

/// Only trying tells: stable Rust has no `cfg` for it.
fn checks_overflow() -> bool {
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let sum = panic::catch_unwind(|| black_box(u8::MAX) + 1);
    panic::set_hook(hook);
    sum.is_err()
}

pub(super) fn files(report: &mut Checklist, options: &Options) -> Option<Deployment> {
    report.about("Config and state");
    let deployment = match Deployment::open(options.clone()) {
        Ok(deployment) => deployment,
        Err(Error::NoConfig(path)) => {
            report
                .warning("config.missing", format_args!("there is no config at {}", path.display()))
                .remedy("`toolbound wrap` or `toolbound add` creates one");
            return None;
        }
        Err(fault) => {
            report.problem("config.broken", fault).remedy("no guard starts until this is mended");
            return None;
        }
    };
    let config = deployment.config();
    report.ok("config.read", format_args!("config: {}", config.path().display()));
    if config.mode() == Mode::Audit {
        report
            .warning("config.audit-mode", "audit mode forwards calls that break a bound")
            .remedy("remove `mode = \"audit\"` once the rules are right");
    }
    if let Err(fault) = deployment.lock() {
        report.problem("lock.damaged", fault).remedy("restore it, or remove it and approve again");
    }
    #[cfg(unix)]
    world_writable(report, &deployment);
    state(report, &deployment);
    Some(deployment)
}

#[cfg(unix)]
fn world_writable(report: &mut Checklist, deployment: &Deployment) {
    let (config, state) = (deployment.config(), deployment.state_folder().path());
    for path in [config.folder(), config.path(), &config.lock_path(), state] {
        if super::programs::is_world_writable(path) {
            let detail = format!("any user can change {}", path.display());
            report
                .problem("files.world-writable", detail)
                .remedy(format_args!("chmod o-w {}", super::checklist::shell_path(path)));
        }
    }
}

fn state(report: &mut Checklist, deployment: &Deployment) {
    let (folder, shared) = (deployment.state_folder(), deployment.shared());
    match obstacle(&folder.audit_log()) {
        None => report.ok("state.usable", format_args!("state: {}", folder.path().display())),
        Some(cause) => report.problem("state.unwritable", cause).remedy(
            "a guard needs its audit log; mend this, or choose another folder with --state-dir",
        ),
    }
    // Asking would create a database that does not exist yet.
    if shared.exists() {
        match shared.check_ready(SystemTime::now()).and_then(|()| shared.revocations()) {
            Ok(_) => report.ok("store.ready", format_args!("shared state: {shared}")),
            Err(fault) => report
                .problem("store.unavailable", fault)
                .remedy("guards refuse calls until it is back; see `toolbound store`"),
        }
    }
}

/// Why a guard could not append to the file, as far as can be told without creating it.
fn obstacle(file: &Path) -> Option<String> {
    // Opening a pipe would wait for a reader.
    if file.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return Some(format!("{} is not a regular file", file.display()));
    }
    match File::options().append(true).open(file) {
        Ok(_) => None,
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            let above = file.ancestors().find(|above| above.exists())?;
            // On Windows that mark on a folder stops no writing.
            let is_read_only = cfg!(unix) && above.metadata().ok()?.permissions().readonly();
            is_read_only.then(|| format!("{} is read-only", above.display()))
        }
        Err(cause) => Some(format!("cannot write {}: {cause}", file.display())),
    }
}
