//! What earlier releases left in Redis, in `tests/formats`. See docs/compatibility.md.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use redis::{Connection, InfoDict, cmd};
use toolbound_store::shared::RevocationKind::{Delegation, Key, Tool};
use toolbound_store::shared::{FlowLabel, Quarantine, Revocation, Spend};

use super::Server;
use crate::at;

/// Each key's fields and values, or its members and scores.
type Dump = BTreeMap<String, BTreeMap<String, String>>;

const SORTED_SET: &str = "{toolbound}:spent";
const META: &str = "{toolbound}:meta";
/// Stands for the id of the server's process.
const RUN: &str = "RUN";

fn connect(server: &Server) -> (Connection, String) {
    let mut link = redis::Client::open(server.url()).unwrap().get_connection().unwrap();
    let info: InfoDict = cmd("INFO").query(&mut link).unwrap();
    (link, info.get("run_id").unwrap())
}

fn dump(server: &Server) -> Dump {
    let (mut link, run) = connect(server);
    let keys: Vec<String> = cmd("KEYS").arg("*").query(&mut link).unwrap();
    let read = |key: String| {
        let fields: BTreeMap<String, String> = match &*key {
            SORTED_SET => cmd("ZRANGE").arg(&key).arg(&["0", "-1", "WITHSCORES"]).query(&mut link),
            _ => cmd("HGETALL").arg(&key).query(&mut link),
        }
        .unwrap();
        (key, fields.into_iter().map(|(name, value)| (name, value.replace(&run, RUN))).collect())
    };
    keys.into_iter().map(read).collect()
}

fn restore(server: &Server, dump: &Dump) {
    let (mut link, run) = connect(server);
    for (key, fields) in dump {
        for (name, value) in fields {
            let value = &value.replace(RUN, &run);
            let words = if key == SORTED_SET {
                ["ZADD", key, value, name]
            } else {
                ["HSET", key, name, value]
            };
            redis::Cmd::new().arg(&words).exec(&mut link).unwrap();
        }
    }
}

fn formats() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats")
}

fn fixtures() -> Vec<Dump> {
    let read =
        |entry: fs::DirEntry| serde_json::from_slice(&fs::read(entry.path()).unwrap()).unwrap();
    let fixtures = Vec::from_iter(fs::read_dir(formats()).unwrap().map(Result::unwrap).map(read));
    assert!(!fixtures.is_empty());
    fixtures
}

fn records() -> ([Revocation; 3], [Quarantine; 2], [FlowLabel; 1]) {
    (
        [Delegation, Key, Tool].map(|kind| Revocation::new(kind, "an:id", "a test", at(0))),
        [None, Some("write")].map(|tool| Quarantine::new("fs", tool, "it tried to listen", at(1))),
        [FlowLabel::new("chat", 2, "fs", at(2))],
    )
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn the_layout_that_this_build_writes_has_a_fixture() {
    let (server, (revocations, quarantines, [label])) = (Server::start(), records());
    let state = server.first_guard();
    assert!(revocations.iter().all(|it| state.revoke(it).unwrap()));
    assert!(quarantines.iter().all(|it| state.quarantine(it).unwrap()));
    assert!(state.raise_flow(&label).unwrap());
    assert_eq!(state.spend("purged", at(0)..at(10), at(1)).unwrap(), Spend::Fresh);
    assert_eq!(state.spend("spent", at(0)..at(900), at(100)).unwrap(), Spend::Fresh);

    let mut written = dump(&server);
    let format = written.get(META).and_then(|meta| meta.get("format")).unwrap();
    let path = formats().join(format!("redis-{format}.json"));
    if std::env::var_os("TOOLBOUND_NEW_FIXTURES").is_some() && !path.exists() {
        fs::create_dir_all(formats()).unwrap();
        fs::write(&path, serde_json::to_string_pretty(&written).unwrap() + "\n").unwrap();
    }
    let mut kept: Dump = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    for dump in [&mut written, &mut kept] {
        dump.get_mut(META).unwrap().remove("epoch").unwrap();
    }
    assert_eq!(written, kept, "a changed layout needs a new format");
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn every_earlier_layout_is_read_whole() {
    for fixture in fixtures() {
        let (server, (revocations, quarantines, labels)) = (Server::start(), records());
        restore(&server, &fixture);
        let state = server.guard();
        state.connect(at(5)).unwrap();
        assert_eq!(state.revocations().unwrap(), revocations);
        assert_eq!(state.quarantines().unwrap(), quarantines);
        assert_eq!(state.flows().unwrap(), labels);
        let spend = |id, end| state.spend(id, at(0)..at(end), at(5)).unwrap();
        let spends = [spend("spent", 900), spend("purged", 10), spend("new", 900)];
        assert_eq!(spends, [Spend::Replayed, Spend::Forgotten, Spend::Fresh]);
    }
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn a_newer_layout_is_refused_and_left_as_it_is() {
    let (server, mut newer) = (Server::start(), fixtures().remove(0));
    newer.get_mut(META).unwrap().insert("format".into(), "99".into());
    restore(&server, &newer);
    let state = server.guard();
    for refused in [
        state.danger_declare_new(at(0)),
        state.clear_flow("chat").map(drop),
        state.spend("new", at(0)..at(900), at(5)).map(drop),
    ] {
        assert_eq!(refused.unwrap_err().code(), "store.newer-format");
    }
    assert_eq!(dump(&server), newer);
}
