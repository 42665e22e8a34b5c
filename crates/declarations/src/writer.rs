//! Joins pieces that are already JSON, so that numbers and signed text keep their exact bytes.

use std::borrow::Borrow;

use toolbound_jcs::quote;

#[derive(Default)]
pub(crate) struct ObjectWriter(Vec<String>);

impl ObjectWriter {
    pub(crate) fn raw(&mut self, name: &str, json: &str) -> &mut Self {
        self.0.push(format!("{}:{json}", quote(name)));
        self
    }

    pub(crate) fn text(&mut self, name: &str, text: &str) -> &mut Self {
        self.raw(name, &quote(text))
    }

    /// Writes an array, unless it is empty.
    pub(crate) fn any(&mut self, name: &str, items: &[impl Borrow<str>]) -> &mut Self {
        if items.is_empty() { self } else { self.raw(name, &array(items)) }
    }

    pub(crate) fn one_line(&self) -> String {
        format!("{{{}}}", self.0.join(","))
    }

    /// A member a line, for files that people compare.
    pub(crate) fn lines(&self) -> String {
        format!("{{\n  {}\n}}\n", self.0.join(",\n  "))
    }
}

pub(crate) fn array(items: &[impl Borrow<str>]) -> String {
    format!("[{}]", items.join(","))
}
