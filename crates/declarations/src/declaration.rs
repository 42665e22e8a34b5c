use std::{borrow::Cow, fmt, sync::Arc};

use toolbound_jcs::{Digest, Document, Field, JsonKind, Node, Parser, compact, quote};

use crate::{Error, Kind, writer::ObjectWriter};

/// One tool, prompt, resource or template as a server wrote it, or its instructions.
///
/// It is immutable and cheap to clone. Two are equal when their kinds and their bytes are; compare
/// [`content_hash`](Self::content_hash) to ignore layout.
#[derive(Clone)]
pub struct Declaration(Arc<Inner>);

struct Inner {
    kind: Kind,
    raw: Box<str>,
    name: Box<str>,
    uri: Option<Box<str>>,
    version: Option<Box<str>>,
    content_hash: Digest,
    claimed_hash: Option<Digest>,
}

impl Declaration {
    /// The members whose change is cosmetic. Every other member can reach a model.
    pub const COSMETIC: &[&str] = &["title", "icons", "version", "contentHash"];

    /// Takes an item of a list result, or for [`Kind::Instructions`] a JSON string.
    ///
    /// # Errors
    /// If it lacks its name or URI, or has no canonical form.
    pub fn from_node(kind: Kind, node: Node<'_>) -> Result<Self, Error> {
        let name = match (kind, node.kind()) {
            (Kind::Instructions, JsonKind::String) => Cow::Borrowed("instructions"),
            (Kind::Instructions, _) => {
                return Err(Error::malformed("instructions", "is not a string"));
            }
            _ => Field::new(node).text("name")?,
        };
        let uri = kind.key_member().map(|member| Field::new(node).text(member)).transpose()?;
        let optional = |member| node.get(member).and_then(Node::as_str);
        Ok(Self(Arc::new(Inner {
            kind,
            raw: node.raw().into(),
            name: name.into(),
            uri: uri.map(Into::into),
            version: optional("version").map(Into::into),
            content_hash: Digest::of(node.canonical_without(&["contentHash"])?),
            claimed_hash: optional("contentHash").and_then(|hash| hash.parse().ok()),
        })))
    }

    /// As [`from_node`](Self::from_node), from JSON text.
    pub fn parse(kind: Kind, json: &[u8]) -> Result<Self, Error> {
        Self::from_node(kind, Document::parse(json)?.root())
    }

    /// A server's instructions. Their name and key are `instructions`.
    pub fn instructions(text: &str) -> Self {
        let raw = quote(text);
        Self(Arc::new(Inner {
            kind: Kind::Instructions,
            content_hash: Digest::of(&raw),
            raw: raw.into(),
            name: "instructions".into(),
            uri: None,
            version: None,
            claimed_hash: None,
        }))
    }

    /// What sort of declaration it is.
    pub fn kind(&self) -> Kind {
        self.0.kind
    }

    /// Its `name`. The names of resources and templates may repeat.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// What identifies it within its kind: a resource's `uri`, a template's `uriTemplate`, else its name.
    pub fn key(&self) -> &str {
        self.0.uri.as_deref().unwrap_or(&self.0.name)
    }

    /// Its JSON exactly as it came, with any line breaks between tokens.
    pub fn raw(&self) -> &str {
        &self.0.raw
    }

    /// Its JSON without whitespace between tokens. Order, escapes and digits are kept.
    pub fn compact(&self) -> String {
        compact(self.raw())
    }

    /// Parses [`raw`](Self::raw) again, to read other members.
    pub fn document(&self) -> Result<Document<'_>, Error> {
        Ok(Parser::new().with_max_depth(Parser::DEEPEST).parse(self.raw().as_bytes())?)
    }

    /// The digest of its canonical form less `contentHash`, as computed here.
    pub fn content_hash(&self) -> Digest {
        self.0.content_hash
    }

    /// The `contentHash` that it claims, if that is a well-formed digest.
    pub fn claimed_hash(&self) -> Option<Digest> {
        self.0.claimed_hash
    }

    /// The `version` that it claims, if that is a string.
    pub fn version(&self) -> Option<&str> {
        self.0.version.as_deref()
    }

    /// The digest of its canonical form less these members, such as [`COSMETIC`](Self::COSMETIC).
    pub fn hash_without(&self, members: &[&str]) -> Result<Digest, Error> {
        Ok(Digest::of(self.document()?.root().canonical_without(members)?))
    }

    /// A compact copy in which each of these members is set to the given JSON, or removed for `None`.
    /// Instructions have no members, and come back unchanged.
    pub fn with_members(&self, edits: &[(&str, Option<&str>)]) -> Result<Self, Error> {
        if self.kind() == Kind::Instructions {
            return Ok(self.clone());
        }
        let mut out = ObjectWriter::default();
        for (name, value) in self.document()?.root().members() {
            if !edits.iter().any(|(edited, _)| *edited == name) {
                out.raw(&name, value.raw());
            }
        }
        for (name, json) in edits {
            if let Some(json) = json {
                // Parsed alone, so that it cannot close the object or add a member.
                out.raw(name, Document::parse(json.as_bytes())?.root().raw());
            }
        }
        Self::parse(self.kind(), compact(&out.one_line()).as_bytes())
    }

    /// A copy with this `version` and the matching `contentHash`, ready to be signed.
    pub fn stamped(&self, version: &str) -> Result<Self, Error> {
        let versioned = self.with_members(&[("version", Some(&quote(version)))])?;
        let hash = quote(&versioned.content_hash().to_string());
        versioned.with_members(&[("contentHash", Some(&hash))])
    }
}

impl PartialEq for Declaration {
    fn eq(&self, other: &Self) -> bool {
        self.kind() == other.kind() && self.raw() == other.raw()
    }
}

impl Eq for Declaration {}

impl fmt::Debug for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Declaration({} {:?} {})", self.kind(), self.key(), self.content_hash())
    }
}
