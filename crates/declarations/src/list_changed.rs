use toolbound_jcs::{Digest, Field, Node};

use crate::{
    Declaration, Error, Kind, Limits, Listing, MANIFEST_METHOD, values,
    writer::{ObjectWriter, array},
};

/// One item of `changed`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChangedItem {
    /// The declaration's name.
    pub name: String,
    /// Its content hash before. `None` if it is new.
    pub from: Option<Digest>,
    /// Its content hash now. `None` if it is gone.
    pub to: Option<Digest>,
    /// Whether the sender calls the change material.
    pub material: bool,
}

/// The extended params of a `list_changed` notification.
///
/// They are unsigned, so a client takes them as a cue to list again and judges the change for itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ListChanged {
    /// What changed.
    pub changed: Vec<ChangedItem>,
}

impl ListChanged {
    /// What differs between two listings in these kinds. Declarations are paired by key.
    pub fn between(before: &Listing, after: &Listing, kinds: &[Kind]) -> Self {
        let mut changed = Vec::new();
        let mut note =
            |named: &Declaration, old: Option<&Declaration>, new: Option<&Declaration>| {
                let (from, to) =
                    (old.map(Declaration::content_hash), new.map(Declaration::content_hash));
                if from != to {
                    let substance =
                        |d: Option<&Declaration>| d?.hash_without(Declaration::COSMETIC).ok();
                    let material = substance(old).is_none_or(|old| Some(old) != substance(new));
                    changed.push(ChangedItem { name: named.name().into(), from, to, material });
                }
            };
        for &kind in kinds {
            for new in after.of(kind) {
                note(new, before.get(kind, new.key()), Some(new));
            }
            for old in
                before.of(kind).iter().filter(|old| after.all_with_key(kind, old.key()).is_empty())
            {
                note(old, Some(old), None);
            }
        }
        Self { changed }
    }

    /// Reads a notification's `params`. A change that does not say otherwise is material.
    pub fn from_node(params: Node<'_>, limits: &Limits) -> Result<Self, Error> {
        let read = |node: Node<'_>| {
            let item = Field::new(node);
            Ok(ChangedItem {
                name: item.text("name")?.into_owned(),
                from: values::optional(item, "fromHash", values::digest)?,
                to: values::optional(item, "toHash", values::digest)?,
                material: node.get("material").and_then(Node::as_bool) != Some(false),
            })
        };
        // Every declaration may go and as many come.
        Ok(Self {
            changed: values::each(params, "changed", limits.declarations.saturating_mul(2), read)?,
        })
    }

    /// The value of `changed`.
    pub fn changed_json(&self) -> String {
        let item = |change: &ChangedItem| {
            let mut out = ObjectWriter::default();
            out.text("name", &change.name);
            for (name, hash) in [("fromHash", change.from), ("toHash", change.to)] {
                if let Some(hash) = hash {
                    out.text(name, &hash.to_string());
                }
            }
            out.raw("material", &change.material.to_string()).one_line()
        };
        array(&Vec::from_iter(self.changed.iter().map(item)))
    }

    /// The whole `params` object: `changed`, and the reference to the manifest.
    pub fn to_json(&self) -> String {
        ObjectWriter::default()
            .raw("changed", &self.changed_json())
            .text("manifest", MANIFEST_METHOD)
            .one_line()
    }
}
