//! The vector and the maps that live in the heap.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hasher};
use std::thread;

use tenure::collections::{GcMap, GcVec, Identity, Key, WeakMap};
use tenure::{Gc, Mutator, Pack, Packed, Trace, Weak};

use crate::support::{Node, node, shake, under_both};

/// Small enough that young pauses and marking cycles are frequent.
pub const BUSY: &str = "-Xmn128k -XX:G1HeapRegionSize=64k -XX:InitiatingHeapOccupancyPercent=1 -XX:-G1UseAdaptiveIHOP";

#[derive(Clone, Copy, Trace, Pack)]
enum Value<'m> {
    Number(f64),
    List(Gc<'m, GcVec<'m, Value<'m>>>),
}

/// The worst hash there is.
impl<'m> Key<'m> for Value<'m> {
    fn hash_key(self, _: &'m Mutator, _: &mut impl Hasher) {}

    fn equals(self, _: &'m Mutator, other: Self) -> bool {
        Packed::same(self.into(), other.into())
    }
}

/// A number below `bound` that depends only on `seed`.
pub fn draw(seed: impl std::hash::Hash, bound: usize) -> usize {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(seed) as usize % bound
}

#[test]
fn a_vector_behaves_as_vec_does_while_its_elements_move() {
    under_both(BUSY, |m, _| {
        let (root, mut model) = (m.root(m.alloc(GcVec::<Gc<usize>>::new())), Vec::new());
        for step in 0..10_000 {
            let (vector, index) = (root.get(m), draw((step, "index"), model.len() + 2));
            let is_inside = index < model.len();
            match draw(step, 1000) {
                0..400 => {
                    vector.push(m, m.alloc(step)).unwrap();
                    model.push(step);
                }
                400..600 => {
                    vector.insert(m, index, m.alloc(step)).unwrap();
                    model.insert(index.min(model.len()), step);
                }
                600..700 => assert_eq!(vector.pop(m).as_deref(), model.pop().as_ref()),
                700..800 => assert_eq!(vector.remove(m, index).map(|old| *old), is_inside.then(|| model.remove(index))),
                800..997 => assert_eq!(
                    vector.replace(m, index, m.alloc(step)).map(|old| *old),
                    is_inside.then(|| std::mem::replace(&mut model[index], step))
                ),
                choice => {
                    let length = if choice == 999 { 0 } else { index };
                    vector.truncate(m, length);
                    model.truncate(length);
                }
            }
            assert_eq!((vector.len(), vector.get(m, index).as_deref()), (model.len(), model.get(index)));
            if step % 100 == 0 {
                m.collect_young();
                assert_eq!(root.get(m).iter(m).map(|element| *element).collect::<Vec<_>>(), model);
            }
        }
    });
}

#[test]
fn a_vector_lets_go_of_what_it_no_longer_holds() {
    under_both("", |m, _| {
        let vector = m.alloc(GcVec::new());
        (0..6u8).for_each(|number| vector.push(m, m.alloc(number)).unwrap());
        let watchers = m.root(vector.iter(m).map(|element| Weak::new(m, element)).collect::<Vec<_>>());
        vector.truncate(m, 4);
        vector.pop(m);
        vector.remove(m, 2);
        let _vector = m.root(vector);
        m.collect();
        let alive: Vec<u8> = watchers.borrow(m).iter().filter_map(|watcher| Some(*watcher.get(m)?)).collect();
        assert_eq!(alive, [0, 1]);
    });
}

#[test]
fn no_float_is_mistaken_for_an_empty_place_or_a_reference() {
    under_both("", |m, _| {
        let floats = [f64::NEG_INFINITY, -0.0, f64::from_bits(0xfff0 << 48 | 1), f64::from_bits(u64::MAX)];
        let (plain, values) = (m.alloc(GcVec::new()), m.alloc(GcVec::new()));
        values.push(m, Value::List(values)).unwrap();
        for float in floats {
            plain.push(m, float).unwrap();
            values.push(m, Value::Number(float)).unwrap();
        }
        let root = m.root((plain, values));
        shake(m);
        let (plain, values) = root.get(m);
        assert_eq!(format!("{:?}", plain.iter(m).collect::<Vec<_>>()), format!("{floats:?}"));
        assert!(matches!(values.get(m, 0), Some(Value::List(list)) if Gc::ptr_eq(list, values)));
        assert_eq!(values.iter(m).filter(|value| matches!(value, Value::Number(_))).count(), 4);
    });
}

#[test]
fn a_map_by_value_behaves_as_hash_map_does_while_its_entries_move() {
    under_both(BUSY, |m, _| {
        let (root, mut model) = (m.root(m.alloc(GcMap::<Gc<str>, Gc<usize>>::new())), HashMap::new());
        for step in 0..20_000 {
            let (map, text) = (root.get(m), draw((step, "key"), 700).to_string());
            let key = m.alloc_str(&text);
            assert_eq!(map.get(m, key).as_deref(), model.get(&text));
            assert_eq!(map.lookup(m, &text).map(|(_, value)| *value).as_ref(), model.get(&text));
            match draw(step, 5000) {
                0 => {
                    map.clear(m);
                    model.clear();
                }
                1..2000 => assert_eq!(map.remove(m, key).map(|old| *old), model.remove(&text)),
                _ => assert_eq!(map.insert(m, key, m.alloc(step)).unwrap().map(|old| *old), model.insert(text, step)),
            }
            assert_eq!(map.len(), model.len());
            m.safepoint().unwrap();
        }
        let entries = root.get(m).iter(m).map(|(key, value)| (key.to_string(), *value));
        assert_eq!(entries.collect::<HashMap<_, _>>(), model);
    });
}

#[test]
fn a_map_by_identity_tells_equal_objects_apart_after_they_move() {
    under_both("", |m, _| {
        let (keys, map) = (m.alloc_slice(500, |_| m.alloc_str("same")), m.alloc(GcMap::new()));
        (0u32..).zip(keys.iter()).for_each(|(index, &key)| assert!(map.insert(m, Identity(key), index).is_ok()));
        let root = m.root((keys, map));
        shake(m);
        let (keys, map) = root.get(m);
        assert!((0..).zip(keys.iter()).all(|(index, &key)| map.get(m, Identity(key)) == Some(index)));
        assert_eq!(map.get(m, Identity(m.alloc_str("same"))), None);
    });
}

#[test]
fn a_map_keyed_by_the_identity_of_a_million_objects_finds_them_after_many_collections() {
    const BATCH: u32 = 50_000;
    under_both("-Xmx512m -XX:-VerifyBeforeGC -XX:-VerifyAfterGC", |m, pauses| {
        let (map, mut keys) = (m.root(m.alloc(GcMap::<Identity<u8>, u32>::new())), m.root(Vec::<Gc<u8>>::new()));
        for batch in 0..20 {
            // When it dies, compaction moves every key that came after it.
            let padding = m.root(m.alloc([0u64; 100]));
            for index in batch * BATCH..(batch + 1) * BATCH {
                let key = m.alloc(0);
                map.get(m).insert(m, Identity(key), index).unwrap();
                keys.borrow_mut(m).push(key);
            }
            (0..2).for_each(|_| m.collect_young());
            if batch % 4 == 3 {
                m.collect();
            }
            drop(padding);
        }
        assert!(pauses.take().len() >= 45);
        let map = map.get(m);
        assert!(keys.borrow(m).iter().map(|&key| map.get(m, Identity(key))).eq((0..20 * BATCH).map(Some)));
    });
}

#[test]
fn keys_that_all_collide_stay_apart_and_can_be_removed_while_iterating() {
    under_both("", |m, _| {
        let map = m.alloc(GcMap::new());
        (0..100u8).for_each(|number| assert!(map.insert(m, Value::Number(number.into()), number).is_ok()));
        for (key, number) in map.iter(m).filter(|(_, number)| number % 2 == 0) {
            assert_eq!(map.remove(m, key), Some(number));
        }
        for number in 0..100u8 {
            assert_eq!(map.get(m, Value::Number(number.into())), (number % 2 == 1).then_some(number));
        }
    });
}

#[test]
fn growth_that_runs_out_of_memory_loses_nothing() {
    under_both("-Xmx2m", |m, _| {
        let vector = m.root(m.alloc(GcVec::<u32>::new()));
        let length = (0u32..).find(|&number| m.retry(|m| vector.get(m).push(m, number)).is_err()).unwrap();
        assert!(length >= 1 << 15 && vector.get(m).iter(m).eq(0..length));
        assert!(vector.get(m).reserve(m, usize::MAX).is_err());
        drop(vector);
        m.collect();

        let map = m.root(m.alloc(GcMap::<u32, u32>::new()));
        let length = (0u32..).find(|&number| m.retry(|m| map.get(m).insert(m, number, !number)).is_err()).unwrap();
        assert!(length >= 1 << 13 && map.get(m).len() == length as usize);
        assert!((0..length).all(|number| map.get(m).get(m, number) == Some(!number)));
        assert_eq!(map.get(m).insert(m, 0, 1).unwrap(), Some(!0));
    });
}

type NodeMap<'m> = WeakMap<'m, Node<'m>, Gc<'m, Node<'m>>>;

#[test]
fn a_weak_map_keeps_a_value_exactly_as_long_as_its_key() {
    under_both("", |m, _| {
        let (map, keys) = (m.alloc(NodeMap::new()), m.alloc_slice(100, |index| node(m, index as u64, None)));
        for &key in keys.iter() {
            assert!(map.insert(m, key, node(m, key.value + 100, Some(key))).unwrap().is_none());
        }
        let (map, kept) = (m.root(map), m.root([keys[3], keys[4]]));
        shake(m);
        let [three, four] = kept.get(m);
        assert_eq!(map.get(m).iter(m).count(), 2);
        assert_eq!(map.get(m).remove(m, four).unwrap().value, 104);
        assert_eq!(map.get(m).insert(m, three, node(m, 7, None)).unwrap().unwrap().value, 103);
        map.get(m).purge(m).unwrap();
        shake(m);
        assert_eq!(kept.get(m).map(|key| map.get(m).get(m, key).map(|value| value.value)), [Some(7), None]);
    });
}

#[test]
fn a_weak_map_of_short_lived_keys_levels_off() {
    // Unpurged, the buckets alone would take four times the heap.
    under_both("-Xmx2m -Xmn256k -XX:-VerifyBeforeGC -XX:-VerifyAfterGC", |m, _| {
        let map = m.root(m.alloc(NodeMap::new()));
        for number in 0..300_000 {
            m.safepoint().unwrap();
            m.retry(|m| map.get(m).insert(m, node(m, number, None), node(m, 0, None)).map(|_| ())).unwrap();
        }
        m.collect();
        map.get(m).purge(m).unwrap();
        m.collect();
        assert!(m.heap().statistics().usage.used() < 2 * Mutator::CREDIT + 4096);
    });
}

#[test]
fn racing_writers_see_only_whole_elements_and_neither_panic_nor_hang() {
    under_both("-Xmx64m -Xmn1m", |m, _| {
        let shared = m.alloc((GcVec::<Gc<Node>>::new(), GcMap::<u32, Gc<Node>>::new(), NodeMap::new()));
        let (shared, heap) = (m.root(shared), m.heap().clone());
        let race = |thread: usize| {
            let m = &mut heap.attach().unwrap();
            for step in 0..30_000 {
                m.safepoint().unwrap();
                let (vector, map, weak_map) = Gc::as_ref(shared.get(m));
                let (new, index) = (node(m, 42, None), draw((thread, step), 64));
                let key = vector.get(m, index).unwrap_or(new);
                let found = match draw((step, thread, "call"), 9) {
                    0 | 1 => vector.push(m, new).map(|()| None).unwrap(),
                    2 => vector.insert(m, index, new).map(|()| None).unwrap(),
                    3 => vector.remove(m, index).and(vector.pop(m)),
                    4 => {
                        vector.truncate(m, index);
                        vector.iter(m).last()
                    }
                    5 => map.insert(m, index as u32, new).unwrap(),
                    6 => map.remove(m, index as u32),
                    7 => weak_map.insert(m, key, new).unwrap(),
                    _ => weak_map.remove(m, key),
                };
                assert!(found.is_none_or(|found| found.value == 42));
            }
        };
        m.blocking(|| thread::scope(|scope| (0..3).for_each(|thread| drop(scope.spawn(move || race(thread))))));
    });
}
