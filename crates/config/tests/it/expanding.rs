use serde_json::json;
use toolbound_config::{Overrides, ServerSettings};
use toolbound_provenance_lattice::Call;

use crate::rig::{FakeMachine, bare, beside, fails, launch_of, machine};

fn in_command(machine: &FakeMachine, word: &str) -> Result<String, String> {
    let server = machine.table(&format!("command = ['x', '{word}']"))?;
    Ok(launch_of(server).command[1].to_str().unwrap().to_owned())
}

fn admits(server: &ServerSettings, value: serde_json::Value) -> bool {
    let arguments = json!({ "a": value });
    let call = Call::from_value("t", Some(&arguments), &server.policy.kinds);
    server.policy.bound.as_ref().unwrap().admit(None, &call).is_ok()
}

#[test]
fn what_a_word_stands_for_is_never_expanded_again() {
    let machine = machine().set("A", "${env:B}*").set("EMPTY", "");
    for (word, expected) in [
        ("~", "/home/u"),
        ("~/x", "/home/u/x"),
        ("~x/~", "~x/~"),
        ("${config_dir}/${env:A}.", "/etc/tb/${env:B}*."),
        ("$${env:A}", "${env:A}"),
        ("${SHELLS:-${env:A}} ${", "${SHELLS:-${env:B}*} ${"),
    ] {
        assert_eq!(in_command(&machine, word).unwrap(), expected);
    }
    let at_root = machine.clone().set("HOME", "/");
    assert_eq!(["~", "~/x"].map(|word| in_command(&at_root, word).unwrap()), ["/", "/x"]);
    fails(in_command(&machine, "${env:B}"), "line 3: the variable B is unset or empty");
    fails(in_command(&machine, "${env:EMPTY}"), "the variable EMPTY is unset or empty");
    fails(machine.server("cwd = '${A}'"), "`${` must start `${config_dir}` or `${env:NAME}`");
    let homeless = bare("servers.s.command = ['~/x']");
    fails(homeless.resolve("s", &Overrides::default()), "`~` cannot be expanded");
}

#[cfg(unix)]
#[test]
fn a_value_that_is_not_utf8_is_refused() {
    use std::os::unix::ffi::OsStrExt as _;
    let machine = machine().set("HOME", std::ffi::OsStr::from_bytes(b"/\xff"));
    fails(in_command(&machine, "${env:HOME}"), "the variable HOME is not UTF-8");
    fails(in_command(&machine, "~"), "is not UTF-8");
}

#[test]
fn a_variable_supplies_no_metacharacter_to_a_glob() {
    let rule = |constraint| {
        let settings = format!("allow = [{{ tool = 't', args.a = {constraint} }}]");
        machine().set("A", "x*").server(&settings).unwrap()
    };
    for constraint in ["{ glob = '${env:A}?' }", "{ optional.and = [{ glob = '${env:A}?' }] }"] {
        let server = rule(constraint);
        assert!(admits(&server, json!("x*1")) && !admits(&server, json!("xy1")), "{constraint}");
    }
    assert!(admits(&rule("{ in = [{ k = '${env:A}' }, 1] }"), json!({ "k": "x*" })));
}

#[test]
fn the_listener_the_network_and_the_sign_in_are_expanded() {
    let config = machine().set("U", "https://u").set("S", "hunter2").config(
        "listen = { issuer = '${env:U}', tls_cert = 'cert' }\n\
         network = { ca = 'ca', private_ranges = ['10.0.0.0/8'], hosts.A = '::1', refresh_seconds = 7 }\n\
         [servers.s]\noauth = { client_secret = '${env:S}', redirect_port = 9 }",
    );
    let (listen, network) = (config.listen().unwrap(), config.network().unwrap());
    assert_eq!(
        (listen.issuer.unwrap(), listen.tls_cert.unwrap()),
        ("https://u".into(), beside("cert"))
    );
    assert_eq!((network.ca, network.refresh.as_secs()), (Some(beside("ca")), 7));
    assert_eq!(network.private_ranges, ["10.0.0.0/8".parse().unwrap()]);
    assert!(network.hosts["a"].is_loopback());
    let oauth = config.oauth("s").unwrap();
    assert_eq!((oauth.client_secret.as_deref(), oauth.redirect_port), (Some("hunter2"), 9));
    assert!(!format!("{oauth:?}").contains("hunter2"));

    assert_eq!(machine().config("").network().unwrap().refresh.as_secs(), 300);
    fails(machine().config("network.private_ranges = ['x']").network(), "line 2");
}
