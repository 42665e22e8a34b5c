//! Paths as Windows opens them.
//!
//! Win32 tidies a path before it opens it, and runtimes that put `\\?\` in front do not. So a
//! spelling that it would tidy, such as `work.`, names one thing or another, and is refused.

use std::borrow::Cow;

/// Why Windows has no single meaning for a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Fault {
    #[error("it names a drive but not its root, so it starts from a folder that is unknown")]
    DriveRelative,
    #[error("it is a device path, or a verbatim one with a dot segment or a `/`")]
    DevicePath,
    #[error("it does not name both a server and a share")]
    NoShare,
    #[error("it climbs above its drive, share or root")]
    AboveRoot,
    #[error("a name in it ends in a dot or a space, which some programs drop")]
    Padded,
    #[error("a name in it has a `:`, which starts an alternate stream")]
    Stream,
    #[error("a name in it is reserved for a device")]
    Device,
    #[error("a name in it has a control character or one of `<>\"|`, or a URL has a backslash")]
    Character,
    #[error("it becomes an absolute path only once it is decoded or normalised")]
    HiddenRoot,
    #[error("a name in it may be the 8.3 alias of one that the rule refuses; send the long name")]
    ShortName,
    #[error("it leads to a share that no rule names, so its links cannot be looked up")]
    UnnamedShare,
}

pub(crate) const SEPARATORS: [char; 2] = ['/', '\\'];

fn strip_caseless<'t>(text: &'t str, start: &str) -> Option<&'t str> {
    let (head, rest) = text.split_at_checked(start.len())?;
    head.eq_ignore_ascii_case(start).then_some(rest)
}

fn after_drive(text: &str) -> Option<&str> {
    text.strip_prefix(|c: char| c.is_ascii_alphabetic())?.strip_prefix(':')
}

fn after_two_separators(text: &str) -> Option<&str> {
    text.strip_prefix(SEPARATORS)?.strip_prefix(SEPARATORS)
}

/// What follows `file:`, from the place where a drive would be.
fn at_drive(rest: &str) -> &str {
    strip_caseless(rest, "//localhost/").unwrap_or(rest.trim_start_matches('/'))
}

/// VS Code encodes the colon of a drive, as in `file:///c%3A/a`.
fn with_drive_decoded(text: &str) -> Option<String> {
    let local = at_drive(strip_caseless(text, "file:")?);
    let colon = local.strip_prefix(|c: char| c.is_ascii_alphabetic())?;
    let rest = strip_caseless(colon, "%3a")?;
    Some([text.strip_suffix(colon)?, ":", rest].concat())
}

/// The path in a `file:` URL, such as `C:/a`, `//server/share/a` or `/a`. Any other string stays.
pub(crate) fn without_scheme(text: &str) -> Cow<'_, str> {
    if let Some(decoded) = with_drive_decoded(text) {
        return without_scheme(&decoded).into_owned().into();
    }
    let Some(rest) = strip_caseless(text, "file:") else { return text.into() };
    let path = rest.strip_prefix("//").filter(|it| it.is_empty() || it.starts_with('/'));
    Some(at_drive(rest)).filter(|it| after_drive(it).is_some()).or(path).unwrap_or(rest).into()
}

/// Whether it starts with a drive or a server, alone or in a `file:` URL.
pub(crate) fn has_volume(text: &str) -> bool {
    let path = &*without_scheme(text);
    after_drive(path).is_some() || after_two_separators(path).is_some()
}

/// `\\?\C:\a` as `C:\a`, and `\\?\UNC\server\share` as `server\share` after a `true`.
fn without_verbatim(text: &str) -> Option<(bool, &str)> {
    let rest = text.strip_prefix(r"\\?\")?;
    let on_share = strip_caseless(rest, r"UNC\").map(|it| (true, it));
    on_share.or_else(|| after_drive(rest).map(|_| (false, rest)))
}

/// With `/` between its names. A share keeps `\\` in front, so that no rooted pattern matches it.
pub(super) fn respell(text: &str) -> String {
    if strip_caseless(text, "file:").is_some() {
        return with_drive_decoded(text).unwrap_or_else(|| text.to_owned());
    }
    // Nothing resolves the dots in a verbatim path, unless a server takes the prefix off first.
    let is_tidy =
        |(_, it): &(bool, &str)| !it.split(SEPARATORS).any(|name| matches!(name, "." | ".."));
    let verbatim = without_verbatim(text).filter(is_tidy);
    let (on_share, rest) =
        verbatim.or(after_two_separators(text).map(|it| (true, it))).unwrap_or((false, text));
    [if on_share { r"\\" } else { "" }, &rest.replace('\\', "/")].concat()
}

/// For a path that has been through [`respell`].
pub(super) fn check_path(text: &str) -> Result<(), Fault> {
    let path = &*without_scheme(text);
    if path.len() < text.len() && text.contains('\\') {
        return Err(Fault::Character);
    }
    let names = if let Some(rest) = after_drive(path) {
        rest.strip_prefix('/').ok_or(Fault::DriveRelative)?
    } else if let Some(rest) = after_two_separators(path) {
        let mut parts = rest.splitn(3, '/');
        match (parts.next(), parts.next()) {
            (Some("." | "?"), _) => return Err(Fault::DevicePath),
            (Some(server), Some(share)) if !server.is_empty() && !share.is_empty() => {
                [server, share].into_iter().try_for_each(check_spelling)?
            }
            _ => return Err(Fault::NoShare),
        }
        parts.next().unwrap_or_default()
    } else if path.starts_with("/??/") {
        return Err(Fault::DevicePath);
    } else {
        path
    };
    let mut depth = 0_usize;
    for name in names.split('/') {
        match name {
            "" | "." => {}
            ".." => depth = depth.checked_sub(1).ok_or(Fault::AboveRoot)?,
            _ if is_device(name) => return Err(Fault::Device),
            _ => check_spelling(name).map(|()| depth += 1)?,
        }
    }
    Ok(())
}

fn check_spelling(name: &str) -> Result<(), Fault> {
    if name.contains(':') {
        Err(Fault::Stream)
    } else if name.ends_with(['.', ' ']) {
        Err(Fault::Padded)
    } else if name.contains(|c| c < ' ' || matches!(c, '<' | '>' | '"' | '|')) {
        Err(Fault::Character)
    } else {
        Ok(())
    }
}

/// For a string that may be no path. It refuses only what would leave the folder that it spells.
pub(super) fn check_other(text: &str) -> Result<(), Fault> {
    let is_padded_dots = |name: &str| {
        name.len() > 2 && name.starts_with("..") && name.trim_matches(['.', ' ']).is_empty()
    };
    let mut names = text.split(SEPARATORS);
    if has_volume(text) {
        Err(Fault::HiddenRoot)
    } else if text.starts_with(r"\??\") || text.starts_with("/??/") {
        Err(Fault::DevicePath)
    } else if names.clone().any(|name| is_padded_dots(name) && name.contains(' ')) {
        Err(Fault::Padded)
    } else if names.rfind(|name| !matches!(*name, "" | ".")).is_some_and(is_device) {
        Err(Fault::Device)
    } else {
        Ok(())
    }
}

/// Before Windows 11, an extension does not stop a name from being a device's.
fn is_device(name: &str) -> bool {
    let stem = name.split(['.', ':']).next().unwrap_or(name).trim_end_matches(' ');
    let port = strip_caseless(stem, "com").or_else(|| strip_caseless(stem, "lpt"));
    port.is_some_and(|it| matches!(it.as_bytes(), [b'1'..=b'9']) || matches!(it, "¹" | "²" | "³"))
        || ["con", "prn", "aux", "nul", "conin$", "conout$"]
            .iter()
            .any(|it| stem.eq_ignore_ascii_case(it))
}

/// Whether some name has the form of a generated 8.3 alias, such as `ENV~1` or `SECRET~2.TXT`.
pub(crate) fn has_short_name(text: &str) -> bool {
    // A server may trim the ends, so only the last word counts.
    let is_in_stem = |c: &char| !c.is_whitespace() && !matches!(c, ':' | '/' | '\\');
    text.match_indices('~').filter_map(|(at, _)| text.get(..at).zip(text.get(at + 1..))).any(
        |(before, number)| {
            let after = number.trim_start_matches(|c: char| c.is_ascii_digit());
            after.len() < number.len()
                && (1..=6).contains(&before.chars().rev().take_while(is_in_stem).take(7).count())
                && !after.starts_with(|c: char| c.is_ascii_alphabetic())
        },
    )
}

/// Refuses a reading that may name a file by an alias, or a stream of one. It may be prose or a URL.
pub(crate) fn check_own_names(read: &str, aliases: bool, streams: bool) -> Result<(), Fault> {
    let path = &*without_scheme(read);
    let mut names = after_drive(path).unwrap_or(path).split(SEPARATORS);
    // Windows opens nothing under a name such as `https:`.
    if names.clone().any(|name| name.len() > 2 && name.ends_with(':')) {
        return Ok(());
    }
    let is_one_word = |text: &str| {
        !text.trim_matches(|c: char| c == '.' || c.is_whitespace()).contains(char::is_whitespace)
    };
    let is_alias = |name: &str| {
        name.split(':').next().is_some_and(|file| is_one_word(file) && has_short_name(file))
    };
    // `Note: see a.md` is taken for prose, and `key.pem: a.md` is not.
    let is_stream = |name: &str| {
        let word = name.split_once(':').and_then(|(file, _)| file.split_whitespace().next_back());
        name.contains(':') && (is_one_word(name) || word.is_some_and(|it| it.contains('.')))
    };
    // With its type, a stream can be the file itself, or a folder.
    let is_typed = |rest: &str| rest.starts_with(|c: char| c.is_ascii_alphabetic());
    if aliases && names.clone().any(is_alias) {
        Err(Fault::ShortName)
    } else if streams
        && (names.next_back().is_some_and(is_stream) || path.split(":$").skip(1).any(is_typed))
    {
        Err(Fault::Stream)
    } else {
        Ok(())
    }
}

/// A path or a link's target in the form that a resolver takes: `C:/a`, `//server/share/a` or `/a`.
pub(crate) fn for_lookup(path: &str) -> String {
    let path = strip_caseless(path, r"\??\").map_or(path.to_owned(), |it| format!(r"\\?\{it}"));
    let (on_share, rest) = without_verbatim(&path).unwrap_or((false, &path));
    [if on_share { "//" } else { "" }, &rest.replace('\\', "/")].concat()
}

/// How much of a path [for lookup](for_lookup) is its drive or its share.
pub(crate) fn volume_len(path: &[u8]) -> usize {
    match path {
        [letter, b':', ..] if letter.is_ascii_alphabetic() => 2,
        [b'/', b'/', ..] => {
            let mut ends = path.iter().enumerate().filter(|(_, byte)| **byte == b'/');
            ends.nth(3).map_or(path.len(), |(at, _)| at)
        }
        _ => 0,
    }
}

/// The share that a path [for lookup](for_lookup) is on, in lower case.
pub(crate) fn share_of(path: &[u8]) -> Option<Vec<u8>> {
    let volume = path.get(..volume_len(path))?.to_ascii_lowercase();
    // A folder in which a local disk is mounted is a link to this form.
    (volume.starts_with(b"//") && !volume.starts_with(b"//?/volume{")).then_some(volume)
}
