//! The other paths that a file has where its file system is mounted twice, as under WSL.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

struct Mount {
    device: Vec<u8>,
    /// The folder of the file system that is seen at `point`.
    root: PathBuf,
    point: PathBuf,
}

pub(super) struct MountTable(Vec<Mount>);

impl MountTable {
    pub(super) fn read() -> Self {
        Self::parse(&std::fs::read("/proc/self/mountinfo").unwrap_or_default())
    }

    pub(super) fn parse(table: &[u8]) -> Self {
        let mount = |line: &[u8]| {
            let mut fields = line.split(|byte| *byte == b' ').skip(2);
            let device = fields.next()?.to_vec();
            Some(Mount {
                device,
                root: unescaped(fields.next()?),
                point: unescaped(fields.next()?),
            })
        };
        Self(table.split(|byte| *byte == b'\n').filter_map(mount).collect())
    }

    /// Where else the real `path` is seen, and with `parts`, where something under it is.
    pub(super) fn aliases(&self, path: &Path, parts: bool) -> Vec<PathBuf> {
        let Some((own, inside)) = self.place_of(path) else { return Vec::new() };
        let others = self.0.iter().filter(|it| it.device == own.device && it.point != own.point);
        let alias = |other: &Mount| match inside.strip_prefix(&other.root) {
            Ok(rest) => Some(joined(&other.point, rest)),
            Err(_) => (parts && other.root.starts_with(&inside)).then(|| other.point.clone()),
        };
        // A later mount may lie over it.
        let is_seen = |alias: &PathBuf| {
            self.place_of(alias)
                .is_some_and(|(it, there)| it.device == own.device && there.starts_with(&inside))
        };
        others.filter_map(alias).filter(is_seen).collect()
    }

    /// The mount that a path lies on, and the path inside its file system.
    fn place_of(&self, path: &Path) -> Option<(&Mount, PathBuf)> {
        let above = self.0.iter().filter(|mount| path.starts_with(&mount.point));
        let mount = above.max_by_key(|mount| mount.point.as_os_str().len())?;
        Some((mount, joined(&mount.root, path.strip_prefix(&mount.point).ok()?)))
    }
}

fn joined(start: &Path, rest: &Path) -> PathBuf {
    start.components().chain(rest.components()).collect()
}

/// The kernel writes a space, a tab, a line break and a backslash in octal.
fn unescaped(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        bytes.push(digits.iter().fold(0_u8, |byte, digit| byte << 3 | digit & 7));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_mount_is_an_alias_unless_another_lies_over_it() {
        let table = MountTable::parse(
            b"1 0 8:0 / / rw - ext4 a rw\n\
              2 1 8:0 / /mnt/the\\040distro ro - ext4 a rw\n\
              3 1 8:0 /home/u /srv/u rw - ext4 a rw\n\
              4 3 0:9 / /srv/u/.aws rw - tmpfs b rw\n",
        );
        let aliases = |path: &str| table.aliases(Path::new(path), true);
        assert_eq!(aliases("/home"), ["/mnt/the distro/home", "/srv/u"].map(PathBuf::from));
        assert_eq!(
            aliases("/home/u/.ssh"),
            ["/mnt/the distro/home/u/.ssh", "/srv/u/.ssh"].map(PathBuf::from)
        );
        assert_eq!(aliases("/home/u/.aws"), [PathBuf::from("/mnt/the distro/home/u/.aws")]);
        assert_eq!(aliases("/srv/u/.aws"), [] as [PathBuf; 0]);
    }
}
