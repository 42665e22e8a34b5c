//! The test server: this binary, started with `--actor`. It reads one action a line, as a JSON
//! array of strings, and answers `ok VALUE` or `err ERRNO`.

use std::ffi::CString;
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead};
use std::net::{SocketAddrV4, TcpListener, TcpStream, ToSocketAddrs, UdpSocket};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU16, Ordering};

/// Runs before the test harness does, so that nothing else touches the streams or the system.
#[used]
#[unsafe(link_section = ".init_array")]
static ENTRY: extern "C" fn() = {
    extern "C" fn entry() {
        if std::env::args().nth(1).as_deref() == Some("--actor") {
            serve();
            std::process::exit(0);
        }
    }
    entry
};

fn serve() {
    for line in io::stdin().lock().lines() {
        let words: Vec<String> = serde_json::from_str(&line.unwrap()).unwrap();
        match act(&words.iter().map(String::as_str).collect::<Vec<_>>()) {
            Ok(value) => println!("ok {}", value.replace('\n', " ")),
            Err(error) => println!("err {}", error.raw_os_error().unwrap_or(0)),
        }
    }
}

fn raw(result: impl Into<i64>) -> io::Result<i64> {
    Some(result.into()).filter(|result| *result >= 0).ok_or_else(io::Error::last_os_error)
}

fn inet(address: &str) -> libc::sockaddr_in {
    let address: SocketAddrV4 = address.parse().unwrap();
    libc::sockaddr_in {
        sin_family: libc::AF_INET as u16,
        sin_port: address.port().to_be(),
        sin_addr: libc::in_addr { s_addr: address.ip().to_bits().to_be() },
        sin_zero: [0; 8],
    }
}

fn act(words: &[&str]) -> io::Result<String> {
    let c = |text: &str| CString::new(text).unwrap();
    match *words {
        ["read", path] => return fs::read_to_string(path),
        // As `grep -r` opens a file.
        ["read-in", folder, name] => unsafe {
            let folder = raw(libc::open(c(folder).as_ptr(), libc::O_PATH))? as i32;
            let file = raw(libc::openat(folder, c(name).as_ptr(), libc::O_NOFOLLOW));
            libc::close(folder);
            return io::read_to_string(File::from_raw_fd(file? as i32));
        },
        ["list", path] => return Ok(fs::read_dir(path)?.count().to_string()),
        ["env", name] => return Ok(std::env::var(name).unwrap_or_else(|_| "unset".into())),
        ["lookup", name] => {
            return Ok((name, 0).to_socket_addrs()?.next().unwrap().ip().to_string());
        }
        ["tcp", address] => return io::read_to_string(TcpStream::connect(address)?),
        ["thread"] => return Ok(std::thread::spawn(|| "joined".into()).join().unwrap()),
        ["spawn", program, ref args @ ..] => {
            let output = std::process::Command::new(program).args(args).output()?;
            return Ok(String::from_utf8_lossy(&output.stdout).trim().into());
        }
        ["descriptors"] => {
            let open = (0..1024).filter(|fd| unsafe { libc::fcntl(*fd, libc::F_GETFD) } >= 0);
            return Ok(format!("{:?}", open.collect::<Vec<_>>()));
        }
        ["race", allowed, denied] => return Ok(race(allowed, denied).to_string()),
        ["race-open", allowed, denied] => return Ok(race_open(allowed, denied).to_string()),
        ["unnamed", folder, name] => unsafe {
            let file = raw(libc::open(c(folder).as_ptr(), libc::O_TMPFILE | libc::O_RDWR, 0o600))?;
            let (here, held) = (libc::AT_FDCWD, c(&format!("/proc/self/fd/{file}")));
            raw(libc::linkat(
                here,
                held.as_ptr(),
                here,
                c(name).as_ptr(),
                libc::AT_SYMLINK_FOLLOW,
            ))?;
        },
        ["reopen", path] => {
            let held = File::open(path)?;
            fs::write(format!("/proc/self/fd/{}", held.as_raw_fd()), "forged")?;
        }
        ["mode", path, mode] => {
            fs::set_permissions(
                path,
                Permissions::from_mode(u32::from_str_radix(mode, 8).unwrap()),
            )?;
        }
        ["umask", mask] => _ = unsafe { libc::umask(u32::from_str_radix(mask, 8).unwrap()) },
        ["unshare", flags] => _ = raw(unsafe { libc::unshare(flags.parse().unwrap()) })?,
        ["bind", path] => drop(UnixListener::bind(path)?),
        ["rmdir", path] => fs::remove_dir(path)?,
        ["interfaces"] => unsafe {
            let mut first = std::ptr::null_mut();
            raw(libc::getifaddrs(&raw mut first))?;
            return Ok(std::ffi::CStr::from_ptr((*first).ifa_name).to_string_lossy().into());
        },
        ["semaphore", name] => unsafe {
            let made = libc::sem_open(c(name).as_ptr(), libc::O_CREAT | libc::O_EXCL, 0o600, 0);
            raw(-i32::from(made.is_null()))?;
            let again = libc::sem_open(c(name).as_ptr(), 0);
            raw(-i32::from(again.is_null()))?;
            raw(libc::sem_post(made))?;
            raw(libc::sem_trywait(again))?;
            raw(libc::sem_unlink(c(name).as_ptr()))?;
        },
        ["write", path, text] => fs::write(path, text)?,
        ["mkdir", path] => fs::create_dir_all(path)?,
        ["remove", path] => fs::remove_file(path)?,
        ["rename", from, to] => fs::rename(from, to)?,
        ["link", from, to] => fs::hard_link(from, to)?,
        ["symlink", target, link] => std::os::unix::fs::symlink(target, link)?,
        ["chmod", path] => fs::set_permissions(path, Permissions::from_mode(0o700))?,
        ["fchmod", path] => File::open(path)?.set_permissions(Permissions::from_mode(0o700))?,
        ["touch", path] => File::open(path)?.set_modified(std::time::UNIX_EPOCH)?,
        ["truncate", path] => _ = raw(unsafe { libc::truncate(c(path).as_ptr(), 1) })?,
        ["open-truncating", path] => {
            raw(unsafe { libc::open(c(path).as_ptr(), libc::O_RDONLY | libc::O_TRUNC) })?;
        }
        ["xattr", path] => {
            let (name, value) = (c"user.test".as_ptr(), c"1".as_ptr().cast());
            raw(unsafe { libc::setxattr(c(path).as_ptr(), name, value, 1, 0) })?;
        }
        ["unmount", path] => _ = raw(unsafe { libc::umount2(c(path).as_ptr(), libc::MNT_DETACH) })?,
        ["chdir", path] => std::env::set_current_dir(path)?,
        ["udp", address] => drop(UdpSocket::bind("127.0.0.1:0")?.send_to(b"x", address)?),
        ["udp-connected", address] => {
            let socket = UdpSocket::bind("127.0.0.1:0")?;
            socket.connect(address)?;
            socket.send(b"x")?;
        }
        ["udp-unreported", address] => unsafe {
            // These flags get a `sendmsg` past the supervisor, which leaves only the kernel.
            let flags = libc::MSG_NOSIGNAL | libc::MSG_EOR | libc::MSG_DONTROUTE;
            let (mut to, mut message) = (inet(address), std::mem::zeroed::<libc::msghdr>());
            (message.msg_name, message.msg_namelen) = ((&raw mut to).cast(), 16);
            let socket = libc::socket(libc::AF_INET, libc::SOCK_DGRAM, 0);
            raw(libc::sendmsg(socket, &raw const message, flags) as i64)?;
        },
        ["fast-open", protocol, address] => unsafe {
            let socket =
                raw(libc::socket(libc::AF_INET, libc::SOCK_STREAM, protocol.parse().unwrap()))?;
            let (to, data) = (inet(address), c"x".as_ptr().cast());
            let to = (&raw const to).cast();
            raw(libc::sendto(socket as i32, data, 1, libc::MSG_FASTOPEN, to, 16) as i64)?;
        },
        ["listen"] => drop(TcpListener::bind("127.0.0.1:0")?),
        ["unix", path] => drop(UnixStream::connect(path)?),
        ["unix-datagram", path] => drop(UnixDatagram::unbound()?.send_to(b"x", path)?),
        ["unix-pair", path] => drop(UnixDatagram::pair()?.0.send_to(b"x", path)?),
        ["abstract", name] => {
            drop(UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?)?)
        }
        ["signal", pid, signal] => {
            raw(unsafe { libc::kill(pid.parse().unwrap(), signal.parse().unwrap()) })?;
        }
        ["syscall", number] => _ = raw(unsafe { libc::syscall(number.parse().unwrap(), 0, 0, 0) })?,
        ["hide"] => _ = raw(unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) })?,
        ["ignore-sigterm"] => _ = unsafe { libc::signal(libc::SIGTERM, libc::SIG_IGN) },
        ["daemon"] => unsafe {
            // Orphaned, in a session of its own, and holding standard output open.
            if raw(libc::fork())? == 0 {
                libc::setsid();
                if libc::fork() == 0 {
                    libc::sleep(60);
                }
                libc::_exit(0);
            }
            libc::wait(std::ptr::null_mut());
        },
        // For `cargo xtask kernels`.
        ["support"] => {
            let support = toolbound_sandbox::Sandbox::default().probe();
            return Ok(format!("{} {}", support.level(), support.landlock_abi()));
        }
        ["notes"] => return Ok(toolbound_sandbox::Sandbox::default().probe().notes().join(" ")),
        ["guard", level] => return Ok(crate::processes::act_as_guard(level)),
        ["exit", code] => std::process::exit(code.parse().unwrap()),
        _ => panic!("unknown action {words:?}"),
    }
    Ok(String::new())
}

/// Opens for writing while another thread flips the path between two of one length. Gives the successes.
fn race_open(allowed: &str, denied: &str) -> usize {
    let path: Vec<_> = allowed.bytes().chain([0]).map(AtomicU8::new).collect();
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for next in
                [allowed, denied].iter().cycle().take_while(|_| !done.load(Ordering::Relaxed))
            {
                path.iter()
                    .zip(next.bytes())
                    .for_each(|(to, byte)| to.store(byte, Ordering::SeqCst));
            }
        });
        let open = |_: &u32| unsafe {
            let file = libc::open(path.as_ptr().cast(), libc::O_WRONLY | libc::O_TRUNC);
            file >= 0 && libc::close(file) == 0
        };
        let successes = (0..300).filter(open).count();
        done.store(true, Ordering::Relaxed);
        successes
    })
}

/// Connects while another thread flips the port in the address. Gives the number of successes.
fn race(allowed: &str, denied: &str) -> usize {
    let (mut address, ports) = (inet(allowed), [inet(allowed).sin_port, inet(denied).sin_port]);
    let pointer = &raw mut address;
    let port = unsafe { AtomicU16::from_ptr(&raw mut (*pointer).sin_port) };
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for next in ports.iter().cycle().take_while(|_| !done.load(Ordering::Relaxed)) {
                port.store(*next, Ordering::SeqCst);
            }
        });
        let connect = |_: &u32| unsafe {
            let socket = libc::socket(libc::AF_INET, libc::SOCK_STREAM, 0);
            let result = libc::connect(socket, pointer.cast(), 16);
            libc::close(socket);
            result == 0
        };
        let successes = (0..60).filter(connect).count();
        done.store(true, Ordering::Relaxed);
        successes
    })
}
