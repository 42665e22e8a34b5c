//! Appendix A's chain as three Cedar policy sets, all of which must allow the call.

use std::hint::black_box;

use anyhow::Result;
use cedar_policy::{Authorizer, Context, Decision, Entities, EntityUid, PolicySet, Request};

use crate::Decide;

const HOST: &str = r#"
permit(principal, action == Action::"create_issue", resource) when { ["acme/app", "acme/docs"].contains(context.repo) };
permit(principal, action == Action::"read_file", resource) when { context.path like "/srv/acme/*" };"#;
const NARROW: &str = r#"permit(principal, action == Action::"create_issue", resource) when { context.repo == "acme/app" };"#;

/// The policies and the request are all built beforehand.
pub(crate) fn prebuilt(repo: &str) -> Result<Decide> {
    let (hops, request) = (hops()?, request(&parties()?, &arguments(repo))?);
    let (authorizer, entities) = (Authorizer::new(), Entities::empty());
    Ok(Box::new(move || Ok(allows(&authorizer, &hops, black_box(&request), &entities))))
}

/// The policies and the arguments are parsed for each call.
pub(crate) fn parsing(repo: &str) -> Decide {
    let (parties, arguments) = (parties().expect("the names are valid"), arguments(repo));
    let (authorizer, entities) = (Authorizer::new(), Entities::empty());
    Box::new(move || Ok(allows(&authorizer, &hops()?, &request(&parties, &arguments)?, &entities)))
}

fn hops() -> Result<[PolicySet; 3]> {
    Ok([black_box(HOST).parse()?, black_box(NARROW).parse()?, black_box(NARROW).parse()?])
}

fn arguments(repo: &str) -> String {
    format!(r#"{{"repo":"{repo}","title":"Fix login"}}"#)
}

fn parties() -> Result<[EntityUid; 3]> {
    Ok([
        r#"Agent::"worker""#.parse()?,
        r#"Action::"create_issue""#.parse()?,
        r#"Server::"forge""#.parse()?,
    ])
}

fn request(parties: &[EntityUid; 3], arguments: &str) -> Result<Request> {
    let [principal, action, resource] = parties.clone();
    Ok(Request::new(principal, action, resource, Context::from_json_str(arguments, None)?, None)?)
}

fn allows(by: &Authorizer, hops: &[PolicySet], request: &Request, entities: &Entities) -> bool {
    hops.iter().all(|hop| by.is_authorized(request, hop, entities).decision() == Decision::Allow)
}
