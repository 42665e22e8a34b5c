//! SEP-3140's `capabilities` block, and which addresses a discovery fetch may reach.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use toolbound_sandbox_capabilities::{Access, Capabilities, is_public};

use super::{Basis, Case, Suite};

pub(super) const SUITE: Suite = Suite {
    name: "capabilities",
    about: "Every input has `op`. An access is {read: PATH}, {write: PATH}, {connect: HOST, port}, \
            {spawn: true} or {env: NAME}. \
            `permits`: whether an `access` is `permitted` by the union of a server's `blocks`, \
            capped by the operator's `ceiling` if there is one. \
            `within`: whether `block` grants nothing beyond `other`, as `within`. \
            `reconcile`: the `observed` accesses against a `block`; `undeclared` lists the \
            positions of those that it does not grant, and `conformant` says there are none. \
            `validate`: whether an operator's `block` is `valid`. \
            `public`: whether an IP `address` is `public`.",
    cases,
    answer,
};

fn answer(input: &Value) -> Result<Value> {
    let member = |name| input.get(name).context(name);
    let list = |name| member(name)?.as_array().context(name);
    let lenient = |block| Capabilities::from_value_lenient(block).granted;
    Ok(match member("op")?.as_str() {
        Some("permits") => {
            let blocks: Vec<_> = list("blocks")?.iter().map(lenient).collect();
            let mut granted: Capabilities = blocks.iter().collect();
            if let Some(ceiling) = input.get("ceiling") {
                granted = granted.capped_by(&Capabilities::from_value(ceiling)?);
            }
            json!({"permitted": granted.permits(&access(member("access")?)?)})
        }
        Some("within") => {
            json!({"within": lenient(member("block")?).is_within(&lenient(member("other")?))})
        }
        Some("reconcile") => {
            let observed = list("observed")?.iter().map(access).collect::<Result<Vec<_>>>()?;
            let result = lenient(member("block")?).reconcile(&observed);
            let undeclared: Vec<_> = (observed.iter().enumerate())
                .filter_map(|(at, access)| result.undeclared.contains(access).then_some(at))
                .collect();
            json!({"conformant": result.is_conformant(), "undeclared": undeclared})
        }
        Some("validate") => match Capabilities::from_value(member("block")?) {
            Ok(_) => json!({"valid": true}),
            Err(error) => json!({"valid": false, "code": error.code()}),
        },
        Some("public") => {
            json!({"public": is_public(member("address")?.as_str().context("address")?.parse()?)})
        }
        op => bail!("unknown op {op:?}"),
    })
}

fn access(access: &Value) -> Result<Access> {
    let text = |name| access.get(name).and_then(Value::as_str);
    if let Some(host) = text("connect") {
        let port = access.get("port").and_then(Value::as_u64).context("port")?;
        return Ok(Access::connect(host.parse()?, port.try_into()?));
    }
    (text("read").map(Access::read))
        .or(text("write").map(Access::write))
        .or(text("env").map(Access::env))
        .or(access.get("spawn").map(|_| Access::Spawn))
        .context("not an access")
}

const ENFORCEMENT: &str = "SEP-3140, Capability conformance, mechanism 1";

fn cases() -> Result<Vec<Case>> {
    Ok([files(), network(), blocks(), comparisons(), validation(), addresses()].concat())
}

fn permits(id: &str, basis: &Basis, block: &Value, access: Value, permitted: bool) -> Case {
    let input = json!({"op": "permits", "blocks": [block], "access": access});
    Case::new(id, basis.clone(), input, json!({"permitted": permitted}))
}

fn files() -> Vec<Case> {
    let spec = Basis::spec(ENFORCEMENT);
    let write_reads = Basis::ruling("A write grant includes reading.");
    let absolute = Basis::ruling("A relative path is never permitted.");
    let block = json!({"filesystem": {"read": ["/srv/acme"], "write": ["/var/out/"]}});
    let rows = [
        ("the-folder", &spec, "read", "/srv/acme", true),
        ("inside", &spec, "read", "/srv/acme/a/b.txt", true),
        ("parent", &spec, "read", "/srv", false),
        ("sibling-with-the-prefix", &spec, "read", "/srv/acme-secret", false),
        ("dot-dot-out", &spec, "read", "/srv/acme/../other", false),
        ("dot-dot-within", &spec, "read", "/srv//acme/./a/../b", true),
        ("other-case", &spec, "read", "/srv/ACME", false),
        ("write-to-a-read-grant", &spec, "write", "/srv/acme/a", false),
        ("write", &spec, "write", "/var/out/a", true),
        ("read-back", &write_reads, "read", "/var/out/a", true),
        ("relative", &absolute, "read", "srv/acme/a", false),
    ];
    let cases = rows.map(|(id, basis, verb, path, permitted)| {
        permits(&format!("files/{id}"), basis, &block, json!({verb: path}), permitted)
    });
    cases.into()
}

fn network() -> Vec<Case> {
    let spec = Basis::spec(ENFORCEMENT);
    let forms = Basis::ruling("An entry is host, host:port, *.suffix (with the suffix) or *.");
    let rows = [
        ("host-and-port", &spec, "api.example.com:443", "api.example.com", 443, true),
        ("other-port", &spec, "api.example.com:443", "api.example.com", 80, false),
        ("other-host", &spec, "api.example.com:443", "www.example.com", 443, false),
        ("any-port", &forms, "example.com", "example.com", 8080, true),
        ("no-subdomains", &forms, "example.com", "api.example.com", 443, false),
        ("case-and-dot", &forms, "Example.com", "EXAMPLE.COM.", 443, true),
        ("wildcard", &forms, "*.example.com", "a.b.example.com", 443, true),
        ("wildcard-suffix-itself", &forms, "*.example.com", "example.com", 443, true),
        ("wildcard-boundary", &forms, "*.example.com", "badexample.com", 443, false),
        ("wildcard-as-prefix", &forms, "*.example.com", "example.com.example.org", 443, false),
        ("star", &forms, "*", "192.0.2.1", 1, true),
        ("loopback", &forms, "127.0.0.1:8080", "127.0.0.1", 8080, true),
        ("ipv6", &forms, "[::1]:8080", "0:0:0:0:0:0:0:1", 8080, true),
        ("ipv4-mapped", &forms, "192.0.2.1", "::ffff:192.0.2.1", 443, true),
        ("name-is-not-its-address", &forms, "localhost", "127.0.0.1", 443, false),
        ("url-grants-nothing", &forms, "https://example.com", "example.com", 443, false),
    ];
    let cases = rows.map(|(id, basis, entry, host, port, permitted)| {
        let (block, access) = (json!({"network": [entry]}), json!({"connect": host, "port": port}));
        permits(&format!("network/{id}"), basis, &block, access, permitted)
    });
    cases.into()
}

fn blocks() -> Vec<Case> {
    let spec = Basis::spec(ENFORCEMENT);
    let nothing = Basis::ruling("What is missing or malformed grants nothing.");
    let spawn = || json!({"spawn": true});
    let reads = |path| json!({"filesystem": {"read": [path]}});
    let rows = [
        ("spawn", &spec, json!({"subprocess": true}), spawn(), true),
        ("no-spawn", &spec, json!({"subprocess": false}), spawn(), false),
        ("env", &spec, json!({"env": ["TOKEN"]}), json!({"env": "TOKEN"}), true),
        ("other-env", &spec, json!({"env": ["TOKEN"]}), json!({"env": "TOKEN2"}), false),
        (
            "no-network",
            &spec,
            json!({"network": []}),
            json!({"connect": "a.example", "port": 1}),
            false,
        ),
        ("empty", &nothing, json!({}), spawn(), false),
        ("null", &nothing, json!(null), spawn(), false),
        ("truthy-string", &nothing, json!({"subprocess": "true"}), spawn(), false),
        ("wrong-type-voids-all", &nothing, json!({"subprocess": true, "env": "A"}), spawn(), false),
        ("empty-path", &nothing, reads(""), json!({"read": "/etc"}), false),
        ("relative-path", &nothing, reads("etc"), json!({"read": "/etc"}), false),
        ("dot-dot-path", &nothing, reads("/srv/.."), json!({"read": "/etc"}), false),
    ];
    let mut cases = Vec::from(rows.map(|(id, basis, block, access, permitted)| {
        permits(&format!("block/{id}"), basis, &block, access, permitted)
    }));

    let capped =
        Basis::ruling("The operator's block is a ceiling on the union of the signed ones.");
    let blocks = json!([reads("/srv"), {"filesystem": {"write": ["/var"]}, "subprocess": true}]);
    let ceiling = json!({"filesystem": {"read": ["/srv/acme", "/var", "/etc"]}});
    for (id, access, permitted) in [
        ("in-both", json!({"read": "/srv/acme/a"}), true),
        ("signed-only", json!({"read": "/srv/other"}), false),
        ("ceiling-only", json!({"read": "/etc/hosts"}), false),
        ("write-under-a-read-ceiling", json!({"write": "/var/a"}), false),
        ("read-under-a-read-ceiling", json!({"read": "/var/a"}), true),
        ("spawn", spawn(), false),
    ] {
        let input =
            json!({"op": "permits", "blocks": blocks, "ceiling": ceiling, "access": access});
        let expected = json!({"permitted": permitted});
        cases.push(Case::new(format!("ceiling/{id}"), capped.clone(), input, expected));
    }
    cases
}

fn comparisons() -> Vec<Case> {
    let basis =
        Basis::ruling("A block is within another if it permits no access that the other refuses.");
    let hosts = |entry| json!({"network": [entry]});
    let files = |verb: &str, path| json!({"filesystem": {verb: [path]}});
    let rows = [
        ("port-in-host", hosts("a.example:1"), hosts("a.example"), true),
        ("host-in-port", hosts("a.example"), hosts("a.example:1"), false),
        ("wildcards", hosts("*.a.example"), hosts("*.example"), true),
        ("star", hosts("*"), hosts("*.example"), false),
        ("subfolder", files("read", "/a/b"), files("read", "/a"), true),
        ("write-in-read", files("write", "/a"), files("read", "/a"), false),
        ("spawn", json!({"subprocess": true}), json!({}), false),
    ];
    let mut cases = Vec::from(rows.map(|(id, block, other, within)| {
        let input = json!({"op": "within", "block": block, "other": other});
        Case::new(format!("within/{id}"), basis.clone(), input, json!({"within": within}))
    }));
    let drift = json!([{"read": "/a/x"}, {"write": "/a/x"}, {"connect": "a.example", "port": 443}]);
    for (id, observed, undeclared) in [
        ("nothing-observed", json!([]), vec![]),
        ("as-declared", json!([{"read": "/a/x"}]), vec![]),
        ("drift", drift, vec![1, 2]),
    ] {
        cases.push(Case::new(
            format!("reconcile/{id}"),
            Basis::spec("SEP-3140, Capability conformance, mechanism 3"),
            json!({"op": "reconcile", "block": files("read", "/a"), "observed": observed}),
            json!({"conformant": undeclared.is_empty(), "undeclared": undeclared}),
        ));
    }
    cases
}

fn validation() -> Vec<Case> {
    let basis = Basis::ruling("A fault in an operator's block is an error.");
    let case = |id, block, valid| {
        let input = json!({"op": "validate", "block": block});
        Case::new(format!("validate/{id}"), basis.clone(), input, json!({"valid": valid}))
    };
    let faults = [
        ("relative-path", json!({"filesystem": {"read": ["data"]}})),
        ("bad-path", json!({"filesystem": {"write": ["/a/../b"]}})),
        ("bad-host", json!({"network": ["a.*.example"]})),
        ("bad-port", json!({"network": ["a.example:65536"]})),
        ("bad-variable", json!({"env": ["A=1"]})),
        ("wrong-type", json!({"network": "a.example"})),
        ("unknown-member", json!({"netwrok": []})),
    ];
    let sound = json!({"network": ["a.example:443"], "filesystem": {"read": ["/"]}, "env": ["A"]});
    let refused =
        faults.map(|(id, block)| case(id, block, false).code(&format!("capabilities.{id}")));
    [case("sound", sound, true)].into_iter().chain(refused).collect()
}

fn addresses() -> Vec<Case> {
    let spec = Basis::spec("SEP-3140, Signing-key and publisher discovery");
    let special = Basis::ruling("No special-purpose address is public, in any spelling.");
    let groups: [(&Basis, bool, &[&str]); 4] = [
        (&spec, true, &["8.8.8.8", "172.32.0.0", "2606:4700::1"]),
        (
            &spec,
            false,
            &["10.0.0.1", "172.31.255.255", "192.168.0.1", "169.254.0.1", "fd00::1", "fe80::1"],
        ),
        (&special, true, &["100.128.0.0", "::ffff:8.8.8.8", "64:ff9b::808:808", "2002:808:808::1"]),
        (
            &special,
            false,
            &[
                "0.0.0.0",
                "127.0.0.1",
                "100.64.0.1",
                "192.0.2.1",
                "198.18.0.1",
                "224.0.0.1",
                "255.255.255.255",
                "::",
                "::1",
                "::ffff:127.0.0.1",
                "64:ff9b::a00:1",
                "2002:a00:1::1",
                "2001::1",
                "2001:db8::1",
                "ff02::1",
            ],
        ),
    ];
    let mut cases = Vec::new();
    for (basis, public, addresses) in groups {
        cases.extend(addresses.iter().map(|address| {
            let input = json!({"op": "public", "address": address});
            Case::new(format!("address/{address}"), basis.clone(), input, json!({"public": public}))
        }));
    }
    cases
}
