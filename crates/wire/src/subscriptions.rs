//! Telling a host that a list changed, in whichever way its revision allows.

use std::collections::BTreeMap;

use crate::{Id, List, compose, edit, meta};

/// Who wants to hear of list changes that a proxy, rather than its server, knows about.
///
/// A legacy host hears once it is initialized. A stateless host hears on each
/// `subscriptions/listen` that asked for the list, once that is acknowledged.
#[derive(Debug, Default)]
pub struct Subscriptions {
    legacy: bool,
    listening: BTreeMap<Id, Subscription>,
}

#[derive(Debug)]
struct Subscription {
    lists: Vec<List>,
    acknowledged: bool,
}

impl Subscriptions {
    /// The method that opens a subscription.
    pub const LISTEN: &str = "subscriptions/listen";
    /// The notification that acknowledges one.
    pub const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";

    /// Notes that a legacy host has finished its handshake.
    pub fn initialized(&mut self) {
        self.legacy = true;
    }

    /// Notes a `subscriptions/listen` request.
    pub fn open(&mut self, id: Id, params: Option<&str>) {
        let filter = params.and_then(|params| edit::get(params, &["notifications"]));
        let wants = |list: &List| {
            filter.and_then(|filter| edit::get(filter, &[list.subscription_flag()])) == Some("true")
        };
        let lists = List::ALL.into_iter().filter(wants).collect();
        self.listening.insert(id, Subscription { lists, acknowledged: false });
    }

    /// Forgets a subscription that was answered or cancelled.
    pub fn close(&mut self, id: &Id) {
        self.listening.remove(id);
    }

    /// The subscription that a notification's `params` name.
    pub fn named_in(params: Option<&str>) -> Option<Id> {
        Id::parse(edit::get(params?, &["_meta", meta::SUBSCRIPTION_ID])?)
    }

    /// Acknowledges a subscription, agreeing to every list that it asked for.
    ///
    /// `params` are those of the server's own acknowledgement, if it sent one. The answer is
    /// `None` for a subscription that is unknown or already acknowledged.
    pub fn acknowledge(&mut self, id: &Id, params: Option<&str>) -> Option<String> {
        let subscription = self.listening.get_mut(id).filter(|open| !open.acknowledged)?;
        subscription.acknowledged = true;
        let own = || tagged(r#"{"notifications":{}}"#, id);
        let params = subscription
            .lists
            .iter()
            .fold(params.map_or_else(own, str::to_owned), |params, list| {
                edit::set(&params, &["notifications", list.subscription_flag()], "true")
            });
        Some(compose::notification(Self::ACKNOWLEDGED, Some(&params)))
    }

    /// One notification for each listener, carrying `params` if there are any.
    pub fn announce(&self, list: List, params: Option<&str>) -> Vec<String> {
        let notify = |params: Option<&str>| compose::notification(list.changed_method(), params);
        let stateless = self
            .listening
            .iter()
            .filter(|(_, open)| open.acknowledged && open.lists.contains(&list))
            .map(|(id, _)| notify(Some(&tagged(params.unwrap_or("{}"), id))));
        self.legacy.then(|| notify(params)).into_iter().chain(stateless).collect()
    }
}

fn tagged(params: &str, subscription: &Id) -> String {
    edit::set(params, &["_meta", meta::SUBSCRIPTION_ID], subscription.as_json())
}
