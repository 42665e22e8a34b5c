use std::io::{self, IsTerminal as _, Read as _, Write as _};
use std::path::PathBuf;

use anyhow::{Context as _, ensure};
use toolbound_deployment::keys::read_file;
use toolbound_jcs::{Digest, canonicalize};
use toolbound_store::file::{DEFAULT_MAX_BYTES, Text};

use crate::options::Global;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The JSON [default: standard input]
    file: Option<PathBuf>,
    /// Print the sha256-… digest of the canonical bytes instead
    #[arg(long)]
    digest: bool,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<()> {
    let canonical = match args.file.filter(|path| path.as_os_str() != "-") {
        Some(path) => read_file(&path, DEFAULT_MAX_BYTES, canonicalize)?,
        None => {
            let mut bytes = Vec::new();
            io::stdin().take(DEFAULT_MAX_BYTES + 1).read_to_end(&mut bytes)?;
            ensure!(bytes.len() as u64 <= DEFAULT_MAX_BYTES, "standard input is over 256 MiB");
            let text = Text::decode(bytes, "standard input")?;
            canonicalize(text.as_str().as_bytes()).context("standard input")?
        }
    };
    if args.digest {
        let digest = Digest::of(&canonical).to_string();
        return global.print(serde_json::json!({ "digest": digest }), &digest);
    }
    let mut out = io::stdout();
    // A terminal would act on some of what a file must keep.
    if out.is_terminal() {
        write!(out, "{}", toolbound_wire::inert_json(&String::from_utf8_lossy(&canonical)))?;
    } else {
        out.write_all(&canonical)?;
    }
    Ok(out.flush()?)
}
