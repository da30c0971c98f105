//! The vector and the map of any value.

use std::hash::{BuildHasherDefault, Hash, Hasher};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tenure::collections::Identity;
use tenure::local::{Entry, GcMap, GcVec, RefCell};
use tenure::{Mutator, Trace, Weak};

use super::*;
use crate::collections::{BUSY, draw};

#[test]
fn a_vector_behaves_as_vec_does_while_its_elements_move() {
    local_under_both(BUSY, |m, _| {
        let (root, mut model) = (m.root(m.alloc(List::default())), Vec::new());
        for step in 1..10_000 {
            let (index, value) = (draw((step, "index"), model.len() + 1), Value::of(m, step));
            let mut vector = Gc::as_ref(root.get(m)).borrow_mut(m);
            match draw(step, 1000) {
                0..300 => (vector.push(m, value).unwrap(), model.push(step)).0,
                300..400 => (vector.insert(m, index, value).unwrap(), model.insert(index, step)).0,
                400..450 => (vector.extend_from_slice(m, &[value; 3]).unwrap(), model.extend([step; 3])).0,
                450..550 => assert_eq!(vector.pop(m).map(Value::number), model.pop()),
                550..600 => (vector.slice_mut(m, index..).reverse(), model[index..].reverse()).0,
                990 => (vector.resize(m, 2 * index, value).unwrap(), model.resize(2 * index, step)).0,
                991 => (vector.retain(m, |value| value.number() % 3 > 0), model.retain(|number| number % 3 > 0)).0,
                992 => vector.shrink_to_fit(m).unwrap(),
                _ if index == model.len() => {}
                600..700 => assert_eq!(vector.remove(m, index).number(), model.remove(index)),
                _ => (vector.set(m, index, value), model[index] = step).0,
            }
            drop(vector);
            if step % 100 == 0 {
                m.collect_young();
                assert_eq!(root.get(m).borrow().iter().map(|value| value.number()).collect::<Vec<_>>(), model);
            }
        }
    });
}

#[test]
fn a_vector_refuses_what_is_past_its_length_though_within_its_capacity() {
    local_under_both("", |m, _| {
        let mut vector = GcVec::with_capacity(m, 1000).unwrap();
        vector.push(m, 1u8).unwrap();
        panic_message(|| vector.set(m, 1, 2));
        panic_message(|| vector.slice_mut(m, ..=1).len());
        panic_message(|| vector.insert(m, 2, 2));
        panic_message(|| vector.remove(m, 1));
        assert!(*vector == [1] && vector.capacity() >= 1000 && vector.reserve(m, usize::MAX).is_err());
    });
}

#[test]
fn a_vector_of_elements_without_a_size_refuses_to_wrap_its_length() {
    local_under_both("", |m, _| {
        let mut units = GcVec::new();
        units.push(m, ()).unwrap();
        assert!(units.extend_from_slice(m, &[(); usize::MAX]).is_err() && units.len() == 1);
    });
}

#[test]
fn collections_let_go_of_what_they_no_longer_hold() {
    local_under_both("", |m, _| {
        let objects = [0, 1, 2, 3, 4, 5].map(|number| m.alloc(number));
        let (mut vector, mut map) = (GcVec::new(), GcMap::new());
        vector.extend_from_slice(m, &objects.map(Some)).unwrap();
        objects.iter().for_each(|&object| assert_eq!(map.insert(m, object, object).unwrap(), None));
        vector.truncate(m, 5);
        vector.pop(m);
        vector.remove(m, 3);
        vector.retain(m, |object| object.as_deref() != Some(&1));
        map.retain(m, |key, _| **key < 2);
        map.remove(m, &1);
        let root = m.root((objects.map(|object| Weak::new(m, object)), vector, map));
        m.collect();
        assert_eq!(root.borrow(m).0.map(Weak::is_cleared), [false, true, false, true, true, true]);
    });
}

#[test]
fn a_map_behaves_as_a_list_of_pairs_does_while_its_entries_move() {
    for keys in [6, 20, 500] {
        local_under_both(BUSY, |m, _| {
            let root = m.root(m.alloc(RefCell::new(GcMap::<Value, Value>::new())));
            let mut model = Vec::<(u64, u64)>::new();
            for step in 1..6000 {
                let number = 1 + draw((step, "key"), keys) as u64;
                let (key, value) = (Value::of(m, number), Value::of(m, step));
                let index = model.iter().position(|pair| pair.0 == number);
                let (old, mut map) = (index.map(|index| model[index].1), Gc::as_ref(root.get(m)).borrow_mut(m));
                assert_eq!((map.get(&key).map(|value| value.number()), map.len()), (old, model.len()));
                let choice = draw(step, 1000);
                match choice {
                    0 => (map.clear(), model.clear()).0,
                    1..4 => (map.retain(m, |key, _| key.number() % 3 > 0), model.retain(|pair| pair.0 % 3 > 0)).0,
                    4..400 => {
                        assert_eq!(map.remove(m, &key).map(Value::number), index.map(|index| model.remove(index).1))
                    }
                    400..700 => assert_eq!(map.insert(m, key, value).unwrap().map(Value::number), old),
                    _ => *map.entry(m, key).or_insert(Value::Nil).unwrap() = value,
                }
                match index {
                    _ if choice < 400 => {}
                    Some(index) => model[index].1 = step,
                    None => model.push((number, step)),
                }
                drop(map);
                if step % 100 == 0 {
                    m.collect_young();
                    let map = Gc::as_ref(root.get(m)).borrow();
                    assert!(map.iter().map(|(key, value)| (key.number(), value.number())).eq(model.iter().copied()));
                }
            }
        });
    }
}

#[test]
fn positions_last_through_removals_and_an_entry_has_the_key_that_the_map_holds() {
    local_under_both("", |m, _| {
        let mut map = GcMap::with_capacity(m, 20).unwrap();
        (0..20u8).for_each(|number| assert!(map.insert(m, m.alloc(number), number).is_ok()));
        let position = map.position(&10).unwrap();
        map.retain(m, |_, number| number % 5 == 1);
        assert!(map.iter_from(position).map(|(_, _, &number)| number).eq([11, 16]));

        let twin = m.alloc(6);
        let Entry::Occupied(entry) = map.entry(m, twin) else { panic!() };
        assert!(*entry.key() == twin && !Gc::ptr_eq(*entry.key(), twin));
        assert_eq!((entry.remove(), map.len()), (6, 3));
    });
}

#[test]
fn keys_by_identity_are_found_after_they_move() {
    local_under_both("", |m, _| {
        let (keys, mut map) = (m.alloc_slice(500, |_| m.alloc_str("same")), GcMap::new());
        keys.iter().enumerate().for_each(|(index, &key)| assert!(map.insert(m, Identity(key), index).is_ok()));
        let root = m.root((keys, map));
        shake(m);
        let (keys, map) = root.borrow(m);
        assert!(keys.iter().enumerate().all(|(index, &key)| map.get(&Identity(key)) == Some(&index)));
    });
}

#[test]
fn marking_clears_an_interners_dead_entries_but_for_those_that_were_read_or_moved_meanwhile() {
    use tenure::collections::Interner;
    for is_moved in [false, true] {
        super::while_marking_without(
            |m| {
                let interner = m.alloc(Interner::<u64>::new());
                let objects = [0, 1].map(|number| interner.intern(m, &number, || m.try_alloc(number)).unwrap());
                ((m.root(interner), m.root(None::<Gc<u64>>)), m.root(objects))
            },
            |m, (interner, read)| {
                *read.borrow_mut(m) = interner.get(m).get(m, &0);
                for number in (2..100).filter(|_| is_moved) {
                    interner.get(m).intern(m, &number, || m.try_alloc(number)).unwrap();
                }
            },
            |m, (interner, read)| {
                assert!(Gc::ptr_eq(interner.get(m).get(m, &0).unwrap(), read.get(m).unwrap()));
                assert_eq!(interner.get(m).get(m, &1).map(|number| *number), is_moved.then_some(1));
            },
        );
    }
}

#[test]
fn a_map_of_each_size_finds_its_keys_when_full_to_its_capacity_and_after_their_buckets_are_reused() {
    local_under_both("", |m, _| {
        for wanted in (0..40).chain([223, 224, 225, 417, 3000]) {
            let mut map = GcMap::with_capacity(m, wanted).unwrap();
            let capacity = map.capacity();
            assert!(capacity >= wanted);
            (0..capacity).for_each(|key| assert_eq!(map.insert(m, key, key).unwrap(), None));
            assert_eq!(map.capacity(), capacity);
            assert!((0..2 * capacity).all(|key| map.get(&key) == (key < capacity).then_some(&key)));

            for key in 0..4 * capacity {
                assert_eq!(
                    (map.remove(m, &key), map.insert(m, key + capacity, key + capacity).unwrap()),
                    (Some(key), None)
                );
            }
            assert!(map.iter().rev().map(|(&key, _)| key).eq((4 * capacity..5 * capacity).rev()));
            assert!(map.reserve(m, 470_000_000).is_err() && map.len() == capacity);
        }
    });
}

#[test]
fn keys_that_all_collide_stay_apart() {
    #[derive(Default)]
    struct Constant;
    impl Hasher for Constant {
        fn write(&mut self, _: &[u8]) {}
        fn finish(&self) -> u64 {
            u64::MAX
        }
    }
    local_under_both("", |m, _| {
        let mut map = GcMap::with_hasher(BuildHasherDefault::<Constant>::new());
        for number in 0..1000u32 {
            map.insert(m, number, number).unwrap();
            assert_eq!(map.remove(m, &number.wrapping_sub(100)), number.checked_sub(100));
        }
        assert!((0..1000).all(|number| map.contains_key(&number) == (number >= 900)));
    });
}

#[test]
fn no_pattern_of_use_makes_a_map_hash_twice_or_compare_many_keys() {
    static CALLS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
    #[derive(Clone, Copy, Trace)]
    struct Counted(u64);
    impl Hash for Counted {
        fn hash<H: Hasher>(&self, state: &mut H) {
            CALLS[0].fetch_add(1, Relaxed);
            self.0.hash(state);
        }
    }
    impl PartialEq for Counted {
        fn eq(&self, other: &Self) -> bool {
            CALLS[1].fetch_add(1, Relaxed);
            self.0 == other.0
        }
    }
    impl Eq for Counted {}

    local_under(Collector::Parallel, &format!("{UNVERIFIED} -Xmx256m"), |m, _| {
        const KEYS: usize = 100_000;
        let (mut map, mut copy) = (GcMap::new(), GcMap::new());
        (0..KEYS as u64).for_each(|number| assert!(map.insert(m, Counted(number << 40), ()).is_ok()));
        map.iter().for_each(|(&key, _)| assert!(copy.insert(m, key, ()).is_ok()));
        // A key that came again and again would be compared more often under a seed that gave a neighbour its tag.
        for passing in (1..=KEYS as u64).map(Counted) {
            let oldest = *map.iter().next().unwrap().0;
            assert!(map.remove(m, &oldest).is_some() && copy.insert(m, passing, ()).is_ok());
            assert!(copy.remove(m, &passing).is_some());
        }
        assert_eq!(CALLS[0].load(Relaxed), 5 * KEYS);
        assert!(CALLS[1].load(Relaxed) < 3 * KEYS, "{CALLS:?}");
    });
}

#[test]
fn growth_never_fails_on_garbage_and_loses_nothing_when_the_heap_is_full() {
    /// Makes garbage, and polls, between additions. Returns how many succeeded.
    fn fill(m: &mut Mutator, mut add: impl FnMut(&Mutator, u64) -> bool) -> u64 {
        (0..).find(|&number| m.safepoint().is_err() || (m.alloc([0u64; 30]), !add(m, number)).1).unwrap()
    }
    local_under_both(UNVERIFIED, |m, _| {
        let mut vector = m.root(GcVec::<u64>::new());
        let length = fill(m, |m, number| vector.borrow_mut(m).push(m, number).is_ok());
        // It may fail only where the old storage and the new do not fit together.
        assert!(length * 8 >= 4 * MIB as u64 && vector.borrow(m).iter().copied().eq(0..length), "{length}");
        drop(vector);

        let mut map = m.root(GcMap::<u64, u64>::new());
        let length = fill(m, |m, number| map.borrow_mut(m).insert(m, number, !number).is_ok());
        assert!(length >= 80_000 && (0..length).all(|number| map.borrow(m).get(&number) == Some(&!number)), "{length}");
    });
}

#[test]
fn a_vector_never_clones_and_is_left_whole_by_a_default_that_panics() {
    #[derive(Copy, Trace, Debug, PartialEq)]
    struct Touchy(u8);
    #[expect(clippy::non_canonical_clone_impl)]
    impl Clone for Touchy {
        fn clone(&self) -> Self {
            panic!("cloned")
        }
    }
    static REFUSES: AtomicUsize = AtomicUsize::new(0);
    impl Default for Touchy {
        fn default() -> Self {
            assert_eq!(REFUSES.swap(0, Relaxed), 0, "no default");
            Self(0)
        }
    }
    local_under_both("", |m, _| {
        let mut vector = GcVec::new();
        vector.resize(m, 4, Touchy(1)).unwrap();
        vector.truncate(m, 2);
        vector.push(m, Touchy(2)).unwrap();
        REFUSES.store(1, Relaxed);
        assert!(panic_message(|| vector.remove(m, 0)).contains("no default"));
        assert_eq!(vector[..], [Touchy(1), Touchy(1), Touchy(2)]);
    });
}
