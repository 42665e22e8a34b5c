//! Real servers, installed by Windows' own npm and uv from what was fetched beforehand.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{Profile, fetched};

/// The one installation in the cache.
fn installed(profile: &Profile) -> PathBuf {
    let only = |folder: PathBuf| {
        let folders =
            folder.read_dir().unwrap().map(|it| it.unwrap().path()).filter(|it| it.is_dir());
        <[_; 1]>::try_from(Vec::from_iter(folders)).map(|[only]| only).unwrap()
    };
    only(only(only(profile.home.join(r"AppData\Local\toolbound\cache\v2")))).join("code")
}

fn pin(profile: &Profile) -> String {
    let lock = profile.read(r"AppData\Roaming\toolbound\toolbound.lock");
    serde_json::from_str::<Value>(&lock).unwrap()["servers"]["s"].to_string()
}

/// A Python index of the fetched wheels, with their hashes.
fn index(profile: &Profile) -> PathBuf {
    for wheel in fetched("wheels").read_dir().unwrap().map(|it| it.unwrap()) {
        let file = wheel.file_name().into_string().unwrap();
        let Some((name, _)) = file.split_once('-') else { continue };
        let (name, bytes) =
            (name.to_lowercase().replace('_', "-"), fs::read(wheel.path()).unwrap());
        let digest = toolbound_jcs::Digest::of(&bytes);
        let hash = String::from_iter(digest.as_bytes().iter().map(|byte| format!("{byte:02x}")));
        profile.write(&format!(r"index\{name}\{file}"), bytes);
        let link = format!("<a href=\"{file}#sha256={hash}\">{file}</a>");
        profile.write(&format!(r"index\{name}\index.html"), link);
    }
    profile.home.join("index")
}

#[test]
fn npx_behind_cmd_is_pinned_and_a_change_is_undone_while_data_stays() {
    let (profile, server) = (Profile::new(), std::env::var("TOOLBOUND_TEST_NPM_SERVER").unwrap());
    let cache = format!("--cache={}", fetched("npm/cache").display());
    profile.configure(&json!(["cmd", "/c", "npx", "-y", "--offline", cache, server]), "");
    profile.write("node.cmd", "@exit 1\r\n");
    profile.run("approve s --yes", 0);
    assert!(pin(&profile).contains("sha512-"));

    let entities =
        json!({ "entities": [{ "name": "Ada", "entityType": "person", "observations": [] }] });
    let mut host = profile.host();
    host.call("create_entities", &entities);
    host.finish();

    let script = r"node_modules\@modelcontextprotocol\server-memory\dist\index.js";
    let original = fs::read(installed(&profile).join(script)).unwrap();
    fs::write(installed(&profile).join(script), "process.exit(1)").unwrap();
    assert_eq!(profile.host().call("read_graph", &json!({}))["entities"][0]["name"], "Ada");
    assert_eq!(fs::read(installed(&profile).join(script)).unwrap(), original);
}

#[test]
fn a_package_that_the_user_installed_is_not_pinned() {
    let profile = Profile::new();
    profile.write(r"node_modules\.bin\own", "");
    profile.write(r"node_modules\.bin\own.cmd", "@node \"%~dp0..\\..\\server.js\"\r\n");
    profile.write("package.json", "{}");
    profile.configure(&json!(["npx", "--offline", "own"]), "");
    assert!(profile.run("approve s --yes", 0).contains("your own installation"));
}

#[test]
fn uvx_is_pinned_and_a_change_is_undone() {
    let profile = Profile::new();
    let wheels = format!("--index-url={}", index(&profile).display());
    let command = json!(["uvx", "--offline", wheels, "mcp-server-time", "--local-timezone=UTC"]);
    profile.configure(&command, "");
    profile.run("approve s --yes", 0);
    assert!(pin(&profile).contains("pywin32"));

    let script = r"Lib\site-packages\mcp_server_time\server.py";
    fs::write(installed(&profile).join(script), "raise SystemExit").unwrap();
    let time = profile.host().call("get_current_time", &json!({ "timezone": "Europe/Oslo" }));
    assert_eq!(time["timezone"], "Europe/Oslo");
}
