//! The old regions that mixed pauses will evacuate, and their remembered sets.
//!
//! Only candidates have remembered sets. The concurrent cycle builds them by one walk of the old generation; from then
//! on the barrier dirties the card of any new reference to a candidate, and the pause that scans it adds it here.

use std::collections::VecDeque;

use crate::address::Address;
use crate::faults::Rare;
use crate::memory::{CARD, Card, Label, Memory, RegionIndex, Regions};

/// Mixed pauses stop when the garbage that is left is below this share of the heap.
const TOLERATED_WASTE: f64 = 0.04;

pub(super) struct Candidate {
    pub index: RegionIndex,
    pub live: usize,
    /// The cards that may refer into it, with duplicates.
    pub cards: Vec<Card>,
}

#[derive(Default)]
pub(super) struct Candidates {
    /// By region index.
    regions: Vec<Option<Candidate>>,
    /// The emptiest first. It may name regions that have been given up.
    order: VecDeque<RegionIndex>,
    /// Bytes that evacuating them all would free.
    garbage: usize,
    region_size: usize,
    /// Lock cells that the concurrent walk met. It cannot wait for their locks, so the next pause scans their cards.
    pub unscanned_cells: Vec<Address>,
}

impl Candidates {
    /// Makes candidates of regions, each given with its live bytes, if together they free enough of `capacity`.
    pub fn choose(memory: &Memory, regions: &Regions, mut sparse: Vec<(RegionIndex, usize)>, capacity: usize) -> Self {
        sparse.sort_by_key(|&(_, live)| live);
        let mut candidates = Self { region_size: regions.size(), ..Self::default() };
        candidates
            .regions
            .resize_with(sparse.iter().map(|(index, _)| index.0 as usize + 1).max().unwrap_or(0), || None);
        for (index, live) in sparse {
            memory.label(regions.span(index), Label::Candidate);
            candidates.regions[index.0 as usize] = Some(Candidate { index, live, cards: Vec::new() });
            candidates.order.push_back(index);
            candidates.garbage += regions.size() - live;
        }
        candidates.prune(memory, regions, capacity);
        candidates
    }

    pub fn is_empty(&self) -> bool {
        self.garbage == 0
    }

    pub fn garbage(&self) -> usize {
        self.garbage
    }

    fn remove(&mut self, index: RegionIndex) -> Option<Candidate> {
        let candidate = self.regions.get_mut(index.0 as usize)?.take()?;
        self.garbage -= self.region_size - candidate.live;
        Some(candidate)
    }

    /// Makes a region plainly old again, if it is a candidate.
    pub fn give_up(&mut self, memory: &Memory, regions: &Regions, index: RegionIndex) {
        if self.remove(index).is_some() {
            memory.label(regions.span(index), Label::Old);
        }
    }

    /// Gives them all up if too little is left to gain.
    pub fn prune(&mut self, memory: &Memory, regions: &Regions, capacity: usize) {
        if (self.garbage as f64) < capacity as f64 * TOLERATED_WASTE {
            std::mem::take(&mut self.order).into_iter().for_each(|index| self.give_up(memory, regions, index));
            *self = Self::default();
        }
    }

    /// Takes the best candidates for as long as `fits` accepts their live bytes and cards.
    pub fn take(&mut self, mut fits: impl FnMut(usize, usize) -> bool) -> Vec<Candidate> {
        let mut taken = Vec::new();
        while let Some(&index) = self.order.front() {
            if self.regions[index.0 as usize].as_ref().is_some_and(|next| !fits(next.live, next.cards.len())) {
                break;
            }
            taken.extend(self.remove(index));
            self.order.pop_front();
        }
        taken
    }

    /// Records that `card` refers to `target`. A region with too many such cards would cost more than it frees, in
    /// pause time and in memory, and is given up.
    #[inline]
    pub fn remember(&mut self, memory: &Memory, regions: &Regions, target: Address, card: Card) {
        let index = regions.index_of(target);
        let Some(Some(Candidate { cards, .. })) = self.regions.get_mut(index.0 as usize) else { return };
        if cards.last() == Some(&card) || regions.index_of(memory.cards.span_of(card).start) == index {
            return;
        }
        cards.push(card);
        let limit = 2 * self.region_size / CARD;
        if cards.len() == limit {
            cards.sort_unstable();
            cards.dedup();
            if cards.len() > limit / 4 * 3 {
                memory.hooks.count(Rare::CandidateGivenUp);
                self.give_up(memory, regions, index);
            }
        }
    }

    /// Whether a mixed pause would find a reference from `anchor` to `target`, by the remembered set or by copying.
    pub fn remembers(&self, memory: &Memory, regions: &Regions, anchor: Address, target: Address) -> bool {
        let (index, card) = (regions.index_of(target), memory.cards.card_of(anchor));
        regions.index_of(anchor) == index
            || self.unscanned_cells.contains(&anchor)
            || matches!(self.regions.get(index.0 as usize), Some(Some(candidate)) if candidate.cards.contains(&card))
    }
}
