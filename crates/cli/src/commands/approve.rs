use std::io::Write as _;
use std::sync::Arc;
use std::time::SystemTime;

use toolbound_regate::Unsigned;
use toolbound_runtime::{Answers, Source, Stderr, inspect};
use toolbound_wire::Inert;

use crate::{Answer, Global, block_on, terminal};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The server [default: every one]
    name: Option<String>,
    /// Approve only these
    declarations: Vec<String>,
    /// Approve without asking
    #[arg(long, short)]
    yes: bool,
    /// Approve what the policy denies on an autonomous host for lack of a trusted signature
    #[arg(long)]
    allow_unsigned: bool,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<Answer> {
    let deployment = global.deployment()?;
    let every = || deployment.config().server_names().map(str::to_owned).collect();
    let mut is_settled = true;
    for name in args.name.map_or_else(every, |name| vec![name]) {
        let server = deployment.server(&name)?;
        let live = block_on(async { Ok(inspect(&deployment, &server, Arc::new(Stderr)).await?) })?;
        let saved = deployment.saved_offer(&server)?;
        let agenda =
            deployment.agenda(&server, Some(&live.offer), saved.as_ref(), SystemTime::now())?;
        let mut answers = Answers::default();
        answers.unsigned = if args.allow_unsigned { Unsigned::Allow } else { Unsigned::ByPolicy };
        answers.release = args.yes && args.declarations.is_empty();
        for item in agenda.items.iter().filter(|item| item.source != Source::Stale) {
            if args.declarations.is_empty()
                || args.declarations.iter().any(|named| named == item.entry.key())
            {
                writeln!(terminal::stdout(), "{}", Inert(item.entry.offered().compact()))?;
                if args.yes && item.obstacle(answers.unsigned).is_none() {
                    answers.approve.push(item);
                } else {
                    is_settled = false;
                }
            }
        }
        deployment.settle(&server, &agenda, &answers)?;
    }
    Ok(is_settled.into())
}
