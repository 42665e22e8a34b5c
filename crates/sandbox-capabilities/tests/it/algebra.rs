use fastrand::Rng;
use serde_json::json;
use toolbound_sandbox_capabilities::{Access, Capabilities, Relation};

const PATHS: &[&str] = &["/", "/a", "/a/b", "/a/b/c", "/ab", "/d"];
const RULES: &[&str] = &["*", "*.org", "*.a.org", "a.org", "a.org:1", "b.a.org:2", "10.0.0.1:1"];
const VARIABLES: &[&str] = &["A", "B"];

fn random_block(rng: &mut Rng) -> Capabilities {
    let subprocess = rng.bool();
    let mut some = |all: &[&'static str]| -> Vec<_> {
        all.iter().copied().filter(|_| rng.u8(..4) == 0).collect()
    };
    let block = json!({
        "network": some(RULES),
        "filesystem": {"read": some(PATHS), "write": some(PATHS)},
        "subprocess": subprocess,
        "env": some(VARIABLES),
    });
    Capabilities::from_value(&block).unwrap()
}

/// Enough accesses to tell any two of those blocks apart.
fn probes() -> Vec<Access> {
    let mut probes = vec![Access::Spawn];
    probes.extend(PATHS.iter().flat_map(|path| [Access::read(path), Access::write(path)]));
    probes.extend(VARIABLES.iter().map(|name| Access::env(*name)));
    for host in ["com", "org", "a.org", "b.a.org", "c.a.org", "xa.org", "10.0.0.1"] {
        probes.extend((1..4).map(|port| Access::connect(host.parse().unwrap(), port)));
    }
    probes
}

#[test]
fn a_grant_inside_another_is_dropped() {
    for kind in ["read", "write"] {
        let block = |paths: &[&str], network: &[&str]| {
            let block = json!({"network": network, "filesystem": {kind: paths}});
            Capabilities::from_value(&block).unwrap()
        };
        assert_eq!(block(&["/a", "/a/b"], &["*.org", "a.org"]), block(&["/a"], &["*.org"]));
    }
}

#[test]
fn join_cap_and_compare_agree_with_what_is_permitted() {
    let mut rng = Rng::with_seed(3140);
    let probes = probes();
    let mut relations = std::collections::HashSet::new();
    for _ in 0..600 {
        let (a, b) = (random_block(&mut rng), random_block(&mut rng));
        let (joined, capped) = (a.join(&b), a.capped_by(&b));
        for probe in &probes {
            let (in_a, in_b) = (a.permits(probe), b.permits(probe));
            assert_eq!(joined.permits(probe), in_a || in_b, "{probe} in {a:?} or {b:?}");
            assert_eq!(capped.permits(probe), in_a && in_b, "{probe} in {a:?} and {b:?}");
        }
        for other in [&b, &joined, &capped] {
            let within = |x: &Capabilities, y: &Capabilities| {
                probes.iter().all(|probe| !x.permits(probe) || y.permits(probe))
            };
            let expected = match (within(&a, other), within(other, &a)) {
                (true, true) => Relation::Equal,
                (true, false) => Relation::Narrower,
                (false, true) => Relation::Wider,
                (false, false) => Relation::Incomparable,
            };
            assert_eq!(a.compare(other), expected, "{a:?} against {other:?}");
            relations.insert(expected);
        }
        assert_eq!(b.join(&a.beyond(&b)).compare(&joined), Relation::Equal);
    }
    assert_eq!(relations.len(), 4);
}

#[test]
fn reconciling_lists_the_undeclared_and_the_unused() {
    let declared = Capabilities::from_value(&json!({
        "network": ["a.org", "b.org"],
        "filesystem": {"read": ["/a", "/b"], "write": ["/c"]},
        "subprocess": true,
    }))
    .unwrap();
    let observed = [
        Access::write("/a/x"),
        Access::read("/a/x"),
        Access::write("/a/x"),
        Access::connect("a.org".parse().unwrap(), 443),
    ];
    let result = declared.reconcile(&observed);
    assert!(!result.is_conformant());
    assert_eq!(result.undeclared, [Access::write("/a/x")]);
    let unused = json!({
        "network": ["b.org"], "filesystem": {"read": ["/b"], "write": ["/c"]}, "subprocess": true,
    });
    assert_eq!(result.unused, Capabilities::from_value(&unused).unwrap());

    let drafted = Capabilities::covering(&observed);
    assert!(drafted.reconcile(&observed).is_conformant());
    assert!(drafted.reconcile(&observed).unused.is_empty());
    assert!(!drafted.permits(&Access::read("/a")));
}

#[test]
fn a_name_does_not_reach_a_private_address_that_has_no_entry() {
    let reaches = |rules: &[&str], host: &str, address: &str| {
        let block = Capabilities::from_value(&json!({"network": rules})).unwrap();
        block.permits_resolved(&host.parse().unwrap(), address.parse().unwrap(), 443)
    };
    assert!(reaches(&["a.org"], "a.org", "93.184.216.34"));
    assert!(!reaches(&["a.org"], "b.org", "93.184.216.34"));
    assert!(!reaches(&["a.org"], "a.org", "10.0.0.1"));
    assert!(!reaches(&["a.org"], "a.org", "127.0.0.1"));
    assert!(!reaches(&["a.org", "10.0.0.1:80"], "a.org", "10.0.0.1"));
    assert!(reaches(&["a.org", "10.0.0.1:443"], "a.org", "::ffff:10.0.0.1"));
    assert!(reaches(&["localhost"], "localhost", "::1"));
    assert!(!reaches(&["localhost"], "localhost", "10.0.0.1"));
}

#[test]
fn a_lookup_needs_only_the_host() {
    let block = Capabilities::from_value(&json!({"network": ["a.org:443"]})).unwrap();
    assert!(block.permits_lookup(&"A.org.".parse().unwrap()));
    assert!(!block.permits_lookup(&"b.a.org".parse().unwrap()));
}
