use serde_json::{Value, json};

use crate::support::{Host, Profile};

#[test]
fn a_hosts_file_is_wrapped_run_and_restored_byte_for_byte() {
    for name in [
        r"AppData\Roaming\Claude\claude_desktop_config.json",
        r"AppData\Local\Packages\Claude_pzs8sxrjxfjjc\LocalCache\Roaming\Claude\claude_desktop_config.json",
        r".cursor\mcp.json",
    ] {
        let profile = Profile::new();
        let entry =
            json!({ "command": "cmd", "args": ["/c", "node", profile.home.join("server.js")] });
        let before =
            format!("{:#}\n", json!({ "mcpServers": { "s": entry } })).replace('\n', "\r\n");
        let file = profile.write(name, &before);
        assert!(profile.run("wrap --yes", 0).contains(name));
        let after = profile.read(name);
        assert_eq!(after.matches('\n').count(), after.matches("\r\n").count());
        assert!(!after.contains('?'), "{after}");

        profile.run("approve s --yes", 0);
        assert!(profile.run("doctor", 0).contains("s is guarded"));
        let entry = &serde_json::from_str::<Value>(&after).unwrap()["mcpServers"]["s"];
        let args = entry["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
        let mut guard = std::process::Command::new(entry["command"].as_str().unwrap());
        let usual = profile.command(&[]);
        guard
            .args(args)
            .env_clear()
            .envs(usual.get_envs().filter_map(|(name, it)| Some((name, it?))));
        let mut host = Host::start(guard);
        assert_eq!(host.tools(), ["about", "spawn"]);
        host.finish();

        profile.run("unwrap --yes", 0);
        assert_eq!(std::fs::read(file).unwrap(), before.as_bytes());
    }
}
