//! Holding a server's answer to the operator's rules.

use toolbound_jcs::Node;
use toolbound_wire::{MessageError, edit};

use crate::{Guard, Outlet, Refusal, ResultKind};

/// The error with which a 2025-11-25 server asks the user to open a URL.
const URL_ELICITATION: i64 = -32042;

impl<O: Outlet> Guard<O> {
    pub(crate) fn screen_result(
        &self,
        outcome: Result<&str, &str>,
        size: usize,
    ) -> Result<(), Refusal> {
        let rules = &self.policy.results;
        rules.check_size(size)?;
        if rules.refuse.is_empty() {
            return Ok(());
        }
        // What is judged must read one way, so here the whole answer is parsed strictly.
        let (Ok(json) | Err(json)) = outcome;
        let document =
            self.policy.limits.parser().parse(json.as_bytes()).map_err(MessageError::from)?;
        if outcome.is_err() && edit::error_code(json) == Some(URL_ELICITATION) {
            rules.check(ResultKind::Elicitation)?;
        }
        for (_, asked) in document.root().get("inputRequests").into_iter().flat_map(Node::members) {
            rules
                .check_request(&edit::get_text(asked.raw(), &["method"]).unwrap_or_default(), 0)?;
        }
        if rules.refuses(ResultKind::WithheldLinks) {
            let mut uris = Vec::new();
            find_resource_uris(document.root(), &mut uris);
            if !uris.is_empty() && self.all_readable(&uris).is_err() {
                rules.check(ResultKind::WithheldLinks)?;
            }
        }
        Ok(())
    }
}

/// Content blocks stand in tool results, prompt messages and task results, so every depth is searched.
fn find_resource_uris<'a>(node: Node<'a>, uris: &mut Vec<Node<'a>>) {
    let holder = match node.get("type").and_then(Node::as_str).as_deref() {
        Some("resource_link") => Some(node),
        Some("resource") => node.get("resource"),
        _ => None,
    };
    uris.extend(holder.and_then(|holder| holder.get("uri")));
    node.items()
        .chain(node.members().map(|(_, value)| value))
        .for_each(|child| find_resource_uris(child, uris));
}
