use crate::vectors;

/// An adapter that gives every case the same reply.
fn always(reply: &str) -> String {
    format!(
        r#"while read -r line; do id=${{line#*\"id\":}}; printf '{{"id":%s,{reply}}}\n' "${{id%%,*}}"; done"#
    )
}

#[test]
fn a_wrong_answer_fails_and_our_codes_are_not_demanded() {
    let (status, printed) = vectors(&["jcs", "--against", &always(r#""answer":{"valid":false}"#)]);
    assert_eq!(status, 1);
    assert!(printed.contains("FAIL jcs/number/zeros (RFC 8785 §3.2.2.3)"), "{printed}");
    assert!(printed.contains("FAIL jcs/large-integer/i64-max (our ruling: "), "{printed}");
    assert!(!printed.contains("jcs/refuse/"), "{printed}");
}

#[test]
fn rulings_can_be_left_out() {
    let adapter = always(r#""answer":{}"#);
    let (_, printed) = vectors(&["jcs", "--spec-only", "--against", &adapter]);
    assert!(printed.contains("FAIL jcs/") && !printed.contains("our ruling"), "{printed}");
}

#[test]
fn skipping_everything_is_no_pass() {
    let (status, printed) = vectors(&["jcs", "--against", &always(r#""skip":"later""#)]);
    assert_eq!(status, 1);
    assert!(printed.contains("no case was answered"), "{printed}");
}

#[test]
fn an_adapter_that_breaks_the_protocol_ends_the_run() {
    for (adapter, cause) in [
        ("true", "ended without answering"),
        ("echo ready", "not JSON"),
        (r#"echo '{"id":"other","answer":{}}'"#, "another id"),
        (&always(r#""valid":true"#), "either `answer` or `skip`"),
    ] {
        let (status, printed) = vectors(&["jcs", "--against", adapter]);
        assert!(status == 2 && printed.contains(cause), "{printed}");
    }
}

#[test]
fn a_mistyped_suite_is_an_error() {
    let (status, printed) = vectors(&["jsc"]);
    assert!(status == 2 && printed.contains("no suite \"jsc\""), "{printed}");
}
