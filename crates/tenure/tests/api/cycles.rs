//! What a cycle does outside its pauses: reading the roots, and processing weak references, finalizers and drops.
//!
//! The modelled clock gives each pause a fixed number of steps, so these tests can stop a cycle where they want it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tenure::events::PauseKind::{Cleanup, ConcurrentStart, Remark};
use tenure::raw::{self, Layout, Ref, SlotKind, SlotLayout};
use tenure::{Collector, Ephemeron, Field, FinalizationQueue, Gc, GcRoot, Mutator, Weak};

use crate::g1::{EAGER_TO_MARK, finish_marking, reach_mixed_pause, settle, start_marking};
use crate::support::*;

/// More than the steps of one pause get through.
const MANY: usize = 300_000;

fn in_steps(test: impl FnOnce(&mut Mutator, &Pauses)) {
    under(Collector::G1, &format!("{EAGER_TO_MARK} {UNVERIFIED} -XX:+UseModelledClock"), test);
}

fn in_steps_and_concurrently(test: impl Fn(&mut Mutator, &Pauses)) {
    in_steps(&test);
    if !cfg!(target_arch = "wasm32") {
        under(Collector::G1, &format!("{EAGER_TO_MARK} {UNVERIFIED} -XX:ConcGCThreads=2"), &test);
    }
}

fn take_a_step(m: &mut Mutator) {
    if m.safepoint_due() { m.safepoint().unwrap() } else { m.collect_young() }
}

fn many<T>(m: &mut Mutator, mut make: impl FnMut(&Mutator, usize) -> T) -> Vec<T> {
    (0..MANY).map(|index| m.safepoint().map(|()| make(m, index)).unwrap()).collect()
}

#[test]
fn no_pause_of_a_cycle_visits_the_roots_and_pins_that_lie_untouched() {
    in_steps_and_concurrently(|m, pauses| {
        let roots = many(m, |m, index| m.root(m.alloc(index)));
        let _pins: Vec<_> = roots[..1000].iter().map(|root| m.pin(root.get(m))).collect();
        settle(m, pauses);
        start_marking(m, pauses);
        finish_marking(m, pauses);
        assert!(!pauses.any(|pause| pause.visits.roots > 10 || pause.visits.pins > 0));
        assert!(roots.iter().map(|root| *root.get(m)).eq(0..MANY));
    });
}

#[test]
fn what_leaves_a_root_before_marking_has_read_it_is_kept() {
    in_steps(|m, pauses| {
        let drops = Drops::default();
        // The table is read from its end.
        let [mut replaced, taken, dropped, orphaned] = [(); 4].map(|()| m.root(m.alloc(drops.token())));
        let mut framed = [Ref::from(Gc::erase(m.alloc(drops.token()))).as_ptr::<u8>()];
        let frame = framed.as_mut_ptr();
        let work = |m: &mut Mutator| {
            let _others = many(m, |m, index| m.root(m.alloc(index)));
            settle(m, pauses);
            start_marking(m, pauses);
            let mut hidden = raw::Handle::new(m);
            // SAFETY: the frame holds a valid reference, and its mutator is active.
            unsafe { hidden.set(m, Ref::from_ptr(frame.replace(std::ptr::null_mut()))) };
            let _hidden = m.root([replaced.get(m), taken.take(m), dropped.get(m), orphaned.get(m)]);
            replaced.set(m, m.alloc(drops.token()));
            drop(dropped);
            m.blocking(|| drop(orphaned));
            finish_marking(m, pauses);
            assert_eq!(drops.count(), 0);
        };
        // SAFETY: the slot is valid, and is used only through `frame`.
        unsafe { raw::with_frame(m, frame, SlotKind::Wide, 1, work) };
    });
}

#[test]
fn a_long_root_is_read_in_slices_whether_or_not_it_changes_meanwhile() {
    for changes in [false, true] {
        in_steps_and_concurrently(|m, pauses| {
            let drops = Drops::default();
            let mut stack = m.root(Vec::<Gc<Token>>::new());
            many(m, |m, _| stack.borrow_mut(m).push(m.alloc(drops.token())));
            settle(m, pauses);
            start_marking(m, pauses);
            if changes {
                stack.borrow_mut(m).reverse();
            }
            finish_marking(m, pauses);
            assert_eq!(drops.count(), 0);
        });
    }
}

#[test]
fn mixed_pauses_update_the_roots_that_were_remembered_concurrently() {
    in_steps_and_concurrently(|m, pauses| {
        let roots = many(m, |m, index| m.root(m.alloc([index; 8])));
        settle(m, pauses);
        let roots: Vec<_> = roots.into_iter().step_by(100).collect();
        let all = m.root(roots.iter().map(|root| root.get(m)).collect::<Vec<_>>());
        start_marking(m, pauses);
        finish_marking(m, pauses);
        reach_mixed_pause(m, pauses);
        churn(m, 16 * MIB);
        assert!(roots.iter().map(|root| root.get(m)[7]).eq((0..MANY).step_by(100)));
        assert!(roots.iter().zip(all.borrow(m)).all(|(root, &object)| Gc::ptr_eq(root.get(m), object)));
    });
}

/// Objects that are dead and old, each with a weak reference, a finalizer and a drop.
struct Doomed {
    weak: GcRoot<[Field<'static, Weak<'static, Token>>]>,
    queue: FinalizationQueue<Token>,
    finalized: Drops,
    others: Drops,
}

impl Doomed {
    fn new(m: &mut Mutator, pauses: &Pauses) -> Self {
        let (queue, finalized, others) = (FinalizationQueue::<Token>::new(m), Drops::default(), Drops::default());
        let weak = m.root(m.alloc_slice(MANY, |_| Field::<Weak<Token>>::null()));
        let objects = many(m, |m, index| {
            let object = m.alloc(finalized.token());
            queue.register(m, object);
            weak.get(m)[index].set(m, m.alloc(Weak::new(m, object)));
            m.root((object, m.alloc(others.token())))
        });
        settle(m, pauses);
        drop(objects);
        Self { weak, queue, finalized, others }
    }

    fn weak<'m>(&self, m: &'m Mutator) -> impl Iterator<Item = Weak<'m, Token>> {
        Gc::as_ref(self.weak.get(m)).iter().map(|slot| *slot.get(m).unwrap())
    }

    fn assert_processed(&self, m: &Mutator) {
        assert!(self.weak(m).all(Weak::is_cleared));
        assert_eq!([self.queue.len(), self.finalized.count(), self.others.count()], [MANY, 0, MANY]);
    }
}

#[test]
fn many_weak_references_finalizers_and_drops_are_processed_a_little_at_a_time() {
    in_steps(|m, pauses| {
        let doomed = Doomed::new(m, pauses);
        start_marking(m, pauses);
        finish_marking(m, pauses);
        doomed.assert_processed(m);
        assert!(pauses.count(Remark) > 1);
        assert!(!pauses.any(|pause| pause.visits.weak_references >= MANY));
    });
}

#[test]
fn many_finalizable_objects_are_rooted_a_little_at_a_time_and_join_their_queue_together() {
    in_steps(|m, pauses| {
        let doomed = Doomed::new(m, pauses);
        start_marking(m, pauses);
        while doomed.queue.is_empty() {
            take_a_step(m);
        }
        assert_eq!(doomed.queue.len(), MANY);
        finish_marking(m, pauses);
        m.collect_young();
        doomed.assert_processed(m);
        assert!(!pauses.any(|pause| pause.visits.roots > 10 || pause.visits.finalizers >= MANY));
    });
}

#[test]
fn all_of_them_are_processed_concurrently_too() {
    under(Collector::G1, &format!("{EAGER_TO_MARK} {UNVERIFIED} -XX:ConcGCThreads=2"), |m, pauses| {
        let doomed = Doomed::new(m, pauses);
        start_marking(m, pauses);
        finish_marking(m, pauses);
        doomed.assert_processed(m);
    });
}

#[test]
fn a_dead_object_cannot_be_read_through_a_weak_reference_that_has_yet_to_be_cleared() {
    in_steps(|m, pauses| {
        let doomed = Doomed::new(m, pauses);
        start_marking(m, pauses);
        while !doomed.weak(m).any(Weak::is_cleared) {
            take_a_step(m);
        }
        assert!(!doomed.weak(m).all(Weak::is_cleared));
        assert!(doomed.weak(m).all(|weak| weak.get(m).is_none()));
        finish_marking(m, pauses);
        doomed.assert_processed(m);
    });
}

#[test]
fn a_full_collection_finishes_the_processing_that_it_cuts_short_in_any_stage() {
    for remarks in 1..=5 {
        in_steps(|m, pauses| {
            let doomed = Doomed::new(m, pauses);
            start_marking(m, pauses);
            while pauses.count(Remark) < remarks {
                take_a_step(m);
            }
            assert_eq!(pauses.count(Cleanup), 0);
            m.collect();
            doomed.assert_processed(m);
        });
    }
}

#[test]
fn a_chain_of_ephemerons_is_followed_outside_the_remark() {
    const LINKS: usize = 2000;
    in_steps_and_concurrently(|m, pauses| {
        let drops = Drops::default();
        let keys: Vec<_> = (0..2 * LINKS).map(|_| m.alloc(drops.token())).collect();
        let links =
            keys.chunks(LINKS).flat_map(|chain| chain.windows(2)).map(|pair| Ephemeron::new(m, pair[0], pair[1]));
        let _kept = m.root((keys[0], links.collect::<Vec<_>>()));
        let second_chain = m.root(keys[LINKS]);
        settle(m, pauses);
        drop(second_chain);
        start_marking(m, pauses);
        finish_marking(m, pauses);
        assert_eq!(drops.count(), LINKS);
        assert!(!pauses.any(|pause| pause.visits.weak_references >= LINKS));
    });
}

#[test]
fn a_dead_object_that_stays_in_place_as_marking_starts_is_dropped_by_that_cycle() {
    static DESTROYED: AtomicUsize = AtomicUsize::new(0);
    in_steps(|m, pauses| {
        // SAFETY: the destructor reads nothing.
        let layout = unsafe { Layout::fixed("Immovable", 16).destroy(|_| _ = DESTROYED.fetch_add(1, Relaxed)) };
        let heap = m.heap().clone();
        let immovable = heap.define_type(layout.immovable()).unwrap();
        let holder = m.root(m.alloc(Field::<u64>::null()));
        settle(m, pauses);
        let _growth = rooted_block(m, 6 * MIB, 0);
        m.collect_young();
        // SAFETY: the holder is one wide slot, which nothing reads as a `Field` again.
        unsafe {
            raw::store(m, Ref::from(Gc::erase(holder.take(m))).field(8), raw::try_allocate(m, immovable, 0).ok())
        };
        m.collect_young();
        assert_eq!((pauses.last().kind, DESTROYED.load(Relaxed)), (ConcurrentStart, 0));
        finish_marking(m, pauses);
        assert_eq!(DESTROYED.load(Relaxed), 1);
    });
}

/// A weak table whose keys are all dead, and whose values are in turn dead and held elsewhere.
struct DoomedTable {
    table: raw::Handle,
    held: GcRoot<usize>,
}

impl DoomedTable {
    fn new(m: &mut Mutator, pauses: &Pauses) -> Self {
        let wide = |at| SlotLayout::new(at, SlotKind::Wide);
        let layout = Layout::weak_table("Table", 16, 16).with_element_slot(wide(0).weak()).with_element_slot(wide(8));
        let (heap, mut table, held) = (m.heap().clone(), raw::Handle::new(m), m.root(m.alloc(0usize)));
        let keys = many(m, |m, index| m.root(m.alloc((index, index))));
        // SAFETY: the type is the heap's.
        let object = unsafe { raw::allocate(m, heap.define_type(layout).unwrap(), MANY) }.unwrap();
        // SAFETY: it is new.
        unsafe { table.set(m, Some(object)) };
        let doomed = Self { table, held };
        for (index, key) in keys.iter().enumerate() {
            m.safepoint().unwrap();
            let value = if index % 2 == 0 { doomed.held.get(m) } else { m.alloc(index) };
            doomed.write(m, index, [Gc::erase(key.get(m)).into(), Gc::erase(value).into()]);
        }
        settle(m, pauses);
        doomed
    }

    fn slots(&self, m: &Mutator, index: usize) -> [*mut Option<Ref>; 2] {
        [16, 24].map(|offset| self.table.get(m).unwrap().field(offset + 16 * index))
    }

    fn write(&self, m: &Mutator, index: usize, entry: [Ref; 2]) {
        for (slot, value) in self.slots(m, index).into_iter().zip(entry) {
            // SAFETY: the slots are the layout's, and the key is written first.
            unsafe { raw::store(m, slot, Some(value)) };
        }
    }

    /// It runs no barrier, and so may only tell null from the rest.
    fn peek(&self, m: &Mutator, index: usize) -> [bool; 2] {
        // SAFETY: the slots are the layout's.
        self.slots(m, index).map(|slot| unsafe { raw::load(slot) }.is_some())
    }
}

#[test]
fn the_entries_of_a_weak_table_are_cleared_a_little_at_a_time() {
    in_steps_and_concurrently(|m, pauses| {
        let doomed = DoomedTable::new(m, pauses);
        start_marking(m, pauses);
        finish_marking(m, pauses);
        assert!((0..MANY).all(|index| doomed.peek(m, index) == [false; 2]));
        assert!(!pauses.any(|pause| pause.visits.weak_references >= MANY));
    });
}

#[test]
fn an_entry_that_awaits_its_clearing_goes_whole_when_its_key_is_read_and_keeps_what_is_then_written() {
    in_steps(|m, pauses| {
        let doomed = DoomedTable::new(m, pauses);
        start_marking(m, pauses);
        while (0..MANY).all(|index| doomed.peek(m, index)[0]) {
            take_a_step(m);
        }
        let waiting = Vec::from_iter((0..MANY).filter(|&index| doomed.peek(m, index) == [true; 2]).take(200));
        let (read, written) = waiting.split_at(100);
        for &index in read {
            // SAFETY: that is the key.
            unsafe { raw::before_weak_load(m, doomed.slots(m, index)[0], SlotKind::Wide) };
            assert_eq!(doomed.peek(m, index), [false; 2]);
        }
        written.iter().for_each(|&index| doomed.write(m, index, [Gc::erase(doomed.held.get(m)).into(); 2]));
        finish_marking(m, pauses);
        assert!((0..MANY).all(|index| doomed.peek(m, index) == [written.contains(&index); 2]));
    });
}

#[test]
fn a_value_lives_on_when_its_waiting_entry_loses_a_key_that_a_young_pause_could_free() {
    in_steps(|m, pauses| {
        let (doomed, drops) = (DoomedTable::new(m, pauses), Drops::default());
        let key = rooted_block(m, MIB, 0);
        doomed.write(m, 0, [Gc::erase(key.take(m)).into(), Gc::erase(m.alloc(drops.token())).into()]);
        let mut key = raw::Handle::new(m);
        // SAFETY: no pause has run since it was written.
        unsafe { key.set(m, raw::load(doomed.slots(m, 0)[0])) };
        let _growth = rooted_block(m, 6 * MIB, 0);
        m.collect_young();
        drop(key);
        while pauses.count(ConcurrentStart) == 0 {
            m.collect_young();
        }
        // By then the marking is over but for its remark, and the entry has been indexed.
        while !m.safepoint_due() {
            m.collect_young();
        }
        assert!(doomed.peek(m, 0) == [true; 2] && pauses.count(Remark) == 0);
        // SAFETY: that is the key.
        unsafe { raw::store(m, doomed.slots(m, 0)[0], Some(Gc::erase(doomed.held.get(m)).into())) };
        m.collect_young();
        finish_marking(m, pauses);
        m.collect_young();
        assert_eq!(drops.count(), 0);
    });
}
