//! A pause costs what it collects. These tests count what it visits; the benchmarks have the times.

use tenure::events::{PauseKind, Visits};
use tenure::{Collector, Ephemeron, Field, FinalizationQueue, Gc, Lock, Mutator, Trace, Weak};

use crate::g1::{EAGER_TO_MARK, finish_marking, reach_mixed_pause, settle, start_marking};
use crate::support::*;

const MANY: usize = 10_000;

/// Makes many of each thing that a pause could pay for, and returns what keeps them.
fn many_of_everything(m: &Mutator) -> impl Sized + use<> {
    let queue = FinalizationQueue::<u64>::new(m);
    let objects: Vec<Gc<u64>> = (0..MANY as u64).map(|index| m.alloc(index)).collect();
    objects.iter().for_each(|&object| queue.register(m, object));
    objects.iter().for_each(|&object| _ = m.identity_hash(object));
    let roots: Vec<_> = objects.iter().map(|&object| m.root(object)).collect();
    let pins: Vec<_> = objects.iter().map(|&object| m.pin(m.alloc(*object))).collect();
    let each = |&object| {
        (
            Weak::new(m, object),
            Ephemeron::new(m, object, object),
            m.alloc(Lock::new(vec![object])),
            m.alloc(String::new()),
        )
    };
    (queue, roots, pins, m.root(objects.iter().map(each).collect::<Vec<_>>()))
}

#[test]
fn a_young_pause_visits_nothing_that_is_old_and_untouched() {
    under_both("", |m, pauses| {
        let _kept = many_of_everything(m);
        shake(m);
        churn(m, MIB);
        m.collect_young();
        assert_eq!((pauses.last().kind, pauses.last().visits), (PauseKind::Young, Visits::default()));
        assert!(pauses.last().workers.iter().all(|worker| worker.cards + worker.roots == 0));
    });
}

#[test]
fn mixed_pauses_visit_only_what_lies_in_their_regions_or_refers_into_them() {
    for marker in ["-XX:+UseModelledClock", "-XX:ConcGCThreads=1"] {
        under(Collector::G1, &format!("{EAGER_TO_MARK} -XX:-VerifyBeforeGC {marker}"), |m, pauses| {
            let _kept = many_of_everything(m);
            settle(m, pauses);
            // It fills the last of their regions, which would otherwise be sparse too.
            let _padding = list(m, 20_000);
            settle(m, pauses);
            let (drops, mut sparse) = (Drops::default(), Vec::new());
            for _ in 0..10_000 {
                m.safepoint().unwrap();
                sparse.push(m.root(m.alloc(([7u64; 126], drops.token()))));
            }
            settle(m, pauses);
            let sparse: Vec<_> = sparse.into_iter().step_by(10).collect();
            start_marking(m, pauses);
            finish_marking(m, pauses);
            pauses.take();
            reach_mixed_pause(m, pauses);
            let visits = pauses.take().into_iter().map(|pause| pause.visits);
            let [roots, drops_seen, others] = visits.fold([0; 3], |[roots, drops, others], visits| {
                let rest = visits.cell_slots + visits.pins + visits.weak_references + visits.finalizers;
                [roots + visits.roots, drops + visits.drops, others + rest]
            });
            assert!(
                (1..=roots).contains(&drops_seen) && roots <= sparse.len() + 1 && others == 0,
                "{roots} {drops_seen} {others}"
            );
            assert!(sparse.iter().all(|object| object.get(m).0 == [7; 126]) && drops.count() == 9000);
        });
    }
}

#[test]
fn an_object_that_cannot_move_does_not_keep_its_referrers_scanned_for_ever() {
    for is_pinned in [false, true] {
        under_both(UNVERIFIED, |m, pauses| {
            let object = m.alloc_slice(if is_pinned { 1 } else { 4 * MIB }, |_| 0u8);
            let _pin = is_pinned.then(|| m.pin(object));
            let mut slots = vec![m.alloc_slice(1, |_| 0u8); 10 * MANY];
            slots[0] = object;
            let _holders = (m.root(m.alloc(Lock::new(slots.clone()))), m.root(slots));
            (0..20).for_each(|_| m.collect_young());
            assert_eq!(pauses.last().visits, Visits::default());
        });
    }
}

#[test]
fn the_table_of_roots_shrinks_when_they_are_dropped() {
    under_both("", |m, pauses| {
        let (object, mut roots) = (m.alloc(0), Vec::new());
        roots.resize_with(100_000, || m.root(object));
        roots.truncate(10);
        m.collect();
        assert!(pauses.last().visits.roots < 2000, "{:?}", pauses.last().visits);
    });
}

#[test]
fn a_lock_is_scanned_only_while_it_is_written_or_refers_to_young_objects() {
    #[derive(Trace)]
    #[repr(C)]
    struct Neighbours<'m>(Field<'m, u64>, Lock<Vec<Gc<'m, u64>>>, Field<'m, u64>);

    under_both("-XX:MaxTenuringThreshold=1", |m, pauses| {
        let holder = m.root(m.alloc(Neighbours(Field::null(), Lock::new(vec![m.alloc(0); MANY]), Field::null())));
        m.collect();
        let slots_after = |m: &mut Mutator, value: Option<u64>| {
            let holder = holder.get(m);
            [&holder.0, &holder.2].into_iter().for_each(|field| field.set(m, m.alloc(1)));
            value.inspect(|&value| holder.1.lock(m)[MANY - 1] = m.alloc(value));
            m.collect_young();
            pauses.last().visits.cell_slots
        };
        assert_eq!([None, Some(5), None, None].map(|value| slots_after(m, value)), [0, MANY, MANY, 0]);
        assert_eq!(*holder.get(m).1.lock(m)[MANY - 1], 5);
    });
}

#[test]
fn a_deep_stack_that_every_pause_scans_makes_them_no_more_frequent() {
    let pauses_beside = |collector, depth: usize, is_in_lock: bool| {
        let (flags, mut count) = (format!("-Xmx256m -XX:MaxGCPauseMillis=2 -XX:+UseModelledClock {UNVERIFIED}"), 0);
        under(collector, &flags, |m, pauses| {
            let mut root = m.root(vec![m.alloc(0u64); if is_in_lock { 1 } else { depth }]);
            let cell = m.root(m.alloc(Lock::new(vec![m.alloc(0u64); if is_in_lock { depth } else { 1 }])));
            settle(m, pauses);
            for _ in 0..16 * KIB {
                churn(m, 4 * KIB);
                root.borrow_mut(m)[0] = m.alloc(1);
                cell.get(m).lock(m)[0] = m.alloc(1);
            }
            count = pauses.take().len();
        });
        count
    };
    for (collector, is_in_lock) in collectors().flat_map(|collector| [(collector, false), (collector, true)]) {
        let [shallow, deep] = [10, 500_000].map(|depth| pauses_beside(collector, depth, is_in_lock));
        assert!(deep <= shallow.max(8), "{deep} pauses against {shallow}");
    }
}

#[test]
fn ten_times_the_ephemerons_take_ten_times_the_looks_whether_they_live_or_die() {
    for (count, lives) in [(2000, false), (20_000, false), (2000, true), (20_000, true)] {
        under_both("", |m, pauses| {
            let keys: Vec<_> = (0..=count).map(|index| m.alloc(index)).collect();
            let links: Vec<_> = (0..count)
                .map(|step| step * 7919 % count)
                .map(|at| Ephemeron::new(m, keys[at], keys[at + 1]))
                .collect();
            let (links, _first) = (m.root(links), lives.then(|| m.root(keys[0])));
            m.collect_young();
            assert!((count..=4 * count).contains(&pauses.last().visits.weak_references), "{:?}", pauses.last().visits);
            assert!(links.borrow(m).iter().all(|link| link.is_cleared() != lives));
        });
    }
}

#[test]
fn more_dead_objects_than_there_is_room_to_copy_are_dropped_where_they_lie() {
    #[derive(Trace)]
    struct Checked([u64; 500], Token);
    impl Drop for Checked {
        fn drop(&mut self) {
            assert_eq!(self.0, [self.0[0]; 500]);
        }
    }

    for collect in [Mutator::collect_young, Mutator::collect] {
        under_both("-Xms32m -Xmx32m -Xmn28m", |m, pauses| {
            let (drops, held) = (Drops::default(), m.heap().hold_drops());
            let pair = |index| (m.alloc(Checked([index; 500], drops.token())), m.root(m.alloc(index))).1;
            let neighbours: Vec<_> = (0..4000).map(pair).collect();
            collect(m);
            assert!(pauses.last().after.used() > 6 * MIB, "{:?}", pauses.last().after);
            churn(m, 40 * MIB);
            shake(m);
            assert_eq!(drops.count(), 0);
            drop(held);
            m.collect();
            assert!(drops.count() == 4000 && pauses.last().after.used() < MIB, "{:?}", pauses.last().after);
            assert!(neighbours.iter().map(|neighbour| *neighbour.get(m)).eq(0..4000));
        });
    }
}

#[test]
fn one_requested_collection_gives_back_the_memory_of_what_is_dropped_in_place() {
    under_both("-Xms32m -Xmx32m", |m, _| {
        let drops = Drops::default();
        let record = |m: &mut Mutator| m.safepoint().map(|()| m.root(m.alloc(([0u64; 500], drops.token()))));
        drop((0..6000).map(|_| record(m).unwrap()).collect::<Vec<_>>());
        m.collect();
        assert!(drops.count() == 6000 && m.heap().statistics().usage.used() < MIB);
    });
}

#[test]
fn a_heap_that_is_touched_in_advance_is_touched_in_the_pause_that_grows_it() {
    under_both(&format!("-Xms4m -Xmx256m -XX:+AlwaysPreTouch {UNVERIFIED}"), |m, pauses| {
        let _kept = list(m, 500_000);
        m.collect();
        assert!(pauses.any(|pause| pause.phases.iter().any(|phase| phase.0 == "Pre-touch")));
    });
}
