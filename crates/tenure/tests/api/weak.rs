//! Weak and soft references, and ephemerons.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use tenure::events::Cause;
use tenure::{Ephemeron, Field, Gc, Mutator, Soft, Weak, keep};

use crate::out_of_memory::fill;
use crate::support::*;

const COLLECTIONS: [fn(&mut Mutator); 2] = [Mutator::collect_young, Mutator::collect];

#[test]
fn a_weak_reference_follows_a_live_object_and_is_cleared_with_a_dead_one() {
    for collect in COLLECTIONS {
        under_both("", |m, _| {
            let mut kept = m.alloc_str("kept");
            let mut weak = [Weak::new(m, kept), Weak::new(m, m.alloc_str("lost"))];
            keep!(m, kept, weak => collect(m));
            assert!(Gc::ptr_eq(weak[0].get(m).unwrap(), kept) && weak[1].get(m).is_none());
            keep!(m, weak => collect(m));
            assert!(weak[0].get(m).is_none());
        });
    }
}

#[test]
fn a_soft_reference_is_cleared_only_before_memory_runs_out() {
    under_both("", |m, pauses| {
        m.reserve(8 * MIB + KIB).unwrap();
        let mut strong = m.alloc(1);
        let mut soft = (Soft::new(m, block(m, 8 * MIB, 5).unwrap()), Soft::new(m, strong));
        keep!(m, soft, strong => shake(m));
        assert_eq!(soft.0.get(m).unwrap()[0], 5);
        let blocks = keep!(m, soft, strong => fill(m, KIB)).0;
        assert!(blocks.len() > 14 * KIB && pauses.any(|pause| pause.cause == Cause::LastResort));
        assert!(soft.0.get(m).is_none() && Gc::ptr_eq(soft.1.get(m).unwrap(), strong));
    });
}

#[test]
fn an_ephemeron_held_only_by_a_root_keeps_its_value_for_as_long_as_its_key_lives() {
    for collect in COLLECTIONS {
        under_both("", |m, _| {
            let drops = Drops::default();
            let key = m.root(m.alloc(drops.token()));
            // The value refers to the key.
            let ephemeron = m.root(Ephemeron::new(m, key.get(m), m.alloc((key.get(m), drops.token()))));
            collect(m);
            let (found, value) = Gc::as_ref(ephemeron.get(m)).get(m).unwrap();
            assert!(Gc::ptr_eq(found, key.get(m)) && Gc::ptr_eq(value.0, found) && drops.count() == 0);
            drop(key);
            collect(m);
            assert!(ephemeron.get(m).get(m).is_none() && drops.count() == 2);
            shake(m);
        });
    }
}

#[test]
fn an_old_ephemeron_keeps_a_young_value_in_its_slot() {
    under_both("", |m, _| {
        let mut key = m.alloc(1);
        let mut ephemeron = Ephemeron::new(m, key, Field::<str>::null());
        keep!(m, key, ephemeron => m.collect());
        ephemeron.get(m).unwrap().1.set(m, m.alloc_str("young"));
        keep!(m, key, ephemeron => shake(m));
        assert_eq!((&*ephemeron.get(m).unwrap().1.get(m).unwrap(), *key), ("young", 1));
    });
}

/// A quadratic pass over the longest chain would take hours, so to finish at all is to be linear.
#[test]
fn a_chain_of_ephemerons_is_intact_in_any_order_and_dies_with_its_first_key() {
    for (length, flags) in [(10_000, ""), (1_000_000, UNVERIFIED)] {
        let mut shuffled = Vec::from_iter(0..length);
        shuffled.sort_by_cached_key(|index| BuildHasherDefault::<DefaultHasher>::new().hash_one(index));
        for (turn, order) in [(0..length).collect(), (0..length).rev().collect(), shuffled].iter().enumerate() {
            let collections = if length < 1_000_000 { &COLLECTIONS[..] } else { &[COLLECTIONS[turn % 2]] };
            under_both(&format!("-Xmx256m -Xmn96m {flags}"), |m, _| {
                let keys: Vec<Gc<usize>> = (0..=length).map(|index| m.alloc(index)).collect();
                let link = |index| Ephemeron::new(m, keys[index], keys[index + 1]);
                let (mut first, mut links) = (keys[0], m.alloc_slice(length, |index| link(order[index])));
                for collect in collections {
                    keep!(m, first, links => collect(m));
                    let is_linked = |(key, next): (Gc<usize>, &Gc<usize>)| **next == *key + 1;
                    assert!(*first == 0 && links.iter().all(|link| link.get(m).is_some_and(is_linked)));
                }
                keep!(m, links => m.collect());
                assert!(links.iter().all(|link| link.get(m).is_none()));
            });
        }
    }
}

#[test]
fn arrays_of_weak_references_to_garbage_level_off() {
    under_both(&format!("-Xmx4m {UNVERIFIED}"), |m, pauses| {
        let mut latest = m.root(None::<Gc<[Weak<usize>]>>);
        for _ in 0..1000 {
            m.reserve(64 * KIB).unwrap();
            latest.set(m, Some(m.alloc_slice(1000, |index| Weak::new(m, m.alloc(index)))));
        }
        m.collect();
        assert!(latest.get(m).unwrap().iter().all(|weak| weak.get(m).is_none()));
        assert!(pauses.last().after.used() < 64 * KIB);
    });
}
