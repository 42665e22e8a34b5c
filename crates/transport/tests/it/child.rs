use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use toolbound_transport::{Child, End, Incoming, Link};

use crate::{next_text, soon};

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

fn start(script: &str) -> (Link, Child) {
    Child::spawn(shell(script), 1 << 20, |_| {}).unwrap()
}

#[cfg(target_os = "linux")]
async fn gone(pid: &str) {
    let path = format!("/proc/{pid}/stat");
    soon(async {
        while std::fs::read_to_string(&path).is_ok_and(|stat| !stat.contains(") Z ")) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

#[tokio::test]
async fn the_environment_is_inherited_with_overrides_and_a_directory() {
    let mut command = shell(r#"echo "$PATH"; echo "$EXTRA"; pwd"#);
    command.env("EXTRA", "yes").current_dir("/");
    let (mut link, _child) = Child::spawn(command, 1 << 20, |_| {}).unwrap();
    assert_eq!(next_text(&mut link).await, std::env::var("PATH").unwrap());
    assert_eq!(next_text(&mut link).await, "yes");
    assert_eq!(next_text(&mut link).await, "/");
}

#[tokio::test]
async fn stderr_arrives_by_line_and_bounded_before_the_exit_is_reported() {
    let (lines, seen) = mpsc::channel();
    let script = "echo one >&2; head -c 100000 /dev/zero >&2; printf '\\nlast' >&2; exit 3";
    let on_line = move |line: &[u8]| lines.send(line.to_vec()).unwrap();
    let (_link, child) = Child::spawn(shell(script), 100, on_line).unwrap();
    assert_eq!(soon(child.exited()).await.unwrap().code(), Some(3));
    let seen: Vec<_> = seen.try_iter().collect();
    assert_eq!((seen[0].as_slice(), seen[2].as_slice()), (&b"one"[..], &b"last"[..]));
    assert!(seen[1].len() < 5000 && seen[1].ends_with(b"[cut from 100000 bytes]"));
}

#[tokio::test]
async fn stopping_escalates_only_as_far_as_needed() {
    let stopped = async |script| {
        let (mut link, child) = start(script);
        next_text(&mut link).await;
        soon(child.stop()).await.unwrap()
    };
    let (polite, deaf, stubborn) = tokio::join!(
        stopped("echo up; exec cat"),
        stopped("echo up; exec sleep 100"),
        stopped("trap '' TERM; echo up; exec sleep 100"),
    );
    assert_eq!((polite.code(), deaf.signal(), stubborn.signal()), (Some(0), Some(15), Some(9)));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn stopping_ends_descendants_even_in_another_session() {
    let (mut link, child) =
        start("sleep 100 & echo $!; setsid sh -c 'echo $$; exec sleep 100' & cat");
    let pids = [next_text(&mut link).await, next_text(&mut link).await];
    soon(child.stop()).await;
    for pid in pids {
        gone(&pid).await;
    }
}

#[tokio::test]
async fn the_link_ends_when_the_server_dies_though_its_child_holds_stdout() {
    let (mut link, _child) = start("sleep 100 & exit 1");
    assert_eq!(soon(link.rx.recv()).await, Incoming::End(End::Closed));
}

#[tokio::test]
async fn a_missing_program_is_named() {
    let error = Child::spawn(Command::new("/no/such/server"), 100, |_| {}).unwrap_err();
    assert_eq!(error.code(), "transport.command-not-found");
    assert!(error.to_string().contains("/no/such/server"));
}

/// Runs itself a second time, as a guard on real stdio that is then killed outright.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_killed_guard_takes_the_whole_group_with_it() {
    if std::env::var_os("BE_THE_GUARD").is_some() {
        let mut host = Link::stdio(100).unwrap();
        let (mut server, _child) = start("trap '' TERM IO; sleep 100 & echo $!; wait");
        host.tx.send(format!("pid={}", next_text(&mut server).await).into_bytes()).unwrap();
        host.rx.recv().await;
        return;
    }
    let mut guard = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "child::a_killed_guard_takes_the_whole_group_with_it"])
        .env("BE_THE_GUARD", "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(guard.stdout.take().unwrap()).lines();
    let pid = lines.find_map(|line| Some(line.unwrap().split_once("pid=")?.1.to_owned())).unwrap();
    guard.kill().unwrap();
    guard.wait().unwrap();
    gone(&pid).await;
}
