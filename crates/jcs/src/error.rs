use std::fmt;

/// What was wrong with some JSON, and where. It never quotes the input.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Error {
    kind: ErrorKind,
    position: Option<Position>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Position {
    offset: usize,
    line: usize,
    column: usize,
}

/// The cause of an [`Error`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The grammar wanted something else here.
    #[error("expected {0}")]
    Expected(&'static str),
    /// The input stops inside a value.
    #[error("the JSON ends too early")]
    Truncated,
    /// The input is not UTF-8.
    #[error("invalid UTF-8")]
    InvalidUtf8,
    /// The input starts with a byte order mark.
    #[error("a byte order mark is not JSON; save the text as UTF-8 without one")]
    ByteOrderMark,
    /// An object has one key twice, perhaps spelled with different escapes.
    #[error("duplicate key")]
    DuplicateKey,
    /// A `\u` escape holds half of a surrogate pair.
    #[error("a \\u escape holds half of a surrogate pair")]
    LoneSurrogate,
    /// A number has no finite double.
    #[error("a number is too large for a double")]
    NumberOutOfRange,
    /// Arrays and objects nest deeper than this limit.
    #[error("nested deeper than {0} levels")]
    TooDeep(usize),
    /// There are more values and keys than this limit.
    #[error("more than {0} values")]
    TooManyValues(usize),
    /// The input has 4 GiB or more.
    #[error("the JSON has 4 GiB or more")]
    TooLarge,
    /// A `Serialize` implementation failed, or made something that JSON cannot hold.
    #[error("cannot be written as JSON: {0}")]
    Unserializable(String),
    /// Text is not `sha256-` and 43 base64url characters.
    #[error("a digest is `sha256-` and 43 base64url characters")]
    MalformedDigest,
}

impl Error {
    #[cold]
    pub(crate) fn at(kind: ErrorKind, input: &[u8], offset: usize) -> Self {
        let before = input.get(..offset).unwrap_or(input);
        let line_start = memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1);
        let is_first_byte_of_char = |byte: &&u8| **byte & 0xC0 != 0x80;
        let position = Position {
            offset,
            line: memchr::memchr_iter(b'\n', before).count() + 1,
            column: before.iter().skip(line_start).filter(is_first_byte_of_char).count() + 1,
        };
        Self { kind, position: Some(position) }
    }

    pub(crate) fn new(kind: ErrorKind) -> Self {
        Self { kind, position: None }
    }

    /// The cause.
    pub fn kind(&self) -> &ErrorKind {
        &self.kind
    }

    /// The byte offset of the fault in the input, where there was one.
    pub fn offset(&self) -> Option<usize> {
        self.position.map(|position| position.offset)
    }

    /// A stable name for the cause, such as `json.duplicate-key`.
    pub fn code(&self) -> &'static str {
        match self.kind {
            ErrorKind::Expected(_) | ErrorKind::Truncated | ErrorKind::ByteOrderMark => {
                "json.syntax"
            }
            ErrorKind::InvalidUtf8 => "json.invalid-utf8",
            ErrorKind::DuplicateKey => "json.duplicate-key",
            ErrorKind::LoneSurrogate => "json.lone-surrogate",
            ErrorKind::NumberOutOfRange => "json.number-out-of-range",
            ErrorKind::TooDeep(_) => "json.too-deep",
            ErrorKind::TooManyValues(_) => "json.too-many-values",
            ErrorKind::TooLarge => "json.too-large",
            ErrorKind::Unserializable(_) => "json.unserializable",
            ErrorKind::MalformedDigest => "digest.malformed",
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.position {
            Some(Position { line, column, .. }) => {
                write!(f, "{} at line {line}, column {column}", self.kind)
            }
            None => self.kind.fmt(f),
        }
    }
}
