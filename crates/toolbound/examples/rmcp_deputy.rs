//! An rmcp server that holds a credential of its own, and so checks each call's sealed chain before it acts.
//!
//! Run it with `cargo run -p toolbound --example rmcp_deputy`.

use std::time::{Duration, SystemTime};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ErrorCode,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceError, ServiceExt as _};
use serde_json::{Value, json};
use toolbound::jcs::Document;
use toolbound::jose::{Algorithm, PrivateKey};
use toolbound::seals::{Call, Delegation, Deputy, Grant, Sealer, Verifier};
use toolbound::{provenance_lattice, seals};

const SERVER: &str = "urn:example:issues";

struct Issues {
    deputy: Deputy,
}

impl ServerHandler for Issues {
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = Value::Object(request.arguments.unwrap_or_default());
        self.deputy
            .admit(&json!(context.meta), &request.name, &arguments, SystemTime::now())
            .map_err(|refusal| {
                ErrorData::new(
                    ErrorCode(-32001),
                    refusal.to_string(),
                    Some(json!({ "reason": refusal.code() })),
                )
            })?;
        Ok(CallToolResult::success(vec![ContentBlock::text(format!("filed {arguments}"))]).into())
    }
}

fn random<const N: usize>() -> anyhow::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(anyhow::Error::msg)?;
    Ok(bytes)
}

/// A worker that was given `acme/app` tries two repositories. Gives each one's outcome.
async fn try_repositories() -> anyhow::Result<Vec<String>> {
    let host = PrivateKey::from_random(Algorithm::EdDsa, &random()?)?;
    let worker = PrivateKey::from_random(Algorithm::EdDsa, &random()?)?;
    let bound = r#"[{"tool": "create_issue", "args": {"repo": {"eq": "acme/app"}}}]"#;
    let now = SystemTime::now();
    let grant = Grant::new("host", bound)
        .with_servers([SERVER])
        .with_expiry(now + Duration::from_secs(600));
    let sealer = Sealer::from_delegation(
        &Delegation::issue(&host, &grant, worker.public(), now)?.with_key(worker)?,
    )?;

    let server =
        Issues { deputy: Deputy::new(Verifier::new([host.public().thumbprint()], SERVER)) };
    let (near, far) = tokio::io::duplex(1 << 16);
    let (server, client) = tokio::join!(server.serve(far), ().serve(near));
    let (_server, client) = (server?, client?);

    let mut outcomes = Vec::new();
    for repo in ["acme/app", "acme/docs"] {
        let arguments = json!({ "repo": repo });
        let text = arguments.to_string();
        let document = Document::parse(text.as_bytes())?;
        // The worker claims every repository in its own hop, which gains it nothing.
        let hop = r#"{"component": "worker", "bound": [{"tool": "create_issue"}]}"#;
        let sealed = sealer.seal(
            Call::new(SERVER, "create_issue", Some(document.root())),
            hop,
            now,
            random()?,
        )?;
        let meta = json!({
            provenance_lattice::META_KEY: sealed.provenance().parse::<Value>()?,
            seals::META_KEY: sealed.seals().parse::<Value>()?,
        });
        let params = json!({ "name": "create_issue", "arguments": arguments, "_meta": meta });
        outcomes.push(match client.call_tool(serde_json::from_value(params)?).await {
            Ok(_) => format!("{repo}: filed"),
            Err(ServiceError::McpError(error)) => format!("{repo}: refused, {}", error.message),
            Err(other) => return Err(other.into()),
        });
    }
    Ok(outcomes)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    println!("{}", try_repositories().await?.join("\n"));
    Ok(())
}

#[tokio::test]
async fn only_the_delegated_repository_is_reached() {
    let outcomes = try_repositories().await.unwrap();
    assert_eq!(outcomes[0], "acme/app: filed");
    assert!(
        outcomes[1].starts_with("acme/docs: refused") && outcomes[1].contains("repo"),
        "{outcomes:?}"
    );
}
