//! Links between the repository's Markdown files, read as GitHub reads them.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::{manual, markdown, root};
use crate::support::Home;

#[derive(Default)]
struct Page {
    /// The targets of its links and images, less those with a scheme.
    links: Vec<String>,
    anchors: Vec<String>,
}

fn read(path: &Path) -> Page {
    let text = fs::read_to_string(path).unwrap();
    let (mut page, mut heading) = (Page::default(), String::new());
    for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. })
                if !dest_url.contains(':') =>
            {
                page.links.push(dest_url.into_string());
            }
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(words) | Event::Code(words) => heading += &words,
            Event::End(TagEnd::Heading(_)) => {
                let mut anchor = heading.to_lowercase().replace(' ', "-");
                anchor.retain(|c| c.is_alphanumeric() || "-_".contains(c));
                page.anchors.push(anchor);
            }
            _ => {}
        }
    }
    page
}

/// Where `link` leads from `page`, if both its file and its heading exist.
fn follow(page: &Path, link: &str) -> Option<PathBuf> {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    let target = target.canonicalize().ok()?;
    (anchor.is_empty() || read(&target).anchors.iter().any(|name| name == anchor)).then_some(target)
}

fn broken(folder: &Path) -> Vec<(PathBuf, String)> {
    let links = markdown(folder)
        .into_iter()
        .flat_map(|page| read(&page).links.into_iter().map(move |link| (page.clone(), link)));
    links.filter(|(page, link)| follow(page, link).is_none()).collect()
}

#[test]
fn every_relative_link_leads_somewhere() {
    let broken = broken(&root());
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn a_missing_file_or_heading_is_found() {
    let home = Home::new();
    home.write("docs/a.md", "# The `npx` cache, again\n```sh\n# comment\n```");
    home.write(
        "docs/deep/b.md",
        "# B\n[1](../a.md#the-npx-cache-again) [2](#b) [3](https://example.invalid) `[4](code)`\n\
         [5](a.md) [6](../a.md#comment) [7](#c) ![8](none.svg)",
    );
    let links: Vec<_> = broken(&home.path("docs")).into_iter().map(|(_, link)| link).collect();
    assert_eq!(links, ["a.md", "../a.md#comment", "#c", "none.svg"]);
}

#[test]
fn the_readme_lists_every_page() {
    let readme = root().join("README.md");
    let listed: Vec<_> = read(&readme).links.iter().filter_map(|to| follow(&readme, to)).collect();
    for page in manual().iter().filter(|page| *page != "README.md") {
        assert!(listed.contains(&root().join(page).canonicalize().unwrap()), "{page}");
    }
}
