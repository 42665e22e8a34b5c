//! The operator's rules for what a server may send back.

use serde::Deserialize;

use crate::Refusal;

/// What a server may not send the host. By default it may send anything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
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

    pub(crate) fn check_size(&self, size: usize) -> Result<(), Refusal> {
        let Some(limit) = self.max_bytes.filter(|limit| size > *limit) else { return Ok(()) };
        Err(Refusal::new(
            "result.too-large",
            format_args!("the server sent {size} bytes, and {limit} are allowed"),
        )
        .with_remedy("ask for less, or raise `results.max_bytes`"))
    }

    pub(crate) fn check(&self, kind: ResultKind) -> Result<(), Refusal> {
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
