//! JSON strings: finding their ends, decoding them and writing them.

/// Which escapes a string's source holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Escapes {
    None,
    /// Only those that RFC 8785 would write too.
    Canonical,
    Other,
}

#[inline]
const fn is_special(byte: u8) -> bool {
    (byte == b'"') | (byte == b'\\') | (byte < 0x20)
}

/// The offset of the first quote, backslash or control character among eight bytes.
#[inline]
fn first_special(bytes: [u8; 8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let word = u64::from_le_bytes(bytes);
    // A borrow can mark bytes above a true hit, never below, so the lowest mark is exact.
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word;
    let quotes = below(word ^ (ONES * u64::from(b'"')), 1);
    let backslashes = below(word ^ (ONES * u64::from(b'\\')), 1);
    let marks = (quotes | backslashes | below(word, 0x20)) & (ONES * 0x80);
    (marks != 0).then(|| marks.trailing_zeros() as usize / 8)
}

/// How many leading bytes stand for themselves in a JSON string.
#[inline(always)]
pub(crate) fn plain_run(bytes: &[u8]) -> usize {
    const SHORT_WORDS: usize = 16;
    let mut run = 0;
    for word in bytes.as_chunks().0.iter().take(SHORT_WORDS) {
        if let Some(offset) = first_special(*word) {
            return run + offset;
        }
        run += 8;
    }
    run + long_plain_run(bytes.get(run..).unwrap_or_default())
}

#[inline(never)]
fn long_plain_run(bytes: &[u8]) -> usize {
    let mut rest = skip_plain_blocks(bytes);
    while let Some((word, tail)) = rest.split_first_chunk() {
        if let Some(offset) = first_special(*word) {
            return bytes.len() - rest.len() + offset;
        }
        rest = tail;
    }
    bytes.len() - rest.len() + rest.iter().take_while(|byte| !is_special(**byte)).count()
}

/// How many bytes, from the backslash that starts an escape, are sure to hold no end of the string
/// and no escape but `\n`, `\"`, `\t` and `\r`. It goes by whole blocks, and never splits an escape.
///
/// With no `\\` among them every backslash starts an escape, so each byte can be judged by the one
/// before it alone, and the compiler can vectorise that.
pub(crate) fn simple_run(bytes: &[u8]) -> usize {
    const BLOCK: usize = 64;
    let is_simple = |(before, block): &(&[u8; BLOCK], &[u8; BLOCK])| {
        let faults = before.iter().zip(*block).fold(0_u8, |any, (&before, &byte)| {
            let (is_escaped, is_quote) = (before == b'\\', byte == b'"');
            let may_follow = is_quote | (byte == b'n') | (byte == b't') | (byte == b'r');
            any | u8::from((byte < 0x20) | (is_escaped & !may_follow) | (!is_escaped & is_quote))
        });
        faults == 0
    };
    let shifted = bytes.get(1..).unwrap_or_default();
    let blocks = bytes.as_chunks().0.iter().zip(shifted.as_chunks().0);
    // The last byte that was judged is the one at this offset.
    let last = BLOCK * blocks.take_while(is_simple).count();
    last + usize::from(bytes.get(last) != Some(&b'\\'))
}

/// Branch-free within a block, so that the compiler vectorises it.
fn skip_plain_blocks(mut bytes: &[u8]) -> &[u8] {
    while let Some((block, rest)) = bytes.split_first_chunk::<64>() {
        if block.iter().fold(0_u8, |any, byte| any | u8::from(is_special(*byte))) != 0 {
            break;
        }
        bytes = rest;
    }
    bytes
}

/// The character that the leading escape stands for (none for a lone surrogate), and its length.
pub(crate) fn read_escape(bytes: &[u8]) -> Option<(Option<char>, usize)> {
    let simple = match bytes.get(1)? {
        b'"' => '"',
        b'\\' => '\\',
        b'/' => '/',
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        _ => {
            let first = code_unit(bytes)?;
            let units = std::iter::once(first).chain(bytes.get(6..).and_then(code_unit));
            let character = char::decode_utf16(units).next()?.ok();
            return Some((character, 6 * character.map_or(1, char::len_utf16)));
        }
    };
    Some((Some(simple), 2))
}

fn code_unit(bytes: &[u8]) -> Option<u16> {
    let digits = bytes.strip_prefix(b"\\u")?.get(..4)?;
    digits
        .iter()
        .try_fold(0, |unit, digit| Some(unit << 4 | char::from(*digit).to_digit(16)? as u16))
}

/// Decodes the text between a checked string's quotes, unless it holds a lone surrogate.
pub(crate) fn unescape(mut source: &str) -> Option<String> {
    let mut text = String::with_capacity(source.len());
    while let Some(backslash) = memchr::memchr(b'\\', source.as_bytes()) {
        let (plain, escape) = source.split_at_checked(backslash)?;
        let (character, length) = read_escape(escape.as_bytes())?;
        text.push_str(plain);
        text.push(character?);
        source = escape.get(length..)?;
    }
    text.push_str(source);
    Some(text)
}

/// Appends `text` as a JSON string, in canonical form.
pub fn write_string(text: &str, out: &mut Vec<u8>) {
    let hex = |nibble: u8| if nibble < 10 { b'0' + nibble } else { b'a' + nibble - 10 };
    let mut rest = text.as_bytes();
    out.push(b'"');
    loop {
        let (plain, tail) = rest.split_at(plain_run(rest));
        out.extend_from_slice(plain);
        let Some((&special, tail)) = tail.split_first() else { break };
        out.push(b'\\');
        match special {
            b'"' | b'\\' => out.push(special),
            0x08 => out.push(b'b'),
            0x0C => out.push(b'f'),
            b'\n' => out.push(b'n'),
            b'\r' => out.push(b'r'),
            b'\t' => out.push(b't'),
            _ => out.extend_from_slice(&[b'u', b'0', b'0', hex(special >> 4), hex(special & 15)]),
        }
        rest = tail;
    }
    out.push(b'"');
}

/// `text` as a JSON string, in canonical form.
pub fn quote(text: &str) -> String {
    let mut out = Vec::with_capacity(text.len() + 2);
    write_string(text, &mut out);
    // Only ASCII bytes were replaced or added, so this is still UTF-8.
    String::from_utf8(out).unwrap_or_default()
}

/// Appends what [`quote`] gives, with no allocation of its own unless `text` needs an escape.
pub fn push_quoted(out: &mut String, text: &str) {
    if plain_run(text.as_bytes()) == text.len() {
        out.extend(["\"", text, "\""]);
    } else {
        out.push_str(&quote(text));
    }
}

/// Drops the whitespace between the tokens of valid JSON.
pub fn compact(json: &str) -> String {
    let (mut in_string, mut escaped) = (false, false);
    let mut out = json.to_owned();
    out.retain(|c| {
        in_string ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        in_string || !c.is_ascii_whitespace()
    });
    out
}
