use std::fmt;

use crate::{Effect, Egress, Labels, Sensitivity};

vocabulary! {
    /// How far a declaration's origin is trusted, from most to least.
    Provenance as "provenance" {
        /// Signed by a key that the operator pinned.
        Pinned = "pinned",
        /// Signed by a key of an identity that the operator listed.
        Allowlisted = "allowlisted",
        /// Signed by the key that was recorded when the server was approved.
        Tofu = "tofu",
        /// Signed by any other key, which counts as unsigned.
        Unknown = "unknown",
        /// Not signed.
        Unsigned = "unsigned",
    }
}

impl Provenance {
    /// Whether the signer's labels count.
    pub fn is_trusted(self) -> bool {
        matches!(self, Self::Pinned | Self::Allowlisted | Self::Tofu)
    }

    /// Whether the operator named the signer in advance, by key or by identity.
    pub fn is_configured(self) -> bool {
        matches!(self, Self::Pinned | Self::Allowlisted)
    }
}

vocabulary! {
    /// Whether a person is there to ask.
    #[derive(Default)]
    HostKind as "host" {
        /// A person watches the calls.
        #[default]
        Interactive = "interactive",
        /// Nobody does.
        Autonomous = "autonomous",
    }
}

vocabulary! {
    /// What a declaration needs before it is used, from least to most demanding.
    Decision as "decision" {
        /// Nothing more.
        Allow = "allow",
        /// Consent.
        Approve = "approve",
        /// Consent given after a warning.
        Elevate = "elevate",
        /// It may not be used, short of an explicit override.
        Deny = "deny",
    }
}

/// One ground for a [`Decision`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// No label calls for consent.
    LowRisk,
    /// `effect` is `destructive`.
    Destructive,
    /// `effect` is `writes-data`.
    WritesData,
    /// `egress` is `external`.
    ExternalEgress,
    /// `dataSensitivity` is `secret`.
    SecretData,
    /// It is high-risk and unsigned.
    Unsigned,
    /// It is high-risk and its signer is not trusted.
    UnknownPublisher,
    /// It needs elevation for lack of provenance, and nobody is there to give it.
    AutonomousHost,
}

impl Reason {
    /// A stable code for the reason.
    pub fn code(&self) -> &'static str {
        self.describe().0
    }

    fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::LowRisk => ("policy.low-risk", "it only reads, and sends nothing outside"),
            Self::Destructive => ("policy.destructive", "it may destroy data"),
            Self::WritesData => ("policy.writes-data", "it may change data"),
            Self::ExternalEgress => ("policy.external-egress", "it may send data outside"),
            Self::SecretData => ("policy.secret-data", "it may handle secrets"),
            Self::Unsigned => ("policy.unsigned", "nobody has signed it"),
            Self::UnknownPublisher => ("policy.unknown-publisher", "its signer is not trusted"),
            Self::AutonomousHost => ("policy.autonomous-host", "nobody watches this host's calls"),
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.describe().1)
    }
}

/// A decision and its grounds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Ruling {
    decision: Decision,
    reasons: Vec<Reason>,
}

impl Ruling {
    /// What the declaration needs.
    pub fn decision(&self) -> Decision {
        self.decision
    }

    /// Why: the labels first, then provenance, then the host. Never empty.
    pub fn reasons(&self) -> &[Reason] {
        &self.reasons
    }
}

/// Decides what a declaration needs before it is used.
///
/// Raising a label or lowering the provenance never makes the decision less demanding.
pub fn decide(labels: &Labels, provenance: Provenance, host: HostKind) -> Ruling {
    let unvouched = labels.is_high_risk() && !provenance.is_trusted();
    let grounds = [
        (labels.effect == Effect::Destructive, Reason::Destructive, Decision::Elevate),
        (labels.effect == Effect::WritesData, Reason::WritesData, Decision::Approve),
        (labels.egress == Egress::External, Reason::ExternalEgress, Decision::Approve),
        (labels.data_sensitivity == Sensitivity::Secret, Reason::SecretData, Decision::Approve),
        (unvouched && provenance == Provenance::Unsigned, Reason::Unsigned, Decision::Elevate),
        (
            unvouched && provenance == Provenance::Unknown,
            Reason::UnknownPublisher,
            Decision::Elevate,
        ),
        (unvouched && host == HostKind::Autonomous, Reason::AutonomousHost, Decision::Deny),
    ];
    let mut ruling = Ruling { decision: Decision::Allow, reasons: Vec::new() };
    for (_, reason, decision) in grounds.into_iter().filter(|(applies, ..)| *applies) {
        ruling.decision = ruling.decision.max(decision);
        ruling.reasons.push(reason);
    }
    if ruling.reasons.is_empty() {
        ruling.reasons.push(Reason::LowRisk);
    }
    ruling
}
