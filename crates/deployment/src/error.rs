use std::fmt;
use std::path::{Path, PathBuf};

use toolbound_config::ConfigError;

/// Why a guard could not start or go on. Text from a server is not escaped here: show it through
/// [`Inert`](toolbound_wire::Inert).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The config is wrong.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// There is no config yet.
    #[error("there is no config at {}; `toolbound wrap` or `toolbound add NAME -- COMMAND` creates one", .0.display())]
    NoConfig(PathBuf),
    /// The config has no such server.
    #[error("{} has no server `{name}`; {hint}", config.display())]
    UnknownServer {
        /// The config.
        config: PathBuf,
        /// The server's name.
        name: String,
        /// The nearest name, or how to add a server.
        hint: String,
    },
    /// A file does not hold what it should.
    #[error("{}: {problem}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong.
        problem: String,
    },
    /// A later release wrote this file, so it is left as it is.
    #[error("{}: {problem}", path.display())]
    NewerFormat {
        /// The file.
        path: PathBuf,
        /// Which format it has.
        problem: String,
    },
    /// A file or the shared state could not be used.
    #[error(transparent)]
    Store(#[from] toolbound_store::Error),
    /// The server could not be started, reached or understood.
    #[error("server `{name}`: {problem}")]
    Server {
        /// The server's name.
        name: String,
        /// What is wrong.
        problem: String,
    },
    /// The system refused something.
    #[error("cannot {action}: {cause}")]
    System {
        /// What was tried.
        action: &'static str,
        /// Why it failed.
        cause: String,
    },
}

impl From<toolbound_config::Error> for Error {
    fn from(error: toolbound_config::Error) -> Self {
        use toolbound_config::Error as Unresolved;
        match error {
            Unresolved::Config(fault) => Self::Config(fault),
            Unresolved::UnknownServer { config, name, hint } => {
                Self::UnknownServer { config, name, hint }
            }
            Unresolved::File { path, problem } => Self::File { path, problem },
            Unresolved::Unreadable(cause) => match cause.downcast() {
                Ok(cause) => Self::Store(*cause),
                Err(cause) => Self::system("read a file", cause),
            },
        }
    }
}

impl Error {
    /// A file does not hold what it should.
    pub fn file(path: impl AsRef<Path>, problem: impl fmt::Display) -> Self {
        Self::File { path: path.as_ref().to_owned(), problem: problem.to_string() }
    }

    /// The server could not be started, reached or understood.
    pub fn server(name: &str, problem: impl fmt::Display) -> Self {
        Self::Server { name: name.to_owned(), problem: problem.to_string() }
    }

    /// The system refused something.
    pub fn system(action: &'static str, cause: impl fmt::Display) -> Self {
        Self::System { action, cause: cause.to_string() }
    }
}
