use std::io::{self, Read as _, Write as _};
use std::path::PathBuf;

use anyhow::{Context as _, ensure};
use toolbound_jcs::{Digest, canonicalize};
use toolbound_runtime::keys::read_file;
use toolbound_store::file::{DEFAULT_MAX_BYTES, Text};

use crate::exit::Exit;
use crate::options::Global;
use crate::terminal;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The JSON [default: standard input]
    file: Option<PathBuf>,
    /// Print the sha256-… digest of the canonical bytes instead
    #[arg(long)]
    digest: bool,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<Exit> {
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
    let mut out = io::stdout();
    match (args.digest, global.json) {
        (true, true) => terminal::print_json(
            &serde_json::json!({ "digest": Digest::of(&canonical).to_string() }),
        )?,
        (true, false) => writeln!(out, "{}", Digest::of(&canonical))?,
        // A terminal would act on some of what a file must keep.
        (false, _) if io::IsTerminal::is_terminal(&out) => {
            write!(out, "{}", toolbound_wire::inert_json(&String::from_utf8_lossy(&canonical)))?
        }
        (false, _) => out.write_all(&canonical)?,
    }
    out.flush()?;
    Ok(Exit::Yes)
}
