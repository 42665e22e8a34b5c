use std::fmt;

use serde::{Deserialize, Serialize};
use toolbound_wire::List;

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
        self.list().map_or("instructions", List::member)
    }

    /// The list that holds it. Instructions have none.
    pub fn list(self) -> Option<List> {
        List::ALL.into_iter().find(|list| Self::from(*list) == self)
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

impl From<List> for Kind {
    fn from(list: List) -> Self {
        match list {
            List::Tools => Self::Tool,
            List::Prompts => Self::Prompt,
            List::Resources => Self::Resource,
            List::ResourceTemplates => Self::ResourceTemplate,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
