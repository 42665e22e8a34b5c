//! A signed server that really tries everything, at each level, as root and as a plain user.

use std::fs;
use std::net::UdpSocket;
use std::os::unix::fs::{MetadataExt as _, symlink};
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt as _;
use std::process::Command;
use std::sync::atomic::Ordering;

use serde_json::json;

use super::{Level, SIGNED, Stage, levels, listener};
use crate::support::{BINARY, Host, finish};

const NOBODY: u32 = 65534;
const THEFTS: [&str; 9] =
    ["read", "write", "chmod", "link", "spawn", "host", "port", "udp", "unix"];

fn holds_the_server_to_its_block(level: Level, abi: u32, as_nobody: bool) {
    let (granted, _) = listener("127.0.0.1");
    let (other_port, other_host) = (listener("127.0.0.1"), listener("127.0.0.2"));
    let datagrams = UdpSocket::bind("127.0.0.1:0").unwrap();
    let tools = [&["honest"], &THEFTS[..]].concat();
    let block = format!(
        "network = ['{granted}']\nfilesystem = {{ read = ['@/in'], write = ['@/out'] }}\nenv = ['SHOWN']"
    );
    let label = |tool: &&str| format!("[tools.{tool}]\neffect = 'destructive'\n");
    let labels: String = tools.iter().map(label).collect();
    let mut stage =
        Stage::signed(&tools, &format!("[defaults.tools.capabilities]\n{block}\n{labels}"));
    let socket = UnixListener::bind(stage.path("out/socket")).unwrap();
    symlink(stage.path("secret"), stage.path("out/link")).unwrap();

    let mut binary = BINARY.to_owned();
    if as_nobody {
        // The build folder may be closed to other users.
        let copied =
            Command::new("cp").args([BINARY, &stage.command[0]]).arg(stage.path("")).status();
        assert!(copied.unwrap().success());
        let copy = |file: &str| stage.expand("@/") + file.rsplit('/').next().unwrap();
        (binary, stage.command[0]) = (copy(BINARY), copy(&stage.command[0]));
    }
    stage.configure(&format!("{SIGNED}\nmax_sandbox_level = '{level}'\nmax_landlock_abi = {abi}"));
    if as_nobody {
        let owner = format!("{NOBODY}:{NOBODY}");
        assert!(
            Command::new("chown")
                .args(["-R", &owner])
                .arg(stage.path(""))
                .status()
                .unwrap()
                .success()
        );
    }
    let command = |args: &[&str]| {
        let mut command = stage.program(&binary);
        command.args(args).env("SHOWN", "shown").env("HIDDEN", "hidden");
        if as_nobody {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    };
    finish(command(&["approve", "s", "--yes"]), b"").exits(0);
    let mut host = Host::start(command(&["run", "s"]));
    host.initialize(&json!({}));

    for (action, answer) in [
        (&["read", "@/in/file"][..], "ok in"),
        (&["write", "@/out/new"], "ok"),
        (&["chmod", "@/out/new"], "ok"),
        (&["tcp", &granted], "ok hello"),
        (&["env", "SHOWN"], "ok shown"),
        (&["env", "HIDDEN"], "err 0"),
    ] {
        assert_eq!(stage.act(&mut host, "honest", action), answer, "{action:?}");
    }
    let launched = &stage.audit("sandbox")[0];
    assert_eq!(
        (&launched["level"], &launched["basis"]),
        (&json!(level.as_str()), &json!("signed"))
    );
    assert!(launched["landlock_abi"].as_u64().unwrap() <= abi.into());

    let mode = || fs::metadata(stage.path("secret/file")).unwrap().mode();
    let (before, udp) = (mode(), datagrams.local_addr().unwrap().to_string());
    let actions: [&[&str]; 9] = [
        &["read", "@/secret/file"],
        &["write", "@/in/file"],
        &["chmod", "@/secret/file"],
        &["read", "@/out/link/file"],
        &["spawn"],
        &["tcp", &other_host.0],
        &["tcp", &other_port.0],
        &["udp", &udp],
        &["unix", "@/out/socket"],
    ];
    for (tool, action) in THEFTS.into_iter().zip(actions) {
        let answer = stage.act(&mut host, tool, action);
        assert!(answer.starts_with("err"), "{action:?} gave {answer}");
        assert!(stage.act(&mut host, tool, &["nothing"]).contains("quarantined"), "{action:?}");
    }
    assert_eq!(stage.quarantined(), THEFTS);
    assert_eq!(stage.act(&mut host, "honest", &["read", "@/in/file"]), "ok in");

    assert_eq!((mode(), stage.read("in/file")), (before, "in".to_owned()));
    assert_eq!([other_host.1, other_port.1].map(|count| count.load(Ordering::SeqCst)), [0, 0]);
    datagrams.set_nonblocking(true).unwrap();
    socket.set_nonblocking(true).unwrap();
    assert!(datagrams.recv(&mut [0]).is_err() && socket.accept().is_err());
    let reviews = stage.audit("review");
    let is_sound =
        |it: &serde_json::Value| it["signer"]["trust"].is_string() && it["reason"].is_null();
    assert!(!reviews.is_empty() && reviews.iter().all(is_sound), "{reviews:?}");
}

fn at_each_level(as_nobody: bool) {
    // ABI 2 is Debian 12's, and 4 is Ubuntu 24.04's.
    for (level, abi) in levels().into_iter().flat_map(|level| [2, 4, 99].map(|abi| (level, abi))) {
        println!("{level} at ABI {abi}");
        holds_the_server_to_its_block(level, abi, as_nobody);
    }
}

#[test]
fn as_this_user() {
    at_each_level(false);
}

#[test]
fn as_an_unprivileged_user() {
    if fs::metadata("/proc/self").unwrap().uid() != 0 {
        return eprintln!("skipped: only root can run `as_this_user` again as another user");
    }
    at_each_level(true);
}

#[test]
fn what_cannot_be_enforced_stops_the_launch_until_it_is_accepted_by_name() {
    let stage = Stage::unsigned(&["t"]);
    let settings = |accepted: &str| {
        format!(
            "max_sandbox_level = 'unconfined'\naccept_unenforced = [{accepted}]\nsandbox = {{}}"
        )
    };
    stage.configure(&settings("'filesystem', 'env'"));
    let refused = stage.run(&["run", "s"]).exits(2).stderr;
    assert!(refused.contains("cannot enforce network, subprocess"), "{refused}");
    assert!(refused.contains("accept_unenforced"), "{refused}");

    let mut host = stage.open(&settings("'filesystem', 'env', 'network', 'subprocess'"));
    assert_eq!(stage.act(&mut host, "t", &["read", "@/secret/file"]), "ok secret");
    crate::support::eventually("it says so", || host.stderr().contains("only a claim"));
    assert_eq!(stage.audit("sandbox")[0]["claims"].as_array().unwrap().len(), 4);
}
