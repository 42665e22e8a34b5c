use std::path::Path;

use anyhow::ensure;
use serde_json::json;
use toolbound_config::{NewServer, shell_word};
use toolbound_declarations::ServerUri;
use toolbound_deployment::{Config, Toolbound};
use toolbound_wire::Inert;

use crate::options::Global;
use crate::terminal::{BOLD, GOOD};

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("endpoint").required(true),
    override_usage = "toolbound add [OPTIONS] <NAME> <--url <URL>|-- <COMMAND>...>",
)]
pub(crate) struct Args {
    /// Your name for the server
    name: String,
    /// A Streamable HTTP server's address, in place of a command
    #[arg(long, group = "endpoint")]
    url: Option<String>,
    /// The URI that the server's manifest and seals name, such as urn:example:fs
    #[arg(long, value_name = "URI")]
    id: Option<ServerUri>,
    /// The id is only for seals: the server signs nothing, and may start unconfined before approval
    #[arg(long, requires = "id")]
    expect_unsigned: bool,
    /// The command that starts the server
    #[arg(last = true, group = "endpoint", value_name = "COMMAND")]
    command: Vec<String>,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<()> {
    let mut server = NewServer::new(&args.name);
    if let Some(url) = &args.url {
        ensure!(
            url.starts_with("https://") || url.starts_with("http://"),
            "--url must start with https:// or http://"
        );
        if !url.contains("${") {
            url.parse::<ServerUri>()?;
        }
        server = server.set("url", url)?;
    } else {
        server = server.set("command", &args.command)?;
        // A host starts the guard from a folder of its own choosing.
        if names_a_relative_path(&args.command) {
            server = server.set("cwd", std::env::current_dir()?)?;
        }
    }
    if let Some(id) = &args.id {
        server = server.set("id", id.as_str())?;
    }
    if args.expect_unsigned {
        server = server.set("expect_unsigned", true)?;
    }
    let config =
        Config::edit(&global.options().config_path()?, |config| config.with_server(server))?;

    let (name, path) = (Inert(&args.name), Inert(config.path().display()));
    let target = Inert(format!("{}{}", shell_word(&args.name), config.config_flag()));
    let text = format!(
        "{GOOD}Added{GOOD:#} {name} to {path}\n\
         Review its tools:       {BOLD}{Toolbound} approve {target}{BOLD:#}\n\
         Then have a host start: {BOLD}{Toolbound} run {target}{BOLD:#}"
    );
    global.print(json!({ "added": args.name, "config": config.path().to_string_lossy() }), text)
}

/// A bare program name is looked up in `PATH`, so it does not count.
fn names_a_relative_path(command: &[String]) -> bool {
    command.iter().enumerate().any(|(position, word)| {
        let path = Path::new(word);
        (position > 0 || word.contains(std::path::is_separator))
            && path.is_relative()
            && path.exists()
    })
}
