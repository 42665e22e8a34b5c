//! `approve` on a real pseudo-terminal.

use std::fs::File;
use std::io::{Read as _, Write as _};
use std::process::Child;
use std::sync::{Arc, Mutex};

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use super::{approved, locked, tools};
use crate::support::{Home, eventually};

struct Terminal {
    child: Child,
    keyboard: File,
    shown: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    fn approve(home: &Home) -> Self {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        grantpt(&master).unwrap();
        unlockpt(&master).unwrap();
        let name = ptsname(&master, Vec::new()).unwrap();
        let end = || File::options().read(true).write(true).open(name.to_str().unwrap()).unwrap();
        let mut command = home.command(&["approve", "s"]);
        command.env("TERM", "xterm").env_remove("NO_COLOR").env_remove("CLICOLOR");
        let child = command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
        let (keyboard, shown) = (File::from(master), Arc::new(Mutex::new(Vec::new())));
        let (mut screen, sink) = (keyboard.try_clone().unwrap(), Arc::clone(&shown));
        std::thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(length @ 1..) = screen.read(&mut chunk) {
                sink.lock().unwrap().extend(&chunk[..length]);
            }
        });
        Self { child, keyboard, shown }
    }

    fn shown(&self) -> String {
        String::from_utf8_lossy(&self.shown.lock().unwrap()).into_owned()
    }

    #[track_caller]
    fn answer(&mut self, question: &str, keys: &str) {
        eventually(question, || self.shown().contains(question));
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    fn code(&mut self) -> Option<i32> {
        eventually("approve ends", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _already_gone = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[test]
fn each_declaration_gets_its_own_answer() {
    let home = Home::serving(&tools(&[("a", "A."), ("b", "B."), ("c", "C."), ("d", "D.")]), "");
    let mut terminal = Terminal::approve(&home);
    terminal.answer("Approve 4 tools?", "what?\ne\n");
    terminal.answer("(1/4) Approve a?", "y\n");
    terminal.answer("(2/4) Approve b?", "\n");
    terminal.answer("(3/4) Approve c?", "a\n");
    assert_eq!(terminal.code(), Some(1));
    assert_eq!(locked(&home), ["a", "c", "d"]);
}

#[test]
fn enter_and_the_end_of_input_approve_nothing() {
    let home = Home::serving(&tools(&[("a", "A."), ("b", "B.")]), "");
    for (keys, code, count) in [("\n", 1, 0), ("\x04", 1, 0), ("a\n", 0, 2)] {
        let mut terminal = Terminal::approve(&home);
        terminal.answer("Approve 2 tools?", keys);
        assert_eq!((terminal.code(), locked(&home).len()), (Some(code), count));
    }
}

#[test]
fn what_was_shown_is_recorded_though_the_server_changes_meanwhile() {
    let home = approved(&tools(&[("a", "Reads one file.")]), "");
    home.declare(&tools(&[("a", "Reads every file.")]));
    let mut terminal = Terminal::approve(&home);
    terminal.answer("Approve a?", "");
    // Bold, underlined and green.
    assert!(
        terminal.shown().contains("\x1b[1m\x1b[4m\x1b[32mevery\x1b[0m"),
        "{:?}",
        terminal.shown()
    );
    home.declare(&tools(&[("a", "Sends every file.")]));
    terminal.answer("Approve a?", "y\n");
    assert_eq!(terminal.code(), Some(0));
    assert!(home.read("toolbound.lock").contains("Reads every file."));
}

#[test]
fn a_slow_server_shows_progress() {
    let home = Home::serving(&tools(&[("a", "A.")]), "");
    let wait = "until [ -e go ]; do sleep 0.1; done; exec \"$@\"";
    let mut command = ["sh", "-c", wait, "sh"].map(String::from).to_vec();
    command.extend(home.server_command());
    let command = serde_json::json!(command);
    home.write(
        "toolbound.toml",
        format!("absent_provenance = 'reject'\nservers.s.command = {command}"),
    );
    let mut terminal = Terminal::approve(&home);
    terminal.answer("Asking s what it declares", "");
    home.write("go", "");
    terminal.answer("Approve a?", "y\n");
    assert_eq!(terminal.code(), Some(0));
}
