//! What a full collection leaves alone, and what it must not.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tenure::raw::{self, Handle, Layout};
use tenure::{Ephemeron, Gc, GcRoot, Lock, Mutator, Weak};

use crate::support::*;

/// Compacts what `make` returns to the bottom of the heap, far below the pinned number that it is given. Then it has the
/// number move, and nothing else.
fn move_only_the_target<R>(
    m: &mut Mutator,
    make: impl for<'m> FnOnce(&'m Mutator, Gc<'m, u64>) -> R,
) -> (R, GcRoot<u64>) {
    churn(m, MIB);
    let target = m.root(m.alloc(77u64));
    let pin = m.pin(target.get(m));
    churn(m, MIB / 2);
    let made = make(m, target.get(m));
    // It is a unit of its own, so the target's next place is in none of theirs.
    let _padding = rooted_block(m, 64 * KIB, 0);
    (0..3).for_each(|_| m.collect());
    let before = address(target.get(m));
    drop(pin);
    m.collect();
    assert!(address(target.get(m)) < before, "the target has not moved");
    (made, target)
}

#[test]
fn objects_that_stay_follow_one_that_moves_through_every_kind_of_reference() {
    macro_rules! follows {
        (|$m:ident, $target:ident| $make:expr, |$holder:ident| $read:expr) => {
            under_both("", |$m, _| {
                let (holder, target) = move_only_the_target($m, |$m, $target| $m.root($make));
                let $holder = holder.get($m);
                assert_eq!(address($read), address(target.get($m)));
            })
        };
    }
    follows!(|m, target| m.alloc(Some(target)), |holder| holder.unwrap());
    follows!(|m, target| m.alloc_slice(4, |_| target), |holder| holder[3]);
    follows!(|m, target| m.alloc_slice(2000, |index| (index == 1999).then_some(target)), |holder| holder[1999]
        .unwrap());
    follows!(|m, target| m.alloc(Weak::new(m, target)), |holder| holder.get(m).unwrap());
    follows!(|m, target| Ephemeron::new(m, target, target), |holder| *holder.get(m).unwrap().1);
    follows!(|m, target| m.alloc(Lock::new(vec![target; 5000])), |holder| holder.lock(m)[4999]);
}

#[test]
fn an_object_that_has_come_to_rest_keeps_its_hash() {
    under_both("", |m, _| {
        churn(m, MIB);
        let object = m.root(m.alloc(1u64));
        let hash = m.identity_hash(object.get(m));
        for _ in 0..3 {
            m.collect();
            assert_eq!(m.identity_hash(object.get(m)), hash);
        }
    });
}

#[test]
fn a_full_collection_scans_an_object_only_once_if_neither_it_nor_what_it_reaches_moves() {
    under_both(UNVERIFIED, |m, _| {
        let scans = Arc::new(AtomicUsize::new(0));
        let (counter, heap) = (Arc::clone(&scans), m.heap().clone());
        // SAFETY: the type has no slots.
        let layout = unsafe { Layout::fixed("Counted", 16).scan(move |_, _| _ = counter.fetch_add(1, Relaxed)) };
        churn(m, MIB);
        // SAFETY: the type is this heap's, and the object is new.
        let _handle = unsafe {
            let (mut handle, object) = (Handle::new(m), raw::allocate(m, heap.define_type(layout).unwrap(), 0).ok());
            handle.set(m, object);
            handle
        };
        let _padding = rooted_block(m, 64 * KIB, 0);
        m.collect();
        assert_eq!(scans.swap(0, Relaxed), 2, "one scan marks, and one updates");
        let _newcomer = m.root(m.alloc(1u64));
        m.collect();
        assert_eq!(scans.load(Relaxed), 1);
    });
}
