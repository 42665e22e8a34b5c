//! What a new process must be told, to carry on a session that another began.

use std::collections::BTreeMap;

use toolbound_wire::{Id, compose, edit};

/// Past this many subscribed resources, further ones are not repeated.
const SUBSCRIPTIONS: usize = 4096;

/// Each is the `params` of a request that succeeded.
#[derive(Default)]
pub(super) struct Replay {
    initialize: Option<String>,
    pub(super) is_initialized: bool,
    log_level: Option<String>,
    subscriptions: BTreeMap<String, String>,
}

impl Replay {
    /// Notes a request that the server has agreed to.
    pub(super) fn agreed(&mut self, method: &str, params: &str) {
        let uri = || edit::get_text(params, &["uri"]).unwrap_or_default().into_owned();
        match method {
            "initialize" => self.initialize = Some(params.to_owned()),
            "logging/setLevel" => self.log_level = Some(params.to_owned()),
            "resources/subscribe" if self.subscriptions.len() < SUBSCRIPTIONS => {
                self.subscriptions.insert(uri(), params.to_owned());
            }
            "resources/unsubscribe" => drop(self.subscriptions.remove(&uri())),
            _ => {}
        }
    }

    pub(super) fn greeting_id() -> Id {
        Id::from_text("toolbound-replay")
    }

    /// `None` for a stateless host, and before the handshake.
    pub(super) fn greeting(&self) -> Option<String> {
        Some(compose::request(&Self::greeting_id(), "initialize", self.initialize.as_ref()?))
    }

    /// What follows the greeting. Nobody awaits the answers.
    pub(super) fn rest(&self, is_main: bool) -> impl Iterator<Item = String> {
        let level = self.log_level.iter().map(|params| ("logging/setLevel", params));
        let subscriptions = self.subscriptions.values().filter(move |_| is_main);
        let requests = level.chain(subscriptions.map(|params| ("resources/subscribe", params)));
        let requests = requests.enumerate().map(|(number, (method, params))| {
            compose::request(&Id::from_text(&format!("toolbound-replay-{number}")), method, params)
        });
        let initialized = compose::notification("notifications/initialized", None);
        self.is_initialized.then_some(initialized).into_iter().chain(requests)
    }

    pub(super) fn is_own(id: &Id) -> bool {
        id.as_json().starts_with("\"toolbound-replay")
    }
}
