use std::time::SystemTime;

use serde_json::{Value, json};
use toolbound_regate::{Standing, Unsigned};
use toolbound_runtime::remote::Posture;
use toolbound_runtime::{Agenda, Answers, Deployment, Inspection, Item, Server, Source};

use super::each_server;
use crate::terminal::page::{PLAIN, Page, counted, listed};
use crate::terminal::standing::{Confinement, census, server_json};
use crate::terminal::{self, BAD, CAUTION, DIM, GOOD, prompt};
use crate::{Answer, Global};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The server [default: every one]
    name: Option<String>,
    /// Only these: a name or a URI, or one with its kind, as in prompt:review
    #[arg(value_name = "DECLARATION")]
    declarations: Vec<String>,
    /// Approve what is shown, without asking
    #[arg(long, short)]
    yes: bool,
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
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<Answer> {
    let deployment = global.deployment()?;
    each_server::visit(&deployment, args.name.as_deref(), global, |server| {
        Sitting::open(&args, &deployment, server)?.hold(global.json)
    })
}

/// One server's review.
struct Sitting<'a> {
    args: &'a Args,
    deployment: &'a Deployment,
    server: &'a Server,
    agenda: Agenda,
    live: Option<Inspection>,
    has_saved: bool,
    /// Whether named declarations left some of the agenda out.
    is_partial: bool,
    confinement: Confinement,
}

impl<'a> Sitting<'a> {
    fn open(
        args: &'a Args,
        deployment: &'a Deployment,
        server: &'a Server,
    ) -> anyhow::Result<Self> {
        deployment.reserve_lock(server)?;
        let (live, fault) = match (!args.saved).then(|| each_server::inspect(deployment, server)) {
            None => (None, None),
            Some(Ok(live)) => (Some(live), None),
            Some(Err(fault)) => (None, Some(fault)),
        };
        let saved = match (!args.live).then(|| deployment.saved_offer(server)) {
            None => None,
            Some(Err(damage)) if !args.saved => {
                terminal::warn(format_args!("ignoring the saved listing: {damage}"));
                None
            }
            Some(saved) => saved?,
        };
        let offer = live.as_ref().map(|live| &live.offer);
        let agenda = deployment.agenda(server, offer, saved.as_ref(), SystemTime::now());
        if let Some(fault) = fault {
            if !agenda.as_ref().is_ok_and(|agenda| !agenda.items.is_empty()) {
                return Err(fault);
            }
            terminal::warn(format_args!("{fault:#}\nShowing what a guard saved instead."));
        }
        let mut agenda = agenda?;
        let whole = agenda.items.len();
        if !args.declarations.is_empty() {
            agenda.narrow(server, &args.declarations)?;
        }
        let (has_saved, is_partial) = (saved.is_some(), agenda.items.len() < whole);
        let confinement = Confinement::of(deployment, server);
        Ok(Self { args, deployment, server, agenda, live, has_saved, is_partial, confinement })
    }

    fn hold(&self, is_json: bool) -> anyhow::Result<(bool, Value)> {
        if !is_json {
            self.overview().print()?;
        }
        let may_ask = !is_json && prompt::can_ask();
        let mut answers = Answers::default();
        answers.unsigned =
            if self.args.allow_unsigned { Unsigned::Allow } else { Unsigned::ByPolicy };
        let approvable =
            self.agenda.items.iter().filter(|it| it.obstacle(answers.unsigned).is_none());
        let (doubtful, plain): (Vec<&Item>, Vec<&Item>) =
            approvable.partition(|item| self.is_doubtful(item));
        let may_release = self.agenda.quarantine.is_some() && self.args.declarations.is_empty();
        let withdrawn = self.prunable();
        if self.args.yes {
            (answers.approve, answers.release, answers.prune) = (plain, may_release, withdrawn > 0);
        } else if may_ask {
            answers.approve = self.ask_about_all(&plain)?;
            answers
                .approve
                .extend(self.ask_about_each(&doubtful, doubtful.len() + plain.len() > 1)?);
            answers.release = may_release && prompt::confirm("End the server's quarantine?")?;
            answers.prune = withdrawn > 0
                && prompt::confirm(&format!("Drop {}?", counted(withdrawn, "withdrawn approval")))?;
        }
        let pruned = self.deployment.settle(self.server, &self.agenda, &answers)?;

        let approved: std::collections::HashSet<*const Item> =
            answers.approve.iter().map(|item| std::ptr::from_ref(*item)).collect();
        let left = self.agenda.items.iter();
        let left: Vec<&Item> =
            left.filter(|it| !approved.contains(&std::ptr::from_ref(*it))).collect();
        // What the live server contradicts is not waiting for anyone.
        let (superseded, waiting): (Vec<&Item>, Vec<&Item>) =
            left.iter().partition(|item| self.live.is_some() && self.is_doubtful(item));
        let was_asked = may_ask && !self.args.yes;
        let is_dealt_with =
            if was_asked { waiting.is_empty() } else { self.args.yes && left.is_empty() };
        if self.has_saved && is_dealt_with && !self.is_partial {
            self.deployment.forget_saved_offer(self.server)?;
        }
        let is_settled = waiting.is_empty()
            && may_release == answers.release
            && (withdrawn > 0) == answers.prune
            && !matches!(self.agenda.review.standing(), Standing::Failed(_));

        if !is_json {
            let mut page = Page::new();
            page.gap();
            self.outcome(&mut page, &answers, pruned);
            self.remainder(&mut page, &answers, &waiting, was_asked);
            if !was_asked && left.iter().any(|item| self.is_doubtful(item)) {
                page.line(
                    CAUTION,
                    "A saved declaration may be out of date, so it is taken only on request.",
                );
                page.command("if meant", self.command(" --saved"));
            }
            if is_settled && answers.approve.is_empty() && !answers.release && pruned == 0 {
                let more = if superseded.is_empty() { "" } else { " else" };
                page.line(GOOD, format_args!("Nothing{more} to approve."));
            }
            page.print()?;
        }
        let mut report = server_json(self.server, &self.agenda, &self.confinement);
        let names = answers
            .approve
            .iter()
            .map(|item| json!({ "kind": item.entry.kind().as_str(), "name": item.entry.key() }));
        terminal::set(&mut report, "approved", names.collect::<Vec<_>>());
        terminal::set(&mut report, "auth", self.auth().map(Posture::to_json));
        terminal::set(&mut report, "pruned", pruned);
        terminal::set(&mut report, "released", answers.release);
        terminal::set(&mut report, "unreadable", self.unreadable());
        Ok((is_settled, report))
    }

    fn is_doubtful(&self, item: &Item) -> bool {
        item.source == Source::Stale && !self.args.saved
    }

    fn auth(&self) -> Option<&Posture> {
        self.live.as_ref()?.auth.as_ref()
    }

    fn unreadable(&self) -> usize {
        self.live.as_ref().map_or(0, |live| live.unreadable)
    }

    /// Only a live listing shows that something is gone.
    fn prunable(&self) -> usize {
        let is_wanted = self.args.prune && self.live.is_some();
        if is_wanted { self.agenda.review.withdrawn().len() } else { 0 }
    }

    fn command(&self, flags: &str) -> String {
        let names = self.args.declarations.iter();
        let names: String =
            names.map(|name| format!(" {}", toolbound_runtime::config::shell_word(name))).collect();
        format!("{}{names}{flags}", self.server.policy().approve_command)
    }

    fn overview(&self) -> Page {
        let mut page = Page::new();
        page.standing(self.server, &self.agenda, &self.confinement);
        page.auth(self.auth());
        page.unreadable(self.unreadable());
        let withdrawn = self.agenda.review.withdrawn();
        if !withdrawn.is_empty() && self.live.is_some() {
            page.field("withdrawn", PLAIN, listed(withdrawn.iter().map(|gone| gone.key())));
            if !self.args.prune {
                page.field(
                    "",
                    DIM,
                    "still approved, since a host may be shown more; --prune drops them",
                );
            }
        }
        page.cards(&self.agenda.items.iter().collect::<Vec<_>>(), &self.confinement);
        page
    }

    fn ask_about_all<'i>(&self, items: &[&'i Item]) -> anyhow::Result<Vec<&'i Item>> {
        if items.len() < 2 {
            return self.ask_about_each(items, false);
        }
        terminal::gap()?;
        let question = format!("Approve {}?", census(items.iter().map(|item| item.entry.kind())));
        match prompt::choose(&question, &["all", "none", "each in turn"], "none")? {
            Some("all") => Ok(items.to_vec()),
            Some("each in turn") => self.ask_about_each(items, true),
            _ => Ok(Vec::new()),
        }
    }

    fn ask_about_each<'i>(&self, items: &[&'i Item], shows: bool) -> anyhow::Result<Vec<&'i Item>> {
        let mut chosen = Vec::new();
        for (index, item) in items.iter().enumerate() {
            let mut page = Page::new();
            if shows {
                page.cards(&[item], &self.confinement);
            }
            page.gap();
            page.print()?;
            let name: String = item.entry.key().chars().take(40).collect();
            let (place, choices): (_, &[&str]) = match items.len() {
                1 => (String::new(), &["yes", "no"]),
                all => (format!("({}/{all}) ", index + 1), &["yes", "no", "all the rest", "done"]),
            };
            match prompt::choose(&format!("{place}Approve {name}?"), choices, "no")? {
                Some("yes") => chosen.push(*item),
                Some("no") => {}
                Some("all the rest") => {
                    chosen.extend(items.iter().skip(index));
                    break;
                }
                _ => break,
            }
        }
        Ok(chosen)
    }

    fn outcome(&self, page: &mut Page, answers: &Answers<'_>, pruned: usize) {
        if !answers.approve.is_empty() {
            let approved = census(answers.approve.iter().map(|item| item.entry.kind()));
            let lock = self.deployment.config().lock_path();
            page.line(GOOD.bold(), format_args!("Approved {approved} in {}", lock.display()));
        }
        let ended = answers.approve.iter().filter(|item| item.quarantine.is_some()).count()
            + usize::from(answers.release);
        if ended > 0 {
            page.line(GOOD, format_args!("Ended {}.", counted(ended, "quarantine")));
        }
        if pruned > 0 {
            page.line(GOOD, format_args!("Dropped {}.", counted(pruned, "withdrawn approval")));
        }
        if !answers.approve.is_empty() || ended > 0 {
            page.line(
                DIM,
                "Running guards apply this by themselves. Some hosts need a reconnect to notice.",
            );
        }
    }

    fn remainder(
        &self,
        page: &mut Page,
        answers: &Answers<'_>,
        waiting: &[&Item],
        was_asked: bool,
    ) {
        let kinds = |wanted: &dyn Fn(&Item) -> bool| {
            let items: Vec<_> = waiting.iter().filter(|item| wanted(item)).collect();
            (!items.is_empty()).then(|| census(items.iter().map(|item| item.entry.kind())))
        };
        let is_open = |item: &Item| item.obstacle(answers.unsigned).is_none();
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
            || self.agenda.quarantine.is_some()
            || self.prunable() > 0;
        if has_question && !self.args.yes && !was_asked {
            page.line(
                PLAIN,
                "Nothing was changed. Run this in a terminal to choose, or add --yes.",
            );
        }
    }
}
