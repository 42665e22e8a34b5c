//! What `wrap` and `unwrap` share: choosing files and entries, consent, and the outcome.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use serde_json::{Value, json};
use toolbound_deployment::{Config, Error};
use toolbound_hosts::{EntryState, Left, ServerEntry};
use toolbound_wire::Inert;

use super::{Opened, discover};
use crate::exit::Exit;
use crate::options::Global;
use crate::terminal::{self, BOLD, DIM, prompt};

#[derive(clap::Args)]
pub(crate) struct Selection {
    /// A host's config file [default: every one that can be found]
    #[arg(value_hint = clap::ValueHint::FilePath)]
    pub(crate) file: Option<PathBuf>,
    /// Make the edit without asking. No server is started
    #[arg(long, short)]
    pub(crate) yes: bool,
    /// Change only the entry of this name. May be repeated
    #[arg(long, value_name = "NAME")]
    only: Vec<String>,
    /// Leave the entry of this name as it is. May be repeated
    #[arg(long, value_name = "NAME")]
    skip: Vec<String>,
}

/// Files that had to be left alone. The others are still dealt with.
#[derive(Default)]
pub(crate) struct Faults(Vec<Error>);

impl Faults {
    pub(crate) fn note<T>(&mut self, outcome: Result<T, Error>) -> Option<T> {
        outcome.map_err(|fault| self.0.push(fault)).ok()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn messages(&self) -> Vec<String> {
        self.0.iter().map(Error::to_string).collect()
    }

    /// Any fault makes the exit status 2.
    pub(crate) fn or(self, answer: Exit) -> anyhow::Result<Exit> {
        match self.messages().as_slice() {
            [] => Ok(answer),
            [one] => bail!("{one}\nThat file is left as it was."),
            many => bail!("{}\nThose files are left as they were.", many.join("\n")),
        }
    }
}

impl Selection {
    pub(crate) fn open(
        &self,
        config: Option<&Config>,
        faults: &mut Faults,
    ) -> anyhow::Result<Vec<Opened>> {
        let files: Vec<_> = match &self.file {
            Some(path) => faults.note(Opened::at(path)).into_iter().collect(),
            None => discover(config)?.into_iter().filter_map(|f| faults.note(f)).collect(),
        };
        for name in self.only.iter().chain(&self.skip) {
            let exists =
                files.iter().flat_map(|file| &file.entries).any(|entry| is_named(entry, name));
            ensure!(exists || !faults.is_empty() && files.is_empty(), "no entry is named `{name}`");
        }
        Ok(files)
    }

    pub(crate) fn takes(&self, entry: &ServerEntry) -> bool {
        let is_in = |names: &[String]| names.iter().any(|name| is_named(entry, name));
        (self.only.is_empty() || is_in(&self.only)) && !is_in(&self.skip)
    }

    /// Whether the user asked for this very entry.
    pub(crate) fn names(&self, entry: &ServerEntry) -> bool {
        self.only.iter().any(|name| is_named(entry, name))
    }

    pub(crate) fn can_ask(&self, global: &Global) -> bool {
        !self.yes && !global.json && prompt::can_ask()
    }

    /// Where nobody can be asked, the answer without `--yes` is no.
    pub(crate) fn consent(&self, global: &Global, question: &str) -> anyhow::Result<bool> {
        let can_ask = self.can_ask(global);
        let consents = self.yes || (can_ask && prompt::confirm(question)?);
        if !consents && !global.json {
            let hint = if can_ask { "" } else { " Add --yes to make this change." };
            writeln!(terminal::stdout(), "Nothing was changed.{hint}")?;
        }
        Ok(consents)
    }
}

/// By its name in the host, or in the config.
fn is_named(entry: &ServerEntry, name: &str) -> bool {
    entry.name() == name
        || matches!(&entry.state, EntryState::Wrapped(guard) if guard.server == name)
}

/// A path as people write it.
pub(crate) fn short(path: &Path) -> Inert<String> {
    let inside = std::env::home_dir().and_then(|home| path.strip_prefix(home).ok());
    Inert(inside.map_or(path.to_owned(), |rest| Path::new("~").join(rest)).display().to_string())
}

/// An entry's name, with its project where one file holds several.
pub(crate) fn label(entry: &[String]) -> Inert<String> {
    Inert(match entry {
        [_, project, _, name] => format!("{name} (in {project})"),
        _ => entry.last().cloned().unwrap_or_default(),
    })
}

pub(crate) fn heading(out: &mut impl Write, opened: &Opened) -> io::Result<()> {
    let file = &opened.file;
    writeln!(out, "{BOLD}{}{BOLD:#}  {DIM}{}{DIM:#}", file.host(), short(file.path()))
}

/// The members that both commands give a file in their JSON.
pub(crate) fn file_json(opened: &Opened, left: &[Left], written: bool) -> Value {
    let left = left.iter().map(|Left { entry, reason, .. }| {
        json!({ "entry": entry, "reason": reason.code(), "detail": reason.to_string() })
    });
    json!({
        "file": opened.file.path().to_string_lossy(),
        "host": opened.file.host().as_str(),
        "left": left.collect::<Vec<_>>(),
        "written": written,
    })
}
