use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context as _, ensure};
use serde_json::json;
use toolbound_declarations::{PublisherDocument, Revocation, ServerUri};
use toolbound_deployment::{Error, keys};
use toolbound_jose::{PublicKey, Thumbprint};
use toolbound_store::file::{DEFAULT_MAX_BYTES, Edit};
use toolbound_wire::Inert;

use crate::options::Global;
use crate::terminal::GOOD;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: PublisherAction,
    /// The publisher document
    #[arg(long, global = true, value_name = "FILE", default_value = "mcp-publisher.json")]
    document: PathBuf,
}

#[derive(clap::Subcommand)]
enum PublisherAction {
    /// Write a new publisher document
    Init {
        /// Your identity: the URL at which the document will be served
        url: ServerUri,
        /// Your key, private or public. Only the public half is written
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
        /// A name to display
        #[arg(long)]
        name: Option<String>,
        /// Your site
        #[arg(long, value_name = "URL")]
        homepage: Option<String>,
        /// Where to report a problem
        #[arg(long)]
        contact: Option<String>,
    },
    /// Have the old key vouch for a new one, so that clients follow without a new pin
    Rotate {
        /// The private key in use
        #[arg(long, value_name = "FILE")]
        old: PathBuf,
        /// The private key that succeeds it
        #[arg(long, value_name = "FILE")]
        new: PathBuf,
    },
    /// List a key that no other vouches for, as after a leak. Clients that pin must pin it anew
    Add {
        /// The key, private or public
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
    },
    /// Revoke a key that has leaked, for good
    Revoke {
        /// The key to revoke [default: the one in --key]
        #[arg(allow_hyphen_values = true)]
        thumbprint: Option<Thumbprint>,
        /// The private key that signs the revocation. Use the revoked key itself if you still have it
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
        /// Why, for your users
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
}

/// What was done, and what the publisher does next.
struct Done {
    verb: &'static str,
    key: Thumbprint,
    next: &'static str,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<()> {
    let path = &args.document;
    let edit = Edit::begin(path)?;
    let saved = edit.read_text(DEFAULT_MAX_BYTES)?;
    let mut document = match (&saved, &args.action) {
        (None, PublisherAction::Init { .. }) => PublisherDocument::default(),
        (Some(_), PublisherAction::Init { .. }) => {
            return Err(Error::file(path, "it already exists, and is never overwritten").into());
        }
        (None, _) => {
            return Err(Error::file(path, "no such file; `publisher init` writes one").into());
        }
        (Some(text), _) => PublisherDocument::parse(text.as_str().as_bytes())
            .map_err(|problem| Error::file(path, problem))?,
    };
    let Done { verb, key, next } = apply(args.action, &mut document)?;
    let json = document.to_json_over(saved.as_ref().map_or("{}", |text| text.as_str()))?;
    edit.commit(saved.unwrap_or_default().encode(&json))?;

    let json = json!({
        "document": path.to_string_lossy(),
        "publisher": document.publisher,
        "keys": Vec::from_iter(document.keys.keys().iter().map(PublicKey::thumbprint)),
        "revoked": Vec::from_iter(document.history.revocations().iter().map(Revocation::revoked)),
    });
    let path = Inert(path.display());
    global.print(json, format_args!("{GOOD}{verb}{GOOD:#} the key {key} in {path}\n{next}"))
}

fn apply(action: PublisherAction, document: &mut PublisherDocument) -> anyhow::Result<Done> {
    let now = SystemTime::now();
    Ok(match action {
        PublisherAction::Init { url, key, name, homepage, contact } => {
            let key = public_half(&key)?;
            *document = PublisherDocument::new(url.as_str(), key.clone());
            (document.name, document.homepage, document.contact) = (name, homepage, contact);
            let next =
                "Publish the file at its URL, and give it to `sign` or `serve` with --document.";
            Done { verb: "Listed", key: key.thumbprint(), next }
        }
        PublisherAction::Add { key } => {
            let key = public_half(&key)?;
            ensure!(!document.revokes(key.thumbprint()), "this key has been revoked");
            document.keys.insert(key.clone());
            let next = "Publish the file again. No key vouches for this one, so users who pin must add it.";
            Done { verb: "Listed", key: key.thumbprint(), next }
        }
        PublisherAction::Rotate { old, new } => {
            let (old, new) = (keys::read_private_key(&old)?, keys::read_private_key(&new)?);
            ensure!(old.public() != new.public(), "--old and --new are the same key");
            ensure_listed(document, old.public().thumbprint())?;
            document.rotate(&old, &new, now)?;
            let next = "Publish the file again, and sign with the new key and --document.\n\
                        Do not revoke the old key unless it leaks: that would undo its word for the new one.";
            Done { verb: "Endorsed", key: new.public().thumbprint(), next }
        }
        PublisherAction::Revoke { thumbprint, key, reason } => {
            let signer = keys::read_private_key(&key)?;
            let revoked = thumbprint.unwrap_or(signer.public().thumbprint());
            ensure_listed(document, revoked)?;
            ensure_listed(document, signer.public().thumbprint())?;
            document.revoke(&signer, revoked, reason.as_deref(), now)?;
            let next = "Publish the file again. Users who pinned only this key must pin another.";
            Done { verb: "Revoked", key: revoked, next }
        }
    })
}

/// A statement about a stranger's key, or from one, would count for no client.
fn ensure_listed(document: &PublisherDocument, key: Thumbprint) -> anyhow::Result<()> {
    ensure!(!document.revokes(key), "the key {key} has been revoked");
    let listed = document.keys.get(key).map(drop);
    listed.with_context(|| format!("the document does not list the key {key}"))
}

fn public_half(path: &Path) -> anyhow::Result<PublicKey> {
    let is_private = keys::read_file(path, DEFAULT_MAX_BYTES, |json| {
        std::str::from_utf8(json).map(|json| toolbound_wire::edit::get(json, &["d"]).is_some())
    })?;
    Ok(if is_private {
        keys::read_private_key(path)?.public().clone()
    } else {
        keys::read_public_key(path)?
    })
}
