//! A short queue in which objects wait for a prefetch.

use crate::object::ObjectRef;

/// `SIZE` is a power of two.
pub(super) struct Window<const SIZE: usize> {
    entries: [Option<ObjectRef>; SIZE],
    /// The entries are at the positions from `oldest` up to `next`, modulo the size.
    oldest: usize,
    next: usize,
}

impl<const SIZE: usize> Window<SIZE> {
    pub fn new() -> Self {
        Self { entries: [None; SIZE], oldest: 0, next: 0 }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.next - self.oldest
    }

    /// Returns the oldest, if it was full.
    #[inline(always)]
    pub fn push(&mut self, object: ObjectRef) -> Option<ObjectRef> {
        let displaced = self.entries[self.next % SIZE].replace(object);
        self.next += 1;
        displaced.inspect(|_| self.oldest += 1)
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<ObjectRef> {
        self.entries[self.oldest % SIZE].take().inspect(|_| self.oldest += 1)
    }
}
