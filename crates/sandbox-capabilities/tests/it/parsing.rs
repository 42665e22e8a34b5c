use serde_json::json;
use toolbound_sandbox_capabilities::{Access, Capabilities, Host, NetworkRule};

#[test]
fn an_operators_fault_is_named_with_its_place() {
    for (block, message) in [
        (
            json!({"filesystem": {"read": ["/srv", "data"]}}),
            r#"filesystem.read[1]: "data" is not an absolute path"#,
        ),
        (
            json!({"filesystem": {"write": ["/srv/../etc"]}}),
            r#"filesystem.write[0]: "/srv/../etc" holds `..`; name the folder directly"#,
        ),
        (json!({"network": ["a b"]}), r#"network[0]: "a b" is not a host name or an IP address"#),
        (json!({"network": ["a:0"]}), r#"network[0]: "a:0" needs a port from 1 to 65535"#),
        (json!({"env": ["A=b"]}), r#"env[0]: "A=b" is not the name of one variable"#),
        (json!({"subprocess": "no"}), "subprocess: expected true or false"),
        (
            json!({"filesystem": {"wirte": []}}),
            r#"filesystem: "wirte" is not a known member; expected one of read, write"#,
        ),
        (json!([]), "expected an object"),
    ] {
        assert_eq!(Capabilities::from_value(&block).unwrap_err().to_string(), message);
        assert!(serde_json::from_value::<Capabilities>(block).is_err());
    }
}

#[test]
fn a_servers_bad_entry_grants_nothing_and_a_bad_shape_voids_the_block() {
    let entry = Capabilities::from_value_lenient(&json!({"network": ["a b", "c"], "gpu": true}));
    assert_eq!(entry.granted.to_value()["network"], json!(["c"]));
    assert_eq!(entry.faults.len(), 2);

    // The wrong type comes after the list of faults is full.
    let shape = Capabilities::from_value_lenient(&json!({
        "network": vec!["a b"; 100], "subprocess": true, "env": [1],
    }));
    assert!(shape.granted.is_empty());
    assert_eq!(shape.faults.len(), 32);
}

#[test]
fn quoted_text_is_inert_and_short() {
    let hostile = format!("\u{1b}[2J\u{202e}{}", "x".repeat(10_000));
    let fault = Capabilities::from_value(&json!({"network": [hostile]})).unwrap_err().to_string();
    assert!(fault.is_ascii() && !fault.contains('\u{1b}') && fault.len() < 400, "{fault}");
    assert_eq!(Access::read("/a\n\u{202e}").to_string(), r#"read "/a\n\u{202e}""#);
}

#[test]
fn a_network_entry_has_one_spelling() {
    for (written, spelling) in [
        ("API.Example.com.:443", "api.example.com:443"),
        ("*.Example.COM", "*.example.com"),
        ("::1", "[::1]"),
        ("[0:0::1]:80", "[::1]:80"),
        ("[::ffff:10.0.0.1]:80", "10.0.0.1:80"),
        ("_srv.1password.com", "_srv.1password.com"),
    ] {
        assert_eq!(written.parse::<NetworkRule>().unwrap().to_string(), spelling);
    }
    let long_label = "a".repeat(64);
    for malformed in [
        "",
        ".",
        "a..b",
        "-a",
        "a:",
        ":80",
        "a:+80",
        "a:080",
        "a:65536",
        "a:80:80",
        "[a]",
        "[::1",
        "[1.2.3.4]",
        "fe80::1%eth0",
        "u@a",
        "https://a",
        "10.0.0.0/8",
        "*a",
        "a.*",
        "*.",
        "*.*",
        "*:80",
        "*.a:80",
        "*.1.2.3.4",
        "127.1",
        "0x7f000001",
        "0177.0.0.1",
        "1.2.3.4.",
        "é.fr",
        &long_label,
    ] {
        assert!(malformed.parse::<NetworkRule>().is_err(), "{malformed}");
    }
    assert!("a:80".parse::<Host>().is_err());
}

#[test]
fn a_block_is_written_sorted_and_without_covered_entries() {
    let block = Capabilities::from_value(&json!({
        "network": ["b.example.com:1", "*.example.com", "a.org", "a.org:80"],
        "filesystem": {"read": ["/srv/b/", "/srv//a/./x", "/srv/a"]},
    }))
    .unwrap();
    let written = json!({
        "network": ["*.example.com", "a.org"],
        "filesystem": {"read": ["/srv/a", "/srv/b"], "write": []},
        "subprocess": false,
        "env": [],
    });
    assert_eq!(serde_json::to_value(&block).unwrap(), written);
    assert_eq!(serde_json::from_value::<Capabilities>(written).unwrap(), block);
}

#[cfg(unix)]
#[test]
fn a_file_name_that_is_not_utf8_is_judged_by_its_folder() {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

    let access = Access::read(OsStr::from_bytes(b"/srv/\xff/x"));
    let reading =
        |path| Capabilities::from_value(&json!({"filesystem": {"read": [path]}})).unwrap();
    assert!(reading("/srv").permits(&access));
    assert!(!reading("/srv/\u{fffd}").permits(&access));
    assert!(!reading("/srv/x").permits(&access));
    assert!(Capabilities::covering([&access]).is_empty());
}

#[test]
fn names_and_paths_hold_at_their_longest_and_fail_one_past_it() {
    let name = |bytes: usize| format!("{}.", "a".repeat(49)).repeat(5) + &"z".repeat(bytes - 250);
    assert_eq!([253, 254].map(|bytes| name(bytes).parse::<Host>().is_ok()), [true, false]);
    let reading = |bytes| json!({"filesystem": {"read": [format!("{:a<bytes$}", "/")]}});
    let is_valid = |bytes| Capabilities::from_value(&reading(bytes)).is_ok();
    assert_eq!([4096, 4097].map(is_valid), [true, false]);
}

#[test]
fn a_network_entry_says_what_it_names_and_permits() {
    let [inside, outside] = ["www.a.org", "b.org"].map(|host| host.parse::<Host>().unwrap());
    for (entry, is_any, host, port, permits) in [
        ("*", true, None, None, [true, true, true]),
        ("*.a.org", false, None, None, [true, true, false]),
        ("www.a.org", false, Some(&inside), None, [true, true, false]),
        ("www.a.org:80", false, Some(&inside), Some(80), [true, false, false]),
    ] {
        let rule: NetworkRule = entry.parse().unwrap();
        assert_eq!((rule.is_any(), rule.host(), rule.port()), (is_any, host, port), "{entry}");
        let asked = [(&inside, 80), (&inside, 81), (&outside, 80)];
        assert_eq!(asked.map(|(host, port)| rule.permits(host, port)), permits, "{entry}");
    }
}

#[test]
fn a_relative_path_or_one_with_a_nul_is_never_permitted() {
    let all = Capabilities::from_value(&json!({"filesystem": {"read": ["/"]}})).unwrap();
    let permitted = ["/srv", "srv", "/srv\0"].map(|path| all.permits(&Access::read(path)));
    assert_eq!(permitted, [true, false, false]);
}

#[test]
fn subprocesses_are_granted_only_by_name() {
    let blocks = [json!({}), json!({"subprocess": true})];
    let granted = blocks.map(|block| Capabilities::from_value(&block).unwrap().subprocess());
    assert_eq!(granted, [false, true]);
}
