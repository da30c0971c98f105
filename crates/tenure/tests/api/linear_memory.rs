//! Heaps in WebAssembly's one linear memory, which they share with Rust's allocator and with each other.

use tenure::raw::{self, Layout, Ref, SlotKind};
use tenure::{Collector, Field, Heap};

use crate::support::*;

fn memory_size() -> usize {
    std::arch::wasm32::memory_size::<0>() * 64 * KIB
}

fn heap(collector: Collector, flags: &str) -> Heap {
    builder(collector, flags).build().unwrap()
}

/// Has Rust's allocator take the end of memory, so that what a heap gets next does not adjoin what it has.
fn wedge() -> Vec<Vec<u8>> {
    let (before, mut blocks) = (memory_size(), Vec::new());
    while memory_size() == before {
        blocks.push(vec![0x5a; 256 * KIB]);
    }
    blocks
}

fn assert_untouched(blocks: &[Vec<u8>]) {
    assert!(blocks.iter().all(|block| *block == [0x5a; 256 * KIB]), "a heap has written to Rust's memory");
}

#[test]
fn a_heap_takes_what_it_uses_and_not_its_limit() {
    for collector in collectors() {
        let before = memory_size();
        let m = &mut heap(collector, &format!("-Xmx2g {UNVERIFIED}")).attach().unwrap();
        churn(m, 256 * MIB);
        assert!(memory_size() - before < 24 * MIB, "{} bytes", memory_size() - before);
    }
}

#[test]
fn the_memory_of_a_dropped_heap_is_used_again() {
    let live_and_drop = |collector| {
        let m = &mut heap(collector, UNVERIFIED).attach().unwrap();
        let (list, _block) = (list(m, 100_000), rooted_block(m, 3 * MIB, 1));
        shake(m);
        check_list(m, &list, 100_000);
    };
    (0..2).for_each(|_| collectors().for_each(live_and_drop));
    let before = memory_size();
    (0..10).for_each(|_| collectors().for_each(live_and_drop));
    assert!(memory_size() - before < 2 * MIB, "{} bytes", memory_size() - before);
}

#[test]
fn heaps_that_grow_in_turns_with_the_allocator_keep_to_their_own_memory() {
    let mut tenants = Vec::from_iter(
        collectors().chain(collectors()).map(|collector| (heap(collector, "-Xmx24m -Xmn512k").parked(), Vec::new())),
    );
    let mut wedges = Vec::new();
    for round in 0..12 {
        for (parked, lists) in &mut tenants {
            let grow = |m: &mut tenure::Mutator| {
                lists.push((list(m, 20_000), rooted_block(m, (1 + round % 4) * 200 * KIB, round as u64), round));
                if round % 3 == 2 {
                    lists.remove(round / 3);
                    m.collect();
                }
                for (list, block, round) in &*lists {
                    check_list(m, list, 20_000);
                    assert!(block.get(m).iter().all(|&word| word == *round as u64));
                }
            };
            parked.enter(grow).unwrap();
            wedges.append(&mut wedge());
        }
    }
    assert_untouched(&wedges);
}

#[test]
fn a_heap_in_many_pieces_still_has_room_for_one_object_of_most_of_its_limit() {
    under_both("-Xmx16m", |m, _| {
        let (lists, wedges): (Vec<_>, Vec<_>) = (0..24).map(|_| (list(m, 20_000), wedge())).unzip();
        drop(lists);
        let block = rooted_block(m, 14 * MIB, 7);
        shake(m);
        assert!(block.get(m).iter().all(|&word| word == 7));
        assert!(m.retry(|m| self::block(m, 3 * MIB, 0).map(drop)).is_err(), "the limit still holds");
        assert_untouched(&wedges.concat());
    });
}

#[test]
fn what_lies_between_the_pieces_of_a_heap_is_no_part_of_it() {
    under_both("", |m, _| {
        let _below = list(m, 100_000);
        let mut wedges = wedge();
        let _above = rooted_block(m, 8 * MIB, 0);
        let between = wedges.last_mut().unwrap().as_mut_ptr().map_addr(|address| address.next_multiple_of(8));

        // A slot there has no card, which the verifier would find logged.
        let slot = between.cast::<Field<'_, u64>>();
        // SAFETY: the block is ours, and gets its bytes back.
        unsafe {
            slot.write(Field::null());
            (*slot).set(m, m.alloc(1));
            between.write_bytes(0x5a, 8);
        }

        // A pointer to it refers to no object.
        let heap = m.heap().clone();
        let holder = heap.define_type(Layout::fixed("Holder", 16).slot(8, SlotKind::Wide)).unwrap();
        let mut handle = raw::Handle::new(m);
        // SAFETY: the type is this heap's, and each reference is used before the next collection.
        unsafe {
            let object = raw::allocate(m, holder, 0).unwrap();
            raw::store(m, object.field(8), Ref::from_ptr(between));
            handle.set(m, Some(object));
            shake(m);
            assert_eq!(raw::load(handle.get(m).unwrap().field(8)), Ref::from_ptr(between));
        }
        assert_untouched(&wedges);
    });
}
