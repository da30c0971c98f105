//! Roots, and what a young pause pays for.

use std::cell::RefCell;

use tenure::events::PauseReport;
use tenure::{Field, Heap, Mutator, Root, Weak, keep};

use crate::support::*;

#[test]
fn roots_drop_in_any_order_and_on_any_thread() {
    under_both("", |m, _| {
        let drops = Drops::default();
        let mut roots: Vec<_> = (0..3000).map(|index| Some(m.root(m.alloc((index, drops.token()))))).collect();
        (0..1000).for_each(|step| roots[step * 7 % 1000 * 3] = None);
        let sent: Vec<_> = roots.iter_mut().skip(1).step_by(3).map(Option::take).collect();
        std::thread::spawn(|| drop(sent)).join().unwrap();
        shake(m);
        assert_eq!(drops.count(), 2000);
        assert!(roots.iter().flatten().map(|root| root.get(m).0).eq((2..3000).step_by(3)));
    });
}

#[test]
fn a_root_counts_as_written_after_any_mutable_access() {
    under_both("", |m, _| {
        let mut stack = m.root(vec![m.alloc(0)]);
        for value in 1..5 {
            m.collect();
            stack.borrow_mut(m).push(m.alloc(value));
            m.collect_young();
        }
        assert!(stack.take(m).iter().map(|value| **value).eq(0..5));
    });
}

#[test]
fn a_root_may_be_dropped_while_another_thread_collects() {
    under_both("", |m, _| {
        let drops = Drops::default();
        let roots: Vec<_> = (0..20_000).map(|_| m.root((vec![m.alloc(1)], drops.token()))).collect();
        let dropper = std::thread::spawn(|| drop(roots));
        while !dropper.is_finished() {
            m.collect_young();
        }
        m.collect();
        assert_eq!(drops.count(), 20_000);
    });
}

#[test]
fn a_root_refuses_another_heap_even_after_its_own_has_gone() {
    for collector in collectors() {
        let drops = Drops::default();
        let first = builder(collector, "").build().unwrap();
        let mut root = first.parked().enter(|m| m.root((m.alloc(1), drops.token()))).unwrap();
        for heap in [Some(first), None] {
            under(collector, "", |m, _| {
                assert!(panic_message(|| root.borrow(m).0).contains("another heap"));
                assert!(panic_message(|| root.borrow_mut(m).0 = m.alloc(2)).contains("another heap"));
            });
            drop(heap);
        }
        assert_eq!(drops.count(), 0);
        drop(root);
        assert_eq!(drops.count(), 1);
    }
}

#[test]
fn a_mutator_keeps_its_heap_after_the_handle_has_gone() {
    for collector in collectors() {
        let m = &mut builder(collector, "").build().unwrap().attach().unwrap();
        let list = list(m, 100);
        shake(m);
        check_list(m, &list, 100);
    }
}

#[test]
fn a_thread_may_exit_with_a_mutator_and_roots_in_thread_locals() {
    thread_local! {
        static MUTATOR: RefCell<Option<Mutator>> = const { RefCell::new(None) };
        static ROOT: RefCell<Option<Root<Token>>> = const { RefCell::new(None) };
    }
    fn exit_with_both(heap: &Heap, token: Token, mutator_first: bool) {
        let m = heap.attach().unwrap();
        let root = Some(m.root(token));
        if mutator_first {
            MUTATOR.set(Some(m));
            ROOT.set(root);
        } else {
            ROOT.set(root);
            MUTATOR.set(Some(m));
        }
    }
    for collector in collectors() {
        for (mutator_first, is_last_owner) in [(false, false), (false, true), (true, false), (true, true)] {
            let (heap, drops) = (builder(collector, "").build().unwrap(), Drops::default());
            let (kept, token) = ((!is_last_owner).then(|| heap.clone()), drops.token());
            std::thread::spawn(move || exit_with_both(&heap, token, mutator_first)).join().unwrap();
            kept.inspect(|heap| heap.attach().unwrap().collect());
            assert_eq!(drops.count(), 1);
        }
    }
}

/// The root slots and the cards that a pause looked at.
fn sources(pause: &PauseReport) -> (usize, usize) {
    pause.workers.iter().fold((0, 0), |(roots, cards), worker| (roots + worker.roots, cards + worker.cards))
}

#[test]
fn a_young_pause_looks_at_no_old_root_weak_reference_or_droppable_object() {
    under_both("-Xmx64m", |m, pauses| {
        let drops = Drops::default();
        let roots: Vec<_> =
            (0..100_000).map(|_| m.alloc(drops.token())).map(|token| m.root((token, Weak::new(m, token)))).collect();
        m.collect();
        let _young = m.root(m.alloc(1u64));
        m.collect_young();
        let pause = pauses.last();
        assert_eq!((sources(&pause), pause.survived + pause.promoted, drops.count()), ((1, 0), 16, 0));
        drop(roots);
    });
}

#[test]
fn sparse_stores_into_a_huge_old_array_cost_their_cards_however_many_workers_there_are() {
    const LENGTH: usize = 20_000_000;
    for workers in [1, 2, 16] {
        under_both(&format!("-Xms512m -Xmx512m -XX:ParallelGCThreads={workers} {UNVERIFIED}"), |m, pauses| {
            let mut array = m.alloc_slice(LENGTH, |_| Field::<usize>::null());
            for stores in [100, 5000] {
                keep!(m, array => m.collect());
                (0..stores).for_each(|index| array[index * (LENGTH / stores)].set(m, m.alloc(index)));
                keep!(m, array => m.collect_young());
                let pause = pauses.last();
                assert_eq!((sources(&pause).1, pause.survived + pause.promoted), (stores, 16 * stores));
                // Waking another would take longer than so little work does.
                assert!(stores > 100 || pause.workers.len() == 1);
                assert!((0..stores).all(|index| *array[index * (LENGTH / stores)].get(m).unwrap() == index));
            }
        });
    }
}
