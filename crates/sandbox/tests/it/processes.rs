use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Stdio;
use std::time::Duration;

use serde_json::json;
use toolbound_sandbox::Level;

use crate::harness::{Session, Setup, Tree, actor, levels, setups};

const PATIENCE: Duration = Duration::from_secs(30);

#[test]
fn threads_run_but_processes_need_the_grant() {
    for setup in setups() {
        let mut server = Session::start(setup.sandbox(&json!({})));
        assert_eq!(server.allows(&["thread"]), "joined");
        server.refuses(&["spawn", "/bin/echo"], &["spawn"]);
        server.refuses(&["daemon"], &["spawn"]);
        for call in [libc::SYS_unshare, libc::SYS_io_uring_setup, libc::SYS_ptrace] {
            let answer = server.ask(&["syscall", &call.to_string()]);
            assert!([libc::EPERM, libc::ENOSYS].iter().any(|e| answer == format!("err {e}")));
        }
    }
}

#[test]
fn a_child_is_held_to_the_same_block() {
    for setup in setups() {
        let tree = Tree::new();
        let mut block = tree.block();
        block["subprocess"] = true.into();
        let mut server = Session::start(setup.sandbox(&block));
        assert_eq!(server.allows(&["spawn", "/bin/cat", &tree.at("readable/file")]), "readable");
        let outside = tree.at("outside/file");
        assert_eq!(server.ask(&["spawn", "/bin/cat", &outside]), "ok");
        assert_eq!(server.violations(), [format!("read {outside:?}")]);
        let script = "sleep 60 & kill $! && echo signalled";
        assert_eq!(server.allows(&["spawn", "/bin/sh", "-c", script]), "signalled");
    }
}

#[test]
fn hidden_variables_and_the_callers_descriptors_stay_hidden() {
    for setup in setups() {
        let block = json!({ "env": ["SHOWN"], "filesystem": { "read": ["/proc"] } });
        let command = actor().env("SHOWN", "shown").env("HIDDEN", "hidden");
        let mut server = Session::of(setup.sandbox(&block), &command);
        assert_eq!(server.allows(&["env", "SHOWN"]), "shown");
        assert_eq!(server.allows(&["env", "HIDDEN"]), "unset");
        assert_eq!(server.allows(&["env", "CARGO_MANIFEST_DIR"]), "unset");
        assert_eq!(server.allows(&["descriptors"]), "[0, 1, 2]");
        let stat = server.allows(&["read", "/proc/self/stat"]);
        let keeper = stat.rsplit(") ").next().unwrap().split(' ').nth(1).unwrap();
        for pid in [keeper, &std::process::id().to_string()] {
            server.refuses(&["read", &format!("/proc/{pid}/environ")], &[]);
        }
        let status = server.allows(&["read", "/proc/self/status"]);
        let held = status.split("CapPrm:\t").nth(1).unwrap().split(' ').next().unwrap();
        assert_eq!(u64::from_str_radix(held, 16).unwrap() & !0b1010, 0);
    }
}

#[test]
fn signals_stay_inside() {
    let mut bystander = std::process::Command::new("sleep").arg("60").spawn().unwrap();
    for setup in setups() {
        let mut server = Session::start(setup.sandbox(&json!({})));
        server.refuses(&["signal", &bystander.id().to_string(), "0"], &[]);
        server.allows(&["signal", "0", "0"]);
    }
    bystander.kill().and_then(|()| bystander.wait()).unwrap();
}

#[test]
fn the_whole_tree_ends_however_the_server_does() {
    type End = fn(&mut Session);
    let ends: [(End, Option<i32>, Option<i32>); 4] = [
        (|s| drop(s.ask(&["exit", "7"])), Some(7), None),
        (|s| s.server.terminate(), None, Some(libc::SIGTERM)),
        (|s| s.server.kill(), None, Some(libc::SIGKILL)),
        (
            |s| {
                s.allows(&["ignore-sigterm"]);
                s.server.stop(Duration::from_millis(20)).unwrap();
            },
            None,
            Some(libc::SIGKILL),
        ),
    ];
    for setup in levels() {
        for (end, code, signal) in ends {
            let mut session = Session::start(setup.sandbox(&json!({ "subprocess": true })));
            session.allows(&["daemon"]);
            assert_eq!(session.server.wait_timeout(Duration::ZERO).unwrap(), None);
            end(&mut session);
            let status = session.server.wait_timeout(PATIENCE).unwrap().unwrap();
            assert_eq!((status.code(), status.signal()), (code, signal), "{setup:?}");
            assert!(is_hung_up(session.stdout.get_ref()), "the daemon lives, {setup:?}");
        }
    }
}

/// Whether every writer of a pipe has gone, or does so soon.
fn is_hung_up(pipe: &std::fs::File) -> bool {
    let mut entry =
        libc::pollfd { fd: std::os::fd::AsRawFd::as_raw_fd(pipe), events: 0, revents: 0 };
    unsafe { libc::poll(&raw mut entry, 1, PATIENCE.as_millis() as i32) == 1 }
}

#[test]
fn dropping_the_handle_ends_the_tree_but_the_launching_thread_may_end() {
    for setup in levels() {
        let start = move || Session::start(setup.sandbox(&json!({ "subprocess": true })));
        let mut session = std::thread::spawn(start).join().unwrap();
        session.allows(&["daemon"]);
        drop(session.server);
        assert!(is_hung_up(session.stdout.get_ref()));
    }
}

/// Runs in the actor: launches a server with a daemon, and gives the server's process id.
pub(crate) fn act_as_guard(level: &str) -> String {
    let setup = Setup(Level::from_name(level).unwrap(), u32::MAX);
    let mut session = Session::start(setup.sandbox(&json!({ "subprocess": true })));
    session.allows(&["daemon"]);
    Box::leak(Box::new(session)).server.id().to_string()
}

#[test]
fn the_tree_dies_with_a_guard_that_is_killed() {
    for setup in levels() {
        let mut guard = std::process::Command::new(std::env::current_exe().unwrap());
        let mut guard =
            guard.arg("--actor").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        writeln!(guard.stdin.as_ref().unwrap(), "{}", json!(["guard", setup.0.as_str()])).unwrap();
        let answer = BufReader::new(guard.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let output = format!("/proc/{}/fd/1", answer.strip_prefix("ok ").unwrap());
        let output = std::fs::File::open(output).unwrap();
        guard.kill().and_then(|()| guard.wait()).unwrap();
        assert!(is_hung_up(&output), "{setup:?}");
    }
}

/// Root runs the suite a second time as `nobody`. Anyone else has just run it unprivileged.
#[test]
fn everything_holds_for_an_unprivileged_user() {
    if unsafe { libc::geteuid() } != 0 {
        // The test runner would swallow `eprintln!`.
        let note = b"skipped: only root can run the sandbox's tests again as another user\n";
        return std::io::Write::write_all(&mut std::io::stderr(), note).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("tests");
    // By another process, so that no fork of this one holds the copy open for writing.
    let exe = std::env::current_exe().unwrap();
    assert!(std::process::Command::new("cp").args([&exe, &copy]).status().unwrap().success());
    std::os::unix::fs::chown(folder.path(), Some(65_534), None).unwrap();
    let mut suite = std::process::Command::new(copy);
    suite.uid(65_534).gid(65_534).current_dir(folder.path()).env("HOME", folder.path());
    let output = suite.env("PATH", "/usr/bin:/bin").env_remove("TMPDIR").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}
