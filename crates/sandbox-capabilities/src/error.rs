/// A fault in a block, an entry, a host or an address range.
///
/// Its message quotes the offending text, escaped and cut short, so it is safe in a terminal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}{}{message}", if place.is_empty() { "" } else { ": " })]
pub struct Error {
    fault: BlockFault,
    place: String,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BlockFault {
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
    pub(crate) fn new(fault: BlockFault, message: impl Into<String>) -> Self {
        Self { fault, place: String::new(), message: message.into() }
    }

    pub(crate) fn about(fault: BlockFault, text: &str, problem: &str) -> Self {
        let shown: String = text.chars().take(QUOTED_CHARS).collect();
        let cut = if shown.len() < text.len() { "..." } else { "" };
        Self::new(fault, format!("{shown:?}{cut} {problem}"))
    }

    pub(crate) fn at(mut self, place: impl Into<String>) -> Self {
        self.place = place.into();
        self
    }

    pub(crate) fn is_wrong_type(&self) -> bool {
        self.fault == BlockFault::WrongType
    }

    /// Where in the block the fault is, such as `filesystem.read[1]`. Empty for the block itself.
    pub fn place(&self) -> &str {
        &self.place
    }

    /// A stable code for the kind of fault.
    pub fn code(&self) -> &'static str {
        match self.fault {
            BlockFault::WrongType => "capabilities.wrong-type",
            BlockFault::UnknownMember => "capabilities.unknown-member",
            BlockFault::RelativePath => "capabilities.relative-path",
            BlockFault::BadPath => "capabilities.bad-path",
            BlockFault::BadHost => "capabilities.bad-host",
            BlockFault::BadPort => "capabilities.bad-port",
            BlockFault::BadVariable => "capabilities.bad-variable",
            BlockFault::BadRange => "capabilities.bad-range",
        }
    }
}
