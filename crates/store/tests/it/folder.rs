use std::ffi::OsStr;

use tempfile::tempdir;
use toolbound_store::{Shelf, StateFolder};

use crate::{mode, names, worker};

#[test]
fn no_name_escapes_the_folder_or_shares_a_file() {
    let parent = tempdir().unwrap();
    let state = StateFolder::at(parent.path().join("state"));
    let long = "x".repeat(5000);
    let hostile = ["", ".", "..", "../../up", "a/b", "a_b", "A_B", "a\\b", "\0", "\u{e9}", &long];
    let pairs = || hostile.iter().flat_map(|name| [(*name, "fs"), ("scope", *name)]);
    for (scope, server) in pairs() {
        state.save(Shelf::Listings, scope, server, format!("{scope} {server}").as_bytes()).unwrap();
    }
    for (scope, server) in pairs() {
        let loaded = state.load(Shelf::Listings, scope, server).unwrap();
        assert_eq!(loaded, Some(format!("{scope} {server}").into()));
        assert_eq!(state.load(Shelf::Baselines, scope, server).unwrap(), None);
        let path = state.document(Shelf::Listings, scope, server).canonicalize().unwrap();
        assert_eq!(path.ancestors().nth(3).unwrap(), state.path().canonicalize().unwrap());
    }
    assert_eq!(names(parent.path()), ["state"]);
}

#[test]
fn reading_creates_nothing_and_writing_is_private() {
    let parent = tempdir().unwrap();
    let state = StateFolder::at(parent.path().join("state"));
    assert_eq!(state.load(Shelf::Baselines, "config", "fs").unwrap(), None);
    assert!(!state.path().exists());

    state.save(Shelf::Baselines, "config", "fs", b"{}").unwrap();
    assert_eq!(mode(state.path()), 0o700);
    assert_eq!(mode(state.document(Shelf::Baselines, "config", "fs")), 0o600);

    assert!(state.edit(Shelf::Baselines, "config", "fs").unwrap().remove().unwrap());
    assert_eq!(state.load(Shelf::Baselines, "config", "fs").unwrap(), None);
}

#[test]
fn the_environment_says_where_the_folder_is() {
    let locate = |given: &str, xdg: &str| {
        let mut command = worker::command("locate", OsStr::new(""), 0);
        command.env("HOME", "/home/u").env("TOOLBOUND_STATE", given).env("XDG_STATE_HOME", xdg);
        worker::Worker::start(command).finish()
    };
    assert_eq!(locate("/given", "/xdg"), ["/given"]);
    assert_eq!(locate("", "/xdg"), ["/home/u/.local/state/toolbound"]);
    assert_eq!(locate("", "relative"), ["/home/u/.local/state/toolbound"]);
}
