//! What differs from one host's file to another's.

use std::fmt;

use crate::syntax::{Format, Node};

/// A program that starts MCP servers from a config file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Host {
    /// Claude Desktop.
    ClaudeDesktop,
    /// Claude Code.
    ClaudeCode,
    /// Cursor.
    Cursor,
    /// Visual Studio Code.
    VsCode,
    /// Windsurf, later Devin Desktop.
    Windsurf,
    /// Zed.
    Zed,
    /// Codex CLI.
    Codex,
    /// Gemini CLI.
    Gemini,
    /// Cline.
    Cline,
    /// Continue.
    Continue,
    /// Goose.
    Goose,
    /// OpenCode.
    OpenCode,
    /// Any other reader of the common `mcpServers` map.
    Other,
}

/// The keys of a stdio entry. Without `args`, `command` is a list that holds the arguments too.
#[derive(Clone, Copy)]
pub(crate) struct Keys {
    pub(crate) command: &'static str,
    pub(crate) args: Option<&'static str>,
    pub(crate) env: &'static str,
}

const USUAL: Keys = Keys { command: "command", args: Some("args"), env: "env" };

impl Host {
    /// A short stable name, such as `claude-code`.
    pub fn as_str(self) -> &'static str {
        self.names().0
    }

    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::ClaudeDesktop => ("claude-desktop", "Claude Desktop"),
            Self::ClaudeCode => ("claude-code", "Claude Code"),
            Self::Cursor => ("cursor", "Cursor"),
            Self::VsCode => ("vscode", "VS Code"),
            Self::Windsurf => ("windsurf", "Windsurf"),
            Self::Zed => ("zed", "Zed"),
            Self::Codex => ("codex", "Codex CLI"),
            Self::Gemini => ("gemini", "Gemini CLI"),
            Self::Cline => ("cline", "Cline"),
            Self::Continue => ("continue", "Continue"),
            Self::Goose => ("goose", "Goose"),
            Self::OpenCode => ("opencode", "OpenCode"),
            Self::Other => ("other", "MCP host"),
        }
    }

    /// How strictly the host reads JSON. Where that is not known, comments are let through.
    pub(crate) fn json(self) -> Format {
        match self {
            Self::ClaudeDesktop | Self::ClaudeCode | Self::Cline => {
                Format::Json { comments: false, trailing_commas: false }
            }
            Self::Gemini => Format::Json { comments: true, trailing_commas: false },
            _ => Format::JSONC,
        }
    }

    pub(crate) fn list_key(self) -> &'static str {
        match self {
            Self::VsCode => "servers",
            Self::Zed => "context_servers",
            Self::Codex => "mcp_servers",
            Self::Goose => "extensions",
            Self::OpenCode => "mcp",
            _ => "mcpServers",
        }
    }

    pub(crate) fn headers_key(self) -> &'static str {
        if self == Self::Codex { "http_headers" } else { "headers" }
    }

    pub(crate) fn stdio_type(self) -> &'static str {
        if self == Self::OpenCode { "local" } else { "stdio" }
    }

    /// The key under which `entry` nests its launch fields, if it does, and their names.
    pub(crate) fn shape(self, entry: &Node) -> (Option<&'static str>, Keys) {
        let nests = |key| entry.get(key).is_some_and(Node::is_map);
        match self {
            Self::Goose => (None, Keys { command: "cmd", env: "envs", ..USUAL }),
            Self::OpenCode => (None, Keys { args: None, env: "environment", ..USUAL }),
            Self::Zed if nests("command") => (Some("command"), Keys { command: "path", ..USUAL }),
            Self::Cline | Self::Other if nests("transport") => (Some("transport"), USUAL),
            _ => (None, USUAL),
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.names().1)
    }
}
