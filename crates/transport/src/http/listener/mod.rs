//! A Streamable HTTP server that hands out links.

mod access;
mod account;
mod api;
mod bearer;
mod claims;
mod config;
mod connection;
mod jwt;
mod legacy;
mod metrics;
mod mount;
mod opening;
mod outbound;
mod pace;
mod peer;
mod post;
mod principal;
mod quota;
mod refusal;
mod reply;
mod route;
mod router;
mod session;
mod shared;
mod socket;
mod stateless;
mod stream;
#[cfg(target_os = "linux")]
mod tcp_table;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, io};

use tokio::sync::{Semaphore, mpsc, watch};
use tokio::time::{sleep, timeout};

use super::Error;
use crate::lock;
pub use api::{Api, ApiRequest};
pub use bearer::Bearer;
pub use claims::{Claims, made_alike};
pub use config::{Auth, CallerLimits, Limits, ListenerConfig, MetricsSource};
use metrics::Counters;
pub use metrics::Metrics;
pub use mount::{Admission, Doorkeeper, Mount};
pub use principal::Principal;
pub use shared::Accepted;
use shared::{Phase, Shared};

/// How long connections have to send their last bytes once the sessions have ended.
const LAST_WRITES: Duration = Duration::from_secs(1);

/// Serves MCP endpoints, `/healthz`, `/metrics` and published documents, until dropped.
pub struct Listener {
    shared: Arc<Shared>,
    address: SocketAddr,
    accepted: tokio::sync::Mutex<mpsc::Receiver<Accepted>>,
}

impl Listener {
    /// Binds `address` and starts serving. Must be called inside a tokio runtime.
    pub fn bind(address: SocketAddr, config: ListenerConfig) -> Result<Self, Error> {
        check_exposure(address, &config)?;
        Self::serve(Self::socket(address)?, config)
    }

    /// A socket for [`serve`](Self::serve), for when the configuration depends on its port.
    pub fn socket(address: SocketAddr) -> Result<std::net::TcpListener, Error> {
        let bind = || {
            let socket = match address {
                SocketAddr::V4(_) => tokio::net::TcpSocket::new_v4()?,
                SocketAddr::V6(_) => tokio::net::TcpSocket::new_v6()?,
            };
            // On Windows this would take a port that another program listens on.
            socket.set_reuseaddr(cfg!(unix))?;
            socket.bind(address)?;
            socket.listen(1024)?.into_std()
        };
        bind().map_err(|error| cannot_listen(&format!(" on {address}"), &error))
    }

    /// As [`bind`](Self::bind), on a socket that is already listening.
    pub fn serve(socket: std::net::TcpListener, config: ListenerConfig) -> Result<Self, Error> {
        let failed = |error| cannot_listen("", &error);
        let address = socket.local_addr().map_err(failed)?;
        check_exposure(address, &config)?;
        if matches!(config.auth, Auth::SameUser) {
            peer::check(address).map_err(|cause| {
                let message = format!(
                    "this system cannot say which user connects ({cause}); set an issuer, or \
                     choose noauth to serve every user of this machine"
                );
                Error::new("listener.needs-auth", message)
            })?;
        }
        socket.set_nonblocking(true).map_err(failed)?;
        let socket = tokio::net::TcpListener::from_std(socket).map_err(failed)?;
        let permits = |count: usize| count.min(u32::MAX as usize).min(Semaphore::MAX_PERMITS);
        let (accepted, queue) = mpsc::channel(permits(config.limits.sessions).max(1));
        let (mounts, outbound) = (mount::Mounts::default(), outbound::Outbound::default());
        if !config.path.is_empty() {
            mounts.insert(Mount::new("", &config.path));
        }
        let shared = Arc::new(Shared {
            mounts,
            accounts: config.limits.caller.map(|it| account::Accounts::new(it, outbound.clone())),
            phase: watch::Sender::new(Phase::Serving),
            sessions: Mutex::default(),
            accepted,
            documents: Mutex::default(),
            connections: Arc::new(Semaphore::new(permits(config.limits.connections))),
            buffer: Semaphore::new(permits(config.limits.buffered_bytes)),
            outbound,
            counters: Counters::default(),
            config,
        });
        tokio::spawn(connection::accept(shared.clone(), socket));
        Ok(Self { shared, address, accepted: queue.into() })
    }

    /// The address that was bound.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// The MCP endpoint's URL at that address.
    pub fn url(&self) -> String {
        let config = &self.shared.config;
        let scheme = if config.tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{}{}", self.address, config.path)
    }

    /// Serves one more MCP endpoint, in place of any at its path.
    pub fn mount(&self, mount: Mount) {
        self.shared.mounts.insert(mount);
    }

    /// Stops serving the endpoint of this name, and ends its links.
    pub fn unmount(&self, name: &str) {
        self.shared.mounts.remove(name);
        let ended: Vec<_> =
            lock(&self.shared.sessions).extract_if(|key, _| *key.mount == *name).collect();
        ended.iter().for_each(|(_, session)| session.end());
    }

    /// Serves a JSON document at `path` to anyone, in place of any that was there.
    pub fn publish(&self, path: impl Into<String>, json: Vec<u8>) {
        lock(&self.shared.documents).insert(path.into(), json.into());
    }

    /// Stops serving the document at `path`.
    pub fn unpublish(&self, path: &str) {
        lock(&self.shared.documents).remove(path);
    }

    /// The next link, or `None` once the listener has drained. Cancel-safe.
    pub async fn accept(&self) -> Option<Accepted> {
        let mut queue = self.accepted.lock().await;
        tokio::select! {
            accepted = queue.recv() => accepted,
            () = self.shared.reaches(Phase::Closing) => None,
        }
    }

    /// Refuses new requests, gives open ones up to `patience` to finish, then ends every link.
    /// Returns whether they all finished. Subscriptions are not waited for.
    pub async fn drain(&self, patience: Duration) -> bool {
        let shared = &self.shared;
        shared.advance(Phase::Draining);
        let idle = || lock(&shared.sessions).values().all(|session| !session.has_open_calls());
        let finished = timeout(patience, until(idle)).await.is_ok();
        shared.close(Phase::Closing);
        let _ = timeout(LAST_WRITES, until(|| shared.open_connections() == 0)).await;
        shared.close(Phase::Stopped);
        finished
    }
}

async fn until(done: impl Fn() -> bool) {
    while !done() {
        sleep(Duration::from_millis(10)).await;
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.shared.close(Phase::Stopped);
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener").field("address", &self.address).finish_non_exhaustive()
    }
}

fn check_exposure(address: SocketAddr, config: &ListenerConfig) -> Result<(), Error> {
    if matches!(config.auth, Auth::LoopbackOnly | Auth::SameUser)
        && !address.ip().to_canonical().is_loopback()
    {
        let message = format!(
            "refusing to listen on {address}, which other machines can reach, without \
             authentication; set an issuer, or choose noauth explicitly"
        );
        return Err(Error::new("listener.needs-auth", message));
    }
    Ok(())
}

fn cannot_listen(place: &str, cause: &io::Error) -> Error {
    Error::new("listener.cannot-bind", format!("cannot listen{place}: {cause}"))
}
