#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod advertisement;
mod attestation;
mod bundle;
mod declaration;
mod error;
mod key_history;
mod key_statements;
mod kind;
mod limits;
mod list_changed;
mod listing;
mod manifest;
mod manifest_draft;
mod values;

mod publisher_document;
pub mod rfc3339;
mod server_uri;
mod signed_manifest;
mod validity;
mod verified_manifest;
mod writer;

pub use advertisement::Advertisement;
pub use attestation::{AttestationDraft, SignedAttestation, ToolVerdict, VerifiedAttestation};
pub use bundle::Bundle;
pub use declaration::Declaration;
pub use error::Error;
pub use key_history::{KeyHistory, KeyStanding};
pub use key_statements::{Endorsement, Revocation};
pub use kind::Kind;
pub use limits::Limits;
pub use list_changed::{ChangedItem, ListChanged};
pub use listing::Listing;
pub use manifest_draft::ManifestDraft;
pub use publisher_document::PublisherDocument;
pub use server_uri::ServerUri;
pub use signed_manifest::SignedManifest;
pub use validity::Issue;
pub use verified_manifest::{Coverage, VerifiedManifest};

/// The JSON-RPC method whose result is a [`SignedManifest`].
pub const MANIFEST_METHOD: &str = "declarations/manifest";
