use serde_json::{Value, json};
use toolbound_config::{Endpoint, nearest, shell_word};
use toolbound_deployment::{Deployment, Error, Server};
use toolbound_regate::{Choices, Entry, ItemSource, Standing, Unsigned};
use toolbound_runtime::Inspection;
use toolbound_runtime::remote::Posture;
use toolbound_store::shared::Quarantine;

use crate::exit::Exit;
use crate::host_files::program::KeptCopy;
use crate::options::Global;
use crate::review::cards::{Cards, Detail};
use crate::review::named_grants::grant_named;
use crate::review::open_items::{OpenItem, OpenItems, open_items, saved_offer, scrutiny};
use crate::review::requests::{Answered, Occasion, Pending};
use crate::review::summary::{SandboxSummary, census, server_json};
use crate::review::{arguments, code, each_server};
use crate::terminal::page::{PLAIN, Page, counted, listed};
use crate::terminal::{self, BAD, CAUTION, DIM, GOOD, prompt};

#[derive(clap::Args, Default)]
pub(crate) struct Args {
    /// The server [default: every one]
    name: Option<String>,
    /// Only these: a name or a URI, or one with its kind, as in prompt:review
    #[arg(value_name = "DECLARATION")]
    declarations: Vec<String>,
    /// Approve what is shown, without asking
    #[arg(long, short)]
    yes: bool,
    /// Grant this in the config: a store such as aws, or read:PATH, write:PATH, socket:PATH,
    /// connect:HOST:PORT, env:NAME, argument:TOOL:NAME or subprocess. May be repeated
    #[arg(long, value_name = "WHAT", requires = "name")]
    grant: Vec<String>,
    /// Show all the text of every declaration that waits, and not a line of each
    #[arg(long)]
    full: bool,
    /// Approve what an autonomous host denies for lack of a trusted signature, or a
    /// downgrade that ends the server's sandbox
    #[arg(long)]
    allow_unsigned: bool,
    /// Also drop the approvals of what the server no longer lists
    #[arg(long, conflicts_with_all = ["saved", "declarations"])]
    prune: bool,
    /// Review only what a guard withheld from a host, and start no server
    #[arg(long, conflicts_with = "live")]
    saved: bool,
    /// Review only what the server declares now
    #[arg(long)]
    live: bool,
    /// Take approvals back instead, so that these declarations, or all of the server's, wait again
    #[arg(long, requires = "name", conflicts_with_all = ["full", "allow_unsigned", "prune", "saved", "live", "grant"])]
    take_back: bool,
}

/// As `toolbound approve NAME`.
pub(super) fn server(name: &str, global: &Global) -> anyhow::Result<Exit> {
    run(Args { name: Some(name.to_owned()), ..Args::default() }, global)
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<Exit> {
    if let Some(name) = args.name.as_deref().filter(|_| args.take_back) {
        return crate::review::taking_back::run(name, &args.declarations, global).map(Exit::from);
    }
    let mut options = global.options();
    options.records_requests = true;
    let mut deployment = Deployment::open(options)?;
    // An older guard may not read the lock that this one writes.
    KeptCopy::notice(Some(deployment.config())).into_iter().for_each(terminal::warn);
    if let Some(name) = args.name.as_ref().filter(|_| !args.grant.is_empty()) {
        deployment = grant_named(&deployment, &deployment.server(name)?, &args.grant, global.json)?;
    }
    let answers = match (args.yes, !global.json && prompt::can_ask()) {
        (true, _) => Answers::Yes,
        (false, true) => Answers::Person,
        (false, false) => Answers::Nobody,
    };
    each_server::visit(&deployment, args.name.as_deref(), global, |server| {
        review(&args, Visit { deployment: &deployment, server, answers, is_json: global.json })
    })
}

/// One server's turn in a run of `approve`.
#[derive(Clone, Copy)]
pub(crate) struct Visit<'a> {
    pub(crate) deployment: &'a Deployment,
    pub(crate) server: &'a Server,
    pub(crate) answers: Answers,
    /// If so, nothing may be printed.
    pub(crate) is_json: bool,
}

/// Who answers the questions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Answers {
    /// Someone at a terminal.
    Person,
    /// `--yes`.
    Yes,
    /// Nobody, so nothing is changed.
    Nobody,
}

/// What came of a question. Of several, the greatest counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Outcome {
    NothingToAsk,
    Settled,
    /// The exit status is 1.
    Waiting,
}

fn review(args: &Args, visit: Visit<'_>) -> anyhow::Result<(bool, Value)> {
    let is_named = args.name.is_some() && args.grant.is_empty() && args.declarations.is_empty();
    let (outcome, report) = review_with_requests(args, visit, is_named)?;
    if outcome == Outcome::NothingToAsk && !visit.is_json {
        let mut page = Page::new();
        page.gap();
        page.line(GOOD, "Nothing to approve.");
        page.print()?;
    }
    Ok((outcome != Outcome::Waiting, report))
}

/// Requests come last, so that what the server was refused just now is among them.
fn review_with_requests(
    args: &Args,
    visit: Visit<'_>,
    is_named: bool,
) -> anyhow::Result<(Outcome, Value)> {
    let Visit { deployment, server, answers, is_json } = visit;
    let reviewed = ServerApproval::new(args, visit).and_then(|approval| approval.decide());
    let is_started = !args.saved && matches!(server.endpoint(), Endpoint::Command(_));
    let is_host_only = matches!(server.endpoint(), Endpoint::HostOnly(_));
    // An approval may have changed what confines it.
    let server = &deployment.server(server.name())?;
    let mut pending = Pending::of(deployment, server);
    match &reviewed {
        _ if !args.declarations.is_empty() => pending.keep_for(&args.declarations),
        Err(fault) if is_started => pending.after_failure(&format!("{fault:#}")),
        Ok((Outcome::NothingToAsk, _)) | Err(_) if is_named => pending.occasion = Occasion::Named,
        _ => {}
    }
    let answered = match answers {
        Answers::Person => pending.ask(deployment, server)?,
        Answers::Yes | Answers::Nobody => Answered::default(),
    };
    // With the grant it may start, or declare more. What was just declined is not asked again.
    if let Some(deployment) = &answered.edited
        && is_started
        && !matches!(reviewed, Ok((Outcome::Waiting, _)))
    {
        terminal::gap()?;
        let server = &deployment.server(server.name())?;
        let (outcome, report) =
            review_with_requests(args, Visit { deployment, server, ..visit }, false)?;
        return Ok((outcome.max(Outcome::Settled), report));
    }
    if !is_json {
        pending.show(server)?;
    }
    let (outcome, mut report) = match reviewed {
        // Only its host can start it, so its requests were all that there was to review.
        Err(_) if is_host_only && (answered.count > 0 || !args.grant.is_empty()) => {
            (Outcome::Settled, json!({ "name": server.name() }))
        }
        reviewed => reviewed?,
    };
    terminal::set(&mut report, "requests", pending.to_json());
    let of_requests = match (pending.open.is_empty(), answers) {
        (true, _) if answered.count == 0 => Outcome::NothingToAsk,
        (true, _) | (false, Answers::Yes) => Outcome::Settled,
        (false, _) => Outcome::Waiting,
    };
    Ok((outcome.max(of_requests), report))
}

/// The review of one server's declarations, from what is shown to what is recorded.
struct ServerApproval<'a> {
    args: &'a Args,
    visit: Visit<'a>,
    open: OpenItems,
    live: Option<Inspection>,
    has_saved: bool,
    /// Whether named declarations left some open items out.
    is_partial: bool,
    confinement: SandboxSummary,
    /// The server with the pin that it gains, and under which it was asked.
    pinned: Option<Server>,
}

impl<'a> ServerApproval<'a> {
    fn new(args: &'a Args, visit: Visit<'a>) -> anyhow::Result<Self> {
        let Visit { deployment, server, .. } = visit;
        deployment.reserve_lock(server)?;
        let mut pinned = None;
        let inspect = || {
            pinned = code::pinned_anew(deployment, server)?;
            each_server::inspect(deployment, pinned.as_ref().unwrap_or(server))
        };
        let (live, fault) = match (!args.saved).then(inspect) {
            None => (None, None),
            Some(Ok(live)) => (Some(live), None),
            Some(Err(fault)) => (None, Some(fault)),
        };
        let saved = match (args.live, args.saved) {
            (true, _) => None,
            (_, true) => deployment.saved_offer(server)?,
            _ => saved_offer(deployment, server),
        };
        let offer = live.as_ref().map(|live| &live.offer);
        let open = open_items(deployment, server, offer, saved.as_ref());
        if let Some(fault) = fault {
            if !open.as_ref().is_ok_and(|open| !open.items.is_empty()) {
                return Err(fault);
            }
            terminal::warn(format_args!("{fault:#}\nShowing what a guard saved instead."));
        }
        let mut open = open?;
        if open.items.iter().any(|item| item.entry.seems_to_vary()) {
            terminal::warn(format_args!(
                "if this text changes by itself, set `keep_approved_text = true` under [servers.{}]",
                server.name()
            ));
        }
        let whole = open.items.len();
        if !args.declarations.is_empty()
            && let Err(name) = open.keep_named(&args.declarations)
        {
            let keys = open.declared().map(Entry::key).filter(|key| key.len() <= 256);
            let hint =
                nearest(name, keys).map(|key| format!("; did you mean `{}`?", key.escape_debug()));
            let problem = format!("it declares no `{name}`{}", hint.unwrap_or_default());
            return Err(Error::server(server.name(), problem).into());
        }
        let (has_saved, is_partial) = (saved.is_some(), open.items.len() < whole);
        let pinned =
            pinned.filter(|it| live.is_some() || matches!(it.endpoint(), Endpoint::HostOnly(_)));
        let mut confinement = SandboxSummary::of(deployment, pinned.as_ref().unwrap_or(server));
        confinement.is_pin_new = pinned.is_some();
        Ok(Self { args, visit, open, live, has_saved, is_partial, confinement, pinned })
    }

    fn decide(&self) -> anyhow::Result<(Outcome, Value)> {
        let Visit { deployment, server, answers, is_json } = self.visit;
        let cards = Cards { confinement: &self.confinement, scrutiny: scrutiny(&self.open) };
        if !is_json {
            self.overview(&cards).print()?;
        }
        let was_asked = answers == Answers::Person;
        let unsigned = if self.args.allow_unsigned { Unsigned::Allow } else { Unsigned::ByPolicy };
        let mut choices = Choices::new(unsigned);
        let approvable =
            self.open.items.iter().filter(|it| it.obstacle(choices.unsigned).is_none());
        let (doubtful, plain): (Vec<&OpenItem>, Vec<&OpenItem>) =
            approvable.partition(|item| self.is_doubtful(item));
        let may_release = self.open.quarantine.is_some() && self.args.declarations.is_empty();
        let withdrawn = self.prunable();
        if self.args.yes {
            (choices.approve, choices.release, choices.prune) = (plain, may_release, withdrawn > 0);
        } else if was_asked {
            choices.approve = cards.ask_about_all(&plain)?;
            let are_several = doubtful.len() + plain.len() > 1;
            choices.approve.extend(cards.ask_about_each(&doubtful, are_several)?);
            choices.release = may_release && prompt::confirm("End the server's quarantine?")?;
            choices.prune = withdrawn > 0
                && prompt::confirm(&format!("Drop {}?", counted(withdrawn, "withdrawn approval")))?;
        }
        let plan = self.open.plan(&choices);
        let closed = arguments::settle(deployment, server, &plan.declarations(), was_asked)?;
        let pruned = deployment.approve(server, &plan)?;
        let is_accepted = !choices.approve.is_empty() || self.open.items.is_empty();
        let pinned = self.pinned.as_ref().filter(|_| is_accepted && answers != Answers::Nobody);
        pinned.map(|pinned| deployment.record_pin(pinned)).transpose()?;

        let approved: std::collections::HashSet<*const OpenItem> =
            choices.approve.iter().map(|item| std::ptr::from_ref(*item)).collect();
        let left = self.open.items.iter();
        let left: Vec<&OpenItem> =
            left.filter(|it| !approved.contains(&std::ptr::from_ref(*it))).collect();
        // What the live server contradicts is not waiting for anyone.
        let mut waiting = left.clone();
        waiting.retain(|item| self.live.is_none() || !self.is_doubtful(item));
        let is_dealt_with =
            if was_asked { waiting.is_empty() } else { self.args.yes && left.is_empty() };
        if self.has_saved && is_dealt_with && !self.is_partial {
            deployment.forget_saved_offer(server)?;
        }
        let is_settled = waiting.is_empty()
            && may_release == choices.release
            && (withdrawn > 0) == choices.prune
            && !matches!(self.open.review.standing(), Standing::Failed(_));

        let outcome = match is_settled {
            false => Outcome::Waiting,
            true if pinned.is_some() => Outcome::Settled,
            true if self.open.items.is_empty() && !choices.release && pruned == 0 => {
                Outcome::NothingToAsk
            }
            true => Outcome::Settled,
        };

        if !is_json && outcome != Outcome::NothingToAsk {
            let mut page = Page::new();
            page.gap();
            if let Some(pin) = pinned.and_then(Server::pin) {
                page.line(GOOD.bold(), format_args!("Pinned {pin}."));
            }
            self.outcome(&mut page, &choices, pruned);
            page.kept_closed(&closed);
            self.remainder(&mut page, &choices, &waiting, was_asked);
            if !was_asked && left.iter().any(|item| self.is_doubtful(item)) {
                let note =
                    "A saved declaration may be out of date, so it is taken only on request.";
                page.line(CAUTION, note);
                page.command("if meant", self.command(" --saved"));
            }
            if is_settled && choices.approve.is_empty() && !choices.release && pruned == 0 {
                page.line(GOOD, "Nothing else to approve.");
            }
            page.print()?;
        }
        let mut report = server_json(server, &self.open, &self.confinement);
        let name =
            |it: &&OpenItem| json!({ "kind": it.entry.kind().as_str(), "name": it.entry.key() });
        terminal::set(&mut report, "approved", Vec::from_iter(choices.approve.iter().map(name)));
        terminal::set(&mut report, "auth", self.auth().map(Posture::to_json));
        terminal::set(
            &mut report,
            "kept_closed",
            Vec::from_iter(closed.iter().map(arguments::to_json)),
        );
        if self.pinned.is_some() && pinned.is_none() {
            terminal::set(&mut report, "code", code::code_json(deployment.code(server).as_ref()));
        }
        terminal::set(&mut report, "pruned", pruned);
        terminal::set(&mut report, "released", choices.release);
        terminal::set(&mut report, "unreadable", self.unreadable());
        Ok((outcome, report))
    }

    fn is_doubtful(&self, item: &OpenItem) -> bool {
        item.source == ItemSource::Stale && !self.args.saved
    }

    fn auth(&self) -> Option<&Posture> {
        self.live.as_ref()?.auth.as_ref()
    }

    fn unreadable(&self) -> usize {
        self.live.as_ref().map_or(0, |live| live.unreadable)
    }

    fn prunable(&self) -> usize {
        if self.args.prune { self.open.prunable() } else { 0 }
    }

    fn command(&self, flags: &str) -> String {
        let names = self.args.declarations.iter();
        let names: String = names.map(|name| format!(" {}", shell_word(name))).collect();
        format!("{}{names}{flags}", self.visit.server.policy().approve_command)
    }

    /// A first review is brief. What turns up later is a change to the server, and is shown whole.
    fn detail(&self) -> Detail {
        let approved = self.visit.server.policy().approved.as_ref();
        match approved.is_some_and(|it| it.approvals().next().is_some()) {
            _ if self.args.full => Detail::Full,
            false if self.args.declarations.is_empty() => Detail::Brief,
            _ => Detail::Differences,
        }
    }

    fn overview(&self, cards: &Cards<'_>) -> Page {
        let mut page = Page::new();
        page.summary(self.visit.server, &self.open, &self.confinement);
        page.auth(self.auth());
        page.unreadable(self.unreadable());
        let withdrawn = self.open.review.withdrawn();
        if !withdrawn.is_empty() && self.live.is_some() {
            page.field("withdrawn", PLAIN, listed(withdrawn.iter().map(|gone| gone.key())));
            if !self.args.prune {
                let note = "still approved, since a host may be shown more; --prune drops them";
                page.field("", DIM, note);
            }
        }
        let abridged = cards.show(&mut page, &Vec::from_iter(&self.open.items), self.detail());
        if abridged > 0 {
            page.gap();
            page.line(PLAIN, "A line is only the start of what the model will read.");
        }
        if abridged > 0 && self.visit.answers == Answers::Nobody {
            page.command("all of it", self.command(" --full"));
        }
        page
    }

    fn outcome(&self, page: &mut Page, choices: &Choices<'_, Quarantine>, pruned: usize) {
        if !choices.approve.is_empty() {
            let approved = census(choices.approve.iter().map(|item| item.entry.kind()));
            let lock = self.visit.deployment.config().lock_path();
            page.line(GOOD.bold(), format_args!("Approved {approved} in {}", lock.display()));
        }
        let ended = choices.approve.iter().filter(|item| item.quarantine.is_some()).count()
            + usize::from(choices.release);
        if ended > 0 {
            page.line(GOOD, format_args!("Ended {}.", counted(ended, "quarantine")));
        }
        if pruned > 0 {
            page.line(GOOD, format_args!("Dropped {}.", counted(pruned, "withdrawn approval")));
        }
        if !choices.approve.is_empty() || ended > 0 {
            let note =
                "Running guards apply this by themselves. Some hosts need a reconnect to notice.";
            page.line(DIM, note);
        }
    }

    fn remainder(
        &self,
        page: &mut Page,
        choices: &Choices<'_, Quarantine>,
        waiting: &[&OpenItem],
        was_asked: bool,
    ) {
        let kinds = |wanted: &dyn Fn(&OpenItem) -> bool| {
            let items: Vec<_> = waiting.iter().filter(|item| wanted(item)).collect();
            (!items.is_empty()).then(|| census(items.iter().map(|item| item.entry.kind())))
        };
        let is_open = |item: &OpenItem| item.obstacle(choices.unsigned).is_none();
        if let Some(open) = kinds(&is_open) {
            page.line(CAUTION, format_args!("Not approved: {open}."));
        }
        if let Some(unsigned) = kinds(&|item| item.entry.is_pending() && !is_open(item)) {
            page.line(CAUTION, format_args!("Denied on an autonomous host: {unsigned}."));
            page.command("to accept", self.command(" --allow-unsigned"));
        }
        if let Some(denied) = kinds(&|item| !item.entry.is_pending()) {
            page.line(
                BAD,
                format_args!("Denied until the server or the config changes: {denied}."),
            );
        }
        let has_question = waiting.iter().any(|item| is_open(item))
            || self.open.quarantine.is_some()
            || self.prunable() > 0;
        if has_question && !self.args.yes && !was_asked {
            let note = "Nothing was changed. Run this in a terminal to choose, or add --yes.";
            page.line(PLAIN, note);
        }
    }
}
