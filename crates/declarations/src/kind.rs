use std::fmt;

use serde::{Deserialize, Serialize};

/// What sort of thing a server declares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// An item of `tools/list`.
    Tool,
    /// An item of `prompts/list`.
    Prompt,
    /// An item of `resources/list`.
    Resource,
    /// An item of `resources/templates/list`.
    ResourceTemplate,
    /// The `instructions` of `initialize` or `server/discover`.
    Instructions,
}

impl Kind {
    /// Every kind, in order.
    pub const ALL: [Self; 5] =
        [Self::Tool, Self::Prompt, Self::Resource, Self::ResourceTemplate, Self::Instructions];

    /// The kinds that have a list method.
    pub const LISTS: [Self; 4] = [Self::Tool, Self::Prompt, Self::Resource, Self::ResourceTemplate];

    /// Its stable name, as it is serialised: `tool`, `resource-template` and so on.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Tool => "tool",
            Self::Prompt => "prompt",
            Self::Resource => "resource",
            Self::ResourceTemplate => "resource-template",
            Self::Instructions => "instructions",
        }
    }

    /// The member that holds it in a result, a manifest or a bundle.
    pub fn member(self) -> &'static str {
        match self {
            Self::Tool => "tools",
            Self::Prompt => "prompts",
            Self::Resource => "resources",
            Self::ResourceTemplate => "resourceTemplates",
            Self::Instructions => "instructions",
        }
    }

    /// The method that lists it.
    pub fn list_method(self) -> Option<&'static str> {
        match self {
            Self::Tool => Some("tools/list"),
            Self::Prompt => Some("prompts/list"),
            Self::Resource => Some("resources/list"),
            Self::ResourceTemplate => Some("resources/templates/list"),
            Self::Instructions => None,
        }
    }

    /// The kind that `method` lists.
    pub fn from_list_method(method: &str) -> Option<Self> {
        Self::LISTS.into_iter().find(|kind| kind.list_method() == Some(method))
    }

    /// The server capability that offers it. Resources and templates share one.
    pub fn capability(self) -> Option<&'static str> {
        match self {
            Self::Tool => Some("tools"),
            Self::Prompt => Some("prompts"),
            Self::Resource | Self::ResourceTemplate => Some("resources"),
            Self::Instructions => None,
        }
    }

    /// The notification that announces a change. Resources and templates share one.
    pub fn changed_method(self) -> Option<&'static str> {
        match self {
            Self::Tool => Some("notifications/tools/list_changed"),
            Self::Prompt => Some("notifications/prompts/list_changed"),
            Self::Resource | Self::ResourceTemplate => Some("notifications/resources/list_changed"),
            Self::Instructions => None,
        }
    }

    /// The member that identifies a declaration, where its name does not.
    pub(crate) fn key_member(self) -> Option<&'static str> {
        match self {
            Self::Resource => Some("uri"),
            Self::ResourceTemplate => Some("uriTemplate"),
            Self::Tool | Self::Prompt | Self::Instructions => None,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
