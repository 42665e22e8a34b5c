use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, bail};
use toolbound_deployment::{Deployment, Stderr};
use toolbound_runtime::{Ending, Fleet, Service};
use toolbound_transport::Link;

use crate::executor::{block_on, termination};
use crate::options::Global;
use crate::options::listen::{ListenArgs, announce, announce_all};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The server's name in the config
    #[arg(required_unless_present = "all")]
    name: Option<String>,
    /// Serve every server of the config, each at /NAME/mcp
    #[arg(long, requires = "listen", conflicts_with_all = ["name", "command"])]
    all: bool,
    /// Hold every call to this delegation, and seal it with the delegation's key
    #[arg(long, value_name = "FILE", env = "TOOLBOUND_DELEGATION")]
    delegation: Option<PathBuf>,
    /// Start this command in place of the configured one
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    listen: ListenArgs,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<()> {
    let mut options = global.options();
    options.delegation = args.delegation;
    options.command = Some(args.command).filter(|command| !command.is_empty());
    let deployment = Deployment::open(options)?;
    let listen = args.listen.resolve(Some(deployment.config()))?;
    let Some(name) = &args.name else {
        let listen = listen.context("--all needs --listen")?;
        return block_on(async {
            let fleet = Fleet::listen(deployment, &listen, Arc::new(Stderr)).await?;
            let stop = termination()?;
            announce_all(&fleet, &listen, global)?;
            Ok(fleet.guard_all(stop).await?)
        });
    };
    let service = Service::start(deployment, name, Arc::new(Stderr))?;
    block_on(async {
        if let Some(listen) = &listen {
            let (gateway, stop) = (service.listen(listen).await?, termination()?);
            announce(&gateway, listen, global)?;
            return Ok(service.guard_all(&gateway, stop).await?);
        }
        guard_stdio(&service, name).await
    })
}

pub(super) async fn guard_stdio(service: &Service, name: &str) -> anyhow::Result<()> {
    let limit = service.server().policy().limits.message_bytes;
    let host = Link::stdio(limit).context("cannot use stdio")?;
    let ending = service.guard(host, termination()?).await?;
    check_ending(ending).with_context(|| format!("server `{name}`"))
}

/// A server that ends first is a fault, unless its process reports success.
pub(super) fn check_ending(ending: Ending) -> anyhow::Result<()> {
    match ending {
        Ending::ServerGone { status, cause, .. } if !status.is_some_and(|it| it.success()) => {
            bail!("{cause}")
        }
        _ => Ok(()),
    }
}
