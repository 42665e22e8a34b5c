//! The config's JSON Schema. A test compares its keys, words and types with what the loader takes.

use serde_json::{Map, Value, json};
use toolbound_sandbox::Dimension;

use super::FORMAT_VERSION;
use crate::sandbox::{level_names, names};

/// A key, its schema and its description.
type Key = (&'static str, Value, &'static str);

/// The JSON Schema (draft 7, which TOML editors read) of `toolbound.toml`.
///
/// It describes shape. The loader checks more, such as that a glob is well formed.
pub fn schema() -> Value {
    let root = with(requiring(&["absent_provenance"], root()), "title", "toolbound.toml");
    let root = with(root, "$schema", "http://json-schema.org/draft-07/schema#");
    with(
        root,
        "definitions",
        json!({ "constraint": constraint(), "labels": labels(), "seals": seals() }),
    )
}

#[rustfmt::skip]
fn root() -> Value {
    table([
        ("version", json!({ "type": "integer", "const": FORMAT_VERSION }), "The config's format"),
        ("component", text(), "This guard's name in a chain"),
        ("absent_provenance", words(&["originate", "reject"]), "Whether a call with no chain starts one, or is refused"),
        ("host", words(&["interactive", "autonomous"]), "Whether a person is there to decide"),
        ("mode", words(&["enforce", "audit"]), "Audit mode records and forwards calls that break a bound"),
        ("store", text(), "The URL of Redis or Valkey, for state shared between machines"),
        ("revoked_keys", list(thumbprint()), "Keys that count for nothing"),
        ("unmediated", list(text()), "What can act outside the guard, such as a host's own shell"),
        ("audit", table([
            ("arguments", flag(), "Record the values of arguments, which may be secret"),
            ("max_bytes", count(0), "The size at which the log is rotated"),
            ("keep", count(0), "How many rotated logs to keep"),
        ]), "The audit log"),
        ("limits", limits(), "Past a limit, a message is refused and the guard goes on"),
        ("network", network(), "How other machines are reached"),
        ("listen", listen(), "How `run --listen` serves HTTP"),
        ("flow", requiring(&["name"], table([
            ("name", text(), "Guards that share this name, and their state, share one label"),
            ("from", sensitivity(), "The label from which the rule applies"),
            ("external", words(&["refuse", "confirm"]), "What then happens to a call with external egress"),
        ])), "Keeps data that one server returned from leaving through another"),
        ("seals", reference("seals"), "Integrity for chains, for servers with no table of their own"),
        ("publishers", map(anchor()), "Trusted publishers, by identity"),
        ("verifiers", map(anchor()), "Those whose attestations count, by identity"),
        ("servers", map(server()), "The servers, by your name for each"),
    ])
}

#[rustfmt::skip]
fn server() -> Value {
    let levels = level_names();
    table([
        ("command", list(text()), "The program that starts a stdio server, then its arguments"),
        ("env", map(text()), "Variables for the command"),
        ("cwd", text(), "The command's working directory"),
        ("url", text(), "A Streamable HTTP server's address, in place of a command"),
        ("headers", map(text()), "Headers for the URL; write a secret as ${env:NAME}"),
        ("oauth", oauth(), "How `login` signs in to the URL"),
        ("allow_unauthenticated", flag(), "Accept a remote server that does not authenticate its callers"),
        ("danger_cleartext_credentials", flag(), "Send credentials over plain HTTP to another machine"),
        ("wrapped", requiring(&["file", "entry"], table([
            ("file", text(), "The host's config file"),
            ("entry", list(text()), "The keys that lead to the entry"),
        ])), "Written by `wrap`: the host's entry that holds the command and its secrets"),
        ("id", text(), "The URI that the server's manifest and seals name"),
        ("expect_unsigned", flag(), "The id is for seals only, so the server may start unconfined before approval"),
        ("publisher", text(), "The identity that must have signed it"),
        ("allow", list(requiring(&["tool"], table([
            ("tool", text(), "The tool's exact name"),
            ("args", map(reference("constraint")), "A constraint for each named argument; others are free"),
        ]))), "The bound. Left out, it admits every approved tool; empty, nothing"),
        ("kinds", map(map(words(&["text", "path", "uri"]))), "How the server reads an argument, by tool and argument"),
        ("fold_case", flag(), "Compare strings without regard to case"),
        ("labels", map(reference("labels")), "Your labels, by tool"),
        ("prompt_labels", map(reference("labels")), "Your labels, by prompt"),
        ("resource_labels", map(reference("labels")), "Your labels, by resource or template"),
        ("resources", words(&["pinned", "live"]), "Whether an unsigned server's resources need approval"),
        ("require_attestation", flag(), "Tools that write, destroy or send data out need a trusted verifier's attestation"),
        ("attestations", list(text()), "Files of attestations, beside those that the server names"),
        ("confirm", table([
            ("tools", list(text()), "These tools"),
            ("effect", effect(), "Tools with at least this effect"),
            ("egress", egress(), "Tools with at least this egress"),
            ("dataSensitivity", sensitivity(), "Tools with at least this sensitivity"),
        ]), "Calls that the user must confirm one by one"),
        ("results", table([
            ("refuse", list(words(&["sampling", "elicitation", "roots", "withheld-links"])), "The kinds to refuse"),
            ("max_bytes", count(0), "The largest result or server request"),
        ]), "What the server may not send the host"),
        ("seals", reference("seals"), "Replaces the shared `seals` table"),
        ("sandbox", table([
            ("network", list(text()), "Each a host, host:port, *.suffix or *"),
            ("filesystem", table([
                ("read", list(text()), "Absolute paths that it may read"),
                ("write", list(text()), "Absolute paths that it may change"),
            ]), "Files and folders"),
            ("subprocess", flag(), "Whether it may start processes"),
            ("env", list(text()), "The variables that it may see"),
        ]), "What the server's process may do, and a ceiling on what it signed"),
        ("isolate", words(&["per-server", "per-tool"]), "One process, or one for each distinct block"),
        ("accept_unenforced", list(words(&names(Dimension::ALL))), "Start even where these cannot be enforced"),
        ("max_sandbox_level", words(&levels), "Use no stronger level than this"),
        ("max_landlock_abi", count(0), "Use no newer Landlock ABI than this"),
        ("danger_run_install_scripts", flag(), "Let a package run scripts as it is installed, outside the sandbox"),
    ])
}

#[rustfmt::skip]
fn constraint() -> Value {
    let operators = table([
        ("eq", json!({}), "Has this type and value"),
        ("in", list(json!({})), "Equals one of these"),
        ("prefix", text(), "Starts with this. End a folder with /"),
        ("glob", text(), "Matches this whole"),
        ("and", with(list(reference("constraint")), "minItems", 1), "Satisfies them all"),
        ("each", reference("constraint"), "Is an array whose elements all satisfy this"),
        ("optional", reference("constraint"), "Is left out, or satisfies this"),
        ("absent", with(flag(), "const", true), "Is left out"),
    ]);
    with(with(operators, "minProperties", 1), "maxProperties", 1)
}

fn labels() -> Value {
    table([
        ("effect", effect(), "What a call does"),
        ("egress", egress(), "Where a call can send data"),
        ("dataSensitivity", sensitivity(), "The most sensitive data that it handles"),
        ("reversible", flag(), "Whether its effect can be undone"),
        ("idempotent", flag(), "Whether a repeated call changes nothing more"),
    ])
}

fn seals() -> Value {
    table([
        ("roots", list(text()), "Whose chains are accepted: thumbprints, or files of public keys"),
        ("key", text(), "The file of the private key to seal with"),
        ("delegation", text(), "The file of a delegation to act under"),
        ("next", text(), "The key of the guard that comes next"),
        ("allow_prompts", flag(), "Serve prompts without a seal"),
        ("allow_resources", flag(), "Serve resources without a seal"),
    ])
}

fn anchor() -> Value {
    table([
        ("keys", list(thumbprint()), "Pinned keys. Left out, the identity's own keys count"),
        ("jwks", text(), "A file of its public keys"),
    ])
}

fn limits() -> Value {
    table([
        ("message_bytes", count(1), "The size of a message"),
        ("nesting", count(1), "The depth of a message"),
        ("values", count(1), "The JSON values in a message"),
        ("chain_bytes", count(1), "The size of a chain"),
        ("hops", count(1), "The hops in a chain"),
        ("rules", count(1), "The rules in a hop"),
        ("pattern_bytes", count(1), "The size of a pattern"),
        ("declarations", count(1), "A server's declarations"),
        ("pages", count(1), "The pages of a listing"),
        ("requests", count(1), "The requests in flight"),
        ("listing_seconds", count(1), "The wait for a listing"),
    ])
}

#[rustfmt::skip]
fn network() -> Value {
    table([
        ("ca", text(), "A PEM file of CAs to trust beside the system's"),
        ("private_ranges", list(text()), "Private CIDR ranges at which a URL from a server may be fetched"),
        ("hosts", map(example("127.0.0.1")), "Addresses for names that are not to be looked up"),
        ("refresh_seconds", count(1), "How long fetched keys and metadata are used"),
    ])
}

#[rustfmt::skip]
fn oauth() -> Value {
    table([
        ("issuer", text(), "The authorization server to use"),
        ("client_id", text(), "A client that is registered already"),
        ("client_secret", text(), "Its secret; write it as ${env:NAME}"),
        ("client_metadata_url", example("https://example.com/client.json"), "A client ID metadata document"),
        ("scopes", list(text()), "The scopes to ask for"),
        ("redirect_port", with(count(0), "maximum", u16::MAX), "The loopback port for the redirect; 0 for any"),
    ])
}

fn listen() -> Value {
    table([
        ("public_url", text(), "The URL as clients know it, which is their tokens' audience"),
        ("issuer", text(), "Take only access tokens from this issuer"),
        ("issuer_jwks", text(), "The issuer's keys, if its metadata does not name them"),
        ("scopes", list(text()), "Scopes that every token must have"),
        ("noauth", flag(), "Serve anyone who can connect"),
        ("tls_cert", text(), "A PEM certificate chain, leaf first"),
        ("tls_key", text(), "The leaf's PEM key"),
        ("allowed_hosts", list(text()), "More names that Host may hold"),
        ("allowed_origins", list(text()), "More origins that Origin may hold"),
        ("public_metrics", flag(), "Serve metrics to anyone who can connect"),
        ("connections", count(1), "The most connections at once"),
        ("sessions", count(1), "The most sessions at once"),
        ("buffered_bytes", count(1), "The most bytes of request bodies held at once"),
        ("backlog_bytes", count(1), "The most bytes waiting for one client"),
        ("idle_session_seconds", count(1), "How long an idle session lasts"),
        ("slow_client_seconds", count(1), "The wait for a slow client"),
        ("body_seconds", count(1), "The wait for a request's body"),
        ("stream_milliseconds", count(1), "How long a stream stays open before it must resume"),
        ("drain_seconds", count(0), "The wait for calls in flight at shutdown"),
    ])
}

fn effect() -> Value {
    words(&["read-only", "writes-data", "destructive"])
}

fn egress() -> Value {
    words(&["none", "internal", "external"])
}

fn sensitivity() -> Value {
    words(&["public", "internal", "confidential", "secret"])
}

fn thumbprint() -> Value {
    with(example(&"A".repeat(43)), "pattern", "^[A-Za-z0-9_-]{43}$")
}

fn table<const N: usize>(keys: [Key; N]) -> Value {
    let describe = |(key, schema, about): Key| (key.to_owned(), with(schema, "description", about));
    let properties: Map<_, _> = keys.into_iter().map(describe).collect();
    json!({ "type": "object", "properties": properties, "additionalProperties": false })
}

fn requiring(keys: &[&str], table: Value) -> Value {
    with(table, "required", keys)
}

fn map(values: Value) -> Value {
    json!({ "type": "object", "additionalProperties": values })
}

fn list(items: Value) -> Value {
    json!({ "type": "array", "items": items })
}

/// Draft 7 ignores whatever stands beside a `$ref`.
fn reference(name: &str) -> Value {
    json!({ "allOf": [{ "$ref": format!("#/definitions/{name}") }] })
}

fn words(known: &[&str]) -> Value {
    with(text(), "enum", known)
}

fn example(sample: &str) -> Value {
    with(text(), "examples", vec![sample])
}

fn text() -> Value {
    json!({ "type": "string" })
}

fn flag() -> Value {
    json!({ "type": "boolean" })
}

fn count(least: u8) -> Value {
    json!({ "type": "integer", "minimum": least })
}

fn with(mut schema: Value, keyword: &str, value: impl Into<Value>) -> Value {
    if let Some(keywords) = schema.as_object_mut() {
        keywords.insert(keyword.to_owned(), value.into());
    }
    schema
}
