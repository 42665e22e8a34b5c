use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::time::Duration;

use tempfile::tempdir;
use toolbound_store::file::{self, Edit, Text, Watch};

use crate::{at, mode, names};

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

#[test]
fn every_way_of_saving_reads_the_same_and_is_written_back_unchanged() {
    let clean = "name = \"caf\u{e9} \u{1f980}\"\n\nmode = 1\n";
    let folder = tempdir().unwrap();
    let path = folder.path().join("config");
    for mark in ["", "\u{feff}"] {
        for line_end in ["\n", "\r\n"] {
            let text = format!("{mark}{}", clean.replace('\n', line_end));
            for bytes in
                [utf16(&text, u16::to_le_bytes), utf16(&text, u16::to_be_bytes), text.into()]
            {
                fs::write(&path, &bytes).unwrap();
                let read = file::read_text(&path, 1000);
                if mark.is_empty() && bytes.contains(&0) {
                    let cause =
                        "line 1 holds a zero byte, which is not text; save the file as UTF-8";
                    assert!(read.unwrap_err().to_string().ends_with(cause), "UTF-16 needs a mark");
                    continue;
                }
                let read = read.unwrap();
                assert_eq!(read.as_str(), clean);
                assert_eq!(read.encode(clean), bytes);
            }
        }
    }
}

#[test]
fn what_is_not_text_names_the_file_the_line_and_the_cause() {
    let cases: [(&[u8], &str); 5] = [
        (b"a\nb\ncaf\xe9\n", "line 3 is not valid UTF-8"),
        (b"ab\n\0", "line 2 holds a zero byte, which is not text"),
        (b"\xff\xfe\0\0a\0\0\0", "line 1 is UTF-32"),
        (b"\xff\xfea\0\n\0\x3e\xd8a\0", "line 2 is not valid UTF-16"),
        (b"\xff\xfea\0b", "line 1 ends in the middle of a UTF-16 character"),
    ];
    for (bytes, cause) in cases {
        let error = Text::decode(bytes.into(), "keys.json").unwrap_err();
        assert_eq!(error.to_string(), format!("keys.json: {cause}; save the file as UTF-8"));
    }
}

#[test]
fn the_size_cap_holds_at_the_limit_and_on_an_endless_device() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("ten");
    fs::write(&path, "0123456789").unwrap();
    assert_eq!(file::read_bytes(&path, 10).unwrap(), b"0123456789");
    assert_eq!(file::read_bytes(&path, 9).unwrap_err().code(), "store.too-large");
    assert_eq!(file::read_bytes("/dev/zero", 4096).unwrap_err().code(), "store.too-large");
    assert_eq!(file::read_bytes(folder.path(), 10).unwrap_err().code(), "store.not-a-file");
}

#[test]
fn a_path_in_an_error_is_inert() {
    let error = file::read_bytes("it's\x1b[2J\u{202e}gone", 10).unwrap_err();
    assert!(error.is_not_found());
    assert_eq!(error.to_string(), r"it's\u{1b}[2J\u{202e}gone: no such file");
}

#[test]
fn replacing_keeps_the_mode_and_a_chain_of_links_and_leaves_nothing() {
    let folder = tempdir().unwrap();
    let path = |name| folder.path().join(name);
    fs::create_dir(path("dotfiles")).unwrap();
    symlink("real", path("dotfiles/middle")).unwrap();
    symlink("dotfiles/middle", path("link")).unwrap();
    file::replace(path("link"), "through a dangling link").unwrap();
    for bits in [0o640, 0o444, 0o755] {
        fs::set_permissions(path("dotfiles/real"), Permissions::from_mode(bits)).unwrap();
        file::replace(path("link"), bits.to_string()).unwrap();
        assert_eq!(fs::read_to_string(path("dotfiles/real")).unwrap(), bits.to_string());
        assert_eq!(mode(path("dotfiles/real")), bits);
    }
    assert!(path("link").is_symlink() && path("dotfiles/middle").is_symlink());
    assert_eq!(names(folder.path()), ["dotfiles", "link"]);
    assert_eq!(names(path("dotfiles")), ["middle", "real"]);
}

#[test]
fn only_a_regular_file_is_replaced() {
    let folder = tempdir().unwrap();
    let path = |name| folder.path().join(name);
    let _socket = UnixListener::bind(path("socket")).unwrap();
    symlink("loop", path("loop")).unwrap();
    assert_eq!(file::replace(path("socket"), "x").unwrap_err().code(), "store.not-a-file");
    assert_eq!(file::replace(folder.path(), "x").unwrap_err().code(), "store.not-a-file");
    assert_eq!(file::replace(path("loop"), "x").unwrap_err().code(), "store.write");
    assert_eq!(names(folder.path()), ["loop", "socket"]);
}

#[test]
fn a_key_is_private_and_overwrites_nothing() {
    let folder = tempdir().unwrap();
    let path = |name| folder.path().join(name);
    file::create_private(path("key"), "first").unwrap();
    symlink("elsewhere", path("dangling")).unwrap();
    for taken in ["key", "dangling"] {
        let error = file::create_private(path(taken), "second").unwrap_err();
        assert_eq!(error.code(), "store.already-exists");
    }
    assert_eq!(fs::read_to_string(path("key")).unwrap(), "first");
    assert_eq!(mode(path("key")), 0o600);
    assert_eq!(names(folder.path()), ["dangling", "key"]);
}

#[test]
fn an_edit_locks_its_own_file_alone_and_may_be_dropped() {
    let folder = tempdir().unwrap();
    let path = |name| folder.path().join(name);
    let edit = Edit::begin(path("lock")).unwrap();
    assert_eq!(edit.read_bytes(10).unwrap(), None);
    symlink("lock", path("alias")).unwrap();
    for name in ["lock", "alias"] {
        let rival = Edit::begin_within(path(name), Duration::from_millis(10));
        assert_eq!(rival.unwrap_err().code(), "store.busy");
    }
    file::replace(path("config"), "x").unwrap();
    drop(edit);
    assert_eq!(names(folder.path()), ["alias", "config"]);
}

#[test]
fn a_link_planted_as_the_draft_is_never_written_through() {
    let folder = tempdir().unwrap();
    let path = |name| folder.path().join(name);
    fs::write(path("other"), "kept").unwrap();
    symlink("other", path(".soft.toolbound-draft")).unwrap();
    let error = Edit::begin_within(path("soft"), Duration::ZERO).unwrap_err();
    assert!(error.to_string().contains(".soft.toolbound-draft: cannot write"), "{error}");
    fs::hard_link(path("other"), path(".hard.toolbound-draft")).unwrap();
    file::replace(path("hard"), "new").unwrap();
    assert_eq!(fs::read_to_string(path("other")).unwrap(), "kept");
}

#[test]
fn a_watch_reports_each_change_once() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("config");
    let mut watch = Watch::new(&path);
    assert!(!watch.changed());
    let mut changed_once = || watch.changed() && !watch.changed();
    // These are quicker than the file system's clock, and keep the length and the inode.
    for round in 100..300 {
        fs::write(&path, round.to_string()).unwrap();
        assert!(changed_once(), "round {round}");
    }
    File::open(&path).unwrap().set_modified(at(0)).unwrap();
    assert!(changed_once());
    file::replace(&path, "299").unwrap();
    assert!(changed_once());
    fs::remove_file(&path).unwrap();
    assert!(changed_once());
}
