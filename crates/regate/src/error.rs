use toolbound_jcs::{FieldError, FieldFault};

/// Why a lock, a baseline or a saved offer could not be read or written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It is not strict JSON. The message gives the line and column.
    #[error("{0}")]
    Json(#[from] toolbound_jcs::Error),
    /// A member is missing, unknown or wrong.
    #[error("{place}: {problem}")]
    #[non_exhaustive]
    Malformed {
        /// The path to it, such as `servers.fs.tools.read_file`, escaped.
        place: String,
        /// What is wrong there.
        problem: String,
    },
    /// A newer program wrote it.
    #[error("it has format version {found}, and this program reads up to {supported}; upgrade it")]
    #[non_exhaustive]
    NewerFormat {
        /// The version in the file.
        found: u64,
        /// The newest version that this crate reads.
        supported: u64,
    },
}

impl From<FieldError> for Error {
    fn from(error: FieldError) -> Self {
        if let FieldFault::Missing(name) = &error.fault {
            return Self::malformed(error.place, format_args!("has no `{name}`"));
        }
        let (place, problem) = error.into_parts();
        Self::malformed(place, problem)
    }
}

impl Error {
    pub(crate) fn malformed(place: String, problem: impl std::fmt::Display) -> Self {
        let place = if place.is_empty() { "top level".to_owned() } else { place };
        Self::Malformed { place, problem: problem.to_string() }
    }

    /// A stable code for the kind of fault.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Json(error) => error.code(),
            Self::Malformed { .. } => "regate.malformed",
            Self::NewerFormat { .. } => "regate.newer-format",
        }
    }
}
