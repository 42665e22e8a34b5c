//! A verifier's signed word that a server, as it ran, kept within what one manifest declares.

mod draft;
mod signed;
mod verified;

pub use draft::{AttestationDraft, ToolVerdict};
pub use signed::SignedAttestation;
pub use verified::VerifiedAttestation;

/// The value of an attestation's `type`.
pub(crate) const TYPE: &str = "mcp-capability-conformance";
