mod notebook;

use std::ffi::OsString;
use std::io::{self, IsTerminal as _, Write as _};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use toolbound_config::duration;
use toolbound_deployment::{Deployment, Server, Stderr};
use toolbound_runtime::Service;
use toolbound_sandbox_capabilities::{Access, Capabilities};
use toolbound_store::file;
use toolbound_wire::{Inert, inert_json};

use self::notebook::{Learned, Notebook};
use super::run::guard_stdio;
use crate::executor::block_on;
use crate::options::{Global, calls};
use crate::review::stores::stores_under;
use crate::terminal::page::listed;
use crate::terminal::progress::{AboveProgress, with_progress};
use crate::terminal::{self, prompt};

/// Some hosts kill a server without warning, so the draft is saved as it grows.
const SAVE_EVERY: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(
    after_help = "The server is watched, and held only to the baseline. Without --calls, this is a guard \
    on stdio: have a host start it in place of `run`, with --merge or --out, and use the tools."
)]
pub(crate) struct Args {
    /// The server's name in the config
    name: String,
    /// Make these calls, one a line: {"tool": "NAME", "arguments": {…}}
    #[arg(long, value_name = "FILE")]
    calls: Option<PathBuf>,
    /// How long each of those calls may take
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = duration::parse, requires = "calls")]
    timeout: Duration,
    /// Draft a block for each tool, for a publisher's labels file
    #[arg(long)]
    as_labels: bool,
    /// Add the draft to the server's block in the config, without asking
    #[arg(long, conflicts_with = "as_labels")]
    merge: bool,
    /// Pass this inherited variable on, and draft it. May be repeated
    #[arg(long, value_name = "NAME")]
    env: Vec<String>,
    /// Write the draft here [default: stdout with --calls, else stderr]
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Start this command in place of the configured one
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub(crate) fn run(mut args: Args, global: &Global) -> anyhow::Result<()> {
    let mut options = global.options();
    options.command = Some(args.command.clone()).filter(|command| !command.is_empty());
    let deployment = Deployment::open(options)?;
    let server = deployment.server(&args.name)?;
    let notebook = Notebook::new(&server, &args.env)?;
    args.out = args.out.map(|out| toolbound_deployment::config::absolute(&out)).transpose()?;
    if let Some(out) = &args.out {
        let old = file::read_text(out, file::DEFAULT_MAX_BYTES).map(file::Text::into_string);
        let is_draft = |old: &str| [HEADING, JSON_START].iter().any(|it| old.starts_with(it));
        ensure!(
            old.map_or_else(|error| error.is_not_found(), |old| old.is_empty() || is_draft(&old)),
            "{} holds something other than a draft, and is left as it is",
            out.display()
        );
    }

    // Appending a table to a config that has it already would stop every guard.
    let is_appended = is_stdout(deployment.config().path());
    args.merge |= is_appended && !args.as_labels;
    let save = |learned: &Learned| {
        if let Some(out) = &args.out {
            file::replace(out, args.draft(global, learned)?)?;
        }
        if args.merge { merge(&deployment, &server, learned) } else { Ok(()) }
    };
    let ran = match &args.calls {
        Some(path) => {
            let calls = calls::read(path, args.timeout)?;
            let playing =
                notebook.trial().play(&deployment, &server, &calls, Arc::new(AboveProgress));
            let played = block_on(async { Ok(with_progress("Making the calls", playing).await?) })?;
            for (tool, why) in played.iter().filter_map(|it| Some((&it.tool, it.failure.as_ref()?)))
            {
                terminal::warn(format_args!(
                    "`{tool}` failed, so the draft may lack what it needs: {why}"
                ));
            }
            Ok(())
        }
        None => {
            ensure!(
                !io::stdin().is_terminal(),
                "give --calls FILE, or have a host start this command in place of `run`"
            );
            let service = Service::start(deployment.clone(), &args.name, Arc::new(Stderr))?;
            let service = service.on_trial(notebook.trial());
            block_on(async {
                tokio::select! {
                    ended = guard_stdio(&service, &args.name) => ended,
                    failed = keep_saving(&notebook, save) => failed,
                }
            })
        }
    };

    let learned = notebook.learned();
    for attempt in &learned.ungrantable {
        terminal::warn(format_args!(
            "no block can let it {attempt}, and trying gets it quarantined"
        ));
    }
    let granted = server.policy().trust.ceiling.clone().unwrap_or_default();
    for (access, stores) in over_stores(&learned.block.beyond(&granted)) {
        terminal::warn(format_args!(
            "the draft lets it {access}, with the secrets of {}. No merge adds that: `approve` will ask",
            listed(stores)
        ));
    }
    // A server that never started has drafted nothing.
    if ran.is_err() && learned.tools.is_empty() {
        return ran;
    }
    save(&learned)?;
    let (text, config) = (args.draft(global, &learned)?, deployment.config().path());
    if args.out.is_none() && args.calls.is_some() && !is_appended {
        io::stdout().write_all(text.as_bytes())?;
    } else if args.out.is_none() {
        io::stderr().write_all(text.as_bytes())?;
    }
    let mut is_merged = args.merge;
    if !is_merged && !args.as_labels && !global.json && args.out.is_none() && prompt::can_ask() {
        terminal::gap()?;
        is_merged = prompt::confirm("Add this to the server's block in the config?")?;
        is_merged.then(|| merge(&deployment, &server, &learned)).transpose()?;
    } else if !is_merged && !args.as_labels && server.policy().trust.ceiling.is_some() {
        terminal::warn("it has a block already, and a second would break the config; use --merge");
    }
    if is_merged {
        writeln!(io::stderr(), "Merged into {}", Inert(config.display()))?;
    }
    ran
}

fn merge(deployment: &Deployment, server: &Server, learned: &Learned) -> anyhow::Result<()> {
    let too_wide = Vec::from_iter(over_stores(&learned.block).map(|(access, _)| access));
    let too_wide = Capabilities::covering(&too_wide);
    // What lies under such a folder was drafted as part of it, and goes with it.
    let (name, block) = (server.name(), &learned.block.beyond(&too_wide));
    let what = format!("learned {}", block.to_value());
    deployment.grant(server, &what, |config| config.with_block(name, block))?;
    Ok(())
}

/// The grants that take in stores. One new file in the home folder drafts all of that folder.
fn over_stores(block: &Capabilities) -> impl Iterator<Item = (Access, Vec<&'static str>)> {
    let reads = block.read_paths().map(|path| (Access::read(path), stores_under(path)));
    let writes = block.write_paths().map(|path| (Access::write(path), stores_under(path)));
    reads.chain(writes).filter(|(_, stores)| !stores.is_empty())
}

/// Whether the output goes to this file.
fn is_stdout(path: &Path) -> bool {
    let stdout =
        toolbound_os::duplicate(io::stdout()).and_then(|it| toolbound_os::identity_of(&it));
    let file = path.metadata().and_then(|file| toolbound_os::identity(path, &file));
    stdout.is_ok_and(|out| file.is_ok_and(|file| file.inode == out.inode))
}

async fn keep_saving(
    notebook: &Notebook,
    save: impl Fn(&Learned) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut saved = None;
    loop {
        tokio::time::sleep(SAVE_EVERY).await;
        let learned = notebook.learned();
        if saved.as_ref() != Some(&learned) {
            save(&learned)?;
            saved = Some(learned);
        }
    }
}

const HEADING: &str =
    "# Drafted by `toolbound learn`. Review it: it covers this one run, good or bad.\n";
const JSON_START: &str = r#"{"block":"#;

impl Args {
    fn draft(&self, global: &Global, learned: &Learned) -> anyhow::Result<String> {
        Ok(match (global.json, self.as_labels) {
            (true, _) => inert_json(&serde_json::to_string(learned)?) + "\n",
            (false, true) => HEADING.to_owned() + &learned.for_labels(),
            (false, false) => HEADING.to_owned() + &learned.for_config(&self.name),
        })
    }
}
