use std::ops::Range;

use serde_json::{Value, json};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};
use toolbound_declarations::Kind;
use toolbound_sandbox_capabilities::Capabilities;
use toolbound_trust_policy::PartialLabels;

use super::{Block, LabelsFile};
use crate::Error;

const SECTIONS: &str = "tools, prompts, resources or resourceTemplates";

impl LabelsFile {
    /// Reads the TOML. An unknown key or word is an error that names its field and line.
    pub fn parse(source: &str) -> Result<Self, Error> {
        let root = DeTable::parse(source).map_err(|error| Error::Labels {
            line: line_of(source, error.span().unwrap_or_default()),
            field: String::new(),
            problem: error.message().to_owned(),
        })?;
        let root = Spanned::new(root.span(), DeValue::Table(root.into_inner()));
        let sections =
            TomlValue { source, path: String::new(), name: "", value: &root }.members()?;

        // First, because a newer file's other keys would only mislead.
        if let Some(version) = sections.iter().find(|section| section.name == "version")
            && !matches!(version.value.get_ref(), DeValue::Integer(n) if n.as_str() == "1")
        {
            return Err(version.fault(match version.value.get_ref() {
                DeValue::Integer(_) => {
                    "only version 1 is known here; a newer file needs a newer program"
                }
                _ => "expected a whole number, with no quotes",
            }));
        }
        let mut file = Self::default();
        for section in sections {
            match (section.name, section.kind()) {
                ("version", _) => {}
                ("defaults", _) => {
                    for table in section.members()? {
                        let kind = table
                            .kind()
                            .ok_or_else(|| table.fault(format!("expected {SECTIONS}")))?;
                        if let Some(effect) =
                            table.members()?.iter().find(|label| label.name == "effect")
                        {
                            return Err(effect.fault(
                                "has no default, so that a new tool is never taken as harmless",
                            ));
                        }
                        file.defaults.insert(kind, table.block(kind)?);
                    }
                }
                (_, Some(kind)) => {
                    for entry in section.members()? {
                        file.entries.insert((kind, entry.name.to_owned()), entry.block(kind)?);
                    }
                }
                (_, None) => {
                    return Err(section.fault(format!("expected version, defaults, {SECTIONS}")));
                }
            }
        }
        Ok(file)
    }
}

fn line_of(source: &str, span: Range<usize>) -> usize {
    source.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1
}

/// A value, and where it stands in the file.
struct TomlValue<'a> {
    source: &'a str,
    path: String,
    name: &'a str,
    value: &'a Spanned<DeValue<'a>>,
}

impl TomlValue<'_> {
    fn fault(&self, problem: impl ToString) -> Error {
        let line = line_of(self.source, self.value.span());
        Error::Labels { line, field: self.path.clone(), problem: problem.to_string() }
    }

    fn kind(&self) -> Option<Kind> {
        Kind::LISTS.into_iter().find(|kind| kind.member() == self.name)
    }

    /// A table's members, in the order of the file.
    fn members(&self) -> Result<Vec<Self>, Error> {
        let DeValue::Table(table) = self.value.get_ref() else {
            return Err(self.fault("must be a table"));
        };
        let dot = if self.path.is_empty() { "" } else { "." };
        let mut members = Vec::new();
        for (name, value) in table {
            let name: &str = name.get_ref();
            let path = format!("{}{dot}{name}", self.path);
            members.push(Self { source: self.source, path, name, value });
        }
        members.sort_by_key(|member| member.value.span().start);
        Ok(members)
    }

    fn children(&self) -> Vec<Self> {
        let DeValue::Array(items) = self.value.get_ref() else {
            return self.members().unwrap_or_default();
        };
        let item = |(index, value)| Self {
            source: self.source,
            path: format!("{}[{index}]", self.path),
            name: "",
            value,
        };
        items.iter().enumerate().map(item).collect()
    }

    /// The deepest value whose path begins `path`.
    fn nearest(self, path: &str) -> Self {
        let leads_there = |child: &Self| {
            path.strip_prefix(&child.path)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        match self.children().into_iter().find(leads_there) {
            Some(child) => child.nearest(path),
            None => self,
        }
    }

    fn json(&self) -> Result<Value, Error> {
        match self.value.get_ref() {
            DeValue::String(text) => Ok(Value::from(&**text)),
            DeValue::Boolean(flag) => Ok(Value::from(*flag)),
            DeValue::Array(_) => self.children().iter().map(Self::json).collect(),
            DeValue::Table(_) => {
                self.children().iter().map(|member| Ok((member.name, member.json()?))).collect()
            }
            _ => Err(self.fault("no label takes a number or a date")),
        }
    }

    fn block(&self, kind: Kind) -> Result<Block, Error> {
        let mut block = Block::new();
        for label in self.members()? {
            let (name, mut value) = (label.name, label.json()?);
            if kind != Kind::Tool && !["egress", "dataSensitivity"].contains(&name) {
                return Err(label.fault(format!("a {kind} takes only egress and dataSensitivity")));
            } else if name == "capabilities" {
                value = label.capabilities(&value)?.to_value();
            } else {
                PartialLabels::from_value(&json!({ name: value }))
                    .map_err(|error| label.fault(error))?;
            }
            block.insert(name.to_owned(), value);
        }
        Ok(block)
    }

    fn capabilities(self, block: &Value) -> Result<Capabilities, Error> {
        Capabilities::from_value(block).map_err(|error| {
            let (path, message) = (format!("{}.{}", self.path, error.place()), error.to_string());
            let problem = message.strip_prefix(&format!("{}: ", error.place())).unwrap_or(&message);
            let place = self.nearest(&path);
            // An unknown member is reported at its parent, and quoted.
            let is_quoted = |member: &Self| problem.starts_with(&format!("{:?}", member.name));
            place.children().into_iter().find(is_quoted).unwrap_or(place).fault(problem)
        })
    }
}
