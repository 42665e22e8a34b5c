use serde::Serialize;
use toolbound_jcs::{JsonKind, Node};

use crate::{Error, PublicKey, Thumbprint, Typ, VerifiedJws, jwk, jws::Jws};

/// The usable keys of a JWKS. Parse it once and keep it. It serialises as `{"keys": […]}`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct KeySet {
    keys: Vec<PublicKey>,
}

impl KeySet {
    /// How many keys [`parse`](Self::parse) accepts. One verification may have to try them all.
    pub const DEFAULT_MAX_KEYS: usize = 128;

    /// Reads a JWKS, skipping keys of other types, curves and uses.
    ///
    /// # Errors
    /// If it is not a JWKS, has a malformed or private key of a supported type, or has too many
    /// keys.
    pub fn parse(json: &[u8]) -> Result<Self, Error> {
        Self::from_node(jwk::document(json)?.root(), Self::DEFAULT_MAX_KEYS)
    }

    /// As [`parse`](Self::parse), from JSON that is already parsed and with a limit of your own.
    pub fn from_node(jwks: Node<'_>, max_keys: usize) -> Result<Self, Error> {
        let items = jwks.get("keys").ok_or_else(|| Error::key("keys", "is missing"))?;
        if items.kind() != JsonKind::Array {
            return Err(Error::key("keys", "is not an array"));
        }
        let mut keys = Vec::new();
        for (index, item) in items.items().enumerate() {
            match PublicKey::from_node(item) {
                Ok(_) if keys.len() == max_keys => {
                    return Err(Error::TooManyKeys(max_keys));
                }
                Ok(key) => keys.push(key),
                Err(Error::UnsupportedKey(_)) => {}
                Err(Error::MalformedKey { field, problem }) => {
                    return Err(Error::key(&format!("keys[{index}].{field}"), problem));
                }
                Err(other) => return Err(other),
            }
        }
        Ok(Self { keys })
    }

    /// The keys, in the order given.
    pub fn keys(&self) -> &[PublicKey] {
        &self.keys
    }

    /// Whether it holds no usable key.
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// The key with this identity.
    pub fn get(&self, thumbprint: Thumbprint) -> Option<&PublicKey> {
        self.keys.iter().find(|key| key.thumbprint() == thumbprint)
    }

    /// Adds a key, unless the set already has it under the same `kid`.
    pub fn insert(&mut self, key: PublicKey) {
        if !self.keys.iter().any(|held| *held == key && held.kid() == key.kid()) {
            self.keys.push(key);
        }
    }

    /// The JWKS, on one line.
    pub fn to_json(&self) -> String {
        let keys: Vec<_> = self.keys.iter().map(PublicKey::to_jwk).collect();
        format!(r#"{{"keys":[{}]}}"#, keys.join(","))
    }

    /// Checks that one of these keys signed `payload` for the purpose `typ`.
    ///
    /// A key is passed over only when it and the header both have a `kid`, and the two differ.
    ///
    /// # Errors
    /// If the JWS is malformed, has another `typ`, algorithm or an extension, or does not verify.
    pub fn verify_detached<'p>(
        &self,
        typ: Typ,
        jws: &str,
        payload: &'p [u8],
    ) -> Result<VerifiedJws<'p>, Error> {
        self.verify(Jws::detached(typ, jws, payload)?)
    }

    /// As [`verify_detached`](Self::verify_detached), for a JWS that carries its payload.
    pub fn verify_compact(&self, typ: Typ, jws: &str) -> Result<VerifiedJws<'static>, Error> {
        self.verify(Jws::compact(typ, jws)?)
    }

    fn verify<'p>(&self, jws: Jws<'p>) -> Result<VerifiedJws<'p>, Error> {
        let named = |key: &&PublicKey| key.kid().zip(jws.kid()).is_none_or(|(a, b)| a == b);
        let candidates: Vec<_> = self.keys.iter().filter(named).collect();
        jws.verify(candidates)
    }
}

impl Extend<PublicKey> for KeySet {
    fn extend<I: IntoIterator<Item = PublicKey>>(&mut self, keys: I) {
        keys.into_iter().for_each(|key| self.insert(key));
    }
}

impl FromIterator<PublicKey> for KeySet {
    fn from_iter<I: IntoIterator<Item = PublicKey>>(keys: I) -> Self {
        let mut set = Self::default();
        set.extend(keys);
        set
    }
}
