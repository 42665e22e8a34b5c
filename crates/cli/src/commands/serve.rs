use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context as _;
use toolbound_config::{Endpoint, ServeOptions};
use toolbound_deployment::Stderr;
use toolbound_deployment::sandbox::holding_keys;
use toolbound_runtime::publishing::{self, Backend, Publication, Sources};
use toolbound_transport::{DEFAULT_MESSAGE_BYTES, Link};

use super::run::check_ending;
use super::sign::SigningArgs;
use crate::executor::{block_on, termination};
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
    fn options(&self, global: &Global) -> ServeOptions {
        ServeOptions {
            bundle: self.bundle.clone(),
            signing: self.signing.options(),
            state_file: self.state_file.clone(),
            state_dir: global.state_dir.clone(),
            attestations: self.attestation.clone(),
        }
    }
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<()> {
    let sources = Sources::new(args.options(global)).map_err(anyhow::Error::msg)?;
    let publication = Publication::open(sources, Arc::new(Stderr))?;
    let config = named_config(global)?;
    let network = args.upstream.network(config.as_ref())?;
    let mut endpoint = args.upstream.endpoint(&args.command)?;
    if let Endpoint::Command(launch) = &mut endpoint {
        launch.unset = holding_keys(args.signing.options().key.as_deref());
    }
    let backend = Backend::new(endpoint, &network)?;
    let listen = args.listen.resolve(config.as_ref())?;
    block_on(async {
        if let Some(mut listen) = listen {
            listen.network = network;
            let (gateway, stop) =
                (publishing::listen(&publication, &listen).await?, termination()?);
            announce(&gateway, &listen, global)?;
            return Ok(publishing::serve_all(&publication, &gateway, backend, stop).await?);
        }
        let host = Link::stdio(DEFAULT_MESSAGE_BYTES).context("cannot use stdio")?;
        check_ending(publishing::serve(&publication, host, &backend, termination()?).await?)
    })
}

/// A guard reads `serve`'s arguments with the config crate's parser, which must agree with this one.
#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use clap::{CommandFactory as _, Parser as _};
    use toolbound_config::{Front, Launch, serve_flags};
    use toolbound_deployment::config::ThisMachine;

    use crate::commands::{Cli, Command};

    #[test]
    fn the_config_knows_every_flag() {
        let cli = Cli::command();
        let mut flags = BTreeSet::new();
        for flag in cli.find_subcommand("serve").unwrap().get_arguments().chain(cli.get_arguments())
        {
            assert!(flag.get_short().is_none() && flag.get_env().is_none(), "{flag:?}");
            assert!(flag.get_long().is_some() || flag.is_last_set(), "{flag:?}");
            let names = flag.get_all_aliases().into_iter().flatten().chain(flag.get_long());
            flags.extend(names.map(|name| (name, flag.get_action().takes_values())));
        }
        assert_eq!(flags, serve_flags().collect(), "mend FLAGS in crates/config/src/serve.rs");
    }

    #[test]
    fn the_config_reads_each_flag_as_the_binary_does() {
        let mut accepted = 0;
        for origin in ["", "--bundle /b", "--key /k", "--key /k --server urn:example:s"] {
            for (name, takes_value) in serve_flags() {
                let value = match name {
                    "server" | "id" => " urn:example:other",
                    "lifetime" => " 2h",
                    "host" => " autonomous",
                    "listen" => " 8080",
                    _ if takes_value => " /x",
                    _ => "",
                };
                let line = format!("toolbound serve {origin} --{name}{value} -- program");
                let launch = Launch::new(line.split_whitespace().map(Into::into).collect());
                let ours = match Cli::try_parse_from(&launch.command) {
                    Ok(Cli { command: Some(Command::Serve(args)), global }) if name != "listen" => {
                        Some(args.options(&global))
                    }
                    _ => None,
                };
                let theirs = Front::of(&launch, &ThisMachine).and_then(|front| front.options.ok());
                assert_eq!(ours, theirs, "{line}");
                accepted += usize::from(ours.is_some());
            }
        }
        assert!(accepted > 20, "{accepted}");
    }
}
