//! Holding drops back, and running them where the host chooses.

use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::scope;

use tenure::{External, ThreadBound};

use crate::support::*;
use crate::threads::on_threads;

#[test]
fn nothing_is_dropped_on_any_thread_until_the_host_runs_it() {
    under_both("", |m, _| {
        let (drops, held, bound) = (Drops::default(), m.heap().hold_drops(), Rc::new(()));
        m.alloc(ThreadBound::new(m, Rc::clone(&bound)));
        let root = m.root(drops.token());
        m.blocking(|| drop(root));
        on_threads(m, 2, |m, _| {
            for _ in 0..20 {
                m.alloc(drops.token());
                churn(m, MIB);
            }
            m.histogram().unwrap();
        });
        shake(m);
        assert!(drops.count() == 0 && held.are_waiting() && held.run().is_err());

        m.blocking(|| scope(|scope| scope.spawn(|| held.run()).join().unwrap())).unwrap();
        shake(m);
        assert_eq!((drops.count(), held.are_waiting(), Rc::strong_count(&bound)), (41, false, 2));
        m.blocking(|| held.run()).unwrap();
        assert_eq!(Rc::strong_count(&bound), 1);
    });
}

#[test]
fn what_the_last_hold_leaves_is_dropped_at_the_next_safepoint_or_with_the_heap() {
    let drops = Drops::default();
    under_both("", |m, _| {
        let (before, first, second) = (drops.count(), m.heap().hold_drops(), m.heap().hold_drops());
        m.alloc(drops.token());
        m.collect();
        drop(first);
        m.safepoint().unwrap();
        drop(second);
        assert_eq!(drops.count(), before);
        m.safepoint().unwrap();
        assert_eq!(drops.count(), before + 1);

        let _held = m.heap().hold_drops();
        m.alloc(drops.token());
        m.collect();
    });
    assert_eq!(drops.count(), 4);
}

#[test]
fn memory_that_held_drops_keep_is_named_in_the_error() {
    under_both("", |m, _| {
        let held = m.heap().hold_drops();
        m.alloc(External::new(m, 12 * MIB).unwrap());
        let error = m.reserve(8 * MIB).unwrap_err().to_string();
        assert!(error.contains("HeldDrops::run"), "{error}");
        m.blocking(|| held.run()).unwrap();
        m.reserve(8 * MIB).unwrap();
    });
}

#[test]
fn a_thread_that_runs_the_held_drops_is_waited_for() {
    under_both("", |m, _| {
        let (held, is_over) = (m.heap().hold_drops(), AtomicBool::new(false));
        scope(|scope| {
            scope.spawn(|| held.run()).join().unwrap().unwrap();
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    held.run().unwrap();
                    std::thread::yield_now();
                }
            });
            let result = (0..20).try_for_each(|_| m.retry(|m| Ok(_ = m.alloc(External::new(m, 9 * MIB)?))));
            is_over.store(true, Relaxed);
            result.unwrap();
        });
    });
}
