//! Region lists under random use, against plain models.

use std::collections::VecDeque;

use proptest::prelude::*;
use proptest::sample::Index;

use super::{HeapRegions, Memory, RegionIndex, RegionKind, RegionList, SetId, Tally};
use crate::address::{Span, WORD};

const HEAP: usize = 1 << 20;

#[derive(Debug, Clone)]
enum ListStep {
    Push { list: usize, words: usize },
    PopFront(usize),
    Remove(usize, Index),
    SpliceOther(usize, Index),
}

fn list_step() -> impl Strategy<Value = ListStep> {
    let list = || 0..2usize;
    prop_oneof![
        5 => (list(), 0..8192usize).prop_map(|(list, words)| ListStep::Push { list, words }),
        1 => list().prop_map(ListStep::PopFront),
        1 => (list(), any::<Index>()).prop_map(|(list, index)| ListStep::Remove(list, index)),
        1 => (list(), any::<Index>()).prop_map(|(list, index)| ListStep::SpliceOther(list, index)),
    ]
}

proptest! {
    #[test]
    fn region_lists_behave_as_queues_and_keep_their_totals(steps in prop::collection::vec(list_step(), 0..80)) {
        let memory = Memory::for_test(HEAP);
        let regions = HeapRegions::new(&memory).unwrap();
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
                ListStep::Remove(list, position) => {
                    if let Some(index) = models[list].remove(position.index(models[list].len().max(1))) {
                        lists[list].remove(&regions, index);
                    }
                }
                ListStep::SpliceOther(list, position) => {
                    let other = std::mem::replace(&mut lists[1 - list], RegionList::new(SetId::Eden));
                    let mut after = models[list].split_off(position.index(models[list].len() + 1));
                    lists[list].splice_after(&regions, models[list].back().copied(), other);
                    let mut other_model = std::mem::take(&mut models[1 - list]);
                    models[list].append(&mut other_model);
                    models[list].append(&mut after);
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
