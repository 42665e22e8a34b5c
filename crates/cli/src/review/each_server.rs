//! Going through servers, where a fault in one does not stop the next.

use std::sync::Arc;

use anyhow::bail;
use serde_json::{Value, json};
use toolbound_deployment::{Deployment, Server, Toolbound};
use toolbound_runtime::Inspection;

use crate::executor::block_on;
use crate::exit::Exit;
use crate::options::Global;
use crate::terminal;
use crate::terminal::page::{PLAIN, Page, counted};
use crate::terminal::progress::{AboveProgress, with_progress};

/// Visits the named server, or all of them. A visit gives its answer and its `--json` object.
pub(crate) fn visit(
    deployment: &Deployment,
    name: Option<&str>,
    global: &Global,
    visit: impl FnMut(&Server) -> anyhow::Result<(bool, Value)>,
) -> anyhow::Result<Exit> {
    visit_into(json!({}), deployment, name, global, visit)
}

/// As [`visit`], where the `--json` object already has the members of `whole`.
pub(crate) fn visit_into(
    mut whole: Value,
    deployment: &Deployment,
    name: Option<&str>,
    global: &Global,
    mut visit: impl FnMut(&Server) -> anyhow::Result<(bool, Value)>,
) -> anyhow::Result<Exit> {
    let lock = deployment.lock()?;
    let config = deployment.config();
    let names: Vec<&str> = name.map_or_else(|| config.server_names().collect(), |name| vec![name]);
    if names.is_empty() {
        let path = config.path().display();
        let none = format!("{path} has no servers; `{Toolbound} add NAME -- COMMAND` adds one");
        // `remove` leaves an empty lock. A wrong config, or one emptied by mistake, must not pass.
        if !config.lock_path().exists() || lock.servers().next().is_some() {
            bail!(none);
        } else if !global.json {
            let mut page = Page::new();
            page.line(PLAIN, none);
            page.print()?;
        }
    }
    let (mut all_yes, mut faults, mut reports) = (true, Vec::new(), Vec::new());
    for (index, name) in names.iter().enumerate() {
        if index > 0 && !global.json {
            terminal::gap()?;
        }
        match deployment.server(name).map_err(Into::into).and_then(|server| visit(&server)) {
            Ok((yes, mut report)) => {
                all_yes &= yes;
                terminal::set(&mut report, "ok", yes);
                reports.push(report);
            }
            Err(fault) => {
                reports.push(json!({ "name": name, "ok": false, "error": format!("{fault:#}") }));
                if names.len() > 1 {
                    terminal::report(&fault);
                }
                faults.push(fault);
            }
        }
    }
    if global.json {
        terminal::set(&mut whole, "ok", all_yes && faults.is_empty());
        terminal::set(&mut whole, "servers", reports);
        terminal::print_json(&whole)?;
    }
    match faults.pop() {
        None => Ok(all_yes.into()),
        Some(only) if names.len() == 1 => Err(only),
        Some(_) => bail!("{} of {} failed", faults.len() + 1, counted(names.len(), "server")),
    }
}

/// Asks the live server for all that it declares.
pub(crate) fn inspect(deployment: &Deployment, server: &Server) -> anyhow::Result<Inspection> {
    let asking = toolbound_runtime::inspect(deployment, server, Arc::new(AboveProgress));
    let what = format!("Asking {} what it declares", server.name());
    let live: Inspection = block_on(async { Ok(with_progress(what, asking).await?) })?;
    for (_, fault) in &live.failed {
        terminal::warn(format_args!("`{}`: {fault}. That list is left out", server.name()));
    }
    if live.unreadable == 0 && live.failed.is_empty() && live.offer.listing.iter().next().is_none()
    {
        terminal::warn(format_args!("`{}` declares nothing", server.name()));
    }
    Ok(live)
}
