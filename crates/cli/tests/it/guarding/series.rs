//! SEP-3246's Appendix A, as three guards in series.

use serde_json::json;

use crate::support::{BINARY, Home, Host, reason, tool};

#[test]
fn three_guards_reproduce_the_worked_delegation() {
    let home = Home::new();
    home.declare(&json!({ "tools": [tool("create_issue", "Files an issue."), tool("read_file", "Reads a file.")] }));
    let issue = |repo: &str| format!("{{ tool = \"create_issue\", args.repo = {repo} }}");
    let guards = [
        ("worker", "reject", issue(r#"{ in = ["acme/app", "evil/pwn"] }"#)),
        ("planner", "reject", issue(r#"{ eq = "acme/app" }"#)),
        (
            "host",
            "originate",
            issue(r#"{ in = ["acme/app", "acme/docs"] }"#)
                + r#", { tool = "read_file", args.path = { prefix = "/srv/acme/" } }"#,
        ),
    ];
    let mut command = home.server_command();
    for (name, absent, rules) in guards {
        let text = format!(
            "component = \"{name}\"\nabsent_provenance = \"{absent}\"\n[servers.s]\ncommand = {}\nallow = [{rules}]",
            json!(command)
        );
        let config = home.write(&format!("{name}/toolbound.toml"), text).display().to_string();
        home.run(&["approve", "s", "--yes", "--config", &config]).exits(0);
        command = [BINARY, "run", "s", "--config", &config].map(str::to_owned).into();
    }
    let mut first = home.program(&command[0]);
    first.args(&command[1..]);
    let mut host = Host::start(first);
    host.initialize(&json!({}));
    assert_eq!(host.tools(), ["create_issue"]);

    assert_eq!(
        reason(&host.call("create_issue", json!({ "repo": "acme/app", "title": "Fix login" }))),
        "admitted"
    );
    for (repo, refuser) in [("acme/docs", "planner"), ("evil/pwn", "host")] {
        let error = &host.call("create_issue", json!({ "repo": repo }))["error"];
        assert_eq!(
            (&error["code"], &error["data"]["component"]),
            (&json!(-32001), &json!(refuser))
        );
    }
    assert_eq!(host.call("read_file", json!({ "path": "/srv/acme/x" }))["error"]["code"], -32001);

    let only_app = json!([{ "tool": "create_issue", "args": { "repo": { "eq": "acme/app" } } }]);
    let [call] = &home.calls_received()[..] else { panic!("exactly one call arrives") };
    assert_eq!(
        call["_meta"]["io.noescalation/provenance"],
        json!({ "v": 1, "chain": [
            { "component": "host", "bound": [
                { "tool": "create_issue", "args": { "repo": { "in": ["acme/app", "acme/docs"] } } },
                { "tool": "read_file", "args": { "path": { "prefix": "/srv/acme/" } } },
            ] },
            { "component": "planner", "bound": only_app },
            // The worker's wider policy is cut down to what it received.
            { "component": "worker", "bound": only_app },
        ] })
    );
}
