//! Hosts' config files in JSON with comments, TOML and YAML: a wrap can always be undone.
//!
//! Fields: the host's file name, the file, and a record of wraps. Nothing
//! is read from that name or written to it.
#![no_main]

use std::path::Path;

use toolbound_fuzz::{fields, reached, text};
use toolbound_hosts::{GuardCommand, Mend, Names, Places, Record};

const FILES: [&str; 10] = [
    ".claude.json",
    ".codex/config.toml",
    ".continue/config.yaml",
    ".cursor/mcp.json",
    ".gemini/settings.json",
    ".vscode/mcp.json",
    ".zed/settings.json",
    "goose/config.yaml",
    "opencode.json",
    "unknown",
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [name, original, stored] = fields(input);
    let stored = Record::parse(stored).ok();
    if let Some(stored) = &stored {
        assert!(Record::parse(stored.to_json().as_bytes()).expect("a saved record") == *stored);
    }
    let name = FILES.into_iter().find(|known| *known == text(name)).unwrap_or("unknown");
    let places = Places::new("/nonexistent", "/nonexistent/.config", "/nonexistent/project");
    let Ok(file) = places.recognise(Path::new(name), original) else { return };
    let guard = GuardCommand::new(Path::new("/bin/toolbound"), None).unwrap();
    let wrap = |bytes: &[u8], record: &Record| {
        file.plan_wrap(bytes, &guard, &mut Names::default(), record, |_| true)
    };
    let Ok(plan) = wrap(original, &Record::default()) else { return };
    let record = Record::parse(plan.record.to_json().as_bytes()).expect("a saved record");
    for server in &plan.servers {
        assert!(!format!("{}{}", server.before, server.after).chars().any(char::is_control));
        let _ = file.lookup(&plan.bytes, &server.wrapped.entry, |name| Some(name.to_owned()));
    }

    let entries = file.inspect(&plan.bytes).expect("the wrapped file");
    assert!(entries.iter().filter(|entry| entry.is_guarded()).count() >= plan.servers.len());
    assert_eq!(wrap(&plan.bytes, &record).expect("a second wrap").bytes, plan.bytes);
    // The record may be damaged, or be another file's.
    if let Some(Ok(undone)) = stored.map(|stored| file.plan_unwrap(&plan.bytes, &stored, |_| true))
    {
        reached!("an unwrap by a stored record");
        file.inspect(&undone.bytes).expect("an unwrap leaves a file that can be read");
    }
    if let Some(server) = plan.servers.first() {
        let moved = |bytes: &[u8], from: &str, to: &str| {
            let (entry, paths) = (server.wrapped.entry.clone(), vec![(from.into(), to.into())]);
            file.plan_mend(bytes, &[Mend { entry, paths }]).expect("a mend")
        };
        reached!("a guard that has moved");
        let there = moved(&plan.bytes, "/bin/toolbound", "/opt/a b/toolbound");
        assert!(
            there != plan.bytes
                && moved(&there, "/opt/a b/toolbound", "/bin/toolbound") == plan.bytes
        );
    }
    // An entry that was wrapped already may go by the name of a new one.
    if file.inspect(original).unwrap().iter().all(|entry| !entry.is_guarded()) {
        let undone = file.plan_unwrap(&plan.bytes, &record, |_| true).expect("an unwrap");
        assert_eq!(String::from_utf8_lossy(&undone.bytes), String::from_utf8_lossy(original));
    } else {
        let _ = file.plan_unwrap(&plan.bytes, &record, |_| true);
    }
});
