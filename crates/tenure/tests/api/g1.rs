//! G1's hard paths. Each test forces one, and shows from the events that it ran.

use std::time::Duration;

use tenure::events::PauseKind::{Cleanup, ConcurrentStart, Full, Mixed, Remark, Young};
use tenure::raw::{self, Handle, Layout, Ref, SlotKind, SlotLayout};
use tenure::{Collector, Ephemeron, Field, FinalizationQueue, Gc, Lock, Mutator, Weak};

use crate::pins::Witness;
use crate::support::*;
use crate::threads::on_threads;

/// Over 4 MiB of list, which only one thread can mark, and which earns the cycle a background thread.
const BALLAST: u64 = 200_000;

pub const EAGER_TO_MARK: &str =
    "-Xms48m -Xmx48m -XX:G1HeapRegionSize=256k -XX:InitiatingHeapOccupancyPercent=1 -XX:-G1UseAdaptiveIHOP";

/// Runs `test` with marking inside pauses by the modelled clock, and then on the background thread.
fn with_both_markers(test: impl Fn(&mut Mutator, &Pauses)) {
    for marker in ["-XX:+UseModelledClock", "-XX:ConcGCThreads=1"] {
        println!("with {marker}");
        under(
            Collector::G1,
            &format!("{EAGER_TO_MARK} -XX:MaxTenuringThreshold=1 -XX:-VerifyBeforeGC {marker}"),
            |m, pauses| {
                let ballast = list(m, BALLAST);
                test(m, pauses);
                check_list(m, &ballast, BALLAST);
            },
        );
    }
}

/// Makes everything old and compact, and forgets the pauses so far.
pub fn settle(m: &mut Mutator, pauses: &Pauses) {
    m.collect();
    pauses.take();
}

/// Grows the old generation until marking starts. Only a safepoint runs the remark, so marking lasts until the caller's.
pub fn start_marking(m: &mut Mutator, pauses: &Pauses) {
    let _growth = m.root(block(m, 6 * MIB, 0).unwrap());
    while pauses.count(ConcurrentStart) == 0 {
        assert!(pauses.count(Young) < 3, "marking does not start");
        m.collect_young();
    }
}

/// Runs the cycle to its clean-up.
pub fn finish_marking(m: &mut Mutator, pauses: &Pauses) {
    while pauses.count(Cleanup) == 0 {
        if m.safepoint_due() {
            m.safepoint().unwrap();
        } else if pauses.last().phases.iter().any(|phase| phase.0 == "Marking Step") {
            m.collect_young();
        } else {
            std::thread::yield_now();
        }
    }
    assert!(pauses.count(Remark) > 0 && pauses.count(Full) == 0);
}

/// Runs young pauses until one is mixed. The background thread works only between them, so the gaps grow.
pub fn reach_mixed_pause(m: &mut Mutator, pauses: &Pauses) {
    while pauses.count(Mixed) == 0 {
        let young_pauses = pauses.count(Young);
        assert!(young_pauses < 2000, "no mixed pause");
        std::thread::sleep(Duration::from_micros(50 * young_pauses as u64));
        m.collect_young();
    }
}

#[test]
fn mixed_pauses_evacuate_sparse_regions_round_pins_and_update_every_kind_of_referrer() {
    with_both_markers(|m, pauses| {
        let blocks: Vec<_> = (0..10_000).map(|index| rooted_block(m, KIB, index)).collect();
        let slots = m.root(m.alloc_slice(1000, |index| Field::<[u64]>::new(m, blocks[10 * index].get(m))));
        let cell = m.root(m.alloc(Lock::new(vec![blocks[2001].get(m)])));
        let weak = m.root(Weak::new(m, blocks[4000].get(m)));
        settle(m, pauses);
        let witnesses = [1, 5001].map(|index| Witness::of(m, blocks[index].get(m)));
        let (rooted, hash) = (m.root(blocks[7001].get(m)), m.identity_hash(blocks[7001].get(m)));
        let places: Vec<usize> = slots.get(m).iter().map(|slot| address(slot.get(m).unwrap())).collect();
        drop(blocks);

        start_marking(m, pauses);
        finish_marking(m, pauses);
        reach_mixed_pause(m, pauses);
        let mixed = pauses.last();
        assert!(mixed.after.old.used < mixed.before.old.used && pauses.count(Full) == 0);
        let blocks: Vec<Gc<[u64]>> = slots.get(m).iter().map(|slot| slot.get(m).unwrap()).collect();
        assert!(blocks.iter().zip(places).any(|(&block, place)| address(block) != place));
        assert!(blocks.iter().map(|block| block[125]).eq((0..10_000).step_by(10)));
        assert_eq!((cell.get(m).lock(m)[0][0], weak.get(m).get(m).unwrap()[0]), (2001, 4000));
        assert_eq!((rooted.get(m)[0], m.identity_hash(rooted.get(m))), (7001, hash));
        witnesses.iter().for_each(|witness| witness.check(m));
    });
}

#[test]
fn young_pauses_in_the_middle_of_marking_promote_objects_that_the_cycle_keeps() {
    with_both_markers(|m, pauses| {
        let drops = Drops::default();
        let dead = m.root(m.alloc(drops.token()));
        settle(m, pauses);
        drop(dead);
        start_marking(m, pauses);
        let born = m.root(m.alloc((node(m, 1, Some(node(m, 0, None))), drops.token())));
        (0..2).for_each(|_| m.collect_young());
        assert!(pauses.last().kind == Young && pauses.last().promoted > 0 && pauses.count(Remark) == 0);
        finish_marking(m, pauses);
        check_list(m, &m.root(born.get(m).0), 2);
        assert_eq!(drops.count(), 1);
    });
}

/// Hides objects from the marker while it runs, by way of `run`: out of slots, a lock cell and weak references that lie
/// at the end of a long chain, and into a root, which marking does not look at again.
fn hide_objects_during_marking(run: impl Fn(&mut Mutator, &(dyn Fn(&mut Mutator) + Sync))) {
    #[derive(tenure::Trace)]
    struct Holder<'m> {
        slot: Field<'m, Token>,
        narrow: tenure::NarrowField<'m, Token>,
        cell: Lock<Vec<Gc<'m, Token>>>,
        weak: Weak<'m, Token>,
        ephemeron: Gc<'m, Ephemeron<'m, Token, Gc<'m, Token>>>,
    }
    #[derive(tenure::Trace)]
    struct Link<'m>(Option<Gc<'m, Link<'m>>>, Option<Gc<'m, Holder<'m>>>);

    with_both_markers(|m, pauses| {
        let drops = Drops::default();
        let token = || m.alloc(drops.token());
        let keys = [token(), token()];
        let holder = m.alloc(Holder {
            slot: Field::new(m, token()),
            narrow: Field::new(m, token()),
            cell: Lock::new(vec![token()]),
            weak: Weak::new(m, keys[0]),
            ephemeron: Ephemeron::new(m, keys[1], token()),
        });
        let chain = (0..50_000).fold(m.alloc(Link(None, Some(holder))), |next, _| m.alloc(Link(Some(next), None)));
        let (chain, keys, hidden) = (m.root(chain), m.root(keys), std::sync::Mutex::new(Vec::new()));
        settle(m, pauses);
        drop(keys);

        start_marking(m, pauses);
        run(m, &|m| {
            let holder = std::iter::successors(Some(chain.get(m)), |link| link.0).find_map(|link| link.1).unwrap();
            let key = holder.ephemeron.get(m).unwrap().0;
            let taken =
                [holder.slot.get(m), holder.narrow.get(m), holder.cell.lock(m).pop(), holder.weak.get(m), Some(key)];
            holder.slot.set(m, None);
            holder.narrow.set(m, None);
            hidden.lock().unwrap().push(m.root(taken.map(Option::unwrap)));
        });
        assert_eq!(pauses.count(Remark), 0);
        finish_marking(m, pauses);
        assert_eq!(drops.count(), 0);
    });
}

#[test]
fn references_that_move_during_marking_keep_their_objects() {
    hide_objects_during_marking(|m, hide| hide(m));
}

#[test]
fn a_thread_that_attaches_and_exits_during_marking_logs_what_it_overwrites() {
    hide_objects_during_marking(|m, hide| on_threads(m, 1, |m, _| hide(m)));
}

#[test]
fn a_lock_cell_that_was_taken_on_the_stack_during_another_heaps_marking_is_still_scanned() {
    under(Collector::G1, EAGER_TO_MARK, |m, pauses| {
        let (cell, drops) = (Lock::new(None), Drops::default());
        m.blocking(|| {
            under(Collector::G1, EAGER_TO_MARK, |other, pauses| {
                start_marking(other, pauses);
                drop(cell.lock(other));
            });
        });
        let cell = m.alloc(cell);
        *cell.lock(m) = Some(m.alloc(drops.token()));
        let _cell = m.root(cell);
        start_marking(m, pauses);
        finish_marking(m, pauses);
        assert_eq!(drops.count(), 0);
    });
}

#[test]
fn a_cycle_that_spills_marks_a_whole_graph_and_one_that_is_cut_short_leaves_nothing_spilled() {
    for marker in ["-XX:+UseModelledClock", "-XX:ConcGCThreads=1"] {
        under(Collector::G1, &format!("{EAGER_TO_MARK} -XX:TaskQueueSize=2 {marker}"), |m, pauses| {
            let doomed = Tangle::new(m, 100_000);
            settle(m, pauses);
            start_marking(m, pauses);
            drop(doomed);
            let tangle = Tangle::new(m, 70_000);
            settle(m, pauses);
            start_marking(m, pauses);
            finish_marking(m, pauses);
            tangle.check(m);
        });
    }
}

#[test]
fn the_remark_clears_weak_references_and_queues_objects_for_finalization() {
    with_both_markers(|m, pauses| {
        let (queue, object) = (FinalizationQueue::<Node>::new(m), list(m, 3));
        let weak = m.root(Weak::new(m, object.get(m)));
        queue.register(m, object.get(m));
        settle(m, pauses);
        drop(object);
        start_marking(m, pauses);
        finish_marking(m, pauses);
        assert!(weak.get(m).get(m).is_none());
        check_list(m, &m.root(queue.pop(m).unwrap()), 3);
    });
}

#[test]
fn humongous_objects_are_reclaimed_eagerly_during_marking() {
    with_both_markers(|m, pauses| {
        settle(m, pauses);
        let in_snapshot = m.root(block(m, MIB, 1).unwrap());
        let with_references = m.root(m.alloc_slice(100_000, |index| (index == 0).then(|| m.alloc(1))));
        start_marking(m, pauses);
        drop((in_snapshot, with_references, block(m, MIB, 2)));
        m.collect_young();
        // The third is the growth that started marking. The marker may yet read the one with references, so it waits.
        assert_eq!((pauses.last().eagerly_reclaimed, pauses.count(Remark)), (3, 0));
        let in_their_place = m.root(block(m, 8 * MIB, u64::MAX).unwrap());
        finish_marking(m, pauses);
        m.collect_young();
        assert_eq!((pauses.last().after.humongous.used, in_their_place.get(m)[0]), (8 * MIB, u64::MAX));
    });
}

#[test]
fn an_evacuation_that_fails_during_marking_leaves_a_whole_heap() {
    with_both_markers(|m, pauses| {
        settle(m, pauses);
        start_marking(m, pauses);
        let pair = |index| m.alloc((block(m, 2 * KIB, index).unwrap(), block(m, KIB, 0).map(drop).is_ok()));
        let kept = m.root((0..10_500).map(pair).collect::<Vec<_>>());
        m.collect_young();
        assert!(pauses.any(|pause| pause.evacuation_failed) && pauses.count(Remark) == 0);
        churn(m, 16 * MIB);
        assert!(kept.borrow(m).iter().map(|pair| pair.0[250]).eq(0..10_500));
    });
}

#[test]
fn a_full_collection_cuts_marking_short_and_the_next_cycle_starts_afresh() {
    with_both_markers(|m, pauses| {
        settle(m, pauses);
        start_marking(m, pauses);
        let cycles = m.heap().statistics().marking_cycles;
        settle(m, pauses);
        start_marking(m, pauses);
        finish_marking(m, pauses);
        assert_eq!(m.heap().statistics().marking_cycles, cycles + 1);
    });
}

#[test]
fn an_eden_that_all_survives_is_promoted_in_place_whatever_is_pinned() {
    for clock in ["-XX:+UseModelledClock", "-XX:-UseModelledClock"] {
        under(Collector::G1, &format!("-Xms32m -Xmx32m -Xmn30m -XX:G1HeapRegionSize=64k {clock}"), |m, pauses| {
            let drops = Drops::default();
            let link = |m: &mut Mutator, index| m.safepoint().map(|()| m.root(m.alloc(([index; 500], drops.token()))));
            let _lasting_pin = m.pin(m.alloc(0));
            let kept: Vec<_> = (0..6800u64).map(|index| link(m, index).unwrap()).collect();
            assert!(pauses.any(|pause| pause.phases.iter().any(|phase| phase.0 == "Promote In Place")));
            assert!(kept.iter().map(|object| object.get(m).0[499]).eq(0..6800));
            drop(kept);
            m.collect();
            assert_eq!(drops.count(), 6800);
        });
    }
}

#[test]
fn a_full_collection_moves_humongous_objects() {
    with_both_markers(|m, pauses| {
        let array = |index| m.root(m.alloc_slice(200_000, |at| (at == 199_999).then(|| m.alloc(index))));
        let mut arrays: Vec<_> = (0..8).map(array).collect();
        arrays.sort_by_key(|array| address(array.get(m)));
        let kept = arrays.pop().unwrap();
        let identify = |m: &Mutator| (*kept.get(m)[199_999].unwrap(), m.identity_hash(kept.get(m)));
        let (place, identity) = (address(kept.get(m)), identify(m));
        drop(arrays);
        m.collect();
        assert!(address(kept.get(m)) < place && identify(m) == identity);
        assert_eq!(pauses.last().after.humongous.regions, (200_000 * size_of::<usize>()).div_ceil(256 * KIB));
    });
}

#[test]
fn a_cycle_frees_dead_regions_and_shrinks_the_heap_without_a_full_collection() {
    for marker in ["-XX:+UseModelledClock", "-XX:ConcGCThreads=1"] {
        // Above the soft limit, the heap's size follows its live data alone, and no measured speed.
        let sizes = "-Xmx256m -XX:SoftMaxHeapSize=16m";
        let flags = format!("{sizes} -XX:InitiatingHeapOccupancyPercent=1 -XX:-G1UseAdaptiveIHOP {marker}");
        under(Collector::G1, &flags, |m, pauses| {
            let kept: Vec<_> = (0..2000).map(|_| m.root(m.alloc([0u64; 4095]))).collect();
            settle(m, pauses);
            drop(kept);
            let _growth = m.root(block(m, 24 * MIB, 0).unwrap());
            start_marking(m, pauses);
            finish_marking(m, pauses);
            let clean_up = pauses.last();
            assert!(
                pauses.any(|pause| pause.before.old.used > 60 * MIB) && clean_up.after.old.used < MIB,
                "{clean_up:?}"
            );
            assert!(clean_up.after.capacity < clean_up.before.capacity, "{clean_up:?}");
        });
    }
}

#[test]
fn try_lock_never_fails_on_account_of_the_marker() {
    with_both_markers(|m, pauses| {
        let cells = m.root(m.alloc_slice(16, |_| m.alloc(Lock::new(vec![m.alloc(1); 50_000]))));
        settle(m, pauses);
        start_marking(m, pauses);
        for cell in cells.get(m).iter() {
            assert!(cell.try_lock(m).is_some());
            std::thread::yield_now();
        }
        finish_marking(m, pauses);
    });
}

#[test]
fn live_objects_of_any_one_size_fill_most_of_the_limit() {
    let region = 256 * KIB;
    for size in [region / 4 + 8, region / 3 + 1000, region / 2 + 8, region + 8, region * 3 / 2, 2 * region + 8, MIB] {
        under(Collector::G1, "-XX:G1HeapRegionSize=256k -XX:-VerifyBeforeGC", |m, _| {
            let mut kept = Vec::new();
            while let Ok(block) = m.retry(|m| Ok(m.root(block(m, size / 8 * 8, kept.len() as u64)?))) {
                kept.push(block);
            }
            assert!(kept.len() * size > 16 * MIB / 100 * 85, "{} objects of {size} bytes", kept.len());
            assert!(kept.iter().zip(0..).all(|(block, fill)| block.get(m).iter().all(|&word| word == fill)));
        });
    }
}

#[test]
fn what_is_promoted_into_holes_during_marking_is_kept_by_the_cycle() {
    with_both_markers(|m, pauses| {
        let carpet: Vec<_> = (0..4000).map(|index| rooted_block(m, KIB, index)).collect();
        settle(m, pauses);
        let pins: Vec<_> = carpet.iter().step_by(16).map(|block| m.pin(block.get(m))).collect();
        let pinned = pins.iter().map(|pin| pin.as_ptr().addr());
        let among_pins = pinned.clone().min().unwrap()..pinned.max().unwrap();
        drop(carpet);
        settle(m, pauses);
        start_marking(m, pauses);
        let drops = Drops::default();
        let born = m.root((0..2000).map(|index| m.alloc(([index; 100], drops.token()))).collect::<Vec<_>>());
        (0..2).for_each(|_| m.collect_young());
        assert!(
            born.borrow(m).iter().any(|&object| among_pins.contains(&address(object))) && pauses.count(Remark) == 0
        );
        finish_marking(m, pauses);
        churn(m, 4 * MIB);
        assert!(born.borrow(m).iter().map(|object| object.0[99]).eq(0..2000) && drops.count() == 0);
    });
}

#[test]
fn a_value_read_from_a_weak_table_outlives_an_entry_that_a_young_pause_clears_during_marking() {
    under(Collector::G1, &format!("{EAGER_TO_MARK} {UNVERIFIED} -XX:+UseModelledClock"), |m, pauses| {
        let (heap, drops, wide) = (m.heap().clone(), Drops::default(), |at| SlotLayout::new(at, SlotKind::Wide));
        let table = Layout::weak_table("Table", 16, 16).with_element_slot(wide(0).weak()).with_element_slot(wide(8));
        let link = Layout::fixed("Link", 16).with_slot(wide(8));
        let [table, link] = [table, link].map(|layout| heap.define_type(layout).unwrap());
        let (mut chain, mut held) = (Handle::new(m), Handle::new(m));
        // SAFETY: the slots are the layouts', and no reference is kept across a call that may collect.
        unsafe {
            let table = raw::allocate(m, table, 1).unwrap();
            raw::store(m, table.field(24), Some(Ref::from(Gc::erase(m.alloc(drops.token())))));
            chain.set(m, Some(table));
            // The marker comes to the table last.
            for _ in 0..2 * BALLAST {
                let link = raw::allocate(m, link, 0).unwrap();
                raw::store(m, link.field(8), chain.get(m));
                chain.set(m, Some(link));
            }
            settle(m, pauses);
            start_marking(m, pauses);
            let table = (0..2 * BALLAST).fold(chain.get(m), |link, _| raw::load(link.unwrap().field(8))).unwrap();
            raw::store(m, table.field(16), Some(raw::try_allocate(m, link, 0).unwrap()));
            held.set(m, raw::load(table.field(24)));
        }
        m.collect_young();
        finish_marking(m, pauses);
        assert_eq!(drops.count(), 0);
        drop(held);
        m.collect();
        assert_eq!(drops.count(), 1, "the entry has not been cleared");
    });
}

#[test]
fn a_young_pause_that_comes_before_a_drain_leaves_it_a_humongous_object() {
    under(Collector::G1, "-Xms64m -Xmx64m -XX:G1HeapRegionSize=256k", |m, pauses| {
        let (heap, queue) = (m.heap().clone(), FinalizationQueue::<[u64]>::new(m));
        let large = rooted_block(m, MIB, 7);
        m.collect_young();
        m.safepoint().unwrap();
        pauses.take();
        queue.register(m, large.get(m));
        drop(large);
        assert!(!m.safepoint_due());
        std::thread::scope(|scope| {
            let other = scope.spawn(|| heap.attach().unwrap().collect_young());
            while !m.safepoint_due() {
                std::thread::yield_now();
            }
            queue.queue_all(m).unwrap();
            m.blocking(|| other.join().unwrap());
        });
        let pauses = Vec::from_iter(pauses.take().iter().map(|pause| (pause.kind, pause.eagerly_reclaimed)));
        assert_eq!(pauses[0], (Young, 0));
        assert!(queue.pop(m).unwrap().iter().all(|&word| word == 7) && queue.is_empty());
    });
}

#[test]
fn a_store_within_one_region_dirties_no_card_even_in_a_humongous_object() {
    under(Collector::G1, "-XX:G1HeapRegionSize=256k", |m, pauses| {
        let array = m.root(m.alloc_slice(MIB / 8, |_| Field::<tenure::Opaque>::null()));
        m.collect_young();
        array.get(m)[0].set(m, Gc::erase(array.get(m)));
        m.collect_young();
        assert!(pauses.last().workers.iter().all(|worker| worker.cards == 0));
        drop(array);
        m.collect_young();
        assert_eq!(pauses.last().after.humongous.used, 0);
    });
}
