//! What the baseline is made from: its list with the variables in it, mounts and ssh's settings.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use toolbound_fuzz::reached;
use toolbound_sandbox_capabilities::{Baseline, Mark, PathRules, Surroundings};

use crate::aliases::MountTable;
use crate::ssh;

/// `value` is in every variable, and is the server's command. `path` is then tried.
pub(crate) fn list(value: &str, path: &Path) {
    let variable = |_: &str| Some(value.into());
    let surroundings = Surroundings { home: "/home/u".as_ref(), user: 1000, variable: &variable };
    let command = Vec::from_iter(value.split(' ').map(OsString::from));
    let mut baseline = Baseline::standard(&surroundings);
    baseline.allow_for(&command, &surroundings);
    assert!(Baseline::obstacle_in(&command).is_none_or(|program| value.contains(program)));
    baseline.mark(Mark::OwnHide, "/own");
    baseline.mark(Mark::Write, path);

    let mut rules = PathRules::default();
    for place in baseline.places() {
        let is_abstract = place.path.as_os_str().as_bytes().starts_with(b"@");
        assert!(place.path.is_absolute() || is_abstract, "{place:?} depends on the folder");
        rules.insert(place);
    }
    assert!(!rules.at("/own/key".as_ref()).may_read(), "an exception opens the guard's own file");
    let inner = path.join(".ssh/id_ed25519");
    for tried in [&inner, Path::new("/home/u/.ssh/id_ed25519"), Path::new(value)] {
        let marks = rules.at(tried);
        if !marks.may_read() {
            reached!("a hidden path");
        }
        assert!(marks.may_read() || !marks.may_write());
        for folder in tried.ancestors().map(|folder| rules.at(folder)) {
            assert!(!folder.may_read_all() || marks.may_read(), "{tried:?}");
            assert!(!folder.may_write_all() || marks.may_write(), "{tried:?}");
        }
    }
}

/// The bytes are a table of mounts, and then the name of a folder in one.
pub(crate) fn mounts(bytes: &[u8], path: &Path) {
    let table = MountTable::parse(bytes);
    let (whole, with_parts) = (table.aliases(path, false), table.aliases(path, true));
    if !whole.is_empty() {
        reached!("a path that is mounted twice");
        assert!(whole.iter().all(|alias| with_parts.contains(alias)));
    }

    let as_the_kernel_does = |&byte: &u8| match byte {
        b' ' | b'\t' | b'\n' | b'\\' => format!("\\{byte:03o}").into_bytes(),
        _ => vec![byte],
    };
    let name = Vec::from_iter(bytes.iter().flat_map(as_the_kernel_does));
    let table = [b"1 0 8:0 / / rw\n2 1 8:0 / /mnt/a", &name[..], b" rw\n"].concat();
    let seen_at = PathBuf::from(OsStr::from_bytes(&[b"/mnt/a", bytes, b"/home"].concat()));
    assert_eq!(MountTable::parse(&table).aliases("/home".as_ref(), false), [seen_at]);
}

/// The text is a line of ssh's settings, and then a path on one.
pub(crate) fn includes(text: &str) {
    for path in ssh::included(text) {
        reached!("a file that ssh includes");
        assert!(!path.is_empty() && text.to_ascii_lowercase().contains("include"));
    }
    let escaped = text.replace('\\', r"\\\\").replace('"', "\\\"").replace('\'', "\\'");
    let bare = escaped.replace(' ', "\\ ").replace('\t', "'\t'");
    for word in [format!("\"/{escaped}\""), format!("/'{escaped}'"), format!("/{bare}")] {
        let line = format!(" include = a {word} b # c");
        assert_eq!(ssh::included(&line), ["a", &format!("/{text}"), "b"]);
    }
}
