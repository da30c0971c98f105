//! `tenure::raw`. The C library's tests cover the rest of it, through the header.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use tenure::raw::{self, Handle, Layout, Ref, RootCallback, SlotKind, Strength, Tags, Type};
use tenure::{Collector, Heap, Mutator};

use crate::g1::{EAGER_TO_MARK, finish_marking, settle, start_marking};
use crate::hprof::Dump;
use crate::support::{builder, collectors, in_child_processes, shake, under, under_both};

const NAN_BOX: u64 = 0xfffd << 48;

/// Runs `test` under each collector, with NaN-boxed tagged slots and a type of one number.
fn with_numbers(flags: &str, test: impl Fn(&Heap, &mut Mutator, &Type)) {
    let tags = Tags::new(0xffff << 48, 0xfffc << 48..=0xfffe << 48, (1 << 48) - 1).unwrap();
    for collector in collectors() {
        let heap = builder(collector, flags).build_with_tags(tags).unwrap();
        test(&heap, &mut heap.attach().unwrap(), heap.define_type(Layout::fixed("Number", 16)).unwrap());
    }
}

/// # Safety
/// The type is the one from `with_numbers`.
unsafe fn number(m: &mut Mutator, number_type: &Type, value: u64) -> Ref {
    // SAFETY: by the caller.
    unsafe { raw::allocate(m, number_type, 0).inspect(|number| number.field::<u64>(8).write(value)).unwrap() }
}

#[test]
fn slots_of_every_kind_keep_young_objects_however_far_into_an_old_one() {
    with_numbers("", |heap, m, numbers| {
        for at in [8, 240, 4000] {
            let layout = Layout::fixed("Far", at + 24).slot(at, SlotKind::Wide).slot(at + 12, SlotKind::Narrow);
            let far_type = heap.define_type(layout.slot(at + 16, SlotKind::Tagged)).unwrap();
            let mut far = Handle::new(m);
            // SAFETY: the slots are the layout's, and every reference is read after the last allocation.
            unsafe {
                let object = raw::allocate(m, far_type, 0).unwrap();
                far.set(m, Some(object));
                shake(m);
                let slot = |m: &Mutator, offset| far.get(m).unwrap().field::<u64>(at + offset);
                let wide = number(m, numbers, 1);
                raw::store(m, slot(m, 0).cast(), Some(wide));
                let narrow = number(m, numbers, 2);
                raw::store_narrow(m, slot(m, 12).cast(), Some(narrow));
                let tagged = number(m, numbers, 3);
                raw::store_tagged(m, slot(m, 16), NAN_BOX | tagged.as_ptr::<u8>() as u64);
                shake(m);
                let tagged = Ref::from_ptr((raw::load_tagged(slot(m, 16)) ^ NAN_BOX) as *mut u8);
                let found = [raw::load(slot(m, 0).cast()), raw::load_narrow(m, slot(m, 12).cast()), tagged];
                assert_eq!(found.map(|number| number.unwrap().field::<u64>(8).read()), [1, 2, 3]);
                assert_eq!((*Type::of(far.get(m).unwrap())).name(), "Far");
            }
        }
    });
}

#[test]
fn frames_and_callbacks_are_scanned_in_every_pause_and_immediates_are_left_alone() {
    with_numbers("-XX:+GCALot -XX:-UseTLAB", |_, m, numbers| {
        let global = Arc::new(AtomicU64::new(0));
        let reported = Arc::clone(&global);
        // SAFETY: the word holds null or a number.
        let _callback =
            unsafe { RootCallback::new(m, move |scanner| scanner.visit(reported.as_ptr(), SlotKind::Wide, 1)) };
        let mut words = [0, 1.5f64.to_bits()];
        let words = words.as_mut_ptr();
        // SAFETY: the words are used through that pointer only, and hold valid references.
        unsafe {
            raw::with_frame(m, words, SlotKind::Tagged, 2, |m| {
                for value in 0..3 {
                    shake(m);
                    words.write(NAN_BOX | number(m, numbers, value).as_ptr::<u8>() as u64);
                    global.store(number(m, numbers, value + 10).as_ptr::<u8>() as u64, Relaxed);
                    m.collect_young();
                    let values = [words.read() ^ NAN_BOX, global.load(Relaxed)].map(|at| *(at as *const u64).add(1));
                    assert_eq!((values, words.add(1).read()), ([value, value + 10], 1.5f64.to_bits()));
                }
            });
            assert!((*raw::context(m).as_ptr()).frames.is_null());
        }
    });
}

#[test]
fn a_slot_that_several_callbacks_report_is_moved_once() {
    with_numbers("", |_, m, numbers| {
        let globals: Arc<[AtomicUsize]> = (0..1000).map(|_| AtomicUsize::new(0)).collect();
        let _callbacks = [(); 2].map(|()| {
            let globals = Arc::clone(&globals);
            // SAFETY: the words hold null or numbers.
            unsafe {
                RootCallback::new(m, move |scanner| scanner.visit(globals.as_ptr().cast_mut(), SlotKind::Wide, 1000))
            }
        });
        for (global, value) in globals.iter().zip(0..) {
            // SAFETY: it is that type.
            global.store(unsafe { number(m, numbers, value) }.as_ptr::<u8>() as usize, Relaxed);
        }
        shake(m);
        globals.iter().step_by(2).for_each(|global| global.store(0, Relaxed));
        m.collect();
        // SAFETY: the odd ones still hold numbers.
        let values =
            globals.iter().skip(1).step_by(2).map(|global| unsafe { *(global.load(Relaxed) as *const u64).add(1) });
        assert!(values.eq((1..1000).step_by(2)));
    });
}

#[test]
fn a_pause_scans_a_long_array_by_its_callback_once_however_much_was_written() {
    const LENGTH: usize = 1 << 17;
    with_numbers("", |heap, m, numbers| {
        let scans = Arc::new(AtomicU64::new(0));
        let counted = Arc::clone(&scans);
        let mut array = Handle::new(m);
        // SAFETY: the callback reports the elements, and every reference is read after the last allocation.
        unsafe {
            let layout = Layout::array("Long", 16, size_of::<usize>()).scan(move |array, scanner| {
                counted.fetch_add(1, Relaxed);
                scanner.visit(array.field::<u64>(16), SlotKind::Wide, array.length());
            });
            let object = raw::allocate(m, heap.define_type(layout).unwrap(), LENGTH).unwrap();
            array.set(m, Some(object));
            shake(m);
            let slot = |m: &Mutator, index| array.get(m).unwrap().field::<Option<Ref>>(16 + size_of::<usize>() * index);
            for index in (0..LENGTH).step_by(100) {
                let value = number(m, numbers, index as u64);
                raw::store(m, slot(m, index), Some(value));
            }
            scans.store(0, Relaxed);
            m.collect_young();
            // The verifier scans it too, before and after.
            assert!(scans.load(Relaxed) <= 6, "{scans:?}");
            for index in (0..LENGTH).step_by(100) {
                assert_eq!(raw::load(slot(m, index)).unwrap().field::<u64>(8).read(), index as u64);
            }
        }
    });
}

#[test]
fn large_arrays_are_zeroed_and_never_fail_on_garbage_alone() {
    with_numbers("", |heap, m, _| {
        let bytes = heap.define_type(Layout::array("Bytes", 16, 1)).unwrap();
        for _ in 0..12 {
            // SAFETY: the array is used before the next allocation.
            let elements = unsafe {
                let array = raw::allocate(m, bytes, 3 << 20).unwrap();
                std::slice::from_raw_parts_mut(array.field::<u8>(16), array.length())
            };
            assert!(elements.len() == 3 << 20 && elements.iter().step_by(509).all(|&byte| byte == 0));
            elements.fill(1);
        }
        // SAFETY: the type is of this heap.
        assert_eq!(unsafe { raw::allocate(m, bytes, usize::MAX) }.unwrap_err().requested(), usize::MAX);
    });
}

#[test]
fn a_histogram_and_a_dump_see_described_types_and_the_slots_of_their_callbacks() {
    with_numbers("", |heap, m, numbers| {
        let layout = Layout::array("Pairs", 16, 16).element_slot(0, SlotKind::Wide);
        let mut kept = Handle::new(m);
        // SAFETY: each element is a listed slot and a reported one, and the array is read after each allocation.
        unsafe {
            let layout = layout.scan(|pairs, scanner| {
                (0..pairs.length()).for_each(|at| scanner.visit(pairs.field::<u64>(24 + 16 * at), SlotKind::Wide, 1));
            });
            let pairs = raw::allocate(m, heap.define_type(layout).unwrap(), 20).unwrap();
            kept.set(m, Some(pairs));
            for index in 0..40 {
                let value = number(m, numbers, 0);
                raw::store(m, kept.get(m).unwrap().field(16 + 8 * index), Some(value));
            }
        }
        let histogram = m.histogram().unwrap();
        let rows: Vec<_> = histogram.types.iter().map(|row| (row.name.as_str(), row.instances, row.bytes)).collect();
        assert_eq!(rows, [("Number", 40, 640), ("Pairs", 1, 336)]);

        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("heap.hprof");
        m.dump_heap(&path).unwrap();
        assert_eq!(Dump::read(&path).instances("Number").len(), 40);
    });
}

#[test]
fn a_wrong_layout_is_refused_with_its_fault() {
    let heap = builder(Collector::G1, "").build().unwrap();
    let (fixed, array) = (|size| Layout::fixed("T", size), |offset, size| Layout::array("T", offset, size));
    for (layout, fault) in [
        (fixed(0), "size is 0"),
        (fixed(usize::MAX), "must be from 8"),
        (fixed(16).slot(0, SlotKind::Wide), "between offsets 8 and 16"),
        (fixed(16).slot(usize::MAX - 7, SlotKind::Wide), "between"),
        (fixed(24).slot(12, SlotKind::Tagged), "aligned to 8"),
        (fixed(24).slot(12, SlotKind::Narrow).slot(8, SlotKind::Tagged), "overlaps"),
        (fixed(16).element_slot(0, SlotKind::Wide), "no array"),
        (array(8, 1), "must be from 16"),
        (array(16, 0), "element's size"),
        (array(20, 8).element_slot(0, SlotKind::Tagged), "misalign"),
        (array(16, 512).element_slot(256, SlotKind::Wide), "first 256 bytes"),
        (Layout::weak("T", 16, Strength::Weak).slot(8, SlotKind::Wide), "between offsets 16"),
    ] {
        let message = heap.define_type(layout).unwrap_err().to_string();
        assert!(message.contains("`T`") && message.contains(fault), "{message}");
    }
    if cfg!(target_pointer_width = "64") {
        let huge = builder(Collector::G1, "-Xmx40g").build().unwrap();
        assert!(huge.define_type(fixed(16).slot(8, SlotKind::Narrow)).unwrap_err().to_string().contains("32 GiB"));
    }
    assert!(Tags::new(15, 0..=0, !7).unwrap_err().to_string().contains("overlaps"));
    assert!(Tags::new(1, 2..=2, !7).unwrap_err().to_string().contains("within the mask"));
}

#[test]
fn a_pinned_object_stays_at_any_age_while_what_it_refers_to_moves() {
    with_numbers("", |heap, m, numbers| {
        let holders =
            heap.define_type(Layout::fixed("Holder", 24).slot(8, SlotKind::Wide).slot(16, SlotKind::Wide)).unwrap();
        let mut pinned: Vec<(Ref, u64)> = Vec::new();
        // SAFETY: the slots are the layout's, a pinned reference stays valid, and no other is kept across an allocation.
        unsafe {
            for round in 0..60 {
                for _ in 0..50 {
                    let holder = raw::allocate(m, holders, 0).unwrap();
                    raw::pin(m, holder).unwrap();
                    raw::store(m, holder.field(16), pinned.last().map(|&(previous, _)| previous));
                    pinned.push((holder, 0));
                }
                for (holder, value) in pinned.iter_mut().rev().step_by(round % 7 + 1) {
                    *value += 1;
                    let young = number(m, numbers, *value);
                    raw::store(m, holder.field(8), Some(young));
                }
                if round % 25 == 24 {
                    m.collect()
                } else {
                    m.collect_young()
                }
                for &(holder, value) in &pinned {
                    assert_eq!(raw::load(holder.field(8)).map_or(0, |number| number.field::<u64>(8).read()), value);
                }
                assert!(pinned.windows(2).all(|pair| raw::load(pair[1].0.field(16)) == Some(pair[0].0)));
            }
            let (last, _) = pinned.pop().unwrap();
            assert!(pinned.iter().all(|&(holder, _)| raw::unpin(heap, holder)));
            shake(m);
            assert_eq!(std::iter::successors(Some(last), |holder| raw::load(holder.field(16))).count(), 3000);
        }
    });
}

#[test]
fn a_type_that_is_scanned_in_pauses_stops_the_background_marker_before_it_has_an_object() {
    static SCANS: AtomicU64 = AtomicU64::new(0);
    static SCANS_BESIDE_THE_PROGRAM: AtomicU64 = AtomicU64::new(0);
    let count = |_: Ref, _: &mut raw::Scanner<'_>| {
        let is_marker = std::thread::current().name().is_none();
        [&SCANS, &SCANS_BESIDE_THE_PROGRAM][usize::from(is_marker)].fetch_add(1, Relaxed);
    };
    under(Collector::G1, &format!("{EAGER_TO_MARK} -XX:ConcGCThreads=1 -XX:ParallelGCThreads=1"), |m, pauses| {
        let heap = m.heap().clone();
        // SAFETY: the callback reports nothing, and the type has no slots.
        let counted = heap.define_type(unsafe { Layout::fixed("Counted", 16).scan(count) }).unwrap();
        let _objects = Vec::from_iter((0..400_000).map(|_| {
            let mut handle = Handle::new(m);
            // SAFETY: it is rooted at once.
            unsafe { raw::allocate(m, counted, 0).map(|object| handle.set(m, Some(object))).unwrap() };
            handle
        }));
        settle(m, pauses);
        start_marking(m, pauses);
        heap.define_type(Layout::fixed("Late", 16).scan_in_pauses()).unwrap();
        let before = SCANS_BESIDE_THE_PROGRAM.load(Relaxed);
        m.collect_young();
        finish_marking(m, pauses);
        assert!(SCANS.load(Relaxed) > 0);
        assert_eq!(SCANS_BESIDE_THE_PROGRAM.load(Relaxed), before);
    });
}

#[test]
fn a_few_objects_that_are_destroyed_in_place_cost_no_second_collection() {
    static DESTROYED: AtomicU64 = AtomicU64::new(0);
    under_both("-Xmx256m", |m, pauses| {
        // SAFETY: the destructor does not look at the object.
        let layout = unsafe { Layout::fixed("Immovable", 16).destroy(|_| _ = DESTROYED.fetch_add(1, Relaxed)) };
        let heap = m.heap().clone();
        let immovable = heap.define_type(layout.immovable()).unwrap();
        for _ in 0..10 {
            // SAFETY: the type is of this heap.
            unsafe { raw::allocate(m, immovable, 0).unwrap() };
            m.collect();
        }
        assert_eq!((pauses.take().len(), DESTROYED.swap(0, Relaxed)), (10, 10));
    });
}

#[test]
fn ambiguous_memory_in_an_object_ends_the_process_with_a_message() {
    let test = |collector| {
        under(collector, "-XX:+UseConservativeRoots", |m, _| {
            let heap = m.heap().clone();
            // SAFETY: the memory is the object's own. The object is rooted at once.
            unsafe {
                let scan = |object: Ref, to: &mut raw::Scanner<'_>| to.visit_ambiguous(object.field::<u64>(8), 8);
                let coroutine = heap.define_type(Layout::fixed("Coroutine", 16).scan(scan)).unwrap();
                let mut handle = Handle::new(m);
                raw::allocate(m, coroutine, 0).map(|object| handle.set(m, Some(object))).unwrap();
                m.collect_young();
            }
        });
    };
    in_child_processes(test, |output| {
        assert!(String::from_utf8_lossy(&output.stderr).contains("which only a root callback may"), "{output:?}");
    });
}
