use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use serde_json::json;

use crate::harness::{Session, Tree, actor, levels, setups};

#[test]
fn what_is_declared_works() {
    for setup in setups() {
        let tree = Tree::new();
        let mut server = Session::start(setup.sandbox(&tree.block()));
        assert_eq!(server.server.support().level(), setup.0);
        assert_eq!(server.allows(&["read", &tree.at("readable/file")]), "readable");
        assert_eq!(server.allows(&["list", &tree.at("readable")]), "1");
        let (new, moved) = (tree.at("writable/a/b/new"), tree.at("writable/a/b/moved"));
        server.allows(&["mkdir", &tree.at("writable/a/b")]);
        server.allows(&["write", &new, "text"]);
        server.allows(&["rename", &new, &moved]);
        server.allows(&["truncate", &moved]);
        server.allows(&["chmod", &moved]);
        server.allows(&["touch", &moved]);
        let meta = fs::metadata(&moved).unwrap();
        assert_eq!((meta.len(), meta.mode() & 0o777, meta.mtime()), (1, 0o700, 0));
        server.allows(&["fchmod", &tree.at("writable/file")]);
        assert_eq!(fs::metadata(tree.at("writable/file")).unwrap().mode() & 0o777, 0o700);
        server.allows(&["remove", &moved]);
        server.allows(&["write", "/dev/null", "text"]);
    }
}

#[test]
fn nothing_outside_the_grant_is_read_or_changed() {
    for setup in setups() {
        let tree = Tree::new();
        let mut server = Session::start(setup.sandbox(&tree.block()));
        let (outside, readable) = (tree.at("outside/file"), tree.at("readable/file"));
        let state = |file: &String| {
            let meta = fs::metadata(file).unwrap();
            (meta.len(), meta.mode(), meta.mtime(), meta.nlink(), meta.ctime_nsec())
        };
        let before = [&outside, &readable].map(state);

        let read = format!("read {outside:?}");
        server.refuses(&["read", &outside], &[&read]);
        server.refuses(&["read", &tree.at("readable/../outside/file")], &[&read]);
        server
            .refuses(&["list", &tree.at("outside")], &[&format!("read {:?}", tree.at("outside"))]);
        for file in [&outside, &readable] {
            let write = format!("write {file:?}");
            server.refuses(&["write", file, "x"], &[&write]);
            for action in ["chmod", "truncate", "xattr", "remove"] {
                server.refuses(&[action, file], &[&write]);
            }
            server.refuses(&["rename", file, &tree.at("writable/taken")], &[&write]);
            server.refuses(&["link", file, &tree.at("writable/linked")], &[&write]);
            server.refuses(&["open-truncating", file], &[]);
            let new = format!("{file}.new");
            server.refuses(&["write", &new, "x"], &[&format!("write {new:?}")]);
        }
        for action in ["fchmod", "touch"] {
            server.refuses(&[action, &readable], &[&format!("write {readable:?}")]);
        }
        server.allows(&["chdir", &tree.at("outside")]);
        server.refuses(&["read", "file"], &[&read]);
        server.refuses(&["read", "/proc/self/cwd/file"], &[&read]);
        server.refuses(&["read", "/etc/passwd"], &[r#"read "/etc/passwd""#]);
        assert_eq!([&outside, &readable].map(state), before);
    }
}

#[test]
fn a_symbolic_link_is_no_way_out() {
    for setup in setups() {
        let tree = Tree::new();
        let mut server = Session::start(setup.sandbox(&tree.block()));
        let (outside, link) = (tree.at("outside/file"), tree.at("writable/link"));
        server.allows(&["symlink", &outside, &link]);
        server.refuses(&["read", &link], &[&format!("read {outside:?}")]);
        server.refuses(&["write", &link, "x"], &[&format!("write {outside:?}")]);
        server.refuses(&["chmod", &link], &[&format!("write {outside:?}")]);
        let (new, dangling) = (tree.at("outside/new"), tree.at("writable/dangling"));
        server.allows(&["symlink", &new, &dangling]);
        server.refuses(&["write", &dangling, "x"], &[&format!("write {new:?}")]);
        assert!(!fs::exists(new).unwrap());
        server.allows(&["remove", &link]);
    }
}

#[test]
fn a_walk_is_judged_in_each_folder_that_a_descriptor_stands_for() {
    for setup in levels() {
        let tree = Tree::new();
        let (inside, outside) = (tree.at("readable"), tree.at("outside"));
        symlink(&outside, tree.at("readable/out")).unwrap();
        let read = format!("read {:?}", tree.at("outside/file"));
        let mut server = Session::start(setup.sandbox(&tree.block()));
        for (folder, name) in
            [(&outside, "file"), (&inside, "out/file"), (&inside, "../outside/file")]
        {
            assert_eq!(server.allows(&["read-in", &inside, "file"]), "readable");
            server.refuses(&["read-in", folder, name], &[&read]);
        }
        server.refuses(&["read-in", &inside, ".."], &[&format!("read {:?}", tree.at(""))]);
    }
}

#[test]
fn probes_missing_paths_and_bytecode_are_refused_quietly() {
    for setup in levels() {
        let tree = Tree::new();
        tree.put("readable/old/__pycache__/a.pyc", "");
        let mut server = Session::start(setup.sandbox(&tree.block()));
        server.refuses(&["read", &tree.at("outside/missing")], &[]);
        server.refuses(&["write", &tree.at("missing/file"), "x"], &[]);
        server.refuses(&["mkdir", &tree.at("readable/__pycache__")], &[]);
        server.refuses(&["write", &tree.at("readable/old/__pycache__/b.pyc"), "x"], &[]);
        server.refuses(&["read", "/proc/sys/vm/overcommit_memory"], &[]);
        server.refuses(&["list", "/"], &[]);
        assert_ne!(server.allows(&["read", "/proc/self/stat"]), "");
    }
}

#[test]
fn a_grant_may_be_a_file_a_link_or_missing() {
    for setup in levels() {
        let tree = Tree::new();
        symlink(tree.at("readable"), tree.at("alias")).unwrap();
        let (file, missing) = (tree.at("writable/file"), tree.at("missing"));
        let block =
            json!({ "filesystem": { "read": [tree.at("alias")], "write": [file, missing] } });
        let mut server = Session::of(setup.sandbox(&block), &actor().cwd(tree.at("writable")));
        assert_eq!(server.allows(&["read", &tree.at("alias/file")]), "readable");
        server.allows(&["write", "file", "new"]);
        server.refuses(
            &["write", "other", "x"],
            &[&format!("write {:?}", tree.at("writable/other"))],
        );
        assert!(server.server.support().notes().iter().any(|note| note.contains(&missing)));
    }
}

#[test]
fn a_grant_that_the_server_could_repoint_is_refused() {
    let tree = Tree::new();
    symlink(tree.at("outside"), tree.at("writable/link")).unwrap();
    let files =
        json!({ "read": [tree.at("readable"), tree.at("alias")], "write": [tree.at("writable")] });
    symlink(tree.at("writable/link"), tree.at("alias")).unwrap();
    let error = levels()[0].sandbox(&json!({ "filesystem": files })).launch(&actor()).unwrap_err();
    assert_eq!(error.code(), "sandbox.writable-link");
}
