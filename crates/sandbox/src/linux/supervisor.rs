//! The thread that answers a server's trapped system calls for as long as it runs.

use std::ffi::c_int;
use std::fs::{File, TryLockError};
use std::io;
use std::net::UdpSocket;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use toolbound_sandbox_capabilities::Access;

use super::control_socket::ControlSocket;
use super::files::Files;
use super::grants::Grants;
use super::keeper::{EXITED, MASK, TERMINATE};
use super::network::Egress;
use super::program::Program;
use super::report::Reporter;
use super::setup::explain;
use super::spawn::{Keeper, Started};
use super::trap::{self, Trap, TrapReply};
use super::{filter, metadata, sys};
use crate::child::ProcessTree;
use crate::{Attempt, Child, Error, Event, Level, Pipes, Sandbox, Support};

/// How far up a process's ancestry the keeper is looked for.
const MAX_TREE_DEPTH: usize = 1024;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

type ExitSlot = (Mutex<Option<ExitStatus>>, Condvar);

pub(super) fn run(
    sandbox: &Sandbox,
    support: Support,
    grants: Grants,
    program: &Program,
    started: Started,
) -> Result<(Child, Pipes), Error> {
    let Started { keeper, pid, listener, dns, setup, pipes } = started;
    let gate = sandbox.gate.as_ref().map(File::open).transpose();
    let gate = gate.map_err(Error::os("open the file that pauses the server"))?;
    let isolated = support.level == Level::Namespaces;
    let reporter = Arc::new(Reporter::new(sandbox));
    let exit = Arc::<ExitSlot>::default();
    let tree = Supervised {
        control: Arc::clone(&keeper.control),
        new_window: Arc::clone(&reporter.new_window),
        exit: Arc::clone(&exit),
    };
    trap::prefer_same_processor(&listener);
    let mut supervisor = Supervisor {
        // Unknown at first, in case a file was replaced during the launch.
        masks: grants.masked().filter(|_| isolated).map(|path| (path.to_owned(), None)).collect(),
        files: Files::new(sandbox, &support, grants, Arc::clone(&reporter)),
        network: Arc::new(Egress::new(sandbox, isolated, Arc::clone(&reporter))),
        observe_only: sandbox.observe_only,
        listener: Arc::new(listener),
        dns: dns.map(|socket| Arc::new(socket.into())),
        status: None,
        gate,
        reporter,
        keeper,
    };
    let supervise = move || {
        // If the callback panics, nobody hears of violations any more, so the server is killed.
        let _ = catch_unwind(AssertUnwindSafe(|| supervisor.serve()));
        let status = supervisor.finish();
        *exit.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(status);
        exit.1.notify_all();
    };
    let thread = std::thread::Builder::new().name("sandbox".into()).spawn(supervise);
    thread.map_err(Error::os("start the supervisor"))?;
    let server = Child { pid: pid.as_raw_pid().cast_unsigned(), support, tree: Box::new(tree) };
    if let Some(failure) = setup.receive() {
        let (_, action, cause) = explain(failure.notice);
        return Err(Error::os(format!("{action} {:?}", program.executable()))(cause));
    }
    Ok((server, pipes))
}

/// Changes when a path comes to name another file. Inode numbers alone are reused.
type FileIdentity = (u64, u64, i64, i64);

fn identity(path: &Path) -> Option<FileIdentity> {
    let meta = path.symlink_metadata().ok()?;
    Some((meta.dev(), meta.ino(), meta.ctime(), meta.ctime_nsec()))
}

struct Supervisor {
    keeper: Keeper,
    listener: Arc<OwnedFd>,
    dns: Option<Arc<UdpSocket>>,
    files: Files,
    network: Arc<Egress>,
    reporter: Arc<Reporter>,
    masks: Vec<(PathBuf, Option<FileIdentity>)>,
    gate: Option<File>,
    observe_only: bool,
    status: Option<c_int>,
}

impl Supervisor {
    /// Ends when the keeper speaks of anything but masks, or goes away.
    fn serve(&mut self) -> Option<()> {
        let mut has_processes = true;
        loop {
            // The keeper's descriptor stands in for one that is absent.
            let control = self.keeper.control.0.as_fd();
            let dns = self.dns.as_ref().map_or(control, AsFd::as_fd);
            let listener = if has_processes { self.listener.as_fd() } else { control };
            let [query, call, keeper] = sys::poll([dns, listener, control]).ok()?;
            if let Some(socket) = self.dns.as_ref().filter(|_| !query.is_empty()) {
                self.network.answer_datagram(socket);
            }
            if has_processes && call.contains(PollFlags::IN) {
                if let Some(trap) = Trap::receive(&self.listener) {
                    self.pass_gate()?;
                    self.renew_masks()?;
                    self.answer(&trap);
                    self.gate.iter().for_each(|gate| drop(gate.unlock()));
                }
            } else if !call.is_empty() {
                // The last process under the filter has gone.
                has_processes = false;
            }
            if !keeper.is_empty() {
                self.hear_keeper()?;
            }
        }
    }

    fn hear_keeper(&mut self) -> Option<()> {
        let [kind, value] = self.keeper.control.receive()?.notice;
        if kind == EXITED {
            self.status = Some(value);
        }
        (kind == MASK).then_some(())
    }

    fn finish(mut self) -> ExitStatus {
        self.keeper.control.hang_up();
        while self.status.is_none() && self.hear_keeper().is_some() {}
        ExitStatus::from_raw(self.status.unwrap_or(libc::SIGKILL))
    }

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
    fn renew_masks(&mut self) -> Option<()> {
        let mut is_stale = false;
        for (path, known) in &mut self.masks {
            let current = identity(path);
            is_stale |= std::mem::replace(known, current) != current;
        }
        if is_stale {
            self.keeper.control.send([MASK, 0]).ok()?;
            self.hear_keeper()?;
        }
        Some(())
    }

    fn answer(&mut self, trap: &Trap) {
        let reply = match trap.call {
            libc::SYS_socket => self.network.socket(trap),
            libc::SYS_connect => return self.network.connect(trap),
            libc::SYS_bind | libc::SYS_listen => self.network.listen(trap),
            libc::SYS_sendto | libc::SYS_sendmsg | libc::SYS_sendmmsg => self.network.send(trap),
            call if call == libc::SYS_clone || filter::FORKS.contains(&call) => self.spawn(),
            call if filter::SIGNALS.contains(&call) => self.signal(trap),
            _ => (self.files.answer(trap))
                .or_else(|| metadata::answer(&mut self.files, trap))
                .unwrap_or(TrapReply::Fail(libc::ENOSYS)),
        };
        trap.reply(reply);
    }

    fn spawn(&self) -> TrapReply {
        let allowed = self.observe_only;
        self.reporter.report(Event { allowed, ..Attempt::Access(Access::Spawn).into() });
        if allowed { TrapReply::Continue } else { TrapReply::Fail(libc::EPERM) }
    }

    /// Keeps signals inside the tree, where neither Landlock nor a namespace does.
    fn signal(&self, trap: &Trap) -> TrapReply {
        let target = trap.int(0);
        let parent = |pid: &c_int| trap::status_field(*pid, "PPid:");
        let Some(first) = parent(&target.saturating_abs()) else {
            // 0 is the caller's own group, which cannot reach outside its session.
            return if target == 0 { TrapReply::Continue } else { TrapReply::Fail(libc::ESRCH) };
        };
        let mut ancestors = std::iter::successors(Some(first), parent).take(MAX_TREE_DEPTH);
        if ancestors.any(|pid| pid == self.keeper.pid.as_raw_pid()) {
            TrapReply::Continue
        } else {
            TrapReply::Fail(libc::EPERM)
        }
    }
}

#[derive(Debug)]
struct Supervised {
    control: Arc<ControlSocket>,
    new_window: Arc<AtomicBool>,
    exit: Arc<ExitSlot>,
}

impl ProcessTree for Supervised {
    fn terminate(&self) {
        let _ = self.control.send([TERMINATE, 0]);
    }

    fn kill(&self) {
        self.control.hang_up();
    }

    fn wait_timeout(&self, timeout: Duration) -> io::Result<Option<ExitStatus>> {
        let (status, changed) = &*self.exit;
        let status = status.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = changed.wait_timeout_while(status, timeout, |status| status.is_none());
        Ok(*waited.unwrap_or_else(PoisonError::into_inner).0)
    }

    fn checkpoint(&self) {
        self.new_window.store(true, Ordering::SeqCst);
    }
}
