//! A walk over the live objects.

use super::Ref;
use crate::api::Mutator;
use crate::error::SafepointTimedOut;

/// Collects the whole heap, and calls `visit` on each object that is left, with its bytes. Every mutator is stopped
/// meanwhile, so `visit` may read any object, and must not wait for one. If it panics, the process aborts.
///
/// # Errors
/// If another thread does not stop in time.
pub fn walk(m: &mut Mutator, mut visit: impl FnMut(Ref, usize)) -> Result<(), SafepointTimedOut> {
    let (runtime, active) = m.runtime_and_active();
    runtime.inspect(active, |heap| heap.objects().for_each(|(object, _, bytes)| visit(Ref::of(object), bytes)))
}
