//! Keeping data that one server returned from leaving through another.

use serde::Deserialize;
use toolbound_trust_policy::Sensitivity;

use crate::Refusal;

/// A flow, and the rule for sending data out of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flow {
    /// Guards that share this name, and their state, share one label.
    pub name: String,
    /// The label from which the rule applies.
    pub from: Sensitivity,
    /// What then happens to a call with external egress.
    pub external: FlowAction,
}

/// What happens to a call that could send sensitive data out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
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
        Self { name: name.into(), from: Sensitivity::Confidential, external: FlowAction::Refuse }
    }

    /// Why the rule applies to a call with external egress, if it does.
    pub(crate) fn ground(&self, label: Option<Sensitivity>) -> Option<String> {
        let label = label.filter(|label| *label >= self.from)?;
        Some(format!("it can send data out, and flow `{}` has seen {label} data", self.name))
    }

    pub(crate) fn refusal(&self, ground: &str, toolbound: &str) -> Refusal {
        Refusal::new("flow.blocked", ground).with_remedy(format_args!(
            "once that data is out of the model's context, run `{toolbound} flow clear {}`",
            self.name
        ))
    }
}
