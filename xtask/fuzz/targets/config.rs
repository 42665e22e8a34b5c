//! `toolbound.toml`, a publisher's labels file, `trust` blocks and `capabilities` blocks.
//!
//! Fields: a TOML text; or two blocks and a host or a path to try on them.
#![no_main]

use serde_json::Value;
use toolbound_fuzz::{fields, text};
use toolbound_publisher::LabelsFile;
use toolbound_runtime::{Config, Options};
use toolbound_sandbox_capabilities::{Access, Capabilities, Cidr, Host};
use toolbound_trust_policy::{Assessment, Hints, PartialLabels, Subject};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [first, second, subject] = fields(input);
    match [first, second].map(serde_json::from_slice::<Value>) {
        [Ok(a), Ok(b)] => blocks(&a, &b, text(subject)),
        _ => toml(text(first)),
    }
});

fn toml(text: &str) {
    let _ = LabelsFile::parse(text).map_err(|error| error.to_string());
    let config = match Config::parse("/nonexistent/toolbound.toml".into(), text.to_owned()) {
        Ok(config) => config,
        Err(error) => return assert!(error.to_string().contains("toolbound.toml"), "{error}"),
    };
    if names_no_file(text) {
        for name in config.server_names() {
            let _ = config.server(name, &Options::default()).map_err(|error| error.to_string());
        }
    }
}

/// Resolving a server opens the files that a config names, which a fuzzer must not choose.
fn names_no_file(text: &str) -> bool {
    const TOP: &str = "version component absent_provenance host mode limits flow audit servers";
    const SERVER: &str = "command url env cwd id allow kinds fold_case labels prompt_labels \
        resource_labels resources confirm results sandbox isolate accept_unenforced";
    let only = |table: Option<&dyn toml_edit::TableLike>, keys: &str| {
        table.is_some_and(|table| table.iter().all(|(key, _)| keys.split(' ').any(|k| k == key)))
    };
    let document: toml_edit::DocumentMut = text.parse().expect("it was read as a config");
    let servers = document.get("servers").and_then(toml_edit::Item::as_table_like);
    only(Some(document.as_table()), TOP)
        && servers.is_some_and(|all| all.iter().all(|(_, one)| only(one.as_table_like(), SERVER)))
}

fn blocks(a: &Value, b: &Value, subject: &str) {
    let _ = (Hints::new(Some(a), Some(b)).unreviewed_labels(), subject.parse::<Cidr>());
    let operator = PartialLabels::from_value(b).unwrap_or_default();
    let labels = |operator| *Assessment::signed(Subject::Tool, Some(a), operator).labels();
    if let Some(effect) = operator.effect {
        assert!(labels(&operator).effect >= effect, "a publisher cannot lower an operator's label");
    }

    let [a, b] = [a, b].map(|block| {
        let lenient = Capabilities::from_value_lenient(block);
        assert_eq!(Capabilities::from_value(block).is_ok(), lenient.faults.is_empty());
        assert_eq!(Capabilities::from_value(&lenient.granted.to_value()).unwrap(), lenient.granted);
        lenient.granted
    });
    let (joined, capped) = (a.join(&b), a.capped_by(&b));
    assert!(capped.is_within(&a) && capped.is_within(&b) && a.is_within(&joined));

    let mut accesses = vec![Access::read(subject), Access::write(subject), Access::env(subject)];
    if let Ok(host) = subject.parse::<Host>() {
        assert_eq!(host.to_string().parse::<Host>().unwrap(), host);
        accesses.extend([1, 443].map(|port| Access::connect(host.clone(), port)));
    }
    for access in &accesses {
        let (in_a, in_b) = (a.permits(access), b.permits(access));
        assert_eq!(joined.permits(access), in_a || in_b, "{access}");
        assert_eq!(capped.permits(access), in_a && in_b, "{access}");
        assert!(!a.is_within(&b) || !in_a || in_b, "{access}");
    }
}
