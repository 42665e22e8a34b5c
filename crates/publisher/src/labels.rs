//! The publisher's labels: what each declaration's `trust` block will say.

mod draft;
mod parse;

use std::collections::BTreeMap;

use serde_json::Value;
use toolbound_declarations::{Declaration, Kind, Listing};
use toolbound_trust_policy::{Adjustment, Assessment, PartialLabels, Subject};

use crate::{Error, Notice, notice::shown_key};

/// The members of a `trust` block, each already validated.
type Block = BTreeMap<String, Value>;

/// A validated labels file. The default labels nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LabelsFile {
    defaults: BTreeMap<Kind, Block>,
    entries: BTreeMap<(Kind, String), Block>,
}

impl LabelsFile {
    /// The `trust` block for the declaration with this kind and key, if the file gives it any label.
    pub fn trust(&self, kind: Kind, key: &str) -> Option<Value> {
        let mut block = self.defaults.get(&kind).cloned().unwrap_or_default();
        block.extend(self.entries.get(&(kind, key.to_owned())).cloned().unwrap_or_default());
        (!block.is_empty()).then(|| Value::from_iter(block))
    }

    /// The declaration with this file's `trust` block in place of any of its own, and with no stamp.
    pub fn apply(&self, declaration: &Declaration) -> Result<Declaration, Error> {
        let trust =
            self.trust(declaration.kind(), declaration.key()).map(|block| block.to_string());
        let edits = [("trust", trust.as_deref()), ("version", None), ("contentHash", None)];
        Ok(declaration.with_members(&edits)?)
    }

    /// What clients will hold against this declaration's labels.
    pub(crate) fn review(&self, declaration: &Declaration, notices: &mut Vec<Notice>) {
        if declaration.kind() != Kind::Tool {
            return;
        }
        let trust = self.trust(Kind::Tool, declaration.key());
        let assessed = Assessment::signed(Subject::Tool, trust.as_ref(), &PartialLabels::default());
        for &adjustment in assessed.adjustments() {
            let tool = shown_key(declaration);
            match adjustment {
                Adjustment::Missing("effect") => notices.push(Notice::Unlabelled { tool }),
                Adjustment::WriteGrant | Adjustment::NetworkGrant => {
                    let text =
                        format!("clients will overrule the labels of tool {tool:?}: {adjustment}");
                    notices.push(Notice::warning("publisher.contradiction", text));
                }
                _ => {}
            }
        }
    }

    /// The entries that name nothing in the listing, which are often typing errors.
    pub(crate) fn unused(&self, listing: &Listing) -> impl Iterator<Item = Notice> {
        let unlisted =
            self.entries.keys().filter(|(kind, key)| listing.all_with_key(*kind, key).is_empty());
        unlisted.map(|(kind, key)| {
            let text =
                format!("the labels file names the {kind} {key:?}, which the server did not list");
            Notice::warning("publisher.unused-labels", text)
        })
    }
}
