//! The arguments that rules leave free: showing them, and asking before there are more.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use toolbound_config::ToolArgument;
use toolbound_declarations::Declaration;
use toolbound_deployment::{Config, Deployment, Server};

use crate::terminal::page::{PLAIN, Page, listed};
use crate::terminal::{CAUTION, prompt};

pub(crate) fn to_json(it: &ToolArgument) -> Value {
    json!({ "tool": it.tool, "argument": it.argument })
}

/// A server's name for something, short enough for a question.
fn short(name: &str) -> String {
    let mut chars = name.chars();
    let start: String = chars.by_ref().take(64).collect();
    if chars.next().is_some() { start + "…" } else { start }
}

fn describe(it: &ToolArgument) -> String {
    let name = it.argument.as_deref().map(|name| format!("`{}`", short(name)));
    name.unwrap_or_else(|| "every argument that its rule does not name".to_owned())
}

impl Page {
    /// A line a tool.
    pub(crate) fn free_text(&mut self, free: &BTreeSet<ToolArgument>) {
        for of_tool in Vec::from_iter(free).chunk_by(|a, b| a.tool == b.tool) {
            let Some(first) = of_tool.first() else { continue };
            let names = listed(of_tool.iter().map(|it| describe(it)));
            self.field("free text", PLAIN, format_args!("{}: {names}", first.tool));
        }
    }

    /// Says what [`settle`] kept refused.
    pub(crate) fn kept_closed(&mut self, closed: &[ToolArgument]) {
        for it in closed {
            let (what, tool) = (describe(it), short(&it.tool));
            let how = if it.argument.is_some() { "`absent`" } else { "`others = \"none\"`" };
            let note = format!(
                "The new schema of {tool} would free {what}. Its rule now has {how}, so that stays refused."
            );
            self.line(CAUTION, note);
        }
    }
}

/// Asks about each argument that these declarations would free, and writes the answers into the
/// rules. Where nobody is asked, the answer is no. Gives what stays refused.
pub(crate) fn settle(
    deployment: &Deployment,
    server: &Server,
    declarations: &[&Declaration],
    may_ask: bool,
) -> anyhow::Result<Vec<ToolArgument>> {
    if declarations.is_empty()
        || server.policy().bound.is_none() && server.policy().callers.is_none()
    {
        return Ok(Vec::new());
    }
    let (mut wanted, mut closed) = (Vec::new(), Vec::new());
    for it in Config::load(deployment.config().path())?.freed_by(server, declarations)? {
        let (what, tool) = (describe(&it), short(&it.tool));
        let question =
            format!("The new schema of {tool} would free {what}. Allow any value there?");
        if may_ask && prompt::confirm(&question)? { wanted.push(it) } else { closed.push(it) }
    }
    deployment.settle_arguments(server, declarations, &wanted)?;
    Ok(closed)
}
