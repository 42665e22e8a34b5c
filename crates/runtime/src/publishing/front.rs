//! A guard whose server's command is `toolbound serve … -- COMMAND`.

use std::fmt::Display;
use std::sync::Arc;

use toolbound_config::Front;
use toolbound_transport::Link;

use super::relay::publish;
use super::{Publication, Sources};
use crate::session::server_side::Linked;
use crate::{Console, Error};

impl Publication {
    pub(crate) fn of_front(
        front: &Front,
        name: &str,
        console: &Arc<dyn Console>,
    ) -> Result<Self, Error> {
        let sources = front.options.clone().and_then(Sources::new);
        let sources = sources.map_err(|problem| Error::server(name, problem))?;
        let console = AsServer { name: name.to_owned(), console: Arc::clone(console) };
        Self::open(sources, Arc::new(console)).map_err(|cause| Error::server(name, cause))
    }

    /// The same server, signed. The session ends when either link does.
    pub(crate) fn in_front_of(&self, server: Link) -> Link {
        let (ours, theirs) = Link::pair();
        let server = Linked::new(server, async { None });
        tokio::spawn(publish(self.clone(), ours, server, std::future::pending()));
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
