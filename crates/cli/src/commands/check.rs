use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use toolbound_deployment::config::absolute;
use toolbound_deployment::{Config, Deployment, Server, Toolbound};
use toolbound_regate::Entry;
use toolbound_runtime::remote::Posture;
use toolbound_store::file;
use toolbound_trust_policy::AuthDecision;

use crate::exit::Exit;
use crate::options::Global;
use crate::review::open_items::open_items;
use crate::review::summary::{SandboxSummary, server_json};
use crate::review::{arguments, cards, each_server};
use crate::terminal::page::{PLAIN, Page, counted, listed};
use crate::terminal::{self, BAD, BOLD, CAUTION, DIM, GOOD};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The server [default: every one]
    name: Option<String>,
    /// Start no server, and say whether the config gives more authority than this older one
    #[arg(long, value_name = "OLD.toml")]
    against: Option<PathBuf>,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<Exit> {
    let deployment = global.deployment()?;
    if let Some(old) = &args.against {
        return against(&deployment, old, args.name.as_deref(), global);
    }
    if args.name.is_none() {
        for (name, _) in deployment.lock()?.servers() {
            if !deployment.config().has_server(name) {
                terminal::warn(format_args!(
                    "the lock has a server `{name}`, and the config does not; `{Toolbound} remove {}{}` forgets it",
                    toolbound_config::shell_word(name),
                    deployment.config().config_flag()
                ));
            }
        }
    }
    each_server::visit(&deployment, args.name.as_deref(), global, |server| {
        check(&deployment, server, global)
    })
}

fn check(
    deployment: &Deployment,
    server: &Server,
    global: &Global,
) -> anyhow::Result<(bool, Value)> {
    let live = each_server::inspect(deployment, server)?;
    let approvals = || server.policy().approved.iter().flat_map(|lock| lock.approvals());
    for (kind, fault) in &live.failed {
        let is_needed = approvals().any(|it| it.declaration().kind() == *kind);
        anyhow::ensure!(!is_needed, "`{}` cannot be checked: {fault}", server.name());
    }
    let open = open_items(deployment, server, Some(&live.offer), None)?;
    let confinement = SandboxSummary::of(deployment, server);
    let drifted = open.items.iter().filter(|item| is_drift(&item.entry)).count();
    let is_clean = drifted == 0
        && open.review.is_clean()
        && open.quarantine.is_none()
        && live.auth.as_ref().is_none_or(|auth| auth.decision != AuthDecision::Deny)
        && live.unreadable == 0;
    let warnings = deployment.config().lint(server, &live.offer.listing);
    let free = server.free_text(&live.offer.listing);

    let mut report = server_json(server, &open, &confinement);
    terminal::set(&mut report, "auth", live.auth.as_ref().map(Posture::to_json));
    terminal::set(&mut report, "unreadable", live.unreadable);
    terminal::set(&mut report, "warnings", Vec::from_iter(warnings.iter().map(|w| w.to_string())));
    terminal::set(&mut report, "free_text", Vec::from_iter(free.iter().map(arguments::to_json)));
    if global.json {
        return Ok((is_clean, report));
    }
    let mut page = Page::new();
    page.summary(server, &open, &confinement);
    page.auth(live.auth.as_ref());
    page.unreadable(live.unreadable);
    page.free_text(&free);
    for entry in open.items.iter().map(|item| &item.entry) {
        finding(&mut page, entry);
    }
    if !open.review.withdrawn().is_empty() {
        page.field("withdrawn", DIM, listed(open.review.withdrawn().iter().map(|gone| gone.key())));
    }
    match (is_clean, drifted) {
        (true, _) => page.field("result", GOOD.bold(), "ok: it matches the lock"),
        (false, 0) => page.field("result", BAD.bold(), "failed"),
        (false, _) => {
            let count = counted(drifted, "declaration");
            page.field("result", BAD.bold(), format_args!("failed: {count} not as approved"));
        }
    }
    if open.review.pending().next().is_some() {
        page.command("next", &server.policy().approve_command);
    }
    page.print()?;
    warnings.iter().for_each(terminal::warn);
    Ok((is_clean, report))
}

/// A trusted publisher's tool needs no approval, but CI would never see it change unless the lock held it.
fn is_drift(entry: &Entry) -> bool {
    entry.withheld().is_some() || !entry.is_in_lock()
}

fn finding(page: &mut Page, entry: &Entry) {
    let (sign, word, style) = cards::badge(entry);
    let why = match entry.withheld() {
        Some(why) => format!(": {why} ({})", why.code()),
        None if is_drift(entry) => ": exposed on its publisher's word, but not in the lock".into(),
        None => String::new(),
    };
    let kind = format!(" {} ", entry.kind().as_str());
    let spans = [(style, word), (PLAIN, &*kind), (BOLD, entry.key()), (PLAIN, &*why)];
    page.wrapped((style, &format!("  {sign}")), "    ", &spans);
    let paths = listed(entry.change().differences().iter().map(|change| change.path()));
    if !paths.is_empty() {
        page.wrapped((PLAIN, "      "), "      ", &[(DIM, &paths)]);
    }
}

fn against(
    deployment: &Deployment,
    old: &Path,
    name: Option<&str>,
    global: &Global,
) -> anyhow::Result<Exit> {
    let text = file::read_text(old, toolbound_config::MAX_BYTES)?.into_string();
    let older = Config::parse(absolute(old)?, text)?;
    let found = deployment.config().widenings(&older, name, &deployment.lock()?)?;
    if global.json {
        let widenings = found.iter().map(|widening| {
            let witness = widening.witness.as_deref().map(serde_json::from_str::<Value>);
            json!({
                "setting": widening.setting,
                "certain": widening.is_certain,
                "detail": widening.detail,
                "witness": witness.and_then(Result::ok),
            })
        });
        let widenings: Vec<_> = widenings.collect();
        terminal::print_json(&json!({ "ok": found.is_empty(), "widenings": widenings }))?;
        return Ok(found.is_empty().into());
    }
    let mut page = Page::new();
    for widening in &found {
        let (style, word) =
            if widening.is_certain { (BAD, "widens     ") } else { (CAUTION, "may widen  ") };
        let spans = [(BOLD, &*widening.setting), (PLAIN, ": "), (PLAIN, &*widening.detail)];
        page.wrapped((style.bold(), word), &" ".repeat(word.len()), &spans);
        if let Some(call) = &widening.witness {
            page.command("now admits", toolbound_wire::inert_json(call));
        }
    }
    if found.is_empty() {
        page.line(GOOD, format_args!("The config gives no more authority than {}.", old.display()));
    }
    page.print()?;
    Ok(found.is_empty().into())
}
