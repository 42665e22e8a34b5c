//! The config's JSON Schema, derived from its model.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::transform_subschemas;
use serde_json::{Value, json};

use crate::model::TopTable;

/// The JSON Schema (draft 7, which TOML editors read) of `toolbound.toml`.
///
/// It describes shape. The loader checks more, such as that a glob is well formed.
pub fn schema() -> Value {
    let mut settings = SchemaSettings::draft07();
    settings.transforms = vec![Box::new(for_toml)];
    settings.into_generator().into_root_schema_for::<TopTable>().to_value()
}

/// TOML has no null: an optional key is left out.
fn for_toml(schema: &mut Schema) {
    transform_subschemas(&mut for_toml, schema);
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.retain(|keyword, _| !matches!(keyword.as_str(), "default" | "format"));
    if let Some(Value::Array(words)) = keywords.get_mut("enum") {
        words.retain(|word| !word.is_null());
    }
    if let Some(kind) = keywords.get("type").and_then(|kinds| kinds.get(0)) {
        keywords.insert("type".to_owned(), kind.clone());
    }
    if let Some(Value::Array(either)) = keywords.remove("anyOf") {
        keywords.extend(either.first().and_then(Value::as_object).cloned().unwrap_or_default());
    }
    // Draft 7 ignores whatever stands beside a `$ref`.
    if let Some(target) = keywords.remove("$ref") {
        keywords.insert("allOf".to_owned(), json!([{ "$ref": target }]));
    }
}
