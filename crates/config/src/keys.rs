//! Files of keys, in each form in which people save them.

use toolbound_declarations::PublisherDocument;
use toolbound_jose::{KeySet, PublicKey};
use toolbound_seals::Delegation;

/// The largest file of keys that is read.
pub const MAX_BYTES: u64 = 4 << 20;

/// Reads a JWKS, a publisher document or one public JWK.
pub fn public_keys(json: &[u8]) -> Result<KeySet, String> {
    let keys = match toolbound_wire::edit::get(&String::from_utf8_lossy(json), &["kty"]) {
        Some(_) => PublicKey::from_jwk(json).map(|key| KeySet::from_iter([key])),
        None => KeySet::parse(json),
    };
    let keys = keys.map_err(|problem| problem.to_string())?;
    if keys.is_empty() { Err("it holds no Ed25519 or P-256 signing key".into()) } else { Ok(keys) }
}

/// As [`public_keys`], with the key statements. Revocations may have left it without a key.
pub fn trusted_keys(json: &[u8]) -> Result<PublisherDocument, String> {
    let mut document = PublisherDocument::parse(json).map_err(|problem| problem.to_string())?;
    if document.keys.is_empty() && document.history.revocations().is_empty() {
        document.keys = public_keys(json)?;
    }
    Ok(document)
}

/// Reads exactly one public key.
pub fn public_key(json: &[u8]) -> Result<PublicKey, String> {
    match public_keys(json)?.keys() {
        [key] => Ok(key.clone()),
        _ => Err("it holds several keys, and one is wanted".into()),
    }
}

/// Reads a delegation, and checks its signatures.
pub fn delegation(json: &[u8]) -> Result<Delegation, String> {
    Delegation::parse(json).map_err(|error| format!("{error} [{}]", error.code()))
}
