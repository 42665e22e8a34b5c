//! Where hosts keep their files. Only this module lists folders and follows links.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use crate::syntax::{Document, Format, Node};
use crate::{Error, Host, HostFile, Limits};

const UNDER_HOME: &[(Host, &str)] = &[
    (Host::ClaudeCode, ".claude.json"),
    (Host::Cursor, ".cursor/mcp.json"),
    (Host::Windsurf, ".codeium/windsurf/mcp_config.json"),
    (Host::Codex, ".codex/config.toml"),
    (Host::Gemini, ".gemini/settings.json"),
    (Host::Cline, ".cline/data/settings/cline_mcp_settings.json"),
    (Host::Cline, ".cline/mcp.json"),
    (Host::Continue, ".continue/config.yaml"),
];

/// Sought in `~/.config` too, which some of these hosts use on every system.
const UNDER_CONFIG: &[(Host, &str)] = &[
    (Host::ClaudeDesktop, "Claude/claude_desktop_config.json"),
    (Host::VsCode, "Code/User/mcp.json"),
    (Host::VsCode, "Code/User/settings.json"),
    (
        Host::Cline,
        "Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
    ),
    (Host::Windsurf, "devin/mcp_config.json"),
    (Host::Zed, "zed/settings.json"),
    (Host::Goose, "goose/config.yaml"),
    (Host::OpenCode, "opencode/opencode.json"),
    (Host::OpenCode, "opencode/opencode.jsonc"),
];

const UNDER_PROJECT: &[(Host, &str)] = &[
    (Host::ClaudeCode, ".mcp.json"),
    (Host::Cursor, ".cursor/mcp.json"),
    (Host::VsCode, ".vscode/mcp.json"),
    (Host::Zed, ".zed/settings.json"),
    (Host::Codex, ".codex/config.toml"),
    (Host::Gemini, ".gemini/settings.json"),
    (Host::OpenCode, "opencode.json"),
    (Host::OpenCode, "opencode.jsonc"),
];

const CONTINUE_BLOCKS: &str = ".continue/mcpServers";
const VS_CODE_PROFILES: &str = "Code/User/profiles";

/// The folders that hosts' files are found from.
#[derive(Clone, Debug)]
pub struct Places {
    pub(crate) home: PathBuf,
    config: PathBuf,
    working: PathBuf,
    limits: Limits,
}

impl Places {
    /// `config` is `$XDG_CONFIG_HOME` or `~/.config` on Linux, and
    /// `~/Library/Application Support` on macOS. All three should be absolute.
    pub fn new(
        home: impl Into<PathBuf>,
        config: impl Into<PathBuf>,
        working: impl Into<PathBuf>,
    ) -> Self {
        let limits = Limits::default();
        Self { home: home.into(), config: config.into(), working: working.into(), limits }
    }

    /// Sets the limits for every file found from here.
    #[must_use]
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// The host files that exist, the user's before the project's. Paths that lead to one file
    /// are listed once. No file is opened, so some may turn out to list no servers.
    pub fn discover(&self) -> Vec<HostFile> {
        let under = |root: &Path, table: &[(Host, &str)]| -> Vec<_> {
            table.iter().map(|&(host, tail)| (host, root.join(tail))).collect()
        };
        let blocks = |root: &Path| {
            let is_block = |path: &PathBuf| matches!(extension(path), "yaml" | "yml" | "json");
            let files = children(&root.join(CONTINUE_BLOCKS)).into_iter().filter(is_block);
            files.map(|path| (Host::Continue, path))
        };
        let profiles = children(&self.config.join(VS_CODE_PROFILES));
        let mut paths = under(&self.config, UNDER_CONFIG);
        paths.extend(profiles.iter().map(|profile| (Host::VsCode, profile.join("mcp.json"))));
        paths.extend(under(&self.home.join(".config"), UNDER_CONFIG));
        paths.extend(under(&self.home, UNDER_HOME));
        paths.extend(blocks(&self.home));
        paths.extend(under(&self.working, UNDER_PROJECT));
        paths.extend(blocks(&self.working));

        let mut seen = HashSet::new();
        let present = paths.into_iter().filter(|(_, path)| path.is_file());
        let files = present.map(|(host, path)| self.file(host, format_by_name(host, &path), path));
        files.filter(|file| seen.insert(file.target.clone())).collect()
    }

    /// Tells whose file this is from its name, or failing that from its content.
    /// A relative `path` is taken from the working directory.
    pub fn recognise(&self, path: &Path, bytes: &[u8]) -> Result<HostFile, Error> {
        let path: PathBuf = self.working.join(path).components().collect();
        if let Some(host) = host_by_name(&path) {
            return Ok(self.file(host, format_by_name(host, &path), path));
        }
        self.limits.check_size(bytes)?;
        let formats: &[Format] = match extension(&path) {
            "json" | "jsonc" => &[Format::JSONC],
            "toml" => &[Format::Toml],
            "yaml" | "yml" => &[Format::Yaml],
            // YAML would accept some broken JSON, so it gets no second try at it.
            _ if String::from_utf8_lossy(bytes)
                .trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
                .starts_with(['{', '/']) =>
            {
                &[Format::JSONC]
            }
            _ => &[Format::Toml, Format::Yaml],
        };
        let mut failure = None;
        for &format in formats {
            match Document::parse(bytes, format).and_then(|document| host_by_shape(&document)) {
                Ok(host) => return Ok(self.file(host, format, path)),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        Err(failure.unwrap_or(Error::Unrecognised))
    }

    fn file(&self, host: Host, format: Format, path: PathBuf) -> HostFile {
        let target = fs::canonicalize(&path).unwrap_or_else(|_| path.clone());
        let depth = match UNDER_PROJECT.iter().find(|(_, tail)| path.ends_with(tail)) {
            Some((_, tail)) => Some(Path::new(tail).components().count()),
            None => in_continue_blocks(&path).then_some(3),
        };
        let is_users = |root: &Path| {
            root == self.home
                || root == self.config.join("opencode")
                || root == self.home.join(".config/opencode")
        };
        let project = depth.and_then(|depth| path.ancestors().nth(depth));
        let project = project.filter(|root| !is_users(root)).map(Path::to_owned);
        let (home, limits) = (self.home.clone(), self.limits);
        HostFile { host, format, path, target, project, home, limits }
    }
}

fn children(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn extension(path: &Path) -> &str {
    path.extension().and_then(OsStr::to_str).unwrap_or_default()
}

fn in_continue_blocks(path: &Path) -> bool {
    path.parent().is_some_and(|folder| folder.ends_with(CONTINUE_BLOCKS))
}

fn format_by_name(host: Host, path: &Path) -> Format {
    match extension(path) {
        "toml" => Format::Toml,
        "yaml" | "yml" => Format::Yaml,
        _ => host.json(),
    }
}

fn host_by_name(path: &Path) -> Option<Host> {
    let anywhere = [
        (Host::ClaudeDesktop, "claude_desktop_config.json"),
        (Host::Cline, "cline_mcp_settings.json"),
    ];
    let mut known = UNDER_HOME.iter().chain(UNDER_CONFIG).chain(UNDER_PROJECT).chain(&anywhere);
    let in_profile = path.ancestors().nth(2).is_some_and(|up| up.ends_with(VS_CODE_PROFILES));
    (known.find(|(_, tail)| path.ends_with(tail)).map(|&(host, _)| host))
        .or(in_continue_blocks(path).then_some(Host::Continue))
        .or(in_profile.then_some(Host::VsCode))
}

fn host_by_shape(document: &Document<'_>) -> Result<Host, Error> {
    let root = &document.root;
    let has = |key| root.get(key).is_some();
    Ok(match document.format {
        _ if document.text.trim().is_empty() => return Err(Error::Empty),
        Format::Toml if has("mcp_servers") => Host::Codex,
        Format::Toml => return Err(Error::Unrecognised),
        Format::Yaml if has("extensions") => Host::Goose,
        _ if root.get("mcpServers").is_some_and(Node::is_list) => Host::Continue,
        _ if root.get("projects").is_some_and(|projects| {
            projects.members().iter().any(|project| project.node.get("mcpServers").is_some())
        }) =>
        {
            Host::ClaudeCode
        }
        _ if has("mcpServers") => Host::Other,
        _ if has("context_servers") => Host::Zed,
        _ if has("servers") || root.get("mcp").and_then(|mcp| mcp.get("servers")).is_some() => {
            Host::VsCode
        }
        _ if has("mcp") => Host::OpenCode,
        _ => return Err(Error::Unrecognised),
    })
}
