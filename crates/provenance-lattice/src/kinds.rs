//! What each argument denotes, which decides how its strings are read.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde_json::Value;
use toolbound_jcs::Node;

use crate::error::{Error, Problem};
use crate::reading::{Style, Windows, windows};
use crate::schema::ToolSchema;

/// What a string argument denotes. An argument with no kind is *undeclared*: `prefix` and `glob`
/// must then hold under every reading, and `eq` and `in` compare text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ArgumentKind {
    /// Free text, compared as it is after NFC.
    Text,
    /// A path, which a server may percent-decode, and may split at backslashes.
    Path,
    /// A `file:` URL or an absolute URL with a host.
    Uri,
    /// A path that Windows opens, wherever the guard runs.
    WindowsPath,
}

impl ArgumentKind {
    /// The name that a config uses.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Path => "path",
            Self::Uri => "uri",
            Self::WindowsPath => "windows-path",
        }
    }

    /// No format gives `text`: a server's schema may not switch the path checks off.
    fn from_format(format: &str) -> Option<Self> {
        match format {
            "uri" | "url" | "iri" => Some(Self::Uri),
            "path" | "file-path" | "directory-path" => Some(Self::Path),
            _ => None,
        }
    }
}

impl FromStr for ArgumentKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let kind = [Self::Text, Self::Path, Self::Uri, Self::WindowsPath]
            .into_iter()
            .find(|kind| kind.as_str() == name);
        kind.ok_or_else(|| {
            Problem::Shape("the kind must be text, path, uri or windows-path").into()
        })
    }
}

/// The kinds of one server's arguments, its tools' schemas, and whether its resources ignore case.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Kinds {
    tools: BTreeMap<Box<str>, BTreeMap<Box<str>, ArgumentKind>>,
    schemas: BTreeMap<Box<str>, ToolSchema>,
    fold: bool,
    windows: bool,
}

impl Kinds {
    /// Every argument undeclared, and case significant.
    pub const fn new() -> Self {
        Self { tools: BTreeMap::new(), schemas: BTreeMap::new(), fold: false, windows: false }
    }

    /// Declares an argument's kind. For an array under `each`, it is the kind of the elements.
    pub fn declare(&mut self, tool: &str, argument: &str, kind: ArgumentKind) -> &mut Self {
        self.tools.entry(tool.into()).or_default().insert(argument.into(), kind);
        self
    }

    /// Declares kinds from the `format`s in an approved `inputSchema`, keeping any declared before.
    /// A tool's first schema also says which arguments a written rule leaves free.
    pub fn fill_from_schema(&mut self, tool: &str, input_schema: &Value) -> &mut Self {
        self.schemas.entry(tool.into()).or_insert_with(|| ToolSchema::of(input_schema));
        let properties = input_schema.get("properties").and_then(Value::as_object);
        for (argument, schema) in properties.into_iter().flatten() {
            if let (None, Some(kind)) = (self.get(tool, argument), schema_kind(schema)) {
                self.declare(tool, argument, kind);
            }
        }
        self
    }

    /// As [`fill_from_schema`](Self::fill_from_schema), from the tool's whole declaration.
    /// One that is `None`, or whose schema cannot be read, frees no argument.
    pub fn fill_from_tool(&mut self, tool: &str, declaration: Option<Node<'_>>) -> &mut Self {
        let schema = declaration.map(|it| it.get("inputSchema").map(Node::to_value).transpose());
        if let Some(Ok(schema)) = schema {
            return self.fill_from_schema(tool, &schema.unwrap_or_default());
        }
        self.schemas.entry(tool.into()).or_insert(ToolSchema::UNREADABLE);
        self
    }

    /// For rules that are to hold on two servers: keeps the kinds on which they agree, and frees an
    /// argument only if each schema of its tool does.
    pub fn narrow_to(&mut self, other: &Self) -> &mut Self {
        for (tool, arguments) in &mut self.tools {
            arguments.retain(|name, kind| other.get(tool, name) == Some(*kind));
        }
        for (tool, schema) in &other.schemas {
            let known = self.schemas.entry(tool.clone());
            known.and_modify(|known| known.narrow_to(schema)).or_insert_with(|| schema.clone());
        }
        self.fold &= other.fold;
        self.windows &= other.windows;
        self
    }

    /// What a tool's schema lists, if one was taken in.
    #[inline]
    pub fn schema(&self, tool: &str) -> Option<&ToolSchema> {
        self.schemas.get(tool)
    }

    pub(crate) fn tools_with_schemas(&self) -> impl Iterator<Item = &str> {
        self.schemas.keys().map(|tool| &**tool)
    }

    /// Sets whether values and operands are compared under Unicode simple case folding.
    pub fn set_case_folding(&mut self, fold: bool) -> &mut Self {
        self.fold = fold;
        self
    }

    /// Whether case is folded.
    pub fn case_folding(&self) -> bool {
        self.fold
    }

    /// Sets whether the server runs on Windows. A value that starts with a drive or a share, and a
    /// relative one of the kind `path`, is then read as a [`ArgumentKind::WindowsPath`] is.
    pub fn set_windows(&mut self, windows: bool) -> &mut Self {
        self.windows = windows;
        self
    }

    /// An argument's kind, or `None` if it is undeclared.
    #[inline]
    pub fn get(&self, tool: &str, argument: &str) -> Option<ArgumentKind> {
        self.tools.get(tool)?.get(argument).copied()
    }

    #[inline]
    pub(crate) fn mode(&self, tool: &str, argument: &str) -> Mode {
        let (kind, windows) = match self.get(tool, argument) {
            Some(ArgumentKind::WindowsPath) => (Some(ArgumentKind::Path), Windows::Path),
            kind if self.windows && kind != Some(ArgumentKind::Text) => (kind, Windows::Maybe),
            kind => (kind, Windows::No),
        };
        Mode { kind, style: Style { fold: self.fold, windows } }
    }
}

/// The kind on which a property's alternatives agree, looking through `null` and into `items`.
fn schema_kind(schema: &Value) -> Option<ArgumentKind> {
    let own = |schema: &Value| {
        let format = schema.get("format").or_else(|| schema.get("items")?.get("format"))?;
        ArgumentKind::from_format(format.as_str()?)
    };
    own(schema).or_else(|| {
        let branches = schema.get("anyOf").or_else(|| schema.get("oneOf"))?.as_array()?;
        let is_null = |branch: &&Value| branch.get("type").is_some_and(|name| name == "null");
        let mut kinds = branches.iter().filter(|branch| !is_null(branch)).map(own);
        let first = kinds.next()??;
        kinds.all(|kind| kind == Some(first)).then_some(first)
    })
}

/// One way in which a guard may be set to read an argument.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Mode {
    /// Never `WindowsPath`, which is `Path` in a style of its own.
    pub(crate) kind: Option<ArgumentKind>,
    pub(crate) style: Style,
}

impl Mode {
    pub(crate) const UNDECLARED: Self = Self { kind: None, style: Style::EXACT };
    pub(crate) const UNDECLARED_FOLDED: Self = Self { kind: None, style: Style::FOLDED };

    pub(crate) const ALL: [Self; 16] = {
        use ArgumentKind::{Path, Text, Uri};
        use Windows::{Maybe, No};
        const fn of(kind: Option<ArgumentKind>, fold: bool, windows: Windows) -> Mode {
            Mode { kind, style: Style { fold, windows } }
        }
        [
            of(None, false, No),
            of(Some(Text), false, No),
            of(Some(Path), false, No),
            of(Some(Uri), false, No),
            of(None, true, No),
            of(Some(Text), true, No),
            of(Some(Path), true, No),
            of(Some(Uri), true, No),
            of(None, false, Maybe),
            of(Some(Path), false, Maybe),
            of(Some(Uri), false, Maybe),
            of(Some(Path), false, Windows::Path),
            of(None, true, Maybe),
            of(Some(Path), true, Maybe),
            of(Some(Uri), true, Maybe),
            of(Some(Path), true, Windows::Path),
        ]
    };

    /// The mode in which this value is read, and each operand with it.
    ///
    /// A path that starts at a bare root is as likely to be a container's or a web site's.
    #[inline]
    pub(crate) fn for_value(self, value: &str) -> Self {
        let is_path = self.style.windows == Windows::Maybe
            && (windows::has_volume(value)
                || (self.kind == Some(ArgumentKind::Path) && !value.starts_with(['/', '\\'])));
        if is_path { Self { style: self.style.as_windows_path(), ..self } } else { self }
    }

    /// Each style that [`for_value`](Self::for_value) may give.
    pub(crate) fn styles(self) -> impl Iterator<Item = Style> {
        let as_path = (self.style.windows == Windows::Maybe).then(|| self.style.as_windows_path());
        as_path.into_iter().chain([self.style])
    }
}
