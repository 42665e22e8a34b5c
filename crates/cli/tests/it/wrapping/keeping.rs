//! Which program `wrap` gives to hosts, and what upgrades do to it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::{CURSOR, add_to_config, connect, cursor, entries, launch};
use crate::support::{BINARY, Home, Ran, Terminal, finish};

const KEPT: &str = ".local/share/toolbound/bin/toolbound";
const VERSION: &str = ".local/share/toolbound/bin/version";

/// Bytes after its end make another build of a program. A child writes it, so that no other test's
/// child inherits it open.
fn install(home: &Home, place: &str, tail: &str) -> PathBuf {
    let path = home.path(place).join("toolbound");
    let mut shell = home.program("sh");
    let script = r#"mkdir -p "$1" && rm -f "$2" && cp "$0" "$2" && printf %s "$3" >>"$2""#;
    shell.args(["-c", script, BINARY, place]).arg(&path).arg(tail);
    finish(shell, b"").exits(0);
    path
}

fn run(home: &Home, program: &Path, args: &[&str]) -> Ran {
    let mut command = home.program(program);
    command.args(args).env_remove("TOOLBOUND_GUARD");
    finish(command, b"")
}

fn guard(home: &Home) -> PathBuf {
    entries(home, CURSOR)["s"]["command"].as_str().unwrap().into()
}

fn warnings(home: &Home, program: &Path) -> Vec<String> {
    let report = run(home, program, &["doctor", "--json"]).json();
    let findings = report["findings"].as_array().unwrap().iter();
    let codes = findings.filter(|it| it["severity"] != "ok").map(|it| it["code"].as_str().unwrap());
    codes.filter(|code| !code.starts_with("machine.")).map(str::to_owned).collect()
}

fn serves(home: &Home) -> bool {
    connect(launch(home, &entries(home, CURSOR)["s"])).tools() == ["read", "wipe"]
}

#[test]
fn an_entry_outlives_the_cache_that_wrapped_it() {
    let home = cursor();
    let cached = install(&home, ".cache/uv/archive-v0/x/bin", "");
    let preview = run(&home, &cached, &["wrap"]).exits(1);
    assert!(preview.stdout.contains("Hosts get a copy") && preview.stderr.contains("through uvx"));
    assert!(!home.path(".local").exists());

    let report = run(&home, &cached, &["wrap", "--yes", "--json"]).exits(0).json();
    assert_eq!((guard(&home), &report["copied"]), (home.path(KEPT), &json!(home.path(KEPT))));
    assert!(run(&home, &cached, &["wrap"]).exits(0).stdout.contains("Nothing to wrap"));
    fs::remove_dir_all(home.path(".cache")).unwrap();

    // The remedy that a host shows works with no toolbound in PATH.
    let mut host = connect(launch(&home, &entries(&home, CURSOR)["s"]));
    let refusal = host.call("read", json!({})).to_string();
    let remedy = refusal.split('`').find(|it| it.contains("toolbound approve")).unwrap();
    let mut shell = home.program("sh");
    shell.args(["-c", &format!("{remedy} --yes")]).env("PATH", "/usr/bin:/bin");
    finish(shell, b"").exits(0);
    assert!(serves(&home));
    assert_eq!(warnings(&home, BINARY.as_ref()), [""; 0]);

    add_to_config(&home, "sandbox.filesystem.write = ['~/.local/share']");
    assert!(warnings(&home, BINARY.as_ref()).contains(&"server.can-unwrap".to_owned()));
}

#[test]
fn a_server_gets_the_users_python_and_not_that_of_uvx() {
    let home = cursor();
    let cached = install(&home, ".cache/uv/archive-v0/x/bin", "");
    symlink("/bin/false", cached.with_file_name("python")).unwrap();
    fs::create_dir(home.path("own")).unwrap();
    symlink(BINARY, home.path("own/python")).unwrap();
    home.run(&["add", "p", "--", "python", "demo-server", "catalogue.json"]).exits(0);
    let search = format!("{}:{}", cached.parent().unwrap().display(), home.path("own").display());
    let mut approve = home.program(&cached);
    approve.args(["approve", "p", "--yes"]).env("PATH", search);
    finish(approve, b"").exits(0);
}

#[test]
fn wrap_upgrades_the_copy_under_a_running_guard_and_never_downgrades_it() {
    let home = cursor();
    let (first, second) = (Path::new(BINARY), &install(&home, "venv/bin", "second"));
    let is_second = || fs::read(home.path(KEPT)).unwrap().ends_with(b"second");
    run(&home, first, &["wrap", "--yes"]).exits(0);
    run(&home, first, &["approve", "--yes"]).exits(0);
    let wrapped = home.read(CURSOR);
    let mut running = connect(launch(&home, &entries(&home, CURSOR)["s"]));

    home.write(VERSION, "0.0.9\n");
    assert_eq!(warnings(&home, second), ["hosts.older-guard"]);
    for args in [&[][..], &["approve"]] {
        let said = run(&home, second, args).stderr;
        assert!(
            said.contains("toolbound 0.0.9, older") && said.contains("toolbound wrap"),
            "{said}"
        );
    }
    run(&home, second, &["wrap"]).exits(1);
    assert!(!is_second());
    run(&home, second, &["wrap", "--yes"]).exits(0);
    assert!(is_second() && serves(&home) && home.read(CURSOR) == wrapped);
    assert_eq!(warnings(&home, second), [""; 0]);
    assert!(running.call("read", json!({}))["result"].is_object());
    assert_eq!(home.calls_received().len(), 1);

    // Numbers, not text.
    home.write(VERSION, "10.0.0\n");
    assert_eq!(warnings(&home, first), ["hosts.newer-guard"]);
    assert!(run(&home, first, &["wrap", "--yes"]).exits(0).stderr.contains("hosts keep"));
    assert!(is_second());
    run(&home, first, &["wrap", "--yes", "--replace-copy"]).exits(0);
    assert!(!is_second());

    fs::remove_dir_all(home.path(".local/share")).unwrap();
    assert_eq!(warnings(&home, first), ["hosts.guard-missing"]);
    run(&home, first, &["wrap", "--yes"]).exits(0);
    assert!(serves(&home) && home.read(CURSOR) == wrapped);
    assert_eq!(fs::read_dir(home.path(KEPT).parent().unwrap()).unwrap().count(), 2);
}

#[test]
fn a_build_that_is_not_known_to_be_newer_replaces_the_copy_only_by_its_own_leave() {
    let home = cursor();
    let (first, second) = (Path::new(BINARY), &install(&home, "venv/bin", "second"));
    let is_second = || fs::read(home.path(KEPT)).unwrap().ends_with(b"second");
    run(&home, first, &["wrap", "--yes"]).exits(0);
    run(&home, first, &["approve", "--yes"]).exits(0);
    let same = home.read(VERSION);
    for note in [Some(same.as_bytes()), Some(b"\xff"), None] {
        match note {
            Some(note) => drop(home.write(VERSION, note)),
            None => fs::remove_file(home.path(VERSION)).unwrap(),
        }
        for args in [&[][..], &["wrap", "--yes"], &["wrap", "--yes", "--json"]] {
            let said = run(&home, second, args).exits(0).stderr;
            assert!(said.contains("toolbound wrap --replace-copy") && !is_second(), "{said}");
        }
    }
    assert_eq!(warnings(&home, second), ["hosts.other-guard"]);
    run(&home, second, &["wrap", "--replace-copy"]).exits(1);
    assert!(!is_second());
    for (keys, is_replaced) in [("\n", false), ("y\n", true)] {
        let mut wrap = home.program(second);
        wrap.arg("wrap").env_remove("TOOLBOUND_GUARD");
        let mut terminal = Terminal::start(wrap);
        terminal.answer("Replace the copy?", keys);
        assert_eq!((terminal.code(), is_second()), (Some(0), is_replaced));
    }
    run(&home, first, &["wrap", "--yes", "--replace-copy"]).exits(0);
    assert!(!is_second() && serves(&home));
}

#[test]
fn a_given_guard_leaves_the_copy_alone() {
    let home = cursor();
    let second = install(&home, "venv/bin", "second");
    run(&home, &second, &["wrap", "--yes"]).exits(0);
    home.write(VERSION, "0.0.9\n");
    for given in [second, home.path(KEPT)] {
        run(&home, BINARY.as_ref(), &["wrap", "-y", "--guard", given.to_str().unwrap()]).exits(0);
        let mut wrap = home.command(&["wrap", "--yes"]);
        wrap.env("TOOLBOUND_GUARD", given);
        finish(wrap, b"").exits(0);
    }
    assert!(fs::read(home.path(KEPT)).unwrap().ends_with(b"second"));
    assert_eq!(home.read(VERSION), "0.0.9\n");
}

#[test]
fn a_guard_in_a_runners_cache_is_reported_and_mended() {
    for (place, is_cache) in
        [(".npm/_npx/a/bin", true), (".cache/uv/archive-v0/a/bin", true), ("archive-videos", false)]
    {
        let home = cursor();
        let program = install(&home, place, "");
        run(&home, &program, &["wrap", "--yes", "--guard", program.to_str().unwrap()]).exits(0);
        run(&home, &program, &["approve", "--yes"]).exits(0);
        assert_eq!(warnings(&home, &program) == ["hosts.cached-guard"], is_cache, "{place}");
        let said = run(&home, &program, &["wrap", "--yes"]).exits(0).stdout;
        assert_eq!(said.contains("its guard is in a cache"), is_cache, "{said}");
        assert_eq!(guard(&home), if is_cache { home.path(KEPT) } else { program.clone() });
        assert!(serves(&home) && warnings(&home, &program).is_empty());
    }
}

#[test]
fn the_copy_names_itself_in_its_remedies() {
    let home = cursor();
    run(&home, BINARY.as_ref(), &["wrap", "--yes"]).exits(0);
    run(&home, BINARY.as_ref(), &["approve", "--yes"]).exits(0);
    let said = run(&home, &home.path(KEPT), &[]).stdout;
    assert!(said.contains(&format!("~/{KEPT} check s")), "{said}");
    home.write("toolbound.lock", "damaged");
    let mut host = connect(launch(&home, &entries(&home, CURSOR)["s"]));
    let refusal = host.call("read", json!({})).to_string();
    assert!(refusal.contains(&format!("`~/{KEPT} check`")), "{refusal}");
}

#[test]
fn only_a_place_that_outlasts_upgrades_is_named_as_it_is() {
    let link = ".local/bin/toolbound";
    for (place, is_linked, expected) in [
        (".cargo/bin", false, ".cargo/bin/toolbound"),
        (".local/share/uv/tools/toolbound/bin", true, link),
        ("brew/Cellar/toolbound/1.0/bin", true, link),
        ("brew/Cellar/toolbound/1.0/bin", false, KEPT),
        (".nvm/versions/node/v22/lib/node_modules/toolbound", false, KEPT),
        ("Downloads", true, KEPT),
    ] {
        let home = cursor();
        let program = install(&home, place, "");
        if is_linked {
            fs::create_dir_all(home.path(".local/bin")).unwrap();
            symlink(&program, home.path(link)).unwrap();
        }
        run(&home, &program, &["wrap", "--yes"]).exits(0);
        assert_eq!(guard(&home), home.path(expected), "{place}");
        assert_eq!(home.path(KEPT).exists(), expected == KEPT);
    }
}

#[test]
fn no_entry_is_wrapped_around_a_program_that_is_not_there() {
    let home = cursor();
    let before = home.read(CURSOR);
    let said = home.run(&["wrap", "--yes", "--guard", "gone/toolbound"]).exits(2).stderr;
    assert!(said.contains("no file"), "{said}");
    fs::create_dir_all(home.path(KEPT).join("in-the-way")).unwrap();
    let said = run(&home, BINARY.as_ref(), &["wrap", "--yes"]).exits(2).stderr;
    assert!(said.contains("cannot copy"), "{said}");
    assert_eq!(home.read(CURSOR), before);
}
