//! The file as the operator wrote it. Every table refuses keys that it does not know.
//!
//! The comments on the fields are the descriptions in the JSON Schema.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use toolbound_guard::{AbsentProvenance, Flow, FlowAction, Mode, Refusals, ResultKind};
use toolbound_jose::Thumbprint;
use toolbound_trust_policy::{Effect, Egress, HostKind, Sensitivity};
use url::Url;

use crate::shapes::{self, BlockShape, LabelsShape, RuleShape, ThumbprintShape, WordShape};

/// The config format that this version reads and writes.
pub(crate) const FORMAT_VERSION: u64 = 1;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "toolbound.toml")]
pub(crate) struct TopTable {
    /// The config's format.
    #[serde(rename = "version")]
    #[schemars(extend("const" = FORMAT_VERSION))]
    _version: Option<u64>,
    /// This guard's name in a chain.
    pub(crate) component: Option<String>,
    /// Whether a call with no chain starts one, or is refused.
    #[schemars(with = "WordShape<AbsentProvenance>")]
    pub(crate) absent_provenance: AbsentProvenance,
    /// Whether a person is there to decide.
    #[schemars(with = "Option<WordShape<HostKind>>")]
    pub(crate) host: Option<HostKind>,
    /// Audit mode records and forwards calls that break a bound.
    #[serde(default)]
    #[schemars(with = "WordShape<Mode>")]
    pub(crate) mode: Mode,
    /// Whether a refused tool call gets an error, or a result with `isError`.
    #[serde(default)]
    #[schemars(with = "WordShape<Refusals>")]
    pub(crate) refusals: Refusals,
    /// The URL of Redis or Valkey, for state shared between machines.
    pub(crate) store: Option<String>,
    /// Keys that count for nothing.
    #[serde(default)]
    #[schemars(with = "Vec<ThumbprintShape>")]
    pub(crate) revoked_keys: Vec<Thumbprint>,
    /// What can act outside the guard, such as a host's own shell.
    pub(crate) unmediated: Option<Vec<String>>,
    /// The audit log.
    #[serde(default)]
    pub(crate) audit: AuditSettings,
    /// Past a limit, a message is refused and the guard goes on.
    #[serde(default)]
    pub(crate) limits: LimitsTable,
    /// How other machines are reached.
    #[serde(default)]
    pub(crate) network: NetworkTable,
    /// How `run --listen` serves HTTP.
    #[serde(default)]
    pub(crate) listen: ListenSettings,
    /// Keeps data that one server returned from leaving through another.
    flow: Option<FlowTable>,
    /// Integrity for chains, for servers with no table of their own.
    pub(crate) seals: Option<SealsTable>,
    /// Trusted publishers, by identity.
    #[serde(default)]
    pub(crate) publishers: BTreeMap<String, AnchorTable>,
    /// Those whose attestations count, by identity.
    #[serde(default)]
    pub(crate) verifiers: BTreeMap<String, AnchorTable>,
    /// The servers, by your name for each.
    #[serde(default)]
    pub(crate) servers: BTreeMap<String, ServerTable>,
    /// Who may do what, by the claims of their tokens. Once there is one table, anyone else has nothing.
    #[serde(default)]
    pub(crate) callers: BTreeMap<String, CallersTable>,
    /// Calls that wait for an approver.
    #[serde(default)]
    pub(crate) approvals: ApprovalsTable,
    /// Where to send a span for each tool call. Left out, none is made.
    pub(crate) telemetry: Option<TelemetryTable>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub(crate) struct TelemetryTable {
    /// An OTLP/HTTP receiver, with or without `/v1/traces`.
    pub(crate) endpoint: String,
    /// Headers to send it; write a secret as `${env:NAME}`.
    #[serde(default)]
    pub(crate) headers: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub(crate) struct CallersTable {
    /// Each claim, or one of its elements, must equal this value, or one in this array. Empty, it takes every token.
    #[schemars(extend("additionalProperties" = { "examples": ["staff"] }))]
    pub(crate) claims: BTreeMap<String, Value>,
    /// What these callers may do, by server.
    #[serde(default)]
    pub(crate) servers: BTreeMap<String, GrantTable>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(inline)]
pub(crate) struct GrantTable {
    /// Their rules, within the server's own. An operand may hold `${claim:NAME}`. Left out, only the server's hold.
    #[schemars(with = "Vec<RuleShape>")]
    pub(crate) allow: Option<Vec<Value>>,
    /// Whether they get its prompts. Left out, they do if they get any tool.
    pub(crate) prompts: Option<bool>,
    /// Whether they get its resources, all of them. Left out, they do if they get any tool.
    pub(crate) resources: Option<bool>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(inline)]
pub(crate) struct ApprovalsTable {
    /// Where to announce each new request.
    pub(crate) webhook: Option<WebhookTable>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub(crate) struct WebhookTable {
    /// The address to post to; write a secret as `${env:NAME}`.
    pub(crate) url: String,
    /// Headers to send with it.
    #[serde(default)]
    pub(crate) headers: BTreeMap<String, String>,
    /// Send the call's arguments too, which may be secret.
    #[serde(default)]
    pub(crate) arguments: bool,
}

impl TopTable {
    pub(crate) fn flow(&self) -> Option<Flow> {
        let written = self.flow.as_ref()?;
        let mut flow = Flow::new(&written.name);
        (flow.from, flow.external) = (written.from.unwrap_or(flow.from), written.external);
        Some(flow)
    }
}

/// The `[audit]` table.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(inline)]
#[non_exhaustive]
pub struct AuditSettings {
    /// Record the values of arguments, which may be secret.
    pub arguments: bool,
    /// The size at which the log is rotated.
    pub max_bytes: Option<u64>,
    /// How many rotated logs to keep.
    pub keep: Option<usize>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub(crate) struct LimitsTable {
    /// The size of a message.
    pub(crate) message_bytes: Option<NonZeroUsize>,
    /// The depth of a message.
    pub(crate) nesting: Option<NonZeroUsize>,
    /// The JSON values in a message.
    pub(crate) values: Option<NonZeroUsize>,
    /// The size of a chain.
    pub(crate) chain_bytes: Option<NonZeroUsize>,
    /// The hops in a chain.
    pub(crate) hops: Option<NonZeroUsize>,
    /// The rules in a hop.
    pub(crate) rules: Option<NonZeroUsize>,
    /// The size of a pattern.
    pub(crate) pattern_bytes: Option<NonZeroUsize>,
    /// A server's declarations.
    pub(crate) declarations: Option<NonZeroUsize>,
    /// The pages of a listing.
    pub(crate) pages: Option<NonZeroUsize>,
    /// The requests in flight.
    pub(crate) requests: Option<NonZeroUsize>,
    /// The wait for a listing.
    pub(crate) listing_seconds: Option<NonZeroU32>,
    /// The wait for an approver. With 0, a call is told at once to try again.
    pub(crate) approval_seconds: Option<u16>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(inline)]
pub(crate) struct NetworkTable {
    /// A PEM file of CAs to trust beside the system's.
    pub(crate) ca: Option<String>,
    /// Private CIDR ranges at which a URL from a server may be fetched.
    pub(crate) private_ranges: Vec<String>,
    /// Addresses for names that are not to be looked up.
    #[schemars(extend("additionalProperties" = { "type": "string", "examples": ["127.0.0.1"] }))]
    pub(crate) hosts: BTreeMap<String, IpAddr>,
    /// How long fetched keys and metadata are used.
    pub(crate) refresh_seconds: Option<NonZeroU32>,
}

/// How a listener behaves, apart from its address.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(inline)]
#[non_exhaustive]
pub struct ListenSettings {
    /// The endpoint's URL as clients know it, which is the audience of their tokens.
    pub public_url: Option<String>,
    /// Take only access tokens from this issuer.
    pub issuer: Option<String>,
    /// The issuer's keys, if its metadata does not name them.
    pub issuer_jwks: Option<String>,
    /// What tokens may name in place of the public URL. Such a token is good for every server.
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany")]
    pub audience: Vec<String>,
    /// Scopes that every token must have.
    pub scopes: Vec<String>,
    /// Serve anyone who can connect.
    pub noauth: bool,
    /// A PEM certificate chain, leaf first.
    pub tls_cert: Option<PathBuf>,
    /// The leaf's PEM key.
    pub tls_key: Option<PathBuf>,
    /// More names that `Host` may hold.
    pub allowed_hosts: Vec<String>,
    /// More origins that `Origin` may hold.
    pub allowed_origins: Vec<String>,
    /// Serve metrics to anyone who can connect.
    pub public_metrics: bool,
    /// The most connections at once.
    pub connections: Option<NonZeroUsize>,
    /// The most sessions at once.
    pub sessions: Option<NonZeroUsize>,
    /// The most bytes of request bodies held at once.
    pub buffered_bytes: Option<NonZeroUsize>,
    /// The most bytes waiting for one client.
    pub backlog_bytes: Option<NonZeroUsize>,
    /// How long an idle session lasts.
    pub idle_session_seconds: Option<NonZeroU32>,
    /// The wait for a slow client.
    pub slow_client_seconds: Option<NonZeroU32>,
    /// The wait for a request's body.
    pub body_seconds: Option<NonZeroU32>,
    /// How long a stream stays open before it must resume.
    pub stream_milliseconds: Option<NonZeroU32>,
    /// The wait for calls in flight at shutdown.
    pub drain_seconds: Option<u32>,
    /// How much one caller may take.
    pub each_caller: EachCaller,
}

/// One caller's limits, over all of a listener's servers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(inline)]
#[non_exhaustive]
pub struct EachCaller {
    /// The rate past which its requests wait.
    pub requests_per_second: Option<NonZeroU32>,
    /// The most sessions at once.
    pub sessions: Option<NonZeroUsize>,
    /// The most unanswered requests at once.
    pub open_calls: Option<NonZeroUsize>,
    /// The most connections that carry its requests and streams at once.
    pub connections: Option<NonZeroUsize>,
    /// The most bytes of its requests, and of its unread answers, held at once.
    pub buffered_bytes: Option<NonZeroUsize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, or a list of strings")]
#[schemars(inline)]
enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

fn one_or_many<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    Ok(match OneOrMany::deserialize(from)? {
        OneOrMany::One(one) => vec![one],
        OneOrMany::Many(many) => many,
    })
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub(crate) struct FlowTable {
    /// Guards that share this name, and their state, share one label.
    pub(crate) name: String,
    /// The label from which the rule applies.
    #[schemars(with = "Option<WordShape<Sensitivity>>")]
    pub(crate) from: Option<Sensitivity>,
    /// What then happens to a call with external egress.
    #[serde(default)]
    #[schemars(with = "WordShape<FlowAction>")]
    pub(crate) external: FlowAction,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "seals")]
pub(crate) struct SealsTable {
    /// Whose chains are accepted: thumbprints, or files of public keys.
    pub(crate) roots: Option<Vec<String>>,
    /// The file of the private key to seal with.
    pub(crate) key: Option<String>,
    /// The file of a delegation to act under.
    pub(crate) delegation: Option<String>,
    /// The key of the guard that comes next.
    pub(crate) next: Option<String>,
    /// The URI of the deputy that calls through this guard with the `_meta` that it received.
    pub(crate) deputy: Option<String>,
    /// Serve prompts without a seal.
    pub(crate) allow_prompts: bool,
    /// Serve resources without a seal.
    pub(crate) allow_resources: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub(crate) struct AnchorTable {
    /// Pinned keys. Left out, the identity's own keys count.
    #[schemars(with = "Option<Vec<ThumbprintShape>>")]
    pub(crate) keys: Option<Vec<Thumbprint>>,
    /// A file of its public keys.
    pub(crate) jwks: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(inline)]
pub(crate) struct ServerTable {
    /// The program that starts a stdio server, then its arguments.
    pub(crate) command: Option<Vec<String>>,
    /// A Streamable HTTP server's address, in place of a command.
    pub(crate) url: Option<String>,
    /// Headers for the URL; write a secret as `${env:NAME}`.
    pub(crate) headers: BTreeMap<String, String>,
    /// How `login` signs in to the URL.
    pub(crate) oauth: OAuthSettings,
    /// Accept a remote server that does not authenticate its callers.
    pub(crate) allow_unauthenticated: bool,
    /// Send credentials over plain HTTP to another machine.
    pub(crate) danger_cleartext_credentials: bool,
    /// Variables for the command.
    pub(crate) env: BTreeMap<String, String>,
    /// The command's working directory.
    pub(crate) cwd: Option<String>,
    /// Written by `wrap`: the host's entry that holds the command and its secrets.
    pub(crate) wrapped: Option<HostEntryTable>,
    /// The URI that the server's manifest and seals name.
    pub(crate) id: Option<String>,
    /// The id is for seals only, so the server may start unconfined before approval.
    pub(crate) expect_unsigned: bool,
    /// The identity that must have signed it.
    pub(crate) publisher: Option<String>,
    /// The bound. Left out, it admits every approved tool; empty, nothing.
    #[schemars(with = "Vec<RuleShape>")]
    pub(crate) allow: Option<Vec<Value>>,
    /// How the server reads an argument, by tool and argument.
    #[schemars(with = "BTreeMap<String, BTreeMap<String, WordShape<KindWord>>>")]
    pub(crate) kinds: BTreeMap<String, BTreeMap<String, KindWord>>,
    /// Compare strings without regard to case.
    pub(crate) fold_case: bool,
    /// Your labels, by tool.
    #[schemars(with = "BTreeMap<String, LabelsShape>")]
    pub(crate) labels: BTreeMap<String, Value>,
    /// Your labels, by prompt.
    #[schemars(with = "BTreeMap<String, LabelsShape>")]
    pub(crate) prompt_labels: BTreeMap<String, Value>,
    /// Your labels, by resource or template.
    #[schemars(with = "BTreeMap<String, LabelsShape>")]
    pub(crate) resource_labels: BTreeMap<String, Value>,
    /// Whether an unsigned server's resources need approval.
    #[schemars(with = "WordShape<ResourcesWord>")]
    pub(crate) resources: ResourcesWord,
    /// Go on serving an unsigned declaration as it was approved when only its text changes.
    pub(crate) keep_approved_text: bool,
    /// Send calls on without their chain, for a server that rejects `_meta`.
    pub(crate) omit_provenance: bool,
    /// The servers, by name or URI, to which this one may pass its caller's chain on.
    pub(crate) pass_on: Vec<String>,
    /// Tools that write, destroy or send data out need a trusted verifier's attestation.
    pub(crate) require_attestation: bool,
    /// Files of attestations, beside those that the server names.
    pub(crate) attestations: Vec<String>,
    /// Calls that the user must confirm one by one.
    pub(crate) confirm: ConfirmTable,
    /// What the server may not send the host.
    pub(crate) results: ResultsTable,
    /// Replaces the shared `seals` table.
    pub(crate) seals: Option<SealsTable>,
    /// What the server's process may do, and a ceiling on what it signed.
    #[schemars(with = "BlockShape")]
    pub(crate) sandbox: Option<Value>,
    /// What the server may do in spite of the baseline, which holds while it has no block.
    pub(crate) baseline: BaselineTable,
    /// Run the server without the baseline, with all of your access.
    pub(crate) danger_unconfined: bool,
    /// One process, or one for each distinct block.
    #[schemars(with = "WordShape<Isolate>")]
    pub(crate) isolate: Isolate,
    /// Start even where these cannot be enforced.
    #[schemars(extend("items" = { "type": "string", "enum": shapes::dimension_names() }))]
    pub(crate) accept_unenforced: Vec<String>,
    /// Use no stronger level than this.
    #[schemars(extend("enum" = shapes::level_names()))]
    pub(crate) max_sandbox_level: Option<String>,
    /// Use no newer Landlock ABI than this.
    pub(crate) max_landlock_abi: Option<u32>,
    /// The most private memory that each of its processes may map, in MiB.
    pub(crate) max_memory_mib: Option<NonZeroU32>,
    /// The most processes and threads that one start of it may have.
    pub(crate) max_processes: Option<NonZeroU32>,
    /// Run a package's install scripts and builds outside the baseline.
    pub(crate) danger_run_install_scripts: bool,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(inline)]
pub(crate) struct BaselineTable {
    /// Files and folders that it may read.
    pub(crate) read: Vec<String>,
    /// Files and folders that it may read and change.
    pub(crate) write: Vec<String>,
    /// Unix sockets that it may connect to.
    pub(crate) connect: Vec<String>,
    /// Variables that it sees though they look like credentials.
    pub(crate) env: Vec<String>,
}

/// A server's `oauth` table. Its `Debug` shows no secret.
#[derive(Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(inline)]
#[non_exhaustive]
pub struct OAuthSettings {
    /// The authorization server to use.
    pub issuer: Option<String>,
    /// A client that is registered already.
    pub client_id: Option<String>,
    /// Its secret; write it as `${env:NAME}`.
    pub client_secret: Option<String>,
    /// A client ID metadata document.
    #[schemars(with = "String", extend("examples" = ["https://example.com/client.json"]))]
    pub client_metadata_url: Option<Url>,
    /// The scopes to ask for.
    pub scopes: Vec<String>,
    /// The loopback port for the redirect; 0 for any.
    pub redirect_port: u16,
    /// Sends no `resource`, for an issuer that refuses one, and asks only for `scopes`.
    pub omit_resource: bool,
}

impl fmt::Debug for OAuthSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuthSettings").field("issuer", &self.issuer).finish_non_exhaustive()
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub(crate) struct HostEntryTable {
    /// The host's config file.
    pub(crate) file: String,
    /// The keys that lead to the entry.
    pub(crate) entry: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(inline)]
pub(crate) struct ConfirmTable {
    /// These tools.
    pub(crate) tools: Vec<String>,
    /// Tools with at least this effect.
    #[schemars(with = "WordShape<Effect>")]
    pub(crate) effect: Option<Effect>,
    /// Tools with at least this egress.
    #[schemars(with = "WordShape<Egress>")]
    pub(crate) egress: Option<Egress>,
    /// Tools with at least this sensitivity.
    #[schemars(with = "WordShape<Sensitivity>")]
    pub(crate) data_sensitivity: Option<Sensitivity>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(inline)]
pub(crate) struct ResultsTable {
    /// The kinds to refuse.
    #[schemars(with = "Vec<WordShape<ResultKind>>")]
    pub(crate) refuse: Vec<ResultKind>,
    /// The largest result or server request.
    pub(crate) max_bytes: Option<usize>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum KindWord {
    Text,
    Path,
    Uri,
    WindowsPath,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ResourcesWord {
    #[default]
    Pinned,
    Live,
}

/// How many processes a signed server runs as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Isolate {
    /// One process, under the union of the blocks.
    #[default]
    PerServer,
    /// One process for each distinct block.
    PerTool,
}
