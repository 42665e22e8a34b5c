//! Unpadded base64url. The decoder refuses padding and stray bits, so a value has one spelling.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

pub(crate) fn encode(bytes: &[u8]) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

pub(crate) fn encode_into(bytes: &[u8], out: &mut String) {
    URL_SAFE_NO_PAD.encode_string(bytes, out);
}

pub(crate) fn decode(text: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text).ok()
}

/// Fills `out` exactly, with no copy on the heap.
pub(crate) fn decode_exact(text: &str, out: &mut [u8]) -> Option<()> {
    (URL_SAFE_NO_PAD.decode_slice(text, out).ok()? == out.len()).then_some(())
}
