use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::bail;
use serde_json::json;
use toolbound_declarations::{
    Bundle, Error as Refusal, PublisherDocument, ServerUri, SignedAttestation, VerifiedAttestation,
    VerifiedManifest, rfc3339,
};
use toolbound_deployment::keys::read_trusted_keys;
use toolbound_jose::{KeySet, PublicKey};
use toolbound_store::file::{self, DEFAULT_MAX_BYTES, Text};
use toolbound_wire::Inert;

use super::sign::census;
use crate::exit::Exit;
use crate::options::Global;
use crate::terminal::{self, BAD, GOOD};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The bundle from `sign`
    bundle: PathBuf,
    /// The publisher's keys: a JWKS, a publisher document or one public key. Their successors count too
    #[arg(long, value_name = "FILE")]
    jwks: PathBuf,
    /// The server that the bundle must be for
    #[arg(long, value_name = "URI")]
    server: ServerUri,
    /// Verify as of this time, such as 2026-07-27T12:30:00Z [default: now]
    #[arg(long, value_name = "TIME", value_parser = time)]
    at: Option<SystemTime>,
    /// Also verify this attestation of the bundle
    #[arg(long, value_name = "FILE", requires = "verifier_jwks")]
    attestation: Option<PathBuf>,
    /// The keys of the verifier that you trust
    #[arg(long, value_name = "FILE", requires = "attestation")]
    verifier_jwks: Option<PathBuf>,
}

fn time(text: &str) -> Result<SystemTime, &'static str> {
    rfc3339::parse(text).ok_or("give an RFC 3339 time, such as 2026-07-27T12:30:00Z")
}

struct VerifiedBundle {
    bundle: Bundle,
    manifest: VerifiedManifest,
    attestation: Option<VerifiedAttestation>,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<Exit> {
    let now = args.at.unwrap_or_else(SystemTime::now);
    let (bundle, publisher) = (read_json(&args.bundle)?, read_trusted_keys(&args.jwks)?);
    let attestation = match args.attestation.as_ref().zip(args.verifier_jwks.as_ref()) {
        Some((attestation, keys)) => Some((read_json(attestation)?, read_trusted_keys(keys)?)),
        None => None,
    };
    let verify = || {
        let bundle = Bundle::parse(bundle.as_str().as_bytes())?;
        let manifest = publisher.verify(&bundle, &args.server, now)?;
        let attestation = attestation.as_ref().map(|(text, verifier)| {
            let signed = SignedAttestation::parse(text.as_str().as_bytes())?;
            signed.verify(&manifest, &unrevoked(verifier), now)
        });
        Ok::<_, Refusal>(VerifiedBundle { attestation: attestation.transpose()?, bundle, manifest })
    };
    match verify() {
        Ok(verified) => report(&verified, global).map(|()| Exit::Yes),
        Err(refusal) => {
            let (reason, detail) = (refusal.code(), refusal.to_string());
            let text = format!("{BAD}Not valid{BAD:#}: {} ({reason})", Inert(&detail));
            global.print(json!({ "valid": false, "reason": reason, "detail": detail }), text)?;
            Ok(Exit::No)
        }
    }
}

/// Anything that is JSON gets a verdict, even with a repeated key. Anything else is unreadable.
fn read_json(path: &Path) -> anyhow::Result<Text> {
    let text = file::read_text(path, DEFAULT_MAX_BYTES)?;
    if let Err(problem) = serde_json::from_str::<serde::de::IgnoredAny>(text.as_str()) {
        bail!("{}: not JSON: {problem}", path.display());
    }
    Ok(text)
}

fn unrevoked(verifier: &PublisherDocument) -> KeySet {
    let is_live = |key: &&PublicKey| !verifier.revokes(key.thumbprint());
    verifier.keys.keys().iter().filter(is_live).cloned().collect()
}

fn report(verified: &VerifiedBundle, global: &Global) -> anyhow::Result<()> {
    let VerifiedBundle { bundle, manifest, attestation } = verified;
    let [issued, expiry] = [manifest.issued_at(), manifest.expires_at()].map(rfc3339::format);
    if global.json {
        return terminal::print_json(&json!({
            "valid": true,
            "manifest": manifest.digest().to_string(),
            "server": manifest.server().as_str(),
            "publisher": manifest.publisher(),
            "key": manifest.signer(),
            "issued_at": issued,
            "expires_at": expiry,
            "declared": bundle.listing().len(),
            "attestation": attestation.as_ref().map(|attestation| json!({
                "verifier": attestation.verifier(),
                "key": attestation.signer(),
                "expires_at": rfc3339::format(attestation.expires_at()),
                "attested": Vec::from_iter(attestation.attested()),
                "unexercised": Vec::from_iter(attestation.unexercised()),
            })),
        }));
    }
    let mut out = terminal::stdout();
    writeln!(out, "{GOOD}Valid{GOOD:#}: {}", census(bundle.listing()))?;
    writeln!(out, "Server:    {}", Inert(manifest.server()))?;
    writeln!(out, "Publisher: {}", Inert(manifest.publisher()))?;
    writeln!(out, "Key:       {}", manifest.signer())?;
    writeln!(out, "Signed:    {issued}\nExpires:   {expiry}")?;
    if let Some(attestation) = attestation {
        let (verifier, count) = (Inert(attestation.verifier()), attestation.attested().count());
        writeln!(out, "Attested:  {count} tool(s), by {verifier}")?;
        let rest: Vec<_> = attestation.unexercised().collect();
        if !rest.is_empty() {
            writeln!(out, "Never exercised, so unattested: {}", Inert(rest.join(", ")))?;
        }
    }
    Ok(())
}
