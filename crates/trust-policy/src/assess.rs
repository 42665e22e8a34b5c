use std::fmt;

use serde_json::Value;
use toolbound_sandbox_capabilities::{self as capabilities, Capabilities, NetworkRule, is_public};

use crate::{Effect, Egress, Labels, PartialLabels, Sensitivity};

/// What is being labelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    /// A tool, which has every label and a `capabilities` block.
    Tool,
    /// A prompt, a resource, a template or instructions: read-only, with only `egress` and
    /// `dataSensitivity`.
    Content,
}

/// Why a label is not what a signed `trust` block says. Its text holds no word of the server's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Adjustment {
    /// Nobody gave the named label, so it is the most restrictive.
    Missing(&'static str),
    /// The named label has a value outside the vocabulary, so it is the most restrictive.
    Unknown(&'static str),
    /// The operator supplied or raised the named label.
    Operator(&'static str),
    /// `effect` was raised, because the block asks to write.
    WriteGrant,
    /// `egress` was raised, because of what the block asks to connect to.
    NetworkGrant,
}

impl Adjustment {
    /// A stable code for the kind of adjustment.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Missing(_) => "labels.missing",
            Self::Unknown(_) => "labels.unknown-value",
            Self::Operator(_) => "labels.set-by-operator",
            Self::WriteGrant => "labels.raised-by-write-grant",
            Self::NetworkGrant => "labels.raised-by-network-grant",
        }
    }
}

impl fmt::Display for Adjustment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing(label) => write!(f, "{label} is not labelled, so the worst is assumed"),
            Self::Unknown(label) => write!(f, "{label} is unrecognised, so the worst is assumed"),
            Self::Operator(label) => write!(f, "{label} is the operator's label"),
            Self::WriteGrant => f.write_str("effect was raised: its capabilities ask to write"),
            Self::NetworkGrant => {
                f.write_str("egress was raised: its capabilities reach further than it says")
            }
        }
    }
}

/// The labels and capabilities that count for one declaration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assessment {
    labels: Labels,
    capabilities: Option<Capabilities>,
    faults: Vec<capabilities::Error>,
    adjustments: Vec<Adjustment>,
}

impl Assessment {
    /// For a declaration that no trusted signature covers. Only the operator's labels count.
    pub fn unsigned(subject: Subject, operator: &PartialLabels) -> Self {
        Self::signed(subject, None, operator)
    }

    /// For a declaration whose `trust` block, if it has one, is under a trusted signature.
    pub fn signed(subject: Subject, trust: Option<&Value>, operator: &PartialLabels) -> Self {
        let signed = PartialLabels::recognised(trust);
        let is_tool = subject == Subject::Tool;
        let mut merger = Merger { trust, adjustments: Vec::new() };
        let effect = if is_tool {
            merger.merge("effect", signed.effect, operator.effect, Effect::Destructive)
        } else {
            Effect::ReadOnly
        };
        let egress = merger.merge("egress", signed.egress, operator.egress, Egress::External);
        let data_sensitivity = merger.merge(
            "dataSensitivity",
            signed.data_sensitivity,
            operator.data_sensitivity,
            Sensitivity::Secret,
        );
        let flag = |name, signed: Option<bool>, operator: Option<bool>| {
            let signed = signed.or(merger.has(name).then_some(false));
            !is_tool || signed.into_iter().chain(operator).min().unwrap_or(false)
        };
        let labels = Labels {
            effect,
            egress,
            data_sensitivity,
            reversible: flag("reversible", signed.reversible, operator.reversible),
            idempotent: flag("idempotent", signed.idempotent, operator.idempotent),
        };
        let adjustments = merger.adjustments;
        let mut assessed = Self { labels, capabilities: None, faults: Vec::new(), adjustments };
        if let Some(block) = trust.and_then(|trust| trust.get("capabilities")).filter(|_| is_tool) {
            assessed.take_capabilities(block);
        }
        assessed
    }

    fn take_capabilities(&mut self, block: &Value) {
        let parsed = Capabilities::from_value_lenient(block);
        // A malformed entry grants nothing, but it still shows what the tool means to do.
        let asked = |pointer| match block.pointer(pointer) {
            None | Some(Value::Null) => false,
            Some(entries) => entries.as_array().is_none_or(|entries| !entries.is_empty()),
        };
        if asked("/filesystem/write") && self.labels.effect == Effect::ReadOnly {
            self.labels.effect = Effect::WritesData;
            self.adjustments.push(Adjustment::WriteGrant);
        }
        let mut rules = parsed.granted.network();
        let egress = match self.labels.egress {
            Egress::None if !asked("/network") => Egress::None,
            Egress::None if parsed.faults.is_empty() && rules.all(is_local) => Egress::Internal,
            // A name may be the organisation's own, so `internal` stands unless plainly false.
            Egress::Internal if !rules.any(is_external) => Egress::Internal,
            _ => Egress::External,
        };
        if egress != self.labels.egress {
            self.labels.egress = egress;
            self.adjustments.push(Adjustment::NetworkGrant);
        }
        drop(rules);
        self.capabilities = Some(parsed.granted);
        self.faults = parsed.faults;
    }

    /// The labels to decide by.
    pub fn labels(&self) -> &Labels {
        &self.labels
    }

    /// What the signed `capabilities` block grants, if the declaration has one.
    pub fn capabilities(&self) -> Option<&Capabilities> {
        self.capabilities.as_ref()
    }

    /// The parts of that block that grant nothing. These quote the server's text, escaped.
    pub fn capability_faults(&self) -> &[capabilities::Error] {
        &self.faults
    }

    /// How the labels came to differ from the signed block.
    pub fn adjustments(&self) -> &[Adjustment] {
        &self.adjustments
    }
}

fn is_local(rule: &NetworkRule) -> bool {
    rule.host().is_some_and(|host| host.is_loopback() || host.ip().is_some_and(|ip| !is_public(ip)))
}

fn is_external(rule: &NetworkRule) -> bool {
    rule.is_any() || rule.host().and_then(|host| host.ip()).is_some_and(is_public)
}

struct Merger<'a> {
    trust: Option<&'a Value>,
    adjustments: Vec<Adjustment>,
}

impl Merger<'_> {
    fn has(&self, name: &str) -> bool {
        self.trust.is_some_and(|trust| trust.get(name).is_some())
    }

    fn merge<T: Copy + Ord>(
        &mut self,
        name: &'static str,
        signed: Option<T>,
        operator: Option<T>,
        worst: T,
    ) -> T {
        let (value, adjustment) = match (signed, operator) {
            (Some(signed), _) if operator <= Some(signed) => return signed,
            (None, _) if self.has(name) => (worst, Adjustment::Unknown(name)),
            (_, Some(operator)) => (operator, Adjustment::Operator(name)),
            (_, None) => (worst, Adjustment::Missing(name)),
        };
        self.adjustments.push(adjustment);
        value
    }
}
