use toolbound_declarations::{PublisherDocument, ServerUri, SignedAttestation};

/// What anyone may fetch.
#[derive(Debug)]
pub(super) struct Exhibit {
    pub(super) server: ServerUri,
    pub(super) publisher: String,
    pub(super) document: PublisherDocument,
    pub(super) attestations: Vec<SignedAttestation>,
}
