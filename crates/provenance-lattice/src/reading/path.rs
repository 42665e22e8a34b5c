//! Percent-decoding and path normalisation.

use std::array;
use std::sync::LazyLock;

use percent_encoding::percent_decode;

use super::{Canonical, HOLE, ROUNDS, Role, Style, Unreadable, count_escapes, lax, opaque};

pub(super) struct Scan {
    pub(super) ascii: bool,
    pub(super) upper: bool,
    /// Nothing to decode or resolve, and no scheme. When in doubt, false.
    pub(super) normal: bool,
}

const NON_ASCII: u8 = 1;
const UPPER: u8 = 2;
const ENCODED: u8 = 4;
const NUL: u8 = 8;
const COLON: u8 = 16;
/// A separator followed by a separator or a dot.
const SUSPECT: u8 = 32;
const DOTS: u8 = 64;
/// What a URL parser may drop, or stop at.
const LAX: u8 = 128;

/// The flags that a byte sets by itself.
#[inline]
fn flags_of(byte: u8) -> u8 {
    (NON_ASCII * u8::from(byte >= 0x80))
        | (UPPER * u8::from(byte.is_ascii_uppercase()))
        | (ENCODED * u8::from((byte == b'%') | (byte == b'\\')))
        | (NUL * u8::from(byte == 0))
        | (COLON * u8::from(byte == b':'))
        | (DOTS * u8::from(byte == b'.'))
        | (LAX * u8::from((byte <= b' ') | (byte == b'?') | (byte == b'#') | (byte == b';')))
}

/// Quicker for a text that is too short for vector instructions.
static FLAGS: LazyLock<[u8; 256]> = LazyLock::new(|| array::from_fn(|byte| flags_of(byte as u8)));

/// One branch-free pass settles most strings.
#[inline]
fn flags(text: &str, flags_of: impl Fn(u8) -> u8) -> u8 {
    let (mut seen, mut previous) = (0, 0);
    for byte in text.bytes() {
        let is_suspect = (previous == b'/') & ((byte == b'/') | (byte == b'.'));
        seen |= flags_of(byte) | (SUSPECT * u8::from(is_suspect));
        previous = byte;
    }
    seen
}

#[inline]
pub(super) fn scan(text: &str, role: Role) -> Scan {
    let table = &*FLAGS;
    let seen = match text.len() {
        ..64 => flags(text, |byte| table.get(usize::from(byte)).copied().unwrap_or(u8::MAX)),
        _ => flags(text, flags_of),
    };
    let has = |flag: u8| seen & flag != 0;
    let odd = has(ENCODED)
        || (has(NUL) && !matches!(role, Role::Glob { .. }))
        || (has(COLON) && text.split('/').next().is_some_and(|head| head.contains(':')))
        || (text.ends_with('/') && text.len() > 1 && role != Role::Prefix)
        || ((has(SUSPECT) || text.starts_with('.'))
            && (text.contains("//") || text.split('/').any(is_dots)))
        || (has(DOTS) && has(LAX) && role == Role::Value && lax::may_hide_dots(text));
    Scan { ascii: !has(NON_ASCII), upper: has(UPPER), normal: !odd }
}

pub(super) fn is_dots(segment: &str) -> bool {
    segment == "." || segment == ".."
}

/// The string, then each round of decoding that changes it. Only the last can be an error.
pub(super) fn decodings(text: &str, role: Role, style: Style) -> Vec<Result<String, Unreadable>> {
    let mut rounds = vec![Ok(text.to_owned())];
    while let Some(Ok(last)) = rounds.last()
        && count_escapes(last) > 0
    {
        if rounds.len() > ROUNDS {
            rounds.truncate(1);
            rounds.push(Err(Unreadable::Unstable));
        } else {
            rounds.push(decode(last, role, style));
        }
    }
    rounds
}

/// Whether a server that honours only some of the separators could climb higher than any reading.
///
/// `/a/p%2fq/%2e%2e/%2e%2e/b` stays in `/a` both as sent and decoded. A URL parser takes the dots
/// but not the `%2f`, and reaches `/b`. That takes one `..` to cancel a segment that hides a
/// separator, and another to climb.
pub(super) fn climbs_over_mixed_separators(rounds: &[Result<String, Unreadable>]) -> bool {
    const SEPARATORS: [char; 2] = ['/', '\\'];
    let rounds = || rounds.iter().flatten();
    let spellings = SEPARATORS.into_iter().map(|separator| {
        let mut before = 0;
        let counts = rounds().map(|round| round.matches(separator).count());
        counts.filter(|&count| std::mem::replace(&mut before, count) < count).count()
    });
    let climbs = |last: &String| last.split(SEPARATORS).filter(|part| *part == "..").count();
    rounds().next_back().map_or(0, climbs) > 1 && spellings.sum::<usize>() > 1
}

fn decode(text: &str, role: Role, style: Style) -> Result<String, Unreadable> {
    // A decoded NUL must not pass for a wildcard.
    if text.contains("%00") || (text.contains(HOLE) && !matches!(role, Role::Glob { .. })) {
        return Err(Unreadable::Nul);
    }
    let decoded = opaque::read(percent_decode(&opaque::to_bytes(text)).collect())?;
    let canonical = Canonical::of(&decoded, style);
    if canonical.hides_escape { Err(Unreadable::HiddenEscape) } else { Ok(canonical.text) }
}

/// Resolves dot segments and collapses separators. The root stays `/`.
pub(super) fn normalise(
    text: &str,
    role: Role,
    backslash: bool,
    keep_trailing: bool,
) -> Result<String, Unreadable> {
    let is_glob = matches!(role, Role::Glob { .. });
    if !is_glob && text.contains(HOLE) {
        return Err(Unreadable::Nul);
    }
    let separator = |c: char| c == '/' || (c == '\\' && backslash && !is_glob);
    let mut out = String::with_capacity(text.len());
    if text.starts_with(separator) {
        out.push('/');
    }
    let root = out.len();
    for segment in text.split(separator) {
        match segment {
            "." | ".." if role != Role::Value => return Err(Unreadable::DotSegment),
            "" | "." => {}
            ".." if out.len() == root => return Err(Unreadable::AboveRoot),
            ".." => out.truncate(out.rfind('/').unwrap_or(0).max(root)),
            _ => {
                if out.len() > root {
                    out.push('/');
                }
                out.push_str(segment);
            }
        }
    }
    if keep_trailing && out.len() > root && text.ends_with(separator) {
        out.push('/');
    }
    Ok(out)
}
