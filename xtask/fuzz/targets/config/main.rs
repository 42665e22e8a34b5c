//! `toolbound.toml`, a publisher's labels file, `trust` blocks and `capabilities` blocks.
//!
//! Fields: a TOML text, an older one or a token's claims, and a path; or two blocks and a host or a
//! path to try on them.
#![no_main]

mod settings;

use std::ffi::OsString;
use std::sync::Arc;

use serde_json::Value;
use toolbound_config::{ConfigError, ConfigFile, Environment, Overrides};
use toolbound_fuzz::{fields, text};
use toolbound_publisher::LabelsFile;
use toolbound_sandbox_capabilities::{Access, Capabilities, Cidr, Host};
use toolbound_trust_policy::{Assessment, Hints, PartialLabels, Subject};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [first, second, subject] = fields(input);
    match [first, second].map(serde_json::from_slice::<Value>) {
        [Ok(a), Ok(b)] => blocks(&a, &b, text(subject)),
        _ => toml(text(first), text(second), text(subject)),
    }
});

fn parse(text: &str) -> Result<ConfigFile, ConfigError> {
    ConfigFile::parse("/toolbound.toml".into(), text.into(), Arc::new(NoFiles))
}

fn toml(text: &str, other: &str, subject: &str) {
    settings::claim(subject);
    let _ = LabelsFile::parse(text).map_err(|error| error.to_string());
    let config = match parse(text) {
        Ok(config) => config,
        Err(error) => return assert!(error.to_string().contains("toolbound.toml"), "{error}"),
    };
    for name in config.server_names() {
        let server = config.resolve(name, &Overrides::default()).map_err(|error| error.to_string());
        if let (Ok(server), Ok(claims)) = (server, serde_json::from_str(other)) {
            server.policy.callers.iter().for_each(|callers| settings::callers(callers, &claims));
        }
    }
    if let Err(error) = config.listen() {
        assert!(error.to_string().contains("toolbound.toml"), "{error}");
    }
    settings::widening(&config, parse(other).as_ref().unwrap_or(&config), subject);
    settings::edits(&config, subject);
}

/// A variable whose name is in upper case holds that name, and any other is unset.
struct NoFiles;

impl Environment for NoFiles {
    fn variable(&self, name: &str) -> Option<OsString> {
        (name == name.to_uppercase()).then(|| name.into())
    }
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
