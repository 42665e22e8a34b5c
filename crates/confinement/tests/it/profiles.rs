use std::path::{Path, PathBuf};

use toolbound_confinement::{Profile, write_grants_over};
use toolbound_sandbox_capabilities::{Access, Capabilities};

use crate::rig::{as_it_is, safeguards};

/// `/link` leads to `/etc`, which is empty.
fn no_lock_yet(path: &Path) -> Option<PathBuf> {
    match path.to_str()? {
        "/link" => Some("/etc".into()),
        "/" | "/etc" | "/out" => Some(path.to_owned()),
        _ => None,
    }
}

fn writes(paths: &[&str]) -> Capabilities {
    Capabilities::covering(&paths.iter().map(Access::write).collect::<Vec<_>>())
}

#[test]
fn a_grant_covers_a_path_through_links_and_before_it_exists() {
    let over = |grants, path: &str| write_grants_over(&writes(grants), path.as_ref(), no_lock_yet);
    assert_eq!(over(&["/link", "/out", "/gone"], "/etc/new/file"), [Path::new("/link")]);
    assert_eq!(over(&["/etc", "/out"], "/link/file"), [Path::new("/etc")]);
    assert!(over(&["/etc"], "/etcetera/file").is_empty());
}

#[test]
fn a_grant_over_the_locks_place_is_read_only_until_there_is_a_lock() {
    let block = writes(&["/link", "/out"]);
    let early = Profile::new(&block, &safeguards(), no_lock_yet);
    assert_eq!(early.demoted, [Path::new("/link")]);
    assert!(early.block.permits(&Access::read("/link/x")));
    assert!(!early.block.permits(&Access::write("/link/x")));
    assert!(early.block.permits(&Access::write("/out/x")));

    let later = Profile::new(&writes(&["/etc"]), &safeguards(), as_it_is);
    assert_eq!((later.block, later.demoted), (writes(&["/etc"]), Vec::new()));
}
