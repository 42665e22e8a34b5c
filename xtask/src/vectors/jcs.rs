//! RFC 8785: canonical bytes, and their digest.

use anyhow::{Context, Result};
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64URL;
use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};
use toolbound_jcs::{Digest, canonicalize};

use super::{Basis, Case, Suite};

pub(super) const SUITE: Suite = Suite {
    name: "jcs",
    about: "Input: `json`, a JSON text, or `base64url`, its bytes where they are not UTF-8. \
            Answer: `valid`, and if true the RFC 8785 text as `canonical` and its `digest`, \
            which is `sha256-` and the SHA-256 in unpadded base64url.",
    cases,
    answer,
};

fn answer(input: &Value) -> Result<Value> {
    let text = |member| input.get(member).and_then(Value::as_str);
    let bytes = match text("json") {
        Some(json) => json.into(),
        None => BASE64URL.decode(text("base64url").context("no `json` or `base64url`")?)?,
    };
    Ok(match canonicalize(&bytes) {
        Ok(canonical) => json!({
            "valid": true,
            "digest": Digest::of(&canonical).to_string(),
            "canonical": String::from_utf8(canonical)?,
        }),
        Err(error) => json!({"valid": false, "code": error.code()}),
    })
}

/// Rows of an id, an input and its canonical form.
type Rewrites = &'static [(&'static str, &'static str, &'static str)];

const WHITESPACE: Rewrites = &[
    ("between-tokens", " {\t\"a\" :\r\n[ 1 , 2 ] }\n", r#"{"a":[1,2]}"#),
    ("empty-containers", "[ { } , [ ] ]", "[{},[]]"),
    ("kept-in-strings", r#"{" a ": " b "}"#, r#"{" a ":" b "}"#),
];

const LITERALS: Rewrites =
    &[("in-an-array", "[null, true, false]", "[null,true,false]"), ("alone", " null ", "null")];

const STRINGS: Rewrites = &[
    ("short-escapes", r#""\u0008\u0009\u000A\u000C\u000D""#, r#""\b\t\n\f\r""#),
    ("other-controls", r#""\u0000\u000B\u001F""#, r#""\u0000\u000b\u001f""#),
    ("quote-and-backslash", r#""\u0022\u005C""#, r#""\"\\""#),
    ("solidus", r#""\/srv\/a""#, r#""/srv/a""#),
    ("delete-and-c1", r#""\u007f\u0085""#, "\"\u{7f}\u{85}\""),
    ("line-separators", r#""\u2028\u2029""#, "\"\u{2028}\u{2029}\""),
    ("html", r#""\u003cb\u003e\u0026\u0027""#, r#""<b>&'""#),
    ("surrogate-pair", r#""\uD83E\uDD80""#, "\"\u{1f980}\""),
    ("not-normalised", r#"["n\u0303","\u00f1"]"#, "[\"n\u{303}\",\"\u{f1}\"]"),
    ("number-like", r#"["1.0","1e3"]"#, r#"["1.0","1e3"]"#),
];

const NUMBERS: Rewrites = &[
    ("zeros", "[0, -0, -0.0, 0e7]", "[0,0,0,0]"),
    ("whole", "[7.0, 70e-1, 1E2, 1e+2, -12.000]", "[7,7,100,100,-12]"),
    ("fractions", "[0.250, 125e-3, -1.10]", "[0.25,0.125,-1.1]"),
    (
        "shortest-digits",
        "[0.1000000000000000055, 0.30000000000000004]",
        "[0.1,0.30000000000000004]",
    ),
    ("last-plain-large", "1e20", "100000000000000000000"),
    ("first-exponent-large", "[1000000000000000000000, 15e20]", "[1e+21,1.5e+21]"),
    ("last-plain-small", "1e-6", "0.000001"),
    ("first-exponent-small", "[0.0000001, -25e-8]", "[1e-7,-2.5e-7]"),
    ("largest-double", "17976931348623157e292", "1.7976931348623157e+308"),
    ("smallest-double", "4.9406564584124654e-324", "5e-324"),
    ("largest-safe-integer", "9007199254740991", "9007199254740991"),
];

const LARGE_INTEGERS: Rewrites = &[
    ("tie-to-even", "[9007199254740993, 9007199254740995]", "[9007199254740992,9007199254740996]"),
    ("i64-max", "9223372036854775807", "9223372036854776000"),
    ("u64-max", "18446744073709551615", "18446744073709552000"),
];

const ORDER: Rewrites = &[
    ("by-code-unit", r#"{"b":1,"a":2,"B":3,"_":4}"#, r#"{"B":3,"_":4,"a":2,"b":1}"#),
    ("shorter-first", r#"{"ab":1,"a":2,"":3}"#, r#"{"":3,"a":2,"ab":1}"#),
    ("digits-as-text", r#"{"9":1,"10":2,"-1":3}"#, r#"{"-1":3,"10":2,"9":1}"#),
    ("before-escaping", r#"{"A":1,"\"":2,"\t":3}"#, r#"{"\t":3,"\"":2,"A":1}"#),
    ("utf-16", r#"{"\uff5e":1,"\ud83e\udd80":2}"#, "{\"\u{1f980}\":2,\"\u{ff5e}\":1}"),
    ("nested", r#"[{"z":{"y":1,"x":2},"a":[3,1]}]"#, r#"[{"a":[3,1],"z":{"x":2,"y":1}}]"#),
    ("proto-is-a-key", r#"{"a":1,"__proto__":{"b":2}}"#, r#"{"__proto__":{"b":2},"a":1}"#),
    ("case-is-no-duplicate", r#"{"name":1,"Name":2}"#, r#"{"Name":2,"name":1}"#),
];

/// Rows of an id, an input, the section that it breaks and our code.
const REFUSALS: &[(&str, &str, &str, &str)] = &[
    ("duplicate-key", r#"{"a":1,"a":2}"#, "RFC 8785 §3.1", "json.duplicate-key"),
    ("duplicate-key-same-value", r#"{"a":1,"a":1}"#, "RFC 8785 §3.1", "json.duplicate-key"),
    ("duplicate-key-escaped", r#"{"a":1,"\u0061":2}"#, "RFC 8785 §3.1", "json.duplicate-key"),
    (
        "duplicate-key-nested",
        r#"[{"k":{"a":1,"b":2,"a":3}}]"#,
        "RFC 8785 §3.1",
        "json.duplicate-key",
    ),
    ("lone-high-surrogate", r#""\ud83e""#, "RFC 8785 §3.2.2.2", "json.lone-surrogate"),
    ("lone-low-surrogate", r#""\udd80""#, "RFC 8785 §3.2.2.2", "json.lone-surrogate"),
    ("lone-surrogate-in-key", r#"{"\ud83ex":1}"#, "RFC 8785 §3.2.2.2", "json.lone-surrogate"),
    ("infinite", "1e309", "RFC 8785 §3.2.2.3", "json.number-out-of-range"),
    ("nan", "NaN", "RFC 8785 §3.2.2.3", "json.syntax"),
    ("empty", "", "RFC 8259 §2", "json.syntax"),
    ("two-values", "{} {}", "RFC 8259 §2", "json.syntax"),
    ("comment", "[1 /* one */]", "RFC 8259 §2", "json.syntax"),
    ("truncated", r#"{"a":[1"#, "RFC 8259 §4", "json.syntax"),
    ("trailing-comma", "[1,]", "RFC 8259 §5", "json.syntax"),
    ("leading-zero", "012", "RFC 8259 §6", "json.syntax"),
    ("bare-point", "1.", "RFC 8259 §6", "json.syntax"),
    ("raw-newline", "\"a\nb\"", "RFC 8259 §7", "json.syntax"),
    ("unknown-escape", r#""\x41""#, "RFC 8259 §7", "json.syntax"),
];

const NOT_UTF8: &[(&str, &[u8])] = &[
    ("latin-1", b"\"caf\xe9\""),
    ("overlong-utf-8", b"\"\xc0\xaf\""),
    ("surrogate-in-utf-8", b"\"\xed\xa0\xbe\""),
];

fn cases() -> Result<Vec<Case>> {
    let doubles = Basis::ruling("An integer that no double holds is rounded, not refused.");
    let mut cases = Vec::new();
    for (group, basis, rewrites) in [
        ("whitespace", Basis::spec("RFC 8785 §3.2.1"), WHITESPACE),
        ("literal", Basis::spec("RFC 8785 §3.2.2.1"), LITERALS),
        ("string", Basis::spec("RFC 8785 §3.2.2.2"), STRINGS),
        ("number", Basis::spec("RFC 8785 §3.2.2.3"), NUMBERS),
        ("large-integer", doubles, LARGE_INTEGERS),
        ("order", Basis::spec("RFC 8785 §3.2.3"), ORDER),
    ] {
        for (id, json, canonical) in rewrites {
            // Hashed here from the stated text, so that nothing expected comes from the crate.
            let digest = format!("sha256-{}", BASE64URL.encode(Sha256::digest(canonical)));
            let expected = json!({"valid": true, "canonical": canonical, "digest": digest});
            let input = json!({"json": json});
            cases.push(Case::new(format!("{group}/{id}"), basis.clone(), input, expected));
        }
    }
    for (id, json, section, code) in REFUSALS {
        cases.push(refused(id, Basis::spec(*section), json!({"json": json})).code(code));
    }
    for (id, bytes) in NOT_UTF8 {
        let input = json!({"base64url": BASE64URL.encode(bytes)});
        cases.push(refused(id, Basis::spec("RFC 8259 §8.1"), input).code("json.invalid-utf8"));
    }
    let strict =
        Basis::ruling("A byte order mark is refused, though RFC 8259 lets a parser skip it.");
    cases.push(
        refused("byte-order-mark", strict, json!({"json": "\u{feff}{}"})).code("json.syntax"),
    );
    Ok(cases)
}

fn refused(id: &str, basis: Basis, input: Value) -> Case {
    Case::new(format!("refuse/{id}"), basis, input, json!({"valid": false}))
}
