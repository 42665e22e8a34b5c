//! Each default limit, at its value and one past it, under a memory cap.

use serde_json::{Value, json};

use super::capped_guard;
use crate::support::{Home, Host, reason};

const MIB: usize = 1 << 20;

/// Answers a list with as many pages as the file `pages` says, the first from the file `tools`, and anything else with an empty result.
const SERVER: &str = r#"
    page=0
    while read -r line; do
        case $line in *'"id":'*) ;; *) continue ;; esac
        id=${line#*'"id":'}
        printf '{"jsonrpc":"2.0","id":%s,"result":{' "${id%%,*}"
        case $line in *'"tools/list"'*)
            case $line in *'"cursor"'*) printf '"tools":[]' ;; *) page=0; printf '"tools":'; cat tools; read pages <pages ;; esac
            page=$((page + 1))
            [ $page -lt $pages ] && printf ',"nextCursor":"%s"' $page
        esac
        echo '}}'
    done
"#;

/// A guard with one approved tool, `t`. Of each message its server sees only the start, which holds the id.
fn guarded(mebibytes: usize) -> (Home, Host) {
    let home = Home::new();
    home.write("tools", r#"[{"name":"t"}]"#);
    home.write("pages", "1\n");
    home.write("server.sh", SERVER);
    home.run(&["add", "s", "--", "sh", "-c", "stdbuf -oL cut -b -300 | sh server.sh"]).exits(0);
    home.run(&["approve", "s", "--yes"]).exits(0);
    let host = Host::start(capped_guard(&home, mebibytes));
    (home, host)
}

/// Calls `t` with these members, as JSON text, beside its name.
fn outcome(host: &mut Host, members: &str) -> String {
    host.send(format_args!(
        r#"{{"jsonrpc":"2.0","id":0,"method":"tools/call","params":{{"name":"t",{members}}}}}"#
    ));
    reason(&host.response(0)).to_owned()
}

fn under(host: &mut Host, provenance: &Value) -> String {
    outcome(
        host,
        &format!(
            r#""arguments":{{"a":"x"}},"_meta":{{"io.noescalation/provenance":{provenance}}}"#
        ),
    )
}

fn chain(hops: usize, rules: Vec<Value>) -> Value {
    json!({ "v": 1, "chain": vec![json!({ "component": "up", "bound": rules }); hops] })
}

#[test]
fn message_bytes() {
    let (_home, mut host) = guarded(512);
    let around = r#"{"jsonrpc":"2.0","id":0,"method":"tools/call","params":{"name":"t","arguments":{"a":""}}}"#.len();
    let sized = |bytes: usize| format!(r#""arguments":{{"a":"{}"}}"#, "x".repeat(bytes - around));
    assert_eq!(
        [64 * MIB + 1, 64 * MIB].map(|bytes| outcome(&mut host, &sized(bytes))),
        ["message.too-large", "admitted"]
    );
}

#[test]
fn nesting_and_values() {
    let (_home, mut host) = guarded(256);
    let nested = |levels: usize| {
        format!(r#""arguments":{{"a":{}{}}}"#, "[".repeat(levels - 3), "]".repeat(levels - 3))
    };
    assert_eq!(
        [129, 128].map(|levels| outcome(&mut host, &nested(levels))),
        ["json.too-deep", "admitted"]
    );
    let wide = |values: usize| format!(r#""arguments":{{"a":[{}0]}}"#, "0,".repeat(values - 16));
    assert_eq!(
        [4 * MIB + 1, 4 * MIB].map(|values| outcome(&mut host, &wide(values))),
        ["json.too-many-values", "admitted"]
    );
}

#[test]
fn chain_bytes_hops_rules_and_pattern_bytes() {
    let (_home, mut host) = guarded(96);
    let any = || json!({ "tool": "t" });
    let sized = |bytes: usize| {
        let mut provenance = chain(1, vec![any()]);
        provenance["note"] = json!("");
        provenance["note"] = json!("x".repeat(bytes - provenance.to_string().len()));
        provenance
    };
    let hops = |count| chain(count, vec![any()]);
    let rules = |count: usize| {
        chain(1, (1..count).map(|n| json!({ "tool": format!("t{n}") })).chain([any()]).collect())
    };
    let pattern = |bytes: usize| {
        chain(
            1,
            vec![json!({ "tool": "t", "args": { "a": { "glob": "y".repeat(bytes) } } }), any()],
        )
    };
    let limits: [(usize, &dyn Fn(usize) -> Value); 4] =
        [(MIB, &sized), (64, &hops), (4096, &rules), (4096, &pattern)];
    for (limit, provenance) in limits {
        assert_eq!(under(&mut host, &provenance(limit + 1)), "bounds.too-large", "{limit}");
        assert_eq!(under(&mut host, &provenance(limit)), "admitted", "{limit}");
    }
}

#[test]
fn a_memo_full_of_the_costliest_patterns_stays_small() {
    let (_home, mut host) = guarded(96);
    for wildcards in (3800..3864).chain(160..224) {
        let costly = json!({ "tool": "t", "args": { "a": { "glob": "?".repeat(wildcards) } } });
        assert_eq!(under(&mut host, &chain(1, vec![costly])), "bounds.argument-outside");
    }
}

#[test]
fn declarations_and_pages() {
    let (home, mut host) = guarded(192);
    let mut listed = |declarations: usize, pages: usize| {
        let others: String = (1..declarations).map(|n| format!(r#",{{"name":"t{n}"}}"#)).collect();
        home.write("tools", format!(r#"[{{"name":"t"}}{others}]"#));
        home.write("pages", format!("{pages}\n"));
        host.send(r#"{"jsonrpc":"2.0","id":0,"method":"tools/list"}"#);
        reason(&host.response(0)).to_owned()
    };
    assert_eq!(
        [listed(20_001, 1), listed(20_000, 1)],
        ["listing.too-many-declarations", "admitted"]
    );
    assert_eq!([listed(1, 2001), listed(1, 2000)], ["listing.too-many-pages", "admitted"]);
}
