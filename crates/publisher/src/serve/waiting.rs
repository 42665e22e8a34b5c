//! Messages that are held until the session has seen the lists that they depend on.

use std::collections::BTreeMap;

use toolbound_declarations::{Kind, ListChanged};
use toolbound_wire::{Id, List, Subscriptions, code, edit};

use super::{
    Session,
    outbox::Outbox,
    pending::{Deferred, Waiter},
};

impl Session {
    /// Holds a message until each of these kinds has been listed again.
    pub(super) fn hold(&mut self, held: Deferred, needs: &[Kind], out: &mut Outbox<'_>) {
        needs.iter().for_each(|kind| self.refresh(*kind, out));
        self.waiters.push_back(Waiter { held, needs: needs.to_vec(), failure: None });
        self.deliver_ready(out);
    }

    /// Notes that a kind was listed, or with `failure` that it could not be.
    pub(super) fn release(&mut self, kind: Kind, failure: Option<&str>, out: &mut Outbox<'_>) {
        for waiter in self.waiters.iter_mut().filter(|waiter| waiter.needs.contains(&kind)) {
            waiter.needs.retain(|need| *need != kind);
            // One broken list must not take the signature away from the others.
            let can_do_without =
                matches!(waiter.held, Deferred::Manifest { .. }) && kind != Kind::Instructions;
            if waiter.failure.is_none() && !can_do_without {
                waiter.failure = failure.map(str::to_owned);
            }
        }
        self.deliver_ready(out);
    }

    /// Forgets a request that is held, and says whether there was one.
    pub(super) fn abandon_held(&mut self, cancelled: &Id) -> bool {
        let abandoned = self.waiters.extract(|waiter| match &waiter.held {
            Deferred::Call { id: Some(id), .. } | Deferred::Manifest { id, .. } => id == cancelled,
            Deferred::Call { id: None, .. } | Deferred::Announcement { .. } => false,
        });
        !abandoned.is_empty()
    }

    /// Whether the same announcement to the same listener is already held.
    pub(super) fn is_announcing(&self, method: &str, params: &str) -> bool {
        let listener = Subscriptions::named_in(Some(params));
        self.waiters.iter().any(|waiter| {
            matches!(&waiter.held, Deferred::Announcement { method: held, params }
                if *held == method && Subscriptions::named_in(Some(params)) == listener)
        })
    }

    fn deliver_ready(&mut self, out: &mut Outbox<'_>) {
        let ready = self.waiters.extract(|waiter| waiter.needs.is_empty());
        // Worked out once for each method, so that every listener hears of the same changes.
        let mut changes = BTreeMap::new();
        for Waiter { held, failure, .. } in ready {
            match (held, failure) {
                (
                    Deferred::Call { id: Some(id), .. } | Deferred::Manifest { id, .. },
                    Some(error),
                ) => self.reply(&id, Err(&error), out),
                (Deferred::Call { target, message, .. }, None)
                    if target.is_admitted(&self.listings) =>
                {
                    out.server(message)
                }
                (Deferred::Call { id: Some(id), target, .. }, None) => {
                    let why = format!(
                        "this {} is not in the signed bundle as it now stands; its publisher must sign again",
                        target.kind
                    );
                    self.refuse(&id, (code::INVALID_PARAMS, "serve.not-signed", &why), out);
                }
                (Deferred::Call { id: None, .. }, _) => {}
                (Deferred::Manifest { id, stateless }, None) => {
                    self.answer_manifest(&id, stateless, out)
                }
                (Deferred::Announcement { method, params }, Some(_)) => {
                    out.notify_host(method, &params)
                }
                (Deferred::Announcement { method, params }, None) => {
                    let changed = changes
                        .entry(method)
                        .or_insert_with(|| self.take_changes(method).changed_json());
                    out.notify_host(method, &edit::set(&params, &["changed"], changed));
                }
            }
        }
    }

    /// How the lists behind a notification differ from what the host last heard, as it now will.
    fn take_changes(&mut self, method: &str) -> ListChanged {
        let listings = &mut self.listings;
        let is_behind = |kind: &Kind| listings.told.is_listed(*kind);
        let kinds: Vec<_> = List::changed_by(method).map(Kind::from).filter(is_behind).collect();
        let changes = ListChanged::between(&listings.told, &listings.exposed, &kinds);
        kinds.into_iter().for_each(|kind| listings.tell(kind));
        changes
    }

    fn answer_manifest(&mut self, id: &Id, stateless: bool, out: &mut Outbox<'_>) {
        let (manifest, stamped) =
            match self.source.manifest(&self.listings.live, out.now, &mut out.notices) {
                Ok(signed) => signed,
                Err(error) => {
                    let why = format!("cannot sign the manifest: {error}");
                    return self.refuse(id, (code::INTERNAL_ERROR, error.code(), &why), out);
                }
            };
        let mut result = manifest.to_json();
        if stateless {
            let members =
                [("resultType", r#""complete""#), ("ttlMs", "0"), ("cacheScope", r#""private""#)];
            result = edit::with(&result, &members.map(|(name, value)| (name, Some(value))));
        }
        self.reply(id, Ok(&result), out);

        // Another session's server may have moved a version that this host has already seen.
        let before = self.listings.exposed.clone();
        self.listings.exposed.update(&stamped);
        let moved = stamped.kinds().filter(|kind| before.of(*kind) != stamped.of(*kind));
        for list in moved.filter_map(Kind::list) {
            let changes = self.take_changes(list.changed_method());
            if !changes.changed.is_empty() {
                for line in self.subscriptions.announce(list, Some(&changes.to_json())) {
                    out.host(line.into_bytes());
                }
            }
        }
    }
}
