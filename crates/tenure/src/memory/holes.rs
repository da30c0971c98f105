//! Free memory between objects that stay where they are.
//!
//! A hole is one filler. Memory is cut from its end, and its header is left alone until a pause *publishes* the cut:
//!
//! ```text
//! [object][filler ........................................][object]
//!          ^ still covers it all  [second cut][first cut ]
//! ```
//!
//! So a walk that runs meanwhile, be it a card scan or a concurrent one, steps over the new objects as if they were not
//! there, and never meets one that is half written. Only where nothing can be walking may a cut take the header too.

use std::collections::BinaryHeap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::address::{Address, Span, WORD};
use crate::os;
use crate::sync::lock;

/// A hole of this size makes a buffer, and is used before fresh memory. Shorter ones are a last resort. A higher bar
/// leaves more holes unused; a lower one makes more refills. It equals the default `MinTLABSize`.
pub(crate) const BUFFER_HOLE: usize = 2 << 10;
/// A shorter gap would take more memory to list than it gives.
pub(crate) const SMALLEST_HOLE: usize = 2 * WORD;

/// What is wanted of a hole.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Request {
    pub least: usize,
    pub desired: usize,
    /// Whether the memory round the hole may be walked before the next pause publishes the cut.
    pub is_walked: bool,
}

impl Request {
    fn header(self) -> usize {
        usize::from(self.is_walked) * WORD
    }

    /// The same request, of a hole that is worth cutting a buffer from.
    pub fn for_buffer(self) -> Self {
        Self { least: self.least.max(BUFFER_HOLE.min(self.desired)), ..self }
    }
}

#[derive(Default)]
struct Lists {
    /// The length and start of each hole, by the power of two below the length.
    classes: Vec<BinaryHeap<(usize, Address)>>,
    bytes: usize,
    /// What each unpublished cut has left of its hole.
    cuts: Vec<Span>,
}

impl Lists {
    fn add(&mut self, hole: Span) {
        if hole.len() >= SMALLEST_HOLE {
            let class = hole.len().ilog2() as usize;
            if self.classes.len() <= class {
                self.classes.resize_with(class + 1, BinaryHeap::new);
            }
            self.classes[class].push((hole.len(), hole.start));
            self.bytes += hole.len();
        }
    }

    /// Cuts from the lowest class that will do, so that long holes are kept for large objects.
    fn cut(&mut self, request: Request) -> Option<Span> {
        let least = request.least + request.header();
        let mut classes = self.classes.iter_mut().skip(least.ilog2() as usize);
        let (length, start) = classes.find(|class| class.peek().is_some_and(|&(length, _)| length >= least))?.pop()?;
        let rest = Span::at(start, length.saturating_sub(request.desired).max(request.header()));
        let taken = Span::new(rest.end, start + length);
        self.bytes -= length;
        self.add(rest);
        self.cuts.push(rest);
        os::set_poisoned(taken.range(), false);
        Some(taken)
    }
}

/// The holes of one generation.
#[derive(Default)]
pub(crate) struct Holes {
    lists: Mutex<Lists>,
    /// Written under the lock. A stale reading only sends a request to other memory, or to the lock for nothing.
    longest: AtomicUsize,
    bytes: AtomicUsize,
    cuts: AtomicUsize,
}

impl Holes {
    fn change<R>(&self, change: impl FnOnce(&mut Lists) -> R) -> R {
        let lists = &mut *lock(&self.lists);
        let result = change(lists);
        self.publish(lists);
        result
    }

    fn publish(&self, lists: &Lists) {
        self.longest.store(lists.classes.iter().rev().find_map(BinaryHeap::peek).map_or(0, |hole| hole.0), Relaxed);
        self.bytes.store(lists.bytes, Relaxed);
        self.cuts.store(lists.cuts.len(), Relaxed);
    }

    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    pub fn longest(&self) -> usize {
        self.longest.load(Relaxed)
    }

    pub(super) fn add(&self, holes: impl Iterator<Item = Span>) {
        let mut holes = holes.peekable();
        if holes.peek().is_some() {
            self.change(|lists| holes.for_each(|hole| lists.add(hole)));
        }
    }

    #[inline]
    pub fn take(&self, request: Request) -> Option<Span> {
        (request.least + request.header() <= self.longest()).then(|| self.change(|lists| lists.cut(request))).flatten()
    }

    /// Takes up to `count` cuts for one lock, and no more once they add up to what is desired.
    pub fn take_several(&self, request: Request, count: usize, taken: &mut Vec<Span>) {
        if request.least + request.header() <= self.longest() {
            self.change(|lists| {
                let (mut bytes, end) = (0, taken.len() + count);
                while let Some(cut) =
                    (taken.len() < end && bytes < request.desired).then(|| lists.cut(request)).flatten()
                {
                    bytes += cut.len();
                    taken.push(cut);
                }
            });
        }
    }

    /// Lends only the holes that are to be kept. The others stay fillers, for a later sweep to find.
    pub fn retain(&self, mut keep: impl FnMut(Address) -> bool) {
        if self.bytes() > 0 {
            self.change(|lists| {
                lists.classes.iter_mut().for_each(|class| class.retain(|&(_, start)| keep(start)));
                lists.bytes = lists.classes.iter().flatten().map(|&(length, _)| length).sum();
            });
        }
    }

    pub fn clear(&self) {
        if self.bytes() > 0 {
            self.change(|lists| (lists.classes, lists.bytes) = (Vec::new(), 0));
        }
    }

    /// What the cuts since the last call have left. For pauses only.
    pub(super) fn take_rests(&self) -> Vec<Span> {
        if self.cuts.load(Relaxed) == 0 { Vec::new() } else { self.change(|lists| std::mem::take(&mut lists.cuts)) }
    }

    pub fn all(&self) -> Vec<Span> {
        lock(&self.lists).classes.iter().flatten().map(|&(length, start)| Span::at(start, length)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Memory;

    /// Holes of these lengths, 64 KiB apart.
    fn holes_of(lengths: &[usize]) -> (Memory, Holes) {
        let (memory, holes) = (Memory::for_test(2 << 20), Holes::default());
        holes.add(lengths.iter().zip(0..).map(|(&length, index)| Span::at(memory.span.start + (index << 16), length)));
        (memory, holes)
    }

    fn request(least: usize, desired: usize, is_walked: bool) -> Request {
        Request { least, desired, is_walked }
    }

    #[test]
    fn a_request_gets_the_end_of_a_short_hole_that_will_do() {
        let (memory, holes) = holes_of(&[32 << 10, 64, 4096]);
        let third = memory.span.start + (2 << 16);
        assert_eq!(holes.take(request(128, 1024, false)), Some(Span::at(third + 3072, 1024)));
        assert_eq!(holes.take(request(8, 8192, false).for_buffer()), Some(Span::at(third, 3072)));
        assert_eq!((holes.bytes(), holes.longest()), ((32 << 10) + 64, 32 << 10));
        assert_eq!(holes.take(request(40 << 10, 40 << 10, false)), None);
    }

    #[test]
    fn a_hole_that_may_be_walked_keeps_its_header() {
        let (memory, holes) = holes_of(&[64]);
        assert_eq!(holes.take(request(64, 64, true)), None);
        assert_eq!(holes.take(request(8, 64, true)), Some(Span::at(memory.span.start + WORD, 56)));
        assert_eq!((holes.bytes(), holes.take_rests()[0]), (0, Span::at(memory.span.start, WORD)));
    }

    #[test]
    fn several_cuts_end_at_their_count_or_at_the_desired_bytes() {
        let (_memory, holes) = holes_of(&[4096; 10]);
        let mut taken = Vec::new();
        holes.take_several(request(8, 64 << 10, false), 2, &mut taken);
        holes.take_several(request(8, 10_000, false), 8, &mut taken);
        assert_eq!((taken.len(), holes.bytes()), (5, 5 * 4096));
    }
}
