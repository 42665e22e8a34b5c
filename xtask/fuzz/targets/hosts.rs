//! Hosts' config files in JSON with comments, TOML and YAML: a wrap can always be undone.
//!
//! Fields: the host's file name, and the file. Nothing is read from that name or written to it.
#![no_main]

use std::path::Path;

use toolbound_fuzz::{fields, text};
use toolbound_hosts::{GuardCommand, Names, Places, Record};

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
    let [name, original] = fields(input);
    let _ = Record::parse(original);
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
    // An entry that was wrapped already may go by the name of a new one.
    if file.inspect(original).unwrap().iter().all(|entry| !entry.is_guarded()) {
        let undone = file.plan_unwrap(&plan.bytes, &record, |_| true).expect("an unwrap");
        assert_eq!(String::from_utf8_lossy(&undone.bytes), String::from_utf8_lossy(original));
    } else {
        let _ = file.plan_unwrap(&plan.bytes, &record, |_| true);
    }
});
