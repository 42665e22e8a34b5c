use std::{fmt, sync::Arc};

use p256::ecdsa::signature::Verifier;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use toolbound_jcs::{Field, Node};

use crate::{Algorithm, Error, Thumbprint, encoding, jwk};

/// A parsed and validated public key, cheap to clone. Two keys are equal when their thumbprints are.
///
/// It serialises as a JWK.
#[derive(Clone)]
pub struct PublicKey(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    point: Point,
    thumbprint: Thumbprint,
    kid: Option<String>,
}

#[derive(Clone)]
pub(crate) enum Point {
    P256(p256::ecdsa::VerifyingKey),
    Ed25519(ed25519_dalek::VerifyingKey),
}

impl Point {
    /// The members that RFC 7638 hashes, in its order.
    fn members(&self) -> Vec<(&'static str, String)> {
        match self {
            Self::P256(key) => {
                let point = key.to_sec1_point(false);
                let x = point.x().map(|x| encoding::encode(x)).unwrap_or_default();
                let y = point.y().map(|y| encoding::encode(y)).unwrap_or_default();
                vec![("crv", "P-256".into()), ("kty", "EC".into()), ("x", x), ("y", y)]
            }
            Self::Ed25519(key) => {
                let x = encoding::encode(key.as_bytes());
                vec![("crv", "Ed25519".into()), ("kty", "OKP".into()), ("x", x)]
            }
        }
    }

    fn read(jwk: Node<'_>, algorithm: Algorithm) -> Result<Self, Error> {
        let mut x = [0; 32];
        jwk::bytes(jwk, "x", &mut x)?;
        match algorithm {
            Algorithm::Es256 => {
                let mut y = [0; 32];
                jwk::bytes(jwk, "y", &mut y)?;
                p256::ecdsa::VerifyingKey::from_sec1_bytes(&[&[4][..], &x, &y].concat())
                    .map(Self::P256)
                    .map_err(|_| Error::key("y", "and `x` are not a point on P-256"))
            }
            // A second encoding of one point would give one key two thumbprints.
            Algorithm::EdDsa => ed25519_dalek::VerifyingKey::from_bytes(&x)
                .ok()
                .filter(|key| !key.is_weak() && is_reduced(&x))
                .map(Self::Ed25519)
                .ok_or_else(|| Error::key("x", "is not a sound Ed25519 point")),
        }
    }
}

/// Whether an Ed25519 point's `y` is below 2^255 - 19. Only weak points have other second encodings.
fn is_reduced([first, middle @ .., last]: &[u8; 32]) -> bool {
    *first < 0xed || *middle != [0xff; 30] || last & 0x7f != 0x7f
}

impl PublicKey {
    pub(crate) fn new(point: Point, kid: Option<String>) -> Self {
        let thumbprint = Thumbprint::of(&jwk::object(point.members()));
        Self(Arc::new(Inner { point, thumbprint, kid }))
    }

    /// Reads a public JWK. One that holds `d` is refused, since a published secret proves nothing.
    ///
    /// # Errors
    /// If it is malformed or private, or is not a P-256 or Ed25519 signature key.
    pub fn from_jwk(json: &[u8]) -> Result<Self, Error> {
        Self::from_node(jwk::document(json)?.root())
    }

    /// As [`from_jwk`](Self::from_jwk), from JSON that is already parsed.
    pub fn from_node(jwk: Node<'_>) -> Result<Self, Error> {
        let key = Self::read(jwk, "verify")?;
        if jwk.get("d").is_some() {
            return Err(Error::key("d", "is a private key, where only a public one belongs"));
        }
        Ok(key)
    }

    /// Reads the public members of a JWK that must allow `operation`.
    pub(crate) fn read(jwk: Node<'_>, operation: &str) -> Result<Self, Error> {
        let jwk = Field::new(jwk);
        let unsupported = |field| Err(Error::UnsupportedKey(field));
        let (curve, algorithm) = match &*jwk.text("kty")? {
            "EC" => ("P-256", Algorithm::Es256),
            "OKP" => ("Ed25519", Algorithm::EdDsa),
            _ => return unsupported("kty"),
        };
        if jwk.text("crv")? != curve {
            return unsupported("crv");
        }
        if jwk::optional(jwk, "use")?.is_some_and(|usage| usage != "sig") {
            return unsupported("use");
        }
        if jwk::optional(jwk, "alg")?.is_some_and(|alg| alg.parse() != Ok(algorithm)) {
            return unsupported("alg");
        }
        if let Some(operations) = jwk.get("key_ops")
            && !operations
                .items()?
                .any(|item| item.node().as_str().is_some_and(|op| op == operation))
        {
            return unsupported("key_ops");
        }
        let kid = jwk::optional(jwk, "kid")?.map(String::from);
        Ok(Self::new(Point::read(jwk.node(), algorithm)?, kid))
    }

    /// The same key under another `kid`.
    #[must_use]
    pub fn with_kid(mut self, kid: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.0).kid = Some(kid.into());
        self
    }

    /// The key's identity.
    pub fn thumbprint(&self) -> Thumbprint {
        self.0.thumbprint
    }

    /// The name that its owner gave it, which anyone can copy.
    pub fn kid(&self) -> Option<&str> {
        self.0.kid.as_deref()
    }

    /// The only algorithm that this key verifies.
    pub fn algorithm(&self) -> Algorithm {
        match self.0.point {
            Point::P256(_) => Algorithm::Es256,
            Point::Ed25519(_) => Algorithm::EdDsa,
        }
    }

    /// The public JWK, on one line.
    pub fn to_jwk(&self) -> String {
        jwk::object(self.members())
    }

    pub(crate) fn signed(&self, input: &[u8], signature: &[u8; 64]) -> bool {
        match &self.0.point {
            Point::P256(key) => p256::ecdsa::Signature::from_slice(signature)
                .is_ok_and(|signature| key.verify(input, &signature).is_ok()),
            Point::Ed25519(key) => {
                key.verify_strict(input, &ed25519_dalek::Signature::from_bytes(signature)).is_ok()
            }
        }
    }

    fn members(&self) -> Vec<(&'static str, String)> {
        let mut members = vec![("alg", self.algorithm().to_string())];
        members.extend(self.0.point.members());
        members.push(("use", "sig".into()));
        members.extend(self.0.kid.clone().map(|kid| ("kid", kid)));
        members
    }
}

impl PartialEq for PublicKey {
    fn eq(&self, other: &Self) -> bool {
        self.thumbprint() == other.thumbprint()
    }
}

impl Eq for PublicKey {}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PublicKey")
            .field("algorithm", &self.algorithm())
            .field("thumbprint", &self.thumbprint())
            .field("kid", &self.kid())
            .finish()
    }
}

impl Serialize for PublicKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.members())
    }
}

/// Reads back what `Serialize` wrote: a JWK whose members are all strings.
impl<'de> Deserialize<'de> for PublicKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let members = std::collections::BTreeMap::<String, String>::deserialize(deserializer)?;
        let json = toolbound_jcs::to_vec(&members).map_err(de::Error::custom)?;
        Self::from_jwk(&json).map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sound_point_is_reduced_exactly_if_it_encodes_as_it_was_written() {
        let mut second_encodings = 0;
        for (middle, last) in
            [(0xff, 0x7f), (0xff, 0xff), (0xff, 0x7e), (0xfe, 0x7f), (0, 0), (0, 0x80)]
        {
            for first in 0..=u8::MAX {
                let mut x = [middle; 32];
                (x[0], x[31]) = (first, last);
                let key = ed25519_dalek::VerifyingKey::from_bytes(&x).ok();
                if let Some(key) = key.filter(|key| !key.is_weak()) {
                    assert_eq!(
                        is_reduced(&x),
                        key.to_edwards().compress().to_bytes() == x,
                        "{x:?}"
                    );
                    second_encodings += usize::from(!is_reduced(&x));
                }
            }
        }
        assert_eq!(second_encodings, 20);
    }
}
