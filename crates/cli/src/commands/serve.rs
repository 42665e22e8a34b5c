use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, bail};
use clap::Parser as _;
use toolbound_runtime::config::Launch;
use toolbound_runtime::publishing::{self, Backend, Front, Origin, Publication, Sources};
use toolbound_runtime::{Ending, Stderr};
use toolbound_transport::{DEFAULT_MESSAGE_BYTES, Link};

use super::sign::SigningArgs;
use super::{Cli, Command};
use crate::executor::{block_on, termination};
use crate::exit::Exit;
use crate::options::Global;
use crate::options::listen::{ListenArgs, announce};
use crate::options::upstream::{UpstreamArgs, named_config};

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("origin").args(["bundle", "key"]).required(true),
    group = clap::ArgGroup::new("endpoint").required(true),
    override_usage = "toolbound serve [OPTIONS] <--bundle <FILE>|--key <FILE>> \
        <--url <URL>|-- <COMMAND>...>",
)]
pub(crate) struct Args {
    /// Serve this bundle from `sign`, and withhold whatever no longer matches it
    #[arg(long, value_name = "FILE", conflicts_with_all = ["server", "publisher", "labels", "lifetime", "state_file"])]
    bundle: Option<PathBuf>,
    #[command(flatten)]
    signing: SigningArgs,
    /// With a key: where the last bundle is kept [default: in the state folder]
    #[arg(long, value_name = "FILE")]
    state_file: Option<PathBuf>,
    /// An attestation to hand out with the manifest. May be repeated
    #[arg(long, value_name = "FILE")]
    attestation: Vec<PathBuf>,
    #[command(flatten)]
    upstream: UpstreamArgs,
    /// The command that starts the server
    #[arg(last = true, group = "endpoint", value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    listen: ListenArgs,
}

impl Args {
    fn sources(&self, global: &Global) -> anyhow::Result<Sources> {
        let origin = match (&self.bundle, &self.state_file) {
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

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<Exit> {
    let publication = Publication::open(args.sources(global)?, Arc::new(Stderr))?;
    let config = named_config(global)?;
    let network = args.upstream.network(config.as_ref())?;
    let backend = Backend::new(args.upstream.endpoint(&args.command)?, &network)?;
    let listen = args.listen.resolve(config.as_ref())?;
    block_on(async {
        if let Some(mut listen) = listen {
            listen.network = network;
            let (gateway, stop) =
                (publishing::listen(&publication, &listen).await?, termination()?);
            announce(&gateway, &listen, global)?;
            publishing::serve_all(&publication, &gateway, backend, stop).await?;
            return Ok(Exit::Yes);
        }
        let host = Link::stdio(DEFAULT_MESSAGE_BYTES).context("cannot use stdio")?;
        match publishing::serve(&publication, host, &backend, termination()?).await? {
            Ending::ServerGone { status, cause, .. }
                if status.is_none_or(|status| !status.success()) =>
            {
                bail!("{cause}")
            }
            _ => Ok(Exit::Yes),
        }
    })
}

/// Takes a guarded server's command apart, if it is `toolbound serve … -- COMMAND` on stdio.
pub(crate) fn front(launch: &Launch) -> Option<Front> {
    let program = Path::new(launch.command.first()?);
    let is_this_program = program.file_name()? == "toolbound"
        || std::env::current_exe().is_ok_and(|own| own == program);
    let parsed = is_this_program.then(|| Cli::try_parse_from(&launch.command).ok())??;
    let Cli { command: Some(Command::Serve(mut args)), global } = parsed else { return None };

    let folder = launch.cwd.clone().or_else(|| std::env::current_dir().ok())?;
    let inputs = args.bundle.iter_mut().chain(args.signing.files()).chain(&mut args.attestation);
    let files = Vec::from_iter(inputs.map(|file| {
        *file = folder.join(&file);
        file.clone()
    }));
    args.state_file = args.state_file.map(|state| folder.join(state));
    let sources = args.sources(&global).map_err(|error| format!("{error:#}"));
    let mut launch = launch.clone();
    launch.command =
        Some(args.command).filter(|command| !command.is_empty() && !args.listen.is_set())?;
    Some(Front { launch, sources, files })
}
