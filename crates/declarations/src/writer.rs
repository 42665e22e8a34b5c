//! Joins pieces that are already JSON, so that numbers and signed text keep their exact bytes.

use std::borrow::Borrow;

use toolbound_jcs::{Document, quote};
use toolbound_jose::{PrivateKey, Typ};

use crate::{Error, values};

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

    /// Wraps its canonical form as the member `name`, beside a signature from each signer.
    pub(crate) fn signed(
        &self,
        name: &str,
        signers: &[(&str, &PrivateKey, Typ)],
    ) -> Result<String, Error> {
        let payload = values::canonical(Document::parse(self.one_line().as_bytes())?.root())?;
        let mut out = Self::default();
        out.raw(name, &payload);
        for (member, key, typ) in signers {
            out.text(member, &key.sign_detached(*typ, payload.as_bytes()));
        }
        Ok(out.one_line())
    }

    /// A member a line, for files that people compare.
    pub(crate) fn lines(&self) -> String {
        format!("{{\n  {}\n}}\n", self.0.join(",\n  "))
    }
}

pub(crate) fn array(items: &[impl Borrow<str>]) -> String {
    format!("[{}]", items.join(","))
}
