mod sign_in;

use std::io::{self, IsTerminal as _, Write as _};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::json;
use toolbound_config::duration;
use toolbound_wire::Inert;

use self::sign_in::{SignIn, sign_out};
use crate::executor::block_on;
use crate::exit::Exit;
use crate::options::Global;
use crate::terminal::{self, GOOD};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The server's name in the config
    name: String,
    /// A scope to ask for, beyond those that the server asks for. May be repeated
    #[arg(long)]
    scope: Vec<String>,
    /// Only print the page's URL
    #[arg(long)]
    no_browser: bool,
    /// How long to wait for the browser
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration::parse)]
    timeout: Duration,
    /// Forget the stored tokens instead
    #[arg(long, conflicts_with_all = ["scope", "no_browser", "timeout"])]
    logout: bool,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<Exit> {
    let (deployment, name) = (global.deployment()?, Inert(&args.name));
    let mut out = terminal::stdout();
    block_on(async {
        if args.logout {
            let had_tokens = sign_out(&deployment, &args.name).await?;
            match (global.json, had_tokens) {
                (true, _) => {
                    terminal::print_json(&json!({ "name": args.name, "signed_out": had_tokens }))?
                }
                (false, true) => writeln!(out, "{GOOD}Signed out{GOOD:#} of {name}")?,
                (false, false) => writeln!(out, "There was no sign-in to {name}")?,
            }
            return Ok(Exit::Yes);
        }
        let sign_in = SignIn::begin(&deployment, &args.name, args.scope).await?;
        if global.json {
            terminal::print_json(&json!({ "open": sign_in.url() }))?;
        } else {
            writeln!(out, "To sign in to {name}, open:\n\n{}\n", Inert(sign_in.url()))?;
        }
        if !args.no_browser {
            open_browser(sign_in.url());
        }
        sign_in.finish(args.timeout).await?;
        if global.json {
            terminal::print_json(&json!({ "name": args.name, "signed_in": true }))?;
        } else {
            writeln!(out, "{GOOD}Signed in{GOOD:#} to {name}. Running guards need no restart.")?;
        }
        Ok(Exit::Yes)
    })
}

/// The URL is http or https, and goes through no shell.
fn open_browser(url: &str) {
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let chosen = std::env::var_os("BROWSER").filter(|program| !program.is_empty());
    if let Some(program) = chosen.or_else(|| io::stdout().is_terminal().then(|| usual.into())) {
        let mut command = Command::new(program);
        command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let _the_url_is_on_the_screen = command.spawn();
    }
}
