//! The old regions that mixed pauses will evacuate.
//!
//! Only candidates have remembered sets. Concurrent walks of the roots and of the old generation fill them. A new
//! reference to a candidate dirties its card or lists its root, and the pause that scans it adds it to the set.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::address::{Address, Span};
use crate::collect::{Referrer, RememberedSet, RememberedSets};
use crate::faults::Rare;
use crate::memory::{Card, HoleSet, Label};
use crate::mutator::World;
use crate::object::CellCard;
use crate::os;
use crate::small::OrderedMap;

/// Candidates that free less than this share of the heap are not worth the walk for their remembered sets. More leaves
/// more fragmentation. HotSpot's `G1HeapWastePercent` is 5.
const LEAST_GAIN: f64 = 0.03;

pub(super) struct Candidate {
    pub region: Span,
    pub live: usize,
    pub dead: usize,
    /// It lends them only if it is given up.
    pub holes: HoleSet,
}

impl Candidate {
    /// The bytes that evacuating it would free.
    pub fn garbage(&self) -> usize {
        self.region.len() - self.live
    }
}

pub(super) struct Candidates {
    world: Arc<World>,
    members: OrderedMap<Address, Candidate>,
    /// The emptiest first. It may name regions that have been given up.
    order: VecDeque<Address>,
    /// Bytes that evacuating them all would free.
    garbage: usize,
    sets: RememberedSets,
    /// Lock cells that the concurrent walk found taken. The next evacuation scans them.
    taken_cells: Vec<CellCard>,
}

impl Candidates {
    pub fn new(world: Arc<World>) -> Self {
        let sets = RememberedSets::new(&world.memory);
        Self {
            world,
            members: OrderedMap::default(),
            order: VecDeque::new(),
            garbage: 0,
            sets,
            taken_cells: Vec::new(),
        }
    }

    /// Makes candidates of sparse regions, the emptiest first, if together they free enough of `capacity`. None of them
    /// has lent a hole.
    pub fn choose(&mut self, sparse: Vec<Candidate>, capacity: usize) {
        let memory = &self.world.memory;
        let is_worthwhile = sparse.iter().map(Candidate::garbage).sum::<usize>() as f64 >= capacity as f64 * LEAST_GAIN;
        for candidate in sparse {
            if !is_worthwhile {
                memory.lend(candidate.region.start, candidate.holes);
                continue;
            }
            memory.label(candidate.region, Label::Remembered);
            self.sets.open(candidate.region.start);
            self.garbage += candidate.garbage();
            self.order.push_back(candidate.region.start);
            self.members.insert(candidate.region.start, candidate);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn garbage(&self) -> usize {
        self.garbage
    }

    pub fn sets(&self) -> &RememberedSets {
        &self.sets
    }

    pub fn note_taken_cells(&mut self, cells: Vec<CellCard>) {
        assert!(os::HAS_THREADS || cells.is_empty());
        self.taken_cells.extend(cells);
    }

    /// Has the evacuation that is about to begin scan the cells that the walk could not.
    pub fn dirty_taken_cells(&mut self, log: &mut Vec<Card>) {
        if !os::HAS_THREADS {
            return;
        }
        for cell in self.taken_cells.drain(..) {
            cell.set_clean(false);
            self.world.memory.cards.dirty(cell.address(), log);
        }
    }

    fn remove(&mut self, start: Address) -> Option<(Candidate, Option<RememberedSet>)> {
        let candidate = self.members.remove(start)?;
        self.garbage -= candidate.garbage();
        Some((candidate, self.sets.take(start)))
    }

    /// Makes a region plainly old again, if it is a candidate.
    fn give_up(&mut self, start: Address) {
        if let Some((candidate, _)) = self.remove(start) {
            self.world.memory.label(candidate.region, Label::Old);
            self.world.memory.lend(start, candidate.holes);
        }
    }

    pub fn give_up_all(&mut self) {
        std::mem::take(&mut self.order).into_iter().for_each(|start| self.give_up(start));
    }

    /// Gives up those that have too many referrers.
    pub fn prune(&mut self) {
        if self.order.is_empty() {
            return self.taken_cells.clear();
        }
        for start in self.sets.take_overflowed() {
            self.world.memory.hooks.count(Rare::CandidateGivenUp);
            self.give_up(start);
        }
        if self.is_empty() {
            self.order.clear();
            self.taken_cells.clear();
        }
    }

    /// Takes the best candidates for as long as `fits` accepts their live bytes and the size of their sets.
    pub fn take(&mut self, mut fits: impl FnMut(usize, usize) -> bool) -> Vec<(Candidate, RememberedSet)> {
        let mut taken = Vec::new();
        while let Some(&start) = self.order.front() {
            match self.members.get(start).zip(self.sets.len_of(start)) {
                Some((next, referrers)) if !fits(next.live, referrers) => break,
                Some(_) => taken.extend(self.remove(start).and_then(|(candidate, set)| Some((candidate, set?)))),
                None => self.give_up(start),
            }
            self.order.pop_front();
        }
        taken
    }

    /// Whether a mixed pause would miss a reference to a candidate.
    pub fn would_miss(&self, from: Referrer, target: Address) -> bool {
        let memory = &self.world.memory;
        let is_found_anyway = |card: Card| {
            memory.cards.span_of(card).start.align_down(memory.region_size()) == target.align_down(memory.region_size())
                || self.taken_cells.iter().any(|cell| memory.cards.card_of(cell.address()) == card)
        };
        !matches!(from, Referrer::Card(card) if is_found_anyway(card)) && self.sets.lacks(target, from)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::memory::Memory;
    use crate::options::Options;

    #[test]
    fn a_candidate_lends_its_holes_only_once_it_is_given_up() {
        let world = Arc::new(World::new(Options::default(), Memory::for_test(2 << 20)));
        let (memory, mut candidates) = (&world.memory, Candidates::new(Arc::clone(&world)));
        let region = Span::at(memory.span.start, memory.region_size());
        let hole = Span::at(region.start, 4096);
        let holes = HoleSet::batched(&[hole]);
        candidates.choose(vec![Candidate { region, live: 0, dead: region.len(), holes }], 0);
        assert_eq!(memory.lent_old(), 0);
        candidates.give_up(region.start);
        assert_eq!(memory.batches.all(), [hole]);
    }
}
