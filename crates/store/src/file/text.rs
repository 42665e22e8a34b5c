use std::fmt;
use std::path::Path;

use crate::{Error, ErrorKind};

const MARK: char = '\u{feff}';

/// A file's text, with no byte order mark and with `\n` line ends. It remembers how it was saved.
///
/// The default is empty UTF-8, which suits a file that does not exist yet.
#[derive(Clone, Default)]
pub struct Text {
    text: String,
    encoding: Encoding,
    marked: bool,
    crlf: bool,
}

#[derive(Clone, Copy, Debug, Default)]
enum Encoding {
    #[default]
    Utf8,
    Utf16Le,
    Utf16Be,
}

impl Text {
    /// Decodes bytes that were read elsewhere, such as from stdin. Errors name `origin`.
    pub fn decode(bytes: Vec<u8>, origin: impl AsRef<Path>) -> Result<Self, Error> {
        Self::from_bytes(bytes).map_err(|kind| kind.at(origin.as_ref()))
    }

    fn from_bytes(bytes: Vec<u8>) -> Result<Self, ErrorKind> {
        // Our formats start with ASCII, so a zero byte gives away UTF-16 that has no mark.
        let encoding = match bytes.as_slice() {
            [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => return Err(fault(b"", "is UTF-32")),
            [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => Encoding::Utf16Le,
            [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => Encoding::Utf16Be,
            _ => Encoding::Utf8,
        };
        let mut text = match encoding {
            Encoding::Utf8 => utf8(bytes),
            Encoding::Utf16Le => utf16(&bytes, u16::from_le_bytes),
            Encoding::Utf16Be => utf16(&bytes, u16::from_be_bytes),
        }?;
        if let Some((before, _)) = text.split_once('\0') {
            return Err(fault(before.as_bytes(), "holds a zero byte, which is not text"));
        }
        let marked = text.starts_with(MARK);
        if marked {
            text.remove(0);
        }
        let crlf = text.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r'));
        if text.contains('\r') {
            text = text.replace("\r\n", "\n");
        }
        Ok(Self { text, encoding, marked, crlf })
    }

    /// The text.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The text, owned.
    pub fn into_string(self) -> String {
        self.text
    }

    /// Encodes an edit of this text the way the file was saved. Every line ends as the first did.
    pub fn encode(&self, edited: &str) -> Vec<u8> {
        let mut text = edited.replace("\r\n", "\n");
        if self.crlf {
            text = text.replace('\n', "\r\n");
        }
        if self.marked {
            text.insert(0, MARK);
        }
        match self.encoding {
            Encoding::Utf8 => text.into_bytes(),
            Encoding::Utf16Le => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Encoding::Utf16Be => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }
}

/// Leaves the text out, since it may be a private key.
impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Text").field("encoding", &self.encoding).finish_non_exhaustive()
    }
}

fn utf8(bytes: Vec<u8>) -> Result<String, ErrorKind> {
    String::from_utf8(bytes).map_err(|error| {
        let before = error.as_bytes().get(..error.utf8_error().valid_up_to());
        fault(before.unwrap_or_default(), "is not valid UTF-8")
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, ErrorKind> {
    let (pairs, odd_byte) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(decoded.map_err(|_| fault(text.as_bytes(), "is not valid UTF-16"))?);
    }
    if odd_byte.is_empty() {
        Ok(text)
    } else {
        Err(fault(text.as_bytes(), "ends in the middle of a UTF-16 character"))
    }
}

fn fault(before: &[u8], fault: &'static str) -> ErrorKind {
    ErrorKind::Encoding { line: memchr::memchr_iter(b'\n', before).count() + 1, fault }
}
