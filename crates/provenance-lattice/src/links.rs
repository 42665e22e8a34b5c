//! Where an absolute path leads on the server's machine. The caller does the looking.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use percent_encoding::percent_decode;
use unicode_normalization::UnicodeNormalization;

use crate::constraint::{Fit, Miss, Set, Subject};
use crate::doubt;
use crate::kinds::{ArgumentKind, Mode};
use crate::limits::{Budget, Limits};
use crate::negation::{foldings, may_match, names_contents};
use crate::operator::{Atom, Atoms};
use crate::reading::windows::{self, Fault};
use crate::reading::{HOLE, Role, Slot, Style, Text, Unreadable, canonical, undisguised};

/// As many links as Linux follows in one path.
const MAX_LINKS: usize = 40;
/// Ways to spell one path, past which it is too costly to check.
const MAX_SPELLINGS: usize = 64;
/// The steps that a system call is worth.
const LOOKUP_STEPS: usize = 512;

/// Says what is at an absolute path, without following a link that the path ends in.
///
/// For a server on Windows the path is UTF-8, as in `C:/a` or `//server/share/a`. A junction is a link,
/// and so is an 8.3 alias, whose target is the long name. It is asked about no share but those that
/// the guard's own rules name, or a [trusted](crate::Call::trusting_first_hop) first hop.
pub type Resolver = fn(&[u8]) -> DirEntry;

/// What a [`Resolver`] found.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DirEntry {
    /// A symbolic link, with its target as it is stored.
    Link(Vec<u8>),
    /// Anything else.
    Plain,
    /// Nothing that can be reached.
    Missing,
    /// It cannot be told, so the call is refused.
    Unknown,
}

/// The file system as one call sees it: no path is looked up twice.
pub(crate) struct Links {
    resolver: Resolver,
    seen: RefCell<BTreeMap<Vec<u8>, DirEntry>>,
    /// Those that may be looked at. Windows offers the user's credentials to a share's host.
    shares: RefCell<BTreeSet<Vec<u8>>>,
}

impl Links {
    pub(crate) fn new(resolver: Resolver) -> Self {
        Self { resolver, seen: RefCell::default(), shares: RefCell::default() }
    }

    /// Lets the shares that these operands name be looked at.
    pub(crate) fn trust_shares_of(&self, atoms: &Atoms, style: Style, budget: &mut Budget) -> Fit {
        if !style.on_windows() {
            return Ok(());
        }
        for atom in atoms.iter().flat_map(|it| it.denied().iter().chain([it])) {
            for raw in atom.texts().map(Text::raw) {
                budget.spend(1 + raw.len() / 8)?;
                let path = if raw.contains(HOLE) { literal_folder(raw, style) } else { raw };
                if windows::for_lookup(&windows::without_scheme(path)).starts_with("//") {
                    let all = spellings(path, style, budget)?;
                    self.shares
                        .borrow_mut()
                        .extend(all.iter().filter_map(|it| windows::share_of(it)));
                }
            }
        }
        Ok(())
    }

    /// The links that the paths in these operands go through, as far as they can be followed.
    pub(crate) fn named_by(mut self, atoms: &Atoms, style: Style) -> BTreeSet<Vec<u8>> {
        let mut budget = Budget::of_steps(Limits::DEFAULT.admit_steps);
        let _as_far_as_it_goes = self.trust_shares_of(atoms, style, &mut budget);
        let mut follow = |operand: &str| drop(self.places(operand, style, &mut budget));
        for atom in atoms {
            if let Some(pattern) = atom.pattern() {
                let raw = pattern.raw();
                follow(if raw.contains(HOLE) { literal_folder(raw, style) } else { raw });
            } else if let Atom::Set(set) = &**atom {
                for member in &set.members {
                    if let Subject::String(text) = &member.subject {
                        follow(text.raw());
                    }
                }
            }
        }
        let seen = std::mem::take(self.seen.get_mut()).into_iter();
        seen.filter(|(_, entry)| matches!(entry, DirEntry::Link(_))).map(|(path, _)| path).collect()
    }

    /// Checks a value that satisfies `atom` as it is spelt.
    pub(crate) fn check(
        &self,
        atom: &Atom,
        value: &Text<'_>,
        mode: Mode,
        budget: &mut Budget,
    ) -> Fit {
        let is_verbatim =
            !mode.style.ignores_case() && (mode.kind.is_none() || value.is_plain(mode.style));
        match atom {
            _ if mode.kind == Some(ArgumentKind::Text) => return Ok(()),
            Atom::Not(denied) => return self.avoid(denied, value, mode, budget),
            Atom::Range(_) | Atom::From(_) => return Ok(()),
            Atom::Set(_) if is_verbatim => return Ok(()),
            Atom::Set(_) | Atom::Prefix(_) | Atom::Glob(_) => {}
        }
        for spelling in spellings(value.raw(), mode.style, budget)? {
            let (place, links) = self.resolve(&spelling, mode.style, budget)?;
            doubt::check_place(atom, value, &place, mode, budget)?;
            // With no link on the way, it leads where its readings say.
            if links > 0
                && !self.holds(atom, value, &canonical(&place, mode.style), mode, budget)?
            {
                return Err(Miss::LeadsOut);
            }
        }
        Ok(())
    }

    /// Checks that a path is not what a `not` names, where it ends or at any link on its way.
    fn avoid(
        &self,
        denied: &[Arc<Atom>],
        value: &Text<'_>,
        mode: Mode,
        budget: &mut Budget,
    ) -> Fit {
        let as_spelt = Mode { style: Style::EXACT, ..mode };
        let forms = if mode.style.on_windows() && windows::has_volume(value.raw()) {
            // Windows itself drops no drive, and its `\\?\` starts no query.
            let path = Text::new(windows::for_lookup(value.raw()).into(), Role::Value);
            let mut forms = undisguised(&path, as_spelt, budget)?;
            forms.retain(|it| windows::has_volume(it));
            forms
        } else {
            undisguised(value, as_spelt, budget)?
        };
        let mut all = BTreeSet::new();
        for form in forms.iter().map(String::as_str).chain([value.raw()]) {
            all.extend(spellings(form, mode.style, budget)?);
        }
        for spelling in all {
            let mut trail = Vec::new();
            let on_link = |parent: &[u8], rest: &[u8]| trail.push([parent, b"/", rest].concat());
            let (end, _) = walk(
                &spelling,
                mode.style,
                budget,
                |path, budget| self.look_up(path, budget),
                on_link,
            )?;
            if mode.style.on_windows() && windows::has_short_name(&String::from_utf8_lossy(&end)) {
                return Err(Miss::Unreadable(Unreadable::Windows(Fault::ShortName), Slot::TEXT));
            }
            for step in trail.into_iter().chain([end]) {
                let step = resolve_as_text(&step, mode.style, budget)?;
                for style in foldings(mode) {
                    let (place, mut is_denied) = (canonical(&step, style), true);
                    for atom in denied {
                        is_denied = is_denied && self.names(atom, value, &place, style, budget)?;
                    }
                    if is_denied {
                        return Err(Miss::LeadsIn);
                    }
                }
            }
        }
        Ok(())
    }

    /// Whether an operand names `place`, as it is spelt or with its own links resolved.
    fn names(
        &self,
        atom: &Atom,
        value: &Text<'_>,
        place: &str,
        style: Style,
        budget: &mut Budget,
    ) -> Result<bool, Miss> {
        let kind = Some(ArgumentKind::Path);
        if may_match(atom, place, Slot::first(kind), style, budget)? {
            return Ok(true);
        }
        for operand in atom.texts().filter(|it| is_local(it.raw(), style)) {
            let is_named = match atom {
                Atom::Set(_) => {
                    self.places(operand.raw(), style, budget)?.iter().any(|it| it == place)
                }
                _ => {
                    let mode = Mode { kind, style };
                    self.holds(atom, value, place, mode, budget)?
                        || (names_contents(atom, style)
                            && self.holds(atom, value, &format!("{place}/"), mode, budget)?)
                }
            };
            if is_named {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether `place` satisfies the atom once the operand's own links are resolved.
    fn holds(
        &self,
        atom: &Atom,
        value: &Text<'_>,
        place: &str,
        mode: Mode,
        budget: &mut Budget,
    ) -> Result<bool, Miss> {
        let pattern = match atom {
            Atom::Set(set) => return self.is_member(set, value, place, mode, budget),
            Atom::Prefix(text) => text,
            Atom::Glob(glob) => &glob.text,
            Atom::Range(_) | Atom::Not(_) | Atom::From(_) => return Ok(false),
        };
        let Ok(form) = pattern.read(Slot::TEXT, mode.style) else { return Ok(false) };
        let whole = Some(pattern.raw())
            .filter(|it| !it.contains(HOLE) && !it.ends_with(mode.style.separators()));
        for head in whole.into_iter().chain([literal_folder(pattern.raw(), mode.style)]) {
            // An operand that names no folder stands above every drive and share.
            let is_rootless = mode.style.on_windows() && windows::without_scheme(head).is_empty();
            for root in self.places(head, mode.style, budget)? {
                let Some(rest) = place.strip_prefix(&root) else { continue };
                let joint = match rest.chars().next() {
                    None | Some('/') => "",
                    _ if !is_rootless => continue,
                    _ if head.is_empty() => "",
                    _ => "/",
                };
                // The same place, as the operand would spell it.
                let respelt = canonical(head.as_bytes(), mode.style) + joint + rest;
                let matches = match atom {
                    Atom::Glob(glob) => {
                        glob.matches(form, &respelt, mode.style, budget)?
                            || glob
                                .admits_own_directory(form, Slot::first(Some(ArgumentKind::Path)))
                                && glob.matches(form, &(respelt + "/"), mode.style, budget)?
                    }
                    _ => (respelt + "/").starts_with(form),
                };
                if matches {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn is_member(
        &self,
        set: &Set,
        value: &Text<'_>,
        place: &str,
        Mode { kind, style }: Mode,
        budget: &mut Budget,
    ) -> Result<bool, Miss> {
        budget.spend(set.members.len())?;
        for member in &set.members {
            if let Subject::String(text) = &member.subject
                && text.read(Slot::first(kind), style) == value.read(Slot::first(kind), style)
                && self.places(text.raw(), style, budget)?.iter().any(|other| other == place)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Where each spelling of an operand leads. What is no path stands for the root.
    fn places(
        &self,
        operand: &str,
        style: Style,
        budget: &mut Budget,
    ) -> Result<Vec<String>, Miss> {
        let mut places = Vec::new();
        for spelling in spellings(operand, style, budget)? {
            places.push(canonical(&self.resolve(&spelling, style, budget)?.0, style));
        }
        Ok(if places.is_empty() { vec![String::new()] } else { places })
    }

    fn resolve(
        &self,
        path: &[u8],
        style: Style,
        budget: &mut Budget,
    ) -> Result<(Vec<u8>, usize), Miss> {
        walk(path, style, budget, |path, budget| self.look_up(path, budget), |_, _| ())
    }

    fn look_up(&self, path: &[u8], budget: &mut Budget) -> Result<DirEntry, Miss> {
        budget.spend(8 + path.len() / 8)?;
        if path.starts_with(b"//")
            && windows::share_of(path).is_some_and(|it| !self.shares.borrow().contains(&it))
        {
            return Err(Miss::Unreadable(Unreadable::Windows(Fault::UnnamedShare), Slot::TEXT));
        }
        if let Some(known) = self.seen.borrow().get(path) {
            return Ok(known.clone());
        }
        budget.spend(LOOKUP_STEPS + 4 * path.len())?;
        let found = (self.resolver)(path);
        self.seen.borrow_mut().insert(path.to_vec(), found.clone());
        Ok(found)
    }
}

/// The last folder that a pattern names before any wildcard.
fn literal_folder(pattern: &str, style: Style) -> &str {
    let literal = pattern.split(HOLE).next().unwrap_or_default();
    literal.rsplit_once(style.separators()).map_or("", |(folder, _)| folder)
}

fn resolve_as_text(path: &[u8], style: Style, budget: &mut Budget) -> Result<Vec<u8>, Miss> {
    Ok(walk(path, style, budget, |_, _| Ok(DirEntry::Missing), |_, _| ())?.0)
}

/// Follows a path as the kernel would, and as text past what exists. Gives where it ends, which is
/// empty for the root, and how many links it went through. `on_link` is shown the path at each link, in two parts.
fn walk(
    path: &[u8],
    style: Style,
    budget: &mut Budget,
    mut look_up: impl FnMut(&[u8], &mut Budget) -> Result<DirEntry, Miss>,
    mut on_link: impl FnMut(&[u8], &[u8]),
) -> Result<(Vec<u8>, usize), Miss> {
    let (mut rest, mut place) = (Cow::Borrowed(path), Vec::with_capacity(path.len()));
    // `missing` counts the segments at the end of `place` that do not exist.
    let (mut links, mut missing) = (0, 0_usize);
    // How much of `place` is a drive or a share, which no `..` leaves.
    let mut volume = 0;
    'restart: loop {
        budget.spend(rest.len())?;
        let mut used = if style.on_windows() { windows::volume_len(&rest) } else { 0 };
        let (named, names) = rest.split_at(used);
        if used > 0 {
            (place, volume) = (named.to_vec(), used);
        }
        for segment in names.split(|byte| *byte == b'/') {
            used += segment.len() + 1;
            if segment == b".." {
                place.truncate(
                    place.iter().rposition(|byte| *byte == b'/').unwrap_or(0).max(volume),
                );
                missing = missing.saturating_sub(1);
            }
            if matches!(segment, b"" | b"." | b"..") {
                continue;
            }
            let parent = place.len();
            place.push(b'/');
            place.extend_from_slice(segment);
            match if missing > 0 { DirEntry::Missing } else { look_up(&place, budget)? } {
                DirEntry::Plain => {}
                DirEntry::Missing => missing += 1,
                DirEntry::Link(target) if links < MAX_LINKS => {
                    links += 1;
                    on_link(&place, rest.get(used..).unwrap_or_default());
                    let target = if style.on_windows() { for_lookup(&target) } else { target };
                    place.truncate(if target.starts_with(b"/") { volume } else { parent });
                    rest =
                        [&target, &b"/"[..], rest.get(used..).unwrap_or_default()].concat().into();
                    continue 'restart;
                }
                DirEntry::Link(_) | DirEntry::Unknown => return Err(Miss::Unresolved),
            }
        }
        return Ok((place, links));
    }
}

/// Whether a string is an absolute path, or a `file:` URL.
#[inline]
pub(crate) fn is_local(text: &str, style: Style) -> bool {
    text.starts_with('/')
        || (style.on_windows() && (text.starts_with('\\') || windows::has_volume(text)))
        || text.get(..5).is_some_and(|it| it.eq_ignore_ascii_case("file:"))
}

fn for_lookup(path: &[u8]) -> Vec<u8> {
    windows::for_lookup(&String::from_utf8_lossy(path)).into_bytes()
}

/// Windows resolves a path's dots before it follows any link, so fewer ways are open to a server.
fn windows_spellings<'t>(
    text: &str,
    style: Style,
    budget: &mut Budget,
) -> Result<Vec<Cow<'t, [u8]>>, Miss> {
    let path = &*windows::without_scheme(text);
    let cut = path.split(['?', '#']).next().filter(|_| path.len() < text.len());
    let mut all = Vec::from_iter(cut.into_iter().chain([path]).map(str::to_owned));
    let mut done = 0;
    while let Some(path) = all.get(done) {
        budget.spend(path.len().saturating_mul(16))?;
        let decoded = percent_decode(path.as_bytes()).decode_utf8_lossy().into_owned();
        for spelling in [decoded, path.nfc().collect(), path.nfd().collect()] {
            if !all.contains(&spelling) {
                all.push(spelling);
            }
        }
        if all.len() > MAX_SPELLINGS {
            return Err(Miss::Spent);
        }
        done += 1;
    }
    (all.iter().filter(|path| is_local(path, style) && !path.contains(HOLE)))
        .map(|path| resolve_as_text(&for_lookup(path.as_bytes()), style, budget).map(Cow::Owned))
        .collect()
}

/// Each path that a server might open for this string. It may decode it, split it at backslashes,
/// resolve its dots as text and normalise its Unicode, in any order, or do none of that.
fn spellings<'t>(
    text: &'t str,
    style: Style,
    budget: &mut Budget,
) -> Result<Vec<Cow<'t, [u8]>>, Miss> {
    let mut all: Vec<Cow<'t, [u8]>> = Vec::new();
    if style.on_windows() {
        return windows_spellings(text, style, budget);
    }
    if text.starts_with('/') {
        all.push(text.as_bytes().into());
    } else if let Some(rest) = text.get(5..).filter(|_| is_local(text, style)) {
        let path = rest.strip_prefix("//").map_or(rest, |it| it.trim_start_matches(|c| c != '/'));
        all.extend(path.split(['?', '#']).take(1).chain([path]).map(|it| it.as_bytes().into()));
        all.dedup();
    }
    if text.is_ascii() && !text.contains(['%', '\\']) && !text.contains("..") {
        return Ok(all);
    }
    let mut done = 0;
    while let Some(path) = all.get(done) {
        budget.spend(path.len().saturating_mul(16))?;
        let normal = std::str::from_utf8(path).map(|it| [it.nfc().collect(), it.nfd().collect()]);
        let normal = normal.into_iter().flatten().map(String::into_bytes);
        let next = [
            percent_decode(path).collect(),
            path.iter().map(|byte| if *byte == b'\\' { b'/' } else { *byte }).collect(),
            resolve_as_text(path, style, budget)?,
        ];
        for spelling in next.into_iter().chain(normal) {
            // No file's name holds a NUL.
            if !spelling.contains(&0) && all.iter().all(|known| **known != *spelling) {
                all.push(spelling.into());
            }
        }
        if all.len() > MAX_SPELLINGS {
            return Err(Miss::Spent);
        }
        done += 1;
    }
    Ok(all)
}
