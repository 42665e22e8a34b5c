//! `decide`, `meet`, `subset` and `jcs`, which need no config.

mod fixtures;

use serde_json::{Value, json};

use crate::support::{Home, finish};

fn decide(input: &[u8]) -> Vec<Value> {
    let ran = finish(Home::new().command(&["decide"]), input).exits(0);
    ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn under(prefix: &str) -> Value {
    json!([{ "tool": "t", "args": { "x": { "prefix": prefix } } }])
}

fn case(bound: &Value, arguments: &Value) -> Value {
    let provenance = json!({ "v": 1, "chain": [{ "component": "host", "bound": bound }] });
    json!({ "provenance": provenance, "tool": "t", "arguments": arguments })
}

#[test]
fn a_bad_line_gets_its_own_verdict_and_the_run_goes_on() {
    let good = case(&under("/a/"), &json!({ "x": "/a/b" }));
    let outside = case(&under("/a/"), &json!({ "x": "/a/../b" }));
    let mut bad_kind = good.clone();
    bad_kind["kinds"] = json!({ "x": "file" });
    let mut input = format!("\u{feff}{good}\r\n\n{{\n[]\n{bad_kind}\n{outside}\n").into_bytes();
    input.extend(b"\"\xff\"\n".iter().chain(good.to_string().as_bytes()));
    let verdicts = decide(&input);
    let admits: Vec<_> = verdicts.iter().map(|it| it["admit"].as_bool().unwrap()).collect();
    assert_eq!(admits, [true, false, false, false, false, false, true]);
    assert_eq!(verdicts[3]["reason"], "decide.malformed-line");
    assert_eq!(
        (&verdicts[4]["component"], &verdicts[4]["argument"]),
        (&json!("host"), &json!("x"))
    );
}

#[test]
fn meet_and_subset_agree_with_decide() {
    let home = Home::new();
    home.write("wide", format!("\u{feff}{}\r\n", under("/a/")));
    home.write("narrow", under("/a/b/").to_string());
    assert_eq!(home.run(&["meet", "wide", "narrow"]).exits(0).json(), under("/a/b/"));
    home.run(&["subset", "narrow", "wide"]).exits(0);
    let no = home.run(&["subset", "wide", "narrow"]).exits(1).json();
    let [wide, narrow] = ["/a/", "/a/b/"].map(|it| case(&under(it), &no["witness"]["arguments"]));
    let verdicts = decide(format!("{wide}\n{narrow}").as_bytes());
    assert_eq!((&verdicts[0]["admit"], &verdicts[1]["admit"]), (&json!(true), &json!(false)));

    home.write("climb", json!([{ "tool": "t", "args": { "x": { "eq": "/a/../b" } } }]).to_string());
    home.run(&["subset", "climb", "wide"]).exits(1);
    home.run(&["subset", "climb", "wide", "--kind", "t.x=text"]).exits(0);
    home.write("broken", r#"[{"tool":"t","args":{"x":{"like":1}}}]"#);
    assert!(home.run(&["meet", "wide", "broken"]).exits(2).stderr.contains("broken"));
}

#[test]
fn jcs_prints_exact_bytes_or_names_the_fault() {
    let home = Home::new();
    let ran = finish(home.command(&["jcs"]), br#"{ "b": 1.0, "a": "\u202e" }"#).exits(0);
    assert_eq!(ran.stdout, "{\"a\":\"\u{202e}\",\"b\":1}");
    let ran = finish(home.command(&["jcs"]), br#"{"a":1,"a":2}"#).exits(2);
    assert!(ran.stdout.is_empty() && ran.stderr.contains("line 1"), "{ran:?}");
}
