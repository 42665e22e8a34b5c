use std::fs;
use std::path::Path;
use std::time::Duration;

use rusqlite::Connection;
use tempfile::tempdir;
use toolbound_store::shared::RevocationKind::Key;
use toolbound_store::shared::{DEFAULT_TIMEOUT, Quarantine, Query, Revocation, SharedState, Spend};

use crate::{at, contract, mode, names};

fn open(path: &Path) -> SharedState {
    SharedState::sqlite(path, DEFAULT_TIMEOUT)
}

fn revoked(state: &SharedState, key: &str) -> Result<bool, &'static str> {
    let answer = state.check(&Query::new().revoked(Key, key), at(0));
    answer.map(|answer| !answer.revoked().is_empty()).map_err(|error| error.code())
}

fn revoke(path: &Path, key: &str) {
    open(path).revoke(&Revocation::new(Key, key, "", at(0))).unwrap();
}

#[test]
fn keeps_the_contract() {
    for check in contract::CHECKS {
        let folder = tempdir().unwrap();
        let path = folder.path().join("db");
        check(&open(&path), &open(&path));
    }
}

#[test]
fn nothing_is_created_until_a_write_which_a_running_guard_then_sees() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("state/db");
    let guard = open(&path);
    guard.connect(at(0)).unwrap();
    assert_eq!(revoked(&guard, "k"), Ok(false));
    assert!(guard.quarantines().unwrap().is_empty() && !guard.clear_flow("chat").unwrap());
    assert!(!guard.exists() && names(folder.path()).is_empty());

    revoke(&path, "k");
    assert!(guard.exists());
    assert_eq!(revoked(&guard, "k"), Ok(true));
    assert_eq!(names(folder.path().join("state")), ["db", "db-shm", "db-wal"]);
    for name in ["db", "db-shm", "db-wal"] {
        assert_eq!(mode(path.with_file_name(name)), 0o600);
    }
}

#[test]
fn the_tally_changes_with_each_quarantine_of_any_process() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("db");
    let (reader, writer) = (open(&path), open(&path));
    for tool in [Some("a"), Some("a"), None] {
        let tally = reader.quarantine_tally().unwrap();
        writer.release("fs", None).unwrap();
        assert!(tally.is_unchanged());
        writer.quarantine(&Quarantine::new("fs", tool, "", at(0))).unwrap();
        assert!(!tally.is_unchanged());
    }

    // A quarantine that other guards would not notice at once is not reported as recorded.
    fs::remove_file(folder.path().join("db.tally")).unwrap();
    fs::create_dir(folder.path().join("db.tally")).unwrap();
    assert!(writer.quarantine(&Quarantine::new("fs", Some("b"), "", at(0))).is_err());
}

#[test]
fn a_running_guard_follows_a_state_that_was_removed_and_made_again() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("state/db");
    let guard = open(&path);
    assert_eq!(guard.spend("n", at(0)..at(9), at(1)).unwrap(), Spend::Fresh);
    fs::remove_dir_all(folder.path().join("state")).unwrap();
    revoke(&path, "k");
    assert_eq!(revoked(&guard, "k"), Ok(true));
}

#[test]
fn a_newer_format_is_refused_even_by_a_running_guard() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("db");
    revoke(&path, "k");
    let guard = open(&path);
    assert_eq!(revoked(&guard, "k"), Ok(true));
    Connection::open(&path).unwrap().pragma_update(None, "user_version", 2).unwrap();
    assert_eq!(revoked(&guard, "k"), Err("store.newer-format"));
    assert_eq!(revoked(&open(&path), "k"), Err("store.newer-format"));
}

#[test]
fn a_damaged_or_foreign_file_is_an_error_and_is_left_alone() {
    let folder = tempdir().unwrap();
    let [garbage, foreign, cut] = ["garbage", "foreign", "cut"].map(|n| folder.path().join(n));
    fs::write(&garbage, "not a database ".repeat(100)).unwrap();
    Connection::open(&foreign).unwrap().execute("CREATE TABLE notes (text)", []).unwrap();
    revoke(&cut, "k");
    fs::File::options().write(true).open(&cut).unwrap().set_len(5000).unwrap();
    for path in [garbage, foreign, cut] {
        let before = fs::read(&path).unwrap();
        assert_eq!(revoked(&open(&path), "k"), Err("store.unavailable"));
        assert!(open(&path).spend("n", at(0)..at(9), at(1)).is_err());
        assert_eq!(fs::read(&path).unwrap(), before);
    }
}

#[test]
fn a_stalled_writer_delays_no_read_and_hangs_no_write() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("db");
    revoke(&path, "k");
    let stalled = Connection::open(&path).unwrap();
    stalled.execute_batch("BEGIN IMMEDIATE").unwrap();
    let guard = SharedState::sqlite(&path, Duration::from_millis(20));
    assert_eq!(revoked(&guard, "k"), Ok(true));
    assert_eq!(guard.spend("n", at(0)..at(9), at(1)).unwrap_err().code(), "store.unavailable");
    drop(stalled);
    assert_eq!(guard.spend("n", at(0)..at(9), at(1)).unwrap(), Spend::Fresh);
}
