//! What `approve` has to ask about, and recording the answers.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use toolbound_regate::{Consent, Entry, Offer, Reason, Review, Unsigned, Withheld};
use toolbound_store::Shelf;
use toolbound_store::shared::Quarantine;

use crate::config::{Server, nearest};
use crate::journal::Journal;
use crate::{Deployment, Error};

const WOULD_END_SANDBOX: &str = "nothing was approved: its sandbox rests on its signature, and an \
    unsigned approval would end that. Give it a `sandbox` table, or add --allow-unsigned";

/// Where a declaration was seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// The server presented it just now.
    Live,
    /// A guard withheld it from a host.
    Saved,
    /// As `Saved`, but it may be out of date, and approving it would undo something newer.
    Stale,
}

impl Source {
    /// `live`, `saved` or `stale`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Live => "live",
            Self::Saved => "saved",
            Self::Stale => "stale",
        }
    }
}

/// One declaration that is pending or withheld.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Item {
    /// What the review found.
    pub entry: Entry,
    /// Where it was seen.
    pub source: Source,
    /// Its own quarantine, which approval ends.
    pub quarantine: Option<Quarantine>,
}

impl Item {
    /// Why it cannot be approved, if so.
    pub fn obstacle(&self, unsigned: Unsigned) -> Option<Withheld> {
        self.entry.consent(unsigned).err()
    }
}

/// All that stands between one server and its hosts. Making one writes nothing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Agenda {
    /// The review of the live offer, or failing that of the saved one.
    pub review: Review,
    /// The declarations to decide on, the live ones first.
    pub items: Vec<Item>,
    /// A quarantine of the whole server.
    pub quarantine: Option<Quarantine>,
}

impl Agenda {
    /// Keeps only the named items. A name is a key, alone or after its kind as in `prompt:review`.
    /// One that the server does not declare is an error.
    pub fn narrow(&mut self, server: &Server, names: &[String]) -> Result<(), Error> {
        let is_named = |entry: &Entry, name: &str| {
            let after_kind =
                name.strip_prefix(entry.kind().as_str()).and_then(|it| it.strip_prefix(':'));
            name == entry.key() || after_kind == Some(entry.key())
        };
        let known =
            || self.review.entries().iter().chain(self.items.iter().map(|item| &item.entry));
        if let Some(name) = names.iter().find(|name| !known().any(|entry| is_named(entry, name))) {
            let near = nearest(name, known().map(Entry::key).filter(|key| key.len() <= 256));
            let hint = near.map(|key| format!("; did you mean `{}`?", key.escape_debug()));
            let problem = format!("it declares no `{name}`{}", hint.unwrap_or_default());
            return Err(Error::server(server.name(), problem));
        }
        self.items.retain(|item| names.iter().any(|name| is_named(&item.entry, name)));
        Ok(())
    }
}

/// The operator's answers to an [`Agenda`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Answers<'a> {
    /// What to approve. An item with an [obstacle](Item::obstacle) is left out.
    pub approve: Vec<&'a Item>,
    /// Whether consent overrides a policy `deny`, and may end a sandbox that rests on a signature.
    pub unsigned: Unsigned,
    /// Whether to drop the approvals of what the server no longer lists.
    pub prune: bool,
    /// Whether to end the quarantine of the whole server.
    pub release: bool,
}

impl Server {
    /// Whether it runs here with no `sandbox` table, so that only signed blocks can confine it.
    pub fn is_confined_only_if_signed(&self) -> bool {
        self.policy().trust.ceiling.is_none() && !self.endpoint().is_remote()
    }
}

impl Deployment {
    /// Reviews a live offer, a saved one or both. A saved one adds what the live one does not already raise.
    pub fn agenda(
        &self,
        server: &Server,
        live: Option<&Offer>,
        saved: Option<&Offer>,
        now: SystemTime,
    ) -> Result<Agenda, Error> {
        let live = live.map(|offer| server.review(offer, now)).transpose()?;
        let saved = saved.map(|offer| server.review(offer, now)).transpose()?;
        let quarantines = self.quarantines_of(server)?;
        let quarantine_of =
            |tool| quarantines.iter().find(|quarantine| quarantine.tool() == tool).cloned();

        let mut open: Vec<(&Entry, Source)> = Vec::new();
        if let Some(live) = &live {
            open.extend(live.entries().iter().filter(|e| is_open(e)).map(|e| (e, Source::Live)));
        }
        if let Some(saved) = &saved {
            let predates_lock = self.saved_offer_predates_lock(server);
            let moves_signer = match &live {
                Some(live) => !has_same_signer(saved, live),
                None => predates_lock && saved.standing().alarm().is_some(),
            };
            for entry in saved.entries().iter().filter(|entry| is_open(entry)) {
                let current = live.as_ref().and_then(|live| live.get(entry.kind(), entry.key()));
                let is_approvable = entry.withheld().is_some() && entry.is_pending();
                if live.is_some() && (!is_approvable || current.is_some_and(is_open)) {
                    continue;
                }
                let is_stale =
                    moves_signer || current.is_some() || entry.is_in_lock() && predates_lock;
                open.push((entry, if is_stale { Source::Stale } else { Source::Saved }));
            }
        }
        let items = open.into_iter().filter_map(|(entry, source)| {
            let own = || quarantine_of(Some(entry.key()));
            let quarantine = entry.is_quarantined().then(own).flatten();
            // The whole server's quarantine is one question, and not one for each tool.
            let is_covered = quarantine.is_none()
                && entry.withheld().is_some_and(|why| why.reason() == Reason::QUARANTINED);
            (!is_covered).then(|| Item { entry: entry.clone(), source, quarantine })
        });
        let (items, quarantine) = (items.collect(), quarantine_of(None));
        let nothing = || Error::server(server.name(), "no guard has saved a listing of it");
        Ok(Agenda { review: live.or(saved).ok_or_else(nothing)?, items, quarantine })
    }

    /// Records exactly the declarations that were reviewed, logs that, then ends their quarantines.
    /// Gives how many approvals were pruned.
    pub fn settle(
        &self,
        server: &Server,
        agenda: &Agenda,
        answers: &Answers<'_>,
    ) -> Result<usize, Error> {
        let consent = |item: &&Item| item.entry.consent(answers.unsigned).ok();
        let (live, saved): (Vec<&Item>, Vec<&Item>) =
            answers.approve.iter().partition(|item| item.source == Source::Live);
        // The last consent names the server's signer, so the live ones go last.
        let consents: Vec<Consent> = saved.iter().chain(&live).filter_map(consent).collect();
        let edits_lock =
            !consents.is_empty() || answers.prune && !agenda.review.withdrawn().is_empty();
        let releases = answers.release && agenda.quarantine.is_some();
        if !edits_lock && !releases {
            return Ok(0);
        }
        // Opened first, so that a log that cannot be written stops the approval.
        let journal = Journal::open(self, server)?;
        let mut pruned = 0;
        if edits_lock {
            let needs_signer =
                server.is_confined_only_if_signed() && answers.unsigned != Unsigned::Allow;
            let recorded = self.edit_lock(|lock| {
                let part = lock.server_mut(server.name());
                let mut next = part.clone();
                let pruned = if answers.prune { next.drop_withdrawn(&agenda.review) } else { 0 };
                next.record(consents);
                if needs_signer && part.signer().is_some() && next.signer().is_none() {
                    return None;
                }
                *part = next;
                Some(pruned)
            })?;
            pruned = recorded.ok_or_else(|| Error::server(server.name(), WOULD_END_SANDBOX))?;
        }
        let approved = answers.approve.iter().copied().filter(|item| consent(item).is_some());
        let approved: Vec<&Item> = approved.collect();
        journal.approval(&agenda.review, &approved, answers, pruned)?;
        let whole = agenda.quarantine.iter().filter(|_| answers.release);
        for ended in approved.iter().filter_map(|item| item.quarantine.as_ref()).chain(whole) {
            self.shared.release(ended.server(), ended.tool())?;
        }
        Ok(pruned)
    }

    /// The quarantines of a server and of its tools.
    pub fn quarantines_of(&self, server: &Server) -> Result<Vec<Quarantine>, Error> {
        let mut all = if self.shared.exists() { self.shared.quarantines()? } else { Vec::new() };
        all.retain(|quarantine| quarantine.server() == server.name());
        Ok(all)
    }

    fn saved_offer_predates_lock(&self, server: &Server) -> bool {
        let modified = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
        let saved = self.state_folder().document(Shelf::Listings, &self.scope(), server.name());
        modified(&saved) <= modified(&self.config.lock_path())
    }
}

fn is_open(entry: &Entry) -> bool {
    entry.is_pending() || entry.withheld().is_some()
}

/// Whether consent under `saved` would leave the recorded signer as `live` has it.
fn has_same_signer(saved: &Review, live: &Review) -> bool {
    match (saved.standing().signer(), live.standing().signer()) {
        (Some(then), Some(now)) => {
            then.key().thumbprint() == now.key().thumbprint()
                && then.publisher() == now.publisher()
                && saved.standing().alarm() == live.standing().alarm()
        }
        (then, now) => then.is_none() && now.is_none(),
    }
}
