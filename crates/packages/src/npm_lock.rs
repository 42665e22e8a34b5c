//! From npm's lock to a pin, and back. Nothing here does I/O.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};
use toolbound_regate::{Ecosystem, Package, Pin};

use crate::Request;

const PLATFORM: [&str; 3] = ["os", "cpu", "libc"];

pub(crate) fn pin_from(request: &Request, lock: &Value) -> Result<Pin, String> {
    let entries = member(lock, "packages").as_object().into_iter().flatten();
    // A bundled package is inside another's archive.
    let entries = entries.filter(|(at, entry)| !at.is_empty() && member(entry, "inBundle") != true);
    let mut all: BTreeSet<_> = entries.map(|(at, entry)| package_from(at, entry)).collect();
    let is_main = |package: &&Package| package.at.is_none() && package.name == request.name();
    let main = all.iter().find(is_main).cloned().ok_or("npm did not resolve the package")?;
    all.remove(&main);
    Pin::new(Ecosystem::Npm, request.packages.clone(), None, main, all)
}

fn package_from(at: &str, entry: &Value) -> Package {
    let text = |name| member(entry, name).as_str().map(str::to_owned);
    let name = text("name").unwrap_or_else(|| parent_and_name(at).1.to_owned());
    let platform = PLATFORM.into_iter().filter_map(|key| {
        let value = member(entry, key);
        let items = value.as_array().into_iter().flatten().chain([value]).filter_map(Value::as_str);
        Some(format!("{key}={}", Vec::from_iter(items).join(","))).filter(|it| !it.ends_with('='))
    });
    let when = Vec::from_iter(["optional".to_owned()].into_iter().chain(platform)).join(" ");
    Package {
        at: (at != format!("node_modules/{name}")).then(|| at.to_owned()),
        name,
        version: text("version").unwrap_or_default(),
        hashes: text("integrity").iter().flat_map(|it| it.split(' ')).map(Into::into).collect(),
        when: (member(entry, "optional") == true).then_some(when),
        url: text("resolved"),
    }
}

/// The folder of the package that holds the one in `at`, or nothing for the top, and its name there.
fn parent_and_name(at: &str) -> (&str, &str) {
    at.rsplit_once("/node_modules/").unwrap_or(("", at.trim_start_matches("node_modules/")))
}

/// A lock in which each package depends on exactly those inside it, so npm has nothing to choose.
pub(crate) fn lock_entries(pin: &Pin) -> BTreeMap<String, Map<String, Value>> {
    let mut entries: BTreeMap<String, Map<String, Value>> = BTreeMap::new();
    for package in pin.packages() {
        let Package { name, version, hashes, url, .. } = package;
        let at = folder_of(package);
        let entry = entries.entry(at.clone()).or_default();
        let integrity = Vec::from_iter(hashes.iter().cloned()).join(" ");
        let always = [("name", name), ("version", version), ("integrity", &integrity)];
        let texts = always.into_iter().chain(url.iter().map(|url| ("resolved", url)));
        entry.extend(texts.map(|(key, text)| (key.to_owned(), json!(text))));
        entry.insert("optional".into(), is_optional(package).into());
        for (key, list) in conditions(package).filter_map(|word| word.split_once('=')) {
            if PLATFORM.contains(&key) {
                entry.insert(key.into(), list.split(',').collect());
            }
        }
        let (parent, alias) = parent_and_name(&at);
        let exact = if alias == name { version.clone() } else { format!("npm:{name}@{version}") };
        let kind = if is_optional(package) { "optionalDependencies" } else { "dependencies" };
        let edges = entries.entry(parent.to_owned()).or_default().entry(kind).or_insert(json!({}));
        if let Some(edges) = edges.as_object_mut() {
            edges.insert(alias.to_owned(), url.clone().unwrap_or(exact).into());
        }
    }
    entries
}

pub(crate) fn member<'v>(value: &'v Value, name: &str) -> &'v Value {
    value.get(name).unwrap_or(&Value::Null)
}

pub(crate) fn folder_of(package: &Package) -> String {
    package.at.clone().unwrap_or_else(|| format!("node_modules/{}", package.name))
}

fn conditions(package: &Package) -> impl Iterator<Item = &str> {
    package.when.iter().flat_map(|when| when.split(' '))
}

pub(crate) fn is_optional(package: &Package) -> bool {
    conditions(package).any(|word| word == "optional")
}
