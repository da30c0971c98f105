//! Each kind of weak reference alone, on a heap that no flag has touched. A small WebAssembly build links weak references
//! only if something asks for them, and any flag does.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tenure::collections::Interner;
use tenure::raw::{self, RootCallback, SlotKind};
use tenure::{Heap, Mutator, Weak};

use crate::support::{MIB, shake};

fn mutator() -> Mutator {
    Heap::builder().max_heap(16 * MIB).build().unwrap().attach().unwrap()
}

#[test]
fn a_weak_reference_is_cleared() {
    let m = &mut mutator();
    let kept = m.root(m.alloc(1));
    let weak = m.root((Weak::new(m, kept.get(m)), Weak::new(m, m.alloc(2))));
    shake(m);
    assert_eq!((weak.get(m).0.get(m).as_deref(), weak.get(m).1.get(m).as_deref()), (Some(&1), None));
}

#[test]
fn an_interner_forgets() {
    let m = &mut mutator();
    let interner = m.root(m.alloc(Interner::<u32>::new()));
    let [kept, _] = [1, 2].map(|key| interner.get(m).intern(m, &key, || m.try_alloc(key)).unwrap());
    let _kept = m.root(kept);
    shake(m);
    assert_eq!([1, 2].map(|key| interner.get(m).get(m, &key).is_some()), [true, false]);
}

#[test]
fn a_root_callbacks_weak_slot_is_cleared() {
    let m = &mut mutator();
    let slot = Arc::new(AtomicUsize::new(raw::Ref::from(m.alloc(1)).as_ptr::<u8>() as usize));
    let reported = Arc::clone(&slot);
    // SAFETY: the word holds null or an object.
    let _callback =
        unsafe { RootCallback::new(m, move |scanner| scanner.visit_weak(reported.as_ptr(), SlotKind::Wide, 1)) };
    shake(m);
    assert_eq!(slot.load(Relaxed), 0);
}
