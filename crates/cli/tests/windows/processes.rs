use std::io::{ErrorKind, Read as _};
use std::net::TcpListener;

use serde_json::json;

use crate::support::{Host, PATIENCE, Profile, binary};

/// A server is started by other code with each.
const SETTINGS: [&str; 2] = ["", "danger_unconfined = true"];

/// As npm writes them, with a script for Unix beside it.
fn with_shim() -> Profile {
    let profile = Profile::new();
    profile.write(r"bin\shim.cmd", "@echo off\r\nnode \"%~dp0..\\server.js\" %*\r\n");
    profile.write(r"bin\shim", "#!/bin/sh\n");
    profile
}

#[test]
fn arguments_stay_text_through_a_batch_file() {
    let args = [
        "a b",
        "",
        "x&echo>ran",
        "a|b",
        "<in",
        "^",
        "(1)",
        "!Path!",
        r"C:\a b\",
        "\"&echo>ran&\"",
        "é",
    ];
    for setting in SETTINGS {
        let profile = with_shim();
        profile.configure(&json!([&["shim"][..], &args].concat()), setting);
        profile.run("approve s --yes", 0);
        assert_eq!(profile.host().call("about", &json!({}))["args"], json!(args));
        assert!(!profile.home.join("ran").exists());

        profile.configure(&json!(["shim", "a\r\necho>ran"]), setting);
        assert!(profile.run("check s", 2).contains("batch file arguments are invalid"));
    }
}

#[test]
#[ignore = "std writes `%` as `%%cd:~,%`, which stops Windows' cmd.exe from expanding it, but not Wine 8's"]
fn a_variable_in_a_batch_files_argument_is_not_expanded() {
    let profile = with_shim();
    profile.configure(&json!(["shim", "%USERPROFILE%", "100%"]), "");
    profile.run("approve s --yes", 0);
    assert_eq!(profile.host().call("about", &json!({}))["args"], json!(["%USERPROFILE%", "100%"]));
}

#[test]
fn a_program_is_not_taken_from_a_folder_that_nobody_named() {
    for setting in SETTINGS {
        let profile = with_shim();
        profile.configure(&json!(["node", "server.js"]), setting);
        profile.run("approve s --yes", 0);
        // Wine 8's cmd.exe is not known to heed it, so this is as far as a test can see.
        let about = profile.host().call("about", &json!({}));
        assert_eq!(about["env"]["NoDefaultCurrentDirectoryInExePath"], "1");

        std::fs::copy(binary(), profile.home.join("srv.exe")).unwrap();
        let mut command = profile.built_in("Echoes.");
        command[0] = r".\srv.exe".into();
        let from = |folder| format!("{setting}\ncwd = {}", json!(profile.home.join(folder)));
        profile.configure(&command, &from(""));
        profile.run("approve s --yes", 0);
        profile.configure(&command, &from("bin"));
        assert!(profile.run("check s", 2).contains("srv.exe"));
    }
}

#[test]
fn the_whole_tree_ends_with_the_guard_even_if_that_is_killed() {
    for (setting, is_killed) in SETTINGS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let (profile, listener) = (with_shim(), TcpListener::bind("127.0.0.1:0").unwrap());
        profile.configure(&json!(["shim"]), setting);
        profile.run("approve s --yes", 0);
        let mut host = profile.host();
        host.call("spawn", &json!({ "port": listener.local_addr().unwrap().port() }));
        let (mut descendant, _) = listener.accept().unwrap();
        if is_killed {
            drop(host)
        } else {
            host.finish()
        }
        descendant.set_read_timeout(Some(PATIENCE)).unwrap();
        let end = descendant.read(&mut [0]).map_err(|error| error.kind());
        assert!(matches!(end, Ok(0) | Err(ErrorKind::ConnectionReset)), "{setting}: {end:?}");
    }
}

#[test]
fn credentials_are_held_back_and_names_ignore_case() {
    let profile = Profile::new();
    let settings = "env = { COLOUR = 'set' }\nbaseline.env = ['OWN_TOKEN']";
    profile.configure(&json!(["node", "server.js"]), settings);
    profile.run("approve s --yes", 0);
    let mut guard = profile.command(&["run", "s"]);
    guard.envs(
        ["Other_Token", "Toolbound_Url", "bw_session", "Own_Token", "Colour"]
            .map(|name| (name, "inherited-0123456789")),
    );
    let about = Host::start(guard).call("about", &json!({}));
    let seen = |name| toolbound_os::variable_in(about["env"].as_object().unwrap(), name).cloned();
    assert_eq!(["other_token", "toolbound_url", "bw_session"].map(seen), [None, None, None]);
    assert_eq!(seen("own_token").unwrap(), "inherited-0123456789");
    assert_eq!(seen("colour").unwrap(), "set");
}
