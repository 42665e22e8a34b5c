//! The entries in hosts' files that run no guard, for the status screen.

use serde_json::{Value, json};
use toolbound_deployment::config::shell_word;
use toolbound_deployment::{Config, Toolbound};
use toolbound_hosts::{EntryState, Reason, ServerEntry};

use super::selection::{label, short};
use super::{Opened, discover};
use crate::terminal::page::Page;
use crate::terminal::{self, BOLD, CAUTION, DIM};

/// The files that have such entries, with no others.
pub(crate) struct Unguarded {
    files: Vec<Opened>,
    wrap_command: String,
}

impl Unguarded {
    /// A file that cannot be read costs a warning.
    pub(crate) fn find(config: Option<&Config>) -> Self {
        let found = discover(config).unwrap_or_default().into_iter();
        let warn = |fault| terminal::warn(format_args!("cannot tell what is unguarded in {fault}"));
        let mut files = Vec::from_iter(found.filter_map(|opened| opened.map_err(warn).ok()));
        files.iter_mut().for_each(|file| file.entries.retain(|entry| !entry.is_guarded()));
        files.retain(|file| !file.entries.is_empty());
        let flag = config.map(|config| config.config_flag()).unwrap_or_default();
        Self { files, wrap_command: format!("{Toolbound} wrap{flag}") }
    }

    pub(crate) fn to_json(&self) -> Value {
        let entries = self.files.iter().flat_map(|Opened { file, entries, .. }| {
            entries.iter().map(move |entry| {
                json!({
                    "name": entry.name(),
                    "file": file.path().to_string_lossy(),
                    "host": file.host().as_str(),
                    "entry": entry.path,
                    "disabled": entry.disabled,
                    "reason": obstacle(entry).map(|reason| reason.code()),
                })
            })
        });
        entries.collect()
    }

    pub(crate) fn page(&self) -> Page {
        let mut page = Page::new();
        for Opened { file, entries, .. } in &self.files {
            page.gap();
            page.line(BOLD, format_args!("{}  {}", file.host(), short(file.path()).0));
            for entry in entries {
                let (style, off) = if entry.disabled { (DIM, " (off)") } else { (CAUTION, "") };
                let why = obstacle(entry).map(|why| format!(": {why}")).unwrap_or_default();
                page.field("unguarded", style, format_args!("{}{off}{why}", label(&entry.path).0));
            }
            if entries.iter().any(|entry| obstacle(entry).is_none()) {
                let path = shell_word(&file.path().to_string_lossy());
                page.command("next", format_args!("{} {path}", self.wrap_command));
            }
        }
        page
    }
}

/// Why `wrap` would leave it.
fn obstacle(entry: &ServerEntry) -> Option<Reason> {
    if let EntryState::Left(reason) = entry.state { Some(reason) } else { None }
}
