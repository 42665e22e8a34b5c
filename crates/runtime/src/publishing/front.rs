//! A guard whose server's command is `toolbound serve … -- COMMAND`.
//!
//! Confining that whole command would mean granting the server the signing key and subprocesses.
//! So the guard does the serving itself, and only `COMMAND` goes into the sandbox.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use toolbound_transport::Link;

use super::{Publication, Sources, relay};
use crate::config::Launch;
use crate::{Console, Error};

/// A `serve` command, taken apart.
#[derive(Clone, Debug)]
pub struct Front {
    /// The command after `--`.
    pub launch: Launch,
    /// What to serve, or why the arguments do not say.
    pub sources: Result<Sources, String>,
    /// The key and the other files that the arguments name, which the server must not reach.
    pub files: Vec<PathBuf>,
}

impl Front {
    pub(crate) fn open(
        &self,
        name: &str,
        console: &Arc<dyn Console>,
    ) -> Result<Publication, Error> {
        let sources = self.sources.clone().map_err(|problem| Error::server(name, problem))?;
        let console = AsServer { name: name.to_owned(), console: Arc::clone(console) };
        Publication::open(sources, Arc::new(console)).map_err(|cause| Error::server(name, cause))
    }
}

impl Publication {
    /// The same server, signed. The session ends when either link does.
    pub(crate) fn in_front_of(self, server: Link) -> Link {
        let (ours, theirs) = Link::pair();
        tokio::spawn(async move { relay(&self, ours, server, std::future::pending()).await });
        theirs
    }
}

/// Words from `serve` are the server's output, as they are when it is a process.
struct AsServer {
    name: String,
    console: Arc<dyn Console>,
}

impl Console for AsServer {
    fn notice(&self, part: &str, text: &dyn Display) {
        self.server_output(part, format!("{part}: {text}").as_bytes());
    }

    fn server_output(&self, _: &str, line: &[u8]) {
        self.console.server_output(&self.name, line);
    }
}
