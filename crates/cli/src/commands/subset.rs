use std::io::{self, Write as _};
use std::path::PathBuf;

use anyhow::bail;
use toolbound_provenance_lattice::{ArgumentKind, Kinds, Limits, Subset};
use toolbound_wire::inert_json;

use super::meet::read_bound;
use crate::exit::Exit;
use crate::options::Global;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A file that holds the inner bound: a JSON array of rules
    a: PathBuf,
    /// The outer bound
    b: PathBuf,
    /// Read an argument as text, path, uri or windows-path, as in read_file.path=path [default: undeclared]
    #[arg(long = "kind", value_name = "TOOL.ARGUMENT=KIND", value_parser = declaration)]
    kinds: Vec<(String, String, ArgumentKind)>,
    /// Ignore case
    #[arg(long)]
    fold_case: bool,
}

fn declaration(text: &str) -> Result<(String, String, ArgumentKind), &'static str> {
    let parts =
        text.rsplit_once('=').and_then(|(place, kind)| Some((place.rsplit_once('.')?, kind)));
    let ((tool, argument), kind) = parts.ok_or("expected TOOL.ARGUMENT=KIND")?;
    let kind = kind.parse().or(Err("the kind must be text, path, uri or windows-path"))?;
    Ok((tool.to_owned(), argument.to_owned(), kind))
}

pub(crate) fn run(args: Args, _: &Global) -> anyhow::Result<Exit> {
    let mut kinds = Kinds::new();
    kinds.set_case_folding(args.fold_case);
    for (tool, argument, kind) in &args.kinds {
        kinds.declare(tool, argument, *kind);
    }
    let mut out = io::stdout();
    match read_bound(&args.a)?.subset(&read_bound(&args.b)?, &kinds, &Limits::default()) {
        Subset::Yes => {
            writeln!(out, r#"{{"subset":true}}"#)?;
            Ok(Exit::Yes)
        }
        Subset::No(witness) => {
            writeln!(out, r#"{{"subset":false,"witness":{}}}"#, inert_json(&witness.to_json()))?;
            Ok(Exit::No)
        }
        Subset::Undecided => {
            writeln!(out, r#"{{"subset":null}}"#)?;
            bail!(
                "undecided: there is neither a proof nor a witness within the budget; treat it as no"
            )
        }
    }
}
