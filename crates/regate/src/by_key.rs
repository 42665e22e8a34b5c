use std::collections::BTreeMap;

use toolbound_declarations::Kind;

/// A sorted map from a declaration's kind and key, searched without allocating.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ByKey<T>(BTreeMap<Kind, BTreeMap<Box<str>, T>>);

impl<T> Default for ByKey<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> ByKey<T> {
    pub(crate) const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub(crate) fn get(&self, kind: Kind, key: &str) -> Option<&T> {
        self.0.get(&kind)?.get(key)
    }

    pub(crate) fn insert(&mut self, kind: Kind, key: &str, value: T) {
        self.0.entry(kind).or_default().insert(key.into(), value);
    }

    pub(crate) fn remove(&mut self, kind: Kind, key: &str) -> Option<T> {
        let of_kind = self.0.get_mut(&kind)?;
        let removed = of_kind.remove(key);
        // An empty inner map would make equal contents compare unequal.
        if of_kind.is_empty() {
            self.0.remove(&kind);
        }
        removed
    }

    pub(crate) fn len(&self) -> usize {
        self.0.values().map(BTreeMap::len).sum()
    }

    pub(crate) fn of(&self, kind: Kind) -> impl Iterator<Item = &T> {
        self.0.get(&kind).into_iter().flat_map(BTreeMap::values)
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &T> {
        self.0.values().flat_map(BTreeMap::values)
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.values_mut().flat_map(BTreeMap::values_mut)
    }
}
