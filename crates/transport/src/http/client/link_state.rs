use std::sync::{Arc, Mutex};

use hyper::header::HeaderValue;
use tokio::sync::Notify;

use super::endpoint::Endpoint;
use super::outgoing::Marks;
use super::request::SessionHeaders;
use crate::{Sender, lock};

/// What a link's exchanges share.
pub(super) struct LinkState {
    pub(super) endpoint: Arc<Endpoint>,
    pub(super) out: Sender,
    pub(super) headers: Mutex<SessionHeaders>,
    pub(super) marks: Mutex<Marks>,
    pub(super) expired: Notify,
}

impl LinkState {
    pub(super) fn set_revision(&self, revision: &str) {
        if let Ok(revision) = HeaderValue::from_str(revision) {
            lock(&self.headers).revision = Some(revision);
        }
    }
}
