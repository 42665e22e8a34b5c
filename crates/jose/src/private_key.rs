use std::fmt;

use p256::ecdsa::signature::Signer;
use zeroize::{ZeroizeOnDrop, Zeroizing};

use crate::{
    Algorithm, Error, PublicKey, SecretText, Typ, encoding, header, jwk, public_key::Point,
};

/// A signing key. Its secret is zeroised on drop and leaves only through [`to_jwk`](Self::to_jwk).
///
/// Signing is deterministic for both algorithms, so it needs no randomness.
#[derive(Clone)]
pub struct PrivateKey {
    // Boxed, so that moving the key leaves no copies behind.
    secret: Box<SecretKey>,
    public: PublicKey,
}

#[derive(Clone)]
enum SecretKey {
    P256(p256::ecdsa::SigningKey),
    Ed25519(ed25519_dalek::SigningKey),
}

// Stops compiling if a key type does not wipe itself, as ed25519-dalek's does not without its feature.
const _: fn(&SecretKey) -> &dyn ZeroizeOnDrop = |secret| match secret {
    SecretKey::P256(key) => key,
    SecretKey::Ed25519(key) => key,
};

impl PrivateKey {
    /// Makes a key from 32 bytes of a cryptographic generator. Its `kid` is its thumbprint.
    ///
    /// # Errors
    /// If the bytes are not a P-256 scalar, which happens once in 2³² draws.
    pub fn from_random(algorithm: Algorithm, random: &[u8; 32]) -> Result<Self, Error> {
        let (secret, point) = match algorithm {
            Algorithm::Es256 => {
                let key = p256::ecdsa::SigningKey::from_slice(random)
                    .map_err(|_| Error::UnusableRandomness)?;
                let point = Point::P256(*key.verifying_key());
                (SecretKey::P256(key), point)
            }
            Algorithm::EdDsa => {
                let key = ed25519_dalek::SigningKey::from_bytes(random);
                let point = Point::Ed25519(key.verifying_key());
                (SecretKey::Ed25519(key), point)
            }
        };
        let public = PublicKey::new(point, None);
        let kid = public.thumbprint().to_string();
        Ok(Self { secret: Box::new(secret), public: public.with_kid(kid) })
    }

    /// Reads a private JWK, and checks that its public members belong to its secret.
    ///
    /// # Errors
    /// If it is malformed, is not a P-256 or Ed25519 signature key, or `d` does not fit it.
    pub fn from_jwk(json: &[u8]) -> Result<Self, Error> {
        let document = jwk::document(json)?;
        let public = PublicKey::read(document.root(), "sign")?;
        let mut d = Zeroizing::new([0; 32]);
        jwk::bytes(document.root(), "d", &mut d)?;
        match Self::from_random(public.algorithm(), &d) {
            Ok(key) if key.public == public => Ok(Self { secret: key.secret, public }),
            _ => Err(Error::key("d", "is not the secret of the public key beside it")),
        }
    }

    /// The private JWK, on one line, in a buffer that is zeroised on drop.
    pub fn to_jwk(&self) -> SecretText {
        let d = Zeroizing::new(match &*self.secret {
            SecretKey::P256(key) => key.to_bytes().into(),
            SecretKey::Ed25519(key) => key.to_bytes(),
        });
        let public = self.public.to_jwk();
        // Sized once: growing would free a buffer that still holds the secret.
        let mut json = String::with_capacity(public.len() + 64);
        json.push_str(public.strip_suffix('}').unwrap_or(&public));
        json.push_str(r#","d":""#);
        encoding::encode_into(&*d, &mut json);
        json.push_str(r#""}"#);
        json.into()
    }

    /// The same key under another `kid`.
    #[must_use]
    pub fn with_kid(self, kid: impl Into<String>) -> Self {
        Self { secret: self.secret, public: self.public.with_kid(kid) }
    }

    /// The half to publish.
    pub fn public(&self) -> &PublicKey {
        &self.public
    }

    /// Signs `payload` for the purpose `typ`, giving `header..signature` (RFC 7515, appendix F).
    pub fn sign_detached(&self, typ: Typ, payload: &[u8]) -> String {
        let header = header::encode(&self.public, typ);
        let signature = self.sign(&format!("{header}.{}", encoding::encode(payload)));
        format!("{header}..{signature}")
    }

    /// Signs `payload` for the purpose `typ`, giving `header.payload.signature`.
    pub fn sign_compact(&self, typ: Typ, payload: &[u8]) -> String {
        let input = format!("{}.{}", header::encode(&self.public, typ), encoding::encode(payload));
        let signature = self.sign(&input);
        format!("{input}.{signature}")
    }

    fn sign(&self, input: &str) -> String {
        match &*self.secret {
            SecretKey::P256(key) => {
                let signature: p256::ecdsa::Signature = key.sign(input.as_bytes());
                encoding::encode(&signature.to_bytes())
            }
            SecretKey::Ed25519(key) => encoding::encode(&key.sign(input.as_bytes()).to_bytes()),
        }
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PrivateKey").field("public", &self.public).finish_non_exhaustive()
    }
}
