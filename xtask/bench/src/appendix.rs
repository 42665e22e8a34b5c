//! The worked example of SEP-3246's Appendix A, which most rows use.

pub(crate) const TOOL: &str = "create_issue";
pub(crate) const INSIDE: &str = r#"{"repo":"acme/app","title":"Fix login"}"#;
/// Inside the host's bound and outside the planner's.
pub(crate) const OUTSIDE: &str = r#"{"repo":"acme/docs","title":"Fix login"}"#;

pub(crate) const HOST_BOUND: &str = r#"[{"tool":"create_issue","args":{"repo":{"in":["acme/app","acme/docs"]}}},{"tool":"read_file","args":{"path":{"prefix":"/srv/acme/"}}}]"#;
pub(crate) const NARROW_RULE: &str = r#"{"tool":"create_issue","args":{"repo":{"eq":"acme/app"}}}"#;

pub(crate) fn narrow_bound() -> String {
    format!("[{NARROW_RULE}]")
}

pub(crate) fn hop(component: &str, bound: &str) -> String {
    format!(r#"{{"component":"{component}","bound":{bound}}}"#)
}

pub(crate) fn provenance(hops: &[String]) -> String {
    format!(r#"{{"v":1,"chain":[{}]}}"#, hops.join(","))
}

/// The host's hop and the planner's.
pub(crate) fn two_hops(planner: &str) -> [String; 2] {
    [hop("host", HOST_BOUND), hop(planner, &narrow_bound())]
}

/// The `params` of a call under the first two hops.
pub(crate) fn params(arguments: &str, planner: &str) -> String {
    params_under(arguments, &two_hops(planner))
}

pub(crate) fn params_under(arguments: &str, hops: &[String]) -> String {
    let provenance = provenance(hops);
    format!(
        r#"{{"name":"{TOOL}","arguments":{arguments},"_meta":{{"io.noescalation/provenance":{provenance}}}}}"#
    )
}
