#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod algorithm;
mod encoding;
mod error;
mod header;
mod jwk;
mod jws;
mod key_set;
mod private_key;
mod public_key;
mod secret_text;
mod thumbprint;

pub use algorithm::Algorithm;
pub use error::Error;
pub use header::Typ;
pub use jws::VerifiedJws;
pub use key_set::KeySet;
pub use private_key::PrivateKey;
pub use public_key::PublicKey;
pub use secret_text::SecretText;
pub use thumbprint::Thumbprint;
