//! `~`, `${config_dir}` and `${env:NAME}`. What they stand for is literal text, and is never expanded again.

use std::path::{Path, PathBuf};

use super::{Config, ConfigError};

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

pub(crate) fn home() -> Result<PathBuf, String> {
    let home = std::env::home_dir().filter(|home| home.is_absolute());
    home.ok_or_else(|| {
        "`~` cannot be expanded, since HOME is not set to an absolute path".to_owned()
    })
}

impl Config {
    pub(crate) fn expand(
        &self,
        place: &[&str],
        text: &str,
        usage: Usage,
    ) -> Result<String, ConfigError> {
        let variable =
            |name: &str| variable(name).or_else(|unset| self.in_entry(place, name, unset));
        expand(text, self.folder(), usage, variable).map_err(|problem| self.fault(place, problem))
    }

    /// A file that the config names. A relative name starts from the config's folder.
    pub(crate) fn expand_path(&self, place: &[&str], text: &str) -> Result<PathBuf, ConfigError> {
        Ok(self.folder().join(self.expand(place, text, Usage::Operand)?))
    }
}

fn expand(
    text: &str,
    config_dir: &Path,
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
    if let Some(after) =
        text.strip_prefix('~').filter(|after| after.is_empty() || after.starts_with('/'))
    {
        let home = home()?;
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
            None if name == "config_dir" => literal(&mut out, unicode(config_dir)?),
            None if usage == Usage::Command => {
                out.push_str("${");
                rest = after;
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

fn variable(name: &str) -> Result<String, String> {
    match std::env::var(name) {
        Ok(value) if !value.is_empty() => Ok(value),
        Err(std::env::VarError::NotUnicode(_)) => Err(format!("the variable {name} is not UTF-8")),
        _ => Err(format!("the variable {name} is unset or empty")),
    }
}

fn unicode(path: &Path) -> Result<&str, String> {
    path.to_str().ok_or_else(|| format!("{} is not UTF-8", path.display()))
}
