//! Keys that a parser which ignores case could take for each other.

/// Whether `key` is not `name`, yet a parser that ignores case could take it for that.
#[inline]
pub fn is_lookalike(key: &str, name: &str) -> bool {
    if key.is_ascii() && name.is_ascii() {
        return key != name && key.eq_ignore_ascii_case(name);
    }
    key != name && caseless(key).eq(caseless(name))
}

/// The form that a key shares with its [look-alikes](is_lookalike), for sorting many.
///
/// It joins whatever simple folding, full folding or a Turkish or Lithuanian locale would join:
/// `ſ` and `s`, `ẞ` and `ss`, `İ` and `i`.
pub fn caseless(key: &str) -> impl Iterator<Item = char> {
    const COMBINING_DOT: char = '\u{307}';
    key.chars()
        .flat_map(char::to_lowercase)
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
        .filter(|c| *c != COMBINING_DOT)
}
