//! The caller's side of a launch: plan everything, fork, and take over the seccomp listener.

use std::ffi::{CString, OsStr, c_char, c_int};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, io, ptr};

use super::grants::{Grants, Right};
use super::keeper::{self, Ends};
use super::mounts::Mounts;
use super::program::Program;
use super::sys::{self, Channel, Message};
use super::{filter, trap};
use crate::{Error, Level, Pipes, Sandbox, Support};

const NAMESPACES: c_int = libc::CLONE_NEWUSER
    | libc::CLONE_NEWNS
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWNET
    | libc::CLONE_NEWIPC;

/// A part of the set-up that can fail. It travels as the kind of a [`Message`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    Ready,
    Process,
    Mounts,
    Loopback,
    Directory,
    Landlock,
    Seccomp,
    Execute,
}

/// Everything that the forked processes need, laid out beforehand since they may not allocate.
pub(super) struct Plan {
    /// `None` without namespaces.
    pub(super) mounts: Option<Mounts>,
    pub(super) landlock_abi: u32,
    /// `None` leaves files unrestricted.
    pub(super) rules: Option<Vec<(CString, Right)>>,
    pub(super) filter: Vec<libc::sock_filter>,
    pub(super) cwd: CString,
    pub(super) cwd_is_required: bool,
    /// Empty for a probe, whose `execve` is never answered.
    pub(super) argv: Strings,
    pub(super) envp: Strings,
}

/// A null-terminated array of C strings.
pub(super) struct Strings {
    pub(super) pointers: Vec<*const c_char>,
    _owned: Vec<CString>,
}

impl Strings {
    fn new(items: impl Iterator<Item = impl AsRef<OsStr>>) -> Result<Self, Error> {
        let owned = items.map(c_string).collect::<Result<Vec<_>, _>>()?;
        let pointers = owned.iter().map(|item| item.as_ptr()).chain([ptr::null()]).collect();
        Ok(Self { pointers, _owned: owned })
    }
}

pub(super) fn c_string(text: impl AsRef<OsStr>) -> Result<CString, Error> {
    let failed = Error::os("pass on an argument, variable or path");
    CString::new(text.as_ref().as_bytes()).map_err(|error| failed(error.into()))
}

impl Plan {
    pub(super) fn new(
        sandbox: &Sandbox,
        support: &Support,
        grants: &Grants,
        program: Option<&Program>,
    ) -> Result<Self, Error> {
        let isolated = support.level == Level::Namespaces;
        let mut env = program.map(|program| program.env.clone()).unwrap_or_default();
        if !isolated {
            // There is no UDP here, and a search list would turn one look-up into several names.
            env.insert("RES_OPTIONS".into(), "use-vc".into());
            env.insert("LOCALDOMAIN".into(), ".".into());
        }
        let variables = env.into_iter().map(|(mut entry, value)| {
            entry.push("=");
            entry.push(value);
            entry
        });
        let rules = grants.rules().map(|(path, right)| Ok((c_string(path)?, right)));
        Ok(Self {
            mounts: isolated.then(|| Mounts::new(grants, sandbox.observe_only)).transpose()?,
            landlock_abi: support.landlock_abi,
            rules: (!sandbox.observe_only)
                .then(|| rules.collect::<Result<_, Error>>())
                .transpose()?,
            filter: filter::build(sandbox, support),
            cwd: c_string(program.map_or(Path::new("/"), |program| &program.cwd))?,
            cwd_is_required: program.is_some_and(|program| program.cwd_is_required),
            argv: Strings::new(program.iter().flat_map(|program| &program.argv))?,
            envp: Strings::new(variables)?,
        })
    }
}

pub(super) enum Failure {
    /// This level does not work here, though a lower one may.
    Level(String),
    Launch(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Launch(error)
    }
}

/// The keeper process. Dropping this ends the tree and reaps the keeper.
#[derive(Debug)]
pub(super) struct Keeper {
    pub(super) pid: c_int,
    pub(super) control: std::sync::Arc<Channel>,
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.control.hang_up();
        let _ = sys::wait(self.pid, 0);
    }
}

/// A confined process, stopped at its `execve` until a supervisor answers.
pub(super) struct Started {
    pub(super) keeper: Keeper,
    pub(super) pid: c_int,
    pub(super) listener: OwnedFd,
    /// The name server's socket, inside the network namespace.
    pub(super) dns: Option<OwnedFd>,
    /// Closes when the program has been executed, or else says why not.
    pub(super) setup: Channel,
    pub(super) pipes: Pipes,
}

pub(super) fn start(plan: &Plan) -> Result<Started, Failure> {
    let (pipes, setup, control, ends) = connections().map_err(Error::os("create pipes"))?;
    let isolated = plan.mounts.is_some();
    let unavailable = |action: &str, cause: io::Error| match cause.raw_os_error() {
        // A passing shortage must not lower the level.
        Some(libc::EAGAIN | libc::ENOMEM | libc::EMFILE | libc::ENFILE) => {
            Failure::Launch(Error::os(action)(cause))
        }
        _ => Failure::Level(format!("cannot {action}: {cause}")),
    };

    // The caller's signal handlers must never run in the copy.
    let mask = sys::block_signals(u64::MAX);
    // SAFETY: the child runs only `keeper::run`, which is fork-safe and never returns.
    let forked = unsafe { sys::fork(if isolated { NAMESPACES } else { 0 }) };
    if let Ok(0) = forked {
        keeper::run(plan, &ends);
    }
    sys::block_signals(mask);
    drop(ends);
    let pid = forked.map_err(|cause| unavailable("create the process", cause))?;
    let keeper = Keeper { pid, control: control.into() };
    if isolated {
        map_identity(pid).map_err(|cause| unavailable("map the user id", cause))?;
        let _ = keeper.control.send([keeper::MAPPED, 0]);
    }

    let Some(delivery) = setup.receive() else {
        return Err(unavailable("set up the process", io::ErrorKind::UnexpectedEof.into()));
    };
    let [Some(listener), dns] = delivery.descriptors else {
        let (step, action, cause) = explain(delivery.message);
        return Err(match step {
            Step::Directory => Error::os(format!("{action} {:?}", plan.cwd))(cause).into(),
            _ => unavailable(action, cause),
        });
    };
    // The copy has the same addresses, so this tests whether its memory may be read.
    trap::read_memory(delivery.sender, plan.filter.as_ptr() as u64, &mut [0])
        .map_err(|cause| unavailable("read the process's memory", cause))?;
    let dns = dns.filter(|_| isolated);
    Ok(Started { keeper, pid: delivery.sender, listener, dns, setup, pipes })
}

pub(super) fn explain([step, errno]: Message) -> (Step, &'static str, io::Error) {
    let steps = [
        (Step::Process, "set up the process"),
        (Step::Mounts, "set up the mounts"),
        (Step::Loopback, "set up the loopback interface"),
        (Step::Directory, "enter the working directory"),
        (Step::Landlock, "apply the Landlock rules"),
        (Step::Seccomp, "install the seccomp filter"),
        (Step::Execute, "execute"),
    ];
    let known = steps.into_iter().find(|(known, _)| *known as i32 == step);
    let (step, action) = known.unwrap_or((Step::Process, "receive the seccomp listener"));
    (step, action, io::Error::from_raw_os_error(if errno == 0 { libc::EMFILE } else { errno }))
}

fn connections() -> io::Result<(Pipes, Channel, Channel, Ends)> {
    let (stdin, stdout, stderr) = (io::pipe()?, io::pipe()?, io::pipe()?);
    let (setup, control) = (Channel::pair()?, Channel::pair()?);
    let pipes = Pipes { stdin: stdin.1.into(), stdout: stdout.0.into(), stderr: stderr.0.into() };
    let stdio = [stdin.0.into(), stdout.1.into(), stderr.1.into()];
    Ok((pipes, setup.0, control.0, Ends { stdio, setup: setup.1, control: control.1 }))
}

/// Gives the process the same ids inside as outside. Root keeps every id, so that it can still
/// use granted files that belong to others.
fn map_identity(pid: c_int) -> io::Result<()> {
    // SAFETY: neither call takes arguments or can fail.
    let (uid, gid) = unsafe { (libc::geteuid(), libc::getegid()) };
    fs::write(format!("/proc/{pid}/setgroups"), "deny")?;
    for (map, id) in [("uid_map", uid), ("gid_map", gid)] {
        let target = format!("/proc/{pid}/{map}");
        let map_all = || {
            let range = |line: &str| {
                let mut fields = line.split_whitespace();
                let (first, count) = (fields.next()?, fields.nth(1)?);
                Some(format!("{first} {first} {count}\n"))
            };
            let own = fs::read_to_string(format!("/proc/self/{map}"))?;
            fs::write(&target, own.lines().filter_map(range).collect::<String>())
        };
        if uid != 0 || map_all().is_err() {
            fs::write(&target, format!("{id} {id} 1\n"))?;
        }
    }
    Ok(())
}
