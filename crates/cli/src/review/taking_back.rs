//! `approve --take-back`.

use serde_json::json;
use toolbound_config::shell_word;
use toolbound_declarations::Declaration;
use toolbound_deployment::Toolbound;

use super::summary::census;
use crate::options::Global;
use crate::terminal::page::{PLAIN, Page};
use crate::terminal::{self, DIM, GOOD};

pub(crate) fn run(name: &str, keys: &[String], global: &Global) -> anyhow::Result<()> {
    let deployment = global.deployment()?;
    let taken = deployment.take_back(name, keys)?;
    if global.json {
        let one = |it: &Declaration| json!({ "kind": it.kind().as_str(), "name": it.key() });
        let server = json!({ "name": name, "ok": true, "taken_back": Vec::from_iter(taken.iter().map(one)) });
        return terminal::print_json(&json!({ "ok": true, "servers": [server] }));
    }
    let (mut page, config) = (Page::new(), deployment.config());
    if taken.is_empty() {
        page.line(PLAIN, format_args!("Nothing of `{name}` is approved."));
    } else {
        let (what, lock) = (census(taken.iter().map(Declaration::kind)), config.lock_path());
        page.line(
            GOOD.bold(),
            format_args!("Took back the approval of {what} in {}", lock.display()),
        );
        page.line(DIM, "Running guards withhold it within 2 seconds.");
        page.command(
            "to review",
            format_args!("{Toolbound} approve {}{}", shell_word(name), config.config_flag()),
        );
    }
    Ok(page.print()?)
}
