//! The operator's rule for which calls need the user's word.

use toolbound_trust_policy::{Labels, PartialLabels};

/// Which calls the user must confirm one by one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Confirm {
    /// Calls to these tools.
    pub tools: Vec<String>,
    /// Calls to a tool that has any one of these labels, or a more restrictive one.
    pub labels: PartialLabels,
}

impl Confirm {
    /// Why this tool needs confirmation, if it does.
    pub(crate) fn ground(&self, tool: &str, labels: &Labels) -> Option<String> {
        let from = &self.labels;
        if self.tools.iter().any(|name| name == tool) {
            Some("the operator asks for it".to_owned())
        } else if from.effect.is_some_and(|effect| labels.effect >= effect) {
            Some(format!("its effect is {}", labels.effect))
        } else if from.egress.is_some_and(|egress| labels.egress >= egress) {
            Some(format!("its egress is {}", labels.egress))
        } else if from.data_sensitivity.is_some_and(|level| labels.data_sensitivity >= level) {
            Some(format!("its data is {}", labels.data_sensitivity))
        } else if from.reversible == Some(false) && !labels.reversible {
            Some("it cannot be undone".to_owned())
        } else {
            (from.idempotent == Some(false) && !labels.idempotent)
                .then(|| "it is not idempotent".to_owned())
        }
    }
}
