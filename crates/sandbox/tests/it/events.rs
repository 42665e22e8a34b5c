use std::io::Write;
use std::time::Duration;

use serde_json::{Value, json};
use toolbound_sandbox::{Attempt, Draft, Event};
use toolbound_sandbox_capabilities::{Access, Capabilities};

use crate::harness::{Session, Tree, actor, levels};
use crate::network::{greeter, with_resolver};

#[test]
fn a_window_drops_repeats_and_is_bounded() {
    let tree = Tree::new();
    let mut server = Session::start(levels()[0].sandbox(&json!({})).max_events(2));
    let files = ["a", "b", "c", "d"].map(|name| tree.put(name, ""));
    for file in [0, 0, 1, 0, 2, 3].map(|index| &files[index]) {
        writeln!(server.stdin, "{}", json!(["read", file])).unwrap();
        assert!(server.line().starts_with("err"));
    }
    let read = |index: usize| format!("read {:?}", files[index]);
    assert_eq!(server.violations(), [read(0), read(1), Attempt::Overflow.to_string()]);
    server.refuses(&["read", &files[0]], &[&read(0)]);
}

#[test]
fn hiding_from_the_supervisor_is_reported_and_gains_nothing() {
    for setup in levels() {
        let tree = Tree::new();
        let mut server = Session::start(setup.sandbox(&json!({})));
        server.allows(&["hide"]);
        for action in ["read", "chmod"] {
            assert!(server.ask(&[action, &tree.at("outside/file")]).starts_with("err"));
            assert_eq!(server.violations().len(), 1);
        }
    }
}

#[test]
fn a_callback_that_panics_stops_the_server() {
    let sandbox = levels()[0].sandbox(&json!({})).on_event(|_| panic!("on purpose"));
    let (server, pipes) = sandbox.launch(&actor()).unwrap();
    let mut stdin = std::fs::File::from(pipes.stdin);
    writeln!(stdin, "{}", json!(["spawn", "/bin/true"])).unwrap();
    assert!(!server.wait_timeout(Duration::from_secs(30)).unwrap().unwrap().success());
}

#[test]
fn a_path_is_excused_only_if_the_arguments_name_it() {
    let tree = Tree::new();
    std::os::unix::fs::symlink(tree.at("outside/file"), tree.at("readable/link")).unwrap();
    let mut server = Session::start(levels()[0].sandbox(&tree.block()));
    let mut event = |action: &[&str]| {
        server.ask(action);
        server.events().remove(0)
    };
    let read = event(&["read", &tree.at("outside/file")]);
    for named in [
        tree.at("outside/file"),
        tree.at("outside"),
        tree.at("readable/../outside/./file"),
        tree.at("readable/link"),
        format!("file://{}", tree.at("outside/fil%65")),
        format!("cat '{}' please", tree.at("outside/file")),
        "../outside/file".into(),
    ] {
        assert!(read.is_named_by(&json!({ "a": [1, { "b": named }] })), "{named}");
    }
    for other in ["", "/", ".", "..", "outside", &tree.at("outside/fil"), &tree.at("readable")] {
        assert!(!read.is_named_by(&json!({ "path": other })), "{other}");
    }
    let target = json!({ "path": tree.at("outside/new/notes") });
    assert!(event(&["mkdir", &tree.at("outside/new")]).is_named_by(&target));
    let temporary = event(&["write", &tree.at("outside/file.1f.tmp"), ""]);
    assert!(temporary.is_named_by(&json!(tree.at("outside/file"))));
    assert!(!temporary.is_named_by(&target));
}

#[test]
fn a_host_is_excused_only_if_the_arguments_name_it() {
    let connect = |host: &str, port| Attempt::Access(Access::connect(host.parse().unwrap(), port));
    let lookup = |host: &str| Attempt::Lookup(host.parse().unwrap());
    for (attempt, argument, is_named) in [
        (connect("a.test", 443), "https://A.test/x?y", true),
        (connect("a.test", 8080), "a.test:8080", true),
        (connect("a.test", 22), "git@a.test:owner/repo", true),
        (connect("127.0.0.1", 81), "http://localhost:81/", true),
        (lookup("xn--bcher-kva.test"), "see (https://bücher.test/)", true),
        (connect("a.test", 444), "https://a.test/", false),
        (lookup("a.test"), "https://b.test/a.test", false),
        (lookup("secret.a.test"), "https://a.test/", false),
        (Attempt::Access(Access::Spawn), "spawn", false),
    ] {
        assert_eq!(Event::from(attempt).is_named_by(&json!([argument])), is_named, "{argument}");
    }
}

#[test]
fn an_observed_run_drafts_a_block_under_which_it_runs_clean() {
    let port = greeter("127.0.0.2");
    let name = format!("api.example.test:{port}");
    for setup in levels() {
        let tree = Tree::new();
        let many = ["a", "b", "c"].map(|name| tree.put(&format!("many/{name}"), ""));
        let (lone, new) = (tree.at("readable/file"), tree.at("writable/made/new"));
        let mut actions: Vec<Vec<&str>> = many.iter().map(|file| vec!["read", file]).collect();
        let made = tree.at("writable/made");
        actions.extend([vec!["read", &lone], vec!["mkdir", &made], vec!["write", &new, "x"]]);
        actions.extend([vec!["read", &new], vec!["tcp", &name], vec!["spawn", "/bin/true"]]);

        let command = actor().env("TOKEN", "1");
        let sandbox = |block: &Value| with_resolver(setup.sandbox(block)).0;
        let mut server = Session::of(sandbox(&json!({})).danger_observe_only(), &command);
        let mut draft = Draft::new(&command);
        for action in &actions {
            assert!(server.ask(action).starts_with("ok"), "{action:?}");
            let events = server.events();
            assert!(!events.is_empty() && events.iter().all(Event::was_allowed), "{action:?}");
            events.iter().for_each(|event| draft.record(event));
        }
        assert!(server.ask(&["listen"]).starts_with("err"));
        server.events().iter().for_each(|event| draft.record(event));
        assert!(draft.ungrantable().eq([&Attempt::Listen]));

        let expected = json!({
            "network": [name, format!("127.0.0.2:{port}")],
            "filesystem": { "read": [tree.at("many"), lone], "write": [tree.at("writable")] },
            "subprocess": true,
            "env": ["TOKEN"],
        });
        assert_eq!(draft.block(), Capabilities::from_value(&expected).unwrap());
        let mut server = Session::of(sandbox(&expected), &command);
        actions.iter().for_each(|action| drop(server.allows(action)));
    }
}
