//! Which requests use a declaration, and whether a bundle still vouches for it.

use toolbound_declarations::Kind;
use toolbound_wire::{edit, is_lookalike};

use super::listings::Listings;

/// The declaration that a request uses.
#[derive(Debug)]
pub(super) struct Target {
    pub(super) kind: Kind,
    /// `None` where the request does not name exactly one.
    key: Option<String>,
}

impl Target {
    pub(super) fn of(method: &str, params: Option<&str>) -> Option<Self> {
        let params = params.unwrap_or_default();
        let (kind, object, member) = match method {
            "tools/call" => (Kind::Tool, params, "name"),
            "prompts/get" => (Kind::Prompt, params, "name"),
            "resources/read" | "resources/subscribe" => (Kind::Resource, params, "uri"),
            "completion/complete" => {
                let reference = sole(params, "ref").unwrap_or_default();
                match sole(reference, "type").and_then(edit::text).as_deref() {
                    Some("ref/resource") => (Kind::Resource, reference, "uri"),
                    Some("ref/prompt") => (Kind::Prompt, reference, "name"),
                    _ => return Some(Self { kind: Kind::Prompt, key: None }),
                }
            }
            _ => return None,
        };
        Some(Self { kind, key: sole(object, member).and_then(edit::text).map(String::from) })
    }

    /// The lists that decide it.
    pub(super) fn kinds(&self) -> &'static [Kind] {
        match self.kind {
            Kind::Tool => &[Kind::Tool],
            Kind::Prompt => &[Kind::Prompt],
            _ => &[Kind::Resource, Kind::ResourceTemplate],
        }
    }

    pub(super) fn is_admitted(&self, listings: &Listings) -> bool {
        let Some(key) = &self.key else { return false };
        let is_exposed = |kind, key| !listings.exposed.all_with_key(kind, key).is_empty();
        if is_exposed(self.kind, key) {
            return true;
        }
        // Results link to resources that no list holds, so only what is withheld is refused.
        // A template is taken to yield every URI that starts as it does.
        let under_withheld_template = || {
            listings.live.of(Kind::ResourceTemplate).iter().any(|template| {
                let start = template.key().split('{').next().unwrap_or_default();
                key.starts_with(start) && !is_exposed(Kind::ResourceTemplate, template.key())
            })
        };
        self.kind == Kind::Resource
            && listings.live.all_with_key(self.kind, key).is_empty()
            && !under_withheld_template()
    }
}

/// A member that is spelt one way: a server that ignores case could read a second spelling in its place.
fn sole<'a>(object: &'a str, member: &str) -> Option<&'a str> {
    let members = edit::members(object);
    let is_ambiguous = members.iter().any(|(name, _)| is_lookalike(name, member));
    members.iter().find(|(name, _)| name == member && !is_ambiguous).map(|(_, value)| *value)
}
