use toolbound_jcs::{Document, Field, FieldError, is_lookalike};

fn said<T>(read: Result<T, FieldError>) -> String {
    let (place, problem) = read.err().unwrap().into_parts();
    format!("{place} {problem}")
}

#[test]
fn an_error_names_its_place_below_where_reading_began() {
    let document = Document::parse(br#"{"x":0,"a":{"b":[[],{"c":"7","\u001b":1}]}}"#).unwrap();
    let top = Field::named(document.root(), "file").unwrap();
    let list = top.member("a").unwrap().member("b").unwrap();
    let item = list.items().unwrap().nth(1).unwrap();
    assert_eq!(item.parsed("c", "is no number"), Ok(7));
    assert_eq!(said(item.parsed::<bool>("c", "is no flag")), "a.b[1].c is no flag");
    assert_eq!(said(item.text("d")), "a.b[1].d is missing");
    assert_eq!(said(item.only(&["c"])), r"a.b[1].\u{1b} is not a known member");
    assert_eq!(said(item.items()), "a.b[1] is not an array");
    assert_eq!(said(list.members()), "a.b is not an object");
    assert_eq!(said(top.text("x")), "x is not a string");
    assert_eq!(said(Field::new(item.node()).text("d")), "d is missing");
    assert_eq!(item.text("d").unwrap_err().subject, "file");
}

#[test]
fn keys_are_lookalikes_under_any_folding() {
    for (key, name) in [
        ("NAME", "name"),
        ("paramſ", "params"),
        ("meẞage", "message"),
        ("\u{212a}ey", "key"),
        ("urİ", "uri"),
        ("urı", "uri"),
        ("uri\u{307}", "uri"),
        ("j\u{307}son", "json"),
        ("É", "é"),
    ] {
        assert!(is_lookalike(key, name) && is_lookalike(name, key), "{key}");
        assert!(!is_lookalike(key, key), "{key}");
    }
    assert!(!is_lookalike("names", "name") && !is_lookalike("é", "e"));
}
