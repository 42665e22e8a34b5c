//! `toolbound` alone: where each server stands, from files only. No server starts.

use serde_json::{Value, json};
use toolbound_deployment::config::shell_word;
use toolbound_deployment::{Deployment, Server, Toolbound};
use toolbound_guard::Mode;
use toolbound_regate::ItemSource;
use toolbound_runtime::remote::auth_on_file;

use crate::host_files::program::KeptCopy;
use crate::host_files::unguarded::Unguarded;
use crate::options::Global;
use crate::review::code::code_json;
use crate::review::each_server;
use crate::review::open_items::{open_items, quarantines, saved_offer};
use crate::review::requests::Pending;
use crate::review::summary::{SandboxSummary, census, signer_json};
use crate::terminal::page::{PLAIN, Page, counted, listed};
use crate::terminal::{self, BAD, BOLD, CAUTION, DIM};

/// How many withheld declarations are named.
const NAMED: usize = 8;

pub(crate) fn run(global: &Global) -> anyhow::Result<()> {
    let has_servers = |it: &Deployment| it.config().server_names().next().is_some();
    let deployment = global.optional_deployment()?;
    let unguarded = Unguarded::find(deployment.as_ref().map(Deployment::config));
    let Some(deployment) = deployment.filter(has_servers) else {
        return welcome(&unguarded, global);
    };
    if !global.json {
        let mut page = Page::new();
        page.line(DIM, deployment.config().path().display());
        page.gap();
        page.print()?;
    }
    let whole = json!({ "unguarded": unguarded.to_json() });
    let status = |server: &Server| status(&deployment, server, global);
    let visited = each_server::visit_into(whole, &deployment, None, global, status);
    if !global.json {
        unguarded.page().print()?;
    }
    KeptCopy::notice(Some(deployment.config())).into_iter().for_each(terminal::warn);
    visited.map(drop)
}

fn welcome(unguarded: &Unguarded, global: &Global) -> anyhow::Result<()> {
    if global.json {
        let unguarded = unguarded.to_json();
        return terminal::print_json(&json!({ "ok": true, "servers": [], "unguarded": unguarded }));
    }
    let mut page = Page::new();
    page.line(BOLD, "No server is guarded yet.");
    for (command, purpose) in [
        ("toolbound demo", "see what it does"),
        ("toolbound wrap", "guard the servers that your hosts already run"),
        ("toolbound add NAME -- COMMAND", "guard one server"),
        ("toolbound --help", "list every command"),
    ] {
        page.wrapped((PLAIN, "  "), "    ", &[(BOLD, &format!("{command:<31}")), (PLAIN, purpose)]);
    }
    page.append(&unguarded.page());
    Ok(page.print()?)
}

fn status(
    deployment: &Deployment,
    server: &Server,
    global: &Global,
) -> anyhow::Result<(bool, Value)> {
    let policy = server.policy();
    let approved = policy.approved.clone().unwrap_or_default();
    let accepts_nothing = approved.accepted(&policy.baseline).next().is_none();
    let items = match saved_offer(deployment, server) {
        Some(saved) => open_items(deployment, server, None, Some(&saved))?.items,
        None => Vec::new(),
    };
    let withheld: Vec<_> =
        items.iter().filter_map(|item| Some((item, item.entry.withheld()?))).collect();
    let quarantines = quarantines(deployment, server)?;
    let confinement = SandboxSummary::of(deployment, server);
    let auth = auth_on_file(deployment, server);
    let signer = approved.signer().or(policy.baseline.signer());
    let is_unreviewed = approved.is_empty() && policy.baseline.is_empty();
    let requests = Pending::of(deployment, server);
    let needs_review = accepts_nothing
        || !requests.open.is_empty()
        || !withheld.is_empty()
        || !quarantines.is_empty();
    let target = format!("{}{}", shell_word(server.name()), deployment.config().config_flag());
    let next = match policy.mode {
        _ if needs_review => policy.approve_command.clone(),
        Mode::Audit => format!("{Toolbound} log {target} --draft"),
        Mode::Enforce => format!("{Toolbound} check {target}"),
    };
    let tools = policy.bound.as_ref().map(|bound| bound.tools().collect::<Vec<_>>());

    if !global.json {
        let mut page = Page::new();
        let kinds = approved.approvals().map(|approval| approval.declaration().kind());
        page.server_title(server.name(), &format!("{} approved", census(kinds)));
        page.code(confinement.code.as_ref(), true);
        if is_unreviewed {
            page.field("signer", DIM, "not known before the first review");
        } else {
            page.signer(signer);
        }
        page.confinement(&confinement);
        if let Some(auth) = &auth {
            page.field("auth", PLAIN, auth);
        }
        let calls = match &tools {
            None => "any approved tool, with any arguments".to_owned(),
            Some(tools) => format!("rules for {}", counted(tools.len(), "tool")),
        };
        page.field("calls", PLAIN, calls);
        if policy.mode == Mode::Audit {
            page.field("mode", CAUTION, "audit: calls outside the rules are logged and forwarded");
        }
        for (item, why) in withheld.iter().take(NAMED) {
            let is_stale = item.source == ItemSource::Stale;
            let age = if is_stale { " (seen before the lock last changed)" } else { "" };
            page.field("withheld", BAD, format_args!("{}: {why}{age}", item.entry.key()));
        }
        if let Some(rest) = withheld.get(NAMED..).filter(|rest| !rest.is_empty()) {
            page.field("", BAD, format_args!("and {} more", rest.len()));
        }
        for quarantine in &quarantines {
            let what = quarantine.tool().unwrap_or("the whole server");
            page.field("quarantine", BAD, format_args!("{what}: {}", quarantine.reason()));
        }
        if !requests.open.is_empty() {
            let open = counted(requests.open.len(), "open request");
            page.field("requests", CAUTION, format_args!("{open} for access"));
        }
        if !policy.restrictions.revoked_tools.is_empty() {
            page.field("revoked", BAD, listed(&policy.restrictions.revoked_tools));
        }
        page.pauses(server.pauses());
        page.resume_commands(server.pauses(), deployment);
        page.command("next", &next);
        page.print()?;
        server.warnings().for_each(terminal::warn);
    }
    let withheld = withheld.iter().map(|(item, why)| {
        json!({
            "kind": item.entry.kind().as_str(),
            "name": item.entry.key(),
            "source": item.source.as_str(),
            "withheld": why.code(),
        })
    });
    let quarantines =
        quarantines.iter().map(|it| json!({ "tool": it.tool(), "detail": it.reason() }));
    let mut report = json!({
        "name": server.name(),
        "approvals": approved.approvals().count(),
        "pauses": crate::review::pauses::to_json(server.pauses()),
        "signer": signer.map(signer_json),
        "sandbox": confinement.to_json(),
        "code": code_json(confinement.code.as_ref()),
        "bound_tools": tools,
        "mode": if policy.mode == Mode::Audit { "audit" } else { "enforce" },
        "declarations": withheld.collect::<Vec<_>>(),
        "quarantines": quarantines.collect::<Vec<_>>(),
        "requests": requests.to_json(),
        "next": next,
    });
    if let Some(auth) = auth {
        terminal::set(&mut report, "auth", json!({ "detail": auth }));
    }
    Ok((!needs_review, report))
}
