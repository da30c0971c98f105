//! A worker's private stack: unbounded, unsynchronised, and able to give up its oldest tasks without moving the rest.

/// The most memory that an empty stack keeps between workers, in tasks. It trades idle memory against growing again.
const RETAINED_CAPACITY: usize = 16 * 1024;

#[derive(Default)]
pub(crate) struct OverflowStack {
    words: Vec<usize>,
    /// The index of the oldest task. The words below it have been given away.
    floor: usize,
}

impl OverflowStack {
    #[inline(always)]
    pub(crate) fn push(&mut self, word: usize) {
        self.words.push(word);
    }

    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<usize> {
        if self.words.len() > self.floor { self.words.pop() } else { None }
    }

    #[inline(always)]
    pub(crate) fn peek(&self, depth: usize) -> Option<usize> {
        (depth < self.len()).then(|| self.words[self.words.len() - 1 - depth])
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.words.len() - self.floor
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.words.len() == self.floor
    }

    pub(crate) fn oldest(&self, count: usize) -> &[usize] {
        &self.words[self.floor..][..count]
    }

    pub(crate) fn remove_oldest(&mut self, count: usize) {
        self.floor += count;
        // Closing the gap only once it is as large as the rest costs at most one copy for each task removed.
        if self.floor >= self.len() {
            self.words.drain(..self.floor);
            self.floor = 0;
        }
    }

    /// Discards the tasks, and the memory beyond [`RETAINED_CAPACITY`].
    pub(crate) fn clear(&mut self) {
        self.words.clear();
        self.words.shrink_to(RETAINED_CAPACITY);
        self.floor = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn giving_tasks_away_for_ever_takes_bounded_memory() {
        let mut stack = OverflowStack::default();
        (0..100).for_each(|word| stack.push(word));
        for word in 100..100_000 {
            stack.push(word);
            assert_eq!(stack.oldest(1), [word - 100]);
            stack.remove_oldest(1);
        }
        assert!(stack.words.capacity() <= 400);
    }

    #[test]
    fn clearing_keeps_a_modest_allocation_and_shrinks_a_huge_one() {
        for tasks in [1000, 10 * RETAINED_CAPACITY] {
            let mut stack = OverflowStack::default();
            (0..tasks).for_each(|word| stack.push(word));
            let before = stack.words.capacity();
            stack.clear();
            assert_eq!(stack.words.capacity(), before.min(RETAINED_CAPACITY));
        }
    }
}
