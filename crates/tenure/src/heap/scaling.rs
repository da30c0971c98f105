//! What would keep many workers or mutators from scaling. Two cores cannot time that, so these tests count locks.

use crate::sync::LOCKS_TAKEN;
use crate::{Collector, FinalizationQueue, Gc, Heap, Mutator, Weak};

const MIB: usize = 1 << 20;

fn locks_during(work: impl FnOnce()) -> usize {
    let before = LOCKS_TAKEN.get();
    work();
    LOCKS_TAKEN.get() - before
}

/// Runs `test` under each collector, with one worker, so that this thread takes every lock.
fn under_both(test: impl Fn(&mut Mutator)) {
    for collector in [Collector::Parallel, Collector::G1] {
        let flags = ["-Xms256m", "-Xmx256m", "-Xmn128m", "-XX:MaxTenuringThreshold=0"];
        let heap = Heap::builder().collector(collector).workers(1).flags(flags).unwrap().build().unwrap();
        test(&mut heap.attach().unwrap());
    }
}

#[test]
fn a_pause_takes_a_few_locks_for_each_mebibyte_that_it_copies() {
    under_both(|m| {
        let empty = locks_during(|| m.collect_young());
        let _kept = m.root((0..32 * MIB / 64).map(|_| m.alloc([0u64; 7])).collect::<Vec<_>>());
        let locks = locks_during(|| m.collect_young());
        assert!(m.heap().statistics().promoted as usize == 32 * MIB && locks <= empty + 4 * 32, "{locks} and {empty}");
    });
}

#[test]
fn side_lists_take_a_lock_for_thousands_of_entries() {
    under_both(|m| {
        let (queue, count) = (FinalizationQueue::<String>::new(m), 200_000);
        let mut weak = m.root(Vec::<Weak<String>>::new());
        let registering = locks_during(|| {
            for object in (0..count).map(|_| -> Gc<String> { m.alloc(String::new()) }) {
                queue.register(m, object);
                weak.borrow_mut(m).push(Weak::new(m, object));
            }
        });
        let processing = locks_during(|| m.collect_young());
        assert!(
            queue.len() == count && registering < count / 1000 && processing < count / 250,
            "{registering}, {processing}"
        );
    });
}

#[test]
fn pretenuring_takes_a_few_locks_for_each_mebibyte_while_no_cycle_runs() {
    let flags = ["-Xms512m", "-Xmx512m", "-XX:+UseModelledClock"];
    let m = &mut Heap::builder()
        .collector(Collector::G1)
        .workers(1)
        .flags(flags)
        .unwrap()
        .build()
        .unwrap()
        .attach()
        .unwrap();
    let mut kept = m.root(Vec::<Gc<[u64; 127]>>::new());
    while !m.local().world().pretenuring.is_on() {
        kept.borrow_mut(m).push(m.alloc([0; 127]));
        m.safepoint().unwrap();
    }
    let locks = locks_during(|| (0..8 * MIB / 64).for_each(|_| _ = m.alloc([0u64; 7])));
    assert!(m.local().world().pretenuring.bytes() >= 7 * MIB && locks <= 8 * 8, "{locks}");
}
