//! What Landlock grants: the largest folders that hold nothing marked.

use std::collections::HashMap;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use toolbound_os::{Identity, identity};

use super::places::Places;
use crate::os::grants::Right;

/// In one folder. The supervisor opens what lies past it.
const MAX_RULES: usize = 4096;

pub(in crate::os) struct Granted {
    /// Whether Landlock governs reading too.
    reads: bool,
    /// A rule belongs to the file that had the path at the launch.
    rules: HashMap<PathBuf, (Right, (u64, u64))>,
    has_landlock: bool,
}

impl Granted {
    pub(super) fn new(places: &Places, reads: bool, landlock_abi: u32) -> Self {
        let mut granted = Self { reads, rules: HashMap::new(), has_landlock: landlock_abi > 0 };
        granted.visit(places, Path::new("/"), !reads);
        granted
    }

    fn visit(&mut self, places: &Places, path: &Path, mut is_readable: bool) {
        let Some(meta) = path.symlink_metadata().ok().filter(|it| !it.is_symlink()) else { return };
        let Ok(Identity { inode, .. }) = identity(path, &meta) else { return };
        let marks = places.at(path);
        // A plain file may be the next to be renamed to a marked name, with its rule.
        if marks.may_write_all_files() && (meta.is_dir() || meta.file_type().is_char_device()) {
            self.rules.insert(path.into(), (Right::Write, inode));
            return;
        }
        if !is_readable && marks.may_grant_reading() {
            self.rules.insert(path.into(), (Right::Read, inode));
            is_readable = true;
        }
        if meta.is_dir() && marks.has_marks_below() {
            let inside = places.names_in(path).into_iter().map(|name| path.join(name));
            for (index, entry) in inside.enumerate() {
                if index < MAX_RULES || places.at(&entry).has_marks_below() {
                    self.visit(places, &entry, is_readable);
                }
            }
        }
    }

    pub(in crate::os) fn rules(&self) -> impl Iterator<Item = (&Path, Right)> {
        self.rules.iter().map(|(path, (right, _))| (path.as_path(), *right))
    }

    /// Whether the kernel would let the server do this by itself.
    pub(super) fn reaches(&self, path: &Path, writes: bool) -> bool {
        let grants = |above: &Path| {
            self.rules.get(above).is_some_and(|(right, granted)| {
                (*right == Right::Write || !writes)
                    && above
                        .symlink_metadata()
                        .and_then(|meta| identity(above, &meta))
                        .is_ok_and(|now| now.inode == *granted)
            })
        };
        !self.has_landlock || !(writes || self.reads) || path.ancestors().any(grants)
    }
}
