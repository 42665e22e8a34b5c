mod notebook;

use std::ffi::OsString;
use std::io::{self, IsTerminal as _, Write as _};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use toolbound_config::duration;
use toolbound_runtime::{Deployment, Service, Stderr};
use toolbound_store::file;
use toolbound_wire::inert_json;

use self::notebook::{Learned, Notebook};
use super::run::guard_stdio;
use crate::executor::block_on;
use crate::options::{Global, calls};
use crate::terminal;
use crate::terminal::progress::{AboveProgress, with_progress};

/// Some hosts kill a server without warning, so the draft is saved as it grows.
const SAVE_EVERY: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(after_help = "The server is watched and NOT confined. Without --calls, this is a guard \
    on stdio: have a host start it in place of `run`, use the tools, and read --out.")]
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
    args.out = args.out.map(|out| toolbound_runtime::config::absolute(&out)).transpose()?;
    if let Some(out) = &args.out {
        let old = file::read_text(out, file::DEFAULT_MAX_BYTES).map(file::Text::into_string);
        let is_draft = |old: &str| [HEADING, JSON_START].iter().any(|it| old.starts_with(it));
        ensure!(
            old.map_or_else(|error| error.is_not_found(), |old| old.is_empty() || is_draft(&old)),
            "{} holds something other than a draft, and is left as it is",
            out.display()
        );
    }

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
            let service = Service::start(deployment, &args.name, Arc::new(Stderr))?;
            let service = service.on_trial(notebook.trial());
            block_on(async {
                tokio::select! {
                    ended = guard_stdio(&service, &args.name) => ended,
                    failed = keep_saving(&args, global, &notebook) => failed,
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
    // A server that never started has drafted nothing.
    if ran.is_ok() || !learned.tools.is_empty() {
        let text = args.draft(global, &learned)?;
        match (&args.out, &args.calls) {
            (Some(out), _) => file::replace(out, text)?,
            (None, Some(_)) => io::stdout().write_all(text.as_bytes())?,
            (None, None) => io::stderr().write_all(text.as_bytes())?,
        }
    }
    ran
}

async fn keep_saving(args: &Args, global: &Global, notebook: &Notebook) -> anyhow::Result<()> {
    let Some(out) = &args.out else { return std::future::pending().await };
    let mut saved = None;
    loop {
        tokio::time::sleep(SAVE_EVERY).await;
        let learned = notebook.learned();
        if saved.as_ref() != Some(&learned) {
            file::replace(out, args.draft(global, &learned)?)?;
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
