//! The files that OpenSSH's client reads its settings from, by way of `Include`.

use std::path::{Path, PathBuf};

use toolbound_sandbox_capabilities::{Mark, Place};

use super::listing::matches;

const MAX_FILES: usize = 256;

/// Marks that keep the included files readable and unchanged, and every file of settings.
pub(super) fn settings(home: &Path) -> (Vec<Place>, Vec<PathBuf>) {
    let own = home.join(".ssh");
    let (mut places, mut files) = (Vec::new(), Vec::new());
    for (folder, name) in [(own.as_path(), "config"), (Path::new("/etc/ssh"), "ssh_config")] {
        let mut waiting = vec![folder.join(name)];
        while let Some(file) = waiting.pop().filter(|_| files.len() < MAX_FILES) {
            if files.contains(&file) || !file.is_file() {
                continue;
            }
            let text = std::fs::read(&file).unwrap_or_default();
            for word in String::from_utf8_lossy(&text).lines().flat_map(included) {
                let (start, rest) = match word.strip_prefix("~/") {
                    Some(rest) => (home, rest),
                    None => (if word.starts_with('/') { Path::new("/") } else { folder }, word),
                };
                let sealed = Place::new(Mark::Seal, start, rest);
                if sealed.path.starts_with(&own) && !rest.contains("..") {
                    places.push(Place::new(Mark::Read, start, rest));
                }
                waiting.extend(matches(&sealed));
                places.push(sealed);
            }
            files.push(file);
        }
    }
    (places, files)
}

/// The paths on an `Include` line.
pub(super) fn included(line: &str) -> Vec<&str> {
    let is_gap = |c: char| c.is_whitespace() || c == '=';
    let keyword = line.trim().split_once(is_gap);
    let Some((_, rest)) = keyword.filter(|(word, _)| word.eq_ignore_ascii_case("include")) else {
        return Vec::new();
    };
    let parts = rest.trim_start_matches(is_gap).split('"').enumerate();
    let words = parts.flat_map(|(index, part)| match index % 2 {
        0 => part.split_whitespace().collect(),
        _ => vec![part],
    });
    words.take_while(|word| !word.starts_with('#')).filter(|word| !word.is_empty()).collect()
}
