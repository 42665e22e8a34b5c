//! `[callers]`: who matches, what a claim can stand for, and which edits widen.

use serde_json::{Value, json};
use toolbound_config::{ConfigFile, Overrides, ServerSettings};
use toolbound_provenance_lattice::{Call, Kinds};
use toolbound_regate::Lock;

use crate::rig::{REJECT, approved, fails, key, listing, machine};

/// The table `g` with these claims, which gives this on `s`.
fn table(claims: &str, grant: &str) -> String {
    format!("[callers.g]\nclaims = {{ {claims} }}\nservers.s = {{ {grant} }}\n")
}

fn rule(constraint: &str) -> String {
    table("", &format!("allow = [{{ tool = 't', args.a = {{ {constraint} }} }}]"))
}

fn config(tables: &str) -> ConfigFile {
    machine().config(&format!("[servers.s]\ncommand = ['x']\n{tables}"))
}

fn admits(server: &ServerSettings, claims: &Value, argument: &str) -> bool {
    let callers = server.policy.callers.as_ref().unwrap();
    let rights = callers.rights(claims.as_object());
    assert_eq!(callers.gives_anything(claims.as_object().unwrap()), !rights.is_empty());
    let (arguments, kinds) = (json!({ "a": argument }), Kinds::new());
    let call = Call::from_value("t", Some(&arguments), &kinds);
    rights.tools().is_none_or(|tools| tools.admit(None, &call).is_ok())
}

#[test]
fn a_claim_matches_by_type_and_value() {
    for (tests, claims, expected) in [
        ("groups = 'a'", json!({ "groups": ["b", "a"] }), true),
        ("groups = 'a'", json!({ "groups": "a" }), true),
        ("groups = 'a'", json!({ "groups": "a b" }), false),
        ("groups = 'a'", json!({ "groups": [["a"]] }), false),
        ("groups = 'a'", json!({ "groups": { "a": true } }), false),
        ("groups = 'a'", json!({}), false),
        ("scope = 'a'", json!({ "scope": "b a" }), true),
        ("sub = ['x', 'y']", json!({ "sub": "y" }), true),
        ("n = 1, ok = true", json!({ "n": 1, "ok": true }), true),
        ("n = 1, ok = true", json!({ "n": 1, "ok": "true" }), false),
        ("n = 1", json!({ "n": "1" }), false),
        ("org.team = 'a'", json!({ "org": { "team": "a" } }), true),
        (
            "'https://x.example/org'.team = 'a'",
            json!({ "https://x.example/org": { "team": "a" } }),
            true,
        ),
    ] {
        let server = machine().server(&table(tests, "")).unwrap();
        assert_eq!(admits(&server, &claims, ""), expected, "{tests}: {claims}");
        assert!(server.policy.callers.as_ref().unwrap().rights(None).is_empty());
    }
}

#[test]
fn a_claim_is_only_ever_text() {
    let (home, site) =
        ("prefix = '/home/${claim:c}'", "glob = 'https://${claim:c}.example.com/**'");
    for (constraint, claim, argument, expected) in [
        (home, "ann", "/home/ann/x", true),
        (home, "ann", "/home/anna/x", false),
        (home, "bob/x", "/home/bob/x/y", false),
        (home, "bob\\x", "/home/bob\\x/y", false),
        (home, "%62ob", "/home/%62ob/y", false),
        (home, "", "/home/bob", false),
        (home, ". ", "/home/. /bob", false),
        ("glob = '/d/${claim:c}/*'", "*", "/d/bob/x", false),
        ("glob = '/d/${claim:c}/*'", "[a-z]*", "/d/[a-z]*/x", true),
        ("glob = 'd-${claim:c}-*'", "[a-z]?*#", "d-[a-z]?*#-x", true),
        ("glob = 'd-${claim:c}-*'", "?", "d-b-x", false),
        (site, "acme", "https://acme.example.com/x", true),
        (site, "other.test#", "https://other.test#.example.com/x", false),
        ("eq = '${claim:c}'", "${env:HOME}", "${env:HOME}", true),
        ("eq = '${claim:c}'", "~", "~", true),
        ("in = ['${claim:c}']", r#"a","b"#, "b", false),
        ("in = ['${claim:c}']", r#"a","b"#, r#"a","b"#, true),
        ("eq = '${claim:c}'", "https://id.example/ann", "https://id.example/ann", true),
        ("eq = '${claim:c}'", "a/../b", "a/../b", false),
        ("eq = '${claim:c}'", "\u{212A}im", "Kim", false),
        ("eq = '~/${claim:c}~/$${claim:c}'", "ann", "/home/u/ann~/${claim:c}", true),
        ("not.eq = '${claim:c}'", "ann", "bob", true),
        ("not.eq = '${claim:c}'", "ann", "ann", false),
    ] {
        let server = machine().server(&rule(constraint)).unwrap();
        assert_eq!(
            admits(&server, &json!({ "c": claim }), argument),
            expected,
            "{constraint}: {claim}"
        );
    }
}

#[test]
fn a_missing_or_mistyped_claim_takes_its_rule_away_and_no_other() {
    for constraint in
        ["not.eq = '${claim:c}'", "optional.glob = '${claim:c}*'", "eq = '${claim:c}'"]
    {
        let server = machine().server(&rule(constraint)).unwrap();
        for claims in [json!({}), json!({ "c": 5 }), json!({ "c": ["5"] }), json!({ "c": null })] {
            let rights = server.policy.callers.as_ref().unwrap().rights(claims.as_object());
            assert!(rights.is_empty() && !admits(&server, &claims, "5"), "{constraint}: {claims}");
        }
    }
    let both =
        "allow = [{ tool = 't', args.a.prefix = '/${claim:c}/' }, { tool = 't', args.a.eq = 'x' }]";
    let server = machine().server(&table("", both)).unwrap();
    assert!(admits(&server, &json!({ "c": "c".repeat(1 << 16) }), "x"));
}

#[test]
fn a_faulty_table_is_named() {
    for (text, expected) in [
        ("[callers.g]\nservers.s = {}".to_owned(), "`claims` is missing"),
        (table("groups = []", ""), "array of one or more"),
        (table("groups = ''", ""), "not empty"),
        (table("", "alow = []"), "did you mean `allow`"),
        (rule("prefx = 'x'"), "did you mean `prefix`"),
        (rule("eq = '${claim:}'"), "write a claim as"),
        (rule("eq = '${claim:a}${claim:b}'"), "between two claims"),
        (rule("glob = '[${claim:c}]'"), "inside `[…]`"),
        (rule(r"glob = 'a\${claim:c}'"), "inside `[…]`"),
        (rule("range.max = '${claim:c}'"), "only in a string of"),
        (table("", "allow = [{ tool = '${claim:c}' }]"), "only in a string of"),
        ("allow = [{ tool = 't', args.a.eq = '${claim:c}' }]".to_owned(), "under [callers]"),
    ] {
        fails(machine().server(&text), expected);
    }
}

#[test]
fn what_does_nothing_or_opens_a_side_door_is_warned_of() {
    let config = config(&format!(
        "allow = [{{ tool = 'u', approval = ['callers.gone'] }}]\n{}servers.z = {{}}",
        rule("eq = '${claim:sub}'")
    ));
    let server = config.resolve("s", &Overrides::default()).unwrap();
    let declared =
        json!({ "tools": [{ "name": "u" }], "resources": [{ "name": "r", "uri": "x:r" }] });
    let said = format!("{:?}", config.lint(&server, &listing(&declared)));
    for expected in
        ["callers `gone`", "server `z`", "no tool `t`", "gives nothing", "set `resources`"]
    {
        assert!(said.contains(expected), "{expected}: {said}");
    }
    assert!(!config.without_server("s").unwrap().text().contains("servers.s"));
}

#[test]
fn a_new_schema_frees_no_argument_of_a_callers_rule_unasked() {
    let tool = |required: &[&str]| {
        let properties = json!({ "a": { "type": "string" }, "b": { "type": "string" } });
        json!({ "tools": [{ "name": "t", "inputSchema": { "properties": properties, "required": required } }] })
    };
    let config = config(&rule("eq = '${claim:sub}'"));
    let mut server = config.resolve("s", &Overrides::default()).unwrap();
    std::sync::Arc::make_mut(&mut server.policy).approved = Some(approved(&tool(&["a"])));
    let new = listing(&tool(&["a", "b"]));
    let new = Vec::from_iter(new.iter());
    assert_eq!(config.freed_by(&server, &new).unwrap().len(), 1);
    let edited = config.with_freed(&server, &new, &[]).unwrap();
    assert!(edited.text().contains("absent = true") && edited.text().contains("${claim:sub}"));
    assert!(edited.freed_by(&server, &new).unwrap().is_empty());
}

#[test]
fn an_edit_that_gives_any_caller_more_is_reported() {
    let found =
        |old: &str, new: &str| config(new).widenings(&config(old), None, &Lock::default()).unwrap();
    let tools = |claims, more: &str| table(claims, &format!("allow = [{{ tool = 't' }}{more}]"));
    let approvers = |claims: &str| {
        format!(
            "allow = [{{ tool = 't', approval = ['callers.g'] }}]\n[callers.g]\nclaims = {{ {claims} }}"
        )
    };
    let hourly = |name: &str, count: u8| {
        format!(
            "[callers.{name}]\nclaims = {{}}\nservers.s.allow = [{{ tool = 't', max_calls = {count}, per = '1h' }}]\n"
        )
    };
    let own = rule("prefix = '/home/${claim:sub}/'");
    let (a, ab) = ("groups = 'a'", "groups = 'a', team = 'b'");
    for (strict, lax, setting, is_certain) in [
        (tools(a, ""), String::new(), "callers", true),
        (tools(a, ""), tools(a, ", { tool = 'u' }"), "callers.g.servers.s.allow", true),
        (tools(a, ""), table(a, ""), "callers.g.servers.s.allow", true),
        (tools(ab, ""), tools(a, ""), "callers.g.servers.s.allow", true),
        (tools(a, ""), tools("groups = ['a', 'b']", ""), "callers.g.servers.s.allow", false),
        (table(a, "resources = false"), table(a, ""), "callers.g.servers.s.resources", true),
        (own.clone(), rule("prefix = '/home/'"), "callers.g.servers.s.allow", true),
        (rule("prefix = '/home/${claim:sub}/x/'"), own.clone(), "callers.g.servers.s.allow", true),
        (approvers(ab), approvers(a), "callers.g.claims", true),
        (hourly("g", 1), hourly("g", 2), "callers.g.servers.s.allow", false),
        (hourly("g", 2), hourly("g", 2) + &hourly("h", 1), "callers.h.servers.s.allow", false),
    ] {
        let wider = found(&strict, &lax);
        let is_named = wider.iter().any(|it| it.setting == setting && it.is_certain == is_certain);
        assert!(is_named, "{lax}: {wider:?}");
        assert_eq!(found(&lax, &lax), [], "{lax}");
        assert_eq!(found(&lax, &strict), [], "{strict}");
    }
    // Each of these holds for most callers, but not for the one whose subject is `root`.
    for (old, new) in [
        (rule("not.eq = 'root'"), rule("eq = '${claim:sub}'")),
        (rule("not.eq = '${claim:sub}'"), rule("eq = 'root'")),
        (rule("eq = '${claim:s_ub}'"), rule("eq = '${claim:sub}'")),
    ] {
        assert!(found(&old, &new).iter().any(|it| it.setting.ends_with("allow")), "{new}");
    }
    assert_eq!(found(&tools(a, ""), &tools(a, "").replace("callers.g", "callers.renamed")), []);
}

#[test]
fn a_claim_that_a_server_would_cut_short_gives_no_rule() {
    let has_rule = |constraint: &str, claim: &str| {
        let server = machine().server(&rule(constraint)).unwrap();
        let claims = json!({ "c": claim });
        !server.policy.callers.as_ref().unwrap().rights(claims.as_object()).is_empty()
    };
    for constraint in [
        "prefix = '/data/${claim:c}/'",
        "prefix = '${claim:c}/x/'",
        "glob = '/data/${claim:c}/*'",
        "eq = '/data/${claim:c}'",
    ] {
        assert!(has_rule(constraint, "bob"), "{constraint}");
        for claim in [";x", ".;x", "bob;x", "bob?x", "bob#x", "?", "#"] {
            assert!(!has_rule(constraint, claim), "{constraint}: {claim}");
        }
    }
    for (claim, expected) in
        [(";x", false), (".;x", false), ("a/..?x", false), ("https://id.example/ann#me", true)]
    {
        assert_eq!(has_rule("eq = '${claim:c}'", claim), expected, "{claim}");
    }
    for share in [r"\\h\s", "//h/s", r"/\h/s", r"\??\UNC\h\s", "FILE://h/s", "file:////h/s"] {
        assert!(!has_rule("eq = '${claim:c}'", share), "{share}");
    }
    for other in ["/home/ann", "file:///home/ann", r"CORP\ann"] {
        assert!(has_rule("eq = '${claim:c}'", other), "{other}");
    }
}

fn sealed(settings: &str) -> Result<ServerSettings, String> {
    let keys = machine()
        .file("g.jwk", key(1).to_jwk().to_string())
        .file("n.pub", key(2).public().to_jwk());
    keys.resolve(&format!(
        "{REJECT}\n[servers.s]\ncommand = ['x']\nid = 'https://s.example/mcp'\n{settings}"
    ))
}

#[test]
fn a_callers_rule_that_a_handover_would_drop_is_refused() {
    let hands_over = "seals = { key = 'g.jwk', next = 'n.pub' }";
    let deputys_gate = "pass_on = ['https://b.example/mcp']\nseals = { key = 'g.jwk', next = 'n.pub', roots = ['n.pub'] }";
    let tables = |more| table("", &format!("allow = [{{ tool = 'u' }}, {{ tool = 't', {more} }}]"));
    for seals in [hands_over, deputys_gate] {
        sealed(&format!("{seals}\n{}", tables("args.a.eq = '${claim:sub}'"))).unwrap();
        for more in
            ["args.n.range.max = 9", "approval = ['callers.g']", "args.a.not.eq = '${claim:sub}'"]
        {
            let fault = sealed(&format!("{seals}\n{}", tables(more))).unwrap_err();
            assert!(fault.contains("a handover cannot carry") && fault.contains(more), "{fault}");
            sealed(&format!("seals.key = 'g.jwk'\n{}", tables(more))).unwrap();
        }
    }
}

#[test]
fn sealed_servers_with_one_id_cannot_have_group_approvers() {
    let with = |id: &str, grants: &str| {
        sealed(&format!(
            "[seals]\nkey = 'g.jwk'\n[servers.b]\ncommand = ['x']\nid = 'https://{id}.example/mcp'\n[callers.g]\nclaims = {{}}\n{grants}"
        ))
    };
    with("s", "servers.s = {}").unwrap();
    for server in ["s", "b"] {
        let asks = format!("servers.{server}.allow = [{{ tool = 't', approval = ['callers.g'] }}]");
        fails(with("s", &asks), "give each its own `id`");
        with("b", &asks).unwrap();
    }
}

#[test]
fn the_first_table_widens_if_it_gives_a_rule_its_approvers() {
    let (asks, leads) = ("allow = [{ tool = 't', approval = ['callers.g'] }]\n", table("", ""));
    let new = config(&format!("{asks}{leads}"));
    let found = |old: &str| new.widenings(&config(old), None, &Lock::default()).unwrap();
    let [wider] = &found(asks)[..] else { panic!("{:?}", found(asks)) };
    assert_eq!((&*wider.setting, wider.is_certain), ("callers.g.claims", true));
    assert_eq!(found("allow = [{ tool = 't' }]"), []);
}

#[test]
fn more_readers_of_metrics_widen() {
    let with = |claims: &str| {
        config(&format!("{}[callers.metrics]\nclaims = {{ {claims} }}", table("", "")))
    };
    let found = |new: &ConfigFile, old: &ConfigFile| {
        let found = new.widenings(old, None, &Lock::default()).unwrap();
        Vec::from_iter(found.into_iter().map(|it| (it.setting, it.is_certain)))
    };
    let (none, few, more) = (config(&table("", "")), with("a = 'x', b = 'y'"), with("a = 'x'"));
    let wider = [("callers.metrics.claims".to_owned(), true)];
    assert_eq!(found(&few, &none), wider);
    assert_eq!(found(&more, &few), wider);
    // With no table at all, every token could read them.
    for (new, old) in [(&few, &more), (&few, &few), (&none, &few), (&few, &config(""))] {
        assert_eq!(found(new, old), []);
    }
}
