//! Bytes that are not UTF-8, carried through a reading as characters of a private-use plane.

use super::{Canonical, Style, Unreadable};

/// A byte from 0x80 up is this code point plus the byte.
const BASE: u32 = 0x10_FE00;

fn byte_of(c: char) -> Option<u8> {
    u8::try_from(u32::from(c).checked_sub(BASE)?).ok().filter(|byte| !byte.is_ascii())
}

/// A file's name as the text reading has it.
pub(crate) fn canonical(bytes: &[u8], style: Style) -> String {
    Canonical::of(&to_text(bytes), style).text
}

fn to_text(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().filter_map(|&it| char::from_u32(BASE + u32::from(it))));
    }
    text
}

/// Undoes [`to_text`], since the next round of decoding may complete what a byte began.
pub(super) fn to_bytes(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for c in text.chars() {
        match byte_of(c) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    bytes
}

/// The text of decoded bytes, unless a lax decoder could find a dot segment or a separator in them.
pub(super) fn read(bytes: Vec<u8>) -> Result<String, Unreadable> {
    let bytes = match String::from_utf8(bytes) {
        Ok(text) => return Ok(text),
        Err(error) => error.into_bytes(),
    };
    if (0..bytes.len()).filter_map(|at| bytes.get(at..)).any(starts_overlong) {
        return Err(Unreadable::Overlong);
    }
    let text = to_text(&bytes);
    let hides_dots = |segment: &str| {
        segment != ".." && segment.chars().filter(|c| byte_of(*c).is_none()).eq("..".chars())
    };
    if text.split(['/', '\\']).any(hides_dots) { Err(Unreadable::SplitDots) } else { Ok(text) }
}

fn starts_overlong(bytes: &[u8]) -> bool {
    matches!(
        bytes,
        [0xC0 | 0xC1, 0x80..=0xBF, ..]
            | [0xE0, 0x80 | 0x81, 0x80..=0xBF, ..]
            | [0xF0, 0x80, 0x80 | 0x81, 0x80..=0xBF, ..]
            | [0xF8, 0x80, 0x80, 0x80 | 0x81, 0x80..=0xBF, ..]
            | [0xFC, 0x80, 0x80, 0x80, 0x80 | 0x81, 0x80..=0xBF, ..]
    )
}
