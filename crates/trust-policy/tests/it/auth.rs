use serde_json::json;
use toolbound_trust_policy::{
    AuthDecision, AuthPosture, Credentials, HostKind, Locality, Unauthenticated, decide_auth,
};

#[test]
fn only_a_boolean_declares_a_posture() {
    assert_eq!(AuthPosture::new(Some(&json!(true)), Credentials::NotSent), AuthPosture::Required);
    assert_eq!(AuthPosture::new(Some(&json!(false)), Credentials::Sent), AuthPosture::Open);
    assert_eq!(
        AuthPosture::new(Some(&json!("true")), Credentials::NotSent),
        AuthPosture::Undeclared
    );
    assert_eq!(AuthPosture::new(None, Credentials::Sent), AuthPosture::Credentialed);
}

#[test]
fn only_an_unauthenticated_third_party_is_warned_of_or_denied() {
    use {HostKind::*, Unauthenticated::*};

    for posture in [AuthPosture::Open, AuthPosture::Undeclared] {
        let remote = |host, operator| decide_auth(posture, Locality::ThirdParty, host, operator);
        assert_eq!(remote(Interactive, ByHost), AuthDecision::Warn);
        assert_eq!(remote(Autonomous, ByHost), AuthDecision::Deny);
        assert_eq!(remote(Autonomous, OptedIn), AuthDecision::OptedIn);
        for local in [Locality::Stdio, Locality::Loopback] {
            assert_eq!(decide_auth(posture, local, Autonomous, ByHost), AuthDecision::Local);
        }
    }
    for posture in [AuthPosture::Required, AuthPosture::Credentialed] {
        let decision = decide_auth(posture, Locality::ThirdParty, Autonomous, ByHost);
        assert_eq!(decision, AuthDecision::Authenticated);
    }
}

#[test]
fn each_decision_has_its_code() {
    use AuthDecision::*;

    assert_eq!(
        [Local, Authenticated, OptedIn, Warn, Deny].map(|decision| decision.code()).join(" "),
        "auth.local auth.authenticated auth.opted-in auth.unauthenticated auth.unauthenticated-denied"
    );
}
