//! Makes the lines of an API short, and independent of where a type happens to be defined.

use std::collections::{BTreeMap, HashSet};

/// Traits that the compiler implements by itself, other than `Send` and `Sync`.
const UNPROMISED: &[&str] =
    &["Freeze", "RefUnwindSafe", "StructuralPartialEq", "Unpin", "UnsafeUnpin", "UnwindSafe"];

#[derive(Default)]
pub(super) struct Api {
    pub(super) lines: Vec<String>,
    /// Each crate from outside the workspace that the API names, with the first line that does.
    pub(super) foreign: BTreeMap<String, String>,
}

pub(super) fn shorten(items: &[String], library: &str) -> Api {
    let is_in_path = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
    let (mut api, mut seen) = (Api::default(), HashSet::new());
    for item in items {
        let (mut line, mut foreign) = (String::new(), Vec::new());
        for piece in item.split_inclusive(|c| !is_in_path(c)) {
            let path = piece.trim_end_matches(|c| c == ':' || !is_in_path(c));
            line += &short_path(path, library, &mut foreign);
            line += piece.strip_prefix(path).unwrap_or_default();
        }
        // How a struct holds its private fields is its own business.
        if line.contains("pub struct ")
            && !line.contains("(pub ")
            && !line.contains(", pub ")
            && let Some(at) = line.find("(_")
        {
            line.truncate(at);
        }
        if is_promise(&line) && seen.insert(line.clone()) {
            for name in foreign {
                api.foreign.entry(name.to_owned()).or_insert_with(|| line.clone());
            }
            api.lines.push(line);
        }
    }
    api
}

fn short_path<'a>(path: &'a str, library: &str, foreign: &mut Vec<&'a str>) -> String {
    let Some((root, rest)) = path.split_once("::") else { return path.to_owned() };
    let name = rest.rsplit("::").next().unwrap_or(rest);
    match root {
        _ if root == library => rest.to_owned(),
        // `Self::Item`, and the tail of `<T as Trait>::Item`.
        _ if !root.starts_with(char::is_lowercase) => path.to_owned(),
        "alloc" | "core" | "std" if name == "Error" => {
            format!("std::{}::Error", rest.split("::").next().unwrap_or_default())
        }
        "alloc" | "core" | "std" => name.to_owned(),
        _ if root.starts_with("toolbound") => format!("{root}::{name}"),
        _ => {
            let root = if root == "serde_core" { "serde" } else { root };
            foreign.push(root);
            format!("{root}::{name}")
        }
    }
}

/// An inherent impl's header says nothing without bounds, and nobody relies on a missing trait.
fn is_promise(line: &str) -> bool {
    if !line.starts_with("impl") {
        return true;
    }
    let Some((head, _)) = line.split_once(" for ") else {
        return line.contains(": ");
    };
    let implemented = head.rsplit(' ').next().unwrap_or(head);
    !implemented.starts_with('!') && !UNPROMISED.contains(&implemented)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_lose_their_private_modules_and_foreign_crates_are_noted() {
        let items = [
            "pub fn toolbound_a::edit::get(toolbound_b::inner::Node<'a>, O::Context) \
             -> core::result::Result<p256::ecdsa::Key, std::io::error::Error>",
            "pub toolbound_a::Limits::bytes: usize",
            "impl core::marker::Send for toolbound_a::Limits",
            "impl !core::marker::Sync for toolbound_a::Limits",
            "impl<T> core::marker::Unpin for toolbound_a::Limits",
            "impl toolbound_a::Limits",
            "pub struct toolbound_a::Id(_)",
            "impl core::marker::Send for toolbound_a::Limits",
            "impl serde_core::ser::Serialize for toolbound_a::Limits",
        ];
        let api = shorten(&items.map(String::from), "toolbound_a");
        assert_eq!(
            api.lines,
            [
                "pub fn edit::get(toolbound_b::Node<'a>, O::Context) -> Result<p256::Key, std::io::Error>",
                "pub Limits::bytes: usize",
                "impl Send for Limits",
                "pub struct Id",
                "impl serde::Serialize for Limits",
            ]
        );
        assert_eq!(Vec::from_iter(api.foreign.keys()), ["p256", "serde"]);
    }
}
