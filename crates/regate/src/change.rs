use std::collections::BTreeSet;

use serde_json::Value;
use toolbound_declarations::Declaration;
use toolbound_jcs::Node;

use crate::json;

/// Past either of these a change is reported at a coarser path, so nothing is left out.
const MAX_DIFFERENCES: usize = 256;
const MAX_PATH_BYTES: usize = 1024;

/// How a declaration differs from the one in the lock or, failing that, the baseline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// Neither holds it.
    New,
    /// It differs at most in layout and in order that does not count.
    Unchanged,
    /// Only `title`, `icons`, `version` or `contentHash` differ.
    Cosmetic(Vec<Difference>),
    /// Something else differs. Any cosmetic differences are listed too.
    Material(Vec<Difference>),
}

impl Change {
    /// `new`, `unchanged`, `cosmetic` or `material`.
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Unchanged => "unchanged",
            Self::Cosmetic(_) => "cosmetic",
            Self::Material(_) => "material",
        }
    }

    /// What differs, in the order of the members' names.
    pub fn differences(&self) -> &[Difference] {
        match self {
            Self::New | Self::Unchanged => &[],
            Self::Cosmetic(differences) | Self::Material(differences) => differences,
        }
    }

    pub(crate) fn touches(&self, member: &str) -> bool {
        self.differences().iter().any(|difference| difference.member() == Some(member))
    }
}

/// One value that was added, removed or replaced. Its path and values are the server's text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Difference {
    path: String,
    before: Option<Value>,
    after: Option<Value>,
}

impl Difference {
    /// A JSON Pointer into the declaration, such as `/inputSchema/properties/path`. It is empty
    /// for instructions.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The old value, unless this one was added.
    pub fn before(&self) -> Option<&Value> {
        self.before.as_ref()
    }

    /// The new value, unless this one was removed.
    pub fn after(&self) -> Option<&Value> {
        self.after.as_ref()
    }

    /// Whether this difference alone needs new consent.
    pub fn is_material(&self) -> bool {
        self.member().is_none_or(|member| !Declaration::COSMETIC.contains(&member))
    }

    fn member(&self) -> Option<&str> {
        self.path.split('/').nth(1)
    }
}

/// Whether the order of a schema's `required` and `enum` counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SetOrder {
    Counts,
    /// Unsigned servers build these lists from hash sets, in a new order at each start.
    Ignored,
}

/// `new_root` is `new`, parsed. `None` if either is not strict JSON.
pub(crate) fn between(
    old: &Declaration,
    new: &Declaration,
    new_root: Node<'_>,
    order: SetOrder,
) -> Option<Change> {
    // The content hash leaves out `contentHash`, which could be any text.
    let same_stamp = old.claimed_hash() == new.claimed_hash()
        && (new.claimed_hash().is_some() || new_root.get("contentHash").is_none());
    if same_stamp && old.content_hash() == new.content_hash() {
        return Some(Change::Unchanged);
    }
    let (old, new) =
        (comparable(old.document().ok()?.root(), order)?, comparable(new_root, order)?);
    let mut differences = Vec::new();
    if compare(String::new(), Some(&old), Some(&new), usize::MAX, &mut differences).is_none() {
        differences.clear();
        compare(String::new(), Some(&old), Some(&new), 1, &mut differences)?;
    }
    Some(if differences.is_empty() {
        Change::Unchanged
    } else if differences.iter().any(Difference::is_material) {
        Change::Material(differences)
    } else {
        Change::Cosmetic(differences)
    })
}

/// Goes through the canonical form, so that values are equal exactly when their hashes are.
fn comparable(declaration: Node<'_>, order: SetOrder) -> Option<Value> {
    let mut value = json::parse(&declaration.canonical().ok()?).ok()?.root().to_value().ok()?;
    if order == SetOrder::Ignored {
        for member in ["inputSchema", "outputSchema"] {
            value.get_mut(member).into_iter().for_each(sort_sets);
        }
    }
    Some(value)
}

/// Follows only keywords that hold schemas: under `default` or `const`, a list is data.
fn sort_sets(schema: &mut Value) {
    let schema = match schema {
        Value::Object(schema) => schema,
        Value::Array(schemas) => return schemas.iter_mut().for_each(sort_sets),
        _ => return,
    };
    // `enumNames` and its kin label the choices by position.
    let is_labelled = schema.keys().any(|key| key != "enum" && key.to_lowercase().contains("enum"));
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("enum", _) if is_labelled => {}
            ("required" | "enum", Value::Array(set)) => set.sort_by_cached_key(Value::to_string),
            (
                "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions",
                Value::Object(schemas),
            ) => schemas.values_mut().for_each(sort_sets),
            (
                "allOf"
                | "anyOf"
                | "oneOf"
                | "not"
                | "if"
                | "then"
                | "else"
                | "items"
                | "prefixItems"
                | "additionalItems"
                | "unevaluatedItems"
                | "contains"
                | "additionalProperties"
                | "unevaluatedProperties"
                | "propertyNames"
                | "contentSchema",
                nested,
            ) => sort_sets(nested),
            _ => {}
        }
    }
}

/// Descends at most `levels`. `None` if it was free to descend and found too many differences.
fn compare(
    path: String,
    old: Option<&Value>,
    new: Option<&Value>,
    levels: usize,
    out: &mut Vec<Difference>,
) -> Option<()> {
    let descend = levels > 0 && path.len() < MAX_PATH_BYTES;
    match (old, new) {
        (Some(Value::Object(old)), Some(Value::Object(new))) if descend => {
            for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                let path = format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"));
                compare(path, old.get(key), new.get(key), levels - 1, out)?;
            }
        }
        (Some(Value::Array(old)), Some(Value::Array(new))) if descend && old.len() == new.len() => {
            for (at, (old, new)) in old.iter().zip(new).enumerate() {
                compare(format!("{path}/{at}"), Some(old), Some(new), levels - 1, out)?;
            }
        }
        _ if old == new => {}
        _ if levels > 0 && out.len() == MAX_DIFFERENCES => return None,
        _ => out.push(Difference { path, before: old.cloned(), after: new.cloned() }),
    }
    Some(())
}

/// Whether both versions are digits, of any length, and the new one is lower.
pub(crate) fn is_version_rollback(old: &Declaration, new: &Declaration) -> bool {
    fn number(declaration: &Declaration) -> Option<(usize, &str)> {
        let is_digits = |text: &&str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit());
        let digits = declaration.version().filter(is_digits)?.trim_start_matches('0');
        Some((digits.len(), digits))
    }
    number(old).zip(number(new)).is_some_and(|(old, new)| new < old)
}
