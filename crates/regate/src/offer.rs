use toolbound_declarations::{
    Declaration, Kind, Limits, Listing, PublisherDocument, ServerUri, SignedAttestation,
    SignedManifest,
};
use toolbound_jcs::{Field, Node};

use crate::Error;
use crate::json::{self, VERSION, array, object, text};

/// What a server presented, and what was fetched about it. Nothing here is verified yet.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Offer {
    /// Its declarations. A kind that is not listed is not reviewed.
    pub listing: Listing,
    /// Whether it advertised a signature, and what came of asking for it.
    pub signing: Signing,
    /// Key documents fetched for its publisher and for verifiers.
    pub discovered: Vec<Discovered>,
    /// Attestations from its metadata or from files, beside those in the manifest result.
    pub attestations: Vec<SignedAttestation>,
}

/// Whether a server advertised a signature, and what came of asking for it.
#[derive(Clone, Debug, Default)]
pub enum Signing {
    /// It did not advertise `declarations.signed`.
    #[default]
    NotOffered,
    /// Its `declarations/manifest` result.
    Manifest(SignedManifest),
    /// It advertised a signature, and its result is not a manifest. Holds the cause.
    Malformed(String),
    /// It advertised a signature, and gave no result. Holds the cause.
    Unavailable(String),
}

impl Signing {
    /// Reads the result of `declarations/manifest`.
    pub fn from_result(result: Node<'_>, limits: &Limits) -> Self {
        SignedManifest::from_node(result, limits)
            .map_or_else(|error| Self::Malformed(error.to_string()), Self::Manifest)
    }
}

/// A publisher document or a JWKS that was fetched.
///
/// Its keys speak for `identity` only if `source` has the same HTTPS origin. Otherwise they are
/// like keys that the server handed over, and count only when pinned or recorded in the lock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Discovered {
    /// The publisher or verifier that it was fetched for.
    pub identity: String,
    /// The URL that served it, after any redirects.
    pub source: String,
    /// Its keys and key statements.
    pub document: PublisherDocument,
}

impl Discovered {
    pub(crate) fn is_from_own_origin(&self) -> bool {
        https_origin(&self.identity).is_some_and(|own| Some(own) == https_origin(&self.source))
    }
}

fn https_origin(url: &str) -> Option<String> {
    let canonical: ServerUri = url.parse().ok()?;
    let authority = canonical.as_str().strip_prefix("https://")?.split(['/', '?']).next()?;
    // URL parsers disagree on where such an authority ends.
    (!authority.contains(['@', '\\'])).then(|| authority.to_owned())
}

impl Offer {
    /// An offer with nothing discovered.
    pub fn new(listing: Listing, signing: Signing) -> Self {
        Self { listing, signing, discovered: Vec::new(), attestations: Vec::new() }
    }

    /// The offer of a server that advertised no signature.
    pub fn unsigned(listing: Listing) -> Self {
        Self::new(listing, Signing::NotOffered)
    }

    /// The offer as versioned JSON, so that it can be reviewed and approved later.
    pub fn to_json(&self) -> String {
        let listing = self.listing.kinds().map(|kind| {
            (kind.member(), array(self.listing.of(kind).iter().map(|d| d.raw().to_owned())))
        });
        let discovered = self.discovered.iter().map(|found| {
            object([
                ("identity", text(&found.identity)),
                ("source", text(&found.source)),
                ("document", found.document.to_json()),
            ])
        });
        let signing = match &self.signing {
            Signing::NotOffered => None,
            Signing::Manifest(manifest) => Some(("manifest", manifest.to_json())),
            Signing::Malformed(cause) => Some(("malformed", text(cause))),
            Signing::Unavailable(cause) => Some(("unavailable", text(cause))),
        };
        object([
            ("version", VERSION.to_string()),
            ("listing", object(listing)),
            ("signing", object(signing)),
            ("discovered", array(discovered)),
            ("attestations", array(self.attestations.iter().map(SignedAttestation::to_json))),
        ])
    }

    /// Reads what [`Offer::to_json`] wrote.
    ///
    /// # Errors
    /// If it is damaged, naming the place, or has a newer format.
    pub fn parse(json: &[u8], limits: &Limits) -> Result<Self, Error> {
        let document = json::parse(json)?;
        let members = ["version", "listing", "signing", "discovered", "attestations"];
        let root = json::root(document.root(), &members)?;
        Ok(Self {
            listing: read_listing(root.member("listing")?)?,
            signing: read_signing(root.member("signing")?, limits)?,
            discovered: json::each(root, "discovered", |found| {
                let document = found.member("document")?;
                Ok(Discovered {
                    identity: found.text("identity")?.into_owned(),
                    source: found.text("source")?.into_owned(),
                    document: json::read(document, |node| {
                        PublisherDocument::from_node(node, limits)
                    })?,
                })
            })?,
            attestations: json::each(root, "attestations", |a| {
                json::read(a, SignedAttestation::from_node)
            })?,
        })
    }
}

fn read_listing(field: Field<'_>) -> Result<Listing, Error> {
    field.only(&Kind::ALL.map(Kind::member))?;
    let mut listing = Listing::new();
    for kind in Kind::ALL.into_iter().filter(|kind| field.node().get(kind.member()).is_some()) {
        let listed: Vec<_> = json::each(field, kind.member(), |item| {
            json::read(item, |n| Declaration::from_node(kind, n))
        })?;
        listing.replace(kind, listed);
    }
    Ok(listing)
}

fn read_signing(field: Field<'_>, limits: &Limits) -> Result<Signing, Error> {
    let mut members = field.members()?;
    let Some((name, value)) = members.next() else { return Ok(Signing::NotOffered) };
    match (&*name, members.next()) {
        ("manifest", None) => {
            json::read(value, |node| SignedManifest::from_node(node, limits)).map(Signing::Manifest)
        }
        ("malformed", None) => Ok(Signing::Malformed(value.as_text()?.into())),
        ("unavailable", None) => Ok(Signing::Unavailable(value.as_text()?.into())),
        _ => Err(field.fault("needs at most one of manifest, malformed and unavailable").into()),
    }
}
