//! The collections of `hashbrown`, `indexmap` and `smallvec`.

use std::hash::RandomState;

use smallvec::SmallVec;
use tenure::{Gc, Lock, Trace};

use crate::support::{shake, under_both};

#[derive(Trace, Default)]
struct Tables<'m> {
    small: SmallVec<[Gc<'m, usize>; 4]>,
    hashed: hashbrown::HashMap<usize, Gc<'m, usize>, RandomState>,
    table: hashbrown::HashTable<Gc<'m, usize>>,
    indexed: indexmap::IndexMap<usize, Gc<'m, usize>, RandomState>,
}

impl<'m> Tables<'m> {
    fn add(&mut self, m: &'m tenure::Mutator, number: usize) {
        self.small.push(m.alloc(number));
        self.hashed.insert(number, m.alloc(number));
        self.table.insert_unique(number as u64, m.alloc(number), |found| **found as u64);
        self.indexed.insert(number, m.alloc(number));
    }

    fn assert_holds_up_to(&self, last: usize) {
        for number in 0..=last {
            assert_eq!([*self.small[number], *self.hashed[&number], *self.indexed[&number]], [number; 3]);
            assert!(self.table.find(number as u64, |found| **found == number).is_some());
        }
    }
}

#[test]
fn they_keep_their_references_in_a_root_before_and_after_a_small_vector_spills() {
    under_both("", |m, _| {
        let mut tables = m.root(Tables::default());
        for number in 0..10 {
            tables.borrow_mut(m).add(m, number);
            shake(m);
            tables.borrow(m).assert_holds_up_to(number);
        }
    });
}

#[test]
fn they_keep_their_references_in_a_lock_that_moves_and_then_in_an_old_one() {
    under_both("", |m, _| {
        for promoted_at in [0, 2, 6] {
            let tables = m.root(m.alloc(Lock::new(Tables::default())));
            for number in 0..10 {
                tables.get(m).lock(m).add(m, number);
                if number == promoted_at {
                    m.collect()
                } else {
                    m.collect_young()
                }
                tables.get(m).lock(m).assert_holds_up_to(number);
            }
        }
    });
}

#[test]
fn without_references_they_lie_directly_in_an_object() {
    under_both("", |m, _| {
        let small: SmallVec<[u8; 2]> = SmallVec::from_slice(&[1, 2]);
        let hashed: hashbrown::HashSet<u8, RandomState> = [3].into_iter().collect();
        let indexed: indexmap::IndexSet<u8, RandomState> = [4].into_iter().collect();
        let root = m.root(m.alloc((small.clone(), hashed.clone(), indexed.clone())));
        shake(m);
        assert_eq!(*root.get(m), (small, hashed, indexed));
    });
}
