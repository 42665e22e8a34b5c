//! The RFC 8785 writer.

use std::borrow::Cow;
use std::cmp::Ordering;

use serde::Serialize;

use crate::string::{Escapes, write_string};
use crate::{Document, Error, ErrorKind, Kind, Node};

/// Parses JSON strictly and returns its canonical bytes.
pub fn canonicalize(json: &[u8]) -> Result<Vec<u8>, Error> {
    Document::parse(json)?.root().canonical()
}

/// The canonical form of the JSON that `serde_json` writes for `value`.
///
/// `serde_json` writes a NaN or an infinity as `null`, so those never arrive here as numbers.
pub fn to_vec<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>, Error> {
    let json = serde_json::to_vec(value)
        .map_err(|error| Error::new(ErrorKind::Unserializable(error.to_string())))?;
    canonicalize(&json)
}

impl Node<'_> {
    /// The value's RFC 8785 bytes.
    pub fn canonical(self) -> Result<Vec<u8>, Error> {
        self.canonical_without(&[])
    }

    /// The RFC 8785 bytes of an object less these members of its own. Nested objects keep theirs.
    pub fn canonical_without(self, keys: &[&str]) -> Result<Vec<u8>, Error> {
        let mut writer = Writer { out: Vec::with_capacity(self.raw().len()), open: Vec::new() };
        writer.value(self, keys)?;
        Ok(writer.out)
    }
}

struct Writer<'a> {
    out: Vec<u8>,
    /// The members of every object being written, innermost last: one allocation serves them all.
    open: Vec<(Cow<'a, str>, Node<'a>)>,
}

impl<'a> Writer<'a> {
    fn value(&mut self, node: Node<'a>, without: &[&str]) -> Result<(), Error> {
        match node.kind() {
            Kind::Object => self.object(node, without)?,
            Kind::Array => {
                self.out.push(b'[');
                for item in node.items() {
                    self.value(item, &[])?;
                    self.out.push(b',');
                }
                self.close(b']');
            }
            Kind::String if node.token.escapes == Escapes::Other => {
                write_string(&node.text()?, &mut self.out);
            }
            Kind::Number if !is_small_integer(node.raw()) => {
                let mut digits = ryu_js::Buffer::new();
                self.out.extend_from_slice(digits.format_finite(node.double()?).as_bytes());
            }
            Kind::Null | Kind::Bool | Kind::Number | Kind::String => {
                self.out.extend_from_slice(node.raw().as_bytes());
            }
        }
        Ok(())
    }

    fn object(&mut self, node: Node<'a>, without: &[&str]) -> Result<(), Error> {
        let base = self.open.len();
        self.open.extend(node.members().filter(|(key, _)| !without.contains(&&**key)));
        // Descending, so that popping yields them in order.
        self.open.split_at_mut(base).1.sort_unstable_by(|(a, _), (b, _)| utf16_order(b, a));
        self.out.push(b'{');
        while self.open.len() > base
            && let Some((key, value)) = self.open.pop()
        {
            if let Cow::Borrowed(unescaped) = key {
                self.out.push(b'"');
                self.out.extend_from_slice(unescaped.as_bytes());
                self.out.push(b'"');
            } else {
                write_string(&key, &mut self.out);
            }
            self.out.push(b':');
            self.value(value, &[])?;
            self.out.push(b',');
        }
        self.close(b'}');
        Ok(())
    }

    fn close(&mut self, bracket: u8) {
        self.out.pop_if(|last| *last == b',');
        self.out.push(bracket);
    }
}

/// Whether a double holds the number exactly and prints it with these very digits.
fn is_small_integer(number: &str) -> bool {
    number.len() <= 15 && number != "-0" && number.bytes().all(|b| b == b'-' || b.is_ascii_digit())
}

/// UTF-8 and UTF-16 orders differ only where U+E000..=U+FFFF meets a supplementary character.
fn utf16_order(a: &str, b: &str) -> Ordering {
    match a.bytes().zip(b.bytes()).find(|(x, y)| x != y) {
        Some((0xEE.., 0xEE..)) => a.encode_utf16().cmp(b.encode_utf16()),
        Some((x, y)) => x.cmp(&y),
        None => a.len().cmp(&b.len()),
    }
}
