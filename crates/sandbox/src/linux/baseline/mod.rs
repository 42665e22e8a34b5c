//! Holding a server to the baseline: it may do anything but touch the marked places.
//!
//! Landlock can only grant, so it grants each folder that holds no marked place. The folders above
//! a marked place get nothing, and there the supervisor makes each allowed call for the server.
//! With namespaces, reading is left out of that: what may not be read is covered by a mount.

mod aliases;
mod caller;
mod calls;
mod covers;
mod granted;
mod listing;
mod places;
mod sockets;
mod ssh;
mod watcher;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::process::{PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use rustix::thread::CapabilitySet;
use toolbound_sandbox_capabilities::{Baseline, Mark};

pub(super) use self::calls::{Answer, Calls, deliver};
use self::covers::Covers;
use self::granted::Granted;
use self::places::Places;
use self::watcher::Watcher;
use super::grants::{Grants, Right};
use super::landlock::{Governs, Rules};
use super::plain_reads::PlainReads;
use super::plan::{ForkPlan, Restraints, View};
use super::program::Program;
use super::report::Reporter;
use super::spawn::{self, Keeper, StartFailure, Started};
use super::supervisor::{self, Duties, OnCheckpoint, keep_signal_inside};
use super::trap::{Trap, TrapReply};
use super::workers::Workers;
use super::{filter, levels};
use crate::{Child, Command, Dimension, Error, Level, Pipes, Sandbox, Support};

/// What a server that runs as root keeps: none of it leads around a cover or into a process.
const PRIVILEGES: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::NET_BIND_SERVICE)
    .union(CapabilitySet::NET_RAW)
    .union(CapabilitySet::SYS_CHROOT)
    .union(CapabilitySet::SETFCAP);

const NO_DESCRIPTORS: &str = "this system forbids taking a process's descriptor, so a server that \
    races its own `connect` can reach a barred socket";

/// A server that waits at its `execve`, with everything in place.
struct Held {
    started: Started,
    granted: Granted,
    covers: Option<Covers>,
    can_take_descriptors: bool,
}

pub(super) fn launch(
    sandbox: &Sandbox,
    baseline: &Baseline,
    command: &Command,
) -> Result<(Child, Pipes), Error> {
    let program = Program::as_written(sandbox, command)?;
    let places = Arc::new(Places::new(baseline, command.var("HOME").map(PathBuf::from)));
    let (support, held) = levels::highest(sandbox, |it| start(it, &places, Some(&program)))?;
    let mut support = narrowed(support, held.as_ref());
    let Some(Held { started, granted, covers, can_take_descriptors }) = held else {
        return levels::unconfined(sandbox, command, &support);
    };
    support.notes.extend(places.notes.iter().cloned());
    let reporter = Arc::new(Reporter::new(sandbox));
    let watcher = covers.map(|covers| Watcher::start(covers, Arc::clone(&reporter))).transpose();
    let watcher = watcher.map_err(Error::os("start the supervisor"))?;
    let workers = Workers::at_most(1024);
    let calls = Calls { places, granted, watcher, reporter, workers, can_take_descriptors };
    let duties = UnderBaseline { calls, plain_reads: PlainReads::default() };
    supervisor::run(duties, support, &program, started)
}

/// The baseline's hold on files, for a program that is observed.
pub(super) fn while_observing(
    sandbox: &Sandbox,
    baseline: &Baseline,
    command: &Command,
    landlock_abi: u32,
    reporter: Arc<Reporter>,
) -> Calls {
    let mut baseline = baseline.clone();
    let kept = sandbox.denied.iter().chain(&sandbox.protected);
    kept.for_each(|path| baseline.mark(Mark::OwnHide, path));
    let places = Places::new(&baseline, command.var("HOME").map(PathBuf::from));
    files_only(places, landlock_abi, reporter)
}

/// The same means, for the grants that a block's denials cut into. The block does the reporting.
pub(super) fn around_denials(sandbox: &Sandbox, grants: &Grants, landlock_abi: u32) -> Calls {
    // Every server may write to `/dev/null`, but none may change its mode.
    let rules =
        grants.rules().filter(|(path, right)| *right != Right::Write || grants.may_change(path));
    let places = Places::of_block(sandbox.denied.iter().chain(&sandbox.protected), rules);
    files_only(places, landlock_abi, Arc::new(Reporter::new(&Sandbox::default())))
}

fn files_only(places: Places, landlock_abi: u32, reporter: Arc<Reporter>) -> Calls {
    let (granted, workers) = (Granted::new(&places, true, landlock_abi), Workers::at_most(1024));
    let places = Arc::new(places);
    Calls { places, granted, watcher: None, reporter, workers, can_take_descriptors: false }
}

pub(super) fn probe(sandbox: &Sandbox) -> Support {
    let places = Arc::new(Places::new(&Baseline::default(), None));
    let (support, held) = levels::probe(sandbox, |support| start(support, &places, None));
    narrowed(support, held.as_ref())
}

pub(super) fn notes(baseline: &Baseline) -> Vec<String> {
    Places::new(baseline, std::env::home_dir()).notes
}

fn start(
    support: &Support,
    places: &Arc<Places>,
    program: Option<&Program>,
) -> Result<Held, StartFailure> {
    let is_covered = support.level == Level::Namespaces;
    if is_covered && program.is_some_and(|program| !places.at(&program.cwd).may_read()) {
        return Err(StartFailure::Level("the working directory would lie under a cover".into()));
    }
    let granted = Granted::new(places, !is_covered, support.landlock_abi);
    let restraints = Restraints {
        view: if is_covered { View::Covered } else { View::Shared },
        landlock_abi: support.landlock_abi,
        rules: Rules::new(
            if is_covered { Governs::Changes } else { Governs::Files },
            granted.rules(),
        )?,
        filter: filter::for_baseline(support.level),
        privileges: PRIVILEGES,
    };
    let mut started = spawn::start(&ForkPlan::new(restraints, program)?)?;
    let covers = started.covers.take().map(|keeper| Covers::lay(keeper, Arc::clone(places)));
    let failed = |cause| StartFailure::Level(format!("cannot cover the hidden files: {cause}"));
    let covers = covers.transpose().map_err(failed)?;
    let taken = pidfd_open(started.pid, PidfdFlags::empty())
        .and_then(|process| pidfd_getfd(process, 0, PidfdGetfdFlags::empty()));
    Ok(Held { started, granted, covers, can_take_descriptors: taken.is_ok() })
}

/// The baseline leaves subprocesses free, and of the network it governs only unix sockets.
fn narrowed(mut support: Support, held: Option<&Held>) -> Support {
    let Some(held) = held else { return support };
    support.unenforceable.retain(|gap| matches!(gap, Dimension::Filesystem | Dimension::Env));
    if !held.can_take_descriptors {
        support.unenforceable.push(Dimension::Network);
        support.notes.push(NO_DESCRIPTORS.to_owned());
    }
    support
}

/// The server may kill any process of the user's, as before, but not the one that ends its own.
fn signal(trap: &Trap, keeper: &Keeper) -> TrapReply {
    let kills = trap.int(filter::signal_position(trap.call)) == libc::SIGKILL;
    let hits_keeper = trap.int(0) == -1 || trap.int(0).saturating_abs() == keeper.pid.as_raw_pid();
    match (caller::is_nested(trap), kills, hits_keeper) {
        (true, ..) | (_, true, false) => TrapReply::Continue,
        (_, true, true) => TrapReply::Fail(libc::EPERM),
        (_, false, _) => keep_signal_inside(trap, keeper),
    }
}

struct UnderBaseline {
    calls: Calls,
    plain_reads: PlainReads,
}

impl Duties for UnderBaseline {
    fn answer(&mut self, trap: &Trap, keeper: &mut Keeper) -> Option<()> {
        let calls = &self.calls;
        let is_open = |folder: &Path| {
            calls.places.at(folder).may_read_all() && calls.granted.reaches(folder, false)
        };
        let reply = match trap.call {
            libc::SYS_connect => calls.connect(trap),
            libc::SYS_bind => Ok(Some(calls.bind(trap))),
            call if filter::SIGNALS.contains(&call) => Ok(Some(signal(trap, keeper))),
            _ if self.plain_reads.covers(trap, is_open) => Ok(Some(TrapReply::Continue)),
            _ => calls.file_call(trap),
        };
        deliver(trap, reply);
        Some(())
    }

    fn reporter(&self) -> &Reporter {
        &self.calls.reporter
    }

    fn on_checkpoint(&self) -> OnCheckpoint {
        let watcher = self.calls.watcher.clone();
        Box::new(move || watcher.iter().for_each(Watcher::catch_up))
    }

    fn finish(&mut self) {
        self.calls.watcher.iter().for_each(Watcher::report_reads);
    }
}
