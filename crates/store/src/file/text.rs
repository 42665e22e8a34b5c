use std::fmt;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::{Error, ErrorKind};

const MARK: char = '\u{feff}';

/// A file's text, with no byte order mark and with `\n` line ends. It remembers how it was saved.
///
/// The default is empty UTF-8, which suits a file that does not exist yet.
#[derive(Clone, Default)]
pub struct Text {
    text: String,
    /// What its byte order mark named.
    marked: Option<&'static Encoding>,
    crlf: bool,
}

impl Text {
    /// Decodes bytes that were read elsewhere, such as from stdin. Errors name `origin`.
    pub fn decode(bytes: Vec<u8>, origin: impl AsRef<Path>) -> Result<Self, Error> {
        let (text, encoding, is_malformed) = UTF_8.decode(&bytes);
        let is_bad = |c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER);
        if let Some((before, after)) = text.split_once(is_bad) {
            let fault = match bytes.as_slice() {
                [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => "is UTF-32",
                _ if text.as_bytes().get(before.len()) == Some(&0) => {
                    "holds a zero byte, which is not text"
                }
                _ if encoding == UTF_8 => "is not valid UTF-8",
                _ if after.is_empty() => "ends in the middle of a UTF-16 character",
                _ => "is not valid UTF-16",
            };
            let line = before.matches('\n').count() + 1;
            return Err(ErrorKind::Encoding { line, fault }.at(origin.as_ref()));
        }
        Ok(Self {
            crlf: text.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r')),
            text: text.replace("\r\n", "\n"),
            marked: Encoding::for_bom(&bytes).map(|(encoding, _)| encoding),
        })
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
        if self.marked.is_some() {
            text.insert(0, MARK);
        }
        // encoding_rs reads UTF-16 but does not write it.
        let unit = match self.marked {
            Some(encoding) if encoding == UTF_16LE => u16::to_le_bytes,
            Some(encoding) if encoding == UTF_16BE => u16::to_be_bytes,
            _ => return text.into_bytes(),
        };
        text.encode_utf16().flat_map(unit).collect()
    }
}

/// Leaves the text out, since it may be a private key.
impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Text").field("marked", &self.marked).finish_non_exhaustive()
    }
}
