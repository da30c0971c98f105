//! What objects own outside the heap: it is counted, and the references in it are traced.

use std::collections::HashMap;

use tenure::events::Cause;
use tenure::local::{RefCell, RefMut};
use tenure::{Ephemeron, Field, Gc, Lock, Mutator, Trace, dyn_object};

use crate::support::*;

fn counted(m: &mut Mutator) -> usize {
    m.collect();
    m.heap().statistics().usage.external
}

#[test]
fn what_is_owned_is_counted_from_allocation_through_each_borrow_to_death() {
    #[derive(Trace, Default)]
    struct Module {
        name: Option<String>,
        code: Lock<Vec<u32>>,
        /// A cell inside another is not counted, and leaves no trace in the count.
        state: RefCell<(Vec<u64>, RefCell<String>)>,
    }
    for collector in collectors() {
        let m = &mut builder(collector, "").build_local().unwrap().attach().unwrap();
        Lock::new(Vec::new()).lock(m).resize(MIB, 0u8);
        let module = m.root(m.alloc(Module { name: Some(String::with_capacity(100)), ..Module::default() }));
        let boxes = m.root(m.alloc_slice(3, |_| Box::new([0u8; 1000])));
        assert_eq!(counted(m), 3100);

        module.get(m).code.lock(m).reserve_exact(10_000);
        RefMut::map(module.get(m).state.borrow_mut(m), |state| &mut state.0).reserve_exact(100_000);
        module.get(m).state.borrow_mut(m).1.borrow_mut(m).reserve(MIB);
        assert_eq!(counted(m), 843_100);
        module.get(m).code.lock(m).shrink_to_fit();
        assert_eq!(counted(m), 803_100);
        drop((module, boxes));
        assert_eq!(counted(m), 0);
    }
}

#[test]
fn strings_that_die_bring_collections_on_and_never_exhaust_any_heap() {
    for collector in collectors() {
        for is_local in [false, true] {
            let (builder, pauses) = recorded(builder(collector, UNVERIFIED));
            let m = &mut if is_local { builder.build_local() } else { builder.build() }.unwrap().attach().unwrap();
            let mut recent = m.root(HashMap::<usize, Gc<String>>::new());
            for number in 0..3000 {
                m.safepoint().unwrap();
                recent.borrow_mut(m).insert(number % 60, m.alloc(String::with_capacity(100 * KIB)));
                assert!(m.heap().statistics().usage.external < 24 * MIB);
            }
            assert!(pauses.any(|pause| pause.cause == Cause::ExternalMemory));
        }
    }
}

#[test]
fn only_a_local_heap_refuses_a_vector_that_outgrows_its_limit() {
    for collector in collectors() {
        for is_local in [false, true] {
            let (builder, pauses) = recorded(builder(collector, UNVERIFIED));
            let m = &mut if is_local { builder.build_local() } else { builder.build() }.unwrap().attach().unwrap();
            let list = m.root(m.alloc(Lock::new(Vec::<u8>::new())));
            let refused_at = (1..=256).find(|&size| {
                list.get(m).lock(m).reserve_exact(size * MIB);
                m.safepoint().is_err()
            });
            assert_eq!(refused_at, is_local.then_some(16));
            assert!(pauses.take().len() < 50);
            list.get(m).lock(m).shrink_to_fit();
            churn(m, 32 * MIB);
        }
    }
}

#[test]
fn an_object_owns_fixed_references_beside_its_slots_and_cells() {
    #[derive(Trace)]
    struct Function<'m> {
        constants: Box<[Gc<'m, u64>]>,
        name: Field<'m, u64>,
        padding: [u64; 40],
        cache: Lock<Vec<Gc<'m, u64>>>,
        boxed: Box<Gc<'m, u64>>,
    }
    trait Any {}
    dyn_object!(Any);
    impl Any for Vec<Gc<'_, u64>> {}

    for flags in ["", "-XX:MaxTenuringThreshold=0", "-XX:MaxTenuringThreshold=1"] {
        under_both(flags, |m, _| {
            let (key, numbers) = (m.alloc(0), |count| Vec::from_iter((0..count).map(|number| m.alloc(number))));
            let (name, cache) = Default::default();
            let function =
                Function { constants: numbers(5000).into(), name, padding: [0; 40], cache, boxed: Box::new(key) };
            let erased: Gc<dyn Any> = m.alloc_dyn(numbers(3));
            let root = m.root((m.alloc(function), Ephemeron::new(m, key, numbers(3)), erased));
            for round in 0..4 {
                let function = root.get(m).0;
                function.name.set(m, m.alloc(round));
                function.cache.lock(m).push(m.alloc(round));
                if round == 2 {
                    m.collect()
                } else {
                    m.collect_young()
                }

                let (function, ephemeron, erased) = root.get(m);
                let counts_up = |numbers: &[Gc<u64>], count| numbers.iter().map(|number| **number).eq(0..count);
                assert!(counts_up(&function.constants, 5000) && counts_up(&function.cache.lock(m), round + 1));
                assert!(
                    counts_up(ephemeron.get(m).unwrap().1, 3)
                        && counts_up(Gc::downcast_ref::<Vec<_>>(erased).unwrap(), 3)
                );
                assert_eq!((*function.name.get(m).unwrap(), **function.boxed), (round, 0));
            }
        });
    }
}

#[test]
fn a_long_chain_of_boxes_is_traced_without_recursion() {
    #[derive(Trace)]
    enum Chain<'m> {
        End,
        Boxed(Gc<'m, u32>, Box<Self>),
        Listed(Gc<'m, u32>, Vec<Self>),
    }
    under_both(&format!("{UNVERIFIED} -Xmx64m"), |m, _| {
        let link = |rest, number: u32| match number % 2 {
            0 => Chain::Boxed(m.alloc(number), Box::new(rest)),
            _ => Chain::Listed(m.alloc(number), vec![rest]),
        };
        let root = m.root((0..200_000).fold(Chain::End, link));
        shake(m);
        let mut chain = root.take(m);
        for expected in (0..200_000).rev() {
            chain = match chain {
                Chain::Boxed(number, rest) if *number == expected => *rest,
                Chain::Listed(number, mut rest) if *number == expected => rest.remove(0),
                _ => panic!("link {expected} has changed"),
            };
        }
    });
}
