//! The servers that hosts' own files list.

use std::path::{Path, PathBuf};

use toolbound_hosts::{Entry, Places, State};
use toolbound_store::file::{self, DEFAULT_MAX_BYTES};

use super::{Report, Route};
use crate::Error;
use crate::config::{Config, absolute};

impl Report {
    pub(super) fn inspect_hosts(&mut self, config: &Config, places: &Places, more: &[PathBuf]) {
        let discovered = places.discover();
        let mut paths = Vec::from_iter(discovered.iter().map(|file| (file.path(), Some(file))));
        for path in more {
            if !paths.iter().any(|(known, _)| is_same_file(known, path)) {
                paths.push((path, None));
            }
        }
        if paths.is_empty() {
            let gap = "any host's config, since none was found; name it: `toolbound report FILE`";
            self.not_inspected.push(gap.to_owned());
        }
        for (path, known) in paths {
            let entries =
                file::read_bytes(path, DEFAULT_MAX_BYTES).map_err(Error::from).and_then(|bytes| {
                    let entries = match known {
                        Some(file) => file.inspect(&bytes),
                        None => {
                            places.recognise(path, &bytes).and_then(|file| file.inspect(&bytes))
                        }
                    };
                    entries.map_err(|problem| Error::file(path, problem))
                });
            match entries {
                Ok(entries) => {
                    self.inspected.push(path.display().to_string());
                    entries.iter().for_each(|entry| self.inspect_entry(config, path, entry));
                }
                Err(fault) => self.not_inspected.push(fault.to_string()),
            }
        }
    }

    fn inspect_entry(&mut self, config: &Config, file: &Path, entry: &Entry) {
        let (name, file) = (entry.name(), file.display());
        let State::Wrapped(wrapped) = &entry.state else {
            let off = if entry.disabled { ", switched off" } else { "" };
            return self.add(Route::UnwrappedServer, name, format!("in {file}{off}"));
        };
        let variable = wrapped.inner.env.iter().find(|(name, _)| name == "TOOLBOUND_CONFIG");
        let its_config = match wrapped.config.as_deref().or(variable.map(|(_, path)| path.expose()))
        {
            Some(path) => absolute(Path::new(path)),
            None => Config::default_path(),
        };
        let is_ours = its_config.is_ok_and(|path| is_same_file(&path, config.path()))
            && config.server_names().any(|known| known == wrapped.server);
        if !is_ours {
            let gap = format!("`{name}` in {file}, whose guard is not one of this config's");
            self.not_inspected.push(gap);
        }
    }
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    matches!((a.canonicalize(), b.canonicalize()), (Ok(a), Ok(b)) if a == b)
}
