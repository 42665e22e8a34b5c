//! Case folding, for values and for argument names.

use std::sync::LazyLock;

use toolbound_jcs::caseless;

/// Unicode simple case folding: one character to one, so `?` and classes keep their meaning.
pub(crate) fn fold_char(c: char) -> char {
    fn only(mut chars: impl Iterator<Item = char>) -> Option<char> {
        chars.next().filter(|_| chars.next().is_none())
    }
    match c {
        _ if c.is_ascii() => c.to_ascii_lowercase(),
        // Dotless i has `I` as its capital, but folds to itself.
        'ı' => c,
        // The two `st` ligatures fold together, though neither has a one-letter capital.
        '\u{fb05}' => '\u{fb06}',
        _ => {
            let upper = only(c.to_uppercase()).unwrap_or(c);
            only(upper.to_lowercase()).unwrap_or(c)
        }
    }
}

/// Folds only the pairs that every NTFS volume has in its table, which leaves out the Kelvin sign,
/// `ſ`, and the letters that Unicode has paired since.
pub(crate) fn fold_as_ntfs(c: char) -> char {
    let is_old = matches!(c, 'A'..='Z' | 'À'..='Ž' | 'Ά'..='Ϋ' | 'Ё'..='Я' | 'Ґ'..='Ҿ' | 'Ա'..='Ֆ' | 'Ḁ'..='Ỹ' | 'Ａ'..='Ｚ');
    let lower = if is_old { fold_char(c) } else { c };
    if lower.to_uppercase().eq([c]) { lower } else { c }
}

/// The characters from `low` to `high` that fold to another.
pub(crate) fn cased_in(low: char, high: char) -> impl Iterator<Item = char> {
    // Only the first two planes have cased letters.
    static BEYOND_ASCII: LazyLock<Vec<char>> =
        LazyLock::new(|| ('\u{80}'..='\u{1FFFF}').filter(|&c| fold_char(c) != c).collect());
    let table: &[char] = if high.is_ascii() { &[] } else { &BEYOND_ASCII };
    let beyond = table.iter().skip(table.partition_point(|&c| c < low));
    (low.max('A')..=high.min('Z')).chain(beyond.copied().take_while(move |&c| c <= high))
}

/// An argument's name, which can tell when a lax server would take another name for it.
#[derive(Debug, Clone)]
pub(crate) struct Name<S> {
    text: S,
    /// Kept only for a name beyond ASCII.
    folded: Option<Box<str>>,
}

impl<S: AsRef<str>> Name<S> {
    #[inline]
    pub(crate) fn new(text: S) -> Self {
        let folded = (!text.as_ref().is_ascii()).then(|| caseless(text.as_ref()).collect());
        Self { text, folded }
    }

    #[inline]
    pub(crate) fn as_str(&self) -> &str {
        self.text.as_ref()
    }

    #[inline]
    fn caseless(&self) -> &str {
        self.folded.as_deref().unwrap_or(self.as_str())
    }

    /// Whether the two are equal or [look alike](toolbound_jcs::is_lookalike), with no new folding.
    #[inline]
    pub(crate) fn resembles<T: AsRef<str>>(&self, other: &Name<T>) -> bool {
        self.caseless().eq_ignore_ascii_case(other.caseless())
    }

    /// An order in which names that resemble each other are equal.
    pub(crate) fn cmp_caseless<T: AsRef<str>>(&self, other: &Name<T>) -> std::cmp::Ordering {
        let lower = |byte: u8| byte.to_ascii_lowercase();
        self.caseless().bytes().map(lower).cmp(other.caseless().bytes().map(lower))
    }
}
