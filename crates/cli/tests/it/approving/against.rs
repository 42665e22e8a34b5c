//! `check --against`, with a server that could never start.

use serde_json::{Value, json};

use crate::support::Home;

const ORIGINATE: &str = "absent_provenance = 'originate'";

fn widenings(old: (&str, &str), new: (&str, &str)) -> Vec<Value> {
    let home = Home::new();
    for (file, (top, server)) in [("elsewhere/old.toml", old), ("toolbound.toml", new)] {
        home.write(
            file,
            format!("{top}\n[servers.s]\ncommand = ['${{env:UNSET_HERE}}']\n{server}"),
        );
    }
    let ran = home.run(&["check", "--against", "elsewhere/old.toml", "--json"]);
    let found = ran.json()["widenings"].as_array().unwrap().clone();
    ran.exits(i32::from(!found.is_empty()));
    found
}

fn under(prefix: &str) -> String {
    format!("allow = [{{ tool = 'read', args.path = {{ prefix = '{prefix}' }} }}]\n")
}

#[test]
fn a_wider_rule_comes_with_a_call_that_shows_it() {
    let found = widenings((ORIGINATE, &under("/srv/acme/")), (ORIGINATE, &under("/srv/")));
    let path = found[0]["witness"]["arguments"]["path"].as_str().unwrap();
    assert!(path.starts_with("/srv") && !path.starts_with("/srv/acme/"), "{path}");
    let own = under("${config_dir}/data/");
    assert_eq!(widenings((ORIGINATE, &own), (ORIGINATE, &own)), [] as [Value; 0]);
}

#[test]
fn kinds_folding_and_no_rules_widen_with_a_witness() {
    let rules = under("/srv/");
    for (new, setting) in [
        (format!("{rules}kinds.read.path = 'text'"), "servers.s.kinds"),
        (format!("{rules}fold_case = true"), "servers.s.fold_case"),
        (String::new(), "servers.s.allow"),
    ] {
        let found = widenings((ORIGINATE, &rules), (ORIGINATE, &new));
        let shown = |it: &Value| it["setting"] == setting && it["witness"]["tool"] == "read";
        assert!(found.iter().any(shown), "{setting}: {found:?}");
    }
}

#[test]
fn each_setting_widens_one_way_only() {
    let audit = format!("{ORIGINATE}\nmode = 'audit'");
    let autonomous = format!("{ORIGINATE}\nhost = 'autonomous'");
    let flow = format!("{ORIGINATE}\nflow.name = 'f'");
    let (narrow, wide) = (under("/srv/acme/"), under("/srv/"));
    let tops = [
        ("mode", ORIGINATE, &*audit),
        ("absent_provenance", "absent_provenance = 'reject'", ORIGINATE),
        ("host", &*autonomous, ORIGINATE),
        ("flow", &*flow, ORIGINATE),
    ];
    let servers = [
        ("allow", &*narrow, &*wide),
        ("sandbox", "sandbox.network = []", "sandbox.network = ['example.com']"),
        ("sandbox", "sandbox.network = []", ""),
        ("confirm", "confirm.tools = ['a']", ""),
        ("confirm", "confirm.effect = 'writes-data'", "confirm.effect = 'destructive'"),
        ("results", "results.max_bytes = 10", "results.max_bytes = 20"),
        ("resources", "", "resources = 'live'"),
        ("labels", "", "labels.a.effect = 'read-only'"),
    ];
    let tops = tops.map(|(key, old, new)| (key.to_owned(), (old, ""), (new, "")));
    let servers = servers
        .map(|(key, old, new)| (format!("servers.s.{key}"), (ORIGINATE, old), (ORIGINATE, new)));
    for (setting, strict, lax) in tops.into_iter().chain(servers) {
        let found = widenings(strict, lax);
        assert_eq!((&found[0]["setting"], &found[0]["certain"]), (&json!(setting), &json!(true)));
        assert_eq!(widenings(lax, strict), [] as [Value; 0], "{setting}");
    }
}

#[test]
fn a_change_that_cannot_be_ranked_is_not_a_pass() {
    let found = widenings((ORIGINATE, ""), (ORIGINATE, "env.TOKEN = 'hunter2'"));
    assert_eq!(
        (&found[0]["setting"], &found[0]["certain"]),
        (&json!("servers.s.env"), &json!(false))
    );
    assert!(!found[0].to_string().contains("hunter2"));
}
