//! What a config gives callers and listeners, its comparison with an older one, and edits to it.

use std::path::Path;
use std::sync::LazyLock;

use serde_json::{Map, Value, json};
use toolbound_config::{ConfigFile, NewServer, ServerSettings, toml_string};
use toolbound_fuzz::reached;
use toolbound_guard::Callers;
use toolbound_provenance_lattice::Call;
use toolbound_regate::Lock;

use crate::parse;

pub(crate) fn callers(callers: &Callers, claims: &Map<String, Value>) {
    let rights = callers.rights(Some(claims));
    assert!(callers.rights(None).is_empty(), "no token, no rights");
    assert_eq!(callers.gives_anything(claims), !rights.is_empty());
    if !rights.is_empty() {
        reached!("a caller with rights");
        let groups = callers.groups_of(claims);
        assert!(!groups.is_empty() && rights.tables().iter().all(|it| groups.contains(it)));
    }
}

/// Whatever a claim holds, it is only text in a rule, and opens nobody else's folder or host.
pub(crate) fn claim(subject: &str) {
    static SERVER: LazyLock<ServerSettings> = LazyLock::new(|| {
        let config = r#"absent_provenance = "originate"
            servers.s.command = ["s"]
            [callers.all]
            claims = { groups = "all" }
            servers.s.allow = [
              { tool = "t", args.x.glob = "/home/${claim:sub}/**" },
              { tool = "t", args.x.prefix = "/home/${claim:sub}" },
              { tool = "t", args.x.prefix = "https://${claim:sub}.example.org/" },
            ]"#;
        parse(config).unwrap().offline("s").unwrap()
    });
    let claims = json!({ "groups": "all", "sub": subject });
    let rights = SERVER.policy.callers.as_ref().unwrap().rights(claims.as_object());
    for value in ["/home/ann/x", "https://ann.example.org/x", "https://example.com/x", "/etc/x"] {
        let arguments = json!({ "x": value });
        let call = Call::from_value("t", Some(&arguments), &SERVER.policy.kinds);
        if rights.tools().unwrap().admit(None, &call).is_ok() {
            reached!("a rule with a claim in it");
            assert!(value.contains("ann") && subject.eq_ignore_ascii_case("ann"), "{value}");
        }
    }
}

/// An edit that is said to widen nothing admits no new call.
pub(crate) fn widening(new: &ConfigFile, old: &ConfigFile, path: &str) {
    let Ok(found) = new.widenings(old, None, &Lock::default()) else { return };
    if new.text() == old.text() {
        assert!(!found.iter().any(|it| it.is_certain), "a config widens itself");
    }
    let arguments = json!({ "path": path });
    for name in new.server_names().filter(|_| found.is_empty()) {
        let admits = |config: &ConfigFile| {
            let policy = config.offline(name).expect("it was compared").policy;
            let call = Call::from_value("read", Some(&arguments), &policy.kinds);
            policy.bound.as_ref().is_none_or(|rules| rules.admit(None, &call).is_ok())
        };
        if admits(new) {
            reached!("an edit that widens nothing");
            assert!(admits(old), "{name} admits more");
        }
    }
}

/// A server chose the text, and it must come back as it was.
pub(crate) fn edits(config: &ConfigFile, text: &str) {
    let written: Value = toml_edit::de::from_str(&format!("a = {}", toml_string(text))).unwrap();
    assert_eq!(written, json!({ "a": text }));

    let server = NewServer::new("added").set("command", ["s"]).unwrap();
    let Ok(added) = config.with_server(server) else { return };
    let removed = added.without_server("added").expect("it was just added");
    assert!(removed.server_names().eq(config.server_names()));
    if text.starts_with('/')
        && let Ok(granted) = added.with_exception("added", "read", text)
        && let Ok(server) = granted.offline("added")
    {
        reached!("a path granted in a config");
        assert!(server.sandboxing.baseline.read.iter().eq([Path::new(text)]), "{}", granted.text());
    }
}
