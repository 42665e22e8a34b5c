//! The files that earlier releases wrote, in `tests/formats/RELEASE`. See docs/compatibility.md.

mod config;
mod newer;
mod published;
mod state;
mod writing;

use std::fs;
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::Value;
use toolbound_jose::{Algorithm, PrivateKey};
use toolbound_store::{Shelf, StateFolder};

use self::writing::Written;
use crate::support::Home;

const ID: &str = "urn:example:notes";
const PUBLISHER: &str = "https://publisher.example/mcp-publisher.json";
const VERIFIER: &str = "https://verifier.example/v.json";
/// Stands for the folder that the files were written in.
const HOME: &str = "/home/user";

/// A moment on the made-up clock of the shared state.
fn at(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000 + seconds)
}

/// Each key's secret is 32 times the byte that is its position here, counted from 1.
const KEYS: [&str; 7] = ["old", "publisher", "leaked", "verifier", "root", "planner", "worker"];

fn key(name: &str) -> PrivateKey {
    let byte = (1..).zip(KEYS).find(|(_, known)| *known == name).unwrap().0;
    let algorithm = if name == "publisher" { Algorithm::Es256 } else { Algorithm::EdDsa };
    PrivateKey::from_random(algorithm, &[byte; 32]).unwrap().with_kid(format!("fake-{name}"))
}

fn thumbprint(name: &str) -> String {
    key(name).public().thumbprint().to_string()
}

/// The format version in a file. `None` for what a standard fixes, and for a host's own file.
fn version(name: &str, bytes: &[u8]) -> Option<u64> {
    let text = String::from_utf8_lossy(bytes);
    let first = || serde_json::Deserializer::from_str(&text).into_iter::<Value>().next();
    let member = |key: &str| first().unwrap().unwrap()[key].as_u64();
    let found = match name {
        _ if name.contains(".key") || name.starts_with("host-") => return None,
        "state.sqlite" => Some(u32::from_be_bytes(bytes[60..64].try_into().unwrap()).into()),
        "toolbound.toml" | "labels.toml" => {
            text.lines().find_map(|line| line.strip_prefix("version = ")?.parse().ok())
        }
        "bundle.json" | "attestation.json" | "serve-state.json" => member("v").or(Some(1)),
        _ => member("version").or(member("v")),
    };
    Some(found.unwrap_or_else(|| panic!("{name} states no version")))
}

/// One release's files.
#[derive(Debug)]
struct Release(PathBuf);

fn formats() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats")
}

fn releases() -> Vec<Release> {
    let folders = fs::read_dir(formats()).unwrap().map(|entry| Release(entry.unwrap().path()));
    let releases = Vec::from_iter(folders);
    assert!(!releases.is_empty());
    releases
}

impl Release {
    fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.join(name)).unwrap_or_else(|error| panic!("{self:?}, {name}: {error}"))
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    fn json(&self, name: &str) -> Value {
        self.text(name).parse().unwrap()
    }

    /// A home with a copy of each file, and a config that names the two servers but starts neither.
    fn home(&self) -> Home {
        let home = Home::new();
        for file in fs::read_dir(&self.0).unwrap() {
            let name = file.unwrap().file_name().into_string().unwrap();
            home.write(&name, self.bytes(&name));
        }
        home.write("toolbound.toml", writing::config(&["false".into()], &["false".into()]));
        home
    }
}

/// Copies one of a home's files to where it is looked for, for its owner alone.
fn install(home: &Home, name: &str, place: &Path) -> PathBuf {
    let path = home.write(place.to_str().unwrap(), fs::read(home.path(name)).unwrap());
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
    path
}

fn shelved(home: &Home, shelf: Shelf) -> PathBuf {
    let scope = home.path("toolbound.toml");
    StateFolder::at(home.path("state")).document(shelf, scope.to_str().unwrap(), "notes")
}

fn digest(text: impl AsRef<[u8]>) -> String {
    toolbound_jcs::Digest::of(text).to_string()
}

fn wrap_record(home: &Home) -> PathBuf {
    let key = digest(home.path(writing::HOST_FILE).to_str().unwrap());
    home.path(format!("state/wrapped/{key}.json"))
}

fn serve_state(home: &Home) -> PathBuf {
    home.path(format!("state/serve/{}.json", digest(format!("{PUBLISHER}\n{ID}"))))
}

/// Runs a command, whose words are split at spaces.
fn run(home: &Home, line: &str) -> crate::support::Ran {
    home.run(&Vec::from_iter(line.split_whitespace()))
}

#[test]
fn what_this_build_writes_has_a_fixture_and_the_promised_json() {
    let Written { files, shapes } = writing::everything();
    if let Some(release) = std::env::var_os("TOOLBOUND_NEW_FIXTURES") {
        let folder = formats().join(release);
        fs::create_dir_all(&folder).unwrap();
        for (name, bytes) in files.iter().filter(|(name, _)| !folder.join(name).exists()) {
            fs::write(folder.join(name), bytes).unwrap();
        }
    }
    for (name, bytes) in &files {
        let current = version(name, bytes);
        let has_it = |release: &Release| {
            fs::read(release.0.join(name)).is_ok_and(|kept| version(name, &kept) == current)
        };
        assert!(
            releases().iter().any(has_it),
            "{name} has no fixture in version {current:?}; docs/testing.md says how to add one"
        );
    }
    let shapes = Vec::from_iter(shapes).join("\n");
    insta::assert_snapshot!("json", shapes);
}
