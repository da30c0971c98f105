//! The shared collections once they lie in many pieces, and the steps on the way there.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasherDefault, Hasher};

use tenure::collections::{GcMap, GcVec, Interner, WeakMap, WeakSet};
use tenure::{Collector, Gc, Mutator, OutOfMemory, Weak};

use crate::collections::draw;
use crate::false_exhaustion::make_garbage;
use crate::support::*;
use crate::threads::on_threads;

/// Marking cycles follow one another, beside young pauses.
pub const MARKING: &str = "-Xmx128m -Xmn2m -XX:G1HeapRegionSize=256k -XX:InitiatingHeapOccupancyPercent=1 \
                           -XX:-G1UseAdaptiveIHOP -XX:-VerifyBeforeGC -XX:-VerifyAfterGC";

/// A heap that counts its allocation exactly, and is large enough never to be collected.
pub const COUNTED: &str = "-Xms512m -Xmx512m -XX:-UseTLAB -XX:-VerifyBeforeGC -XX:-VerifyAfterGC";

/// The most bytes that any eight calls in a row allocate.
pub fn most_allocated(m: &Mutator, count: u32, mut add: impl FnMut(u32)) -> usize {
    let allocated = || m.heap().statistics().allocated as usize;
    let batch = |first| {
        let before = allocated();
        (first..first + 8).for_each(&mut add);
        allocated() - before
    };
    (0..count).step_by(8).map(batch).max().unwrap()
}

/// Leaves a quarter of a heap of 32 MiB free, and the rest garbage.
pub fn crowd(m: &Mutator) {
    (0..24 * MIB / (16 * KIB)).for_each(|_| assert!(block(m, 16 * KIB, 0).is_ok()));
}

/// Checks that a request which is too much for a crowded heap takes none of it, and that `retry` makes room for it.
#[track_caller]
pub fn check_refusal(m: &mut Mutator, mut request: impl FnMut(&Mutator) -> Result<(), OutOfMemory>) {
    m.collect();
    crowd(m);
    let before = m.heap().statistics().allocated;
    assert!(request(m).unwrap_err().requested() > 8 * MIB);
    assert_eq!(m.heap().statistics().allocated, before);
    m.retry(request).unwrap();
}

#[test]
fn a_capacity_that_is_refused_takes_nothing() {
    under_both(&format!("{UNVERIFIED} -Xmx32m -XX:-UseTLAB"), |m, _| {
        check_refusal(m, |m| GcVec::<Gc<u32>>::with_capacity(m, 1_200_000).map(drop));
        check_refusal(m, |m| GcMap::<Gc<u32>, Gc<u32>>::with_capacity(m, 300_000).map(drop));
    });
}

#[test]
fn no_insertion_allocates_in_proportion_to_the_size() {
    const COUNT: u32 = 500_000;
    under(Collector::G1, COUNTED, |m, _| {
        let (vector, map, weak_map) = (GcVec::new(), GcMap::new(), WeakMap::new());
        let (weak_set, interner) = (WeakSet::new(), Interner::<u32>::new());
        let objects = Vec::from_iter((0..COUNT).map(|number| m.alloc(number)));
        let object = |number: u32| objects[number as usize];
        let most = [
            most_allocated(m, COUNT, |number| vector.push(m, number).unwrap()),
            most_allocated(m, COUNT, |number| assert_eq!(map.insert(m, number, number).unwrap(), None)),
            most_allocated(m, COUNT, |number| assert_eq!(weak_map.insert(m, object(number), number).unwrap(), None)),
            most_allocated(m, COUNT, |number| assert!(weak_set.insert(m, object(number)).unwrap())),
            most_allocated(m, COUNT, |number| _ = interner.intern(m, &number, || Ok(object(number))).unwrap()),
            // Now the map only turns over, so its buckets are purged.
            most_allocated(m, COUNT, |number| _ = map.insert(m, !map.remove(m, number).unwrap(), 0).unwrap()),
        ];
        // Each takes from 4 to 24 MiB by now. A few pieces may divide within a few calls.
        assert!(most.iter().all(|bytes| (32 * KIB..2 * MIB).contains(bytes)), "{most:?}");
    });
}

#[test]
fn a_long_vector_behaves_as_vec_does_across_its_chunks() {
    under_both(MARKING, |m, _| {
        let (root, mut model) = (m.root(m.alloc(GcVec::<Gc<usize>>::new())), Vec::new());
        for step in 0..150_000 {
            let vector = root.get(m);
            // Half of the indices lie beside the end of a chunk.
            let index = draw((step, "index"), model.len() + 2);
            let index = if step % 2 == 0 { index } else { (index & !8191).saturating_sub(step % 3) };
            let is_inside = index < model.len();
            match draw(step, 50_000) {
                0 => (vector.retain(m, |number| *number % 16 > 0), model.retain(|number| number % 16 > 0)).0,
                1 => (vector.truncate(m, model.len() / 8 * 7 + 1), model.truncate(model.len() / 8 * 7 + 1)).0,
                2..4 => (vector.extend_from_slice(m, &[m.alloc(step); 9000]).unwrap(), model.extend([step; 9000])).0,
                4..50 => {
                    (vector.insert(m, index, m.alloc(step)).unwrap(), model.insert(index.min(model.len()), step)).0
                }
                50..100 => assert_eq!(vector.remove(m, index).map(|old| *old), is_inside.then(|| model.remove(index))),
                100..4000 => assert_eq!(vector.pop(m).as_deref(), model.pop().as_ref()),
                4000..8000 => assert_eq!(
                    vector.replace(m, index, m.alloc(step)).map(|old| *old),
                    is_inside.then(|| std::mem::replace(&mut model[index], step))
                ),
                _ => (vector.push(m, m.alloc(step)).unwrap(), model.push(step)).0,
            }
            assert_eq!((vector.len(), vector.get(m, index).as_deref()), (model.len(), model.get(index)));
            churn(m, if step % 16 == 0 { 4 * KIB } else { 0 });
        }
        shake(m);
        assert!(model.len() > 80_000 && root.get(m).iter(m).map(|element| *element).eq(model));

        let last = m.root(Weak::new(m, root.get(m).get(m, 70_000).map(|_| m.alloc(0usize)).unwrap()));
        root.get(m).replace(m, 70_000, last.get(m).get(m).unwrap());
        root.get(m).truncate(m, 10);
        m.collect();
        assert!(last.get(m).is_cleared());
    });
}

#[test]
fn a_large_map_behaves_as_hash_map_does_while_its_pieces_divide_and_shrink() {
    under_both(MARKING, |m, _| {
        let (root, mut model) = (m.root(m.alloc(GcMap::<u32, Gc<u32>>::new())), HashMap::new());
        for step in 0..300_000 {
            // It grows, and then turns over at a smaller size.
            let (map, key) = (root.get(m), if step < 150_000 { draw((step, "key"), 100_000) as u32 } else { step });
            if step == 150_000 {
                map.retain(m, |key, _| key % 32 == 0);
                model.retain(|key, _| key % 32 == 0);
            }
            assert_eq!(map.insert(m, key, m.alloc(step)).unwrap().map(|old| *old), model.insert(key, step));
            let other = if step < 150_000 { draw((step, "other"), 400_000) as u32 } else { step - 1000 };
            assert_eq!((map.remove(m, other).map(|old| *old), map.len()), (model.remove(&other), model.len()));
            if step % 50_000 == 49_999 {
                let entries = Vec::from_iter(map.iter(m).map(|(key, value)| (key, *value)));
                assert!(entries.len() == model.len() && HashMap::from_iter(entries) == model);
            }
            m.safepoint().unwrap();
        }
    });
}

#[test]
fn an_iteration_meets_each_old_key_once_though_new_keys_divide_the_pieces() {
    under(Collector::Parallel, COUNTED, |m, _| {
        for count in [2000, 20_000u32] {
            let (map, mut seen) = (GcMap::new(), HashSet::new());
            (0..count).for_each(|key| assert!(map.insert(m, key, ()).is_ok()));
            for (key, ()) in map.iter(m).filter(|&(key, ())| key < count) {
                assert!(seen.insert(key));
                (1..8).for_each(|round| assert!(map.insert(m, key + round * count, ()).is_ok()));
            }
            assert_eq!((seen.len(), map.len()), (count as usize, 8 * count as usize));
        }
    });
}

#[test]
fn keys_whose_hashes_cannot_be_divided_stay_in_one_piece() {
    #[derive(Default)]
    struct MostlyConstant(u64);
    impl Hasher for MostlyConstant {
        fn write(&mut self, bytes: &[u8]) {
            self.0 = Some(u32::from_ne_bytes(bytes.try_into().unwrap())).filter(|key| key % 8 == 0).unwrap_or(0).into();
        }
        fn finish(&self) -> u64 {
            self.0
        }
    }
    under(Collector::Parallel, "-Xmx8m", |m, _| {
        let hasher = BuildHasherDefault::<MostlyConstant>::new;
        let (map, interner) = (GcMap::with_hasher(hasher()), Interner::<u32, _>::with_hasher(hasher()));
        for key in 0..7500u32 {
            map.insert(m, key, interner.intern(m, &key, || m.try_alloc(key)).unwrap()).unwrap();
        }
        assert!((0..7500).step_by(7).all(|key| Gc::ptr_eq(map.get(m, key).unwrap(), interner.get(m, &key).unwrap())));
    });
}

#[test]
fn a_large_map_takes_its_capacity_without_allocating() {
    under(Collector::Parallel, COUNTED, |m, _| {
        for count in [3080, 40_960] {
            let map = GcMap::with_capacity(m, count as usize).unwrap();
            assert_eq!(most_allocated(m, count, |key| assert_eq!(map.insert(m, key, ()).unwrap(), None)), 0);
        }
    });
}

#[test]
fn large_weak_tables_keep_exactly_the_entries_whose_keys_live() {
    const COUNT: u32 = 120_000;
    under_both(MARKING, |m, _| {
        let tables = m.root(m.alloc((WeakMap::<u32, Gc<u32>>::new(), Interner::<u32>::new(), GcVec::<Gc<u32>>::new())));
        for number in 0..COUNT {
            let (map, interner, kept) = Gc::as_ref(tables.get(m));
            let key = interner.intern(m, &number, || m.try_alloc(number)).unwrap();
            map.insert(m, key, m.alloc(!number)).unwrap();
            if number % 3 == 0 {
                kept.push(m, key).unwrap();
            }
            m.safepoint().unwrap();
        }
        for length in [COUNT as usize / 3, 10_000, 10] {
            tables.get(m).2.truncate(m, length);
            m.collect();
            let (map, interner, kept) = Gc::as_ref(tables.get(m));
            map.purge(m).unwrap();
            assert!(map.iter(m).count() == length && kept.iter(m).all(|key| *map.get(m, key).unwrap() == !*key));
            let found = (0..COUNT).filter_map(|number| interner.get(m, &number));
            assert!(found.map(address).eq(kept.iter(m).map(address)));
        }
    });
}

#[test]
fn large_collections_that_poll_grow_in_a_heap_that_is_often_full_of_garbage() {
    under_both(&format!("-Xmx16m {UNVERIFIED}"), |m, _| {
        let all = m.root(m.alloc((GcVec::<Gc<u32>>::new(), GcMap::<u32, u32>::new(), Interner::<u32>::new())));
        for number in 0..60_000 {
            if number % 256 == 0 {
                // It leaves the credit, as another thread's garbage would.
                std::thread::scope(|scope| {
                    let heap = m.heap();
                    scope.spawn(|| make_garbage(&heap.attach().unwrap()));
                });
            }
            let (vector, map, interner) = Gc::as_ref(all.get(m));
            vector.push(m, interner.intern(m, &number, || m.try_alloc(number)).unwrap()).unwrap();
            map.insert(m, number, number).unwrap();
            if number % 256 >= 100 {
                m.safepoint().unwrap();
            }
        }
        let (vector, map, interner) = Gc::as_ref(all.get(m));
        assert!(vector.iter(m).all(|key| map.get(m, *key) == Some(*key) && interner.get(m, &*key).is_some()));
    });
}

#[test]
fn writers_that_race_while_pieces_divide_neither_panic_nor_hang() {
    under_both(MARKING, |m, _| {
        let all = m.root(m.alloc((GcVec::<Gc<u32>>::new(), GcMap::<u32, Gc<u32>>::new(), Interner::<u32>::new())));
        on_threads(m, 3, |m, thread| {
            for step in 0..80_000 {
                let ((vector, map, interner), key) = (Gc::as_ref(all.get(m)), 3 * step + thread as u32);
                let object = interner.intern(m, &key, || m.try_alloc(key)).unwrap();
                vector.push(m, object).unwrap();
                map.insert(m, key, object).unwrap();
                match step % 20_000 {
                    19_997 => vector.insert(m, 100, vector.remove(m, 5).unwrap_or(object)).unwrap(),
                    19_998 => assert!(map.iter(m).all(|(_, value)| *value < 240_000)),
                    19_999 if thread == 0 && step > 50_000 => (vector.truncate(m, 0), map.clear(m)).0,
                    _ => assert_eq!(*object, key),
                }
                m.safepoint().unwrap();
            }
        });
    });
}
