//! Pinned objects stay where they are, and cost the rest of the heap nothing.

use std::collections::VecDeque;

use tenure::events::PauseKind;
use tenure::{Field, Gc, Heap, Mutator, Pinned, keep};

use crate::out_of_memory::fill;
use crate::support::*;

/// A pinned block, with what it must go on being.
pub struct Witness {
    pin: Pinned<[u64]>,
    fill: u64,
    hash: u64,
}

impl Witness {
    pub fn of(m: &Mutator, block: Gc<'_, [u64]>) -> Self {
        Self { pin: m.pin(block), fill: block[0], hash: m.identity_hash(block) }
    }

    pub fn check(&self, m: &Mutator) {
        assert!(self.pin.iter().all(|&word| word == self.fill));
        assert_eq!(m.identity_hash(self.pin.to_gc(m)), self.hash);
    }
}

#[test]
fn a_pin_alone_keeps_its_object_until_the_last_clone_goes() {
    under_both("", |m, _| {
        let drops = Drops::default();
        let pin = m.pin(m.alloc(([7u8; 100], drops.token())));
        let mut clones = vec![pin; 70_000];
        clones.truncate(1);
        churn(m, 20 * MIB);
        shake(m);
        assert_eq!((clones[0].0, drops.count()), ([7; 100], 0));
        drop(clones);
        m.collect();
        assert_eq!(drops.count(), 1);
    });
}

#[test]
fn a_pin_keeps_the_heap_mapped_and_refuses_another() {
    for collector in collectors() {
        let pin = builder(collector, "").build().unwrap().parked().enter(|m| m.pin(m.alloc_str("mapped"))).unwrap();
        let other = Heap::builder().build().unwrap().attach().unwrap();
        assert!(panic_message(|| pin.to_gc(&other)).contains("another heap"));
        assert_eq!(&*pin, "mapped");
    }
}

#[test]
fn a_pinned_buffer_is_written_by_another_thread_during_collections() {
    under_both("", |m, _| {
        let mut buffer = m.alloc_pinned(10_000, 0u32);
        std::thread::scope(|scope| {
            scope.spawn(|| (0..200).for_each(|_| buffer.iter_mut().for_each(|word| *word += 1)));
            (0..5).for_each(|_| shake(m));
        });
        let mut slice = buffer.into_gc(m);
        keep!(m, slice => shake(m));
        assert!(slice.iter().all(|&word| word == 200));
    });
}

#[test]
fn an_unpinned_object_moves_again_and_its_old_referrers_follow() {
    for collect in [Mutator::collect_young, Mutator::collect] {
        under_both("", |m, _| {
            let mut holder = m.alloc(Field::<u64>::null());
            keep!(m, holder => m.collect());
            holder.set(m, m.alloc(5));
            let (pin, place) = (m.pin(holder.get(m).unwrap()), address(holder.get(m).unwrap()));
            keep!(m, holder => (0..3).for_each(|_| collect(m)));
            assert_eq!(address(holder.get(m).unwrap()), place);
            drop(pin);
            keep!(m, holder => shake(m));
            assert!(address(holder.get(m).unwrap()) != place && *holder.get(m).unwrap() == 5);
        });
    }
}

#[test]
fn pins_scattered_over_the_whole_heap_cause_no_false_out_of_memory() {
    under_both("-XX:-VerifyBeforeGC", |m, _| {
        let everywhere = (0..).map_while(|index| block(m, 256, index).ok()).step_by(200);
        let witnesses: Vec<_> = everywhere.map(|block| Witness::of(m, block)).collect();
        assert!(witnesses.len() > 280);
        churn(m, 32 * MIB);
        let kept = fill(m, KIB).0;
        assert!(kept.len() * KIB > 13 * MIB, "only {} bytes fitted", kept.len() * KIB);
        drop(kept);
        churn(m, 16 * MIB);
        witnesses.iter().for_each(|witness| witness.check(m));
    });
}

#[test]
fn the_gaps_between_pins_stay_usable_below_objects_that_fit_none_of_them() {
    for (collector, spacing) in collectors().flat_map(|collector| [(collector, 512 * KIB), (collector, 48 * KIB)]) {
        under(collector, &format!("-Xms32m -Xmx32m -XX:G1HeapRegionSize=512k {UNVERIFIED}"), |m, pauses| {
            let carpet: Vec<_> = (0..24 * KIB as u64).map(|index| rooted_block(m, KIB, index)).collect();
            m.collect();
            let witnesses: Vec<_> =
                carpet.iter().step_by(spacing / KIB).map(|kept| Witness::of(m, kept.get(m))).collect();
            let above = rooted_block(m, 2 * spacing, 9);
            drop(carpet);
            m.collect();
            assert!(m.heap().statistics().usage.used() < 6 * MIB, "{:?}", m.heap().statistics().usage);
            pauses.take();
            churn(m, 64 * MIB);
            assert!(pauses.count(PauseKind::Full) < 8);

            let kept = fill(m, KIB).0;
            assert!(kept.len() * KIB > 29 * MIB, "{} KiB fitted between pins {spacing} apart", kept.len());
            assert!(kept.iter().zip(0..).all(|(block, fill)| block.get(m).iter().all(|&word| word == fill)));
            assert!(above.get(m).iter().all(|&word| word == 9));
            witnesses.iter().for_each(|witness| witness.check(m));
        });
    }
}

#[test]
fn pins_too_close_for_a_credit_never_make_every_safepoint_a_pause() {
    for spare in 0..6 {
        under_both(&format!("-Xmx4m {UNVERIFIED}"), |m, _| {
            let carpet: Vec<_> = (0..3500).map(|index| rooted_block(m, KIB, index)).collect();
            m.collect();
            let _pins: Vec<_> = carpet.iter().step_by(16).map(|block| m.pin(block.get(m))).collect();
            // These fit no gap, and so stay at the top of the heap when the carpet goes.
            let mut above = fill(m, 20 * KIB).0;
            above.sort_by_key(|block| address(block.get(m)));
            above.truncate(above.len().saturating_sub(spare));
            drop(carpet);
            for _ in 0..100 {
                // Securing the credit may ask for one pause, and a marking cycle for a few more.
                let mut pauses = 0;
                while m.safepoint().is_ok() && m.safepoint_due() {
                    pauses += 1;
                    assert!(pauses < 20, "each safepoint asks for the next pause");
                }
                above.extend(block(m, 20 * KIB, 0).map(|block| m.root(block)));
            }
        });
    }
}

#[test]
fn compaction_finds_the_neighbours_of_pins_that_straddle_its_boundaries() {
    for drop_every in [7, 50, 1000] {
        under_both("", |m, _| {
            let size = |index: u64| 24 + index as usize * 7919 % 23 * 8;
            let mut blocks: Vec<_> = (0..20_000).map(|index| (rooted_block(m, size(index), index), index)).collect();
            m.collect();
            blocks.sort_by_key(|(block, _)| address(block.get(m)));
            // A second pin keeps the objects below the straddler in place, while those above it slide.
            let mut witnesses = Vec::new();
            for window in blocks.windows(40) {
                let (earlier, (block, index)) = (&window[0].0, &window[39]);
                if address(block.get(m)) % (64 * KIB) + size(*index) > 64 * KIB {
                    witnesses.extend([earlier, block].map(|block| Witness::of(m, block.get(m))));
                }
            }
            // G1 lets no object cross the end of a region, and those are smaller on wasm32.
            assert!(witnesses.len() > if cfg!(target_arch = "wasm32") { 20 } else { 40 });
            for round in 1..4 {
                blocks.retain(|(_, index)| index % drop_every != round);
                m.collect();
                for (block, index) in &blocks {
                    assert_eq!(*block.get(m), vec![*index; size(*index) / 8 - 2]);
                }
            }
            witnesses.iter().for_each(|witness| witness.check(m));
        });
    }
}

#[test]
#[cfg_attr(target_arch = "wasm32", ignore = "it needs a reserved range")]
fn a_large_object_fits_on_whichever_side_of_a_pin_has_room() {
    for before_pin in [0, 5, 10, 20] {
        under_both("-Xms100m -Xmx100m -Xmn32m", |m, _| {
            let mut lowest = m.alloc(0);
            keep!(m, lowest => m.collect());
            let heap_start = address(lowest);
            churn(m, before_pin * MIB);
            let pinned = block(m, KIB, 7).unwrap();
            let (below, witness) = (address(pinned) - heap_start, Witness::of(m, pinned));
            let size = below.max(100 * MIB - below) - 4 * MIB;
            for _ in 0..3 {
                m.reserve(size).unwrap();
                block(m, size, 0).unwrap();
            }
            witness.check(m);
        });
    }
}

#[test]
fn pins_of_every_age_and_size_come_and_go_among_young_and_full_pauses() {
    under_both("-Xmx8m -XX:MaxTenuringThreshold=2", |m, pauses| {
        let (mut witnesses, mut kept) = (VecDeque::new(), VecDeque::new());
        for step in 0..6000usize {
            let size = if step % 997 == 0 { 150 * KIB } else { 24 + step * 7919 % 400 * 8 };
            kept.push_back((rooted_block(m, size, step as u64), step as u64));
            churn(m, 4 * KIB);
            if step % 11 == 0 {
                witnesses.push_back(Witness::of(m, kept[step * 31 % kept.len()].0.get(m)));
            }
            if witnesses.len() > 60 {
                witnesses.swap_remove_front(step % 60).unwrap().check(m);
            }
            if kept.len() > 1200 {
                let (block, fill) = kept.swap_remove_front(step % 500).unwrap();
                assert!(block.get(m).iter().all(|&word| word == fill));
            }
            match step % 1500 {
                1499 => m.collect(),
                step if step % 150 == 0 => m.collect_young(),
                _ => {}
            }
        }
        assert!(pauses.count(PauseKind::Young) > 10 && pauses.count(PauseKind::Full) >= 4);
    });
}

#[test]
fn pins_however_dense_leave_all_between_them_usable() {
    for (size, one_in) in [(256, 2), (KIB, 2), (KIB, 8)] {
        under_both(&format!("-Xmx4m {}", if one_in == 2 { UNVERIFIED } else { "" }), |m, pauses| {
            let everywhere = (0..).map_while(|index| block(m, size, index).ok()).step_by(one_in);
            let witnesses: Vec<_> = everywhere.map(|block| Witness::of(m, block)).collect();
            let free = 4 * MIB - witnesses.len() * size;
            for _ in 0..4 * MIB / size {
                m.safepoint().unwrap();
                block(m, size / 2, 0).unwrap();
            }
            assert!(pauses.count(PauseKind::Full) < 8, "{} full collections", pauses.count(PauseKind::Full));
            assert!(m.reserve(16 * KIB).is_err() || block(m, 16 * KIB, 0).is_ok());
            let fitted = fill(m, size / 8).0.len() * size / 8;
            assert!(fitted > free / 100 * 80, "{fitted} of {free} bytes");
            witnesses.iter().for_each(|witness| witness.check(m));
        });
    }
}

#[test]
fn young_pauses_soon_stop_looking_at_lasting_pins() {
    under_both(&format!("-Xmx64m {UNVERIFIED}"), |m, pauses| {
        let pins: Vec<_> = (0..5000u64).map(|index| (churn(m, 4 * KIB), m.pin(m.alloc(index))).1).collect();
        (0..40).for_each(|_| m.collect_young());
        assert!(pauses.last().visits.pins < 25 && pauses.count(PauseKind::Full) == 0, "{:?}", pauses.last().visits);
        assert!(pins.iter().map(|pin| **pin).eq(0..5000));
    });
}

#[test]
fn pins_that_come_and_go_make_nothing_old() {
    under_both("", |m, pauses| {
        for _ in 0..100 {
            let _pins: Vec<_> = (0..100).map(|_| m.alloc_pinned(1000, 0u8)).collect();
            m.collect_young();
        }
        assert!(pauses.last().visits.pins == 100 && pauses.last().after.old.used == 0, "{:?}", pauses.last());
    });
}

#[test]
fn a_pin_in_every_region_leaves_a_young_generation() {
    under_both("-XX:-VerifyBeforeGC", |m, pauses| {
        let everywhere = (0..).map_while(|index| block(m, 4 * KIB, index).ok()).step_by(16);
        let witnesses: Vec<_> = everywhere.map(|block| Witness::of(m, block)).collect();
        m.collect();
        pauses.take();
        churn(m, 100 * MIB);
        assert_eq!(pauses.count(PauseKind::Full), 0);
        witnesses.iter().for_each(|witness| witness.check(m));
    });
}
