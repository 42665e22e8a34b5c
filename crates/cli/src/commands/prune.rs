use serde_json::json;
use toolbound_deployment::code::Pruned;

use crate::options::Global;
use crate::terminal::page::{PLAIN, Page, counted};
use crate::terminal::{self, GOOD};

#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn run(_: Args, global: &Global) -> anyhow::Result<()> {
    let Pruned { removed, bytes, in_use, .. } = global.deployment()?.prune_packages()?;
    if global.json {
        return terminal::print_json(
            &json!({ "removed": removed, "bytes": bytes, "in_use": in_use }),
        );
    }
    let mut page = Page::new();
    if removed == 0 {
        page.line(GOOD, "Nothing to remove.");
    } else {
        let (what, size) = (counted(removed, "installation"), bytes.div_ceil(1_000_000));
        page.line(GOOD, format_args!("Removed {what}, of {size} MB. Servers' data is kept."));
    }
    if in_use > 0 {
        page.line(PLAIN, format_args!("Left {} in use.", counted(in_use, "installation")));
    }
    Ok(page.print()?)
}
