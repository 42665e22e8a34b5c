//! What a string becomes at a server that drops parts of it, before or after it decodes it.
//!
//! Only `not` asks, since one stray character takes a name out of what it refuses.

use percent_encoding::percent_decode_str;

use super::path::is_dots;
use super::{Slot, Style, Text, Windows, canonical};
use crate::kinds::Mode;
use crate::limits::{Budget, Spent};

/// Past this many, a string is too costly to check.
const MAX_FORMS: usize = 512;
/// The steps that each byte of one is worth, to make it and to read it.
const BYTE_STEPS: usize = 32;

/// Every other string that some order of the losses makes of the value, or of its first reading.
pub(crate) fn undisguised(
    value: &Text<'_>,
    Mode { kind, style }: Mode,
    budget: &mut Budget,
) -> Result<Vec<String>, Spent> {
    let Ok(text) = value.read(Slot::TEXT, style) else { return Ok(Vec::new()) };
    budget.spend(text.len() / 8)?;
    let is_odd = |c: char| is_blank(c) || matches!(c, '?' | '#' | ';' | '%' | '\\' | '$');
    let is_padded = text.contains("./") || text.ends_with('.');
    // Its first reading may start with a later segment.
    let has_drive = text.split('/').any(|it| without_drive(it).len() < it.len());
    // A path that is known to be for Windows has no reading if it names a stream.
    let has_stream = style.windows == Windows::Maybe && text.contains(':');
    if !text.contains(is_odd) && !is_padded && !has_drive && !has_stream {
        return Ok(Vec::new());
    }
    budget.spend(text.len().saturating_mul(BYTE_STEPS))?;
    let mut all = vec![text.to_owned()];
    all.extend(value.read(Slot::first(kind), style).ok().filter(|it| *it != text).map(Into::into));
    let mut done = 0;
    while let Some(form) = all.get(done) {
        let streamless = has_stream.then(|| by_segment(form, |name| before(name, ":")));
        for next in losses(form, style).into_iter().chain(streamless) {
            budget.spend(all.len() * (1 + next.len() / 256))?;
            if !all.contains(&next) {
                budget.spend(next.len().saturating_mul(BYTE_STEPS))?;
                all.push(next);
            }
        }
        if all.len() > MAX_FORMS {
            return Err(Spent);
        }
        done += 1;
    }
    all.remove(0);
    Ok(all)
}

fn losses(text: &str, style: Style) -> [String; 9] {
    [
        before(text, "?").to_owned(),
        before(text, "#").to_owned(),
        before(text, ";").to_owned(),
        text.trim_matches(is_blank).replace(['\t', '\r', '\n'], ""),
        by_segment(text, without_parameters),
        by_segment(text, without_padding),
        without_drive(text).to_owned(),
        text.replace('\\', "/"),
        canonical(&Vec::from_iter(percent_decode_str(text)), style),
    ]
}

fn by_segment(text: &str, change: fn(&str) -> &str) -> String {
    Vec::from_iter(text.split('/').map(change)).join("/")
}

fn before<'t>(text: &'t str, end: &str) -> &'t str {
    text.split_once(end).map_or(text, |(head, _)| head)
}

/// What one language or another trims.
fn is_blank(c: char) -> bool {
    c <= ' ' || c.is_whitespace() || c == '\u{feff}'
}

/// A servlet container drops `;a=b`, and on NTFS `name::$DATA` is `name`.
fn without_parameters(segment: &str) -> &str {
    let name = before(segment, ";");
    name.split_once(":$").map_or(name, |(name, _)| name.trim_end_matches(':'))
}

/// On Windows `C:name` is `name` in that drive's current folder.
fn without_drive(text: &str) -> &str {
    let rest = text.strip_prefix(|c: char| c.is_ascii_alphabetic());
    rest.and_then(|it| it.strip_prefix(':')).unwrap_or(text)
}

/// Windows drops the dots and spaces that a name ends in.
fn without_padding(segment: &str) -> &str {
    match segment.trim_end_matches(is_blank) {
        dots if is_dots(dots) => dots,
        name => name.trim_end_matches(|c| c == '.' || is_blank(c)),
    }
}
