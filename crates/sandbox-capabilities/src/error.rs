/// A fault in a block, an entry, a host or an address range.
///
/// Its message quotes the offending text, escaped and cut short, so it is safe in a terminal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}{}{message}", if place.is_empty() { "" } else { ": " })]
pub struct Error {
    fault: Fault,
    place: String,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    WrongType,
    UnknownMember,
    RelativePath,
    BadPath,
    BadHost,
    BadPort,
    BadVariable,
    BadRange,
}

const QUOTED_CHARS: usize = 200;

impl Error {
    pub(crate) fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self { fault, place: String::new(), message: message.into() }
    }

    pub(crate) fn about(fault: Fault, text: &str, problem: &str) -> Self {
        let shown: String = text.chars().take(QUOTED_CHARS).collect();
        let cut = if shown.len() < text.len() { "..." } else { "" };
        Self::new(fault, format!("{shown:?}{cut} {problem}"))
    }

    pub(crate) fn at(mut self, place: impl Into<String>) -> Self {
        self.place = place.into();
        self
    }

    pub(crate) fn is_wrong_type(&self) -> bool {
        self.fault == Fault::WrongType
    }

    /// Where in the block the fault is, such as `filesystem.read[1]`. Empty for the block itself.
    pub fn place(&self) -> &str {
        &self.place
    }

    /// A stable code for the kind of fault.
    pub fn code(&self) -> &'static str {
        match self.fault {
            Fault::WrongType => "capabilities.wrong-type",
            Fault::UnknownMember => "capabilities.unknown-member",
            Fault::RelativePath => "capabilities.relative-path",
            Fault::BadPath => "capabilities.bad-path",
            Fault::BadHost => "capabilities.bad-host",
            Fault::BadPort => "capabilities.bad-port",
            Fault::BadVariable => "capabilities.bad-variable",
            Fault::BadRange => "capabilities.bad-range",
        }
    }
}
