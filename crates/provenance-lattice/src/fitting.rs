//! Whether a value satisfies an operator, under every reading that its kind has.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::constraint::{Fit, Miss, Subject};
use crate::doubt;
use crate::kinds::{ArgumentKind, Mode};
use crate::limits::Budget;
use crate::negation;
use crate::operator::Atom;
use crate::range::Number;
use crate::reading::{Slot, Text, Unreadable};
use crate::reparse;
use crate::schema::Types;
use crate::source::Source;

impl Atom {
    /// For proofs: a yes holds under any schema, and with no resolver.
    pub(crate) fn check(&self, value: &Subject<'_>, mode: Mode, budget: &mut Budget) -> Fit {
        self.check_as_it_stands(value, mode, budget)?;
        if let Subject::String(text) = value {
            self.check_names(text, false, mode, budget)?;
        }
        reparse::check([self], value, mode, || Types::ALL, budget)
    }

    /// Refuses what Windows may take for another file's name. An alias may pass if it `is_resolved`.
    pub(crate) fn check_names(
        &self,
        value: &Text<'_>,
        is_resolved: bool,
        mode: Mode,
        budget: &mut Budget,
    ) -> Fit {
        match self {
            Self::Not(_) if !is_resolved => negation::check_short_names(value.raw(), mode, budget),
            _ => doubt::check(self, value, is_resolved, mode, budget),
        }
    }

    #[inline]
    fn check_as_it_stands(&self, value: &Subject<'_>, mode: Mode, budget: &mut Budget) -> Fit {
        let (operand, value) = match (self, value) {
            (Self::Set(set), _) => return set.check(value, mode, budget),
            (Self::Prefix(operand), Subject::String(value)) => (operand, value),
            (Self::Glob(glob), Subject::String(value)) => (&glob.text, value),
            (Self::Prefix(_) | Self::Glob(_), _) => return Err(Miss::NotString),
            (Self::Range(range), _) => {
                budget.spend(8 + value.len() / 8)?;
                let is_inside = range.contains(Number::of(value).ok_or(Miss::NotNumber)?);
                return if is_inside { Ok(()) } else { Err(Miss::Outside("range", None)) };
            }
            (Self::Not(denied), _) => return negation::check(denied, value, mode, budget),
            (Self::From(_), _) => {
                budget.spend(1)?;
                let fits = value.kind().is_some_and(|kind| self.takes(kind))
                    && value.len() <= Source::MAX_VALUE_BYTES;
                return if fits { Ok(()) } else { Err(Miss::NotScalar) };
            }
        };
        let mode @ Mode { kind, style } = mode.for_value(value.raw());
        let cost = 2 + operand.raw().len() / 32;
        let mut compare = |form: &str, read: &str, slot: Slot, budget: &mut Budget| {
            budget.spend(cost)?;
            let matched = self.matches(form, read, slot, style, budget)?;
            if matched { Ok(()) } else { Err(Miss::Outside(self.operator(), Some(slot))) }
        };
        if value.is_plain(style) && operand.is_plain(style) && kind != Some(ArgumentKind::Uri) {
            return compare(operand.raw(), value.raw(), Slot::first(kind), budget);
        }
        self.check_readings(operand, value, mode, budget, &mut compare)
    }

    fn check_readings(
        &self,
        operand: &Text<'_>,
        value: &Text<'_>,
        Mode { kind, style }: Mode,
        budget: &mut Budget,
        compare: &mut impl FnMut(&str, &str, Slot, &mut Budget) -> Fit,
    ) -> Fit {
        let mut passed: SmallVec<[(&str, &str); 4]> = SmallVec::new();
        let same = |a: &str, b: &str| std::ptr::eq(a, b) || (a.len() <= 4096 && a == b);
        for slot in Slot::for_patterns(kind) {
            budget.spend(1)?;
            value.reserve(slot, style, budget)?;
            let read = match value.read(slot, style) {
                Err(Unreadable::NotUrl) if kind.is_none() => break,
                read => read.map_err(|why| Miss::Unreadable(why, slot))?,
            };
            let form = (operand.read(slot, style))
                .map_err(|_| Miss::Outside(self.operator(), Some(slot)))?;
            if !passed.iter().any(|&(a, b)| same(a, form) && same(b, read)) {
                compare(form, read, slot, budget)?;
                passed.push((form, read));
            }
        }
        Ok(())
    }
}

/// Leaves out [`reparse::check`] and [`Atom::check_names`], which depend on the schema and the resolver.
#[inline]
pub(crate) fn check_all(
    atoms: &[Arc<Atom>],
    value: &Subject<'_>,
    mode: Mode,
    budget: &mut Budget,
) -> Fit {
    atoms.iter().try_for_each(|atom| atom.check_as_it_stands(value, mode, budget))
}
