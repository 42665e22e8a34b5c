//! The operator's rules for what a server may send back.

use serde::Deserialize;
use toolbound_jcs::Node;
use toolbound_wire::{MessageError, edit};

use crate::survey::error_code;
use crate::{Guard, Outlet, Refusal};

/// The error with which a 2025-11-25 server asks the user to open a URL.
const URL_ELICITATION: i64 = -32042;

/// What a server may not send the host. By default it may send anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ResultRules {
    /// The kinds to refuse.
    pub refuse: Vec<ResultKind>,
    /// The largest result or server request, in bytes.
    pub max_bytes: Option<usize>,
}

/// A kind of thing that a server can put before the model or the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ResultKind {
    /// A request that the host's model complete some text.
    Sampling,
    /// A request that the user fill in a form or open a URL.
    Elicitation,
    /// A request for the host's roots.
    Roots,
    /// A link to, or a copy of, a resource that the host could not read through the guard.
    WithheldLinks,
}

impl ResultRules {
    pub(crate) fn refuses(&self, kind: ResultKind) -> bool {
        self.refuse.contains(&kind)
    }

    pub(crate) fn check_request(&self, method: &str, size: usize) -> Result<(), Refusal> {
        self.check_size(size)?;
        match method {
            "sampling/createMessage" => self.check(ResultKind::Sampling),
            "elicitation/create" => self.check(ResultKind::Elicitation),
            "roots/list" => self.check(ResultKind::Roots),
            _ => Ok(()),
        }
    }

    fn check_size(&self, size: usize) -> Result<(), Refusal> {
        let Some(limit) = self.max_bytes.filter(|limit| size > *limit) else { return Ok(()) };
        Err(Refusal::new(
            "result.too-large",
            format_args!("the server sent {size} bytes, and {limit} are allowed"),
        )
        .with_remedy("ask for less, or raise `results.max_bytes`"))
    }

    fn check(&self, kind: ResultKind) -> Result<(), Refusal> {
        let (code, what) = match kind {
            _ if !self.refuses(kind) => return Ok(()),
            ResultKind::Sampling => ("result.sampling", "ask for sampling"),
            ResultKind::Elicitation => ("result.elicitation", "ask the user anything"),
            ResultKind::Roots => ("result.roots", "ask for roots"),
            ResultKind::WithheldLinks => {
                ("result.withheld-link", "send or link to a withheld resource")
            }
        };
        Err(Refusal::new(code, format_args!("this server may not {what}"))
            .with_remedy("change `results.refuse` in the config"))
    }
}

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
        if outcome.is_err() && error_code(json) == Some(URL_ELICITATION) {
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
