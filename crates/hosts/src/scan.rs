//! Finds the entries in a parsed file.

use crate::host::Keys;
use crate::syntax::{Document, Format, Node};
use crate::{Error, Host, HostFile};

const LIST_KEYS: [&str; 5] = ["mcpServers", "servers", "context_servers", "mcp_servers", "mcp"];

/// An entry's place in the tree.
pub(crate) struct Site<'a> {
    pub(crate) host: Host,
    /// The keys that lead to the entry, its name last.
    pub(crate) path: Vec<String>,
    /// The keys and indices that lead to `body`.
    pub(crate) route: Vec<String>,
    pub(crate) entry: &'a Node,
    /// The map with the launch fields: the entry, or one nested in it.
    pub(crate) body: &'a Node,
    pub(crate) keys: Keys,
    pub(crate) repeated: bool,
}

impl HostFile {
    pub(crate) fn scan<'a>(&self, document: &'a Document<'_>) -> Result<Vec<Site<'a>>, Error> {
        let root = &document.root;
        if document.text.trim().is_empty() {
            return if self.host == Host::Cline { Ok(Vec::new()) } else { Err(Error::Empty) };
        }
        let expected = self.host.list_key();
        let mut paths = vec![vec![expected]];
        match self.host {
            Host::VsCode => paths.push(vec!["mcp", "servers"]),
            Host::ClaudeCode => {
                let projects = root.get("projects").map(Node::members).unwrap_or_default();
                paths.extend(projects.iter().map(|dir| vec!["projects", &dir.key, expected]));
            }
            _ => {}
        }
        let mut sites = Vec::new();
        let mut found = false;
        for path in paths {
            if let Some(list) = descend(root, &path)? {
                found = true;
                self.collect(list, &path, &mut sites)?;
            }
        }
        if found {
            return Ok(sites);
        }
        let is_foreign =
            |key: &&str| root.get(key).is_some() && !(self.host == Host::VsCode && *key == "mcp");
        // Gemini CLI keeps settings, not servers, under `mcp`.
        let mut others = LIST_KEYS.into_iter().filter(|k| self.host != Host::Gemini || *k != "mcp");
        Err(match others.find(is_foreign) {
            Some(found) => Error::ForeignKey { expected, found },
            None => Error::NoServerList { expected },
        })
    }

    fn collect<'a>(
        &self,
        list: &'a Node,
        path: &[&str],
        sites: &mut Vec<Site<'a>>,
    ) -> Result<(), Error> {
        let in_list =
            list.is_list() && (self.host == Host::Continue || self.format == Format::Yaml);
        if !in_list && !list.is_map() {
            return Err(Error::BadServerList(path.join(".")));
        }
        if sites.len() + list.members().len() + list.items().len() > self.limits.entries {
            return Err(Error::TooLarge { limit: self.limits.entries, unit: "entries" });
        }
        let keyed = list.members().iter().map(|m| (m.key.clone(), m.key.clone(), &m.node));
        let listed = list.items().iter().enumerate().map(|(index, item)| {
            let name = item.get("name").or(item.get("uses")).and_then(Node::word);
            (name.unwrap_or_else(|| index.to_string()), index.to_string(), item)
        });
        let entries: Vec<_> = keyed.chain(listed).collect();
        for (name, step, entry) in &entries {
            let (nest, keys) = self.host.shape(entry);
            let outer = || path.iter().copied();
            sites.push(Site {
                host: self.host,
                path: outer().chain([name.as_str()]).map(str::to_owned).collect(),
                route: outer().chain([step.as_str()]).chain(nest).map(str::to_owned).collect(),
                entry,
                body: nest.and_then(|key| entry.get(key)).unwrap_or(entry),
                keys,
                repeated: entries.iter().filter(|other| other.0 == *name).count() > 1,
            });
        }
        Ok(())
    }
}

/// Follows `path`, refusing a repeated key: parsers differ on which one counts.
fn descend<'a>(mut node: &'a Node, path: &[&str]) -> Result<Option<&'a Node>, Error> {
    for key in path {
        if node.members().iter().filter(|member| member.key == *key).count() > 1 {
            return Err(Error::BadServerList((*key).to_owned()));
        }
        let Some(next) = node.get(key) else { return Ok(None) };
        node = next;
    }
    Ok(Some(node))
}
