//! A listener, set up from its settings.

use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use toolbound_deployment::config::{ListenSettings, NetworkSettings};
use toolbound_deployment::keys;
use toolbound_deployment::remote::{explained, new_fetcher, open_network};
use toolbound_transport::http::{
    Accepted, Api, Auth, Bearer, CachePolicy, DocumentCache, Doorkeeper, Identity, Listener,
    ListenerConfig, MetricsSource, Mount, ResourceMetadata, Url, in_turn, is_loopback,
};

use super::limits;
use crate::Error;
use crate::workers::Workers;

const MCP_PATH: &str = "/mcp";
const PEM_BYTES: u64 = 1 << 20;
/// Once the listener has drained, how long sessions have to stop their servers.
const LAST_STOPS: Duration = Duration::from_secs(5);
/// Short of the 30 s after which most supervisors kill.
const DRAIN_SECONDS: u32 = 20;

/// Completes when a session is to end at once.
pub(crate) type Stop = Pin<Box<dyn Future<Output = ()> + Send>>;

/// Where to listen, and how.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listen {
    /// The address. Port 0 takes any that is free.
    pub address: SocketAddr,
    /// The rest.
    pub settings: ListenSettings,
    /// How to reach the issuer.
    pub network: NetworkSettings,
}

/// What a listener serves besides MCP.
#[derive(Default)]
pub(crate) struct Hooks {
    pub(crate) metrics: Option<MetricsSource>,
    pub(crate) apis: Vec<Api>,
}

/// A listener that is taking connections.
#[derive(Debug)]
pub struct Gateway {
    listener: Listener,
    /// That of its only endpoint, or none if it has many.
    path: &'static str,
    public_url: Url,
    metadata: ResourceMetadata,
    drain_time: Duration,
    workers: Workers,
    shortage: Option<String>,
}

fn refused(cause: impl std::fmt::Display) -> Error {
    Error::system("listen", cause)
}

fn web_url(what: &str, text: &str) -> Result<Url, Error> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().is_none()
    };
    let url = Url::parse(text).ok().filter(is_plain);
    url.ok_or_else(|| {
        refused(format_args!("{what} must be an http or https URL with no user name"))
    })
}

impl Listen {
    /// A listener at `address` with the default settings, which suit loopback only.
    /// A [`Config`](crate::Config)'s `listen` and `network` give its own.
    pub fn new(address: SocketAddr) -> Self {
        Self { address, settings: ListenSettings::default(), network: NetworkSettings::default() }
    }

    /// How other machines reach the listener, if they do. A public name on loopback means a proxy.
    fn way_in(&self) -> Result<Option<String>, Error> {
        if !self.address.ip().to_canonical().is_loopback() {
            return Ok(Some(self.address.to_string()));
        }
        if let Some(url) = &self.settings.public_url {
            let url = web_url("the public URL", url)?;
            if !is_loopback(&url) {
                return Ok(Some(format!("the public URL {}", url.origin().ascii_serialization())));
            }
        }
        let is_local =
            |host: &str| Url::parse(&format!("http://{host}")).is_ok_and(|url| is_loopback(&url));
        let foreign = self.settings.allowed_hosts.iter().find(|host| !is_local(host));
        Ok(foreign.map(|host| format!("the allowed host {host}")))
    }

    fn identity(&self) -> Result<Option<Identity>, Error> {
        let (chain, key) = match (&self.settings.tls_cert, &self.settings.tls_key) {
            (None, None) => return Ok(None),
            (Some(chain), Some(key)) => (chain, key),
            _ => return Err(refused("TLS needs both a certificate and a key")),
        };
        let identity = keys::read_file(chain, PEM_BYTES, |chain| {
            Ok::<_, Error>(keys::read_file(key, PEM_BYTES, |key| {
                Ok::<_, Error>(Identity::from_pem(chain, key))
            }))
        });
        identity??.map(Some).map_err(|cause| {
            refused(format_args!("{} and {}: {cause}", chain.display(), key.display()))
        })
    }

    async fn bearer(&self, issuer: &str, audience: Url) -> Result<Bearer, Error> {
        let fetcher = new_fetcher(&self.network, &open_network(&self.network)?);
        let fetcher = fetcher.allow_origin(&web_url("the issuer", issuer)?);
        let unusable = |error| refused(format_args!("the issuer's keys: {}", explained(&error)));
        let bearer = match &self.settings.issuer_jwks {
            None => Bearer::discover(fetcher, issuer, audience).await.map_err(unusable)?,
            Some(jwks) => {
                let jwks = web_url("the issuer's JWKS", jwks)?;
                let keys =
                    DocumentCache::new(fetcher.allow_origin(&jwks), jwks, CachePolicy::default());
                keys.get().await.map_err(unusable)?;
                Bearer::new(issuer, audience, keys)
            }
        };
        Ok(bearer
            .with_scopes(self.settings.scopes.clone())
            .with_audiences(self.settings.audience.clone()))
    }
}

impl Gateway {
    /// For one endpoint, to be mounted with [`mount_only`](Self::mount_only).
    pub(crate) async fn bind(
        listen: &Listen,
        message_bytes: usize,
        hooks: Hooks,
    ) -> Result<Self, Error> {
        Self::bind_at(MCP_PATH, listen, message_bytes, hooks).await
    }

    /// For endpoints that come and go, with [`mount`](Self::mount).
    pub(super) async fn bind_many(
        listen: &Listen,
        message_bytes: usize,
        hooks: Hooks,
    ) -> Result<Self, Error> {
        Self::bind_at("", listen, message_bytes, hooks).await
    }

    async fn bind_at(
        path: &'static str,
        listen: &Listen,
        message_bytes: usize,
        hooks: Hooks,
    ) -> Result<Self, Error> {
        let Listen { address, settings, .. } = listen;
        match (&settings.issuer, settings.noauth) {
            (Some(_), true) => return Err(refused("choose an issuer or noauth, not both")),
            (None, _) if settings.issuer_jwks.is_some() || !settings.scopes.is_empty() => {
                return Err(refused("scopes and a JWKS are checked only with an issuer"));
            }
            (None, _) if !settings.audience.is_empty() => {
                return Err(refused("an audience is checked only with an issuer"));
            }
            _ if settings.audience.iter().any(|it| it.trim().is_empty()) => {
                return Err(refused("an audience cannot be empty"));
            }
            (None, false) => {
                if let Some(way_in) = listen.way_in()? {
                    return Err(refused(format_args!(
                        "other machines can reach {way_in}; pass --issuer URL to demand tokens, or --noauth to serve anyone"
                    )));
                }
            }
            (Some(_), _) if address.ip().is_unspecified() && settings.public_url.is_none() => {
                return Err(refused(
                    "tokens name the URL that clients use; give it with --public-url",
                ));
            }
            _ => {}
        }
        let mut config = ListenerConfig::default();
        (config.path, config.auth) = (String::new(), Auth::SameUser);
        config.tls = listen.identity()?;
        let socket = Listener::socket(*address).map_err(refused)?;
        let mut public_url = match &settings.public_url {
            Some(url) => web_url("the public URL", url)?,
            None => {
                let scheme = if config.tls.is_some() { "https" } else { "http" };
                let address = socket.local_addr().map_err(refused)?;
                web_url("the address", &format!("{scheme}://{address}{path}"))?
            }
        };
        if path.is_empty() {
            // So one `public_url` suits a gateway for one server and for all.
            let base = public_url.path().trim_end_matches('/');
            let base = base.strip_suffix(MCP_PATH).unwrap_or(base).to_owned();
            public_url.set_path(&base);
        }
        let mut metadata = ResourceMetadata::new(public_url.as_str());
        metadata.mcp_auth_required = Some(false);
        if let Some(issuer) = &settings.issuer {
            let bearer = listen.bearer(issuer, public_url.clone()).await?;
            (metadata, config.auth) = (bearer.metadata(), Auth::Bearer(Arc::new(bearer)));
        } else if settings.noauth {
            config.auth = Auth::NoAuth;
        }
        config.allowed_hosts = settings.allowed_hosts.clone();
        config.allowed_hosts.extend(public_url.host_str().map(str::to_owned));
        config.allowed_origins = settings.allowed_origins.clone();
        config.limits = limits::in_total(settings, message_bytes);
        #[cfg(unix)]
        let shortage = super::descriptors::fit(&mut config.limits, limits::at_least(settings));
        #[cfg(windows)]
        let shortage = None::<String>;
        config.limits.caller = limits::for_each_caller(settings, &config.limits);
        (config.metrics, config.apis) = (hooks.metrics, hooks.apis);
        config.public_metrics = settings.public_metrics;
        let workers = Workers::start()?;
        config.workers = Some(workers.handle().clone());
        let listener = Listener::serve(socket, config).map_err(refused)?;
        let gateway = Self {
            listener,
            path,
            public_url,
            metadata,
            drain_time: Duration::from_secs(settings.drain_seconds.unwrap_or(DRAIN_SECONDS).into()),
            workers,
            shortage,
        };
        if settings.issuer.is_none() {
            gateway.publish_metadata(|_| {});
        }
        Ok(gateway)
    }

    /// The endpoint's URL at the address that was bound.
    pub fn url(&self) -> String {
        self.listener.url() + self.path
    }

    /// The endpoint's URL as clients know it.
    pub fn public_url(&self) -> &Url {
        &self.public_url
    }

    /// Why it takes fewer sessions and connections than its settings say, if it does.
    pub fn shortage(&self) -> Option<&str> {
        self.shortage.as_deref()
    }

    pub(crate) fn mount_only(&self, name: &str, doorkeeper: Option<Doorkeeper>) {
        let mut mount = Mount::new(name, self.path);
        mount.doorkeeper = doorkeeper;
        self.listener.mount(mount);
    }

    pub(super) fn public_url_of(&self, name: &str) -> Url {
        let mut url = self.public_url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend([name, "mcp"]);
        }
        url
    }

    /// Serves `/NAME/mcp` as a resource of its own.
    pub(super) fn mount(&self, name: &str, doorkeeper: Doorkeeper) {
        let resource = self.public_url_of(name);
        let metadata = ResourceMetadata { resource: resource.to_string(), ..self.metadata.clone() };
        self.listener.publish(ResourceMetadata::url_for(&resource).path(), metadata.to_json());
        let mut mount = Mount::new(name, format!("/{name}{MCP_PATH}"));
        (mount.resource, mount.doorkeeper) = (Some(resource), Some(doorkeeper));
        self.listener.mount(mount);
    }

    pub(super) fn unmount(&self, name: &str) {
        self.listener.unmount(name);
        self.listener.unpublish(ResourceMetadata::url_for(&self.public_url_of(name)).path());
    }

    pub(crate) fn publish(&self, path: &str, json: Option<String>) {
        match json {
            Some(json) => self.listener.publish(path, json.into_bytes()),
            None => self.listener.unpublish(path),
        }
    }

    pub(crate) fn publish_metadata(&self, add: impl FnOnce(&mut ResourceMetadata)) {
        let mut metadata = self.metadata.clone();
        add(&mut metadata);
        let place = ResourceMetadata::url_for(&self.public_url);
        self.listener.publish(place.path(), metadata.to_json());
    }

    /// Runs `session` for each link until `stop` completes, then drains. Says whether every open request finished.
    pub(crate) async fn serve<F: Future<Output = ()> + Send + 'static>(
        &self,
        session: impl Fn(Accepted, Stop) -> F,
        stop: impl Future<Output = ()>,
    ) -> Result<bool, Error> {
        let (stopping, stopped) = watch::channel(());
        let mut sessions = JoinSet::new();
        let mut drain = pin!(async {
            stop.await;
            self.listener.drain(self.drain_time).await
        });
        let finished = loop {
            tokio::select! {
                finished = &mut drain => break finished,
                Some(accepted) = self.listener.accept() => {
                    while sessions.try_join_next().is_some() {}
                    let mut stopped = stopped.clone();
                    let stop = Box::pin(async move { drop(stopped.changed().await) });
                    sessions.spawn_on(in_turn(session(accepted, stop)), self.workers.handle());
                }
            }
        };
        drop(stopping);
        let all_stopped = async { while sessions.join_next().await.is_some() {} };
        let _the_rest_are_dropped = tokio::time::timeout(LAST_STOPS, all_stopped).await;
        Ok(finished)
    }
}
