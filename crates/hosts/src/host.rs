//! The hosts that are known. To add one, add an entry to the table here.

use std::fmt;

use crate::dialect::Placeholder::{Bare, Editor, Env, HostOnly, Shell};
use crate::dialect::{Dialect, FileShape, LaunchKeys, USUAL, USUAL_KEYS, UntypedUrl};
use crate::syntax::{Format, Node, SyntaxTree};

const STRICT_JSON: Format = Format::Json { comments: false, trailing_commas: false };

macro_rules! hosts {
    ($($host:ident { title: $title:literal, $($field:ident: $value:expr,)* })*) => {
        /// A program that starts MCP servers from a config file.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum HostApp {
            $(#[doc = $title] $host,)*
        }

        impl HostApp {
            /// In the order that their files are found.
            pub(crate) const ALL: &[Self] = &[$(Self::$host),*];

            pub(crate) fn dialect(self) -> &'static Dialect {
                match self {
                    $(Self::$host => &const { Dialect { title: $title, $($field: $value,)* ..USUAL } },)*
                }
            }
        }
    };
}

// Each entry is a `Dialect`, less what it shares with `USUAL`.
hosts! {
    ClaudeDesktop {
        title: "Claude Desktop",
        id: "claude-desktop",
        in_config: &["Claude/claude_desktop_config.json"],
        in_home: &[
            // Where Windows moves the files of a packaged app.
            #[cfg(windows)]
            "AppData/Local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude/claude_desktop_config.json",
        ],
        also_named: &["claude_desktop_config.json"],
        json: STRICT_JSON,
        reads_urls: false,
    }
    ClaudeCode {
        title: "Claude Code",
        id: "claude-code",
        in_home: &[".claude.json"],
        in_project: &[".mcp.json"],
        moved_by: Some(("CLAUDE_CONFIG_DIR", &[".claude.json"])),
        shape: ranked(3, |file| {
            let projects = file.root.get("projects").map(Node::members).unwrap_or_default();
            projects.iter().any(|project| project.node.has("mcpServers"))
        }),
        json: STRICT_JSON,
        more_lists: &[&["projects", "*", "mcpServers"]],
        placeholders: &[Shell],
        untyped_url: UntypedUrl::Invalid,
    }
    Cursor {
        title: "Cursor",
        id: "cursor",
        in_home: &[".cursor/mcp.json"],
        in_project: &[".cursor/mcp.json"],
        placeholders: &[Env("${env:"), Editor, HostOnly("${", "}")],
    }
    VsCode {
        title: "VS Code",
        id: "vscode",
        in_config: &[
            "Code/User/mcp.json",
            "Code/User/settings.json",
            "Code/User/profiles/*/mcp.json",
            "Code - Insiders/User/mcp.json",
            "Code - Insiders/User/settings.json",
            "Code - Insiders/User/profiles/*/mcp.json",
            "VSCodium/User/mcp.json",
            "VSCodium/User/profiles/*/mcp.json",
        ],
        in_home: &[
            ".vscode-server/data/User/mcp.json",
            ".vscode-server/data/Machine/settings.json",
            ".vscode-server-insiders/data/User/mcp.json",
            ".vscode-server-insiders/data/Machine/settings.json",
        ],
        in_project: &[".vscode/mcp.json"],
        also_named: &["Code/User/profiles/*/*"],
        shape: ranked(6, |file| {
            // OpenCode has `mcp.servers` too, with types of its own.
            let nested = file.root.get("mcp").and_then(|mcp| mcp.get("servers"));
            let mut types = nested.into_iter().flat_map(Node::members).map(|it| it.node.get("type"));
            let is_opencode = types.any(|it| matches!(it.and_then(Node::text), Some("local" | "remote")));
            file.root.has("servers") || nested.is_some() && !is_opencode
        }),
        list_key: "servers",
        more_lists: &[&["mcp", "servers"]],
        settings_key: Some("mcp"),
        placeholders: &[Env("${env:"), Editor, HostOnly("${", "}")],
        expands_tilde: true,
    }
    Windsurf {
        title: "Windsurf",
        id: "windsurf",
        in_config: &["devin/mcp_config.json"],
        in_home: &[".codeium/windsurf/mcp_config.json"],
        placeholders: &[Env("${env:"), HostOnly("${file:", "}")],
    }
    Zed {
        title: "Zed",
        id: "zed",
        in_config: &[if cfg!(windows) { "Zed/settings.json" } else { "zed/settings.json" }],
        in_project: &[".zed/settings.json"],
        shape: ranked(5, |file| file.root.has("context_servers")),
        list_key: "context_servers",
        nested: Some(("command", LaunchKeys { command: "path", ..USUAL_KEYS })),
    }
    Codex {
        title: "Codex CLI",
        id: "codex",
        in_home: &[".codex/config.toml", ".codex/*.config.toml"],
        in_project: &[".codex/config.toml"],
        moved_by: Some(("CODEX_HOME", &["config.toml", "*.config.toml"])),
        shape: ranked(0, |file| file.format == Format::Toml && file.root.has("mcp_servers")),
        list_key: "mcp_servers",
        headers_key: "http_headers",
        names_header_variables: true,
        merges_files: true,
        refused_on_a_process: &["auth", "http_headers_helper", "oauth", "oauth_resource"],
    }
    Gemini {
        title: "Gemini CLI",
        id: "gemini",
        in_home: &[".gemini/settings.json"],
        in_project: &[".gemini/settings.json"],
        moved_by: Some(("GEMINI_CLI_HOME", &[".gemini/settings.json"])),
        json: Format::Json { comments: true, trailing_commas: false },
        settings_key: Some("mcp"),
        placeholders: &[Shell, Bare],
    }
    Cline {
        title: "Cline",
        id: "cline",
        in_config: &[
            "Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
        ],
        in_home: &[".cline/data/settings/cline_mcp_settings.json", ".cline/mcp.json"],
        also_named: &["cline_mcp_settings.json"],
        json: STRICT_JSON,
        accepts_empty_file: true,
        nested: Some(("transport", USUAL_KEYS)),
        placeholders: &[Env("${env:"), HostOnly("${file:", "}")],
    }
    Continue {
        title: "Continue",
        id: "continue",
        in_home: &[".continue/config.yaml", ".continue/mcpServers/*"],
        in_project: &[".continue/mcpServers/*"],
        shape: ranked(2, |file| file.root.get("mcpServers").is_some_and(Node::is_list)),
        accepts_array: true,
        placeholders: &[HostOnly("${{", "}}")],
    }
    Goose {
        title: "Goose",
        id: "goose",
        in_config: &[if cfg!(windows) { "Block/goose/config/config.yaml" } else { "goose/config.yaml" }],
        shape: ranked(1, |file| file.format == Format::Yaml && file.root.has("extensions")),
        list_key: "extensions",
        list_key_is_common: true,
        keys: LaunchKeys { command: "cmd", env: "envs", ..USUAL_KEYS },
        untyped_url: UntypedUrl::Invalid,
        expands_only_remote: true,
    }
    OpenCode {
        title: "OpenCode",
        id: "opencode",
        in_config: &["opencode/opencode.json", "opencode/opencode.jsonc", "opencode/config.json"],
        in_home: &[".opencode/opencode.json", ".opencode/opencode.jsonc"],
        in_project: &[
            ".opencode/opencode.json",
            ".opencode/opencode.jsonc",
            "opencode.json",
            "opencode.jsonc",
        ],
        moved_by: Some(("OPENCODE_CONFIG_DIR", &["opencode.json", "opencode.jsonc"])),
        shape: ranked(7, |file| file.root.has("mcp")),
        list_key: "mcp",
        more_lists: &[&["mcp", "servers"]],
        beside_servers: &["servers", "timeout"],
        keys: LaunchKeys { args: None, env: "environment", ..USUAL_KEYS },
        stdio_type: "local",
        merges_files: true,
        placeholders: &[Env("{env:"), HostOnly("{file:", "}")],
        untyped_url: UntypedUrl::Invalid,
    }
    Copilot {
        title: "Copilot CLI",
        id: "copilot",
        in_home: &[".copilot/mcp-config.json"],
        moved_by: Some(("COPILOT_HOME", &["mcp-config.json"])),
        placeholders: &[Shell, Bare],
    }
    // Any other reader of the common `mcpServers` map.
    Other {
        title: "MCP host",
        id: "other",
        shape: ranked(4, |file| file.root.has("mcpServers")),
        nested: Some(("transport", USUAL_KEYS)),
        placeholders: &[Env("${env:"), Editor, Shell, HostOnly("${", "}")],
    }
}

/// Keys that give a server's address, under any host.
pub(crate) const URL_KEYS: [&str; 4] = ["url", "serverUrl", "httpUrl", "uri"];

/// Keys by which any host signs in or shapes the connection itself.
pub(crate) const SIGN_IN_KEYS: [&str; 11] = [
    "oauth",
    "auth",
    "authProviderType",
    "oauth_resource",
    "scopes",
    "headersHelper",
    "http_headers_helper",
    "bearer_token",
    "apiKey",
    "requestOptions",
    "socket",
];

const fn ranked(rank: u8, matches: fn(&SyntaxTree<'_>) -> bool) -> Option<FileShape> {
    Some(FileShape { rank, matches })
}

impl HostApp {
    /// A short stable name, such as `claude-code`.
    pub fn as_str(self) -> &'static str {
        self.dialect().id
    }
}

impl fmt::Display for HostApp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.dialect().title)
    }
}
