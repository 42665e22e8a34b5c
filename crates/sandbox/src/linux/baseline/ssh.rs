//! The files that OpenSSH's client reads its settings from, by way of `Include`.

use std::ffi::{CString, OsStr, c_int};
use std::path::{Path, PathBuf};

use toolbound_sandbox_capabilities::{Mark, Place};

use super::listing::names;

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
                    None => (if word.starts_with('/') { Path::new("/") } else { folder }, &*word),
                };
                // A place has only one `*` in a name. A wider one may seal more, but shows nothing.
                let wide = widened(rest);
                if wide == rest || !matches!(wide.rsplit('/').next(), Some("*" | ".*")) {
                    places.push(Place::new(Mark::Seal, start, &wide));
                }
                places.extend(among_known_hosts(&own, &start.join(rest)));
                for file in globbed(start, rest) {
                    let is_hidden = inside(&own, &file).is_some_and(|it| !it.contains(".."));
                    places.extend(is_hidden.then(|| Place::new(Mark::Read, &file, "")));
                    places.push(Place::new(Mark::Seal, &file, ""));
                    waiting.push(file);
                }
            }
            files.push(file);
        }
    }
    (places, files)
}

/// The part of `path` below `folder`, however it reaches that.
fn inside<'p>(folder: &Path, path: &'p Path) -> Option<&'p str> {
    let real = folder.canonicalize().ok()?;
    let above = path.ancestors().find(|it| it.canonicalize().is_ok_and(|it| it == real))?;
    path.strip_prefix(above).ok()?.to_str()
}

/// A server may write the names that start so, and must not make one that ssh then includes.
fn among_known_hosts(own: &Path, included: &Path) -> Vec<Place> {
    const START: &str = "known_hosts";
    let pattern = inside(own, included).unwrap_or_default();
    let (wide, sealed) = (widened(pattern), |rest: &str| Place::new(Mark::OwnSeal, own, rest));
    if pattern.starts_with(START) {
        return vec![sealed(&wide)];
    }
    let head = pattern.split_inclusive(['*', '/']).next().unwrap_or_default();
    let end = wide.split_once('*').filter(|_| is_match(head, START.as_ref(), libc::FNM_CASEFOLD));
    let Some((_, end)) = end else { return Vec::new() };
    // `*_hosts.conf` also matches `known_hosts.conf`.
    let splits = (1..=START.len()).filter_map(|at| end.split_at_checked(at));
    let overlaps = splits.filter(|(shared, _)| START.ends_with(&shared.to_ascii_lowercase()));
    let ends = overlaps.map(|(_, rest)| rest.to_owned()).chain([format!("*{end}")]);
    ends.map(|end| sealed(&format!("{START}{end}"))).collect()
}

/// The pattern with a single `*` in each name, from its first wildcard to its last.
fn widened(pattern: &str) -> String {
    let widen = |name: &str| match name
        .split_once(['*', '?', '['])
        .zip(name.rsplit_once(['*', '?', ']']))
    {
        Some(((start, _), (_, end))) if start.len() + end.len() < name.len() => {
            format!("{start}*{end}")
        }
        _ => name.to_owned(),
    };
    pattern.split('/').map(widen).collect::<Vec<_>>().join("/")
}

fn is_match(pattern: &str, name: &OsStr, flags: c_int) -> bool {
    // To ssh, only `!` negates a class.
    let pattern = CString::new(pattern.replace("[^", r"[\^"));
    let texts = pattern.ok().zip(CString::new(name.as_encoded_bytes()).ok());
    // SAFETY: both are C strings that outlive the call, which only reads them.
    texts.is_some_and(|(pattern, name)| unsafe {
        libc::fnmatch(pattern.as_ptr(), name.as_ptr(), libc::FNM_PERIOD | flags) == 0
    })
}

/// The files under `start` that match `rest`, as glob(3) reads that.
fn globbed(start: &Path, rest: &str) -> impl Iterator<Item = PathBuf> {
    let below = |folders: Vec<PathBuf>, pattern: &str| {
        let within = |folder: PathBuf| match pattern.contains(['*', '?', '[']) {
            true => names(&folder)
                .filter(|it| is_match(pattern, it, 0))
                .map(|it| folder.join(it))
                .collect(),
            false => vec![folder.join(pattern)],
        };
        folders.into_iter().flat_map(within).collect()
    };
    let patterns = rest.split('/').filter(|name| !name.is_empty());
    patterns.fold(vec![start.to_owned()], below).into_iter().filter(|it| it.is_file())
}

/// The paths on an `Include` line.
pub(super) fn included(line: &str) -> Vec<String> {
    let is_gap = |c: char| c.is_whitespace() || c == '=';
    let is_include = |word: &str| word.trim_matches('"').eq_ignore_ascii_case("include");
    let Some((_, rest)) = line.trim().split_once(is_gap).filter(|(word, _)| is_include(word))
    else {
        return Vec::new();
    };
    let mut chars = rest.trim_start_matches(is_gap).chars().peekable();
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    while let Some(c) = chars.next() {
        match (c, quote) {
            (' ' | '\t', None) => words.extend(word.take()),
            ('#', None) if word.is_none() => break,
            ('"' | '\'', None) => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            _ if Some(c) == quote => quote = None,
            ('\\', _) => {
                let escapes = |c: &char| "\"'\\".contains(*c) || *c == ' ' && quote.is_none();
                word.get_or_insert_default().push(chars.next_if(escapes).unwrap_or(c));
            }
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.iter().chain(&word).filter(|word| !word.is_empty()).map(|it| unescaped(it)).collect()
}

/// ssh hands each word to glob(3), which takes off a second layer of backslashes.
fn unescaped(word: &str) -> String {
    let mut chars = word.chars().peekable();
    // An escaped wildcard must not become one.
    let next = || match chars.next()? {
        '\\' => chars.next_if(|c| !"*?[".contains(*c)).or(Some('\\')),
        other => Some(other),
    };
    std::iter::from_fn(next).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_split_as_ssh_splits_it() {
        let lines: [(&str, &[&str]); 8] = [
            (" include = a \"b c\"\td/* # e", &["a", "b c", "d/*"]),
            ("Include 'a b' 'c\"d' ''", &["a b", "c\"d"]),
            (r#"Include a\ b "c\ d" e\'f"#, &["a b", "c d", "e'f"]),
            (r#"Include ~/"a b"/c d""e"#, &["~/a b/c", "de"]),
            (r##"Include "#a" b#c"##, &["#a", "b#c"]),
            (r"Include a\b c\\\\d e\*", &["ab", r"c\d", r"e\*"]),
            ("\"Include\" a", &["a"]),
            ("IncludeNot a", &[]),
        ];
        for (line, paths) in lines {
            assert_eq!(included(line), paths, "{line}");
        }
    }
}
