//! Holding a server to a block: its launch, and the supervisor's duties.

use std::ffi::OsString;
use std::fs::{File, TryLockError};
use std::net::UdpSocket;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::thread::CapabilitySet;
use toolbound_os::Identity;
use toolbound_sandbox_capabilities::Access;

use super::baseline::{self, Calls};
use super::files::Files;
use super::grants::{Grants, Right};
use super::keeper::MASK;
use super::landlock::{Governs, Rules};
use super::levels::{self, NO_LANDLOCK};
use super::mounts::Mounts;
use super::network::Egress;
use super::plain_reads::PlainReads;
use super::plan::{ForkPlan, Restraints, View};
use super::program::Program;
use super::report::Reporter;
use super::shared_memory::SharedMemory;
use super::spawn::{self, Keeper, StartFailure, Started};
use super::supervisor::{self, Duties, keep_signal_inside};
use super::temporary::Temporary;
use super::trap::{Trap, TrapReply};
use super::{filter, program_files};
use crate::{Attempt, Child, Command, Error, Event, Level, Pipes, Sandbox, Support};

const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub(super) fn launch(sandbox: &Sandbox, command: &Command) -> Result<(Child, Pipes), Error> {
    let program = Program::find(sandbox, command)?;
    let grants = Grants::new(sandbox, program_files::files(&program))?;
    let reporter = Arc::new(Reporter::new(sandbox));
    let (mut support, started) = levels::highest(sandbox, |support| {
        if !sandbox.observe_only {
            sandbox.require_accepted(&support.unenforceable, NO_LANDLOCK)?;
            grants.require_maskable(support)?;
        }
        let (mut program, mut grants) = (program.clone(), grants.clone());
        if support.level == Level::Fallback {
            // There is no UDP here, and a search list would turn one look-up into several names.
            program.env.insert("RES_OPTIONS".into(), "use-vc".into());
            program.env.insert("LOCALDOMAIN".into(), ".".into());
        }
        let temporary = Temporary::choose(sandbox, support, &grants, &program);
        program.env.extend(temporary.path().map(|path| ("TMPDIR".into(), path.into())));
        temporary.grant(&mut grants);
        let abi = support.landlock_abi;
        let baseline = match sandbox.observed_within.as_ref().filter(|_| sandbox.observe_only) {
            Some(it) => {
                Some(baseline::while_observing(sandbox, it, command, abi, Arc::clone(&reporter)))
            }
            None => grants.has_denials().then(|| baseline::around_denials(sandbox, &grants, abi)),
        };
        let started = start(sandbox, support, &grants, baseline.as_ref(), Some(&program))?;
        Ok((started, grants, baseline, temporary))
    })?;
    let Some((mut started, grants, baseline, temporary)) = started else {
        return levels::unconfined(sandbox, command, &support);
    };
    support.notes.extend(grants.notes());

    let gate = sandbox.gate.as_ref().map(File::open).transpose();
    let isolated = support.level == Level::Namespaces;
    let duties = UnderBlock {
        gate: gate.map_err(Error::os("open the file that pauses the server"))?,
        // Unknown at first, in case a file was replaced during the launch.
        masks: grants.masked().filter(|_| isolated).map(|path| (path.to_owned(), None)).collect(),
        files: Files::new(sandbox, &support, grants, baseline, Arc::clone(&reporter)),
        network: Arc::new(Egress::new(sandbox, isolated, reporter)),
        observe_only: sandbox.observe_only,
        plain_reads: PlainReads::default(),
        open_folder: None,
        shared_memory: SharedMemory::default(),
        temporary,
        dns: started.dns.take().map(|socket| Arc::new(socket.into())),
    };
    supervisor::run(duties, support, &program, started)
}

pub(super) fn probe(sandbox: &Sandbox) -> Support {
    let bare = Sandbox::default();
    levels::probe(sandbox, |support| {
        start(&bare, support, &Grants::new(&bare, Vec::new())?, None, None)
    })
    .0
}

fn start(
    sandbox: &Sandbox,
    support: &Support,
    grants: &Grants,
    baseline: Option<&Calls>,
    program: Option<&Program>,
) -> Result<Started, StartFailure> {
    let granted: Vec<_> = match baseline {
        // Listing is no part of the baseline.
        Some(baseline) if sandbox.observe_only => {
            baseline.granted.rules().chain([(Path::new("/"), Right::List)]).collect()
        }
        Some(around) => {
            let whole =
                |(path, right)| (path, if grants.is_cut(path) { Right::List } else { right });
            let kept = grants.rules().filter(|(path, _)| !grants.is_denied(path));
            kept.map(whole).chain(around.granted.rules()).collect()
        }
        None if sandbox.observe_only => vec![(Path::new("/"), Right::Write)],
        None => grants.rules().collect(),
    };
    let restraints = Restraints {
        view: match support.level {
            Level::Namespaces => View::Isolated(Mounts::new(grants, sandbox.observe_only)?),
            Level::Fallback | Level::Unconfined => View::Shared,
        },
        landlock_abi: support.landlock_abi,
        rules: Rules::new(Governs::Everything, granted.into_iter())?,
        filter: filter::for_block(sandbox, support),
        // These let it use granted files that belong to others.
        privileges: CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER,
    };
    spawn::start(&ForkPlan::new(restraints, program)?)
}

/// Changes when a path comes to name another file. Inode numbers alone are reused.
fn identity(path: &Path) -> Option<Identity> {
    toolbound_os::identity(path, &path.symlink_metadata().ok()?).ok()
}

struct UnderBlock {
    dns: Option<Arc<UdpSocket>>,
    files: Files,
    network: Arc<Egress>,
    masks: Vec<(PathBuf, Option<Identity>)>,
    gate: Option<File>,
    observe_only: bool,
    plain_reads: PlainReads,
    /// The last folder that was found to lie in a whole grant. Grants do not change.
    open_folder: Option<OsString>,
    shared_memory: SharedMemory,
    temporary: Temporary,
}

impl Duties for UnderBlock {
    fn answer(&mut self, trap: &Trap, keeper: &mut Keeper) -> Option<()> {
        self.pass_gate()?;
        self.renew_masks(keeper)?;
        self.reply(trap, keeper);
        self.gate.iter().for_each(|gate| drop(gate.unlock()));
        Some(())
    }

    fn reporter(&self) -> &Reporter {
        &self.files.reporter
    }

    fn name_server(&self) -> Option<BorrowedFd<'_>> {
        self.dns.as_ref().map(AsFd::as_fd)
    }

    fn answer_query(&self) {
        self.dns.iter().for_each(|socket| self.network.answer_datagram(socket));
    }

    fn finish(&mut self) {
        self.temporary = Temporary::Usual;
    }
}

impl UnderBlock {
    /// Takes a share of the lock. Where the file system has no locks, nobody else has one either.
    fn pass_gate(&self) -> Option<()> {
        let Some(gate) = &self.gate else { return Some(()) };
        let deadline = Instant::now() + LONGEST_PAUSE;
        while let Err(TryLockError::WouldBlock) = gate.try_lock_shared() {
            (Instant::now() < deadline).then(|| std::thread::sleep(Duration::from_millis(2)))?;
        }
        Some(())
    }

    /// No call goes on while a protected path is known to have lost its mask.
    fn renew_masks(&mut self, keeper: &mut Keeper) -> Option<()> {
        let mut is_stale = false;
        for (path, known) in &mut self.masks {
            let current = identity(path);
            is_stale |= std::mem::replace(known, current) != current;
        }
        if is_stale {
            keeper.control.send([MASK, 0]).ok()?;
            keeper.hear()?;
        }
        Some(())
    }

    fn reply(&mut self, trap: &Trap, keeper: &Keeper) {
        let reply = match trap.call {
            libc::SYS_socket => self.network.socket(trap),
            libc::SYS_connect => return self.network.connect(trap),
            libc::SYS_bind | libc::SYS_listen => self.network.listen(trap),
            libc::SYS_sendto | libc::SYS_sendmsg | libc::SYS_sendmmsg => self.network.send(trap),
            call if call == libc::SYS_clone || filter::FORKS.contains(&call) => self.spawn(),
            // Only where neither Landlock nor a namespace keeps them inside.
            call if filter::SIGNALS.contains(&call) => keep_signal_inside(trap, keeper),
            _ => return baseline::deliver(trap, self.file_call(trap)),
        };
        trap.reply(reply);
    }

    fn file_call(&mut self, trap: &Trap) -> baseline::Answer {
        let (files, known) = (&mut self.files, &mut self.open_folder);
        let is_open = |folder: &Path| {
            if known.as_deref() != Some(folder.as_os_str()) {
                *known = files.grants.may_read_all(folder).then(|| folder.into());
            }
            known.is_some()
        };
        if !self.observe_only && self.plain_reads.covers(trap, is_open) {
            return Ok(Some(TrapReply::Continue));
        }
        let is_given =
            |it: &Path| files.grants.may_write(it) || files.grants.may_read(it) && it.exists();
        if let Some(reply) = self.shared_memory.answer(trap, |path| !is_given(path)) {
            return Ok(Some(reply));
        }
        files.is_for_baseline = self.observe_only;
        let reply = files.answer(trap).or_else(|| files.answer_change(trap));
        match (reply, files.baseline.as_ref().filter(|_| files.is_for_baseline)) {
            (Some(TrapReply::Continue), Some(baseline)) => baseline.file_call(trap),
            (reply, _) => Ok(Some(reply.unwrap_or(TrapReply::Fail(libc::ENOSYS)))),
        }
    }

    fn spawn(&self) -> TrapReply {
        let allowed = self.observe_only;
        self.reporter().report(Event { allowed, ..Attempt::Access(Access::Spawn).into() });
        if allowed { TrapReply::Continue } else { TrapReply::Fail(libc::EPERM) }
    }
}
