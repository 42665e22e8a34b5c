//! The RFC 8785 writer.

use std::borrow::Cow;
use std::cmp::{Ordering, Reverse};

use serde::Serialize;

use crate::document::Token;
use crate::string::{Escapes, write_string};
use crate::{Document, Error, ErrorKind, JsonKind, Node};

/// Parses JSON strictly and returns its canonical bytes.
///
/// # Errors
/// If it is not strict JSON, or holds a number that is too large for a double.
pub fn canonicalize(json: &[u8]) -> Result<Vec<u8>, Error> {
    Document::parse(json)?.root().canonical()
}

/// The canonical form of the JSON that `serde_json` writes for `value`.
///
/// `serde_json` writes a NaN or an infinity as `null`, so those never arrive here as numbers.
///
/// # Errors
/// If `value` cannot be serialised, repeats a key or nests more than 128 levels deep.
pub fn to_vec<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>, Error> {
    let json = serde_json::to_vec(value)
        .map_err(|error| Error::new(ErrorKind::Unserializable(error.to_string())))?;
    canonicalize(&json)
}

impl Node<'_> {
    /// The value's RFC 8785 bytes.
    ///
    /// # Errors
    /// If it holds a lone surrogate, or a number that is too large for a double.
    pub fn canonical(self) -> Result<Vec<u8>, Error> {
        self.canonical_without(&[])
    }

    /// The RFC 8785 bytes of an object less these members of its own. Nested objects keep theirs.
    pub fn canonical_without(self, keys: &[&str]) -> Result<Vec<u8>, Error> {
        let mut writer = Canonicalizer {
            document: self.document,
            out: Vec::with_capacity(self.raw().len() + SHORT),
            open: Vec::with_capacity(if self.kind() == JsonKind::Object { 32 } else { 0 }),
        };
        match self.kind() {
            JsonKind::Object => writer.object(self, keys)?,
            _ => writer.value(self)?,
        }
        Ok(writer.out)
    }
}

/// Up to this many bytes are copied as one block of a fixed size, which takes no call.
const SHORT: usize = 32;

struct Canonicalizer<'a> {
    document: &'a Document<'a>,
    out: Vec<u8>,
    /// The members of every object being written, innermost last: one allocation serves them all.
    open: Vec<RankedKey>,
}

#[derive(Clone, Copy)]
struct RankedKey {
    /// A number that orders keys wherever two differ: their first eight bytes, padded with zeros.
    /// [`UNRANKED`] if those hold an escape or more than ASCII.
    rank: u64,
    /// The index of the key. The value's is the next.
    key: usize,
}

const UNRANKED: u64 = u64::MAX;

impl<'a> Canonicalizer<'a> {
    #[inline(always)]
    fn value(&mut self, node: Node<'a>) -> Result<(), Error> {
        match node.kind() {
            JsonKind::Object => self.object(node, &[]),
            JsonKind::Array => self.array(node),
            JsonKind::String if node.token.escapes == Escapes::Other => self.rewrite(node),
            JsonKind::Number if !is_small_integer(node.raw()) => self.rewrite(node),
            JsonKind::Null | JsonKind::Bool | JsonKind::Number | JsonKind::String => {
                self.copy(node.token);
                Ok(())
            }
        }
    }

    #[inline(always)]
    fn copy(&mut self, token: &Token) {
        let rest = self.source_from(token.start);
        let length = (token.end - token.start) as usize;
        match rest.first_chunk::<SHORT>() {
            Some(block) if length <= SHORT => {
                let end = self.out.len() + length;
                self.out.extend_from_slice(block);
                self.out.truncate(end);
            }
            _ => self.out.extend_from_slice(rest.get(..length).unwrap_or_default()),
        }
    }

    #[inline]
    fn source_from(&self, start: u32) -> &'a [u8] {
        self.document.text.as_bytes().get(start as usize..).unwrap_or_default()
    }

    /// Writes a string or a number whose own spelling may not be the canonical one.
    #[inline(never)]
    fn rewrite(&mut self, node: Node<'a>) -> Result<(), Error> {
        if node.kind() == JsonKind::String {
            write_string(&node.text()?, &mut self.out);
        } else {
            let mut digits = ryu_js::Buffer::new();
            self.out.extend_from_slice(digits.format_finite(node.double()?).as_bytes());
        }
        Ok(())
    }

    fn array(&mut self, node: Node<'a>) -> Result<(), Error> {
        self.out.push(b'[');
        for item in node.items() {
            self.value(item)?;
            self.out.push(b',');
        }
        self.close(b']');
        Ok(())
    }

    fn object(&mut self, node: Node<'a>, without: &[&str]) -> Result<(), Error> {
        let (document, base) = (self.document, self.open.len());
        let text = |member: &RankedKey| document.node(member.key).as_str().unwrap_or_default();
        let mut key = node.index + 1;
        while key < node.token.next as usize {
            let member = RankedKey { rank: self.rank(document.node(key).token), key };
            if without.is_empty() || !without.contains(&&*text(&member)) {
                self.open.push(member);
            }
            key = document.node(key + 1).token.next as usize;
        }
        // Descending, so that popping yields them in order.
        let members = self.open.split_at_mut(base).1;
        members.sort_unstable_by_key(|member| !member.rank);
        let is_settled = members.first().is_none_or(|first| first.rank != UNRANKED)
            && members.is_sorted_by(|a, b| a.rank != b.rank);
        if !is_settled {
            members.sort_by_cached_key(|member| Reverse(Utf16Order(text(member))));
        }
        self.out.push(b'{');
        while self.open.len() > base
            && let Some(RankedKey { key, .. }) = self.open.pop()
        {
            match document.node(key) {
                name if name.token.escapes == Escapes::Other => self.rewrite(name)?,
                name => self.copy(name.token),
            }
            self.out.push(b':');
            self.value(document.node(key + 1))?;
            self.out.push(b',');
        }
        self.close(b'}');
        Ok(())
    }

    #[inline]
    fn rank(&self, key: &Token) -> u64 {
        const HIGH_BITS: u64 = u64::from_be_bytes([0x80; 8]);
        let Some(word) = self.source_from(key.start + 1).first_chunk() else { return UNRANKED };
        let beyond = u64::MAX.checked_shr((key.end - key.start - 2).min(8) * 8).unwrap_or(0);
        let rank = u64::from_be_bytes(*word) & !beyond;
        if rank & HIGH_BITS == 0 && key.escapes == Escapes::None { rank } else { UNRANKED }
    }

    #[inline]
    fn close(&mut self, bracket: u8) {
        match self.out.last_mut() {
            Some(last @ b',') => *last = bracket,
            _ => self.out.push(bracket),
        }
    }
}

/// Whether a double holds the number exactly and prints it with these very digits.
fn is_small_integer(number: &str) -> bool {
    number.len() <= 15 && number != "-0" && number.bytes().all(|b| b == b'-' || b.is_ascii_digit())
}

#[derive(PartialEq, Eq)]
struct Utf16Order<'a>(Cow<'a, str>);

impl Ord for Utf16Order<'_> {
    /// UTF-8 and UTF-16 orders differ only where U+E000..=U+FFFF meets a supplementary character.
    fn cmp(&self, Self(b): &Self) -> Ordering {
        let a = &self.0;
        match a.bytes().zip(b.bytes()).find(|(x, y)| x != y) {
            Some((0xEE.., 0xEE..)) => a.encode_utf16().cmp(b.encode_utf16()),
            Some((x, y)) => x.cmp(&y),
            None => a.len().cmp(&b.len()),
        }
    }
}

impl PartialOrd for Utf16Order<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
