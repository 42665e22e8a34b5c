//! What the server declares, how fresh that knowledge is, and what of it the host may have.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use toolbound_declarations::{Declaration, Kind, SignedAttestation};
use toolbound_jcs::Digest;
use toolbound_jose::Thumbprint;
use toolbound_regate::{
    Entry, Facts, Offer, Remedy, Review, ServerLock, Signing, Standing, Verdict, Withheld,
};
use toolbound_trust_policy::{Labels, Sensitivity};
use toolbound_wire::List;

use crate::greeting::Greeting;
use crate::links::{Links, pages_of};
use crate::notice::Notice;
use crate::survey::Found;
use crate::template::could_expand_to;
use crate::{Mode, Policy, Refusal, Rights};

pub(crate) const UNLISTED: &str = "listing.unlisted";

#[derive(Default)]
pub(crate) struct Catalogue {
    pub(crate) offer: Offer,
    greeting: Option<Greeting>,
    lists: [KnownList; 4],
    /// When the survey that fetched the manifest started.
    manifest_from: u64,
    pub(crate) discovered_attestations: Vec<SignedAttestation>,
    /// Newer than the policy's, until a policy brings another.
    pub(crate) baseline: Option<ServerLock>,
    /// `None` until there is something to review, and whenever everything must be withheld.
    review: Option<Review>,
    /// The caller's, by its latest token.
    pub(crate) rights: Option<Arc<Rights>>,
    pub(crate) withheld: usize,
    pub(crate) notice: Option<Notice>,
    due: Option<SystemTime>,
    pub(crate) links: Links,
    /// The pages that the tools which the host is shown name.
    app_pages: HashSet<String>,
}

/// What is known of one list. The numbers are points in the guard's sequence.
#[derive(Default)]
struct KnownList {
    changed_at: u64,
    /// Whether the host has had the server's own notice since the list was last fetched.
    is_announced: bool,
    /// When the survey that fetched it started; 0 if none has.
    fetched_from: u64,
    fetched_on: Option<SystemTime>,
    /// The server's result, less its declarations.
    rest: String,
    unreadable: usize,
    /// Stands for what the host may see, whatever the order.
    view: Option<Digest>,
    /// Stands for the same in order, so that a cursor fits one listing.
    pages: Option<Digest>,
}

/// An exposed tool or prompt.
pub(crate) struct Usable {
    pub(crate) declaration: Declaration,
    pub(crate) labels: Labels,
}

/// Freshness.
impl Catalogue {
    fn known(&self, list: List) -> &KnownList {
        let [tools, prompts, resources, templates] = &self.lists;
        match list {
            List::Tools => tools,
            List::Prompts => prompts,
            List::Resources => resources,
            List::ResourceTemplates => templates,
        }
    }

    fn known_mut(&mut self, list: List) -> &mut KnownList {
        let [tools, prompts, resources, templates] = &mut self.lists;
        match list {
            List::Tools => tools,
            List::Prompts => prompts,
            List::Resources => resources,
            List::ResourceTemplates => templates,
        }
    }

    pub(crate) fn mark_changed(&mut self, list: List, at: u64) {
        let known = self.known_mut(list);
        known.changed_at = known.changed_at.max(at);
    }

    pub(crate) fn mark_announced(&mut self, list: List, at: u64) {
        self.mark_changed(list, at);
        self.known_mut(list).is_announced = true;
    }

    pub(crate) fn take_announced(&mut self, list: List) -> bool {
        std::mem::take(&mut self.known_mut(list).is_announced)
    }

    pub(crate) fn changed_at(&self, list: List) -> u64 {
        self.known(list).changed_at
    }

    /// A change announced after a request came does not hold it up, or a chatty server could for ever.
    pub(crate) fn is_current(&self, list: List, arrived: u64) -> bool {
        let known = self.known(list);
        known.fetched_from > known.changed_at.min(arrived)
    }

    /// Marks the list changed, unless it was fetched after a request came or less than `limit` ago.
    pub(crate) fn age_out(&mut self, list: List, arrived: u64, limit: Duration, now: SystemTime) {
        let known = self.known(list);
        let age = known.fetched_on.and_then(|then| now.duration_since(then).ok());
        let is_recent = known.fetched_from > arrived || age.is_some_and(|age| age < limit);
        if !is_recent {
            self.mark_changed(list, arrived);
        }
    }

    pub(crate) fn fetched(&self) -> Vec<List> {
        List::ALL.into_iter().filter(|list| self.known(*list).fetched_from > 0).collect()
    }

    /// The offered lists of which the guard knows nothing. Resources and templates count as one.
    pub(crate) fn offered_but_unfetched(&self) -> Vec<List> {
        let fetched = self.fetched();
        let offered = self.greeting.iter().flat_map(|greeting| &greeting.lists).copied();
        offered
            .filter(|list| fetched.iter().all(|known| known.capability() != list.capability()))
            .collect()
    }

    /// Whether the lock records a newer manifest than the one at hand.
    pub(crate) fn is_behind_the_lock(&self) -> bool {
        self.review
            .as_ref()
            .is_some_and(|review| matches!(review.standing(), Standing::Rollback { .. }))
    }

    pub(crate) fn has_run_out(&self, now: SystemTime) -> bool {
        self.review.as_ref().and_then(Review::redo_at).is_some_and(|due| due <= now)
    }

    /// Whether the review has run out. It says so once.
    pub(crate) fn take_due(&mut self, now: SystemTime) -> bool {
        self.due.take_if(|due| *due <= now).is_some()
    }
}

/// Taking in what the server presents.
impl Catalogue {
    pub(crate) fn is_signed(&self) -> Option<bool> {
        self.greeting.as_ref().map(|greeting| greeting.signed)
    }

    pub(crate) fn may_offer_tools(&self) -> bool {
        self.greeting.as_ref().is_none_or(|greeting| greeting.lists.contains(&List::Tools))
    }

    /// Whether the guard offers the host a list of tools, though the server does not.
    pub(crate) fn adds_tools(&self, policy: &Policy) -> bool {
        self.greeting.as_ref().is_some_and(|greeting| greeting.needs_tools(policy))
    }

    pub(crate) fn set_greeting(&mut self, greeting: &Greeting) {
        self.offer.listing.replace(Kind::Instructions, greeting.instructions.clone());
        if !greeting.signed {
            self.offer.signing = Signing::NotOffered;
        } else if matches!(self.offer.signing, Signing::NotOffered) {
            self.offer.signing = Signing::Unavailable("it has not been fetched yet".to_owned());
        }
        self.greeting = Some(greeting.clone());
    }

    pub(crate) fn absorb(&mut self, found: Found, started: u64, policy: &Policy, now: SystemTime) {
        let parser = policy.limits.parser();
        if let Some(greeting) = &found.greeting {
            self.set_greeting(greeting);
        }
        for (list, listed) in found.lists {
            if started < self.known(list).fetched_from {
                continue;
            }
            let read = |item: &String| {
                Declaration::from_node(list.into(), parser.parse(item.as_bytes()).ok()?.root()).ok()
            };
            let declarations: Vec<_> = listed.items.iter().filter_map(read).collect();
            let known = self.known_mut(list);
            (known.fetched_from, known.fetched_on) = (started, Some(now));
            (known.unreadable, known.rest) = (listed.items.len() - declarations.len(), listed.rest);
            self.offer.listing.replace(list.into(), declarations);
        }
        let Some(manifest) = found.manifest.filter(|_| started > self.manifest_from) else {
            return;
        };
        self.manifest_from = started;
        self.offer.signing = match manifest {
            Ok(result) => match parser.parse(result.as_bytes()) {
                Ok(result) => Signing::from_result(result.root(), &policy.trust.limits),
                Err(error) => Signing::Malformed(error.to_string()),
            },
            Err(Some(code)) => {
                Signing::Unavailable(format!("the server answered with error {code}"))
            }
            Err(None) => Signing::Unavailable("the server answered with an error".to_owned()),
        };
    }

    pub(crate) fn unreadable(&self) -> usize {
        self.lists.iter().map(|known| known.unreadable).sum()
    }
}

/// Judging it.
impl Catalogue {
    /// Reviews the offer. Nothing is exposed until the review is [adopted](Self::adopt).
    pub(crate) fn judge(&mut self, policy: &Policy, now: SystemTime) -> Option<Review> {
        self.offer.listing.kinds().next().filter(|_| !policy.is_removed && !policy.is_unread)?;
        self.offer.attestations =
            [&self.discovered_attestations[..], &policy.attestations].concat();
        let mut facts = Facts::new(&policy.trust, policy.approved.as_ref()?, now);
        facts.baseline = self.baseline.as_ref().unwrap_or(&policy.baseline);
        facts.restrictions = &policy.restrictions;
        Some(toolbound_regate::review(&self.offer, &facts))
    }

    /// Gives the lists that now look different to a host that has seen them.
    pub(crate) fn adopt(&mut self, review: Option<Review>, policy: &Policy) -> Vec<List> {
        if let Some(baseline) = review.as_ref().and_then(Review::new_baseline) {
            self.baseline = Some(baseline.clone());
        }
        self.due = review.as_ref().and_then(Review::redo_at);
        let judged =
            review.as_ref().map_or(self.offer.listing.len(), |review| review.withheld().count());
        self.withheld = judged + self.unreadable();
        let waiting = review.iter().flat_map(Review::pending).filter(|it| it.withheld().is_some());
        self.notice = Notice::of(waiting.count(), policy);
        self.review = review;
        let with_meta = self.shown(List::Tools, policy).filter(|tool| tool.raw().contains("_meta"));
        self.app_pages = with_meta.flat_map(pages_of).collect();
        let mut changed = self.fetched();
        changed.retain(|list| {
            let mut items: Vec<_> =
                self.shown(*list, policy).map(|item| *item.content_hash().as_bytes()).collect();
            let pages = Digest::of(items.as_flattened());
            items.sort_unstable();
            let (known, view) = (self.known_mut(*list), Digest::of(items.as_flattened()));
            known.pages = Some(pages);
            known.view.replace(view).is_some_and(|before| before != view)
        });
        changed
    }

    /// The declarations that the host gets in this list.
    pub(crate) fn shown<'a>(
        &'a self,
        list: List,
        policy: &'a Policy,
    ) -> impl Iterator<Item = &'a Declaration> {
        let exposed = self.review.iter().flat_map(move |review| review.exposed_of(list.into()));
        let admitted = exposed
            .map(|exposed| exposed.declaration())
            .filter(move |item| list != List::Tools || policy.may_admit(item.name()))
            .filter(move |item| is_for(self.rights.as_deref(), item, policy));
        // First, for a host that reads one page or keeps only so many tools.
        let notice = self.notice.iter().filter(move |_| list == List::Tools);
        notice.map(|notice| &notice.tool).chain(admitted)
    }

    pub(crate) fn rest(&self, list: List) -> &str {
        &self.known(list).rest
    }

    pub(crate) fn cursor(&self, list: List, index: usize) -> String {
        self.known(list).pages.map(|pages| format!("{index}.{pages}")).unwrap_or_default()
    }

    pub(crate) fn read_cursor(&self, list: List, cursor: &str) -> Option<usize> {
        let index = cursor.split_once('.')?.0.parse().ok()?;
        (self.cursor(list, index) == cursor).then_some(index)
    }

    /// The JSON of the instructions, if they are exposed.
    pub(crate) fn instructions(&self) -> Option<&str> {
        let review =
            self.review.as_ref().filter(|_| self.rights.as_ref().is_none_or(|it| !it.is_empty()));
        Some(review?.exposed_of(Kind::Instructions).next()?.as_json())
    }

    pub(crate) fn exposed_tools(&self) -> impl Iterator<Item = &str> {
        let exposed = self.review.iter().flat_map(|review| review.exposed_of(Kind::Tool));
        exposed.map(|tool| tool.declaration().name())
    }

    /// Whether the server lists the tool, exposed or not.
    pub(crate) fn declares(&self, tool: &str) -> bool {
        self.review.as_ref().is_none_or(|review| review.get(Kind::Tool, tool).is_some())
    }

    pub(crate) fn signing_keys(&self) -> impl Iterator<Item = Thumbprint> {
        self.review.iter().filter_map(|review| Some(review.manifest()?.signer()))
    }

    fn usable_review(&self, policy: &Policy) -> Result<&Review, Refusal> {
        self.review.as_ref().ok_or_else(|| match policy.approved {
            _ if policy.is_unread => Refusal::new(
                "config.unread",
                "the guard is too short of open files or memory to read its policy",
            )
            .with_remedy("try again, or raise the guard's limits"),
            _ if policy.is_removed => {
                Refusal::new("server.removed", "the server is no longer in the guard's config")
                    .with_remedy("reconnect the host, or delete the server's entry there")
            }
            None => {
                Refusal::new("lock.damaged", "the lock cannot be read, so everything is withheld")
                    .with_withheld(self.withheld)
                    .with_remedy(format_args!(
                        "run `{} check` to see the fault, then repair or restore the lock",
                        policy.command_name
                    ))
            }
            Some(_) => Refusal::new(
                "audit.unavailable",
                "the review could not be recorded, so everything is withheld",
            )
            .with_remedy("make the state folder writable"),
        })
    }

    pub(crate) fn exposed(
        &self,
        kind: Kind,
        key: &str,
        policy: &Policy,
    ) -> Result<Usable, Refusal> {
        match self.usable_review(policy)?.get(kind, key) {
            Some(entry) => self.usable(entry, policy),
            None => Err(self.unlisted(kind, policy)),
        }
    }

    /// How sensitive a resource is, if the host may read it: it is exposed, fits an exposed template,
    /// or is in no list and was named by an exposed tool or an admitted request's result.
    pub(crate) fn readable(&self, uri: &str, policy: &Policy) -> Result<Sensitivity, Refusal> {
        let review = self.usable_review(policy)?;
        let sensitivity = |entry| Ok(self.usable(entry, policy)?.labels.data_sensitivity);
        if let Some(entry) = review.get(Kind::Resource, uri) {
            return sensitivity(entry);
        }
        let templates = review.entries_of(Kind::ResourceTemplate).iter();
        // The server chooses among the templates that fit, so each of them must be exposed.
        let fitting =
            templates.filter(|template| could_expand_to(template.key(), uri)).map(sensitivity);
        match fitting.collect::<Result<Vec<_>, Refusal>>()?.into_iter().max() {
            Some(highest) => Ok(highest),
            None if review.resources_are_live()
                || self.app_pages.contains(uri)
                || self.links.has(uri) =>
            {
                Ok(Labels::MOST_RESTRICTIVE.data_sensitivity)
            }
            None => Err(self.unlisted(Kind::Resource, policy)),
        }
    }

    fn usable(&self, entry: &Entry, policy: &Policy) -> Result<Usable, Refusal> {
        match entry.verdict() {
            Verdict::Exposed(exposed) => {
                Ok(Usable { declaration: exposed.declaration().clone(), labels: *entry.labels() })
            }
            Verdict::Withheld(why) => Err(self.withholding(*why, policy)),
        }
    }

    fn withholding(&self, why: Withheld, policy: &Policy) -> Refusal {
        let (count, command) = (self.withheld, &policy.approve_command);
        let plural = if count == 1 { "" } else { "s" };
        let detail = format!("{why} ({count} declaration{plural} of `{}` withheld)", policy.server);
        let refusal = Refusal::new(why.code(), detail).with_withheld(count);
        match why.remedy() {
            Remedy::Approve => refusal.with_remedy(format_args!("run `{command}`")),
            Remedy::ApproveAllowUnsigned => {
                refusal.with_remedy(format_args!("run `{command} --allow-unsigned`"))
            }
            Remedy::NotApprovable => refusal
                .with_remedy(format_args!("no approval lifts this; run `{command}` to see why")),
        }
    }

    fn unlisted(&self, kind: Kind, policy: &Policy) -> Refusal {
        let detail = format!("the server lists no such {}", kind.as_str());
        let refusal = Refusal::new(UNLISTED, detail);
        match kind {
            Kind::Resource => refusal.with_remedy(format_args!(
                "if its resources come and go, set `resources = \"live\"` under [servers.{}]",
                policy.server
            )),
            _ => refusal.with_remedy("ask for the list again"),
        }
    }
}

/// Whether to list a declaration to a caller with these rights.
pub(crate) fn is_for(rights: Option<&Rights>, item: &Declaration, policy: &Policy) -> bool {
    rights.is_none_or(|rights| match item.kind() {
        Kind::Tool if policy.mode == Mode::Enforce => rights.may_call(item.name()),
        kind => rights.reaches(kind),
    })
}
