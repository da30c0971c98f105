//! Where marked objects wait to be scanned when a marker's stack is too deep.
//!
//! A depth-first walk of a richly connected graph can have half of its objects on the stack at once. Here each takes one
//! bit of a sparse bitmap, so they need at most a 64th of the heap between them, and they come back in address order.
//!
//! A marker that has spilled does not go idle until it sees the spill empty. It sees its own objects or their removal,
//! and whoever removed them is active. So the spill needs no part in termination.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::task::{Queue, Task};
use crate::address::{Span, WORD};
use crate::memory::BLOCK;
use crate::mutator::World;
use crate::object::ObjectRef;
use crate::sync::lock;

/// The bytes of heap whose bits are allocated together. More wastes memory on scattered objects; less makes more
/// allocations.
const PIECE: usize = 256 << 10;
/// How deep a stack may be, as a multiple of the tasks in a ring. Deeper takes more memory; shallower spills more
/// often.
const RINGS_OF_DEPTH: usize = 16;

pub(crate) struct Spill {
    heap: Span,
    /// The depth beyond which a stack spills.
    deepest: usize,
    /// Written under the lock, and read without it.
    is_empty: AtomicBool,
    pieces: Mutex<Pieces>,
}

#[derive(Default)]
struct Pieces {
    /// By position in the heap: a bit for each word, set where an object starts.
    bits: Vec<Option<Box<[u64; PIECE / BLOCK]>>>,
    /// Those that exist, the oldest first: it has had the longest to fill.
    order: VecDeque<usize>,
}

impl Spill {
    pub fn new(world: &World) -> Self {
        Self {
            heap: world.memory.span,
            deepest: world.options.task_queue_size * RINGS_OF_DEPTH,
            is_empty: AtomicBool::new(true),
            pieces: Mutex::default(),
        }
    }

    #[inline(always)]
    pub(super) fn is_needed_by(&self, queue: &Queue<'_>) -> bool {
        queue.private_len() > self.deepest
    }

    /// Takes up to `most` objects off the top of the stack, down to half the greatest depth, and says whether it took
    /// any. Arrays' cursors stay.
    #[cold]
    pub(super) fn relieve(&self, queue: &mut Queue<'_>, most: usize) -> bool {
        let (pieces, mut cursors, depth) = (&mut *lock(&self.pieces), Vec::new(), queue.private_len());
        pieces.bits.resize(self.heap.len().div_ceil(PIECE), None);
        for _ in (self.deepest / 2..depth).take(most) {
            let task = queue.pop_private().expect("the stack is that deep");
            match task.object() {
                Some(object) => pieces.insert(object.address() - self.heap.start),
                None => cursors.push(task),
            }
        }
        cursors.into_iter().rev().for_each(|cursor| queue.push_private(cursor));
        self.is_empty.store(pieces.order.is_empty(), Relaxed);
        queue.private_len() < depth
    }

    /// Gives an empty stack some neighbouring objects, and says whether it should look again.
    pub(super) fn refill(&self, queue: &mut Queue<'_>) -> bool {
        if self.is_empty.load(Relaxed) {
            return false;
        }
        let pieces = &mut *lock(&self.pieces);
        pieces.take(self.deepest / 4, |offset| {
            // SAFETY: this was a task's object, and nothing that is marked moves or dies while marking runs.
            queue.push_private(Task::of_object(unsafe { ObjectRef::new(self.heap.start + offset) }));
        });
        self.is_empty.store(pieces.order.is_empty(), Relaxed);
        true
    }

    /// Forgets the objects of a marking that is given up. No marker is running.
    pub fn clear(&self) {
        *lock(&self.pieces) = Pieces::default();
        self.is_empty.store(true, Relaxed);
    }
}

impl Pieces {
    fn insert(&mut self, offset: usize) {
        let bits = self.bits[offset / PIECE].get_or_insert_with(|| {
            self.order.push_back(offset / PIECE);
            Box::new([0; _])
        });
        bits[offset % PIECE / BLOCK] |= 1 << (offset % BLOCK / WORD);
    }

    /// Removes up to `most` offsets of the oldest piece, the highest first, so that a stack gives them back rising.
    fn take(&mut self, mut most: usize, mut found: impl FnMut(usize)) {
        let Some(&piece) = self.order.front() else { return };
        for (block, bits) in self.bits[piece].iter_mut().flat_map(|bits| bits.iter_mut().enumerate().rev()) {
            while let Some(word) = bits.checked_ilog2() {
                let Some(left) = most.checked_sub(1) else { return };
                (most, *bits) = (left, *bits ^ 1 << word);
                found(piece * PIECE + block * BLOCK + word as usize * WORD);
            }
        }
        self.bits[piece] = None;
        self.order.pop_front();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::super::marker::{Marker, Marking};
    use super::super::{Queues, Tracing};
    use super::*;
    use crate::memory::Memory;
    use crate::options::Options;

    #[test]
    fn a_cycles_marker_spills_a_slice_at_a_time_so_that_it_can_yield() {
        const SLICE: usize = 128;
        let world = &World::new(Options::from_flags("-Xmx8m"), Memory::for_test(8 << 20));
        let (spill, queues) = (&Spill::new(world), Queues::new(1, 16));
        let marking = Marking {
            world,
            spill,
            workers: 1,
            clears_soft: false,
            is_concurrent: true,
            shares_marks: false,
            reaches: None,
        };
        let mut marker = Marker::<true>::new(marking, queues.join(0).unwrap());
        for index in 0..spill.deepest + SLICE {
            // SAFETY: spilling only takes the address, and the test ends before anything is scanned.
            let object = unsafe { ObjectRef::new(spill.heap.start + index * WORD) };
            marker.queue().push_private(Task::of_object(object));
        }
        for depth in (spill.deepest / 2..=spill.deepest).rev().step_by(SLICE) {
            assert!(marker.work::<false>(SLICE));
            assert_eq!(marker.queue().private_len(), depth);
        }
    }

    proptest! {
        #[test]
        fn every_offset_comes_back_once_and_leaves_no_memory_behind(
            words in prop::collection::btree_set(0..3 * PIECE / WORD, 0..300),
            most in 1..200usize,
        ) {
            let offsets: BTreeSet<usize> = words.iter().map(|word| word * WORD).collect();
            let mut pieces = Pieces { bits: vec![None; 3], ..Pieces::default() };
            let mut taken = Vec::new();
            for (index, &offset) in offsets.iter().enumerate() {
                pieces.insert(offset);
                if index % 64 == 63 {
                    pieces.take(most, |offset| taken.push(offset));
                }
            }
            while !pieces.order.is_empty() {
                let before = taken.len();
                pieces.take(most, |offset| taken.push(offset));
                prop_assert!((1..=most).contains(&(taken.len() - before)));
            }
            taken.sort_unstable();
            prop_assert_eq!(taken, Vec::from_iter(offsets));
            prop_assert!(pieces.bits.iter().all(Option::is_none));
        }
    }
}
