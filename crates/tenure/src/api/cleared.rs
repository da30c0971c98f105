//! Learning which objects have died, without keeping them.
//!
//! Each watch is a *notice* that only an ephemeron of the target leads to, and that is registered for finalization. So
//! the collector queues it when it clears the ephemeron. The notice owns the root that keeps the ephemeron until then.

use std::fmt;
use std::sync::Mutex;

use super::{Ephemeron, FinalizationQueue, Gc, GcRoot, Mutator, Object, Opaque, Root};
use crate::error::OutOfMemory;
use crate::object::Trace;
use crate::sync::lock_unshielded;

type Notice<T> = Mutex<Option<(Root<T>, GcRoot<Opaque>)>>;

/// Hands back a value for each watched object that has died, once the weak references to it are cleared: to remove a
/// cache's entry, or to run a JavaScript `FinalizationRegistry`.
///
/// Unlike a [`FinalizationQueue`], it never brings the object back. It keeps each value as a root does, so a value that
/// refers to its own object keeps it for ever. `T` is the values' type at the lifetime `'static`. A clone is another
/// handle to the same queue, and methods that take a mutator panic if it belongs to another heap.
pub struct ClearedQueue<T: 'static>(FinalizationQueue<Notice<T>>);

impl<T: Trace<'static>> ClearedQueue<T> {
    /// An empty queue for the mutator's heap.
    pub fn new(m: &Mutator) -> Self {
        Self(FinalizationQueue::new(m))
    }

    /// Asks for `value` to be queued when `target` dies.
    ///
    /// # Errors
    /// If the heap is at its limit.
    pub fn watch<'m, O: ?Sized + Object<'m>>(
        &self,
        m: &'m Mutator,
        target: Gc<'m, O>,
        value: T::At<'m>,
    ) -> Result<(), OutOfMemory> {
        let notice = m.try_alloc(Notice::<T>::default())?;
        let link = Ephemeron::try_new(m, target, notice)?;
        self.0.register(m, notice);
        *lock_unshielded(&notice) = Some((m.root(value), m.root(Gc::erase(link))));
        Ok(())
    }

    /// The value of the next object that has died, if one has.
    pub fn pop<'m>(&self, m: &'m Mutator) -> Option<T::At<'m>> {
        let (value, _link) = lock_unshielded(Gc::as_ref(self.0.pop(m)?)).take()?;
        Some(value.take(m))
    }

    /// How many values are waiting.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether none is.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T> Clone for ClearedQueue<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> fmt::Debug for ClearedQueue<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ClearedQueue").field(&self.0).finish()
    }
}
