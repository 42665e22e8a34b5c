use std::io::{self, Write as _};
use std::path::{Path, PathBuf};

use toolbound_deployment::keys::read_file;
use toolbound_provenance_lattice::{Bound, Limits};
use toolbound_store::file::DEFAULT_MAX_BYTES;
use toolbound_wire::inert_json;

use crate::options::Global;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A file that holds a bound: a JSON array of rules
    a: PathBuf,
    /// Another
    b: PathBuf,
}

pub(crate) fn run(args: Args, _: &Global) -> anyhow::Result<()> {
    let meet = read_bound(&args.a)?.meet(&read_bound(&args.b)?, &Limits::default())?;
    writeln!(io::stdout(), "{}", inert_json(&meet.to_json()))?;
    Ok(())
}

pub(super) fn read_bound(path: &Path) -> anyhow::Result<Bound> {
    Ok(read_file(path, DEFAULT_MAX_BYTES, |json| Bound::parse(json, &Limits::default()))?)
}
