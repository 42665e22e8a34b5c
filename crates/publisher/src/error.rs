use toolbound_wire::Inert;

/// Why labels could not be read, or declarations signed or served.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The labels file is wrong.
    #[error("line {line}: {}{}{}", Inert(field), if field.is_empty() { "" } else { ": " }, Inert(problem))]
    #[non_exhaustive]
    Labels {
        /// The line at fault, from 1.
        line: usize,
        /// The dotted path of the field at fault. Empty where the file is not TOML.
        field: String,
        /// What is wrong.
        problem: String,
    },
    /// The previous bundle has a version number that cannot be raised.
    #[error("the previous bundle's `{field}` is not a number below 2^63")]
    #[non_exhaustive]
    BadVersion {
        /// The member at fault.
        field: &'static str,
    },
    /// A bundle, a declaration or an attestation was refused.
    #[error(transparent)]
    Declarations(#[from] toolbound_declarations::Error),
}

impl Error {
    /// A stable name for the cause, such as `publisher.bad-labels`.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Labels { .. } => "publisher.bad-labels",
            Self::BadVersion { .. } => "publisher.bad-version",
            Self::Declarations(source) => source.code(),
        }
    }
}

impl From<toolbound_jcs::Error> for Error {
    fn from(source: toolbound_jcs::Error) -> Self {
        Self::Declarations(source.into())
    }
}
