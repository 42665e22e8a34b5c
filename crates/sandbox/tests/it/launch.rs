use serde_json::json;
use toolbound_sandbox::{Command, Dimension, Error, Level, Sandbox};

use crate::harness::{Session, Setup, Tree, actor, levels};

#[test]
fn the_probe_says_what_a_launch_enforces() {
    for Setup(level, _) in levels() {
        for abi in [1, u32::MAX] {
            let sandbox = Setup(level, abi).sandbox(&json!({}));
            let support = sandbox.probe();
            assert_eq!(support.level(), level);
            assert!((1..=abi).contains(&support.landlock_abi()));
            assert_eq!(Session::start(sandbox).server.support(), &support);
        }
    }
}

#[test]
fn what_cannot_be_enforced_stops_the_launch_unless_accepted_by_name() {
    let tree = Tree::new();
    let without_landlock = levels().into_iter().map(|Setup(level, _)| Setup(level, 0));
    for setup in without_landlock.chain([Setup(Level::Unconfined, u32::MAX)]) {
        let mut sandbox = setup.sandbox(&json!({}));
        let mut gaps = match setup.0 {
            Level::Namespaces => &[Dimension::Filesystem][..],
            _ => Dimension::ALL,
        };
        let all = gaps;
        while let [first, rest @ ..] = gaps {
            let error = sandbox.launch(&actor()).unwrap_err();
            assert!(
                matches!(&error, Error::Unenforceable { dimensions, .. } if dimensions == gaps)
            );
            assert!(error.to_string().contains(first.as_str()));
            sandbox = sandbox.accept_unenforced(Dimension::from_name(first.as_str()).unwrap());
            gaps = rest;
        }
        let mut server = Session::of(sandbox, &actor().env("HIDDEN", "1"));
        assert_eq!(server.server.support().unenforceable(), all);
        assert_eq!(server.ask(&["read", &tree.at("outside/file")]), "ok outside");
        assert_eq!(server.ask(&["env", "HIDDEN"]), "ok unset");
        assert!(!server.server.stop(std::time::Duration::from_secs(30)).unwrap().success());
    }
    let unwatched =
        Dimension::ALL.iter().copied().fold(Sandbox::default(), Sandbox::accept_unenforced);
    assert!(unwatched.max_level(Level::Unconfined).danger_observe_only().launch(&actor()).is_err());
}

#[test]
fn a_command_that_cannot_start_says_why() {
    for setup in levels() {
        let tree = Tree::new();
        let error = |command: Command| setup.sandbox(&json!({})).launch(&command).unwrap_err();
        assert_eq!(
            error(Command::new("no-such-\x1b")).to_string(),
            r#"cannot find an executable "no-such-\u{1b}""#
        );
        let orphan = tree.script("orphan", "#!/no/such/interpreter\n");
        assert!(error(Command::new(orphan)).to_string().contains("/no/such/interpreter"));
        let garbage = tree.script("garbage", "\0\0\0");
        assert!(error(Command::new(garbage)).to_string().starts_with("cannot execute"));
        assert!(error(actor().cwd(tree.at("missing"))).to_string().contains("working directory"));
        assert_eq!(error(actor().args(["a\0b"])).code(), "sandbox.os");
    }
}

#[test]
fn a_script_gets_its_interpreter_and_not_its_neighbours() {
    for setup in levels() {
        for shebang in ["#!/bin/sh", "#!/usr/bin/env sh", "#!/usr/bin/env -S sh -u"] {
            let tree = Tree::new();
            let script =
                tree.script("outside/run", &format!("{shebang}\nread x < \"$1\"; echo \"<$x>\""));
            let secret = tree.at("outside/file");
            let mut session =
                Session::of(setup.sandbox(&json!({})), &Command::new(script).args([&secret]));
            assert!(["<>", ""].contains(&session.line().as_str()));
            assert_eq!(session.violations(), [format!("read {secret:?}")]);
        }
    }
}

/// Makes system calls fail with `EPERM` on this thread, and in whatever it starts.
fn forbid(calls: &[libc::c_long]) {
    let step = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = vec![step(libc::BPF_LD | libc::BPF_ABS, 0, 0)];
    for call in calls {
        filter.push(step(libc::BPF_JMP | libc::BPF_JEQ, *call as u32, 1));
        filter.push(step(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0));
    }
    filter.push(step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, 2, &raw const program), 0);
    }
}

#[test]
fn a_restricted_machine_lowers_the_level_by_itself_and_says_why() {
    let address = format!("127.0.0.2:{}", crate::network::greeter("127.0.0.2"));
    let on_own_thread = move || {
        // As in a container: the namespace set-up fails, and descriptors cannot be taken.
        forbid(&[libc::SYS_mount, libc::SYS_pidfd_getfd]);
        let block = json!({ "network": [address, "api.example.test"] });
        let sandbox = Setup(Level::Namespaces, u32::MAX).sandbox(&block);
        let sandbox = crate::network::with_resolver(sandbox).0;
        let mut server = Session::start(sandbox.clone());
        assert_eq!(server.server.support(), &sandbox.probe());
        assert_eq!(server.server.support().level(), Level::Fallback);
        assert!(server.server.support().notes()[0].starts_with("namespaces are not available"));
        let by_name = address.replace("127.0.0.2", "api.example.test");
        assert_eq!(server.allows(&["tcp", &by_name]), "hello");
        server.refuses(&["lookup", "evil.test"], &["look up evil.test"]);

        forbid(&[libc::SYS_seccomp]);
        assert_eq!(sandbox.probe().level(), Level::Unconfined);
        assert_eq!(sandbox.launch(&actor()).unwrap_err().code(), "sandbox.unenforceable");
    };
    std::thread::spawn(on_own_thread).join().unwrap();
}

#[test]
fn a_limit_on_namespaces_is_named() {
    const LIMIT: &str = "/proc/sys/user/max_user_namespaces";
    let all = Dimension::ALL.iter().copied().fold(Sandbox::default(), Sandbox::accept_unenforced);
    let mut guard = Session::start(all.max_level(Level::Unconfined));
    if std::fs::read_to_string(LIMIT).unwrap().trim() != "0" {
        assert_eq!(levels()[0].0, Level::Namespaces, "this test needs user and mount namespaces");
        // Each user namespace has a limit of its own, so the machine's stays as it is.
        guard.allows(&["unshare", &libc::CLONE_NEWUSER.to_string()]);
        guard.allows(&["write", LIMIT, "0"]);
    }
    let notes = guard.allows(&["notes"]);
    assert!(notes.contains("user.max_user_namespaces") && !notes.contains("No space"), "{notes}");
}

#[test]
fn a_shebang_cannot_pick_a_file_to_grant() {
    let tree = Tree::new();
    let secret = tree.put("outside/secret", "echo leaked");
    let script = tree.script("writable/run", &format!("#!/bin/sh {secret}\n"));
    let mut session = Session::of(levels()[0].sandbox(&tree.block()), &Command::new(script));
    assert_eq!(
        (session.line(), session.violations()),
        ("".into(), vec![format!("read {secret:?}")])
    );
}
