//! The vector runner, as an implementer would use it.
#![cfg(unix)]
#![allow(clippy::unwrap_used, reason = "a test's helpers fail as the test would")]

mod against;
mod interop;

use std::process::Command;

/// The exit status of `cargo xtask vectors`, and all that it printed.
fn vectors(args: &[&str]) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_xtask"));
    let output = command.arg("vectors").args(args).output().unwrap();
    let printed = [output.stdout, output.stderr].concat();
    (output.status.code().unwrap(), String::from_utf8(printed).unwrap())
}
