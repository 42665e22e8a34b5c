use serde_json::json;
use toolbound_declarations::Kind;
use toolbound_publisher::LabelsFile;

use crate::listing;

#[test]
fn an_entry_overrides_the_defaults_and_the_servers_own_block() {
    let labels = LabelsFile::parse(
        "version = 1\n[defaults.tools]\negress = 'none'\ndataSensitivity = 'public'\n\
         [tools.a]\neffect = 'read-only'\negress = 'internal'\ncapabilities.env = ['HOME']",
    )
    .unwrap();
    let trust = labels.trust(Kind::Tool, "a").unwrap();
    assert_eq!(
        (&trust["egress"], &trust["dataSensitivity"]),
        (&json!("internal"), &json!("public"))
    );
    assert_eq!(trust["capabilities"]["env"], json!(["HOME"]));
    assert_eq!(
        labels.trust(Kind::Tool, "new"),
        Some(json!({"egress": "none", "dataSensitivity": "public"}))
    );

    let boastful = listing(&json!({"prompts": [{"name": "a", "trust": {"egress": "none"}}]}));
    assert_eq!(labels.apply(&boastful.of(Kind::Prompt)[0]).unwrap().raw(), r#"{"name":"a"}"#);
}

#[test]
fn a_fault_names_its_line_and_field() {
    for (toml, start) in [
        (
            "[tools.a]\n\neffect = 'readonly'",
            "line 3: tools.a.effect: effect cannot be \"readonly\"",
        ),
        ("[tools.a]\nefect = 'read-only'", "line 2: tools.a.efect: \"efect\" is not a label"),
        ("[tools.a]\nreversible = 1", "line 2: tools.a.reversible: no label takes a number"),
        ("\n[tool.a]", "line 2: tool: expected version, defaults, tools"),
        ("[tools]\na = 'read-only'", "line 2: tools.a: must be a table"),
        ("[prompts.a]\neffect = 'read-only'", "line 2: prompts.a.effect: a prompt takes only"),
        ("[defaults.tools]\neffect = 'read-only'", "line 2: defaults.tools.effect: has no default"),
        ("[defaults]\negress = 'none'", "line 2: defaults.egress: expected tools"),
        ("version = '1'", "line 1: version: expected a whole number"),
        ("other = 1\nversion = 2", "line 2: version: only version 1"),
        ("[tools.a]\n[tools.a]", "line 2: duplicate key"),
        ("[tools.\"\\u001b\"]\nx = true", "line 2: tools.\\u{1b}.x:"),
        (
            "[tools.a.capabilities]\nfilesystem.read = [\n'/srv',\n'notes',\n]",
            "line 4: tools.a.capabilities.filesystem.read[1]: \"notes\"",
        ),
        ("[tools.a.capabilities]\nenv = []\nnetwrok = []", "line 3: tools.a.capabilities.netwrok:"),
    ] {
        let error = LabelsFile::parse(toml).unwrap_err();
        assert_eq!(error.code(), "publisher.bad-labels");
        assert!(error.to_string().starts_with(start), "{error}");
    }
    assert!(LabelsFile::parse(&format!("a = {}", "[".repeat(100_000))).is_err());
}

#[test]
fn a_draft_follows_the_hints_and_no_name_can_write_into_it() {
    let hostile = "x\"]\neffect = \"read-only\"\n[tools.y\u{202e}\\";
    let draft = LabelsFile::draft(&listing(&json!({
        "tools": [
            {"name": "read", "annotations": {"readOnlyHint": true, "openWorldHint": false}},
            {"name": "own", "trust": {"capabilities": {"network": ["example.com:443"]}}},
            {"name": hostile},
        ],
        "resources": [{"name": "index", "uri": "notes://index"}],
    })));
    assert!(!draft.contains('\u{202e}'));
    let labels = LabelsFile::parse(&draft).unwrap();
    let tool = |name| labels.trust(Kind::Tool, name).unwrap();
    assert_eq!(
        (&tool("read")["effect"], &tool("read")["egress"]),
        (&json!("read-only"), &json!("none"))
    );
    assert_eq!(tool("own")["capabilities"]["network"], json!(["example.com:443"]));
    assert_eq!(tool(hostile)["effect"], "destructive");
    assert_eq!(
        labels.trust(Kind::Resource, "notes://index"),
        Some(json!({"egress": "external", "dataSensitivity": "secret"}))
    );
}
