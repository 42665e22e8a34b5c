use crate::edit::{self, Object};

/// Keys of `_meta` that revision 2026-07-28 defines.
pub mod meta {
    /// The revision that a request speaks.
    pub const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    /// What the client can be asked for.
    pub const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    /// Who the client is.
    pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
    /// The id of the `subscriptions/listen` request that a notification belongs to.
    pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
}

/// Which family of revisions a request speaks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Era {
    /// A revision that opens with `initialize`.
    #[default]
    Legacy,
    /// A revision in which each request introduces its client.
    Stateless {
        /// The `_meta` object that introduces the same client, and says nothing else.
        meta: String,
    },
}

impl Era {
    /// The era of a request with these `params`.
    pub fn of(params: Option<&str>) -> Self {
        let members = Object::of(params).object("_meta");
        let find = |key| members.get(key);
        if find(meta::PROTOCOL_VERSION).is_none() {
            return Self::Legacy;
        }
        let keys = [meta::PROTOCOL_VERSION, meta::CLIENT_CAPABILITIES, meta::CLIENT_INFO];
        Self::Stateless { meta: edit::with("{}", &keys.map(|key| (key, find(key)))) }
    }

    /// The `params` object of a request with no other parameter, made on this client's behalf.
    pub fn params(&self) -> String {
        match self {
            Self::Legacy => "{}".to_owned(),
            Self::Stateless { meta } => format!(r#"{{"_meta":{meta}}}"#),
        }
    }

    /// Whether this is the stateless era.
    pub fn is_stateless(&self) -> bool {
        matches!(self, Self::Stateless { .. })
    }
}
