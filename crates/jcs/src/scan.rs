//! The one pass that checks JSON and records where its values are.

use crate::document::{Document, JsonKind, Token};
use crate::string::{Escapes, plain_run, read_escape, simple_run};
use crate::{Error, ErrorKind, Parser};

/// Up to this many keys, comparing every pair beats sorting.
const FEW_KEYS: usize = 12;

/// Values inside more than `indexed` containers get no token.
pub(crate) fn scan(input: &[u8], parser: Parser, indexed: usize) -> Result<Document<'_>, Error> {
    if u32::try_from(input.len()).is_err() {
        return Err(Error::new(ErrorKind::TooLarge));
    }
    if [&b"\xEF\xBB\xBF"[..], b"\xFF\xFE", b"\xFE\xFF"].iter().any(|bom| input.starts_with(bom)) {
        return Err(Error::at(ErrorKind::ByteOrderMark, input, 0));
    }
    let text = simdutf8::compat::from_utf8(input)
        .map_err(|error| Error::at(ErrorKind::InvalidUtf8, input, error.valid_up_to()))?;
    let expected_tokens = if indexed > 1 { (input.len() / 8).min(1 << 14) } else { 8 };
    let document = Document { text, tokens: Vec::with_capacity(expected_tokens + 1) };
    let mut scanner = Scanner { input, document, parser, indexed };
    let scanned = scanner.value(0, 0).and_then(|end| match scanner.past_space(end) {
        (_, None) => Ok(()),
        (at, Some(_)) => Err(scanner.expected("the end of the JSON", at)),
    });
    match scanned.map_err(|fault| *fault) {
        Ok(()) => Ok(scanner.document),
        Err((kind, at)) => Err(Error::at(kind, input, at)),
    }
}

/// What is wrong, and where. Boxed to keep the hot path's results in registers.
type Fault = Box<(ErrorKind, usize)>;

#[cold]
fn fault(kind: ErrorKind, at: usize) -> Fault {
    Box::new((kind, at))
}

/// Each step takes a position and returns the one after it, which keeps that in a register too.
struct Scanner<'a> {
    input: &'a [u8],
    document: Document<'a>,
    parser: Parser,
    indexed: usize,
}

impl Scanner<'_> {
    #[inline]
    fn byte(&self, at: usize) -> Option<u8> {
        self.input.get(at).copied()
    }

    #[inline]
    fn rest(&self, at: usize) -> &[u8] {
        self.input.get(at..).unwrap_or_default()
    }

    #[inline]
    fn past_space(&self, mut at: usize) -> (usize, Option<u8>) {
        loop {
            match self.byte(at) {
                Some(byte) if byte > b' ' => return (at, Some(byte)),
                Some(b' ' | b'\n' | b'\r' | b'\t') => at += 1,
                other => return (at, other),
            }
        }
    }

    #[cold]
    fn expected(&self, what: &'static str, at: usize) -> Fault {
        fault(self.byte(at).map_or(ErrorKind::Truncated, |_| ErrorKind::Expected(what)), at)
    }

    /// The input's length was checked to fit a `u32`.
    #[inline]
    fn record(&mut self, kind: JsonKind, start: usize, end: usize, escapes: Escapes) {
        let next = (self.document.tokens.len() + 1) as u32;
        let (start, end) = (start as u32, end as u32);
        self.document.tokens.push(Token { start, end, next, kind, escapes });
    }

    #[inline(always)]
    fn value(&mut self, at: usize, depth: usize) -> Result<usize, Fault> {
        let (start, first) = self.past_space(at);
        let (kind, (end, escapes)) = match first {
            Some(b'"') => (JsonKind::String, self.string(start, self.parser.lone_surrogates)?),
            Some(b'{') => return self.container::<true>(start, depth),
            Some(b'[') => return self.container::<false>(start, depth),
            _ => self.bare(start).map(|(kind, end)| (kind, (end, Escapes::None)))?,
        };
        if depth <= self.indexed {
            self.record(kind, start, end, escapes);
        }
        Ok(end)
    }

    fn container<const OBJECT: bool>(
        &mut self,
        start: usize,
        depth: usize,
    ) -> Result<usize, Fault> {
        if depth >= self.parser.max_depth {
            return Err(fault(ErrorKind::TooDeep(self.parser.max_depth), start));
        }
        let (kind, close, separator) = match OBJECT {
            true => (JsonKind::Object, b'}', "`,` or `}`"),
            false => (JsonKind::Array, b']', "`,` or `]`"),
        };
        let index = self.document.tokens.len();
        if depth <= self.indexed {
            self.record(kind, start, start, Escapes::None);
        }
        let mut keys = Keys::default();
        let (mut at, first) = self.past_space(start + 1);
        if first != Some(close) {
            loop {
                if OBJECT {
                    at = self.key(at, (depth < self.indexed).then_some(&mut keys))?;
                }
                at = self.value(at, depth + 1)?;
                if self.document.tokens.len() > self.parser.max_values {
                    return Err(fault(ErrorKind::TooManyValues(self.parser.max_values), at));
                }
                let next;
                (at, next) = self.past_space(at);
                match next {
                    Some(b',') => at += 1,
                    Some(byte) if byte == close => break,
                    _ => return Err(self.expected(separator, at)),
                }
            }
        }
        let (end, next) = (at + 1, self.document.tokens.len() as u32);
        if let Some(token) = self.document.tokens.get_mut(index) {
            (token.end, token.next) = (end as u32, next);
        }
        if keys.may_repeat
            && let Some(repeat) = self.repeated_key(index, keys.count)
        {
            return Err(fault(ErrorKind::DuplicateKey, repeat));
        }
        Ok(end)
    }

    /// Reads a key and its colon. `keys` is given if the key is to be indexed.
    #[inline(always)]
    fn key(&mut self, at: usize, keys: Option<&mut Keys>) -> Result<usize, Fault> {
        let (start, first) = self.past_space(at);
        if first != Some(b'"') {
            return Err(self.expected("a key in double quotes", start));
        }
        let (end, escapes) = self.string(start, self.parser.lone_surrogates && keys.is_none())?;
        if let Some(keys) = keys {
            keys.add(self.input.get(start..end).unwrap_or_default(), escapes);
            self.record(JsonKind::String, start, end, escapes);
        }
        match self.past_space(end) {
            (colon, Some(b':')) => Ok(colon + 1),
            (at, _) => Err(self.expected("`:`", at)),
        }
    }

    /// The offset of a key that an earlier key of the object equals.
    #[inline(never)]
    fn repeated_key(&self, object: usize, count: usize) -> Option<usize> {
        let keys = || self.document.node(object).keys();
        if count <= FEW_KEYS {
            let mut seen = [&[][..]; FEW_KEYS];
            let mut escaped = false;
            for (position, key) in keys().enumerate() {
                escaped |= key.token.escapes != Escapes::None;
                let raw = self.input.get(key.span())?;
                if seen.iter().take(position).any(|earlier| *earlier == raw) {
                    return Some(key.span().start);
                }
                *seen.get_mut(position)? = raw;
            }
            if !escaped {
                return None;
            }
        }
        let mut sorted: Vec<_> = keys().map(|key| (key.as_str(), key.span().start)).collect();
        sorted.sort_unstable();
        sorted.windows(2).find_map(|pair| match pair {
            [(first, _), (second, offset)] if first == second => Some(*offset),
            _ => None,
        })
    }

    #[inline(always)]
    fn string(&self, start: usize, lone_surrogates: bool) -> Result<(usize, Escapes), Fault> {
        let at = start + 1 + plain_run(self.rest(start + 1));
        match self.byte(at) {
            Some(b'"') => Ok((at + 1, Escapes::None)),
            _ => self.rest_of_string(at, lone_surrogates),
        }
    }

    /// Goes on from the first byte of a string that does not stand for itself.
    #[inline(never)]
    fn rest_of_string(
        &self,
        mut at: usize,
        lone_surrogates: bool,
    ) -> Result<(usize, Escapes), Fault> {
        /// Bytes to take escape by escape, before each try at taking them by the block.
        const PATIENCE: usize = 64;
        let (mut escapes, mut tried) = (Escapes::Canonical, at);
        loop {
            match self.rest(at) {
                [b'"', ..] => return Ok((at + 1, escapes)),
                [b'\\', ..] if at - tried > PATIENCE => {
                    at += simple_run(self.rest(at));
                    tried = at;
                }
                [b'\\', b'n' | b'"' | b'\\' | b't' | b'r' | b'b' | b'f', ..] => at += 2,
                [b'\\'] => return Err(fault(ErrorKind::Truncated, at)),
                escape @ [b'\\', ..] => match read_escape(escape) {
                    Some((None, _)) if !lone_surrogates => {
                        return Err(fault(ErrorKind::LoneSurrogate, at));
                    }
                    Some((_, length)) => {
                        escapes = Escapes::Other;
                        at += length;
                    }
                    None => return Err(self.expected("a valid escape", at)),
                },
                _ => return Err(self.expected("an escape in place of a control character", at)),
            }
            at += plain_run(self.rest(at));
        }
    }

    /// A number or a literal.
    #[inline(never)]
    fn bare(&self, at: usize) -> Result<(JsonKind, usize), Fault> {
        match self.rest(at) {
            [b'-' | b'0'..=b'9', ..] => Ok((JsonKind::Number, self.number(at)?)),
            [b't', b'r', b'u', b'e', ..] => Ok((JsonKind::Bool, at + 4)),
            [b'f', b'a', b'l', b's', b'e', ..] => Ok((JsonKind::Bool, at + 5)),
            [b'n', b'u', b'l', b'l', ..] => Ok((JsonKind::Null, at + 4)),
            _ => Err(self.expected("a value", at)),
        }
    }

    fn number(&self, mut at: usize) -> Result<usize, Fault> {
        at += usize::from(self.byte(at) == Some(b'-'));
        at = if self.byte(at) == Some(b'0') { at + 1 } else { self.digits(at)? };
        if self.byte(at) == Some(b'.') {
            at = self.digits(at + 1)?;
        }
        if let Some(b'e' | b'E') = self.byte(at) {
            let is_signed = matches!(self.byte(at + 1), Some(b'+' | b'-'));
            at = self.digits(at + 1 + usize::from(is_signed))?;
        }
        Ok(at)
    }

    fn digits(&self, at: usize) -> Result<usize, Fault> {
        match self.rest(at).iter().take_while(|byte| byte.is_ascii_digit()).count() {
            0 => Err(self.expected("a digit", at)),
            count => Ok(at + count),
        }
    }
}

/// Rules out a repeat among an object's keys, most of the time, as they go by.
#[derive(Default)]
struct Keys {
    count: usize,
    /// A bit for each key, chosen by its length and its ends. Equal texts choose the same one.
    seen: u64,
    may_repeat: bool,
}

impl Keys {
    #[inline]
    fn add(&mut self, quoted: &[u8], escapes: Escapes) {
        let ends = match quoted {
            [_, first, .., last, _] => [*first, *last],
            _ => [0, 0],
        };
        let outline = u32::from_le_bytes([ends[0], ends[1], quoted.len() as u8, 0]);
        let bit = 1 << (outline.wrapping_mul(0x9E37_79B1) >> 26);
        // Different texts can spell one key only with an escape.
        self.may_repeat |= (self.seen & bit != 0) | (escapes != Escapes::None);
        self.seen |= bit;
        self.count += 1;
    }
}
