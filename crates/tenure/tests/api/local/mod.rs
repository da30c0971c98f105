//! Heaps of one thread, and the types that only they take.

mod cells;
mod collections;
mod confinement;
mod growth;

use tenure::events::PauseKind;
use tenure::local::{GcVec, RefCell};
use tenure::{Collector, Gc, Mutator, Trace};

use crate::support::*;

/// An ordinary enum of 16 bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Trace)]
enum Value<'m> {
    #[default]
    Nil,
    Integer(u64),
    Boxed(Gc<'m, u64>),
}

impl<'m> Value<'m> {
    /// Odd numbers are references.
    fn of(m: &'m Mutator, number: u64) -> Self {
        if number % 2 == 1 { Self::Boxed(m.alloc(number)) } else { Self::Integer(number) }
    }

    fn number(self) -> u64 {
        match self {
            Self::Nil => 0,
            Self::Integer(number) => number,
            Self::Boxed(number) => *number,
        }
    }
}

type List<'m> = RefCell<GcVec<'m, Value<'m>>>;

fn local_under(collector: Collector, flags: &str, test: impl FnOnce(&mut Mutator, &Pauses)) {
    let (builder, pauses) = recorded(builder(collector, flags));
    test(&mut builder.build_local().unwrap().attach().unwrap(), &pauses);
}

fn local_under_both(flags: &str, test: impl Fn(&mut Mutator, &Pauses)) {
    collectors().for_each(|collector| local_under(collector, flags, &test));
}

/// Runs `change` just after marking has begun on what `prepare` made, and `check` once the cycle has freed the rest.
fn while_marking<R>(
    prepare: impl FnOnce(&mut Mutator) -> R,
    change: impl FnOnce(&mut Mutator, &mut R),
    check: impl FnOnce(&Mutator, &R),
) {
    while_marking_without(|m| (prepare(m), ()), change, check);
}

/// The same, but the second part of what `prepare` made is dropped once it is old, before marking begins.
fn while_marking_without<R, D>(
    prepare: impl FnOnce(&mut Mutator) -> (R, D),
    change: impl FnOnce(&mut Mutator, &mut R),
    check: impl FnOnce(&Mutator, &R),
) {
    let flags = "-Xms48m -Xmx48m -XX:G1HeapRegionSize=256k -XX:InitiatingHeapOccupancyPercent=1 -XX:-G1UseAdaptiveIHOP \
                 -XX:ConcGCThreads=1 -XX:+UseModelledClock -XX:MaxGCPauseMillis=1 -XX:-VerifyBeforeGC";
    local_under(Collector::G1, flags, |m, pauses| {
        // Whichever end the marker starts from, it has much to do before it comes to the test's objects.
        let (_before, (mut prepared, dropped), _after) = (list(m, 100_000), prepare(m), list(m, 100_000));
        m.collect();
        drop(dropped);
        pauses.take();
        let _growth = m.root(block(m, 6 * MIB, 0).unwrap());
        while pauses.count(PauseKind::ConcurrentStart) == 0 {
            assert!(pauses.count(PauseKind::Young) < 3, "marking does not start");
            m.collect_young();
        }
        assert_eq!(pauses.count(PauseKind::Remark), 0);
        change(m, &mut prepared);
        for _ in 0..1000 {
            if pauses.count(PauseKind::Cleanup) > 0 {
                return check(m, &prepared);
            }
            if m.safepoint_due() { m.safepoint().unwrap() } else { m.collect_young() }
        }
        panic!("marking does not end");
    });
}
