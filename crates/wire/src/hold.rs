//! Messages that a proxy holds back.

use std::collections::VecDeque;

/// Something that a [`HoldQueue`] can hold.
pub trait Weighed {
    /// The bytes that it is charged, asked once as it enters.
    fn bytes(&self) -> usize;
}

/// What waits, oldest first. It counts its own bytes, so that no caller can lose count.
#[derive(Debug)]
pub struct HoldQueue<T> {
    items: VecDeque<(T, usize)>,
    bytes: usize,
}

impl<T> Default for HoldQueue<T> {
    fn default() -> Self {
        Self { items: VecDeque::new(), bytes: 0 }
    }
}

impl<T: Weighed> HoldQueue<T> {
    /// The bytes of all that it holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// How many it holds.
    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// Whether it holds nothing.
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// Holds one more, behind the rest.
    pub fn push_back(&mut self, item: T) {
        let charged = self.charge(item);
        self.items.push_back(charged);
    }

    /// Holds one more, before the rest.
    pub fn push_front(&mut self, item: T) {
        let charged = self.charge(item);
        self.items.push_front(charged);
    }

    fn charge(&mut self, item: T) -> (T, usize) {
        let bytes = item.bytes();
        self.bytes += bytes;
        (item, bytes)
    }

    /// Lets go of the one at this position.
    pub fn remove(&mut self, position: usize) -> Option<T> {
        let (item, bytes) = self.items.remove(position)?;
        self.bytes -= bytes;
        Some(item)
    }

    /// Lets go of all that match, and gives them in order.
    pub fn extract(&mut self, mut matches: impl FnMut(&T) -> bool) -> Vec<T> {
        let mut taken = Vec::new();
        for (item, bytes) in std::mem::take(&mut self.items) {
            if matches(&item) {
                self.bytes -= bytes;
                taken.push(item);
            } else {
                self.items.push_back((item, bytes));
            }
        }
        taken
    }

    /// Each in order.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.items.iter().map(|(item, _)| item)
    }

    /// Each in order, to change. What it is charged stays the same.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.items.iter_mut().map(|(item, _)| item)
    }
}
