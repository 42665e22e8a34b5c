use std::fs;

use serde_json::json;
use toolbound_sandbox::{Level, Sandbox};

use crate::harness::{Session, Setup, Tree, actor, levels, setups};

#[track_caller]
fn with_namespaces(mut setups: Vec<Setup>) -> Vec<Setup> {
    setups.retain(|setup| setup.0 == Level::Namespaces);
    let support = Sandbox::default().probe();
    assert!(!setups.is_empty(), "this test needs user and mount namespaces: {:?}", support.notes());
    setups
}

fn reach(path: &str) -> String {
    format!("reach the protected {path:?}")
}

#[test]
fn inside_a_grant_it_is_masked() {
    for setup in with_namespaces(setups()) {
        let tree = Tree::new();
        let (lock, key) =
            (tree.put("writable/a/b/lock", "lock"), tree.put("readable/keys/k", "key"));
        let sandbox = setup.sandbox(&tree.block()).protect(&lock).protect(tree.at("readable/keys"));
        let mut server = Session::start(sandbox);
        server.refuses(&["read", &key], &[&reach(&key)]);
        for action in ["read", "remove", "chmod", "truncate"] {
            server.refuses(&[action, &lock], &[&reach(&lock)]);
        }
        let forged = tree.at("writable/a/b/forged");
        server.allows(&["write", &forged, "forged"]);
        server.refuses(&["rename", &forged, &lock], &[&reach(&lock)]);
        server.refuses(&["rename", &tree.at("writable/a"), &tree.at("writable/moved")], &[]);
        server.refuses(&["rename", &tree.at("writable/a/b"), &tree.at("writable/a/c")], &[]);
        server.refuses(&["unmount", &lock], &[]);
        server.refuses(&["list", &tree.at("readable/keys")], &[]);
        assert_eq!(fs::read_to_string(&lock).unwrap(), "lock");
    }
}

#[test]
fn the_mask_is_the_kernels_and_survives_replacement() {
    for setup in with_namespaces(levels()) {
        let tree = Tree::new();
        let (lock, key) = (tree.put("writable/lock", "old"), tree.put("writable/keys/k", "key"));
        let later = tree.at("readable/later");
        let sandbox = setup.sandbox(&tree.block()).protect(&lock).protect(&later);
        let mut server = Session::start(sandbox.protect(tree.at("writable/keys")));
        // The server's view, with no supervisor in the way.
        let root = format!("/proc/{}/root", server.server.id());
        let seen = |path: &str| fs::read_to_string(format!("{root}{path}")).ok();
        assert_eq!(seen(&tree.at("writable/file")).as_deref(), Some("writable"));
        assert_eq!([seen(&lock), seen(&key)], [None, None]);

        fs::rename(tree.put("writable/lock.new", "new"), &lock).unwrap();
        tree.put("readable/later", "later");
        server.refuses(&["read", &lock], &[&reach(&lock)]);
        assert_eq!([seen(&lock), seen(&later)], [None, None]);
    }
}

#[test]
fn without_namespaces_the_launch_is_refused_naming_the_grant() {
    let tree = Tree::new();
    let fallback = Setup(Level::Fallback, u32::MAX).sandbox(&tree.block());
    for grant in ["readable", "writable"] {
        let sandbox = fallback.clone().protect(tree.at(&format!("{grant}/file")));
        let error = sandbox.launch(&actor()).unwrap_err();
        assert_eq!(error.code(), "sandbox.protected-exposed");
        assert!(error.to_string().contains(&format!("the grant {:?}", tree.at(grant))), "{error}");
    }
    let outside = tree.at("outside/file");
    Session::start(fallback.protect(&outside)).refuses(&["read", &outside], &[&reach(&outside)]);
}

#[test]
fn what_cannot_be_masked_is_refused_at_every_level() {
    for setup in levels() {
        let tree = Tree::new();
        std::os::unix::fs::symlink(tree.at("outside/file"), tree.at("writable/config")).unwrap();
        let code = |protected: &str| {
            let sandbox = setup.sandbox(&tree.block()).protect(tree.at(protected));
            sandbox.launch(&actor()).unwrap_err().code()
        };
        assert_eq!(code("writable/missing"), "sandbox.protected-missing");
        assert_eq!(code("writable/config"), "sandbox.writable-link");
        assert_eq!(code("readable"), "sandbox.protected-granted");
    }
}

#[test]
fn an_observed_program_is_turned_away_too() {
    for setup in levels() {
        let tree = Tree::new();
        let key = tree.at("outside/file");
        let mut server =
            Session::start(setup.sandbox(&json!({})).danger_observe_only().protect(&key));
        server.refuses(&["read", &key], &[&reach(&key)]);
    }
}
