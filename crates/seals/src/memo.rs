use std::{
    collections::HashMap,
    fmt, mem,
    sync::{Mutex, MutexGuard, PoisonError},
};

use toolbound_jcs::Digest;

/// A bounded memo of a pure function, keyed by a hash of all its input.
///
/// Entries live in two generations, so those in use survive a flood of new ones.
pub(crate) struct Memo<T> {
    generation_size: usize,
    generations: Mutex<[HashMap<Digest, T>; 2]>,
}

impl<T: Clone> Memo<T> {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { generation_size: capacity / 2, generations: Mutex::default() }
    }

    /// Failures are not kept, so input that does not verify displaces nothing.
    pub(crate) fn get_or<E>(
        &self,
        key: Digest,
        compute: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        if self.generation_size == 0 {
            return compute();
        }
        let aged = {
            let [young, old] = &mut *self.lock();
            if let Some(known) = young.get(&key) {
                return Ok(known.clone());
            }
            old.remove(&key)
        };
        let value = aged.map_or_else(compute, Ok)?;
        let [young, old] = &mut *self.lock();
        if young.len() >= self.generation_size {
            *old = mem::take(young);
        }
        young.insert(key, value.clone());
        Ok(value)
    }

    fn lock(&self) -> MutexGuard<'_, [HashMap<Digest, T>; 2]> {
        self.generations.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> fmt::Debug for Memo<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memo").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stays_bounded_and_keeps_what_is_in_use() {
        let memo = Memo::new(8);
        let busy = Digest::of(b"busy");
        assert_eq!(memo.get_or::<()>(busy, || Ok(7)), Ok(7));
        for n in 0..100_u32 {
            assert_eq!(memo.get_or::<()>(Digest::of(n.to_le_bytes()), || Ok(n)), Ok(n));
            assert_eq!(memo.get_or(busy, || Err(())), Ok(7));
            assert!(memo.lock().iter().map(HashMap::len).sum::<usize>() <= 8);
        }
    }
}
