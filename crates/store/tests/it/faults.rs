//! Sixteen processes at once, SIGKILL at any moment, and writes that run out of room.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use tempfile::tempdir;
use toolbound_store::audit::{Line, Log, Rotation};
use toolbound_store::file;
use toolbound_store::shared::Spend;

use crate::worker::{self, Worker, counter_file, shared};
use crate::{at, lines, names, record};

/// Runs a job over and over, killing it at a different point each time.
fn kills(job: &str, target: &Path) -> impl Iterator<Item = Vec<String>> {
    let mut rng = fastrand::Rng::with_seed(5);
    (0..25).map(move |_| {
        let delay = Duration::from_micros(rng.u64(0..6000));
        Worker::start(worker::command(job, target, u64::MAX)).kill_after(delay)
    })
}

/// Runs a job that may write no more than 100 KiB to a file, until it fails. As on a full disk,
/// one write is cut short and the next is refused. `interop` fills a real one.
fn out_of_room(job: &str, target: &Path) -> (Vec<String>, String) {
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"trap "" XFSZ; ulimit -f 200; exec "$@""#, "sh"]);
    let mut done =
        Worker::start(worker::within(shell, &worker::command(job, target, 1000))).finish();
    let last = done.pop().unwrap();
    (done, last)
}

/// The ids of a log's whole records, and how many lines are damaged.
pub(crate) fn logged(log: &Path) -> (Vec<String>, usize) {
    let all = lines(log);
    let ids = Vec::from_iter(all.iter().filter_map(|line| match line {
        Line::Record(json) => Some(serde_json::from_str::<(String, String)>(json).unwrap().0),
        Line::Damaged => None,
    }));
    let damaged = all.len() - ids.len();
    (ids, damaged)
}

pub(crate) fn revoked(target: &str) -> BTreeSet<String> {
    shared(target).revocations().unwrap().iter().map(|found| found.id().to_owned()).collect()
}

pub(crate) fn race_on_shared_state(target: &str) {
    let mut fresh: Vec<u64> =
        Worker::race("spend", target, 20).concat().iter().map(|id| id.parse().unwrap()).collect();
    fresh.sort_unstable();
    assert_eq!(fresh, Vec::from_iter(0..20));

    let reported = BTreeSet::from_iter(Worker::race("revoke", target, 3).concat());
    assert_eq!((reported.len(), &reported), (48, &revoked(target)));
    let level = |id: &String| id.split_once('-').unwrap().0.parse::<u32>().unwrap() % 200;
    let label = shared(target).flows().unwrap().remove(0);
    assert_eq!(Some(label.level().into()), reported.iter().map(level).max());
}

#[test]
fn sixteen_editors_lose_no_update() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("lock");
    Worker::race("count", &path, 6);
    assert!(fs::read_to_string(&path).unwrap() == counter_file(96));
    assert_eq!(names(folder.path()), ["lock"]);
}

#[test]
fn one_of_sixteen_makes_the_key() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("key");
    let mut reports = Worker::race("key", &path, 1).concat();
    reports.retain(|report| !report.starts_with("error store.already-exists"));
    assert_eq!(reports.len(), 1, "{reports:?}");
    assert!(fs::read_to_string(&path).unwrap() == counter_file(reports[0].parse().unwrap()));
    assert_eq!(names(folder.path()), ["key"]);
}

#[test]
fn sixteen_loggers_rotate_without_losing_or_mixing_a_record() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("log");
    let reports = Worker::race("log", &path, 150);
    let (ids, damaged) = logged(&path);
    assert_eq!((ids.len(), damaged), (16 * 150, 0));
    for reported in reports {
        let process = reported[0].trim_end_matches('0');
        assert!(ids.iter().filter(|id| id.starts_with(process)).eq(&reported));
    }
    assert!(names(folder.path()).len() > 5);
}

#[test]
fn sixteen_guards_create_and_share_one_database() {
    let folder = tempdir().unwrap();
    race_on_shared_state(folder.path().join("state/db").to_str().unwrap());
}

#[test]
fn a_killed_editor_leaves_a_whole_file_and_no_lock() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("lock");
    let mut drafts_left = 0;
    for reports in kills("count", &path) {
        let done: u64 = reports.last().unwrap().parse().unwrap();
        let found = fs::read_to_string(&path).unwrap();
        assert!(found == counter_file(done) || found == counter_file(done + 1));
        drafts_left += names(folder.path()).len() - 1;
    }
    assert!(drafts_left > 0, "no kill fell inside a write");
    file::replace(&path, "after").unwrap();
    assert_eq!(names(folder.path()), ["lock"]);
}

#[test]
fn a_killed_logger_loses_no_record_that_it_finished() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("log");
    let reported = BTreeSet::from_iter(kills("log", &path).flatten());
    assert!(reported.is_subset(&logged(&path).0.into_iter().collect()));
}

#[test]
fn a_killed_guard_takes_back_no_spend_and_no_revocation() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("db");
    let state = || shared(path.to_str().unwrap());
    for id in kills("spend", &path).flatten() {
        assert_eq!(state().spend(&id, at(0)..at(9), at(1)).unwrap(), Spend::Replayed);
    }
    let reported = BTreeSet::from_iter(kills("revoke", &path).flatten());
    assert!(reported.is_subset(&revoked(path.to_str().unwrap())));
}

#[test]
fn a_file_that_does_not_fit_leaves_the_old_one() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("lock");
    fs::write(&path, "7\n").unwrap();
    for (job, target) in [("count", &path), ("key", &folder.path().join("key"))] {
        let (done, error) = out_of_room(job, target);
        assert!(done.is_empty() && error.starts_with("error store.write"), "{error}");
    }
    assert_eq!(fs::read_to_string(&path).unwrap(), "7\n");
    assert_eq!(names(folder.path()), ["lock"]);
}

#[test]
fn a_log_that_runs_out_of_room_says_so_and_recovers() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("log");
    let (done, error) = out_of_room("log", &path);
    assert!(error.starts_with("error store.write"), "{error}");
    assert_eq!(logged(&path).0, done);
    Log::open(&path, Rotation::default()).unwrap().append(b"{}").unwrap();
    assert_eq!(lines(&path)[done.len()..], [Line::Damaged, record("{}")]);
}

#[test]
fn a_database_that_runs_out_of_room_says_so_and_keeps_the_rest() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("db");
    let (done, error) = out_of_room("revoke", &path);
    assert!(!done.is_empty() && error.starts_with("error store.unavailable"), "{error}");
    assert_eq!(revoked(path.to_str().unwrap()), BTreeSet::from_iter(done));
}
