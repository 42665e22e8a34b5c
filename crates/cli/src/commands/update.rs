use std::collections::BTreeSet;

use serde_json::{Value, json};
use toolbound_config::Endpoint;
use toolbound_deployment::code::{Code, Resolution};
use toolbound_deployment::{Deployment, Error, Server};
use toolbound_regate::{Choices, PackageChange, Pin, Standing, Unsigned};

use crate::exit::Exit;
use crate::options::Global;
use crate::review::cards::{Cards, Detail};
use crate::review::code::{pin_json, release, resolve};
use crate::review::open_items::{OpenItem, OpenItems, open_items, scrutiny};
use crate::review::summary::{SandboxSummary, census, server_json};
use crate::review::{arguments, each_server};
use crate::terminal::page::{PLAIN, Page, listed};
use crate::terminal::{self, BAD, BOLD, CAUTION, DIM, GOOD, prompt};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The server [default: every one]
    name: Option<String>,
    /// Accept what is shown, without asking
    #[arg(long, short)]
    yes: bool,
    /// Only say whether there is other code, and run none of it
    #[arg(long, conflicts_with = "yes")]
    check: bool,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<Exit> {
    let deployment = &global.deployment()?;
    each_server::visit(deployment, args.name.as_deref(), global, |server| {
        let before = server.pin().map(pin_json);
        let report = json!({ "name": server.name(), "before": before, "updated": false });
        let mut update = Update { args: &args, deployment, server, is_json: global.json, report };
        Ok((update.run()?, update.report))
    })
}

struct Update<'a> {
    args: &'a Args,
    deployment: &'a Deployment,
    server: &'a Server,
    is_json: bool,
    report: Value,
}

impl Update<'_> {
    fn show(&self, page: &Page) -> std::io::Result<()> {
        if self.is_json { Ok(()) } else { page.print() }
    }

    /// Says whether nothing is left to decide.
    fn run(&mut self) -> anyhow::Result<bool> {
        let Self { args, deployment, server, .. } = *self;
        let (old, mut page) = (server.pin(), Page::new());
        let is_approved = server.policy().approved.as_ref().is_some_and(|it| !it.is_empty());
        let resolution = (old.is_some() || is_approved).then(|| resolve(deployment, server, true));
        let resolution = resolution.transpose()?.flatten();
        if let (Some(_), None, Endpoint::HostOnly(why)) = (old, &resolution, server.endpoint()) {
            return Err(Error::server(server.name(), why).into());
        }
        let new = match &resolution {
            Some(Resolution::Pinned(pin)) => Some(&**pin),
            _ => None,
        };
        terminal::set(&mut self.report, "after", new.map(pin_json));
        let code = deployment.code(server);
        if old == new {
            page.server_title(server.name(), old.map_or("nothing is pinned", |_| "up to date"));
            page.code(code.as_ref(), true);
            return Ok(self.show(&page).map(|()| true)?);
        }

        page.server_title(server.name(), "has other code than the lock pins");
        page.field("before", PLAIN, old.map_or("not pinned".to_owned(), release));
        let why = resolution.as_ref().and_then(Resolution::why_unpinned);
        let unpinned = format!("not pinned: {}", why.unwrap_or("it starts a program of yours"));
        page.field("after", new.map_or(CAUTION, |_| BOLD), new.map_or(unpinned, release));
        let changes = new.zip(old).map(|(new, old)| new.changes_from(old)).unwrap_or_default();
        changes.iter().for_each(|change| show_change(&mut page, change));
        let changes = changes.iter();
        let changes =
            changes.map(|it| json!({ "name": it.name, "before": it.before, "after": it.after }));
        terminal::set(&mut self.report, "changes", Vec::from_iter(changes));

        // A release must not be able to shed its own pin, say by depending on a Git repository,
        // nor a server by leaving a copy of itself in the project.
        let needs_a_person = why.is_some() && !matches!(code, Some(Code::Refused(_)));
        let can_answer =
            if args.yes { !needs_a_person } else { !self.is_json && prompt::can_ask() };
        if args.check || !can_answer {
            if needs_a_person {
                page.field("", CAUTION, "it keeps its pin, unless you give that up in a terminal");
            }
            page.command("next", deployment.update_command(server));
            return Ok(self.show(&page).map(|()| false)?);
        }
        self.show_data(&mut page, new)?;
        self.show(&page)?;
        self.decide(&server.trying(new.cloned()))
    }

    fn show_data(&mut self, page: &mut Page, new: Option<&Pin>) -> anyhow::Result<()> {
        let (data, _) = self.deployment.server_data(self.server)?;
        let data = data.iter().filter(|_| new.is_some()).map(|path| path.display().to_string());
        let data = Vec::from_iter(data);
        for (index, file) in data.iter().enumerate() {
            page.field(if index == 0 { "carries" } else { "" }, PLAIN, file);
        }
        if let Some(kept) =
            self.deployment.kept_data(self.server.name()).filter(|_| data.is_empty())
        {
            page.field(
                "leaves",
                CAUTION,
                format_args!("the old code's data in {}", kept.display()),
            );
        }
        terminal::set(&mut self.report, "data", data);
        Ok(())
    }

    /// Starts the new code, and gives what is open in its declarations and was not in the old code's.
    fn declarations(&self, next: &Server) -> anyhow::Result<OpenItems> {
        let open_under = |server| {
            let live = each_server::inspect(self.deployment, server)?;
            open_items(self.deployment, server, Some(&live.offer), None)
        };
        let mut open = open_under(next)?;
        if let Standing::Failed(failure) = open.review.standing() {
            let problem = format_args!("not updated: {}", failure.detail());
            return Err(Error::server(next.name(), problem).into());
        }
        // What the operator refused or took back is `approve`'s to ask about, and so is a quarantine.
        let before = (!open.items.is_empty()).then(|| open_under(self.server).ok()).flatten();
        let was_open = |item: &OpenItem| {
            let mut old = before.iter().flat_map(|before| &before.items).map(|it| &it.entry);
            old.any(|old| (old.kind(), old.key()) == (item.entry.kind(), item.entry.key()))
        };
        open.items.retain(|item| item.quarantine.is_none() && !was_open(item));
        Ok(open)
    }

    /// Shows the declarations, and records them and the pin on one yes.
    fn decide(&mut self, next: &Server) -> anyhow::Result<bool> {
        let (deployment, mut page) = (self.deployment, Page::new());
        let can_try = next.pin().is_some() && !matches!(next.endpoint(), Endpoint::HostOnly(_));
        let open = can_try.then(|| self.declarations(next)).transpose()?;
        let mut choices = Choices::new(Unsigned::ByPolicy);
        if let Some(open) = &open {
            let confinement = SandboxSummary::of(deployment, next);
            show_declarations(&mut page, open, &confinement);
            let listed = server_json(next, open, &confinement).get("declarations").cloned();
            terminal::set(&mut self.report, "declarations", listed);
            let approvable = open.items.iter().filter(|it| it.obstacle(choices.unsigned).is_none());
            choices.approve = approvable.collect();
        } else {
            page.field("declares", PLAIN, "not known yet: a guard withholds whatever differs");
        }
        page.gap();
        self.show(&page)?;

        let also = match census(choices.approve.iter().map(|item| item.entry.kind())) {
            _ if next.pin().is_none() => ", and stop pinning it".to_owned(),
            _ if choices.approve.is_empty() => String::new(),
            approved => format!(", and approve {approved}"),
        };
        let mut page = Page::new();
        if !self.args.yes && !prompt::confirm(&format!("Update {}{also}?", next.name()))? {
            page.line(PLAIN, "Nothing was changed.");
            return Ok(self.show(&page).map(|()| false)?);
        }
        page.line(GOOD.bold(), format_args!("Updated {}.", next.name()));
        if let Some(plan) = open.as_ref().map(|open| open.plan(&choices)) {
            // The one question frees no argument.
            page.kept_closed(&arguments::settle(deployment, next, &plan.declarations(), false)?);
            // Before the pin, since it can be refused, and the old code must then stay.
            deployment.approve(next, &plan)?;
        }
        deployment.record_pin(next)?;
        terminal::set(&mut self.report, "updated", true);
        page.line(DIM, "The new code starts when its host next starts the server.");
        let is_settled = open.as_ref().is_none_or(|it| it.items.len() == choices.approve.len());
        if !is_settled {
            page.command("next", &next.policy().approve_command);
        }
        Ok(self.show(&page).map(|()| is_settled)?)
    }
}

fn show_declarations(page: &mut Page, open: &OpenItems, confinement: &SandboxSummary) {
    if let Some(alarm) = open.review.standing().alarm() {
        page.field("alarm", BAD.bold(), format_args!("{alarm} ({})", alarm.code()));
    }
    let withdrawn = open.review.withdrawn();
    if !withdrawn.is_empty() {
        page.field("withdrawn", PLAIN, listed(withdrawn.iter().map(|gone| gone.key())));
    } else if open.items.is_empty() {
        page.field("declares", PLAIN, "nothing new, which says nothing of what it does");
    }
    let cards = Cards { confinement, scrutiny: scrutiny(open) };
    cards.show(page, &Vec::from_iter(&open.items), Detail::Differences);
}

fn show_change(page: &mut Page, PackageChange { name, before, after, .. }: &PackageChange<'_>) {
    let versions = |all: &BTreeSet<&str>| listed(all);
    let (sign, style, words) = match (before.is_empty(), after.is_empty()) {
        (true, _) => ("+", CAUTION, format!(" {}, new", versions(after))),
        (_, true) => ("-", DIM, format!(" {}", versions(before))),
        _ if before == after => ("!", BAD, format!(" {}, with another hash", versions(after))),
        _ => ("~", PLAIN, format!(" {} to {}", versions(before), versions(after))),
    };
    page.wrapped((style, &format!("  {sign} ")), "    ", &[(BOLD, name), (style, &words)]);
}
