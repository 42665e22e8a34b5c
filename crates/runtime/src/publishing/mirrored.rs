//! Holding a stateless call's `Mcp-Param-*` headers to its arguments, which a stdio server cannot do.

use std::collections::HashMap;

use toolbound_declarations::{Bundle, Kind};
use toolbound_publisher::Source;
use toolbound_transport::Context;
use toolbound_transport::http::check_param_headers;
use toolbound_wire::code::HEADER_MISMATCH;
use toolbound_wire::{Id, compose, edit};

/// The schemas of the signed tools that mirror an argument in a header.
#[derive(Debug)]
pub(super) struct Mirrored(HashMap<String, String>);

impl Mirrored {
    pub(super) fn of(source: &Source) -> Self {
        let bundle = source.bundle_json().and_then(|json| Bundle::parse(json.as_bytes()).ok());
        let tools = bundle.iter().flat_map(|bundle| bundle.listing().of(Kind::Tool));
        let schemas = tools.filter_map(|tool| {
            let schema = edit::get(tool.raw(), &["inputSchema"])?;
            schema.contains("x-mcp-header").then(|| (tool.name().to_owned(), schema.to_owned()))
        });
        Self(schemas.collect())
    }

    /// The answer to a call whose headers and arguments disagree.
    pub(super) fn refusal(&self, message: &[u8], context: &Context) -> Option<String> {
        let message = str::from_utf8(message).ok().filter(|_| !self.0.is_empty())?;
        edit::get_text(message, &["method"]).filter(|method| method == "tools/call")?;
        let schema = self.0.get(&*edit::get_text(message, &["params", "name"])?)?;
        let arguments = edit::get(message, &["params", "arguments"]);
        let mismatch = check_param_headers(context, schema, arguments).err()?;
        let id = edit::get(message, &["id"]).and_then(Id::parse);
        Some(compose::failure(id.as_ref(), HEADER_MISMATCH, mismatch.code(), &mismatch.to_string()))
    }
}
