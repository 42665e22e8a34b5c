//! Keeping data that one server returned from leaving through another.

use serde::Deserialize;
use toolbound_trust_policy::{Egress, Labels, Sensitivity};

use crate::Refusal;

/// A flow, and the rule for sending data out of it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Flow {
    /// Guards that share this name, and their state, share one label.
    pub name: String,
    /// The label from which the rule applies.
    #[serde(default = "confidential")]
    pub from: Sensitivity,
    /// What then happens to a call with external egress.
    #[serde(default)]
    pub external: FlowAction,
}

fn confidential() -> Sensitivity {
    Sensitivity::Confidential
}

/// What happens to a call that could send sensitive data out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FlowAction {
    /// It is refused.
    #[default]
    Refuse,
    /// The user must confirm it.
    Confirm,
}

impl Flow {
    /// A flow that refuses external egress once it holds confidential data.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), from: confidential(), external: FlowAction::Refuse }
    }

    pub(crate) fn concerns(&self, labels: &Labels) -> bool {
        labels.egress == Egress::External
    }

    /// Why the rule applies to a call that it concerns, if it does.
    pub(crate) fn ground(&self, label: Option<Sensitivity>) -> Option<String> {
        let label = label.filter(|label| *label >= self.from)?;
        Some(format!("it can send data out, and flow `{}` has seen {label} data", self.name))
    }

    pub(crate) fn refusal(&self, ground: &str) -> Refusal {
        Refusal::new("flow.blocked", ground).with_remedy(format_args!(
            "once that data is out of the model's context, run `toolbound flow clear {}`",
            self.name
        ))
    }
}
