//! A small server's declarations, and the bundle that signs them.

use anyhow::Result;
use serde_json::{Value, json};

use crate::vectors::jose::key::{Key, digest, patched};

pub(crate) const SERVER: &str = "https://mcp.example.org/mcp";
pub(crate) const PUBLISHER: &str = "https://example.org/publisher.json";
pub(crate) const ISSUED: &str = "2026-03-01T10:00:00Z";
pub(crate) const AT: &str = "2026-03-01T10:30:00Z";
pub(crate) const KEY: Key = Key::EdDsa(1);

/// The declaration with a version, if it has none, and its right `contentHash`.
pub(crate) fn stamped(declaration: Value) -> Result<Value> {
    let body = patched(patched(json!({"version": "2"}), declaration), json!({"contentHash": null}));
    let hash = digest(&body)?;
    Ok(patched(body, json!({"contentHash": hash})))
}

pub(crate) fn tool(name: &str) -> Result<Value> {
    let trust = json!({"effect": "read-only", "egress": "none"});
    stamped(
        json!({"name": name, "description": "Counts beans.", "inputSchema": {"type": "object"}, "trust": trust}),
    )
}

pub(crate) fn resource(uri: &str) -> Result<Value> {
    stamped(json!({"name": "jar", "uri": uri}))
}

pub(crate) fn entries(declarations: &[Value]) -> Value {
    let entry = |d: &Value| json!({"name": d.get("name"), "version": d.get("version"), "contentHash": d.get("contentHash")});
    declarations.iter().map(entry).collect()
}

/// The sample's manifest with `changes` made to it.
pub(crate) fn manifest(changes: Value) -> Result<Value> {
    let manifest = json!({
        "server": SERVER, "publisher": PUBLISHER, "specVersion": "2025-11-25",
        "issuedAt": ISSUED, "expiresAt": "2026-03-01T11:00:00Z", "nonce": "n-1",
        "tools": entries(&[tool("count")?, tool("weigh")?]),
        "prompts": [],
        "resources": entries(&[resource("jar://1")?, resource("jar://2")?]),
    });
    Ok(patched(manifest, changes))
}

/// The sample's declarations beside this manifest, signed by `key`.
pub(crate) fn bundle(key: Key, manifest: &Value) -> Result<Value> {
    Ok(json!({
        "manifest": manifest, "signature": key.sign(None, manifest)?,
        "tools": [tool("count")?, tool("weigh")?],
        "prompts": [],
        "resources": [resource("jar://1")?, resource("jar://2")?],
    }))
}
