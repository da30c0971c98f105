//! The short holes that scrubbing finds in the old generation. There may be millions, so they are kept by size class in
//! *batches*, and a thread takes a whole batch into its own [`HoleCache`] for one lock.
//!
//! A thread bumps through a hole from its start, as through any buffer, and keeps the rest for a smaller object. It takes
//! from the lowest class that will do, so that long holes are left for large objects.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{Label, Memory};
use crate::address::{ADDRESS_BITS, Address, Span};
use crate::os::{self, CACHE_LINE};
use crate::small::IntoVec;
use crate::sync::lock;

/// A shorter gap would take an eighth of its size to list, and hold an object or two. A higher bar leaves more memory
/// that only evacuation gets back.
pub(crate) const SHORTEST_BATCHED: usize = 64;
/// Shorter holes are *tiny*, and cost more time than marking again would. They are used once all else is gone. A higher
/// bar brings cycles on sooner.
const SHORTEST_GOOD: usize = 256;
/// From this length on, a hole goes to [`Holes`](super::Holes), which can cut it. A higher bar lets one thread keep
/// more; a lower one takes a lock for more holes.
pub(crate) const LONG_HOLE: usize = 32 << 10;
/// One for each power of two.
const CLASSES: usize = class_of(LONG_HOLE);
const FIRST_GOOD_CLASS: usize = class_of(SHORTEST_GOOD);
/// What one thread may keep from the others in a class, until the next pause. Less takes more locks.
const BATCH_BYTES: usize = 64 << 10;
/// The further holes of an object's own class that are tried, before a longer one is cut up for it. It trades the
/// search against long holes.
const SEARCHED: usize = 8;
/// How much of a hole is prefetched, and how many holes ahead. Too little leaves misses; too much evicts what is in
/// use.
const PREFETCHED: usize = 512;
const LOOKAHEAD: usize = 3;

const fn class_of(length: usize) -> usize {
    (length / SHORTEST_BATCHED).ilog2() as usize
}

/// About how much of a class's bytes small objects can use. Few fit the shortest tiny holes.
fn usable(class: usize, bytes: usize) -> usize {
    [bytes / 4, bytes / 4 * 3].get(class).copied().unwrap_or(bytes)
}

const LENGTH_SHIFT: u32 = ADDRESS_BITS.ilog2() + 1;

/// The start of a hole, below its length.
#[derive(Clone, Copy)]
struct Hole(u64);

impl Hole {
    #[inline(always)]
    fn new(span: Span) -> Self {
        Self(span.start.get() as u64 | (span.len() as u64) << LENGTH_SHIFT)
    }

    #[inline(always)]
    fn span(self) -> Span {
        let length = self.0 >> LENGTH_SHIFT;
        Span::at(Address::new((self.0 & ADDRESS_BITS) as usize), length as usize)
    }
}

/// Holes that are all at least as long as their class promises. The last is used first.
struct Batch {
    holes: Vec<Hole>,
    class: usize,
    bytes: usize,
}

/// Holes that have been sorted, so that lending them takes a moment.
#[derive(Default)]
pub(crate) struct HoleSet {
    batches: Vec<Batch>,
    unbatched: Vec<Span>,
}

impl HoleSet {
    /// `holes` are in address order.
    pub fn batched(holes: &[Span]) -> Self {
        let (mut set, mut open) = (Self::default(), [const { (Vec::new(), 0) }; CLASSES]);
        for &hole in holes.iter().rev() {
            let class = class_of(hole.len());
            let Some((holes, bytes)) = open.get_mut(class) else {
                set.unbatched.push(hole);
                continue;
            };
            holes.push(Hole::new(hole));
            *bytes += hole.len();
            if *bytes >= BATCH_BYTES {
                set.batches.push(Batch { holes: holes.clone(), class, bytes: std::mem::take(bytes) });
                holes.clear();
            }
        }
        let rest = open.into_iter().enumerate().filter(|(_, (_, bytes))| *bytes > 0);
        rest.map(|(class, (holes, bytes))| Batch { holes: holes.as_slice().into(), class, bytes })
            .append_to(&mut set.batches);
        set
    }

    /// For holes that a credit may have to be scattered over.
    pub fn unbatched(holes: Vec<Span>) -> Self {
        Self { batches: Vec::new(), unbatched: holes }
    }

    pub fn usable_bytes(&self) -> usize {
        let batched: usize = self.batches.iter().map(|batch| usable(batch.class, batch.bytes)).sum();
        batched + self.unbatched.iter().map(|hole| hole.len()).sum::<usize>()
    }
}

/// The bytes of the holes that are lent, tiny ones aside: of all, of those from twice the least length on, and so on.
pub(crate) type Supply = [usize; CLASSES - FIRST_GOOD_CLASS + 1];

/// The batches that no thread has taken.
#[derive(Default)]
pub(crate) struct Batches {
    classes: Mutex<[Vec<Batch>; CLASSES]>,
    /// Written under the lock: a bit for each class that has a batch, and the bytes in each.
    stocked: AtomicUsize,
    bytes: [AtomicUsize; CLASSES],
}

impl Batches {
    pub fn bytes(&self) -> usize {
        self.bytes.iter().map(|bytes| bytes.load(Relaxed)).sum()
    }

    fn add(&self, batches: Vec<Batch>) {
        if !batches.is_empty() {
            let classes = &mut *lock(&self.classes);
            for batch in batches {
                self.stocked.fetch_or(1 << batch.class, Relaxed);
                self.bytes[batch.class].fetch_add(batch.bytes, Relaxed);
                classes[batch.class].push(batch);
            }
        }
    }

    #[cold]
    fn take(&self, class: usize) -> Option<Vec<Hole>> {
        let batches = &mut lock(&self.classes)[class];
        let batch = batches.pop()?;
        self.bytes[batch.class].fetch_sub(batch.bytes, Relaxed);
        if batches.is_empty() {
            self.stocked.fetch_and(!(1 << class), Relaxed);
        }
        Some(batch.holes)
    }

    /// Stops lending them. They stay fillers, for a later sweep to find. No thread has a cache. Returns their lists,
    /// which may take long to drop.
    pub fn withdraw(&self) -> impl Send + use<> {
        let classes = &mut *lock(&self.classes);
        self.bytes.iter().chain([&self.stocked]).for_each(|word| word.store(0, Relaxed));
        std::mem::take(classes)
    }

    pub fn all(&self) -> Vec<Span> {
        lock(&self.classes).iter().flatten().flat_map(|batch| &batch.holes).map(|hole| hole.span()).collect()
    }
}

/// The holes that one thread has taken. They go back before each pause, or before its end.
pub(crate) struct HoleCache {
    classes: [Vec<Hole>; CLASSES],
    /// A bit for each class that has a hole.
    stocked: usize,
    first_class: usize,
}

impl Default for HoleCache {
    fn default() -> Self {
        Self { classes: Default::default(), stocked: 0, first_class: FIRST_GOOD_CLASS }
    }
}

impl HoleCache {
    /// Has it use tiny holes from now on, and says whether that is new.
    pub fn accept_tiny_holes(&mut self) -> bool {
        std::mem::take(&mut self.first_class) > 0
    }

    /// A hole of at least `size` bytes, which has been [claimed](Memory::claim).
    #[cfg_attr(not(tenure_small), inline(always))]
    pub fn take(&mut self, memory: &Memory, size: usize) -> Option<Span> {
        let mut class = class_of(size.max(SHORTEST_BATCHED)).max(self.first_class);
        loop {
            let stocked = self.stocked | memory.batches.stocked.load(Relaxed);
            class += stocked.checked_shr(class as u32).filter(|&above| above != 0)?.trailing_zeros() as usize;
            match self.pop(memory, class, size) {
                Some(hole) if hole.len() >= size => {
                    memory.claim(hole);
                    return Some(hole);
                }
                // It will do for anything of the class below, and would be in the way here.
                Some(hole) if class > 0 => self.push(hole, class - 1),
                _ => {}
            }
            class += 1;
        }
    }

    /// The next hole of the class, or one of those after it, if only that is long enough.
    #[cfg_attr(not(tenure_small), inline(always))]
    fn pop(&mut self, memory: &Memory, class: usize, size: usize) -> Option<Span> {
        let holes = &mut self.classes[class];
        if holes.is_empty() {
            *holes = memory.batches.take(class)?;
        }
        let mut hole = holes.pop()?;
        if hole.span().len() < size
            && let Some(longer) = holes.iter_mut().rev().take(SEARCHED).find(|hole| hole.span().len() >= size)
        {
            std::mem::swap(longer, &mut hole);
        }
        self.stocked = self.stocked & !(1 << class) | usize::from(!holes.is_empty()) << class;
        if let Some(ahead) = holes.get(holes.len().wrapping_sub(LOOKAHEAD)).map(|hole| hole.span()) {
            // Holes of a class differ by at most a factor of two, and a fixed count leaves no branch to mispredict.
            let lines = (0..((2 * SHORTEST_BATCHED) << class).min(PREFETCHED)).step_by(CACHE_LINE);
            lines.for_each(|offset| os::prefetch_write((ahead.start + offset).min(ahead.end).get()));
            memory.marks.prefetch(ahead.start);
        }
        Some(hole.span())
    }

    #[cfg_attr(not(tenure_small), inline(always))]
    fn push(&mut self, hole: Span, class: usize) {
        if class >= self.first_class {
            self.classes[class].push(Hole::new(hole));
            self.stocked |= 1 << class;
        }
    }

    /// Keeps a filler in old memory for another object, if it is worth that. It is shorter than [`LONG_HOLE`].
    #[cfg_attr(not(tenure_small), inline(always))]
    pub fn keep(&mut self, rest: Span) {
        if rest.len() >= SHORTEST_BATCHED {
            self.push(rest, class_of(rest.len()));
        }
    }

    pub fn give_back(&mut self, memory: &Memory) {
        let classes = std::mem::take(self).classes.into_iter().enumerate().filter(|(_, holes)| !holes.is_empty());
        let batch = |(class, holes): (usize, Vec<Hole>)| Batch {
            bytes: holes.iter().map(|hole| hole.span().len()).sum(),
            holes,
            class,
        };
        memory.batches.add(classes.map(batch).collect_vec());
    }
}

impl Memory {
    /// Lends the holes of the region at `start`, on the terms of [`offer`](Self::offer).
    pub fn lend(&self, start: Address, set: HoleSet) {
        if self.region_table.label_of(start) != Label::Old || self.undropped.any_in(Span::at(start, 1)) {
            return;
        }
        self.batches.add(set.batches);
        self.offer(&set.unbatched);
    }

    pub fn supply(&self) -> Supply {
        let mut supply: Supply = [self.old_holes.bytes(); _];
        for tier in (0..supply.len() - 1).rev() {
            supply[tier] = supply[tier + 1] + self.batches.bytes[FIRST_GOOD_CLASS + tier].load(Relaxed);
        }
        supply
    }

    /// About how many bytes can be put in tiny holes, if the share `long` of them is in objects that the shortest do
    /// not hold.
    pub fn usable_tiny_holes(&self, long: f64) -> usize {
        let [shortest, others] = [0, 1].map(|class| self.batches.bytes[class].load(Relaxed));
        (shortest + others).min((others as f64 / long.max(1e-3)) as usize) / 4 * 3
    }

    /// The bytes of all the holes in old memory that are lent.
    pub fn lent_old(&self) -> usize {
        self.old_holes.bytes() + self.batches.bytes()
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// Lends holes of these lengths, 64 KiB apart.
    fn lending(lengths: &[usize]) -> Memory {
        let memory = Memory::for_test(64 << 20);
        let holes = lengths.iter().zip(0..).map(|(&length, index)| Span::at(memory.span.start + (index << 16), length));
        memory.lend(memory.span.start, HoleSet::batched(&Vec::from_iter(holes)));
        memory
    }

    #[test]
    fn an_object_gets_a_hole_of_the_lowest_class_that_will_do_and_tiny_ones_come_last() {
        let (memory, mut cache) = (lending(&[4096, 64, 1040, 304, LONG_HOLE]), HoleCache::default());
        assert_eq!(memory.supply().map(|bytes| bytes - LONG_HOLE), [5440, 5136, 5136, 4096, 4096, 0, 0, 0]);
        let taken = [1040, 24, 24, 24].map(|size| cache.take(&memory, size).map(Span::len));
        assert_eq!(taken, [Some(1040), Some(304), Some(4096), None]);
        assert!(cache.accept_tiny_holes() && !cache.accept_tiny_holes());
        assert_eq!(cache.take(&memory, 24).map(Span::len), Some(64));
    }

    #[test]
    fn a_hole_that_is_too_short_is_passed_over_and_is_not_lost() {
        let (memory, mut cache) = (lending(&[1024, 1600]), HoleCache::default());
        assert_eq!([1500, 1500].map(|size| cache.take(&memory, size).map(Span::len)), [Some(1600), None]);
        cache.give_back(&memory);
        assert_eq!(memory.batches.all(), [Span::at(memory.span.start, 1024)]);
    }

    #[test]
    fn a_thread_takes_one_lock_for_a_batch_and_goes_up_through_memory() {
        let (memory, mut cache) = (lending(&[512; 1000]), HoleCache::default());
        let before = crate::sync::LOCKS_TAKEN.get();
        let holes = Vec::from_iter(std::iter::from_fn(|| cache.take(&memory, 100)));
        assert_eq!(crate::sync::LOCKS_TAKEN.get() - before, (1000 * 512usize).div_ceil(BATCH_BYTES));
        assert!(holes.len() == 1000 && holes.is_sorted() && memory.lent_old() == 0);
    }

    #[test]
    fn a_hole_that_is_taken_inside_a_snapshot_is_marked() {
        let (memory, mut cache) = (lending(&[512, 512]), HoleCache::default());
        memory.mark_limits.at(memory.span.start).set(memory.span.start + 4096);
        let holes = [(); 2].map(|()| cache.take(&memory, 8).unwrap());
        assert_eq!(holes.map(|hole| memory.marks.count(hole)), [512, 0]);
    }
}
