//! The end of an object's life: finalization queues and `Drop`.

use std::sync::Mutex;

use tenure::{Collector, FinalizationQueue, Gc, Heap, Lock, Mutator, Trace, Untraced, Weak};

use crate::g1::{EAGER_TO_MARK, settle, start_marking};
use crate::support::*;

#[derive(Trace)]
struct Resource<'m> {
    child: Gc<'m, Node<'m>>,
    token: Token,
}

#[test]
fn a_finalized_object_may_be_rooted_again_and_is_finalized_once() {
    for collect in [Mutator::collect_young, Mutator::collect] {
        under_both("", |m, _| {
            let (queue, drops) = (FinalizationQueue::<Resource>::new(m), Drops::default());
            let resource =
                m.root(m.alloc(Resource { child: node(m, 1, Some(node(m, 0, None))), token: drops.token() }));
            let weak = m.root(Weak::new(m, resource.get(m)));
            queue.register(m, resource.get(m));
            collect(m);
            assert!(queue.is_empty());
            drop(resource);
            collect(m);
            assert!(queue.len() == 1 && weak.get(m).get(m).is_none());
            shake(m);
            let revived = m.root(queue.pop(m).unwrap());
            shake(m);
            check_list(m, &m.root(revived.get(m).child), 2);
            assert_eq!(drops.count(), 0);
            drop(revived);
            m.collect();
            assert_eq!((queue.len(), drops.count()), (0, 1));
        });
    }
}

#[test]
fn objects_that_die_together_are_queued_together_large_ones_too() {
    under_both("", |m, _| {
        let (nodes, arrays) = (FinalizationQueue::<Node>::new(m), FinalizationQueue::<[u64]>::new(m));
        let first = node(m, 0, None);
        first.next.set(m, node(m, 1, Some(first)));
        nodes.register(m, first);
        nodes.register(m, first.next.get(m).unwrap());
        arrays.register(m, block(m, 3 * MIB, 9).unwrap());
        shake(m);
        assert_eq!((nodes.len(), arrays.pop(m).unwrap().last()), (2, Some(&9)));
    });
}

#[test]
fn registrations_lapse_with_their_queue_which_refuses_another_heap() {
    under_both("", |m, _| {
        let (queue, drops) = (FinalizationQueue::<Token>::new(m), Drops::default());
        queue.register(m, m.alloc(drops.token()));
        m.collect();
        queue.register(m, m.alloc(drops.token()));
        let foreign = || panic_message(|| queue.pop(&Heap::builder().build().unwrap().attach().unwrap()).is_some());
        assert!(m.blocking(foreign).contains("another heap"));
        drop(queue);
        m.collect();
        assert_eq!(drops.count(), 2);
    });
}

#[test]
fn every_kind_of_object_drops_its_data_once_by_a_collection_or_with_the_heap() {
    let allocate = |m: &Mutator, drops: &Drops| {
        let tailed = m.alloc_tailed(drops.token(), 2, |_| drops.token());
        let large = m.alloc_slice(100_000, |index| (index % 50_000 == 0).then(|| drops.token()));
        let cell = m.alloc(Lock::new(vec![(m.alloc(drops.token()), drops.token())]));
        m.root((tailed, large, tenure::Ephemeron::new(m, cell, drops.token()), cell))
    };
    for collector in collectors() {
        let drops = Drops::default();
        under(collector, "", |m, _| {
            drop(allocate(m, &drops));
            m.collect_young();
            assert_eq!(drops.count(), 8);
            let [old, _surviving] = [(); 2].map(|()| allocate(m, &drops));
            shake(m);
            drop(old);
            m.collect();
            assert_eq!(drops.count(), 16);
            drop(allocate(m, &drops));
        });
        assert_eq!(drops.count(), 32);
    }
}

/// Runs a function when it is dropped.
#[derive(Trace)]
struct OnDrop(Untraced<Box<dyn Fn() + Send + Sync>>);

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0();
    }
}

fn on_drop(work: impl Fn() + Send + Sync + 'static) -> OnDrop {
    OnDrop(Untraced(Box::new(work)))
}

#[test]
#[cfg_attr(panic = "abort", ignore = "it needs unwinding")]
fn a_drop_that_panics_skips_no_other_and_runs_none_twice() {
    for collector in collectors() {
        let drops = Drops::default();
        let allocate = |m: &Mutator| {
            let element = |index| (on_drop(move || assert_ne!(index, 3, "a drop fails")), drops.token());
            (0..10).for_each(|index| _ = m.alloc(element(index)));
            m.alloc_slice(10, element);
        };
        under(collector, "", |m, _| {
            allocate(m);
            shake(m);
            assert_eq!(drops.count(), 20);
            allocate(m);
        });
        assert_eq!(drops.count(), 40);
    }
}

#[test]
fn a_drop_runs_after_the_pause_and_may_use_the_heap_itself() {
    under_both("", |m, _| {
        let (heap, drops) = (m.heap().clone(), Drops::default());
        let root = Mutex::new(Some(m.root(m.alloc(drops.token()))));
        m.alloc(on_drop(move || {
            root.lock().unwrap().take();
            heap.attach().unwrap().collect();
        }));
        m.collect_young();
        assert_eq!(drops.count(), 1);
    });
}

#[test]
fn a_long_chain_of_objects_that_own_roots_is_torn_down_on_a_small_stack() {
    #[derive(Trace)]
    struct Link(Untraced<Option<tenure::GcRoot<Link>>>, Token);

    let test = || {
        for collector in collectors() {
            let drops = Drops::default();
            under(collector, "", |m, _| {
                drop((0..100_000).fold(None, |next, _| Some(m.root(m.alloc(Link(Untraced(next), drops.token()))))));
            });
            assert_eq!(drops.count(), 100_000);
        }
    };
    std::thread::Builder::new().stack_size(256 * KIB).spawn(test).unwrap().join().unwrap();
}

#[test]
fn a_drain_takes_its_own_queues_objects_of_every_age_without_a_collection() {
    under_both("", |m, pauses| {
        let [queue, other] = [(); 2].map(|()| FinalizationQueue::<Node>::new(m));
        let register = |m: &Mutator, value| {
            let object = node(m, value, Some(node(m, value, None)));
            [&queue, &other].iter().for_each(|queue| queue.register(m, object));
            m.root(object)
        };
        let (old, cancelled) = (register(m, 1), register(m, 2));
        shake(m);
        queue.cancel(m, cancelled.get(m));
        drop((old, register(m, 3)));
        pauses.take();
        queue.queue_all(m).unwrap();
        assert!(pauses.take().is_empty() && other.is_empty());
        shake(m);
        let mut values = Vec::from_iter(std::iter::from_fn(|| queue.pop(m)).map(|it| it.next.get(m).unwrap().value));
        values.sort_unstable();
        assert_eq!(values, [1, 3]);
        other.queue_all(m).unwrap();
        assert_eq!(other.len(), 3);
    });
}

#[test]
fn a_drain_during_marking_hands_back_whole_what_had_died_before_it() {
    under(Collector::G1, EAGER_TO_MARK, |m, pauses| {
        let (queue, dead) = (FinalizationQueue::<Node>::new(m), list(m, 10_000));
        queue.register(m, dead.get(m));
        settle(m, pauses);
        drop(dead);
        start_marking(m, pauses);
        queue.queue_all(m).unwrap();
        let revived = m.root(queue.pop(m).unwrap());
        churn(m, 32 * MIB);
        check_list(m, &revived, 10_000);
    });
}
