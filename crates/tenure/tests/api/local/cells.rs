//! The two cells, and their barriers.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tenure::events::PauseKind;
use tenure::local::{Cell, DynBox, GcVec, Ref, RefCell, RefMut};
use tenure::{Collector, Gc, Shape, Trace, Tracer, Weak, dyn_object};

use super::*;

#[test]
fn a_cell_has_the_size_of_its_value_and_an_optional_one_is_traced() {
    assert_eq!(
        (size_of::<Cell<Value>>(), size_of::<Option<Cell<Gc<u8>>>>()),
        (size_of::<Value>(), 2 * size_of::<usize>())
    );
    local_under_both("", |m, _| {
        let cells = m.root(m.alloc([None, Some(Cell::new(m.alloc(1)))]));
        shake(m);
        cells.get(m)[1].as_ref().unwrap().set(m, m.alloc(2));
        shake(m);
        assert_eq!(cells.get(m).each_ref().map(|cell| cell.as_ref().map(|cell| *cell.get())), [None, Some(2)]);
    });
}

#[test]
fn a_write_is_found_wherever_its_value_lies_across_two_cards() {
    type Record<'m> = (Cell<Value<'m>>, RefCell<[Value<'m>; 2]>, RefCell<Vec<Value<'m>>>, Cell<[Value<'m>; 17]>, u64);
    // The record's size is an odd number of words, so every field comes to lie at every offset of a card.
    assert!((size_of::<Record>() / 8).is_multiple_of(2) || cfg!(target_pointer_width = "32"));
    local_under_both("", |m, _| {
        let records = m.root(m.alloc_slice(32, |_| m.alloc(Record::default())));
        for index in 0..4 * 32 {
            m.collect();
            let (record, new) = (records.get(m)[index / 4], Value::of(m, 7));
            match index % 4 {
                0 => record.0.set(m, new),
                1 => record.1.borrow_mut(m)[1] = new,
                2 => record.2.borrow_mut(m).push(new),
                _ => record.3.set(m, std::array::from_fn(|index| if index == 16 { new } else { Value::Nil })),
            }
            m.collect_young();
        }
        for record in records.get(m).iter() {
            let values = [record.0.get(), record.1.borrow()[1], record.2.borrow()[0], record.3.get()[16]];
            assert_eq!(values.map(Value::number), [7; 4]);
        }
    });
}

#[test]
fn what_is_taken_out_of_any_cell_during_marking_stays_alive() {
    #[derive(Trace, Default)]
    struct Holder<'m> {
        /// A write to it dirties the card of the others, which must not pass for their having been logged.
        neighbour: Cell<Value<'m>>,
        cell: Cell<Value<'m>>,
        small: RefCell<Value<'m>>,
        owning: RefCell<Vec<Value<'m>>>,
        list: List<'m>,
    }
    while_marking(
        |m| {
            let holder = m.alloc(Holder::default());
            let values = [1, 3, 5, 7, 9].map(|number| m.alloc(number));
            let [a, b, c, d, e] = values.map(Value::Boxed);
            holder.cell.set(m, a);
            *holder.small.borrow_mut(m) = b;
            holder.owning.borrow_mut(m).push(c);
            holder.list.borrow_mut(m).extend_from_slice(m, &[d, e]).unwrap();
            // The marker comes to the holder only by way of a long chain, in which it is the last.
            let chain = (0..100_000).fold(Gc::erase(holder), |next, _| Gc::erase(m.alloc(next)));
            m.root((chain, values.map(|value| Weak::new(m, value)), Vec::<Value>::new()))
        },
        |m, root| {
            let (chain, _, taken) = root.borrow_mut(m);
            let last = std::iter::successors(Some(*chain), |&link| Gc::downcast_ref(link).copied()).last().unwrap();
            let holder = Gc::downcast_ref::<Holder>(last).unwrap();
            holder.neighbour.set(m, Value::of(m, 11));
            taken.push(holder.cell.get());
            holder.cell.set(m, Value::Nil);
            taken.push(std::mem::take(&mut holder.small.borrow_mut(m)));
            taken.extend(holder.owning.borrow_mut(m).pop());
            let mut list = holder.list.borrow_mut(m);
            taken.push(std::mem::take(&mut list.slice_mut(m, ..1)[0]));
            taken.extend(list.pop(m));
        },
        |m, root| {
            let (_, watchers, taken) = root.borrow(m);
            assert_eq!(watchers.map(Weak::is_cleared), [false; 5]);
            assert!(taken.iter().map(|value| value.number()).eq([1, 3, 5, 7, 9]));
        },
    );
}

/// Counts its scans: apart, those that begin while the heap's thread says that it is running.
#[derive(Clone, Copy)]
struct Witness<'m>(Gc<'m, u8>, &'static [AtomicUsize; 3]);

const IS_RUNNING: usize = 0;
const SCANS: usize = 1;
const INTRUSIONS: usize = 2;

// SAFETY: it visits its reference, and writes only atomics that are outside the heap.
unsafe impl<'m> Trace<'m> for Witness<'m> {
    type At<'a> = Witness<'a>;
    const SHAPE: Shape = Shape::LEAF.variant_field(<Gc<'m, u8>>::SHAPE);

    unsafe fn trace(this: *const Self, tracer: &mut Tracer<'_>) {
        // SAFETY: by the caller.
        unsafe {
            let counts = (*this).1;
            counts[SCANS + counts[IS_RUNNING].load(Relaxed)].fetch_add(1, Relaxed);
            tracer.visit(&raw const (*this).0);
        }
    }
}

#[test]
fn nothing_reads_a_local_heap_outside_a_pause() {
    let flags = format!(
        "{UNVERIFIED} -Xmx64m -Xmn1m -XX:ConcGCThreads=2 -XX:InitiatingHeapOccupancyPercent=1 -XX:-G1UseAdaptiveIHOP"
    );
    local_under(Collector::G1, &flags, |m, pauses| {
        let counts: &[AtomicUsize; 3] = Box::leak(Box::default());
        let cells = m.root(m.alloc_slice(300_000, |_| Cell::new(None::<Gc<Witness>>)));
        for step in 0..3_000_000 {
            m.safepoint().unwrap();
            counts[IS_RUNNING].store(1, Relaxed);
            cells.get(m)[step % 300_000].set(m, Some(m.alloc(Witness(m.alloc(0), counts))));
            counts[IS_RUNNING].store(0, Relaxed);
            if step % 4096 == 0 && pauses.count(PauseKind::Cleanup) >= 3 {
                break;
            }
        }
        assert!(pauses.count(PauseKind::Cleanup) >= 3 && counts[SCANS].load(Relaxed) > 0);
        assert_eq!(counts[INTRUSIONS].load(Relaxed), 0);
    });
}

#[test]
fn a_ref_cell_lends_to_many_readers_or_one_writer() {
    local_under_both("", |m, _| {
        let cell = m.alloc(RefCell::new((1, m.alloc(2))));
        let (first, second) = (cell.borrow(), Ref::map(cell.borrow(), |pair| &pair.1));
        assert!(first.0 + **second == 3 && cell.try_borrow_mut(m).is_none());
        drop(first);
        assert!(panic_message(|| cell.borrow_mut(m)).contains("already borrowed"));
        drop(second);

        let mut number = RefMut::map(cell.borrow_mut(m), |pair| &mut pair.0);
        *number = 4;
        assert!(cell.try_borrow().is_none() && cell.try_borrow_mut(m).is_none());
        assert!(panic_message(|| cell.borrow()).contains("already mutably borrowed"));
        assert_eq!(format!("{cell:?}"), "RefCell(<borrowed>)");
        drop(number);
        assert_eq!(format!("{cell:?}"), "RefCell((4, 2))");
    });
}

#[test]
fn a_ref_cell_runs_its_barriers_again_after_each_pause_and_after_a_move_from_the_stack() {
    local_under_both("", |m, _| {
        let on_stack = RefCell::new(m.alloc(0));
        *on_stack.borrow_mut(m) = m.alloc(1);
        // So large an object is born old under G1.
        let mut on_stack = Some(on_stack);
        let cells = m.root(m.alloc_slice(100_000, |_| on_stack.take().unwrap_or_else(|| RefCell::new(m.alloc(0)))));
        for number in 2..8 {
            (0..2).for_each(|_| *cells.get(m)[0].borrow_mut(m) = m.alloc(number));
            m.collect_young();
            assert_eq!(**cells.get(m)[0].borrow(), number);
            m.collect();
        }
    });
}

#[test]
fn forgotten_readers_never_pass_for_none_or_for_a_writer() {
    local_under_both("", |m, _| {
        let cell = m.alloc(RefCell::new(m.alloc(0)));
        drop(cell.borrow_mut(m));
        let last = cell.borrow();
        assert_eq!(std::iter::from_fn(|| cell.try_borrow().map(std::mem::forget)).count(), (1 << 23) - 2);
        assert!(cell.try_borrow_mut(m).is_none());
        drop(last);
        assert!(cell.try_borrow_mut(m).is_none() && cell.try_borrow().is_some());
    });
}

#[test]
fn a_forgotten_guard_hides_nothing_from_the_collector() {
    local_under_both("", |m, _| {
        let cell = m.root(m.alloc(RefCell::new(Vec::<Gc<u8>>::new())));
        m.collect();
        let (object, mut guard) = (m.alloc(1u8), Gc::as_ref(cell.get(m)).borrow_mut(m));
        guard.push(object);
        std::mem::forget(guard);
        let watcher = m.root(Weak::new(m, object));
        shake(m);
        assert!(!watcher.get(m).is_cleared() && cell.get(m).try_borrow().is_none());
    });
}

#[test]
fn a_young_pause_scans_only_the_written_part_of_a_vector() {
    local_under_both(&format!("{UNVERIFIED} -Xmx64m"), |m, _| {
        let counts: &[AtomicUsize; 3] = Box::leak(Box::default());
        let list = m.root(m.alloc(RefCell::new(GcVec::<Option<Witness>>::new())));
        list.get(m).borrow_mut(m).resize(m, 100_000, Some(Witness(m.alloc(1), counts))).unwrap();
        shake(m);
        m.collect_young();
        list.get(m).borrow_mut(m).set(m, 50_000, Some(Witness(m.alloc(2), counts)));
        counts[SCANS].store(0, Relaxed);
        m.collect_young();
        assert!((1..100).contains(&counts[SCANS].load(Relaxed)), "{counts:?}");
        assert_eq!(*list.get(m).borrow()[50_000].unwrap().0, 2);
    });
}

#[test]
fn a_boxed_trait_object_keeps_its_references_and_its_address_and_is_dropped() {
    trait Task<'m> {
        fn swap(self: std::pin::Pin<&mut Self>, value: Value<'m>) -> (Value<'m>, usize);
    }
    dyn_object!(Task<'m>);
    impl<'m> Task<'m> for (Value<'m>, Token) {
        fn swap(mut self: std::pin::Pin<&mut Self>, value: Value<'m>) -> (Value<'m>, usize) {
            (std::mem::replace(&mut self.0, value), std::ptr::from_ref(&*self).addr())
        }
    }
    local_under_both("", |m, _| {
        let drops = Drops::default();
        let task = m.root(m.alloc(RefCell::new(DynBox::<dyn Task>::pin((Value::of(m, 1), drops.token())))));
        let places = [1, 3].map(|number| {
            shake(m);
            let (old, place) = task.get(m).borrow_mut(m).as_mut().swap(Value::of(m, number + 2));
            assert_eq!(old.number(), number);
            place
        });
        drop(task);
        m.collect();
        assert!(places[0] == places[1] && drops.count() == 1);
    });
}

#[test]
fn writes_alone_bring_on_the_pauses_that_marking_needs() {
    while_marking(
        |m| {
            let cell = Gc::erase(m.alloc(Cell::new(Value::of(m, 1))));
            m.root((0..100_000).fold(cell, |next, _| Gc::erase(m.alloc(next))))
        },
        |m, chain| {
            m.safepoint().unwrap();
            let last = std::iter::successors(Some(chain.get(m)), |&link| Gc::downcast_ref(link).copied()).last();
            let cell = Gc::downcast_ref::<Cell<Value>>(last.unwrap()).unwrap();
            (0..1_000_000).for_each(|_| cell.set(m, cell.get()));
            assert!(m.safepoint_due());
        },
        |_, _| {},
    );
}
