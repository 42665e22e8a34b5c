//! Starts from a pointer, and gives the process that the host would start.

use std::path::{MAIN_SEPARATOR_STR, Path};

use crate::dialect::Placeholder;
use crate::syntax::Node;
use crate::{EntryState, Error, HostFile, Left, Reason, Secret, ServerProcess};

impl HostFile {
    /// Reads the entry that a [`Pointer`](crate::Pointer) names, with placeholders expanded.
    /// `variable` reads the caller's environment. A process that has been unwrapped since is read
    /// just the same. Without a working directory of its own, it has its project's.
    ///
    /// [`Error::Unexpandable`] names every placeholder that is unset or that only the host can
    /// fill, such as a prompt or a keyring entry.
    pub fn lookup(
        &self,
        bytes: &[u8],
        entry: &[String],
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<ServerProcess, Error> {
        let (launch, missing) = self.lookup_partly(bytes, entry, variable)?;
        if missing.is_empty() { Ok(launch) } else { Err(Error::Unexpandable(missing)) }
    }

    /// As [`lookup`](Self::lookup), but each placeholder that cannot be filled stays as it was
    /// written, and is listed. Do not start the process unless the list is empty.
    pub fn lookup_partly(
        &self,
        bytes: &[u8],
        entry: &[String],
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<(ServerProcess, Vec<String>), Error> {
        let document = self.parse(bytes)?;
        let sites = self.scan(&document)?;
        let site = sites.iter().find(|site| site.path == entry);
        let site = site.ok_or_else(|| Error::NoEntry(entry.join(".")))?;
        let process = match site.state() {
            EntryState::Stdio(process) => process,
            EntryState::Wrapped(wrapped) => wrapped.inner,
            EntryState::Remote(_) => return Err(Error::Unusable(Reason::NotWrapped)),
            EntryState::Left(reason) => return Err(Error::Unusable(reason)),
        };
        let project = site.project.map(Path::new).or(self.project());
        let mut expander =
            Expander { file: self, project, variable: &variable, missing: Vec::new() };
        let command = process.command.iter().map(|word| Secret(expander.path(&word.0))).collect();
        let env =
            process.env.into_iter().map(|(key, value)| (key, Secret(expander.expand(&value.0))));
        let mut env: Vec<_> = env.collect();
        let cwd = process.cwd.map(|cwd| expander.path(&cwd.to_string_lossy()));
        let cwd = cwd.map(|cwd| project.unwrap_or(Path::new("")).join(cwd));

        let mut missing = expander.missing;
        // Goose takes these from its keyring, unless the environment has them.
        for name in site.words("env_keys").map_err(Error::Unusable)? {
            match variable(&name) {
                Some(value) => env.push((name, Secret(value))),
                None => missing.push(format!("{name} in env_keys")),
            }
        }
        // Codex passes these on if they are set. For a header, one that is not stands as empty.
        let is_remote = process.command.is_empty();
        let passed = site.body.get("env_vars").map(Node::items).unwrap_or_default();
        for name in passed.iter().filter_map(|item| item.get("name").unwrap_or(item).text()) {
            if env.iter().all(|(key, _)| key != name) {
                let value = variable(name).or_else(|| is_remote.then(String::new));
                env.extend(value.map(|value| (name.to_owned(), Secret(value))));
            }
        }
        if site.body.get("envFile").is_some() {
            missing.push("envFile".to_owned());
        }
        missing.sort();
        missing.dedup();
        Ok((ServerProcess { command, env, cwd: cwd.or(project.map(Path::to_owned)) }, missing))
    }

    /// The remote entries that the guard could not reach once their URLs are expanded here.
    pub fn unreachable(
        &self,
        bytes: &[u8],
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Vec<Left>, Error> {
        let document = self.parse(bytes)?;
        let sites = self.scan(&document)?;
        let found = sites.iter().filter_map(|site| {
            let EntryState::Remote(url) = site.state() else { return None };
            let mut expander =
                Expander { file: self, project: None, variable: &variable, missing: Vec::new() };
            let reason = site.check_reachable(&expander.expand(url.expose())).err()?;
            Some(Left { entry: site.path.clone(), reason })
        });
        Ok(found.collect())
    }
}

struct Expander<'a> {
    file: &'a HostFile,
    project: Option<&'a Path>,
    variable: &'a dyn Fn(&str) -> Option<String>,
    missing: Vec<String>,
}

/// The placeholder's length, and its value if that can be had here.
type Expansion = (usize, Option<String>);

/// Bounds the search for a placeholder's end, which keeps expansion linear.
const MAX_PLACEHOLDER: usize = 4096;

impl Expander<'_> {
    /// A word that may be a path.
    fn path(&mut self, word: &str) -> String {
        let word = self.expand(word);
        let rest = word
            .strip_prefix('~')
            .filter(|rest| rest.is_empty() || rest.starts_with(std::path::is_separator));
        match rest.filter(|_| self.file.host.dialect().expands_tilde) {
            Some(rest) => format!("{}{rest}", self.file.home.display()),
            None => word,
        }
    }

    /// One pass: a value that looks like a placeholder stays as it is.
    fn expand(&mut self, mut rest: &str) -> String {
        let mut expanded = String::new();
        while let Some(first) = rest.chars().next() {
            let found = matches!(first, '$' | '{').then(|| self.placeholder(rest)).flatten();
            let (length, value) = found.unwrap_or((first.len_utf8(), Some(first.into())));
            let (text, after) = rest.split_at_checked(length).unwrap_or((rest, ""));
            expanded += value.as_deref().unwrap_or(text);
            self.missing.extend(value.is_none().then(|| text.to_owned()));
            rest = after;
        }
        expanded
    }

    /// The placeholder that `text` starts with, in this host's syntax.
    fn placeholder(&self, text: &str) -> Option<Expansion> {
        let text = text.get(..text.floor_char_boundary(MAX_PLACEHOLDER))?;
        let between = |open: &str, close: &str| {
            let (inner, _) = text.strip_prefix(open)?.split_once(close)?;
            Some((open.len() + inner.len() + close.len(), inner))
        };
        let shell = || {
            let (length, inner) = between("${", "}")?;
            let (name, default) =
                inner.split_once(":-").map_or((inner, None), |(n, d)| (n, Some(d)));
            let value = || (self.variable)(name).or(default.map(str::to_owned));
            (name_length(name) == name.len() && !name.is_empty()).then(|| (length, value()))
        };
        let bare = || {
            let rest = text.strip_prefix('$')?;
            let name = rest.get(..name_length(rest)).filter(|name| !name.is_empty())?;
            Some((1 + name.len(), (self.variable)(name)))
        };
        self.file.host.dialect().placeholders.iter().find_map(|placeholder| match *placeholder {
            Placeholder::Shell => shell(),
            Placeholder::Bare => bare(),
            Placeholder::Env(open) => {
                between(open, "}").map(|(n, name)| (n, (self.variable)(name)))
            }
            Placeholder::HostOnly(open, close) => between(open, close).map(|(n, _)| (n, None)),
            Placeholder::Editor => {
                let (length, name) = between("${", "}")?;
                Some((length, Some(self.editor_value(name)?)))
            }
        })
    }

    fn editor_value(&self, name: &str) -> Option<String> {
        let value = match name {
            "userHome" => self.file.home.to_str(),
            "workspaceFolder" | "workspaceRoot" => self.project?.to_str(),
            "workspaceFolderBasename" => self.project?.file_name()?.to_str(),
            "pathSeparator" | "/" => Some(MAIN_SEPARATOR_STR),
            _ => None,
        };
        value.map(str::to_owned)
    }
}

/// The length of the variable name that `text` starts with.
fn name_length(text: &str) -> usize {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return 0;
    }
    text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count()
}
