//! Spaces and region lists under random use, against plain models.

use std::collections::VecDeque;

use proptest::prelude::*;
use proptest::sample::Index;

use super::{Label, Memory, RegionIndex, RegionKind, RegionList, Regions, SetId, Space, Tally};
use crate::address::{Span, WORD};
use crate::object::{self, ObjectRef};

const HEAP: usize = 1 << 20;

/// Sizes in whole words, from one word to several granules.
fn size() -> impl Strategy<Value = usize> {
    prop_oneof![1..16usize, 1..1024usize, 1..20_000usize].prop_map(|words| words * WORD)
}

/// Lays islands out from the heap's start, each after a gap, and makes each a filler.
fn scatter_islands(memory: &Memory, gaps_and_sizes: &[(usize, usize)]) -> Vec<Span> {
    let (mut rest, mut islands) = (memory.span, Vec::new());
    for &(gap, size) in gaps_and_sizes {
        // The smallest gap is none at all.
        let Some(start) = rest.take(gap - WORD + size) else { break };
        let island = Span::new(start + (gap - WORD), rest.start);
        memory.commit(island).unwrap();
        // SAFETY: the test owns the heap, and this is committed.
        unsafe { object::fill(island) };
        islands.push(island);
    }
    memory.islands.replace(islands.clone());
    islands
}

fn overlap(a: Span, b: Span) -> bool {
    a.start < b.end && b.start < a.end
}

#[derive(Debug, Clone)]
enum ListStep {
    Push { list: usize, words: usize },
    PopFront(usize),
    PopBack(usize),
    Remove(usize, Index),
    AppendOther(usize),
}

fn list_step() -> impl Strategy<Value = ListStep> {
    let list = || 0..2usize;
    prop_oneof![
        5 => (list(), 0..8192usize).prop_map(|(list, words)| ListStep::Push { list, words }),
        1 => list().prop_map(ListStep::PopFront),
        1 => list().prop_map(ListStep::PopBack),
        1 => (list(), any::<Index>()).prop_map(|(list, index)| ListStep::Remove(list, index)),
        1 => list().prop_map(ListStep::AppendOther),
    ]
}

proptest! {
    #[test]
    fn a_space_hands_out_its_memory_once_stays_walkable_and_refuses_only_what_fits_nowhere(
        islands in prop::collection::vec((size(), size()), 0..12),
        (first, last) in (0..4usize, 4..=16usize),
        label in prop::sample::select(&[Label::Young, Label::Old][..]),
        requests in prop::collection::vec((size(), size(), prop::option::of(any::<Index>())), 1..60),
    ) {
        let memory = Memory::for_test(HEAP);
        let islands = scatter_islands(&memory, &islands);
        let range = Span::at(memory.span.start + first * memory.granule(), (last - first) * memory.granule());
        let (space, mut taken) = (Space::default(), islands.clone());
        space.reset(&memory, range);

        for (a, b, kept) in requests {
            let (least, desired, before) = (a.min(b), a.max(b), space.used());
            let Some(mut span) = space.allocate_growing(&memory, label, least, desired) else {
                let starts = islands.iter().map(|island| island.end.max(before.end)).chain([before.end]);
                for place in starts.map(|start| Span::at(start, least)).filter(|&place| range.covers(place)) {
                    prop_assert!(islands.iter().any(|&island| overlap(island, place)), "{place:?} was free");
                }
                prop_assert_eq!(space.used(), before);
                continue;
            };
            prop_assert!(range.covers(span) && (least..=desired).contains(&span.len()));
            prop_assert!(taken.iter().all(|&other| !overlap(other, span)));
            for granule in span.align_outward(memory.granule()).pieces(memory.granule()) {
                prop_assert!(memory.granules.is_committed(granule.start));
                prop_assert_eq!(memory.granules.label_of(granule.start), label);
            }
            if let Some(kept) = kept {
                let unused = Span::new(span.start + kept.index(span.len() / WORD) * WORD, span.end);
                prop_assert!(space.give_back(unused));
                span.end = unused.start;
            }
            // SAFETY: the space has just handed it out.
            unsafe { object::fill(span) };
            taken.extend(Some(span).filter(|span| !span.is_empty()));
        }

        let mut next = space.used().start;
        while next < space.used().end {
            // SAFETY: a used space is committed, and any word will do for a header that is only read.
            next += unsafe { ObjectRef::new(next) }.header().filler_size().expect("everything is a filler");
        }
        prop_assert_eq!(next, space.used().end);
    }

    #[test]
    fn region_lists_behave_as_queues_and_keep_their_totals(steps in prop::collection::vec(list_step(), 0..80)) {
        let memory = Memory::for_test(HEAP);
        let regions = Regions::new(&memory).unwrap();
        regions.indices().for_each(|index| regions[index].set_kind(RegionKind::Eden));
        let mut lists = [(); 2].map(|()| RegionList::new(SetId::Eden));
        let mut models: [VecDeque<RegionIndex>; 2] = Default::default();

        for step in steps {
            match step {
                ListStep::Push { list, words } => {
                    let is_spare = |index: &RegionIndex| !models.iter().any(|model| model.contains(index));
                    if let Some(index) = regions.indices().find(is_spare) {
                        let span = regions.span(index);
                        regions[index].space.occupy(Span::at(span.start, words * WORD), span.end);
                        lists[list].push_back(&regions, index);
                        models[list].push_back(index);
                    }
                }
                ListStep::PopFront(list) => prop_assert_eq!(lists[list].pop_front(&regions), models[list].pop_front()),
                ListStep::PopBack(list) => prop_assert_eq!(lists[list].pop_back(&regions), models[list].pop_back()),
                ListStep::Remove(list, position) => {
                    if let Some(index) = models[list].remove(position.index(models[list].len().max(1))) {
                        lists[list].remove(&regions, index);
                    }
                }
                ListStep::AppendOther(list) => {
                    let (other, mut other_model) = (lists[1 - list].take(), std::mem::take(&mut models[1 - list]));
                    lists[list].append(&regions, other);
                    models[list].append(&mut other_model);
                }
            }
            for (list, model) in lists.iter().zip(&models) {
                prop_assert!(list.iter_from(&regions, false).eq(model.iter().copied()));
                prop_assert!(list.iter_from(&regions, true).eq(model.iter().rev().copied()));
                let (length, used) = (model.len(), model.iter().map(|&index| regions[index].space.used().len()).sum());
                let totals = Tally { length, regions: length, capacity: length * regions.size(), used };
                prop_assert_eq!(list.set().totals(), totals);
            }
        }
    }
}
