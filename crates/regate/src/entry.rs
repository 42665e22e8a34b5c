use std::fmt;
use std::sync::Arc;

use toolbound_declarations::{Declaration, Kind};
use toolbound_sandbox_capabilities::Capabilities;
use toolbound_trust_policy::{Assessment, Hints, Labels, Provenance, Ruling};

use crate::{Change, Reason, signature::SignatureCheck};

/// What a review found for one declaration.
#[derive(Clone, Debug)]
pub struct Entry {
    pub(crate) declaration: Declaration,
    /// What it was compared with: the lock's declaration, or else the baseline's.
    pub(crate) previous: Option<Declaration>,
    pub(crate) in_lock: bool,
    pub(crate) change: Change,
    pub(crate) provenance: Provenance,
    pub(crate) assessment: Assessment,
    pub(crate) hints: Hints,
    pub(crate) capabilities: Option<Capabilities>,
    pub(crate) ruling: Ruling,
    pub(crate) assurance: Assurance,
    pub(crate) quarantined: bool,
    pub(crate) pending: bool,
    pub(crate) verdict: Verdict,
    pub(crate) signed: Arc<SignatureCheck>,
}

impl Entry {
    /// Its kind.
    pub fn kind(&self) -> Kind {
        self.declaration.kind()
    }

    /// Its name or URI. This is the server's text, so a host may see it only if it is exposed.
    pub fn key(&self) -> &str {
        self.declaration.key()
    }

    /// What the server offered, for a reviewer. A host gets [`Exposed::as_json`] instead.
    pub fn offered(&self) -> &Declaration {
        &self.declaration
    }

    /// Whether the lock holds one of this name. If not, nobody has reviewed it, so show all of it.
    pub fn is_in_lock(&self) -> bool {
        self.in_lock
    }

    /// How it differs from the lock's declaration, or else the baseline's.
    pub fn change(&self) -> &Change {
        &self.change
    }

    /// Its own provenance: unsigned unless a verified manifest covers exactly this declaration.
    pub fn provenance(&self) -> Provenance {
        self.provenance
    }

    /// The labels that count.
    pub fn labels(&self) -> &Labels {
        self.assessment.labels()
    }

    /// How the labels came about.
    pub fn assessment(&self) -> &Assessment {
        &self.assessment
    }

    /// What it says of itself with no trusted signature behind it. For display only.
    pub fn hints(&self) -> Hints {
        self.hints
    }

    /// What approving this tool lets its server reach: its signed block, capped by the operator's
    /// ceiling. `None` if it has no signed block.
    pub fn capabilities(&self) -> Option<&Capabilities> {
        self.capabilities.as_ref()
    }

    /// The policy's decision and reasons. An approval in the lock satisfies any decision.
    pub fn ruling(&self) -> &Ruling {
        &self.ruling
    }

    /// Whether a verifier stands behind its labels.
    pub fn assurance(&self) -> &Assurance {
        &self.assurance
    }

    /// Whether it is quarantined. Whoever records consent to it also ends the quarantine.
    pub fn is_quarantined(&self) -> bool {
        self.quarantined
    }

    /// Whether there is something to approve: it is withheld until approved, or is exposed in a
    /// form that the lock does not hold yet.
    pub fn is_pending(&self) -> bool {
        self.pending
    }

    /// Whether a host may see it.
    pub fn verdict(&self) -> &Verdict {
        &self.verdict
    }

    /// The verdict, if it is exposed.
    pub fn exposed(&self) -> Option<&Exposed> {
        match &self.verdict {
            Verdict::Exposed(exposed) => Some(exposed),
            Verdict::Withheld(_) => None,
        }
    }

    /// The verdict, if it is withheld.
    pub fn withheld(&self) -> Option<Withheld> {
        match self.verdict {
            Verdict::Exposed(_) => None,
            Verdict::Withheld(withheld) => Some(withheld),
        }
    }
}

/// What stands behind a declaration's labels, a sandbox aside.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Assurance {
    /// Only the word of whoever wrote them.
    Claim,
    /// This trusted verifier exercised the tool and found it conformant.
    Attested(String),
}

/// Whether a host may see and use a declaration.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Verdict {
    /// It may.
    Exposed(Exposed),
    /// It may not.
    Withheld(Withheld),
}

/// A declaration that a host may see. Only [`review`](crate::review()) makes one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exposed {
    pub(crate) shown: Declaration,
    pub(crate) grounds: Grounds,
}

impl Exposed {
    /// The exact JSON for the host: the server's own bytes, which may hold line breaks between
    /// tokens, or after an unsigned cosmetic change, a copy with the approved cosmetic members.
    pub fn as_json(&self) -> &str {
        self.shown.raw()
    }

    /// The same, parsed.
    pub fn declaration(&self) -> &Declaration {
        &self.shown
    }

    /// Why it is exposed.
    pub fn grounds(&self) -> Grounds {
        self.grounds
    }
}

/// Why a declaration is exposed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Grounds {
    /// The lock holds it.
    Approved,
    /// A pinned or allow-listed publisher signed it, and the policy allows it.
    TrustedPublisher,
    /// It is an unsigned resource or template of a server whose resources are live.
    Live,
}

/// Why a declaration is withheld. It displays as a sentence with no word of the server's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Withheld {
    pub(crate) reason: Reason,
    pub(crate) remedy: Remedy,
}

impl Withheld {
    /// The first reason that applies, the gravest first.
    pub fn reason(&self) -> Reason {
        self.reason
    }

    /// That reason's stable code.
    pub fn code(&self) -> &'static str {
        self.reason.code()
    }

    /// What would lift it.
    pub fn remedy(&self) -> Remedy {
        self.remedy
    }
}

impl fmt::Display for Withheld {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reason.fmt(f)
    }
}

impl std::error::Error for Withheld {}

/// What would lift a withholding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Remedy {
    /// Consent.
    Approve,
    /// Consent with [`Unsigned::Allow`](crate::Unsigned::Allow).
    ApproveAllowUnsigned,
    /// No consent does: the server or the config has to change.
    NotApprovable,
}
