//! Values as constraints compare them, and sets of them.

use std::borrow::Cow;
use std::sync::OnceLock;

use toolbound_jcs::{JsonKind, compact, push_quoted};

use crate::json::Json;
use crate::kinds::{ArgumentKind, Mode};
use crate::limits::{Budget, Spent};
use crate::reading::{Role, Slot, Style, Text, Unreadable};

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
            Self::String(text) => {
                text.read(Slot::first(mode.kind), mode.for_value(text.raw()).style).ok()
            }
            Self::Other(identity) => Some(identity),
            Self::Invalid => None,
        }
    }

    /// Whether the two have the same readings, whatever the mode.
    #[inline]
    fn is_spelt_like(&self, other: &Subject<'_>) -> bool {
        match (self, other) {
            (Self::String(a), Subject::String(b)) => a.raw() == b.raw(),
            (Self::Other(a), Subject::Other(b)) => a == b,
            _ => false,
        }
    }

    /// `None` if it is invalid.
    pub(crate) fn kind(&self) -> Option<JsonKind> {
        match self {
            Self::String(_) => Some(JsonKind::String),
            Self::Other(identity) => Some(match identity.as_bytes() {
                [b'[', ..] => JsonKind::Array,
                [b'{', ..] => JsonKind::Object,
                b"null" => JsonKind::Null,
                b"true" | b"false" => JsonKind::Bool,
                _ => JsonKind::Number,
            }),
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
                json: Some(compact(&json.text()).into()),
            }
        })
    }

    pub(crate) fn string(text: String) -> Self {
        Self { subject: Subject::String(Text::new(Cow::Owned(text), Role::Value)), json: None }
    }

    pub(crate) fn kind(&self) -> JsonKind {
        self.subject.kind().unwrap_or(JsonKind::Null)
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
            Subject::String(text) => push_quoted(out, text.raw()),
            _ => out.push_str(self.json.as_deref().unwrap_or_default()),
        }
    }
}

/// The answer of every check of a value against a constraint.
pub(crate) type Fit = Result<(), Miss>;

/// Why a value does not satisfy a constraint.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Miss {
    Missing,
    Ambiguous,
    Present,
    NotString,
    NotArray,
    NotNumber,
    /// Not what a `from` can have seen.
    NotScalar,
    /// Not of the type that a `not` speaks of.
    OtherType,
    /// A string that a server may parse as an array, an object or null.
    Reparsed,
    /// Relative, where a `not` names something absolute.
    Unanchored,
    /// What a `not` names, once symbolic links are resolved.
    LeadsIn,
    /// The rule does not name the argument, and nothing frees it.
    Unnamed,
    /// Outside the operand, once symbolic links are resolved.
    LeadsOut,
    /// Its symbolic links cannot be resolved.
    Unresolved,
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
pub(crate) fn holds(outcome: Fit) -> Result<bool, Spent> {
    match outcome {
        Err(Miss::Spent) => Err(Spent),
        _ => Ok(outcome.is_ok()),
    }
}

#[derive(Debug)]
pub(crate) struct Set {
    pub(crate) members: Box<[Member]>,
    /// Written as `eq`.
    pub(crate) single: bool,
    /// Each of its strings [is plain ASCII](Text::is_plain_ascii).
    pub(crate) is_plain_ascii: bool,
    /// For a large set: under each of [`Mode::ALL`], its members' positions in order of key.
    order: OnceLock<Box<[Order; Mode::ALL.len()]>>,
}

type Order = OnceLock<Box<[usize]>>;

impl Set {
    const SCANNED: usize = 8;

    pub(crate) fn new(members: Vec<Member>, single: bool) -> Self {
        let is_odd =
            |it: &Member| matches!(&it.subject, Subject::String(it) if !it.is_plain_ascii());
        let is_plain_ascii = !members.iter().any(is_odd);
        Self { members: members.into(), single, is_plain_ascii, order: OnceLock::new() }
    }

    pub(crate) fn operator(&self) -> &'static str {
        if self.single { "eq" } else { "in" }
    }

    /// One member must equal the value under every reading, so `in` is exactly a union of `eq`s.
    #[inline]
    pub(crate) fn check(&self, value: &Subject<'_>, mode: Mode, budget: &mut Budget) -> Fit {
        // The usual case: a string with one reading, and a short list.
        if let Subject::String(text) = value
            && self.members.len() <= Self::SCANNED
            && mode.kind != Some(ArgumentKind::Uri)
            && text.is_plain(mode.style)
        {
            if let Some(at) = self.members.iter().position(|it| it.subject.is_spelt_like(value)) {
                return Ok(budget.spend(at + 5 + text.raw().len() / 8)?);
            }
            if self.is_plain_ascii && mode.style == Style::EXACT {
                budget.spend(self.members.len())?;
                return Err(Miss::Outside(self.operator(), Some(Slot::first(mode.kind))));
            }
        }
        self.check_readings(value, mode, budget)
    }

    fn check_readings(&self, value: &Subject<'_>, mode: Mode, budget: &mut Budget) -> Fit {
        let first = match value {
            Subject::String(text) => {
                let slot = Slot::first(mode.kind);
                let style = mode.for_value(text.raw()).style;
                text.reserve(slot, style, budget)?;
                text.read(slot, style).map_err(|why| Miss::Unreadable(why, slot))?;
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

    /// Whether it lists this very member, and so holds of whatever equals that.
    pub(crate) fn lists(&self, member: &Member, budget: &mut Budget) -> Result<bool, Spent> {
        let mode = Mode::UNDECLARED;
        let Some(key) = member.subject.key(mode) else { return Ok(false) };
        let is_small = self.members.len() <= Self::SCANNED;
        let (all, indexed) = match is_small {
            true => (&*self.members, None),
            false => (&[][..], Some(self.with_key(key, mode))),
        };
        budget.spend(if is_small { 1 } else { 16 + key.len() / 8 })?;
        for other in all.iter().chain(indexed.into_iter().flatten()) {
            budget.spend(1 + other.subject.len().min(member.subject.len()) / 8)?;
            if other.subject.is_spelt_like(&member.subject) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Compares two strings that agree under the first reading.
    #[inline]
    fn equal(&self, value: &Text<'_>, member: &Text<'_>, mode: Mode) -> Fit {
        if value.is_plain(mode.style) && member.is_plain(mode.style) {
            return Ok(());
        }
        // What equals a member must be read as that member is.
        let (mode, of_member) = (mode.for_value(value.raw()), mode.for_value(member.raw()));
        if mode != of_member {
            return Err(Miss::Outside(self.operator(), Some(Slot::first(mode.kind))));
        }
        for slot in Slot::for_equality(mode.kind).skip(1) {
            let read = value.read(slot, mode.style).map_err(|why| Miss::Unreadable(why, slot))?;
            if member.read(slot, mode.style) != Ok(read) {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_cut_gives_what_the_readings_give() {
        let texts =
            ["", "a", "A", "a/b", "a//b", "a/b/", "%61", "nul", "c:/a", "é", "e\u{301}", "x:/a"];
        let set =
            |a: &str, b: &str| Set::new([a, b].map(|it| Member::string(it.into())).into(), false);
        for set in texts.iter().flat_map(|a| texts.map(|b| set(a, b))) {
            for (value, mode) in texts.iter().flat_map(|it| Mode::ALL.map(|mode| (it, mode))) {
                let (value, mut budget) = (Member::string((*value).into()), Budget::of_steps(1000));
                let slowly = set.check_readings(&value.subject, mode, &mut budget);
                assert_eq!(
                    set.check(&value.subject, mode, &mut budget),
                    slowly,
                    "{value:?} {set:?}"
                );
            }
        }
    }
}
