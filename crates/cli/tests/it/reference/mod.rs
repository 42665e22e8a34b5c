//! `completions`, `man` and `schema`, and the configs and links that the docs show.

mod interop;
mod links;
mod schema;

use std::fs;
use std::path::{Path, PathBuf};

use toolbound_deployment::Config;

use crate::support::Home;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Each Markdown file under `folder`, at any depth, less what was built or installed there.
fn markdown(folder: &Path) -> Vec<PathBuf> {
    let mut pages = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let entry = entry.unwrap();
        let (path, name) = (entry.path(), entry.file_name().display().to_string());
        if name.starts_with('.') || ["target", "node_modules"].contains(&name.as_str()) {
            continue;
        }
        if entry.file_type().unwrap().is_dir() {
            pages.extend(markdown(&path));
        } else if path.extension().is_some_and(|extension| extension == "md") {
            pages.push(path);
        }
    }
    pages.sort();
    pages
}

/// The README, the changelog and every page under docs/, named from the repository's root.
fn manual() -> Vec<String> {
    let root = root();
    let docs = markdown(&root.join("docs"));
    let docs = docs.iter().map(|page| page.strip_prefix(&root).unwrap().display().to_string());
    docs.chain(["README.md".into(), "CHANGELOG.md".into()]).collect()
}

/// The commands that `--help` lists.
fn commands(home: &Home) -> Vec<String> {
    let help = home.run(&["--help"]).exits(0).stdout;
    let lines = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let lines = lines.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    let names = lines.map(|line| line.split_whitespace().next().unwrap().to_owned());
    let names: Vec<_> = names.filter(|name| name != "help").collect();
    assert!(names.contains(&"wrap".to_owned()), "{help}");
    names
}

/// Each TOML block in the manual that is part of a config, made whole, with its place.
fn examples() -> Vec<(String, String)> {
    let mut examples = Vec::new();
    for page in manual() {
        let text = fs::read_to_string(root().join(&page)).unwrap();
        for (index, rest) in text.split("```toml\n").enumerate().skip(1) {
            let block = rest.split("```").next().unwrap();
            // A manifest, a host's own file, or a publisher's labels.
            if ["dependencies]", "[mcp_servers", "[defaults."].iter().any(|t| block.contains(t)) {
                continue;
            }
            examples.push((format!("{page} block {index}"), completed(block)));
        }
    }
    assert!(!examples.is_empty());
    examples
}

/// Adds what an excerpt may leave out: the required key, and the tables of its servers.
fn completed(block: &str) -> String {
    let is_whole = block.lines().any(|line| line.starts_with("absent_provenance"));
    let mut config =
        format!("{}{block}", if is_whole { "" } else { "absent_provenance = 'reject'\n" });
    for line in block.lines().filter(|line| line.starts_with('[')) {
        let rest = line.trim_start_matches('[').strip_prefix("servers.");
        if let Some(name) = rest.and_then(|rest| rest.split(['.', ']']).next())
            && !config.contains(&format!("[servers.{name}]"))
        {
            config += &format!("[servers.{name}]\ncommand = ['server']\n");
        }
    }
    config
}

#[test]
fn every_config_in_the_docs_loads() {
    let load = |(place, text): (String, String)| Config::parse(place.into(), text).err();
    let faults: Vec<_> = examples().into_iter().filter_map(load).map(|f| f.to_string()).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn completions_offer_every_command_that_is_not_hidden() {
    let home = Home::new();
    let commands = commands(&home);
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = home.run(&["completions", shell]).exits(0).stdout;
        assert!(commands.iter().all(|name| script.contains(name)), "{shell}");
        assert!(script.contains("portable") && !script.contains("demo-server"), "{shell}");
        assert_eq!(home.run(&["completions", shell, "--json"]).json()["script"], script);
    }
    home.run(&["completions", "tcsh"]).exits(2);
}

#[test]
fn the_man_page_describes_every_command() {
    let home = Home::new();
    let page = home.run(&["man"]).exits(0).stdout;
    for name in commands(&home) {
        assert!(page.contains(&format!(".SS \"toolbound {name}\"")), "{name}");
    }
    assert!(page.contains(".SS \"toolbound store init\"") && page.contains(r"\-\-portable"));
    assert!(page.is_ascii() && !page.contains("toolbound demo-server"));
    assert_eq!(home.run(&["man", "--json"]).json()["page"], page);
}
