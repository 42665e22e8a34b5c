//! `~`, `${config_dir}` and `${env:NAME}`. What they stand for is literal text, and is never expanded again.

use std::path::{Path, PathBuf};

use crate::endpoint::{HostEntry, Launch};
use crate::environment::EntryLookup;
use crate::error::ConfigError;
use crate::file::ConfigFile;

/// Where some text is used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Usage {
    /// In a command, where `${…}` of another shape may be meant for a shell.
    Command,
    /// In a policy, where `${…}` of another shape is a mistake.
    Operand,
    /// In a glob, whose metacharacters an expansion must not supply.
    Glob,
}

impl ConfigFile {
    pub(crate) fn expand(
        &self,
        place: &[&str],
        text: &str,
        usage: Usage,
    ) -> Result<String, ConfigError> {
        let variable =
            |name: &str| self.variable(name).or_else(|unset| self.in_entry(place, name, unset));
        expand(text, self, usage, variable).map_err(|problem| self.fault(place, problem))
    }

    /// As [`expand`](Self::expand), without the cost of finding a fault's line.
    pub(crate) fn expand_unplaced(&self, text: &str, usage: Usage) -> Result<String, String> {
        expand(text, self, usage, |name| self.variable(name))
    }

    /// A file that the config names. A relative name starts from the config's folder.
    pub(crate) fn expand_path(&self, place: &[&str], text: &str) -> Result<PathBuf, ConfigError> {
        Ok(self.folder().join(self.expand(place, text, Usage::Operand)?))
    }

    /// The URL of Redis or Valkey, if shared state is there.
    pub fn store_url(&self) -> Result<Option<String>, ConfigError> {
        let url = self.written.store.as_ref();
        url.map(|url| self.expand(&["store"], url, Usage::Operand)).transpose()
    }

    /// The host's entry that a server was wrapped from, if it was.
    pub fn host_entry(&self, name: &str) -> Result<Option<HostEntry>, ConfigError> {
        let written = self.written.servers.get(name).and_then(|server| server.wrapped.as_ref());
        let Some(written) = written else { return Ok(None) };
        let file = self.expand_path(&["servers", name, "wrapped", "file"], &written.file)?;
        Ok(Some(HostEntry { file, entry: written.entry.clone() }))
    }

    /// The whole process of a server's host's entry, or why that cannot be told from here.
    pub(crate) fn host_process(&self, name: &str) -> Result<Option<Launch>, String> {
        let entry = self.host_entry(name).map_err(|fault| fault.to_string())?;
        match entry.map(|entry| self.environment.look_up(&entry)) {
            None => Ok(None),
            Some(EntryLookup::Found(launch)) => Ok(Some(launch)),
            Some(
                EntryLookup::Partial { cause, .. }
                | EntryLookup::Missing(cause)
                | EntryLookup::Unreadable(cause),
            ) => Err(cause),
        }
    }

    fn variable(&self, name: &str) -> Result<String, String> {
        let value = self.environment.variable(name).filter(|value| !value.is_empty());
        let value = value.ok_or_else(|| format!("the variable {name} is unset or empty"))?;
        value.into_string().map_err(|_| format!("the variable {name} is not UTF-8"))
    }

    /// Outside its host, a wrapped remote server's variables are read from its entry.
    fn in_entry(&self, place: &[&str], variable: &str, unset: String) -> Result<String, String> {
        let ["servers", name, "url" | "headers", ..] = place else { return Err(unset) };
        let found = self.host_process(name).map_err(|why| format!("{unset}; {why}"))?;
        let value = found.and_then(|mut found| found.env.remove(variable));
        value.filter(|value| !value.is_empty()).ok_or(unset)
    }
}

fn expand(
    text: &str,
    config: &ConfigFile,
    usage: Usage,
    variable: impl Fn(&str) -> Result<String, String>,
) -> Result<String, String> {
    let mut out = String::new();
    let literal = |out: &mut String, value: &str| {
        for c in value.chars() {
            if usage == Usage::Glob && matches!(c, '*' | '?' | '[' | ']' | '\\') {
                out.push('\\');
            }
            out.push(c);
        }
    };
    let mut rest = text;
    if let Some(after) = text
        .strip_prefix('~')
        .filter(|after| after.is_empty() || after.starts_with(std::path::is_separator))
    {
        let home = config.environment.home();
        let home =
            home.ok_or("`~` cannot be expanded, since HOME is not set to an absolute path")?;
        let home = unicode(&home)?;
        literal(&mut out, if after.is_empty() { home } else { home.trim_end_matches('/') });
        rest = after;
    }
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            out.extend([before, "${"]);
            rest = after;
            continue;
        }
        out.push_str(before);
        let (name, tail) = after.split_once('}').unwrap_or_default();
        rest = tail;
        match name.strip_prefix("env:") {
            Some(name) => literal(&mut out, &variable(name)?),
            None if name == "config_dir" => literal(&mut out, unicode(config.folder())?),
            None if usage == Usage::Command => {
                out.push_str("${");
                rest = after;
            }
            None if name.starts_with("claim:") => {
                return Err(
                    "`${claim:NAME}` can stand only in an operand of a rule under [callers]"
                        .to_owned(),
                );
            }
            None => return Err(
                "`${` must start `${config_dir}` or `${env:NAME}`; write `$${` for the text itself"
                    .to_owned(),
            ),
        }
    }
    out.push_str(rest);
    Ok(out)
}

fn unicode(path: &Path) -> Result<&str, String> {
    path.to_str().ok_or_else(|| format!("{} is not UTF-8", path.display()))
}
