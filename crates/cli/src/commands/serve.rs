use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, bail};
use toolbound_runtime::config::Launch;
use toolbound_runtime::publishing::{self, Origin, Publication, Sources};
use toolbound_runtime::{Ending, Stderr};
use toolbound_transport::{DEFAULT_MAX_MESSAGE, Link};

use super::run::termination;
use super::sign::SigningArgs;
use crate::{Answer, Global, block_on};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("origin").args(["bundle", "key"]).required(true))]
pub(crate) struct Args {
    /// Serve this bundle from `sign`, and withhold whatever no longer matches it
    #[arg(long, value_name = "FILE", conflicts_with_all = ["server", "publisher", "labels", "lifetime", "state"])]
    bundle: Option<PathBuf>,
    #[command(flatten)]
    signing: SigningArgs,
    /// With a key: where the last bundle is kept [default: in the state folder]
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// An attestation to hand out with the manifest. May be repeated
    #[arg(long, value_name = "FILE")]
    attestation: Vec<PathBuf>,
    /// The command that starts the server
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Args {
    fn sources(&self, global: &Global) -> anyhow::Result<Sources> {
        let origin = match (&self.bundle, &self.state) {
            (Some(bundle), _) => Origin::Bundle(bundle.clone()),
            (None, Some(state)) => {
                Origin::Key { signing: self.signing.resolve()?, state: state.clone() }
            }
            (None, None) => Origin::key_with_state_in(
                self.signing.resolve()?,
                &global.options().state_folder()?,
            ),
        };
        let document = self.signing.document.clone();
        Ok(Sources { origin, document, attestations: self.attestation.clone() })
    }
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<Answer> {
    let publication = Publication::open(args.sources(global)?, Arc::new(Stderr))?;
    let launch = Launch::new(args.command);
    block_on(async {
        let host = Link::stdio(DEFAULT_MAX_MESSAGE).context("cannot use stdio")?;
        match publishing::serve(&publication, host, &launch, termination()?).await? {
            Ending::ServerGone { status, cause, .. }
                if status.is_none_or(|status| !status.success()) =>
            {
                bail!("{cause}")
            }
            _ => Ok(Answer::Yes),
        }
    })
}
