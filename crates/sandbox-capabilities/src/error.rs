/// A fault in a block, an entry, a host or an address range.
///
/// Its message quotes the offending text, escaped and cut short, so it is safe in a terminal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}{}{message}", if place.is_empty() { "" } else { ": " })]
pub struct Error {
    code: &'static str,
    place: String,
    message: String,
}

pub(crate) const WRONG_TYPE: &str = "capabilities.wrong-type";
pub(crate) const UNKNOWN_MEMBER: &str = "capabilities.unknown-member";
pub(crate) const RELATIVE_PATH: &str = "capabilities.relative-path";
pub(crate) const BAD_PATH: &str = "capabilities.bad-path";
pub(crate) const BAD_HOST: &str = "capabilities.bad-host";
pub(crate) const BAD_PORT: &str = "capabilities.bad-port";
pub(crate) const BAD_VARIABLE: &str = "capabilities.bad-variable";
pub(crate) const BAD_RANGE: &str = "capabilities.bad-range";

const QUOTED_CHARS: usize = 200;

impl Error {
    pub(crate) fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, place: String::new(), message: message.into() }
    }

    pub(crate) fn about(code: &'static str, text: &str, problem: &str) -> Self {
        let shown: String = text.chars().take(QUOTED_CHARS).collect();
        let cut = if shown.len() < text.len() { "..." } else { "" };
        Self::new(code, format!("{shown:?}{cut} {problem}"))
    }

    pub(crate) fn at(mut self, place: impl Into<String>) -> Self {
        self.place = place.into();
        self
    }

    /// Where in the block the fault is, such as `filesystem.read[1]`. Empty for the block itself.
    pub fn place(&self) -> &str {
        &self.place
    }

    /// A stable code for the kind of fault.
    pub fn code(&self) -> &'static str {
        self.code
    }
}
