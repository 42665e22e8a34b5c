//! Walks the schema, and asks the loader about each place in it, so that neither can change alone.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};
use toolbound_deployment::{Config, Options};

use crate::support::Home;

const REMEDY: &str = "the schema attributes in crates/config/src must match the loader";

/// Puts a value in its place in a whole config.
type Place<'a> = &'a dyn Fn(Value) -> Value;

fn toml(value: &Value) -> String {
    match value {
        Value::Object(table) => format!("{{ {} }}", members(table).join(", ")),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(toml)).join(", ")),
        scalar => scalar.to_string(),
    }
}

fn members(table: &Map<String, Value>) -> Vec<String> {
    table.iter().map(|(key, value)| format!("{key:?} = {}", toml(value))).collect()
}

fn parse(config: &Value) -> Result<Config, String> {
    let text = members(config.as_object().unwrap()).join("\n");
    Config::parse("/toolbound.toml".into(), text).map_err(|fault| fault.to_string())
}

/// The first line of the loader's refusal. Some values are read only when a server is resolved.
fn refusal(config: &Value) -> Option<String> {
    // A caller's rules are read with the server that they are for.
    let mut config = config.clone();
    if config["callers"].is_object() {
        config["servers"] = json!({ "s": {} });
    }
    let mut options = Options::default();
    options.command = Some(vec!["server".into()]);
    let resolve = |config: Config| {
        let resolve = |name| config.server(name, &options).map(drop);
        config.server_names().try_for_each(resolve).map_err(|fault| fault.to_string())
    };
    parse(&config).and_then(resolve).err().map(|fault| fault.lines().next().unwrap().to_owned())
}

fn known(refusal: &str) -> Option<BTreeSet<&str>> {
    Some(refusal.split_once("Known here: ")?.1.split(", ").collect())
}

struct Walk {
    root: Value,
    places: usize,
}

impl Walk {
    fn resolved(&self, schema: &Value) -> Value {
        let target = schema["allOf"][0]["$ref"].as_str().map(|to| to.trim_start_matches('#'));
        target.map_or(schema, |to| self.root.pointer(to).unwrap()).clone()
    }

    /// The least value that the schema accepts.
    fn sample(&self, schema: &Value) -> Value {
        let schema = self.resolved(schema);
        let given =
            [&schema["const"], &schema["enum"][0], &schema["examples"][0], &schema["minimum"]];
        if let Some(given) = given.into_iter().find(|given| !given.is_null()) {
            return given.clone();
        }
        match schema["type"].as_str() {
            Some("object") if schema["minProperties"] == 1 => json!({ "eq": 1 }),
            Some("object") => {
                let required = schema["required"].as_array().into_iter().flatten();
                let keys = required.map(|key| key.as_str().unwrap());
                keys.map(|key| (key, self.sample(&schema["properties"][key]))).collect()
            }
            Some("array") => json!([self.sample(&schema["items"])]),
            Some("boolean") => json!(true),
            _ => json!("x"),
        }
    }

    fn check(&mut self, path: &str, schema: &Value, place: Place<'_>) {
        // A constraint holds constraints.
        if path.matches('.').count() > 7 {
            return;
        }
        self.places += 1;
        let (schema, sample) = (self.resolved(schema), self.sample(schema));
        assert_eq!(parse(&place(sample.clone())).err(), None, "{path}: {REMEDY}");
        if !path.is_empty() && !schema["type"].is_null() {
            assert!(refusal(&place(json!(0.5))).is_some(), "{path} takes a number: {REMEDY}");
        }
        if let Some(least) = schema["minimum"].as_i64() {
            assert!(refusal(&place(json!(least - 1))).is_some(), "{path} takes less: {REMEDY}");
        }
        if let Some(words) = schema["enum"].as_array() {
            let refused = refusal(&place(json!("zzz"))).expect(path);
            let names: BTreeSet<_> = words.iter().map(|word| word.as_str().unwrap()).collect();
            assert!(names.iter().all(|name| refused.contains(name)), "{path}: {refused}");
            assert!(known(&refused).is_none_or(|known| known == names), "{path}: {refused}");
        }
        if let Some(items) = schema.get("items") {
            self.check(&format!("{path}.0"), items, &|item| place(json!([item])));
        }
        if let Some(values) = schema.get("additionalProperties").filter(|more| more.is_object()) {
            self.check(&format!("{path}.*"), values, &|value| place(json!({ "s": value })));
        }
        if schema["properties"].is_object() {
            self.check_table(path, &schema, &sample, place);
        }
    }

    fn check_table(&mut self, path: &str, schema: &Value, sample: &Value, place: Place<'_>) {
        let beside = |key: &str, value| {
            let mut table = if schema["maxProperties"] == 1 { json!({}) } else { sample.clone() };
            table[key] = value;
            place(table)
        };
        let keys = schema["properties"].as_object().unwrap();
        let refused = refusal(&beside("zzz", json!(1))).expect(path);
        let ours: BTreeSet<_> = keys.keys().map(String::as_str).collect();
        let differing = known(&refused).expect(&refused);
        let differing: Vec<_> = differing.symmetric_difference(&ours).collect();
        assert!(differing.is_empty(), "in `{path}`, only one side has {differing:?}: {REMEDY}");
        for key in schema["required"].as_array().into_iter().flatten() {
            let mut table = sample.clone();
            table.as_object_mut().unwrap().remove(key.as_str().unwrap());
            assert!(refusal(&place(table)).is_some(), "{path}.{key} is optional: {REMEDY}");
        }
        for (key, schema) in keys {
            self.check(&format!("{path}.{key}"), schema, &|value| beside(key, value));
        }
    }
}

#[test]
fn the_schema_has_the_loaders_keys_words_and_types() {
    let home = Home::new();
    let root = home.run(&["schema"]).exits(0).json();
    assert_eq!(home.run(&["schema", "--json"]).json(), root);
    let mut walk = Walk { root: root.clone(), places: 0 };
    walk.check("", &root, &|config| config);
    assert!(walk.places > 100, "{}", walk.places);
}
