//! Measures toolbound beside its peers, and prints the tables of docs/performance.md.
#![forbid(unsafe_code)]

mod appendix;
mod guard;
mod host;
mod http;
mod peers;
mod process;
mod report;
mod rows;
mod server;
mod timing;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use lexopt::prelude::*;

use crate::process::Cores;
use crate::report::Report;
use crate::server::{Chore, Server};

/// Where the programs and the data are.
#[derive(Default)]
struct Setup {
    toolbound: PathBuf,
    bridges: PathBuf,
    /// An interpreter that has our package and tenuo.
    python: PathBuf,
    catalogue: PathBuf,
    cores: Cores,
}

fn main() -> ExitCode {
    match run() {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(1),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}

/// Says whether every ratio held.
fn run() -> Result<bool> {
    let mut args = lexopt::Parser::from_env();
    let (mut setup, mut wanted, mut page) = (Setup::default(), Vec::new(), None::<PathBuf>);
    while let Some(arg) = args.next()? {
        match arg {
            Long("serve-stdio") => {
                return Server::new(args.value()?.parse()?).serve_stdio().map(|()| true);
            }
            Long("serve-pages") => {
                return Server::paged(args.value()?.parse()?).serve_stdio().map(|()| true);
            }
            Long("serve-search") => {
                let server = Server::doing(rows::TOOLS, Chore::Search(args.value()?.into()));
                return server.serve_stdio().map(|()| true);
            }
            Long("serve-connect") => {
                let server = Server::doing(rows::TOOLS, Chore::Connect(args.value()?.parse()?));
                return server.serve_stdio().map(|()| true);
            }
            Long("serve-http") => return http::backend::serve().map(|()| true),
            Long("toolbound") => setup.toolbound = args.value()?.into(),
            Long("bridges") => setup.bridges = args.value()?.into(),
            Long("python") => setup.python = args.value()?.into(),
            Long("catalogue") => setup.catalogue = args.value()?.into(),
            Long("page") => page = Some(args.value()?.into()),
            Value(name) => wanted.push(name.string()?),
            other => return Err(other.unexpected().into()),
        }
    }
    let names = rows::GROUPS.map(|(name, _)| name);
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        bail!("there are no rows called `{unknown}`; the rows are: {}", names.join(", "));
    }
    ensure!(page.is_none() || wanted.is_empty(), "only a run of every row can be written");

    setup.cores = Cores::allowed()?;
    let mut report = Report::new(&setup.cores);
    let mut failed = Vec::new();
    for (name, measure) in rows::GROUPS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            eprintln!("measuring {name}");
            process::pin(setup.cores.measured)?;
            // One broken row does not cost the others their figures.
            if let Err(error) = measure(&setup, &mut report) {
                eprintln!("error: {name}: {error:#}");
                failed.push(name);
            }
        }
    }
    print!("{report}");
    ensure!(failed.is_empty(), "could not measure: {}", failed.join(", "));
    if let Some(page) = page {
        report.write_into(&page).with_context(|| format!("cannot update {}", page.display()))?;
    }
    Ok(report.holds())
}
