use std::io::Write as _;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde_json::json;
use toolbound_deployment::keys;
use toolbound_jose::{Algorithm, KeySet, PrivateKey};
use toolbound_store::file;
use toolbound_wire::Inert;

use crate::options::Global;
use crate::terminal::{self, BOLD, GOOD};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where the private key goes. The public half goes to FILE.pub
    file: PathBuf,
    /// EdDSA or ES256
    #[arg(long, default_value = "EdDSA")]
    alg: Algorithm,
    /// A name for the key [default: its thumbprint]
    #[arg(long, value_name = "NAME")]
    kid: Option<String>,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<()> {
    let mut key = PrivateKey::from_random(args.alg, &keys::random()?)?;
    if let Some(kid) = args.kid {
        key = key.with_kid(kid);
    }
    let public_file = write_pair(&key, &args.file)?;
    let thumbprint = key.public().thumbprint();

    if global.json {
        return terminal::print_json(&json!({
            "thumbprint": thumbprint,
            "alg": args.alg.as_str(),
            "private": args.file.to_string_lossy(),
            "public": public_file.to_string_lossy(),
        }));
    }
    let mut out = terminal::stdout();
    writeln!(out, "{GOOD}Made{GOOD:#} an {} key", args.alg)?;
    writeln!(out, "Keep secret: {}", Inert(args.file.display()))?;
    writeln!(out, "Give out:    {}", Inert(public_file.display()))?;
    writeln!(out, "Thumbprint:  {BOLD}{thumbprint}{BOLD:#}")?;
    Ok(())
}

/// Writes both halves, neither over an existing file, and gives the public half's path.
fn write_pair(key: &PrivateKey, path: &Path) -> anyhow::Result<PathBuf> {
    let mut public_file = path.as_os_str().to_owned();
    public_file.push(".pub");
    let public_file = PathBuf::from(public_file);
    for taken in [path, &public_file] {
        let is_free = taken.symlink_metadata().is_err();
        ensure!(is_free, "{} already exists, and a key is never overwritten", taken.display());
    }
    file::create_private(path, key.to_jwk().as_bytes())?;
    file::replace(&public_file, KeySet::from_iter([key.public().clone()]).to_json() + "\n")?;
    Ok(public_file)
}
