//! Keeps web pages out: the `Host` and `Origin` checks.

use std::net::IpAddr;

use hyper::HeaderMap;
use hyper::header::{HOST, ORIGIN};
use hyper::http::uri::Authority;

use super::refusal::Refusal;
use super::{Auth, ListenerConfig};

pub(super) fn check(config: &ListenerConfig, headers: &HeaderMap) -> Result<(), Refusal> {
    let mut hosts = headers.get_all(HOST).iter().map(|host| host.to_str().ok());
    let host = hosts.next().flatten().filter(|_| hosts.next().is_none());
    let Some(host) = host.filter(|host| is_ours(config, host)) else {
        let message = "the Host header does not name this listener; add it to the allowed hosts";
        return Err(Refusal::new(403, "listener.host-refused", message));
    };
    for origin in headers.get_all(ORIGIN) {
        let origin = origin.to_str().unwrap_or_default();
        let authority = origin.strip_prefix("http://").or(origin.strip_prefix("https://"));
        let own = authority.is_some_and(|authority| authority.eq_ignore_ascii_case(host));
        if !own && !config.allowed_origins.iter().any(|it| it.eq_ignore_ascii_case(origin)) {
            let message =
                "requests from this Origin are not allowed; add it to the allowed origins";
            return Err(Refusal::new(403, "listener.origin-refused", message));
        }
    }
    Ok(())
}

/// DNS rebinding needs a name that the page's author controls, which no IP address is.
fn is_ours(config: &ListenerConfig, host: &str) -> bool {
    let Some(authority) = host.parse::<Authority>().ok().filter(|_| !host.contains('@')) else {
        return false;
    };
    let name = authority.host();
    let is = |allowed: &str| allowed.eq_ignore_ascii_case(name);
    name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || is("localhost")
        || config.allowed_hosts.iter().any(|allowed| is(allowed))
        || matches!(&config.auth, Auth::Bearer(bearer) if bearer.host().is_some_and(is))
}
