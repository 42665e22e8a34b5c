//! The glob dialect against a backtracking matcher, and folding against Unicode's tables.

use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};
use serde_json::json;
use toolbound_provenance_lattice::{ArgumentKind, Bound, Call, Limits};

use crate::random::words;
use crate::support::{bound, kinds, on_x};

const PIECES: [&str; 11] = ["a", "é", "/", "?", "*", "**", "[aé]", "[!a]", "[+-9]", "\\*", "\0"];

fn backtrack(pieces: &[&str], text: &[char]) -> bool {
    let Some((&piece, rest)) = pieces.split_first() else { return text.is_empty() };
    let one = |c: char| match piece {
        "?" | "*" => c != '/',
        "**" => true,
        "[aé]" => c == 'a' || c == 'é',
        "[!a]" => c != 'a' && c != '/',
        "[+-9]" => ('+'..='9').contains(&c),
        _ => piece.ends_with(c),
    };
    let star = piece.starts_with('*');
    (star && backtrack(rest, text))
        || (text.first().is_some_and(|&c| one(c))
            && backtrack(if star { pieces } else { rest }, &text[1..]))
}

#[test]
fn globs_match_as_a_backtracking_matcher_does() {
    let mut rng = fastrand::Rng::with_seed(1);
    let values = words(&["a", "é", "/", "*", "\0"], 4);
    let (kinds, mut matched) = (kinds(Some(ArgumentKind::Text), false), 0);
    for _ in 0..150 {
        let mut pieces: Vec<&str> =
            (0..rng.usize(..6)).map(|_| rng.choice(PIECES).unwrap()).collect();
        pieces.dedup_by(|a, b| a.starts_with('*') && b.starts_with('*'));
        let bound = bound(&on_x([json!({"glob": pieces.concat()})]));
        for value in &values {
            let expected = backtrack(&pieces, &value.chars().collect::<Vec<_>>());
            let arguments = json!({"x": value});
            matched += usize::from(expected);
            let admitted = bound.admit(&Call::from_value("t", Some(&arguments), &kinds)).is_ok();
            assert_eq!(admitted, expected, "{pieces:?} {value:?}");
        }
    }
    assert!(matched > 2000, "{matched}");
}

#[test]
fn bad_globs_are_refused() {
    let hidden_escape = "%2f\u{307}";
    for glob in [
        hidden_escape,
        "[",
        "[a",
        "[a-",
        "[]",
        "[]a]",
        "[!]",
        "[^]",
        "[b-a]",
        "a\\",
        "[a\\",
        "[a\\]",
    ] {
        let error =
            Bound::from_value(&on_x([json!({"glob": glob})]), &Limits::default()).unwrap_err();
        assert_eq!(error.code(), "bounds.bad-glob", "{glob}");
    }
}

#[test]
fn folding_joins_what_unicode_joins() {
    let (kinds, mut differing) = (kinds(Some(ArgumentKind::Text), true), Vec::new());
    for c in ('\0'..='\u{1FFFF}').filter(|c| c.is_uppercase() || c.is_lowercase()) {
        let mut class = ClassUnicode::new([ClassUnicodeRange::new(c, c)]);
        class.case_fold_simple();
        let bound = bound(&on_x([json!({"eq": c})]));
        for other in class.iter().flat_map(|range| range.start()..=range.end()) {
            if bound.admit(&Call::from_value("t", Some(&json!({"x": other})), &kinds)).is_err() {
                differing.push((c, other));
            }
        }
    }
    assert_eq!(differing, []);
}
