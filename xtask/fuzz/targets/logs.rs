//! The audit log as a crash may leave it, the rules drafted from it, and text files' encodings.
//!
//! The input is the file.
#![no_main]

#[allow(dead_code, reason = "the binary uses the rest")]
#[path = "../../../crates/cli/src/commands/log/draft.rs"]
mod draft;
#[path = "../../../crates/cli/src/toml.rs"]
mod toml;

use std::fs;
use std::sync::LazyLock;

use serde_json::Value;
use tempfile::TempDir;
use toolbound_jcs::Document;
use toolbound_store::audit::{Line, Log, Reader, Rotation};
use toolbound_store::file::Text;

const LAST: &str = r#"{"after":"a restart"}"#;
static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    encoding(input);
    drafted(&records(input));
});

fn encoding(bytes: &[u8]) {
    let Ok(text) = Text::decode(bytes.to_vec(), "file") else { return };
    if !bytes.contains(&b'\r') {
        assert_eq!(text.encode(text.as_str()), bytes, "a file is saved as it was");
    }
}

/// Follows a log while it gets `bytes` in two writes, and then a guard's record.
fn records(bytes: &[u8]) -> Vec<String> {
    let path = FOLDER.path().join("audit.jsonl");
    let read = |reader: &mut Reader| -> Vec<Line> {
        std::iter::from_fn(|| reader.next_line().unwrap()).collect()
    };
    fs::write(&path, &bytes[..bytes.len() / 2]).unwrap();
    let mut follower = Reader::open(&path).unwrap();
    let mut followed = read(&mut follower);
    fs::write(&path, bytes).unwrap();
    Log::open(&path, Rotation::default()).unwrap().append(LAST.as_bytes()).unwrap();
    followed.extend(read(&mut follower));

    assert_eq!(followed, read(&mut Reader::open(&path).unwrap()), "following changes nothing");
    assert_eq!(followed.last(), Some(&Line::Record(LAST.into())), "damage costs no later record");
    let records = followed.into_iter();
    records
        .filter_map(|line| if let Line::Record(text) = line { Some(text) } else { None })
        .collect()
}

/// A caller chose the names and values, and must not get to write the config.
fn drafted(records: &[String]) {
    let mut draft = draft::RuleDraft::default();
    for record in records.iter().filter_map(|record| Document::parse(record.as_bytes()).ok()) {
        draft.observe(record.root());
    }
    let text = draft.to_toml();
    assert!(!text.contains(|c| c != '\n' && toolbound_wire::is_hidden(c)), "it is safe to print");
    let config: Value = toml_edit::de::from_str(&text).expect("a draft is TOML");
    for (server, rules) in draft.rules().as_object().unwrap() {
        let written = config["servers"][server]["allow"].as_array().cloned().unwrap_or_default();
        let with_args = |mut rule: Value| {
            rule.as_object_mut().unwrap().entry("args").or_insert(serde_json::json!({}));
            rule
        };
        assert_eq!(&written.into_iter().map(with_args).collect::<Value>(), rules);
    }
}
