//! The file as the operator wrote it. Every table refuses keys that it does not know.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};

use serde::Deserialize;
use serde_json::Value;
use toolbound_guard::{AbsentProvenance, Flow, Mode, ResultRules};
use toolbound_jose::Thumbprint;
use toolbound_trust_policy::{Effect, Egress, HostKind, Sensitivity};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct File {
    #[serde(rename = "version")]
    _version: Option<u64>,
    pub(crate) component: Option<String>,
    pub(crate) absent_provenance: AbsentProvenance,
    pub(crate) host: Option<HostKind>,
    #[serde(default)]
    pub(crate) mode: Mode,
    /// The URL of Redis or Valkey. Without it, shared state is in SQLite.
    pub(crate) store: Option<String>,
    #[serde(default)]
    pub(crate) revoked_keys: Vec<Thumbprint>,
    /// Left out, it says nothing. Empty, it says that there is nothing.
    pub(crate) unmediated: Option<Vec<String>>,
    #[serde(default)]
    pub(crate) audit: Audit,
    #[serde(default)]
    pub(crate) limits: Limits,
    #[serde(default)]
    pub(crate) network: super::remote::NetworkTable,
    #[serde(default)]
    pub(crate) listen: super::ListenSettings,
    pub(crate) flow: Option<Flow>,
    pub(crate) seals: Option<Seals>,
    #[serde(default)]
    pub(crate) publishers: BTreeMap<String, Anchor>,
    #[serde(default)]
    pub(crate) verifiers: BTreeMap<String, Anchor>,
    #[serde(default)]
    pub(crate) servers: BTreeMap<String, Server>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Audit {
    pub(crate) arguments: bool,
    pub(crate) max_bytes: Option<u64>,
    pub(crate) keep: Option<usize>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Limits {
    pub(crate) message_bytes: Option<NonZeroUsize>,
    pub(crate) nesting: Option<NonZeroUsize>,
    pub(crate) values: Option<NonZeroUsize>,
    pub(crate) chain_bytes: Option<NonZeroUsize>,
    pub(crate) hops: Option<NonZeroUsize>,
    pub(crate) rules: Option<NonZeroUsize>,
    pub(crate) pattern_bytes: Option<NonZeroUsize>,
    pub(crate) declarations: Option<NonZeroUsize>,
    pub(crate) pages: Option<NonZeroUsize>,
    pub(crate) requests: Option<NonZeroUsize>,
    pub(crate) listing_seconds: Option<NonZeroU32>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Seals {
    /// Thumbprints, or files of public keys.
    pub(crate) roots: Option<Vec<String>>,
    pub(crate) key: Option<String>,
    pub(crate) delegation: Option<String>,
    pub(crate) next: Option<String>,
    pub(crate) allow_prompts: bool,
    pub(crate) allow_resources: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Anchor {
    pub(crate) keys: Option<Vec<Thumbprint>>,
    pub(crate) jwks: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Server {
    pub(crate) command: Option<Vec<String>>,
    pub(crate) url: Option<String>,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) oauth: super::remote::OAuthTable,
    pub(crate) allow_unauthenticated: bool,
    pub(crate) danger_cleartext_credentials: bool,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) cwd: Option<String>,
    pub(crate) wrapped: Option<super::wrapped::Wrapped>,
    pub(crate) id: Option<String>,
    pub(crate) expect_unsigned: bool,
    pub(crate) publisher: Option<String>,
    pub(crate) allow: Option<Vec<Value>>,
    pub(crate) kinds: BTreeMap<String, BTreeMap<String, ArgumentKind>>,
    pub(crate) fold_case: bool,
    pub(crate) labels: BTreeMap<String, Value>,
    pub(crate) prompt_labels: BTreeMap<String, Value>,
    pub(crate) resource_labels: BTreeMap<String, Value>,
    pub(crate) resources: Resources,
    pub(crate) require_attestation: bool,
    pub(crate) attestations: Vec<String>,
    pub(crate) confirm: Confirm,
    pub(crate) results: ResultRules,
    pub(crate) seals: Option<Seals>,
    pub(crate) sandbox: Option<Value>,
    pub(crate) isolate: super::Isolate,
    pub(crate) accept_unenforced: Vec<String>,
    pub(crate) max_sandbox_level: Option<String>,
    pub(crate) max_landlock_abi: Option<u32>,
    pub(crate) danger_run_install_scripts: bool,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ArgumentKind {
    Text,
    Path,
    Uri,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Resources {
    #[default]
    Pinned,
    Live,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Confirm {
    pub(crate) tools: Vec<String>,
    pub(crate) effect: Option<Effect>,
    pub(crate) egress: Option<Egress>,
    pub(crate) data_sensitivity: Option<Sensitivity>,
}
