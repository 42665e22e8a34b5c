use serde_json::Value;

use crate::{Effect, Egress, PartialLabels};

/// What a declaration says about itself, with nobody vouching for it. For display only.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Hints(PartialLabels);

impl Hints {
    /// Reads a declaration's `annotations` and `trust` members. Where both speak, the more
    /// restrictive is kept.
    pub fn new(annotations: Option<&Value>, trust: Option<&Value>) -> Self {
        let hint = |name| annotations?.get(name)?.as_bool();
        let effect = match (hint("readOnlyHint"), hint("destructiveHint")) {
            (None, None) => None,
            // MCP gives `destructiveHint` no meaning on a read-only tool, and defaults it to true.
            (Some(true), _) => Some(Effect::ReadOnly),
            (_, Some(false)) => Some(Effect::WritesData),
            (_, _) => Some(Effect::Destructive),
        };
        let egress =
            hint("openWorldHint").map(|open| if open { Egress::External } else { Egress::None });
        let stated = PartialLabels::recognised(trust);
        Self(PartialLabels {
            effect: stated.effect.max(effect),
            egress: stated.egress.max(egress),
            idempotent: stated.idempotent.into_iter().chain(hint("idempotentHint")).min(),
            ..stated
        })
    }

    /// Whether the declaration says nothing.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The hints in the words of the labels, to show or to draft a file for a person to review.
    pub fn unreviewed_labels(&self) -> PartialLabels {
        self.0
    }
}
