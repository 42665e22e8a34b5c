use std::io::{self, Write as _};

use serde_json::json;

use crate::options::Global;
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "To install:
  toolbound completions bash > ~/.local/share/bash-completion/completions/toolbound
  toolbound completions zsh > ~/.zfunc/_toolbound    # a folder in $fpath
  toolbound completions fish > ~/.config/fish/completions/toolbound.fish")]
pub(crate) struct Args {
    /// The shell to write for
    shell: clap_complete::Shell,
}

pub(crate) fn run(args: Args, global: &Global, whole: clap::Command) -> anyhow::Result<()> {
    // The generators would offer hidden commands too.
    let mut shown = clap::Command::new("toolbound")
        .version(env!("CARGO_PKG_VERSION"))
        .args(whole.get_arguments())
        .subcommands(whole.get_subcommands().filter(|command| !command.is_hide_set()));
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut shown, "toolbound", &mut script);
    if global.json {
        let script = String::from_utf8_lossy(&script);
        return terminal::print_json(&json!({ "shell": args.shell.to_string(), "script": script }));
    }
    Ok(io::stdout().write_all(&script)?)
}
