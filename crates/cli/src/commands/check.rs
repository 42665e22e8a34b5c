use std::io::Write as _;
use std::sync::Arc;
use std::time::SystemTime;

use toolbound_runtime::{Stderr, inspect};
use toolbound_wire::Inert;

use crate::{Answer, Global, block_on, terminal};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The server [default: every one]
    name: Option<String>,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<Answer> {
    let deployment = global.deployment()?;
    let every = || deployment.config().server_names().map(str::to_owned).collect();
    let mut is_clean = true;
    for name in args.name.map_or_else(every, |name| vec![name]) {
        let server = deployment.server(&name)?;
        let live = block_on(async { Ok(inspect(&deployment, &server, Arc::new(Stderr)).await?) })?;
        let review = server.review(&live.offer, SystemTime::now())?;
        for (entry, why) in review.withheld() {
            writeln!(terminal::stdout(), "{}: {why} ({})", Inert(entry.key()), why.code())?;
        }
        is_clean &= review.is_clean() && live.unreadable == 0;
    }
    Ok(is_clean.into())
}
