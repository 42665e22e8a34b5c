//! The server's last steps before `execve`. Nothing here may allocate, lock or panic.

use std::convert::Infallible;
use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use super::grants::Right;
use super::keeper::{Ends, Outcome, at};
use super::spawn::{Plan, Step};
use super::sys::{self, syscall};

const EXECUTE: u64 = 1 << 0;
const WRITE_FILE: u64 = 1 << 1;
const READ_FILE: u64 = 1 << 2;
const READ_DIR: u64 = 1 << 3;
const MAKE_DEVICE: u64 = 1 << 6 | 1 << 11;
const FIRST_ABI_RIGHTS: u64 = (1 << 13) - 1;
const REFER: u64 = 1 << 13;
const TRUNCATE: u64 = 1 << 14;
const IOCTL_DEVICE: u64 = 1 << 15;
const FILE_RIGHTS: u64 = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEVICE;
const BIND_AND_CONNECT_TCP: u64 = 0b11;
const SCOPE_SOCKETS_AND_SIGNALS: u64 = 0b11;
/// The first Landlock ABI that keeps signals inside the sandbox.
pub(super) const SCOPED_ABI: u32 = 6;

pub(super) fn landlock_abi() -> u32 {
    // SAFETY: asking for the version passes no memory.
    unsafe { syscall!(SYS_landlock_create_ruleset, 0, 0, 1) }.map_or(0, |abi| abi as u32)
}

pub(super) fn execute(plan: &Plan, ends: &Ends, dns: Option<&OwnedFd>) -> Outcome<Infallible> {
    prepare().map_err(at(Step::Process))?;
    // SAFETY: the path is terminated.
    let enter = |folder: &CStr| unsafe { syscall!(SYS_chdir, folder.as_ptr()) };
    // Entering it anew puts the directory under the new mounts.
    match enter(&plan.cwd) {
        Err(_) if !plan.cwd_is_required => enter(c"/"),
        result => result,
    }
    .map_err(at(Step::Directory))?;
    drop_privileges().map_err(at(Step::Process))?;
    restrict_files(plan).map_err(at(Step::Landlock))?;

    let listener = install_filter(plan).map_err(at(Step::Seccomp))?;
    let descriptors = [listener.as_raw_fd(), dns.unwrap_or(&listener).as_raw_fd()];
    ends.setup.send_with([Step::Ready as i32, 0], descriptors).map_err(at(Step::Seccomp))?;
    let (argv, envp) = (&plan.argv.pointers, &plan.envp.pointers);
    let program = argv.first().copied().unwrap_or(std::ptr::null());
    sys::block_signals(0);
    // SAFETY: both arrays end in a null, and their strings live in `plan`.
    let _ = unsafe { syscall!(SYS_execve, program, argv.as_ptr(), envp.as_ptr()) };
    Err((Step::Execute, io::Error::last_os_error()))
}

fn prepare() -> io::Result<()> {
    // SAFETY: no memory is passed.
    unsafe { syscall!(SYS_setsid) }?;
    // The supervisor has to read the arguments of `execve`.
    sys::prctl(libc::PR_SET_DUMPABLE, 1)
}

/// Root keeps only what lets it use granted files that belong to others.
fn drop_privileges() -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    const DAC_OVERRIDE_AND_FOWNER: u32 = 1 << 1 | 1 << 3;
    sys::prctl(libc::PR_SET_NO_NEW_PRIVS, 1)?;
    let mut header = [VERSION_3, 0];
    let mut sets = [0_u32; 6];
    // SAFETY: the arrays have the layout of a version 3 header and its two data words.
    unsafe {
        syscall!(SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr())?;
        let [effective, ..] = sets;
        let kept = if libc::geteuid() == 0 { effective & DAC_OVERRIDE_AND_FOWNER } else { 0 };
        sets = [kept, kept, 0, 0, 0, 0];
        syscall!(SYS_capset, header.as_mut_ptr(), sets.as_ptr())?;
    }
    sys::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL)
}

fn restrict_files(plan: &Plan) -> io::Result<()> {
    #[repr(C, packed)]
    struct PathBeneath(u64, i32);

    let abi = plan.landlock_abi;
    if abi == 0 {
        return Ok(());
    }
    let since = |first: u32, rights: u64| if abi >= first { rights } else { 0 };
    let handled = FIRST_ABI_RIGHTS | since(2, REFER) | since(3, TRUNCATE) | since(5, IOCTL_DEVICE);
    // No rule grants TCP: the supervisor makes every connection.
    let scopes = since(SCOPED_ABI, SCOPE_SOCKETS_AND_SIGNALS);
    let attributes = [handled, since(4, BIND_AND_CONNECT_TCP), scopes];
    // SAFETY: the array has the layout of `landlock_ruleset_attr`, and the descriptor is new.
    let ruleset =
        unsafe { sys::own(syscall!(SYS_landlock_create_ruleset, attributes.as_ptr(), 24, 0)?) };
    let allow = |file: io::Result<OwnedFd>, right: Right| {
        // What cannot be opened is not granted.
        let Ok(file) = file else { return Ok(()) };
        let is_folder = sys::mode(&file)? & libc::S_IFMT == libc::S_IFDIR;
        let rights = match right {
            Right::List => READ_DIR,
            Right::Read => EXECUTE | READ_FILE | READ_DIR,
            Right::Write => !MAKE_DEVICE,
        } & if is_folder { handled } else { handled & FILE_RIGHTS };
        if rights == 0 {
            return Ok(());
        }
        let rule = PathBeneath(rights, file.as_raw_fd());
        // SAFETY: `rule` has the layout of `landlock_path_beneath_attr`.
        unsafe { syscall!(SYS_landlock_add_rule, ruleset.as_raw_fd(), 1, &raw const rule, 0) }
            .map(drop)
    };
    match &plan.rules {
        Some(rules) => {
            for (path, right) in rules {
                allow(sys::open_resolved(path), *right)?;
            }
            allow(sys::open(c"/proc/self", libc::O_PATH), Right::Read)?;
        }
        None => allow(sys::open_resolved(c"/"), Right::Write)?,
    }
    // SAFETY: no memory is passed.
    unsafe { syscall!(SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) }.map(drop)
}

fn install_filter(plan: &Plan) -> io::Result<OwnedFd> {
    let program =
        libc::sock_fprog { len: plan.filter.len() as u16, filter: plan.filter.as_ptr().cast_mut() };
    // SAFETY: the kernel only reads the program, and the descriptor is new.
    let install = |flags| unsafe {
        syscall!(SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
            .map(|fd| sys::own(fd))
    };
    // From Linux 5.19, a signal need not restart a call that the supervisor is already making.
    let listener = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    install(listener | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(listener))
}
