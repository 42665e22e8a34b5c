//! Appendix A's chain as a token of three signed blocks. As in a sealed chain, the two that delegate
//! also name a server and expire.

use std::hint::black_box;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use biscuit_auth::builder::{date, fact, string};
use biscuit_auth::error::{Logic, Token};
use biscuit_auth::{AuthorizerBuilder, AuthorizerLimits, Biscuit, BlockBuilder, KeyPair};

use crate::Decide;

const HOST: &str = r#"check if tool("create_issue"), repo($repo), {"acme/app", "acme/docs"}.contains($repo)
    or tool("read_file"), path($path), $path.starts_with("/srv/acme/");"#;
const NARROW: &str = r#"check if tool("create_issue"), repo("acme/app");"#;
const SCOPE: &str =
    r#"check if server("urn:example:forge"), time($now), $now < 2100-01-01T00:00:00Z;"#;

/// Parses the token, verifies its signatures and authorizes the call. No Datalog is parsed.
pub(crate) fn from_bytes(repo: &'static str) -> Result<Decide> {
    let root = KeyPair::new();
    let token = Biscuit::builder()
        .code([HOST, SCOPE].concat())?
        .build(&root)?
        .append(BlockBuilder::new().code([NARROW, SCOPE].concat())?)?
        .append(BlockBuilder::new().code(NARROW)?)?
        .to_vec()?;
    // The default of 1 ms would turn a busy machine into a refusal.
    let limits = AuthorizerLimits { max_time: Duration::from_secs(60), ..Default::default() };
    let policy = AuthorizerBuilder::new().code("allow if true;")?.set_limits(limits);
    let (root, now) = (root.public(), SystemTime::now());
    Ok(Box::new(move || {
        let token = Biscuit::from(black_box(&token), root)?;
        let mut authorizer = (policy.clone())
            .fact(fact("tool", &[string("create_issue")]))?
            .fact(fact("repo", &[string(repo)]))?
            .fact(fact("server", &[string("urn:example:forge")]))?
            .fact(fact("time", &[date(&now)]))?
            .build(&token)?;
        match authorizer.authorize() {
            Ok(_) => Ok(true),
            Err(Token::FailedLogic(Logic::Unauthorized { .. })) => Ok(false),
            Err(other) => Err(other.into()),
        }
    }))
}
