//! The small parts that a runtime is built from: downcasts, strings, interning, and the less common references.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use tenure::collections::{GcMap, GcVec, Interner, SeededState, WeakSet};
use tenure::{ClearedQueue, Ephemeron, Gc, NarrowGc, OnceField, TailedStr, Trace, Weak, WeakField, dyn_object};

use crate::collections::{BUSY, draw};
use crate::support::*;
use crate::threads::on_threads;

#[test]
fn a_downcast_lends_the_value_of_a_plain_object_or_a_trait_object_and_of_nothing_else() {
    trait Host {}
    dyn_object!(Host);
    impl Host for Gc<'_, str> {}
    under_both("", |m, _| {
        let text = m.alloc_str("text");
        let objects = m.root([
            Gc::erase(m.alloc(text)),
            Gc::erase(m.alloc_dyn::<dyn Host, _>(text)),
            Gc::erase(m.alloc_tailed(text, 0, |_| 0u8)),
            Gc::erase(Ephemeron::new(m, m.alloc(0), text)),
            Gc::erase(m.alloc(m.alloc(0))),
        ]);
        shake(m);
        let found = objects.get(m).map(|object| Gc::downcast_ref::<Gc<str>>(object).map(|text| &**text));
        assert_eq!(found, [Some("text"), Some("text"), None, None, None]);
    });
}

#[test]
fn references_compare_and_hash_by_value_and_identity_hashes_need_no_mutator() {
    under_both("", |m, _| {
        let texts = ["a", "a", "b"].map(|text| m.alloc_str(text));
        assert!(texts[0] == texts[1] && texts[0] != texts[2] && HashSet::from(texts).contains("b"));
        let (hash, root) = (Gc::identity_hash(texts[0]), m.root(texts[0]));
        shake(m);
        assert_eq!([Gc::identity_hash(root.get(m)), m.identity_hash(root.get(m))], [hash; 2]);
    });
}

#[test]
fn eq_and_ne_called_on_a_reference_are_those_of_its_value() {
    #[derive(tenure::Trace, PartialEq)]
    struct Derived(u8);
    #[derive(tenure::Trace)]
    struct Inherent(u8);
    impl Inherent {
        fn eq(&self, low: u8, high: u8) -> bool {
            (low..high).contains(&self.0)
        }
    }
    under_both("", |m, _| {
        let (text, slice) = (m.alloc_str("a"), m.alloc_slice(2, |index| index));
        assert!(text.eq("a") && text.ne("b") && text.eq(&String::from("a")) && slice.eq(&[0, 1]));
        let [one, two] = [1, 2].map(|number| m.alloc(Derived(number)));
        assert!(one.eq(&Derived(1)) && one.eq(&one) && one.ne(&two) && m.alloc(Inherent(1)).eq(0, 2));
    });
}

#[test]
fn strings_are_built_in_place_with_or_without_a_head() {
    under_both("", |m, _| {
        let joined = m.alloc_concat(&["gr", "", "üß", "e"]);
        let texts = m.root((
            m.alloc_tailed_str(joined, &[&joined, "!"]),
            m.alloc_tailed_str(7u8, &["odd"]),
            m.alloc_concat(&[]),
        ));
        shake(m);
        let (both, odd, empty) = texts.get(m);
        assert_eq!((&*both.head, &both.tail, odd.head, &odd.tail, &*empty), ("grüße", "grüße!", 7, "odd", ""));
        assert!(m.try_alloc_concat(&[&*"x".repeat(MIB); 17]).is_err());
    });
}

#[test]
fn an_interner_keeps_one_object_for_each_value_while_it_is_used_and_levels_off() {
    under_both(&format!("{UNVERIFIED} -Xmx2m -Xmn256k"), |m, _| {
        let interner = m.root(m.alloc(Interner::<TailedStr<u32>>::new()));
        let intern = |m: &mut tenure::Mutator, name: &str, number: u32| {
            m.safepoint().unwrap();
            m.retry(|m| Ok(m.root(interner.get(m).intern(m, name, || m.try_alloc_tailed_str(number, &[name]))?)))
                .unwrap()
        };
        let _kept = intern(m, "kept", 1);
        (0..200_000).for_each(|number| drop(intern(m, &number.to_string(), number)));
        m.collect();
        assert_eq!(intern(m, "kept", 2).get(m).head, 1);
        assert!(interner.get(m).get(m, "199999").is_none());
    });
}

#[test]
fn an_interner_of_values_that_die_young_does_not_grow_with_eden() {
    under_both(&format!("{UNVERIFIED} -Xms256m -Xmx256m -Xmn128m"), |m, _| {
        let interner = m.root(m.alloc(Interner::<u64>::new()));
        for number in 0..600_000 {
            interner.get(m).intern(m, &number, || m.try_alloc(number)).unwrap();
            m.safepoint().unwrap();
        }
        m.collect();
        let used = m.heap().statistics().usage.used();
        assert!(used < 8 * MIB, "{used} bytes");
    });
}

#[test]
fn an_interner_follows_the_objects_that_move_and_forgets_those_that_die_in_any_pause() {
    const COUNT: u64 = 3000;
    under_both("", |m, _| {
        let interner = m.root(m.alloc(Interner::<u64>::new()));
        let mut kept = m.root(Vec::<Gc<u64>>::new());
        for number in 0..COUNT {
            let object = interner.get(m).intern(m, &number, || m.try_alloc(number)).unwrap();
            kept.borrow_mut(m).extend((number % 3 == 0).then_some(object));
            match number % 500 {
                100 => m.collect(),
                300 | 499 => m.collect_young(),
                _ => {}
            }
        }
        shake(m);
        let found = Vec::from_iter((0..COUNT).filter_map(|number| interner.get(m).get(m, &number)).map(address));
        assert_eq!(found, Vec::from_iter(kept.borrow(m).iter().copied().map(address)));
    });
}

#[test]
fn what_threads_take_from_an_interner_while_the_marker_runs_stays_alive() {
    under_both(BUSY, |m, _| {
        let (interner, _old) = (m.root(m.alloc(Interner::<str>::new())), list(m, 10_000));
        on_threads(m, 2, |m, thread| {
            let mut held = m.root(vec![None::<(usize, Gc<str>)>; 1000]);
            for step in 0..30_000 {
                let (number, place) = (draw((thread, step), 4000), step % 1000);
                let name = format!("{number:60}");
                let object = interner.get(m).intern(m, &*name, || m.try_alloc_str(&name)).unwrap();
                if let Some((number, object)) = held.borrow_mut(m)[place].replace((number, object)) {
                    assert_eq!(object.trim_start().parse(), Ok(number));
                }
                m.safepoint().unwrap();
            }
        });
    });
}

#[test]
fn weak_sets_and_slots_keep_nothing_alive() {
    under_both("", |m, _| {
        let holder = m.root(m.alloc((WeakSet::<u8>::new(), [WeakField::<u8>::null(), WeakField::null()])));
        m.collect();
        let ((set, slots), objects) = (Gc::as_ref(holder.get(m)), [1u8, 2].map(|number| m.alloc(number)));
        for (slot, object) in slots.iter().zip(objects) {
            slot.set(m, Weak::new(m, object));
            assert!(set.insert(m, object).unwrap() && !set.insert(m, object).unwrap());
        }
        let kept = m.root(objects[0]);
        shake(m);
        let (set, slots) = Gc::as_ref(holder.get(m));
        assert_eq!(slots.each_ref().map(|slot| slot.get(m).map(|object| *object)), [Some(1), None]);
        assert!(set.iter(m).count() == 1 && set.remove(m, kept.get(m)) && !set.contains(m, kept.get(m)));
    });
}

#[test]
fn a_cleared_queue_hands_back_the_value_of_each_object_that_died_and_then_keeps_nothing() {
    under_both("", |m, _| {
        let (queue, drops) = (ClearedQueue::<Gc<u32>>::new(m), Drops::default());
        let objects = m.alloc_slice(100, |_| m.alloc(drops.token()));
        (0..).zip(objects.iter()).for_each(|(number, &object)| queue.watch(m, object, m.alloc(number)).unwrap());
        let kept = m.root(objects[7]);
        m.collect_young();
        let mut numbers: Vec<u32> = std::iter::from_fn(|| queue.pop(m).map(|number| *number)).collect();
        numbers.sort_unstable();
        assert!(numbers.into_iter().eq((0..100).filter(|&number| number != 7)) && drops.count() == 99);
        shake(m);
        assert!(queue.is_empty());
        drop(kept);
        m.collect();
        assert_eq!(queue.pop(m).as_deref(), Some(&7));
        assert_eq!(m.histogram().unwrap().types.len(), 0);
    });
}

#[test]
fn a_once_field_keeps_the_first_value_of_any_thread() {
    under_both("", |m, _| {
        let slots = m.root(m.alloc_slice(2000, |_| OnceField::<u64>::new()));
        m.collect();
        on_threads(m, 2, |m, thread| {
            for slot in slots.get(m).iter() {
                let value = slot.get_or_init(m, || m.alloc(thread));
                assert_eq!(*slot.set(m, m.alloc(2)).unwrap_err(), 2);
                assert!(Gc::ptr_eq(slot.get(m).unwrap(), value));
            }
        });
        shake(m);
        assert!(slots.get(m).iter().all(|slot| *slot.get(m).unwrap() < 2));
    });
}

#[test]
fn a_narrow_reference_takes_four_bytes_in_an_object_a_root_or_an_option() {
    #[derive(Trace)]
    struct Pair<'m>(NarrowGc<'m, u8>, Option<NarrowGc<'m, Pair<'m>>>);
    assert_eq!(size_of::<Pair>(), 8);
    under_both("", |m, _| {
        let cons = |rest, number| Some(NarrowGc::new(m, m.alloc(Pair(NarrowGc::new(m, m.alloc(number)), rest))));
        let list = m.root(vec![(0..3).fold(None, cons)]);
        shake(m);
        let pairs = std::iter::successors(list.borrow(m)[0], |pair| pair.get(m).1);
        assert!(pairs.map(|pair| *pair.get(m).0.get(m)).eq([2, 1, 0]));
    });
}

#[test]
fn a_default_map_needs_no_hasher_named() {
    under_both("", |m, _| {
        let map = m.alloc(GcMap::default());
        map.insert(m, m.alloc_str("key"), m.alloc(7)).unwrap();
        assert_eq!(map.lookup(m, "key").map(|(_, value)| *value), Some(7));
    });
}

#[test]
fn a_reference_hides_no_method_that_is_named_as_one_of_trace() {
    #[derive(Trace)]
    struct Buffer(usize);
    impl Buffer {
        fn owned_bytes(&self) -> usize {
            self.0
        }

        fn meter_cells(&self) -> usize {
            self.0
        }
    }
    under_both("", |m, _| {
        let buffer = m.alloc(Buffer(7));
        assert_eq!((buffer.owned_bytes(), buffer.meter_cells()), (7, 7));
    });
}

#[test]
fn shared_collections_take_a_capacity_and_a_hasher_and_can_be_filtered() {
    under_both("", |m, _| {
        let (map, vector) = (GcMap::with_capacity(m, 3000).unwrap(), GcVec::with_capacity(m, 3000).unwrap());
        let (before, numbers) = (m.heap().statistics().allocated, Vec::from_iter(0..3000u32));
        vector.extend_from_slice(m, &numbers).unwrap();
        numbers.iter().for_each(|&number| assert_eq!(map.get_or_insert_with(m, number, || !number).unwrap(), !number));
        assert_eq!((map.get_or_insert_with(m, 1, || 0).unwrap(), m.heap().statistics().allocated), (!1, before));
        map.retain(m, |key, _| key % 3 == 1);
        vector.retain(m, |number| number % 3 == 1);
        assert!(map.len() == 1000 && vector.len() == 1000 && vector.iter(m).all(|key| map.get(m, key) == Some(!key)));
        assert!(GcMap::<u8, u8>::with_capacity(m, usize::MAX).is_err());

        let keyed = m.alloc(GcMap::with_hasher(RandomState::new()));
        keyed.insert(m, m.alloc_str("key"), 1u8).unwrap();
        assert_eq!(keyed.lookup(m, "key").unwrap().1, 1);
    });
}

#[test]
fn the_default_hasher_spreads_regular_keys_and_differs_from_map_to_map() {
    const KEYS: u64 = 1 << 14;
    let [state, other] = [(); 2].map(|()| SeededState::default());
    let families: [&dyn Fn(u64) -> u64; 5] = [
        &|key| state.hash_one(key),
        &|key| state.hash_one(key << 50),
        &|key| state.hash_one(key.to_string()),
        &|key| state.hash_one(format!("{key:-^40}")),
        &|key| state.hash_one((vec![0u8; key as usize % 128], vec![0u8; key as usize / 128])),
    ];
    for family in families {
        // Random hashes leave 1/e of as many buckets empty.
        for shift in [0, 50] {
            let buckets: HashSet<_> = (0..KEYS).map(|key| (family(key) >> shift) % KEYS).collect();
            assert!(buckets.len() as u64 > KEYS * 6 / 10, "{} buckets", buckets.len());
        }
    }
    assert_ne!(state.hash_one(0), other.hash_one(0));
}

#[test]
fn a_root_is_cloned_on_any_thread_during_pauses_and_after_its_heap_has_gone() {
    for collector in collectors() {
        let mut m = builder(collector, "").build().unwrap().attach().unwrap();
        let (sender, receiver) = std::sync::mpsc::sync_channel::<tenure::Root<[Gc<u64>; 4]>>(0);
        let clones = std::thread::spawn(|| {
            Vec::from_iter(receiver.into_iter().map(|root| (0..200).fold(root, |root, _| root.clone())))
        });
        for number in 0..100u64 {
            let root = m.root([m.alloc(number); 4]).clone();
            m.blocking(|| sender.send(root)).unwrap();
            if number % 10 == 0 { m.collect() } else { m.collect_young() }
        }
        drop(sender);
        let clones = m.blocking(|| clones.join()).unwrap();
        shake(&mut m);
        assert!(clones.iter().map(|root| *root.get(&m)[3]).eq(0..100));
        drop(m);
        let late = clones[0].clone();
        drop((clones, late.clone(), late));
    }
}
