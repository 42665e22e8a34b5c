//! The servers that hosts' own files list.

use std::path::PathBuf;

use toolbound_deployment::config::Config;
use toolbound_hosts::{EntryState, HostFile, ServerEntry};

use super::statement::{Bypass, Conformance};
use crate::host_files::{Opened, config_of, discover, is_same_file, variable};

impl Conformance {
    pub(super) fn inspect_hosts(&mut self, config: &Config, more: &[PathBuf]) {
        let mut files = discover(Some(config)).unwrap_or_else(|fault| vec![Err(fault)]);
        for path in more {
            if !files.iter().flatten().any(|known| is_same_file(known.file.path(), path)) {
                files.push(Opened::at(path));
            }
        }
        if files.is_empty() {
            let gap = "any host's config, since none was found; name it: `toolbound report FILE`";
            self.not_inspected.push(gap.to_owned());
        }
        for opened in files {
            match opened {
                Ok(opened) => {
                    self.inspected.push(opened.file.path().display().to_string());
                    for entry in &opened.entries {
                        self.inspect_entry(config, &opened.file, entry);
                    }
                }
                Err(fault) => self.not_inspected.push(fault.to_string()),
            }
        }
    }

    fn inspect_entry(&mut self, config: &Config, file: &HostFile, entry: &ServerEntry) {
        let (name, path) = (entry.name(), file.path().display());
        let EntryState::Wrapped(wrapped) = &entry.state else {
            let off = if entry.disabled { ", switched off" } else { "" };
            return self.add(Bypass::UnwrappedServer, name, &format!("in {path}{off}"));
        };
        let is_redirected =
            wrapped.config.is_none() && variable(wrapped, "TOOLBOUND_CONFIG").is_some();
        let is_ours = !is_redirected
            && config_of(file, wrapped).is_ok_and(|its| is_same_file(&its, config.path()))
            && config.has_server(&wrapped.server);
        if !is_ours {
            let gap = format!("`{name}` in {path}, whose guard may not be one of this config's");
            self.not_inspected.push(gap);
        }
    }
}
