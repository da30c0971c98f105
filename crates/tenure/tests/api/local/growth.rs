//! The large vector while it moves to its next array, and the large map while it renews its index.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasherDefault, Hasher};

use tenure::Weak;
use tenure::local::GcMap;

use super::*;
use crate::collections::draw;
use crate::false_exhaustion::make_garbage;
use crate::growth::{COUNTED, MARKING, check_refusal, crowd, most_allocated};

#[test]
fn no_insertion_into_a_map_allocates_in_proportion_to_its_size() {
    const COUNT: u32 = 1_000_000;
    local_under(Collector::G1, COUNTED, |m, _| {
        let mut map = GcMap::new();
        (0..100_000u32).for_each(|key| assert!(map.insert(m, !key, key).is_ok()));
        let growing = most_allocated(m, COUNT, |key| assert_eq!(map.insert(m, key, key).unwrap(), None));
        let turning_over = most_allocated(m, COUNT, |key| {
            assert_eq!((map.remove(m, &key), map.insert(m, key + COUNT, 0).unwrap()), (Some(key), None));
        });
        assert!([growing, turning_over].iter().all(|bytes| (32 * KIB..512 * KIB).contains(bytes)));
    });
}

#[test]
fn no_pause_scans_the_whole_of_a_vectors_next_array() {
    local_under(Collector::G1, &format!("{UNVERIFIED} -Xms256m -Xmx256m"), |m, pauses| {
        let (list, old) = (m.root(m.alloc(List::default())), m.root(m.alloc(1u64)));
        m.collect();
        for count in 0..1_200_000 {
            list.get(m).borrow_mut(m).push(m, Value::Boxed(old.get(m))).unwrap();
            if count % 2000 == 0 {
                m.collect_young();
            }
        }
        // Its last array has 150,000 cards.
        let most = pauses
            .take()
            .iter()
            .map(|pause| pause.workers.iter().map(|worker| worker.cards).sum::<usize>())
            .max()
            .unwrap();
        assert!(most < 5000, "{most} cards");
    });
}

#[test]
fn a_large_vector_behaves_as_vec_does_while_it_moves() {
    local_under_both(&MARKING.replace("-XX:-VerifyAfterGC", ""), |m, _| {
        for round in 0..6 {
            let (root, mut model) = (m.root(m.alloc(List::default())), vec![2; 16_000]);
            root.get(m).borrow_mut(m).resize(m, model.len(), Value::Integer(2)).unwrap();
            for step in 1..30_000 {
                let (index, value) = (draw((round, step, "index"), model.len()), Value::of(m, step));
                let mut vector = root.get(m).borrow_mut(m);
                // The later rounds lend more.
                let range = index..model.len().min(index + (1 << (2 * round)));
                match draw((round, step), 1000) {
                    0 => (vector.insert(m, index, value).unwrap(), model.insert(index, step)).0,
                    1 => assert_eq!(vector.remove(m, index).number(), model.remove(index)),
                    2..6 => (vector.truncate(m, model.len() - 20), model.truncate(model.len() - 20)).0,
                    6..40 => (vector.extend_from_slice(m, &[value; 7]).unwrap(), model.extend([step; 7])).0,
                    40..100 => assert_eq!(vector.pop(m).map(Value::number), model.pop()),
                    100..150 => (vector.slice_mut(m, range.clone()).fill(value), model[range].fill(step)).0,
                    150..250 => (vector.set(m, index, value), model[index] = step).0,
                    _ => (vector.push(m, value).unwrap(), model.push(step)).0,
                }
                // A move starts where the capacity ends.
                let may_be_moving = vector.capacity() == vector.len();
                drop(vector);
                if step % if may_be_moving { 200 } else { 5000 } == 0 {
                    m.collect_young();
                    assert!(root.get(m).borrow().iter().map(|value| value.number()).eq(model.iter().copied()));
                }
            }
            shake(m);
            assert!(model.len() > 36_000 && root.get(m).borrow().iter().map(|value| value.number()).eq(model));
        }
    });
}

#[test]
fn a_vector_that_is_moving_survives_compaction_and_lets_go_of_what_is_taken_off() {
    for pushes in (0..1500).step_by(150) {
        local_under_both("", |m, _| {
            let mut vector = GcVec::with_capacity(m, 40_000).unwrap();
            vector.resize(m, vector.capacity(), Some(m.alloc(7u64))).unwrap();
            let watchers = [0, 39_000].map(|index| {
                vector.set(m, index, Some(m.alloc(0)));
                Weak::new(m, vector[index].unwrap())
            });
            let mut root = m.root((vector, watchers));
            (0..2000 + pushes).for_each(|_| root.borrow_mut(m).0.push(m, Some(m.alloc(7))).unwrap());
            shake(m);
            let (vector, _) = root.borrow_mut(m);
            vector.set(m, 0, vector[1]);
            vector.truncate(m, if pushes % 300 == 0 { 38_000 } else { 100 });
            m.collect();
            let (vector, watchers) = root.borrow_mut(m);
            vector.resize(m, 50_000, vector[0]).unwrap();
            assert!(watchers.iter().all(|watcher| watcher.is_cleared()));
            assert!(vector.iter().all(|element| element.as_deref() == Some(&7)));
        });
    }
}

#[test]
fn a_large_map_keeps_its_entries_in_order_while_it_grows_turns_over_and_shrinks() {
    local_under_both(MARKING, |m, _| {
        let root = m.root(m.alloc(RefCell::new(GcMap::<Value, Value>::new())));
        // The step at which each key came with its value, and the keys by those steps.
        let (mut model, mut order) = (HashMap::<u64, (u64, u64)>::new(), BTreeMap::new());
        for step in 1..900_000 {
            let mut map = root.get(m).borrow_mut(m);
            let (number, value) = (1 + draw((step, "key"), 1 << 20) as u64, Value::of(m, step));
            assert_eq!(map.get(&Value::of(m, number)).map(|value| value.number()), model.get(&number).map(|it| it.1));
            if step % 2 == 0 {
                map.insert(m, Value::of(m, number), value).unwrap();
            } else {
                *map.entry(m, Value::of(m, number)).or_insert(Value::Nil).unwrap() = value;
            }
            let entry = model.entry(number).or_insert((step, 0));
            entry.1 = step;
            order.insert(entry.0, number);

            let size = match step {
                ..200_000 => step as usize / 4 * 3,
                200_000..400_000 => 150_000,
                _ => 100,
            };
            for _ in 0..model.len().saturating_sub(size).min(3) {
                let from = if step % 3 == 0 { 0 } else { draw((step, "victim"), step as usize) as u64 };
                let victim = *order.range(from..).next().unwrap_or(order.first_key_value().unwrap()).1;
                let (came, value) = model.remove(&victim).unwrap();
                order.remove(&came);
                assert_eq!(map.remove(m, &Value::of(m, victim)).map(Value::number), Some(value));
            }
            assert_eq!(map.len(), model.len());
            assert_eq!(map.iter().next().map(|(key, _)| key.number()), order.values().next().copied());
            if step % 20_011 == 0 {
                let entries = map.iter_from(0).map(|(position, key, value)| {
                    assert_eq!(map.position(key), Some(position));
                    (key.number(), value.number())
                });
                assert!(entries.eq(order.values().map(|&number| (number, model[&number].1))));
            }
            drop(map);
            m.safepoint().unwrap();
        }
        m.collect();
        let used = m.heap().statistics().usage.used();
        assert!(used < 200 * KIB, "a hundred entries take {used} bytes");
    });
}

#[test]
fn a_large_map_keeps_a_reservation_and_its_positions_at_any_stage_of_a_renewal() {
    local_under(Collector::Parallel, COUNTED, |m, _| {
        for (length, additional) in [(98_000, 800), (98_400, 80), (99_000, 8000), (100_000, 40_000), (98_400, 400_000)]
        {
            let mut map = GcMap::new();
            (0..length).for_each(|key| assert!(map.insert(m, key, ()).is_ok()));
            map.retain(m, |key, ()| key % 5 > 0);
            assert!(map.reserve(m, usize::MAX).is_err() && map.reserve(m, 100_000_000).is_err());
            map.reserve(m, additional as usize).unwrap();
            let position = map.position(&(length - 1));
            assert!(map.capacity() >= map.len() + additional as usize);
            assert_eq!(most_allocated(m, additional, |key| assert!(map.insert(m, length + key, ()).is_ok())), 0);
            assert_eq!(map.position(&(length - 1)), position);
            assert!((0..length + additional).all(|key| map.contains_key(&key) == (key >= length || key % 5 > 0)));
        }
        let mut map = GcMap::with_capacity(m, 200_000).unwrap();
        assert_eq!(most_allocated(m, 200_000, |key| assert!(map.insert(m, key, key).is_ok())), 0);
    });
}

#[test]
fn large_entries_and_keys_that_all_collide_go_through_renewals() {
    #[derive(Default)]
    struct Constant;
    impl Hasher for Constant {
        fn write(&mut self, _: &[u8]) {}
        fn finish(&self) -> u64 {
            u64::MAX
        }
    }
    local_under_both(&format!("{UNVERIFIED} -Xmx256m"), |m, _| {
        let mut root = m.root(GcMap::<u32, [u64; 256], _>::with_hasher(BuildHasherDefault::<Constant>::new()));
        for key in 0..60_000u32 {
            let map = root.borrow_mut(m);
            map.insert(m, key, [key.into(); 256]).unwrap();
            // It becomes large, and then stays short.
            let oldest = key.checked_sub(if key < 500 { 500 } else { 20 });
            map.retain(m, |&old, value| value[255] == old.into() && oldest.is_none_or(|oldest| old > oldest));
            m.safepoint().unwrap();
        }
        assert!((59_000..60_000).all(|key| root.borrow(m).contains_key(&key) == (key >= 59_980)));
    });
}

#[test]
fn large_collections_that_poll_grow_in_a_heap_that_is_often_full_of_garbage() {
    local_under_both(&format!("{UNVERIFIED} -Xmx24m"), |m, _| {
        let mut root = m.root((GcVec::<u64>::new(), GcMap::<u64, u64>::new()));
        for number in 0..210_000 {
            let is_full = number > 20_000 && number % 512 < 300;
            if is_full && number % 512 == 0 {
                make_garbage(m);
            }
            let (vector, map) = root.borrow_mut(m);
            vector.push(m, number).unwrap();
            map.insert(m, number, number).unwrap();
            if !is_full {
                m.safepoint().unwrap();
            }
        }
        let (vector, map) = root.borrow(m);
        assert!(vector.iter().copied().eq(0..210_000) && vector.iter().all(|key| map.get(key) == Some(key)));
    });
}

#[test]
fn a_large_map_in_a_full_heap_reuses_the_positions_of_removed_entries() {
    // The second is waiting for its next index when it runs out.
    for capacity in [60_000, 98_000] {
        local_under_both(UNVERIFIED, |m, _| {
            let mut map = GcMap::with_capacity(m, capacity).unwrap();
            make_garbage(m);
            let full = (0u32..).find(|&key| map.insert(m, key, [!key]).is_err()).unwrap();
            let mut oldest = 0;
            for key in full..full + full / 2 {
                while map.insert(m, key, [!key]).is_err() {
                    assert_eq!(map.remove(m, &oldest), Some([!oldest]));
                    oldest += 1;
                    assert!(map.len() > full as usize / 4 * 3);
                }
            }
            let kept = (oldest..full + full / 2).filter(|key| key % 16 == 0);
            map.retain(m, |key, _| key % 16 == 0);
            (2 * full..3 * full).for_each(|key| {
                map.insert(m, key, [!key]).unwrap();
                map.remove(m, &key).unwrap();
            });
            assert!(map.iter().map(|(&key, _)| key).eq(kept.clone()));
            assert!(kept.into_iter().all(|key| map.get(&key) == Some(&[!key])));
        });
    }
}

#[test]
fn a_map_of_wide_entries_that_turns_over_stays_in_proportion_to_them() {
    local_under_both(&format!("{UNVERIFIED} -Xmx64m"), |m, _| {
        let (mut root, mut oldest) = (m.root(GcMap::<u64, [u8; 1024]>::new()), 0);
        for key in 0..12_000 {
            let map = root.borrow_mut(m);
            map.insert(m, key, [key as u8; 1024]).unwrap();
            while map.len() > if key < 8000 { 600 } else { 20 } {
                assert_eq!(map.remove(m, &oldest).unwrap()[1023], oldest as u8);
                oldest += 1;
            }
            assert!(map.position(&key).unwrap() < 4000);
            m.safepoint().unwrap();
        }
        m.collect();
        let used = m.heap().statistics().usage.used();
        assert!(used < 300 * KIB, "twenty entries take {used} bytes");
    });
}

#[test]
fn a_map_that_is_moving_to_a_smaller_index_takes_more_than_that_holds() {
    local_under(Collector::Parallel, COUNTED, |m, _| {
        let mut map = GcMap::with_capacity(m, 200_000).unwrap();
        (0..200_000u32).for_each(|key| assert!(map.insert(m, key, ()).is_ok()));
        map.retain(m, |key, ()| key % 64 == 0);
        map.reserve(m, map.capacity() - map.len() + 1).unwrap();
        map.reserve(m, 80_000).unwrap();
        assert_eq!(most_allocated(m, 80_000, |key| assert!(map.insert(m, 200_000 + key, ()).is_ok())), 0);
        assert!((0..280_000).all(|key| map.contains_key(&key) == (key >= 200_000 || key % 64 == 0)));
    });
}

#[test]
fn a_reservation_that_is_refused_takes_nothing() {
    local_under_both(&format!("{UNVERIFIED} -Xmx32m -XX:-UseTLAB"), |m, _| {
        check_refusal(m, |m| GcMap::<u32, ()>::with_capacity(m, 420_000).map(drop));

        // There is room for its entries, but not for their index too.
        m.collect();
        let mut map = GcMap::<u32, ()>::with_capacity(m, 60_000).unwrap();
        crowd(m);
        let before = m.heap().statistics().allocated;
        assert!(map.reserve(m, 400_000).is_err());
        assert_eq!(m.heap().statistics().allocated, before);
    });
}
