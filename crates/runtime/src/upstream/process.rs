//! A server that runs as a plain child process.

use std::sync::Arc;

use toolbound_transport::Child;

use super::{Attendant, Stopping, Upstream};
use crate::Error;
use crate::config::{Launch, Server, plain_command};
use crate::session::Surroundings;

pub(super) fn start(
    around: &Surroundings,
    server: &Server,
    launch: &Launch,
) -> Result<Upstream, Error> {
    let (console, name) = (Arc::clone(&around.console), server.name().to_owned());
    let on_stderr = move |line: &[u8]| console.server_output(&name, line);
    let (link, child) =
        Child::spawn(plain_command(launch), server.policy().limits.message_bytes, on_stderr)
            .map_err(|cause| Error::server(server.name(), cause))?;
    Ok(Upstream { link, attendant: Box::new(child) })
}

impl Attendant for Child {
    fn stop(self: Box<Self>) -> Stopping {
        Box::pin(Child::stop(*self))
    }
}
