//! What a model would read in a declaration, and a person would not see.

use std::collections::BTreeSet;

use toolbound_declarations::Declaration;
use toolbound_jcs::Node;
use toolbound_wire::is_hidden;

use crate::terminal::page::{counted, listed};

/// White space long enough to push what follows out of a host's own dialog.
const LONG_GAP: usize = 80;
const SPELLED_BYTES: usize = 400;

#[derive(Default)]
struct HiddenText {
    count: usize,
    sorts: BTreeSet<&'static str>,
    /// Tag characters mirror ASCII, and models read them as such.
    spelled: String,
    longest_gap: usize,
}

/// One sentence for each thing that deserves a second look.
pub(crate) fn warnings(declaration: &Declaration) -> Vec<String> {
    let mut found = HiddenText::default();
    match declaration.document() {
        Ok(document) => found.node(document.root()),
        Err(_) => found.text(declaration.raw()),
    }
    let mut warnings = Vec::new();
    if found.count > 0 {
        let count = counted(found.count, "hidden character");
        warnings.push(format!("{count} ({})", listed(&found.sorts)));
    }
    if !found.spelled.is_empty() {
        warnings.push(format!("invisible text that a model can read: {:?}", found.spelled));
    }
    if found.longest_gap >= LONG_GAP {
        warnings
            .push(format!("{} blanks in a row, which can hide what follows", found.longest_gap));
    }
    if !declaration.key().is_ascii() {
        let name = declaration.key().escape_default();
        warnings.push(format!("its name is not ASCII, and may pass for another: {name}"));
    }
    warnings
}

impl HiddenText {
    fn node(&mut self, node: Node<'_>) {
        if let Some(text) = node.as_str() {
            self.text(&text);
        }
        for (key, value) in node.members() {
            self.text(&key);
            self.node(value);
        }
        node.items().for_each(|item| self.node(item));
    }

    fn text(&mut self, text: &str) {
        let mut gap = 0;
        for c in text.chars() {
            gap = if c.is_whitespace() { gap + 1 } else { 0 };
            self.longest_gap = self.longest_gap.max(gap);
            if !is_hidden(c) || matches!(c, '\n' | '\t') {
                continue;
            }
            self.count += 1;
            self.sorts.insert(match c {
                _ if c.is_control() => "terminal control",
                '\u{61C}' | '\u{200E}' | '\u{200F}' => "text direction",
                '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}' => "text direction",
                _ => "invisible",
            });
            if ('\u{E0020}'..='\u{E007E}').contains(&c) && self.spelled.len() < SPELLED_BYTES {
                self.spelled.extend(char::from_u32(u32::from(c) - 0xE0000));
            }
        }
    }
}
