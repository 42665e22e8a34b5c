//! Keys and other JSON files, read as people save them.

use std::fmt::Display;
use std::path::Path;

use toolbound_config::keys;
use toolbound_declarations::PublisherDocument;
use toolbound_jose::{PrivateKey, PublicKey};
use toolbound_seals::Delegation;
use toolbound_store::file;
use zeroize::Zeroizing;

use crate::Error;

/// Reads a text file in any usual encoding, and names it if `parse` fails.
pub fn read_file<T, E: Display>(
    path: &Path,
    max_bytes: u64,
    parse: impl FnOnce(&[u8]) -> Result<T, E>,
) -> Result<T, Error> {
    let text = Zeroizing::new(file::read_text(path, max_bytes)?.into_string());
    parse(text.as_bytes()).map_err(|problem| Error::file(path, problem))
}

/// Reads a private JWK.
pub fn read_private_key(path: &Path) -> Result<PrivateKey, Error> {
    read_file(path, keys::MAX_BYTES, PrivateKey::from_jwk)
}

/// Reads a JWKS, a publisher document or one public JWK, with any key statements. Revocations may
/// have left it without a key.
pub fn read_trusted_keys(path: &Path) -> Result<PublisherDocument, Error> {
    read_file(path, keys::MAX_BYTES, keys::trusted_keys)
}

/// Reads a file that holds exactly one public key.
pub fn read_public_key(path: &Path) -> Result<PublicKey, Error> {
    read_file(path, keys::MAX_BYTES, keys::public_key)
}

/// Reads a delegation, and checks its signatures.
pub fn read_delegation(path: &Path) -> Result<Delegation, Error> {
    read_file(path, keys::MAX_BYTES, keys::delegation)
}

/// Fresh bytes from the system's generator.
pub fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|cause| Error::system("get random bytes", cause))?;
    Ok(bytes)
}
