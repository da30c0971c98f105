//! Identity hashes, pins, finalization and external memory.

use std::ffi::c_void;
use std::ptr::null_mut;

use tenure::raw::{self, Context, Ref};
use tenure::{External, FinalizationQueue, Gc, Heap, Mutator, Opaque};

use crate::binding::with_mutator;
use crate::error::{Error, Result, Status, boxed, free, guard, required, status, waiting_status};

type Finalizers = FinalizationQueue<Opaque>;

fn reference(object: *mut c_void) -> Result<Ref> {
    required("object", Ref::from_ptr(object))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_identity_hash(m: *mut Context, object: *mut c_void) -> u64 {
    // SAFETY: by the caller.
    guard(|| with_mutator(m, |m| Ok(m.identity_hash(unsafe { reference(object)?.to_gc(m) })))).unwrap_or(0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_pin(m: *mut Context, object: *mut c_void) -> Status {
    // SAFETY: by the caller.
    status(|| with_mutator(m, |m| Ok(unsafe { raw::pin(m, reference(object)?) }?)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_unpin(heap: Option<&Heap>, object: *mut c_void) -> Status {
    status(|| {
        // SAFETY: by the caller; C makes no `Pinned`.
        let was_pinned = unsafe { raw::unpin(required("heap", heap)?, reference(object)?) };
        was_pinned.then_some(()).ok_or_else(|| Error::new(Status::BadArgument, "the object is not pinned in this heap"))
    })
}

#[unsafe(no_mangle)]
extern "C" fn tenure_finalizers_new(m: *mut Context) -> *mut Finalizers {
    boxed(|| with_mutator(m, |m| Ok(Finalizers::new(m))))
}

/// Checks the arguments of a registration, and has `change` make or undo it.
///
/// # Safety
/// Unless it is null, `object` is a valid reference.
unsafe fn change_registration(
    m: *mut Context,
    queue: Option<&Finalizers>,
    object: *mut c_void,
    change: impl for<'m> FnOnce(&Finalizers, &'m Mutator, Gc<'m, Opaque>),
) -> Status {
    status(|| {
        with_mutator(m, |m| {
            // SAFETY: by the caller.
            change(required("queue", queue)?, m, unsafe { reference(object)?.to_gc(m) });
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_finalizers_register(
    m: *mut Context,
    queue: Option<&Finalizers>,
    object: *mut c_void,
) -> Status {
    // SAFETY: by the caller.
    unsafe { change_registration(m, queue, object, |queue, m, object| queue.register(m, object)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_finalizers_cancel(
    m: *mut Context,
    queue: Option<&Finalizers>,
    object: *mut c_void,
) -> Status {
    // SAFETY: by the caller.
    unsafe { change_registration(m, queue, object, |queue, m, object| queue.cancel(m, object)) }
}

#[unsafe(no_mangle)]
extern "C" fn tenure_finalizers_queue_all(m: *mut Context, queue: Option<&Finalizers>) -> Status {
    waiting_status(|| with_mutator(m, |m| Ok(required("queue", queue)?.queue_all(m)?)))
}

#[unsafe(no_mangle)]
extern "C" fn tenure_finalizers_pop(m: *mut Context, queue: Option<&Finalizers>) -> *mut c_void {
    let next = guard(|| with_mutator(m, |m| Ok(required("queue", queue)?.pop(m).map(Ref::from))));
    next.ok().flatten().map_or(null_mut(), Ref::as_ptr)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_finalizers_free(queue: *mut Finalizers) {
    // SAFETY: by the caller.
    unsafe { free(queue) }
}

#[unsafe(no_mangle)]
extern "C" fn tenure_external_new(m: *mut Context, bytes: usize) -> *mut External {
    boxed(|| with_mutator(m, |m| Ok(External::new(m, bytes)?)))
}

#[unsafe(no_mangle)]
extern "C" fn tenure_external_resize(m: *mut Context, token: Option<&mut External>, bytes: usize) -> Status {
    status(|| with_mutator(m, |m| Ok(required("token", token)?.resize(m, bytes)?)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_external_free(token: *mut External) {
    // SAFETY: by the caller.
    unsafe { free(token) }
}
