//! The exact form: RFC 8785, except that no number is rounded.

use std::borrow::Cow;

use toolbound_jcs::{Digest, JsonKind, Node, push_quoted};

use crate::Error;

/// The first whole number from which doubles no longer tell neighbours apart.
const TWO_TO_THE_53: u64 = 1 << 53;
const MAX_EXPONENT_DIGITS: usize = 9;

/// The exact form of `node`, leaving out its own members named in `without`.
pub(crate) fn form(node: Node<'_>, without: &[&str], part: &'static str) -> Result<String, Error> {
    let mut out = String::with_capacity(node.raw().len());
    write(node, without, &mut out).map_err(|problem| Error::malformed(part, problem))?;
    Ok(out)
}

pub(crate) fn digest(node: Node<'_>, part: &'static str) -> Result<Digest, Error> {
    Ok(Digest::of(form(node, &[], part)?.as_bytes()))
}

/// Absent arguments count as `{}`, since SDKs turn one into the other.
pub(crate) fn arguments_digest(arguments: Option<Node<'_>>) -> Result<Digest, Error> {
    arguments.map_or_else(|| Ok(Digest::of(b"{}")), |node| digest(node, "arguments"))
}

/// The value of a number that is whole and not negative, however it is spelled.
pub(crate) fn whole_number(node: Node<'_>) -> Option<u64> {
    if node.kind() != JsonKind::Number {
        return None;
    }
    let mut text = String::new();
    number(node.raw(), &mut text).ok()?;
    text.parse().ok()
}

// The parser's nesting limit bounds the recursion.
fn write(node: Node<'_>, without: &[&str], out: &mut String) -> Result<(), &'static str> {
    match node.kind() {
        JsonKind::Object => {
            let mut members = Vec::new();
            for (key, value) in node.entries() {
                let name = text(key)?;
                if !without.contains(&&*name) {
                    members.push((name, value));
                }
            }
            members.sort_unstable_by(|(a, _), (b, _)| a.encode_utf16().cmp(b.encode_utf16()));
            out.push('{');
            for (position, (name, value)) in members.iter().enumerate() {
                if position > 0 {
                    out.push(',');
                }
                push_quoted(out, name);
                out.push(':');
                write(*value, &[], out)?;
            }
            out.push('}');
        }
        JsonKind::Array => {
            out.push('[');
            for (position, item) in node.items().enumerate() {
                if position > 0 {
                    out.push(',');
                }
                write(item, &[], out)?;
            }
            out.push(']');
        }
        JsonKind::String if node.raw().contains('\\') => push_quoted(out, &text(node)?),
        JsonKind::Number => number(node.raw(), out)?,
        _ => out.push_str(node.raw()),
    }
    Ok(())
}

fn text(node: Node<'_>) -> Result<Cow<'_, str>, &'static str> {
    node.as_str().ok_or("a string holds a lone surrogate")
}

fn number(literal: &str, out: &mut String) -> Result<(), &'static str> {
    if !literal.contains(['.', 'e', 'E']) {
        out.push_str(if literal == "-0" { "0" } else { literal });
        return Ok(());
    }
    let (sign, unsigned) = literal.strip_prefix('-').map_or(("", literal), |rest| ("-", rest));
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let exponent = Some(exponent)
        .filter(|text| text.trim_start_matches(['+', '-', '0']).len() <= MAX_EXPONENT_DIGITS)
        .and_then(|text| text.parse::<i128>().ok())
        .ok_or("a number's exponent has more than nine digits")?;

    let padded = [whole, fraction].concat();
    let trimmed = padded.trim_end_matches('0');
    let exponent = exponent + (padded.len() - trimmed.len()) as i128 - fraction.len() as i128;
    let digits = trimmed.trim_start_matches('0');
    if digits.is_empty() {
        out.push('0');
    } else if let Some(value) = small_whole(digits, exponent) {
        out.extend([sign, &value.to_string()]);
    } else {
        out.extend([sign, digits, "e", &exponent.to_string()]);
    }
    Ok(())
}

fn small_whole(digits: &str, exponent: i128) -> Option<u64> {
    let scale = 10_u64.checked_pow(exponent.try_into().ok()?)?;
    digits.parse::<u64>().ok()?.checked_mul(scale).filter(|value| *value < TWO_TO_THE_53)
}

#[cfg(test)]
mod tests {
    use toolbound_jcs::Document;

    use super::*;

    #[test]
    fn numbers_keep_their_value() {
        for (literal, expected) in [
            ("-0", "0"),
            ("-0.0e7", "0"),
            ("5.0", "5"),
            ("-1E+2", "-100"),
            ("1200e-2", "12"),
            ("0.50", "5e-1"),
            ("0.05e-0007", "5e-9"),
            ("0.10000000000000001", "10000000000000001e-17"),
            ("9007199254740991.0", "9007199254740991"),
            ("9007199254740992.0", "9007199254740992e0"),
            ("9007199254740993", "9007199254740993"),
            ("100000000000000000000000", "100000000000000000000000"),
            ("1e23", "1e23"),
            ("1e-999999999", "1e-999999999"),
        ] {
            let mut written = String::new();
            number(literal, &mut written).unwrap();
            assert_eq!(written, expected, "{literal}");
        }
        assert!(number("1e-1000000000", &mut String::new()).is_err());
    }

    #[test]
    fn all_but_numbers_follow_rfc_8785() {
        let json =
            r#"{"\ufb33":[null, true], "😀":"\u0041\/\u001f\n\u007f\"", "\r":{"b":1,"a":[]}}"#;
        let document = Document::parse(json.as_bytes()).unwrap();
        let exact = form(document.root(), &[], "test").unwrap();
        assert_eq!(exact.as_bytes(), document.root().canonical().unwrap());
    }
}
