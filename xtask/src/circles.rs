//! Finds import circles between the files of a crate.
//!
//! A file imports another when it names an item that the other defines, through any number of
//! re-exports. `mod x;`, a re-export and `#[cfg(test)]` code import nothing.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use proc_macro2::{TokenStream, TokenTree};
use syn::visit::Visit;
use syn::{Attribute, Expr, Item, Lit, Meta, UseTree, Visibility};

/// Pairs of files under `crates/` whose types need each other, and why.
pub(crate) const EXCEPTIONS: &[Exception] = &[];
/// How many re-exports are followed. Globs can lead back to where they began.
const MAX_HOPS: usize = 8;

pub(crate) struct Exception {
    files: [&'static str; 2],
    reason: &'static str,
}

/// A path in the source, such as `crate::a::B`.
type Segments = Vec<String>;
/// For each file, the files that it imports, each with one of the names that it takes.
type Imports<'a> = BTreeMap<&'a Path, BTreeMap<&'a Path, &'a str>>;

#[derive(Default)]
struct Module {
    file: PathBuf,
    root: usize,
    parent: usize,
    /// A name can stand for several, one for each platform.
    children: Vec<(String, usize)>,
    defined: BTreeSet<String>,
    /// Whether a macro may define more.
    has_macro_items: bool,
    aliases: Vec<(String, Segments)>,
    globs: Vec<Segments>,
    mentioned: BTreeSet<Segments>,
}

/// The circles and the stale exceptions in the crates that begin at `roots` within `crates`.
pub(crate) fn problems(
    crates: &Path,
    roots: &[PathBuf],
    exceptions: &[Exception],
) -> Result<Vec<String>> {
    let mut tree = Tree { crates, modules: Vec::new() };
    for root in roots {
        let id = tree.modules.len();
        let module = Module { file: root.clone(), root: id, parent: id, ..Module::default() };
        tree.add(module, &root.with_file_name(""), &tree.parse(root)?)?;
    }
    let imports = tree.imports();
    let taken = |from: &Path, to: &Path| imports.get(from).and_then(|all| all.get(to));

    let mut circles = BTreeSet::new();
    for (from, to) in imports.iter().flat_map(|(from, all)| all.keys().map(move |to| (*from, *to)))
    {
        let mut pairs = exceptions.iter().map(|exception| exception.files.map(Path::new));
        let excused = pairs.any(|pair| pair == [from, to] || pair == [to, from]);
        if let Some(mut circle) = shortest_way(&imports, to, from, excused) {
            let first = circle.iter().enumerate().min_by_key(|(_, file)| **file);
            let first = first.map_or(0, |(at, _)| at);
            circle.rotate_left(first);
            circles.insert((circle.len(), circle));
        }
    }
    // The shortest first, and each import once: one bad import can be on dozens of circles.
    let mut shown = BTreeSet::new();
    let circles = circles.iter().filter_map(|(_, circle)| {
        let steps = circle.iter().zip(circle.iter().cycle().skip(1));
        steps.clone().all(|step| !shown.contains(&step)).then_some(())?;
        shown.extend(steps.clone());
        let lines = steps.map(|(from, to)| {
            let name = taken(from, to).unwrap_or(&"?");
            format!("\n    {} takes `{name}` from {}", from.display(), to.display())
        });
        Some(format!("import circle:{}", lines.collect::<String>()))
    });
    let stale = exceptions.iter().filter_map(|Exception { files: [a, b], reason }| {
        let needed = taken(a.as_ref(), b.as_ref()).and(taken(b.as_ref(), a.as_ref())).is_some();
        (!needed).then(|| format!("{a} and {b} no longer need their exception ({reason})"))
    });
    Ok(circles.chain(stale).collect())
}

/// The files on the shortest chain of imports from `start` to `end`.
fn shortest_way<'a>(
    imports: &Imports<'a>,
    start: &'a Path,
    end: &Path,
    only_indirect: bool,
) -> Option<Vec<&'a Path>> {
    let mut seen = BTreeSet::from([start]);
    let mut ways = VecDeque::from([vec![start]]);
    while let Some(way) = ways.pop_front() {
        let last = *way.last()?;
        if last == end {
            return Some(way);
        }
        for &next in imports.get(last).into_iter().flat_map(BTreeMap::keys) {
            if !(only_indirect && last == start && next == end) && seen.insert(next) {
                ways.push_back([way.as_slice(), &[next]].concat());
            }
        }
    }
    None
}

struct Tree<'a> {
    crates: &'a Path,
    modules: Vec<Module>,
}

impl Tree<'_> {
    fn parse(&self, file: &Path) -> Result<Vec<Item>> {
        let context = || format!("cannot read {}", file.display());
        let text = std::fs::read_to_string(self.crates.join(file)).with_context(context)?;
        Ok(syn::parse_file(&text).with_context(context)?.items)
    }

    /// Adds a module and those inside it, whose files are in `folder`.
    fn add(&mut self, mut module: Module, folder: &Path, items: &[Item]) -> Result<usize> {
        let (id, root, own_file) = (self.modules.len(), module.root, module.file.clone());
        module.defined.extend(items.iter().filter_map(name_of).map(ToString::to_string));
        module.has_macro_items = items.iter().any(|item| matches!(item, Item::Macro(_)));
        items.iter().for_each(|item| module.visit_item(item));
        self.modules.push(module);
        for item in items {
            let Item::Mod(child) = item else { continue };
            if child.attrs.iter().any(is_cfg_test) {
                continue;
            }
            let name = child.ident.to_string();
            let (file, folder) = match child.attrs.iter().find_map(path_attribute) {
                _ if child.content.is_some() => (own_file.clone(), folder.join(&name)),
                Some(path) => (folder.join(&path), folder.join(&path).with_file_name("")),
                None => {
                    let beside = folder.join(format!("{name}.rs"));
                    let exists = self.crates.join(&beside).exists();
                    let folder = folder.join(&name);
                    (if exists { beside } else { folder.join("mod.rs") }, folder)
                }
            };
            let items = match &child.content {
                Some((_, items)) => items,
                None => &self.parse(&file)?,
            };
            let child =
                self.add(Module { file, root, parent: id, ..Module::default() }, &folder, items)?;
            self.modules.get_mut(id).context("lost a module")?.children.push((name, child));
        }
        Ok(id)
    }

    fn imports(&self) -> Imports<'_> {
        let mut imports = Imports::new();
        for (id, module) in self.modules.iter().enumerate() {
            for path in &module.mentioned {
                for (file, name) in self.definitions(id, path, MAX_HOPS) {
                    if file != module.file {
                        imports.entry(&module.file).or_default().entry(file).or_insert(name);
                    }
                }
            }
        }
        imports
    }

    /// The file and the name of each item that `path` can mean in the module `id`.
    fn definitions(&self, id: usize, path: &[String], hops: usize) -> Vec<(&Path, &str)> {
        let (Some(module), Some((name, rest)), 1..) =
            (self.modules.get(id), path.split_first(), hops)
        else {
            return Vec::new();
        };
        let children = module.children.iter().filter(|(child, _)| child == name);
        let inside: Vec<_> = match name.as_str() {
            "crate" => vec![module.root],
            "super" => vec![module.parent],
            "self" => vec![id],
            _ => children.map(|(_, child)| *child).collect(),
        };
        if !inside.is_empty() && !rest.is_empty() {
            return inside.into_iter().flat_map(|id| self.definitions(id, rest, hops)).collect();
        }
        if let Some(name) = module.defined.get(name) {
            return vec![(&module.file, name)];
        }
        let aliases = module.aliases.iter().filter(|(alias, _)| alias == name);
        let mut paths: Vec<_> = aliases.map(|(_, target)| [target, rest].concat()).collect();
        if paths.is_empty() {
            let others = module.globs.iter().filter(|glob| glob.first() != Some(name));
            paths.extend(others.map(|glob| [glob, path].concat()));
        }
        if paths.is_empty() && inside.is_empty() && module.has_macro_items {
            let word = module.mentioned.iter().flatten().find(|word| *word == name);
            return word.map(|name| (&*module.file, &**name)).into_iter().collect();
        }
        paths.iter().flat_map(|path| self.definitions(id, path, hops - 1)).collect()
    }
}

impl Module {
    fn add_use(&mut self, mut path: Segments, tree: &UseTree, is_reexport: bool) {
        let (name, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree, is_reexport);
            }
            UseTree::Group(group) => {
                let trees = group.items.iter();
                return trees.for_each(|tree| self.add_use(path.clone(), tree, is_reexport));
            }
            UseTree::Glob(_) => return self.globs.push(path),
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        path.extend((name != "self").then(|| name.to_string()));
        if !is_reexport {
            self.mentioned.insert(path.clone());
        }
        self.aliases.extend(alias.or(path.last().cloned()).map(|alias| (alias, path)));
    }

    /// A macro's input has no grammar, so any `a::b` in it, or any type's name, counts as a path.
    fn add_tokens(&mut self, tokens: TokenStream) {
        let mut paths = Vec::<Segments>::new();
        let mut colons = 0;
        for token in tokens {
            match (&token, paths.last_mut()) {
                (TokenTree::Ident(name), Some(path)) if colons == 2 => path.push(name.to_string()),
                (TokenTree::Ident(name), _) => paths.push(vec![name.to_string()]),
                (TokenTree::Group(group), _) => self.add_tokens(group.stream()),
                _ => {}
            }
            let is_colon = matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':');
            colons = if is_colon { colons + 1 } else { 0 };
        }
        paths.retain(|path| !matches!(&path[..], [word] if word.starts_with(char::is_lowercase)));
        self.mentioned.extend(paths);
    }
}

impl Visit<'_> for Module {
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if !item.attrs.iter().any(is_cfg_test) {
            self.add_use(Vec::new(), &item.tree, !matches!(item.vis, Visibility::Inherited));
        }
    }

    fn visit_attribute(&mut self, _: &Attribute) {}

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.add_tokens(call.tokens.clone());
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mentioned.insert(path.segments.iter().map(|step| step.ident.to_string()).collect());
        syn::visit::visit_path(self, path);
    }
}

fn name_of(item: &Item) -> Option<&syn::Ident> {
    match item {
        Item::Const(item) => Some(&item.ident),
        Item::Enum(item) => Some(&item.ident),
        Item::Fn(item) => Some(&item.sig.ident),
        Item::Macro(item) => item.ident.as_ref(),
        Item::Static(item) => Some(&item.ident),
        Item::Struct(item) => Some(&item.ident),
        Item::Trait(item) => Some(&item.ident),
        Item::Type(item) => Some(&item.ident),
        Item::Union(item) => Some(&item.ident),
        _ => None,
    }
}

fn is_cfg_test(attribute: &Attribute) -> bool {
    matches!(&attribute.meta, Meta::List(list)
        if list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}

/// Of a module with a file for each system, Unix's is checked.
fn path_attribute(attribute: &Attribute) -> Option<String> {
    let pair = match &attribute.meta {
        Meta::NameValue(pair) => pair.clone(),
        Meta::List(list) if list.path.is_ident("cfg_attr") => {
            syn::parse_str(list.tokens.to_string().strip_prefix("unix ,")?).ok()?
        }
        _ => return None,
    };
    let Expr::Lit(syn::ExprLit { lit: Lit::Str(path), .. }) = &pair.value else { return None };
    pair.path.is_ident("path").then(|| path.value())
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOT: &str = "mod a; mod b; mod c; pub use a::A; pub use b::*; pub use c::C as Renamed;";
    const PAIR: Exception = Exception { files: ["a.rs", "b.rs"], reason: "why" };

    fn check([a, b, c]: [&str; 3], exceptions: &[Exception]) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        for (file, text) in [("lib.rs", ROOT), ("a.rs", a), ("b.rs", b), ("c.rs", c)] {
            std::fs::write(folder.path().join(file), text).unwrap();
        }
        problems(folder.path(), &["lib.rs".into()], exceptions).unwrap()
    }

    #[test]
    fn a_circle_is_found_however_the_import_is_spelt() {
        let circle = "import circle:\n    a.rs takes `B` from b.rs\n    b.rs takes `A` from a.rs";
        for import in [
            "use crate::A;",
            "use super::a::{self, A as _};",
            "use crate::a as other; fn f(_: Vec<other::A>) {}",
            "use crate::*; fn f() { A::new(); }",
            "fn f() { vec![self::super::A::new()]; }",
            "mod inner { use super::super::A; }",
            "pub use crate::A; fn f(_: A) {}",
        ] {
            let b = format!("struct B; {import}");
            assert_eq!(check(["struct A(crate::B);", &b, ""], &[]), [circle], "{import}");
        }
        assert_eq!(check(["make! { A(crate::B) }", "struct B(crate::A);", ""], &[]), [circle]);
    }

    #[test]
    fn reexports_and_tests_import_nothing() {
        let b = "struct B; pub use crate::A; #[cfg(test)] mod tests { use crate::A; }";
        assert_eq!(check(["struct A(crate::B);", b, ""], &[]), [""; 0]);
    }

    #[test]
    fn an_exception_excuses_its_pair_alone_and_only_while_it_is_needed() {
        let a = "struct A(crate::B);";
        assert_eq!(check([a, "struct B(crate::A);", ""], &[PAIR]), [""; 0]);
        let longer = [a, "struct B(crate::A, crate::Renamed);", "struct C(crate::A);"];
        assert_eq!(check(longer, &[PAIR]).len(), 1);
        assert_eq!(
            check([a, "struct B;", ""], &[PAIR]),
            ["a.rs and b.rs no longer need their exception (why)"]
        );
    }
}
