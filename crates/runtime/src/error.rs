use std::fmt;
use std::path::{Path, PathBuf};

use crate::config::ConfigError;

/// Why a command could not run. Text from a server is not escaped here: show it through `Inert`.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message names its fields")]
pub enum Error {
    /// The config is wrong.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// There is no config yet.
    #[error("there is no config at {}; `toolbound wrap` or `toolbound add NAME -- COMMAND` creates one", .0.display())]
    NoConfig(PathBuf),
    /// The config has no such server.
    #[error("{} has no server `{name}`; {hint}", config.display())]
    UnknownServer { config: PathBuf, name: String, hint: String },
    /// A file does not hold what it should.
    #[error("{}: {problem}", path.display())]
    File { path: PathBuf, problem: String },
    /// A file or the shared state could not be used.
    #[error(transparent)]
    Store(#[from] toolbound_store::Error),
    /// The server could not be started, reached or understood.
    #[error("server `{name}`: {problem}")]
    Server { name: String, problem: String },
    /// The system refused something.
    #[error("cannot {action}: {cause}")]
    System { action: &'static str, cause: String },
}

impl Error {
    /// A file does not hold what it should.
    pub fn file(path: impl AsRef<Path>, problem: impl fmt::Display) -> Self {
        Self::File { path: path.as_ref().to_owned(), problem: problem.to_string() }
    }

    pub(crate) fn server(name: &str, problem: impl fmt::Display) -> Self {
        Self::Server { name: name.to_owned(), problem: problem.to_string() }
    }

    pub(crate) fn system(action: &'static str, cause: impl fmt::Display) -> Self {
        Self::System { action, cause: cause.to_string() }
    }
}
