//! Keys and signatures, through the public API.
#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "tests")]

mod fixtures;
mod interop;
mod keys;
mod peer;
mod signatures;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use toolbound_jose::{Algorithm, PrivateKey};

const ALGORITHMS: [Algorithm; 2] = [Algorithm::Es256, Algorithm::EdDsa];

fn key(algorithm: Algorithm, seed: u8) -> PrivateKey {
    PrivateKey::from_random(algorithm, &[seed; 32]).unwrap()
}

fn b64(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

fn unb64(text: &str) -> Vec<u8> {
    URL_SAFE_NO_PAD.decode(text).unwrap()
}
