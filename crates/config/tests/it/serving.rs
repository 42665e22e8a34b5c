use std::path::PathBuf;
use std::time::Duration;

use toolbound_config::{Front, ServeOptions, SigningOptions, serve_flags};

use crate::rig::{Bare, fails, launch, machine};

const SIGNS: &str = "--key k --server urn:example:s";

fn front(line: &str) -> Option<Front> {
    Front::of(&launch(line), &machine())
}

#[test]
fn a_serve_command_is_taken_apart() {
    let server = machine().table(
        "cwd = '/w'\nenv.A = 'b'\ncommand = ['/opt/toolbound', '--state-dir', 'st', '--json', 'serve', \
         '--key=k', '--id', 'urn:example:s', '--publisher=a=b', '--document', '/d', '--labels', 'l', \
         '--lifetime', '2h', '--state-file', 's', '--attestation', 'a', '--attestation', 'b', \
         '--', 'x', '--key', 'its-own']",
    );
    let front = server.unwrap().front.unwrap();
    assert_eq!(front.launch.command, ["x", "--key", "its-own"]);
    assert_eq!((&*front.launch.env["A"], front.launch.cwd), ("b", Some("/w".into())));
    assert_eq!(front.files, ["/w/k", "/d", "/w/l", "/w/a", "/w/b"].map(PathBuf::from));
    let expected = ServeOptions {
        bundle: None,
        signing: SigningOptions {
            key: Some("/w/k".into()),
            server: "urn:example:s".parse().ok(),
            publisher: Some("a=b".into()),
            document: Some("/d".into()),
            labels: Some("/w/l".into()),
            lifetime: Duration::from_secs(7200),
        },
        state_file: Some("/w/s".into()),
        state_dir: Some("st".into()),
        attestations: vec!["/w/a".into(), "/w/b".into()],
    };
    assert_eq!(front.options, Ok(expected));
}

#[test]
fn a_relative_path_starts_where_the_command_would() {
    let mut launch = launch("toolbound serve --bundle b --document d -- x");
    let options = Front::of(&launch, &machine()).unwrap().options.unwrap();
    assert_eq!(
        (options.bundle, options.signing.lifetime.as_secs()),
        (Some("/cwd/b".into()), 2_592_000)
    );
    fails(Front::of(&launch, &Bare).unwrap().options, "the working directory is gone");
    launch.cwd = Some("sub".into());
    assert_eq!(Front::of(&launch, &machine()).unwrap().files[0], PathBuf::from("/cwd/sub/b"));
}

#[test]
fn only_toolbounds_own_serve_on_stdio_is_taken_apart() {
    assert!(front(&format!("/bin/embedder serve {SIGNS} -- x")).is_some());
    assert!(Front::of(&launch(&format!("/bin/embedder serve {SIGNS} -- x")), &Bare).is_none());
    for line in [
        "",
        "toolbound",
        "toolbound run serve -- x",
        "toolbound --new run s",
        "toolbound --bundle b -- serve",
        "toolbound serve --bundle b",
        "toolbound serve --bundle b --listen 80 -- x",
        "toolbound serve --bundle b --url u",
        "other serve --bundle b -- x",
        "/bin/embedder serve --bundle b --port 1 -- x",
        "/bin/embedder serve --key k -- x",
    ] {
        assert!(front(line).is_none(), "{line}");
    }
}

#[test]
fn what_the_binary_would_refuse_is_refused() {
    for (arguments, expected) in [
        ("serve --bundle b --new=hunter2", "this toolbound's `serve` does not take --new"),
        ("--new 1 serve --bundle b", "does not take --new"),
        ("serve --bundle b hunter2", "does not take one of the arguments"),
        ("serve serve --bundle b", "does not take one of the arguments"),
        ("serve --bundle b --json=1", "`serve`'s --json takes no value"),
        ("serve --document --bundle b", "`serve`'s --document needs a value"),
        ("serve --bundle b --bundle c", "`serve`'s --bundle is given twice"),
        ("serve --bundle b --labels l", "`serve`'s --labels cannot be used with --bundle"),
        ("serve --key k", "`serve` needs --bundle, or --key and --server"),
        ("serve --key k --server s", "`serve`'s --server: "),
        ("serve --key k --id urn:example:s --lifetime 1", "`serve`'s --lifetime: give a whole"),
    ] {
        let said = front(&format!("toolbound {arguments} -- x")).unwrap().options.unwrap_err();
        assert!(said.contains(expected) && !said.contains("hunter2"), "{arguments}: {said}");
    }
}

#[test]
fn the_flags_say_which_take_a_value() {
    let switches = serve_flags().filter(|(_, takes_value)| !takes_value).map(|(name, _)| name);
    assert_eq!(Vec::from_iter(switches), ["noauth", "json"]);
}
