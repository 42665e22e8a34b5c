//! The one pass that checks JSON and records where its values are.

use crate::document::{Document, Kind, Token};
use crate::string::{Escapes, plain_run, read_escape};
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
    let mut scanner = Scanner { input, at: 0, document, parser, indexed };
    let scanned = scanner.value(0).and_then(|()| match scanner.peek_past_space() {
        None => Ok(()),
        Some(_) => Err(scanner.expected("the end of the JSON")),
    });
    match scanned {
        Ok(()) => Ok(scanner.document),
        Err(kind) => Err(Error::at(*kind, input, scanner.at)),
    }
}

/// Boxed to keep the hot path's results in a register. The position is the scanner's.
type Fault = Box<ErrorKind>;

struct Scanner<'a> {
    input: &'a [u8],
    at: usize,
    document: Document<'a>,
    parser: Parser,
    indexed: usize,
}

impl Scanner<'_> {
    #[inline]
    fn peek(&self) -> Option<u8> {
        self.input.get(self.at).copied()
    }

    #[inline]
    fn peek_past_space(&mut self) -> Option<u8> {
        loop {
            match self.peek() {
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.at += 1,
                other => return other,
            }
        }
    }

    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    #[cold]
    fn expected(&self, what: &'static str) -> Fault {
        Box::new(match self.peek() {
            Some(_) => ErrorKind::Expected(what),
            None => ErrorKind::Truncated,
        })
    }

    /// Records the value that ends here. The input's length was checked to fit a `u32`.
    #[inline]
    fn record(&mut self, kind: Kind, start: usize, escapes: Escapes) {
        let next = self.document.tokens.len() as u32 + 1;
        let (start, end) = (start as u32, self.at as u32);
        self.document.tokens.push(Token { start, end, next, kind, escapes });
    }

    #[inline]
    fn value(&mut self, depth: usize) -> Result<(), Fault> {
        let first = self.peek_past_space();
        let start = self.at;
        let mut escapes = Escapes::None;
        let kind = match first {
            Some(b'{') => return self.container(Kind::Object, depth),
            Some(b'[') => return self.container(Kind::Array, depth),
            Some(b'"') => {
                escapes = self.string(self.parser.lone_surrogates)?;
                Kind::String
            }
            Some(b'-' | b'0'..=b'9') => self.number()?,
            Some(b't') => self.literal(b"true", Kind::Bool)?,
            Some(b'f') => self.literal(b"false", Kind::Bool)?,
            Some(b'n') => self.literal(b"null", Kind::Null)?,
            _ => return Err(self.expected("a value")),
        };
        if depth <= self.indexed {
            self.record(kind, start, escapes);
        }
        Ok(())
    }

    fn container(&mut self, kind: Kind, depth: usize) -> Result<(), Fault> {
        if depth >= self.parser.max_depth {
            return Err(Box::new(ErrorKind::TooDeep(self.parser.max_depth)));
        }
        let index = self.document.tokens.len();
        if depth <= self.indexed {
            self.record(kind, self.at, Escapes::None);
        }
        let is_object = kind == Kind::Object;
        let (close, separator) =
            if is_object { (b'}', "`,` or `}`") } else { (b']', "`,` or `]`") };
        let indexes_children = depth < self.indexed;
        let mut children = 0_usize;
        self.at += 1;
        if self.peek_past_space() != Some(close) {
            loop {
                if is_object {
                    self.key(indexes_children)?;
                }
                self.value(depth + 1)?;
                children += 1;
                if self.document.tokens.len() > self.parser.max_values {
                    return Err(Box::new(ErrorKind::TooManyValues(self.parser.max_values)));
                }
                match self.peek_past_space() {
                    Some(b',') => self.at += 1,
                    Some(byte) if byte == close => break,
                    _ => return Err(self.expected(separator)),
                }
            }
        }
        self.at += 1;
        let next = self.document.tokens.len() as u32;
        if let Some(token) = self.document.tokens.get_mut(index) {
            (token.end, token.next) = (self.at as u32, next);
        }
        if is_object
            && indexes_children
            && children > 1
            && let Some(repeat) = self.repeated_key(index, children)
        {
            self.at = repeat;
            return Err(Box::new(ErrorKind::DuplicateKey));
        }
        Ok(())
    }

    #[inline]
    fn key(&mut self, indexed: bool) -> Result<(), Fault> {
        if self.peek_past_space() != Some(b'"') {
            return Err(self.expected("a key in double quotes"));
        }
        let start = self.at;
        let escapes = self.string(self.parser.lone_surrogates && !indexed)?;
        if indexed {
            self.record(Kind::String, start, escapes);
        }
        self.peek_past_space();
        if self.eat(b':') { Ok(()) } else { Err(self.expected("`:`")) }
    }

    /// The offset of a key that an earlier key of the object equals.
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

    #[inline]
    fn string(&mut self, lone_surrogates: bool) -> Result<Escapes, Fault> {
        let mut escapes = Escapes::None;
        self.at += 1;
        loop {
            self.at += plain_run(self.input.get(self.at..).unwrap_or_default());
            match self.input.get(self.at..).unwrap_or_default() {
                [b'"', ..] => {
                    self.at += 1;
                    return Ok(escapes);
                }
                [b'\\', b'n' | b'"' | b'\\' | b't' | b'r' | b'b' | b'f', ..] => {
                    escapes = escapes.max(Escapes::Canonical);
                    self.at += 2;
                }
                [b'\\'] => return Err(Box::new(ErrorKind::Truncated)),
                escape @ [b'\\', ..] => match read_escape(escape) {
                    Some((None, _)) if !lone_surrogates => {
                        return Err(Box::new(ErrorKind::LoneSurrogate));
                    }
                    Some((_, length)) => {
                        escapes = Escapes::Other;
                        self.at += length;
                    }
                    None => return Err(self.expected("a valid escape")),
                },
                _ => return Err(self.expected("an escape in place of a control character")),
            }
        }
    }

    fn number(&mut self) -> Result<Kind, Fault> {
        self.eat(b'-');
        if !self.eat(b'0') {
            self.digits()?;
        }
        if self.eat(b'.') {
            self.digits()?;
        }
        if self.eat(b'e') || self.eat(b'E') {
            let _signed = self.eat(b'+') || self.eat(b'-');
            self.digits()?;
        }
        Ok(Kind::Number)
    }

    fn digits(&mut self) -> Result<(), Fault> {
        let start = self.at;
        while let Some(b'0'..=b'9') = self.peek() {
            self.at += 1;
        }
        if self.at == start { Err(self.expected("a digit")) } else { Ok(()) }
    }

    fn literal(&mut self, word: &[u8], kind: Kind) -> Result<Kind, Fault> {
        if self.input.get(self.at..self.at + word.len()) != Some(word) {
            return Err(self.expected("a value"));
        }
        self.at += word.len();
        Ok(kind)
    }
}
