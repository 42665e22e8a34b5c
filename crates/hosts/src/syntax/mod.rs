//! One tree with byte spans for JSON, TOML and YAML.

mod json;
mod node;
mod toml;
mod yaml;

use std::ops::Range;

pub(crate) use self::node::{Member, Node, NodeKind};
use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Json { comments: bool, trailing_commas: bool },
    Toml,
    Yaml,
}

impl Format {
    pub(crate) const JSONC: Self = Self::Json { comments: true, trailing_commas: true };
}

/// A parsed file. Spans count from after any byte order mark.
pub(crate) struct SyntaxTree<'a> {
    pub(crate) bom: &'static str,
    pub(crate) text: &'a str,
    pub(crate) format: Format,
    pub(crate) root: Node,
}

impl<'a> SyntaxTree<'a> {
    pub(crate) fn parse(bytes: &'a [u8], format: Format) -> Result<Self, Error> {
        let whole = std::str::from_utf8(bytes).map_err(|_| Error::NotUtf8)?;
        let (bom, text) = whole.strip_prefix('\u{feff}').map_or(("", whole), |t| ("\u{feff}", t));
        let root = match format {
            Format::Json { comments, trailing_commas } => {
                json::parse(text, comments, trailing_commas)
            }
            Format::Toml => toml::parse(text),
            Format::Yaml => yaml::parse(text),
        };
        let root = root.map_err(|(offset, cause)| {
            let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
            Error::Syntax { line, cause }
        })?;
        Ok(Self { bom, text, format, root })
    }

    pub(crate) fn raw(&self, span: Range<usize>) -> &'a str {
        self.text.get(span).unwrap_or_default()
    }
}
