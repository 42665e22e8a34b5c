//! Constraints, and whether one value satisfies them.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;
use toolbound_jcs::JsonKind;

use crate::glob::Glob;
use crate::json::{Json, separate, write_string};
use crate::kinds::{ArgumentKind, Mode};
use crate::limits::{Budget, Spent};
use crate::reading::{Role, Slot, Text, Unreadable};

/// A conjunction: nested `and`s are flattened, and it is never empty.
pub(crate) type Atoms = SmallVec<[Arc<Atom>; 1]>;

/// A constraint other than `and`. `eq` is a set of one.
#[derive(Debug)]
pub(crate) enum Atom {
    Set(Set),
    Prefix(Text<'static>),
    Glob(Glob),
}

/// A value made ready for comparing.
#[derive(Debug)]
pub(crate) enum Subject<'a> {
    String(Text<'a>),
    /// Any other type, by its [`Json::identity`].
    Other(Box<str>),
    /// Equal to nothing.
    Invalid,
}

impl<'a> Subject<'a> {
    /// Anything but a string is invalid past `most` bytes.
    #[inline]
    pub(crate) fn of(json: Json<'a>, most: usize) -> Self {
        match json.kind() {
            JsonKind::String => {
                json.as_str().map(|text| Self::String(Text::new(text, Role::Value)))
            }
            _ => json.identity_within(most).map(|identity| Self::Other(identity.into())),
        }
        .unwrap_or(Self::Invalid)
    }

    /// What a set is indexed by: equal values have equal keys.
    fn key(&self, mode: Mode) -> Option<&str> {
        match self {
            Self::String(text) => text.read(Slot::first(mode.kind), mode.fold).ok(),
            Self::Other(identity) => Some(identity),
            Self::Invalid => None,
        }
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::String(text) => text.raw().len(),
            Self::Other(identity) => identity.len(),
            Self::Invalid => 0,
        }
    }
}

/// An operand of `eq`, or one element of an `in`.
#[derive(Debug)]
pub(crate) struct Member {
    pub(crate) subject: Subject<'static>,
    /// As written, for anything but a string.
    json: Option<Box<str>>,
}

impl Member {
    pub(crate) fn new(json: Json<'_>) -> Option<Self> {
        Some(if json.kind() == JsonKind::String {
            Self::string(json.as_str()?.into_owned())
        } else {
            Self {
                subject: Subject::Other(json.identity()?.into()),
                json: Some(json.compact().into()),
            }
        })
    }

    pub(crate) fn string(text: String) -> Self {
        Self { subject: Subject::String(Text::new(Cow::Owned(text), Role::Value)), json: None }
    }

    pub(crate) fn duplicate(&self) -> Self {
        let subject = match &self.subject {
            Subject::String(text) => return Self::string(text.raw().to_owned()),
            Subject::Other(identity) => Subject::Other(identity.clone()),
            Subject::Invalid => Subject::Invalid,
        };
        Self { subject, json: self.json.clone() }
    }

    pub(crate) fn write(&self, out: &mut String) {
        match &self.subject {
            Subject::String(text) => write_string(out, text.raw()),
            _ => out.push_str(self.json.as_deref().unwrap_or_default()),
        }
    }
}

/// Why a value does not satisfy a constraint.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Miss {
    Missing,
    Ambiguous,
    Present,
    NotString,
    NotArray,
    /// Outside the named operator, under this reading if the value is a string.
    Outside(&'static str, Option<Slot>),
    Unreadable(Unreadable, Slot),
    Spent,
}

impl From<Spent> for Miss {
    fn from(_: Spent) -> Self {
        Self::Spent
    }
}

/// Tells a plain no from a spent budget, which must never pass for one.
pub(crate) fn holds(outcome: Result<(), Miss>) -> Result<bool, Spent> {
    match outcome {
        Err(Miss::Spent) => Err(Spent),
        _ => Ok(outcome.is_ok()),
    }
}

#[derive(Debug)]
pub(crate) struct Set {
    pub(crate) members: Box<[Member]>,
    /// Written as `eq`.
    single: bool,
    /// For a large set: under each of [`Mode::ALL`], its members' positions in order of key.
    order: OnceLock<Box<[Order; 8]>>,
}

type Order = OnceLock<Box<[usize]>>;

impl Set {
    const SCANNED: usize = 8;

    pub(crate) fn new(members: Vec<Member>, single: bool) -> Self {
        Self { members: members.into(), single, order: OnceLock::new() }
    }

    fn operator(&self) -> &'static str {
        if self.single { "eq" } else { "in" }
    }

    /// One member must equal the value under every reading, so `in` is exactly a union of `eq`s.
    #[inline]
    fn check(&self, value: &Subject<'_>, mode: Mode, budget: &mut Budget) -> Result<(), Miss> {
        let first = match value {
            Subject::String(text) => {
                let slot = Slot::first(mode.kind);
                text.reserve(slot, mode.fold, budget)?;
                text.read(slot, mode.fold).map_err(|why| Miss::Unreadable(why, slot))?;
                Some(slot)
            }
            _ => None,
        };
        let mut miss = Miss::Outside(self.operator(), first);
        let Some(key) = value.key(mode) else { return Err(miss) };
        let mut accepts = |member: &Member| {
            budget.spend(1)?;
            if member.subject.key(mode) != Some(key) {
                return Ok(false);
            }
            match (value, &member.subject) {
                (Subject::Other(_), Subject::Other(_)) => Ok(true),
                (Subject::String(value), Subject::String(member)) => {
                    budget.spend(4 + key.len() / 8)?;
                    let outcome = self.equal(value, member, mode);
                    miss = outcome.err().unwrap_or(miss);
                    Ok(outcome.is_ok())
                }
                _ => Ok::<_, Spent>(false),
            }
        };
        if self.members.len() <= Self::SCANNED {
            for member in &self.members {
                if accepts(member)? {
                    return Ok(());
                }
            }
        } else {
            for member in self.with_key(key, mode) {
                if accepts(member)? {
                    return Ok(());
                }
            }
            budget.spend(16)?;
        }
        Err(miss)
    }

    /// Compares two strings that agree under the first reading.
    #[inline]
    fn equal(&self, value: &Text<'_>, member: &Text<'_>, mode: Mode) -> Result<(), Miss> {
        if value.is_plain(mode.fold) && member.is_plain(mode.fold) {
            return Ok(());
        }
        for slot in Slot::for_equality(mode.kind).skip(1) {
            let read = value.read(slot, mode.fold).map_err(|why| Miss::Unreadable(why, slot))?;
            if member.read(slot, mode.fold) != Ok(read) {
                return Err(Miss::Outside(self.operator(), Some(slot)));
            }
        }
        Ok(())
    }

    fn with_key<'s>(&'s self, key: &'s str, mode: Mode) -> impl Iterator<Item = &'s Member> {
        let key_at =
            move |at: &usize| self.members.get(*at).and_then(|member| member.subject.key(mode));
        let cells = self.order.get_or_init(Box::default).iter();
        let cell = cells.zip(Mode::ALL).find_map(|(cell, of)| (of == mode).then_some(cell));
        let order: &[usize] = cell.map_or(&[], |cell| {
            cell.get_or_init(|| {
                let mut order: Box<[usize]> = (0..self.members.len()).collect();
                order.sort_by_key(key_at);
                order
            })
        });
        let start = order.partition_point(|at| key_at(at) < Some(key));
        (order.iter().skip(start))
            .take_while(move |at| key_at(at) == Some(key))
            .filter_map(|at| self.members.get(*at))
    }
}

impl Atom {
    #[inline]
    pub(crate) fn check(
        &self,
        value: &Subject<'_>,
        mode: Mode,
        budget: &mut Budget,
    ) -> Result<(), Miss> {
        let (operand, value) = match (self, value) {
            (Self::Set(set), _) => return set.check(value, mode, budget),
            (Self::Prefix(operand), Subject::String(value)) => (operand, value),
            (Self::Glob(glob), Subject::String(value)) => (&glob.text, value),
            _ => return Err(Miss::NotString),
        };
        let Mode { kind, fold } = mode;
        let cost = 2 + operand.raw().len() / 32;
        let mut compare = |form: &str, read: &str, slot: Slot, budget: &mut Budget| {
            budget.spend(cost)?;
            let (operator, matched) = match self {
                Self::Glob(glob) => ("glob", glob.matches(form, read, fold, budget)?),
                _ => ("prefix", has_prefix(read, form, slot)),
            };
            if matched { Ok(()) } else { Err(Miss::Outside(operator, Some(slot))) }
        };
        if value.is_plain(fold) && operand.is_plain(fold) && kind != Some(ArgumentKind::Uri) {
            return compare(operand.raw(), value.raw(), Slot::first(kind), budget);
        }
        self.check_readings(operand, value, mode, budget, &mut compare)
    }

    fn check_readings(
        &self,
        operand: &Text<'_>,
        value: &Text<'_>,
        Mode { kind, fold }: Mode,
        budget: &mut Budget,
        compare: &mut impl FnMut(&str, &str, Slot, &mut Budget) -> Result<(), Miss>,
    ) -> Result<(), Miss> {
        let mut passed: SmallVec<[(&str, &str); 4]> = SmallVec::new();
        let same = |a: &str, b: &str| std::ptr::eq(a, b) || (a.len() <= 4096 && a == b);
        for slot in Slot::for_patterns(kind) {
            budget.spend(1)?;
            value.reserve(slot, fold, budget)?;
            let read = match value.read(slot, fold) {
                Err(Unreadable::NotUrl) if kind.is_none() => break,
                read => read.map_err(|why| Miss::Unreadable(why, slot))?,
            };
            let form = (operand.read(slot, fold))
                .map_err(|_| Miss::Outside(self.operator(), Some(slot)))?;
            if !passed.iter().any(|&(a, b)| same(a, form) && same(b, read)) {
                compare(form, read, slot, budget)?;
                passed.push((form, read));
            }
        }
        Ok(())
    }

    fn operator(&self) -> &'static str {
        match self {
            Self::Set(set) => set.operator(),
            Self::Prefix(_) => "prefix",
            Self::Glob(_) => "glob",
        }
    }

    /// The operand of a `prefix` or a `glob`.
    pub(crate) fn pattern(&self) -> Option<&Text<'static>> {
        match self {
            Self::Set(_) => None,
            Self::Prefix(text) => Some(text),
            Self::Glob(glob) => Some(&glob.text),
        }
    }

    fn write(&self, out: &mut String) {
        out.extend(["{\"", self.operator(), "\":"]);
        match self {
            Self::Set(set) if set.single => set.members.iter().for_each(|member| member.write(out)),
            Self::Set(set) => {
                out.push('[');
                for member in &set.members {
                    separate(out);
                    member.write(out);
                }
                out.push(']');
            }
            Self::Prefix(text) => write_string(out, text.raw()),
            Self::Glob(glob) => write_string(out, &glob.source),
        }
        out.push('}');
    }
}

/// The directory that a prefix admits besides what is below it.
#[inline]
pub(crate) fn own_directory(prefix: &str, slot: Slot) -> Option<&str> {
    prefix.strip_suffix('/').filter(|stem| slot != Slot::TEXT && !stem.is_empty())
}

#[inline]
fn has_prefix(value: &str, prefix: &str, slot: Slot) -> bool {
    value.starts_with(prefix) || own_directory(prefix, slot) == Some(value)
}

#[inline]
pub(crate) fn check_all(
    atoms: &[Arc<Atom>],
    value: &Subject<'_>,
    mode: Mode,
    budget: &mut Budget,
) -> Result<(), Miss> {
    atoms.iter().try_for_each(|atom| atom.check(value, mode, budget))
}

pub(crate) fn write_all(atoms: &[Arc<Atom>], out: &mut String) {
    if let [only] = atoms {
        return only.write(out);
    }
    out.push_str("{\"and\":[");
    for atom in atoms {
        separate(out);
        atom.write(out);
    }
    out.push_str("]}");
}
