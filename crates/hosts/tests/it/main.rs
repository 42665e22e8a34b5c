//! Tests through the public API.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::indexing_slicing,
    reason = "test helpers"
)]

mod discovery;
mod hosts;
mod lookup;
mod properties;
mod quirks;
mod undo;

use std::path::Path;

use toolbound_hosts::{Error, GuardCommand, HostFile, Names, Places, Reason, Record, WrapPlan};

const CURSOR: &str = ".cursor/mcp.json";
const CODEX: &str = ".codex/config.toml";
const GOOSE: &str = "goose/config.yaml";

fn places() -> Places {
    Places::new("/home/me", "/home/me/.config", "/srv/project")
}

fn file(path: &str) -> HostFile {
    places().recognise(Path::new(path), b"").unwrap()
}

fn guard() -> GuardCommand {
    GuardCommand::new(Path::new("/bin/toolbound"), None).unwrap()
}

fn try_wrap(file: &HostFile, bytes: &[u8]) -> Result<WrapPlan, Error> {
    file.plan_wrap(bytes, &guard(), &mut Names::default(), &Record::default(), |_| true)
}

fn text(bytes: &[u8]) -> &str {
    std::str::from_utf8(bytes).unwrap()
}

/// Wraps every entry, and checks what must hold of any wrap. `SECRET` marks a credential.
fn round_trip(path: &str, original: &str) -> WrapPlan {
    let file = file(path);
    let plan = try_wrap(&file, original.as_bytes()).expect(original);
    assert_eq!(plan.left, [], "{original}");
    let entries = file.inspect(&plan.bytes).unwrap();
    assert!(!entries.is_empty() && entries.iter().all(|entry| entry.is_guarded()), "{original}");

    let stored = plan.record.to_json().into_bytes();
    let outside = format!("{plan:?} {entries:?} {}", text(&stored));
    assert!(!outside.contains("SECRET"), "{outside}");
    assert_eq!(text(&plan.bytes).matches("SECRET").count(), original.matches("SECRET").count());

    let record = Record::parse(&stored).unwrap();
    let again = file.plan_wrap(&plan.bytes, &guard(), &mut Names::default(), &record, |_| true);
    let again = again.unwrap();
    assert_eq!((&again.bytes, again.servers.len(), &again.record), (&plan.bytes, 0, &record));

    let undone = file.plan_unwrap(&plan.bytes, &record, |_| true).unwrap();
    assert_eq!(text(&undone.bytes), original);
    assert!(undone.record.is_empty());
    plan
}

#[track_caller]
fn wraps_to(path: &str, original: &str, expected: &str) -> WrapPlan {
    let plan = round_trip(path, original);
    assert_eq!(text(&plan.bytes), expected);
    plan
}

#[track_caller]
fn is_left(path: &str, original: &str, reason: Reason) {
    let plan = try_wrap(&file(path), original.as_bytes()).unwrap();
    assert_eq!(text(&plan.bytes), original);
    assert!(!plan.left.is_empty());
    assert!(plan.left.iter().all(|left| left.reason == reason), "{original}: {:?}", plan.left);
}

/// A file with the one entry `a` under `mcpServers`.
fn one(body: &str) -> String {
    format!(r#"{{"mcpServers": {{"a": {{{body}}}}}}}"#)
}
