//! Agreement with serde_json and serde_jcs on generated input.

use fastrand::Rng;
use serde_json::Value;
use toolbound_jcs::{Document, Parser, canonicalize};

fn text(rng: &mut Rng) -> String {
    let alphabet: Vec<char> =
        "ab \"\\/\n\0\u{1f}\u{7f}é\u{e000}\u{ffff}\u{10000}😀".chars().collect();
    let mut text = "x".repeat(if rng.u8(..8) == 0 { rng.usize(..400) } else { 0 });
    text.extend((0..rng.usize(..12)).map(|_| rng.choice(&alphabet).unwrap()));
    text
}

fn value(rng: &mut Rng, depth: u8) -> Value {
    match rng.u8(..if depth == 0 { 5 } else { 7 }) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => (rng.i64(..) >> rng.u8(11..64)).into(),
        3 => f64::from_bits(rng.u64(..)).into(),
        4 => text(rng).into(),
        5 => (0..rng.u8(..4)).map(|_| value(rng, depth - 1)).collect(),
        _ => (0..rng.u8(..16)).map(|_| (text(rng), value(rng, depth - 1))).collect(),
    }
}

#[test]
fn canonical_bytes_equal_the_reference_writers() {
    let mut rng = Rng::with_seed(8785);
    for _ in 0..1500 {
        let value = value(&mut rng, 3);
        let json = serde_json::to_vec_pretty(&value).unwrap();
        let canonical = canonicalize(&json).unwrap();
        assert_eq!(canonical, serde_jcs::to_vec(&value).unwrap(), "{value}");
        assert_eq!(canonicalize(&canonical).unwrap(), canonical);
        assert_eq!(Document::parse(&json).unwrap().root().to_value().unwrap(), value);
    }
}

#[test]
fn damaged_input_is_accepted_exactly_when_serde_json_accepts_it() {
    let mut rng = Rng::with_seed(8259);
    let mut refused = 0;
    for _ in 0..6000 {
        let mut json = serde_json::to_vec(&vec![value(&mut rng, 2)]).unwrap();
        let place = rng.usize(..json.len());
        json[place] = *rng.choice(b"\"\\{}[],:-+.0eu \r\x01").unwrap();
        let theirs = str::from_utf8(&json).is_ok()
            && serde_json::from_slice::<serde::de::IgnoredAny>(&json).is_ok();
        let lenient = Parser::new().allow_lone_surrogates();
        for ours in [lenient.parse(&json).map(drop), lenient.outline(&json).map(drop)] {
            if ours.as_ref().is_err_and(|error| error.code() == "json.duplicate-key") {
                continue;
            }
            assert_eq!(ours.is_ok(), theirs, "{}", String::from_utf8_lossy(&json));
        }
        refused += usize::from(!theirs);
    }
    assert!((1000..5500).contains(&refused), "{refused} refusals cover too little of either side");
}

#[test]
fn a_long_string_is_read_the_same_wherever_its_oddities_fall() {
    const USUAL: [&str; 8] = ["a", "n", "é", "word ", r"\n", r#"\""#, r"\t", r"\r"];
    const ODD: [&str; 10] =
        [r"\\", r#"\\""#, r#"\\\""#, r"\\n", r"\/", r"\u0041", r"\b", r"\x", "\"", "\n"];
    let mut rng = Rng::with_seed(64);
    for place in 0..200 {
        for odd in ODD {
            let mut usual = |count| (0..count).map(|_| rng.choice(USUAL).unwrap()).collect();
            let (before, after): (String, String) = (usual(place), usual(80));
            let json = format!(r#"["{before}{odd}{after}","{after}"]"#);
            let theirs = serde_json::from_str::<Value>(&json).ok();
            let canonical = theirs.map(|value| serde_jcs::to_vec(&value).unwrap());
            assert_eq!(canonicalize(json.as_bytes()).ok(), canonical, "{json}");
        }
    }
}

#[test]
fn keys_are_ordered_and_repeats_found_however_alike_they_are() {
    const PIECES: [&str; 9] = ["a", "b", " ", "!", "prefixed", r"\u0061", r"\n", r"\u0000", "é"];
    let (mut rng, mut repeats) = (Rng::with_seed(12), 0);
    for _ in 0..4000 {
        let pieces = &PIECES[..rng.usize(2..=PIECES.len())];
        let count = rng.usize(..16);
        let mut key = || (0..rng.u8(..5)).map(|_| *rng.choice(pieces).unwrap()).collect::<String>();
        let members: Vec<_> = (0..count).map(|at| format!(r#""{}":{at}"#, key())).collect();
        let json = format!("{{{}}}", members.join(","));
        let value: Value = serde_json::from_str(&json).unwrap();
        let is_unique = value.as_object().unwrap().len() == count;
        let expected = is_unique.then(|| serde_jcs::to_vec(&value).unwrap());
        let ours = canonicalize(json.as_bytes()).map_err(|error| error.code());
        assert_eq!(ours, expected.ok_or("json.duplicate-key"), "{json}");
        repeats += usize::from(!is_unique);
    }
    assert!((1000..3500).contains(&repeats), "{repeats}");
}
