//! `wrap` after the home folder, or the guard's program, has moved.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;
use toolbound_store::{Shelf, StateFolder};

use super::{CURSOR, connect, cursor, edit, entries, entry, launch, list, wrapped};
use crate::support::{BINARY, Home, Ran, finish};

/// Runs with the folder `name` as the home, and the config and state in their usual places.
fn run_in(home: &Home, name: &str, args: &[&str]) -> Ran {
    let mut command = home.command(args);
    command
        .env_remove("TOOLBOUND_CONFIG")
        .env_remove("TOOLBOUND_STATE")
        .env_remove("TOOLBOUND_GUARD");
    let path = format!("{}:/usr/bin:/bin", home.path(name).join("bin").display());
    command.env("HOME", home.path(name)).env("PATH", path);
    finish(command, b"")
}

#[test]
fn wrap_mends_a_home_that_has_moved_and_loses_nothing() {
    for leaves_a_link in [false, true] {
        let home = cursor();
        fs::remove_file(home.path(CURSOR)).unwrap();
        let [old, new] = ["old", "new"].map(|name| format!("{name}/{CURSOR}"));
        let remote = json!({ "url": "http://127.0.0.1:1/mcp", "headers": { "K": "v" } });
        list(&home, &old, &json!({ "r": remote, "s": entry(&home) }));
        let original = home.read(&old);
        fs::create_dir(home.path("old/bin")).unwrap();
        symlink(BINARY, home.path("old/bin/toolbound")).unwrap();
        run_in(&home, "old", &["wrap", "--yes"]).exits(0);
        run_in(&home, "old", &["approve", "s", "--yes"]).exits(0);
        let state = |name| StateFolder::at(home.path(name).join(".local/state/toolbound"));
        let scope =
            |name| format!("{}/.config/toolbound/toolbound.toml", home.path(name).display());
        state("old").save(Shelf::Baselines, &scope("old"), "signed", b"seen").unwrap();

        fs::rename(home.path("old"), home.path("new")).unwrap();
        if leaves_a_link {
            symlink("new", home.path("old")).unwrap();
        } else {
            let report = run_in(&home, "new", &["doctor"]).exits(1).stdout;
            assert!(report.contains("toolbound wrap") && !report.contains("unwrap"), "{report}");
        }
        let before = home.read(&new);
        assert!(run_in(&home, "new", &["wrap"]).exits(1).stdout.contains("its guard has moved"));
        assert_eq!(home.read(&new), before);
        assert!(run_in(&home, "new", &["wrap", "-y"]).exits(0).stdout.contains("Mended 2 servers"));
        let [from, to] = ["old", "new"].map(|name| format!("{}/", home.path(name).display()));
        assert_eq!(home.read(&new), before.replace(&from, &to));

        assert!(run_in(&home, "new", &["wrap"]).exits(0).stdout.contains("Nothing to wrap"));
        run_in(&home, "new", &["doctor"]).exits(0);
        assert_eq!(connect(launch(&home, &entries(&home, &new)["s"])).tools(), ["read", "wipe"]);
        let kept = state("new").load(Shelf::Baselines, &scope("new"), "signed").unwrap();
        assert_eq!(kept.as_deref(), Some(&b"seen"[..]));
        run_in(&home, "new", &["unwrap", "--yes"]).exits(0);
        assert_eq!(home.read(&new), original);
    }
}

#[test]
fn a_guard_that_is_gone_is_replaced_but_another_config_or_state_is_not() {
    let home = wrapped();
    let good = home.read(CURSOR);
    edit(&home, CURSOR, &format!("\"command\": \"{BINARY}"), "\"command\": \"/gone/toolbound");
    assert!(home.run(&["wrap", "--yes", "--portable"]).stdout.contains("Nothing to wrap"));
    let report = home.run(&["wrap", "--yes", "--json"]).exits(0).json();
    assert_eq!(report["files"][0]["mended"], json!([["mcpServers", "s"]]));
    assert_eq!(home.read(CURSOR), good);

    home.write("other/toolbound.toml", "");
    for (from, to) in [
        ("/toolbound.toml", "/other/toolbound.toml"),
        ("/toolbound.toml", "/unmounted/policy.toml"),
        ("/state\"", "/not-made-yet\""),
    ] {
        home.write(CURSOR, good.replace(from, to));
        assert!(home.run(&["wrap", "--yes"]).exits(0).stdout.contains("Nothing to wrap"), "{to}");
    }
}
