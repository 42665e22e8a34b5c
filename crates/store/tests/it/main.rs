//! Tests of the store, on real files, processes and servers.
#![cfg(all(unix, feature = "redis-tls", feature = "sqlite"))]
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test's helpers fail as the test would")]

mod audit;
mod contract;
mod faults;
mod files;
mod folder;
mod interop;
mod redis;
mod sqlite;
mod worker;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use toolbound_store::audit::{Line, Reader};

fn mode(path: impl AsRef<Path>) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o7777
}

fn names(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

fn drain(reader: &mut Reader) -> Vec<Line> {
    std::iter::from_fn(|| reader.next_line().unwrap()).collect()
}

fn lines(log: impl AsRef<Path>) -> Vec<Line> {
    drain(&mut Reader::open(log).unwrap())
}

fn record(json: &str) -> Line {
    Line::Record(json.into())
}

/// A moment on a made-up clock.
fn at(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000 + seconds)
}
