//! Package runners' command lines, npm's and uv's locks, pins, and what stands before a program on Windows.
//!
//! Fields: a command, with a tab for a space inside a word; and a lock, a pin or a batch file.
#![no_main]
#![allow(dead_code, reason = "the crate uses the rest of its files")]

// The readers are private to their crate, so their source is compiled in here.
#[path = "../../../crates/packages/src/npm_lock.rs"]
mod npm_lock;
#[path = "../../../crates/packages/src/request.rs"]
mod request;
#[path = "../../../crates/packages/src/shim.rs"]
mod shim;
#[path = "../../../crates/packages/src/uv_text.rs"]
mod uv_text;

/// What `shim` takes from its own crate.
mod files {
    pub(crate) use std::fs::read;
}

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Component, Path};
use std::sync::LazyLock;

use serde_json::{Value, json};
use tempfile::TempDir;
use toolbound_config::Launch;
use toolbound_fuzz::{fields, reached, text};
use toolbound_regate::{Ecosystem, Package, Pin};

use self::request::Request;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [line, file] = fields(input);
    let words = Vec::from_iter(text(line).split(' ').map(|it| it.replace('\t', " ").into()));
    cmd(&words[1..]);
    batch_file(text(file));
    if let Ok(pin) = Pin::parse(file) {
        reached!("a pin in a lock");
        pinned(&pin);
    }
    let _ = (uv_text::passes_over_a_release(text(file)), uv_text::least_python(text(file)));

    let Some(Ok(request)) = Request::of(&Launch::new(words.clone())) else { return };
    command(&request, &words);
    match request.ecosystem {
        Ecosystem::Npm => npm(&request, &serde_json::from_slice(file).unwrap_or_default()),
        Ecosystem::Python => uv(&request, text(file)),
        Ecosystem::Image => image(&request, &words),
    }
});

/// These words are handed to a package manager.
fn command(request: &Request, words: &[OsString]) {
    for spec in request.requested() {
        assert!(spec.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '@'), "{spec}");
        assert!(request.is_image() || !spec.contains([':', '\\', '#']), "{spec} is an address");
    }
    assert!(request.options.iter().all(|option| option.starts_with('-')));
    let own = |words: &[OsString]| Vec::from_iter(words.iter().filter(|it| *it != "--").cloned());
    assert!(own(words).ends_with(&own(&request.args)), "the server gets its own arguments");
}

fn image(request: &Request, words: &[OsString]) {
    reached!("an image");
    let replaced = words.iter().rev().nth(request.args.len()).unwrap();
    assert_eq!(replaced, request.main(), "the digest takes the image's place");
    assert!(request.main().starts_with(&request.name()) && !request.name().contains('@'));
}

fn npm(request: &Request, lock: &Value) {
    let Ok(pin) = npm_lock::pin_from(request, lock) else { return };
    reached!("a pin from npm's lock");
    assert!(request.is_met_by(&pin));
    pinned(&pin);
    for (at, entry) in lock["packages"].as_object().unwrap() {
        let package = pin.packages().find(|package| npm_lock::folder_of(package) == *at);
        let has_hash = |it: &Package| {
            entry["integrity"].as_str().unwrap().split(' ').all(|hash| it.hashes.contains(hash))
        };
        assert!(
            at.is_empty() || entry["inBundle"] == true || package.is_some_and(has_hash),
            "{at}"
        );
    }

    // A folder whose parent has no entry gets one with no hash, which no pin takes.
    let written = json!({ "packages": npm_lock::lock_entries(&pin) });
    let Ok(again) = npm_lock::pin_from(request, &written) else { return };
    reached!("a lock from a pin");
    let archives = |pin: &Pin| {
        BTreeSet::from_iter(pin.packages().map(|it| Package { when: None, ..it.clone() }))
    };
    assert_eq!(archives(&again), archives(&pin), "npm is asked for what was pinned");
}

fn uv(request: &Request, requirements: &str) {
    let all = uv_text::packages_from(requirements);
    let Some(main) = all.iter().find(|it| it.name == request.name()).cloned() else { return };
    let rest = all.iter().filter(|it| **it != main).cloned().collect();
    let requested = request.requested().to_vec();
    let Ok(pin) = Pin::new(Ecosystem::Python, requested, None, main, rest) else { return };
    reached!("a pin from uv's requirements");
    assert!(request.is_met_by(&pin));
    pinned(&pin);
    let written = String::from_iter(pin.packages().map(uv_text::requirement_line));
    assert_eq!(uv_text::packages_from(&written), all, "uv is asked for what was pinned");
}

/// A pin may come from a lock that someone else wrote.
fn pinned(pin: &Pin) {
    let saved = Pin::parse(pin.to_json().as_bytes()).expect("a saved pin");
    assert!(saved == *pin && saved.changes_from(pin).is_empty());
    assert!(!pin.to_string().contains(char::is_control));
    for package in pin.packages() {
        let folder = npm_lock::folder_of(package);
        let is_name = |part| matches!(part, Component::Normal(_));
        assert!(
            folder.starts_with("node_modules/") && Path::new(&folder).components().all(is_name)
        );

        let line = uv_text::requirement_line(package);
        let options = line.split_whitespace().filter(|word| word.starts_with('-'));
        let hashes = package.hashes.iter().map(|hash| format!("--hash={hash}"));
        assert!(line.lines().count() == 1 && options.eq(hashes), "{line} has an option of its own");
    }
    npm_lock::lock_entries(pin);
}

/// The words are started without cmd.exe, so it must have read none of them as its own syntax.
fn cmd(args: &[OsString]) {
    let Some(words) = shim::behind_cmd(args) else { return };
    reached!("a command behind cmd.exe");
    let text = |words: &[OsString]| Vec::from_iter(words.iter().map(|it| it.display().to_string()));
    let (given, words) = (text(args), text(&words));
    let bare = |words: &[String]| words.concat().replace(char::is_whitespace, "");
    assert!(bare(&given).ends_with(&bare(&words)));
    for word in words {
        let is_quoted = word.contains(' ');
        assert!(
            !word.contains(['%', '"']) && (is_quoted || !word.contains(['&', '|', '<', '>', '^']))
        );
    }
}

fn batch_file(text: &str) {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());
    if !text.contains("%*") {
        return;
    }
    let file = FOLDER.path().join("server.cmd");
    std::fs::write(&file, text).unwrap();
    let Some(words) = shim::behind_batch_file(&file) else { return };
    reached!("a script behind a batch file");
    let [program, options @ .., script] = &words[..] else { panic!("{words:?}") };
    assert!(program == "node" && Path::new(script).is_absolute());
    for option in options.iter().map(|it| it.to_str().unwrap()) {
        assert!(text.contains(option) && !option.contains(['%', '"']));
    }
}
