/// How to read JSON. [`Document::parse`](crate::Document::parse) uses the default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parser {
    pub(crate) max_depth: usize,
    pub(crate) max_values: usize,
    pub(crate) lone_surrogates: bool,
}

impl Default for Parser {
    fn default() -> Self {
        Self::new()
    }
}

impl Parser {
    /// The most that [`Parser::with_max_depth`] accepts, so that recursion fits a thread's stack.
    pub const DEEPEST: usize = 512;

    /// A strict parser that allows 128 levels of nesting.
    pub const fn new() -> Self {
        Self { max_depth: 128, max_values: usize::MAX, lone_surrogates: false }
    }

    /// Allows this many nested arrays and objects, up to [`Parser::DEEPEST`].
    #[must_use]
    pub fn with_max_depth(self, levels: usize) -> Self {
        Self { max_depth: levels.min(Self::DEEPEST), ..self }
    }

    /// Indexes at most this many values and keys. Each takes 16 bytes.
    #[must_use]
    pub const fn with_max_values(self, count: usize) -> Self {
        Self { max_values: count, ..self }
    }

    /// Lets half a surrogate pair stand in a string value, though never in an indexed key.
    ///
    /// JavaScript programs write these when they cut text, and a relay should not care. Such a
    /// string has no [`as_str`](crate::Node::as_str) and no canonical form.
    #[must_use]
    pub const fn allow_lone_surrogates(self) -> Self {
        Self { lone_surrogates: true, ..self }
    }
}
