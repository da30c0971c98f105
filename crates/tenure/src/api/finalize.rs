//! Getting objects back when nothing else refers to them.

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Weak};

use super::{Gc, Mutator, Object};
use crate::error::SafepointTimedOut;
use crate::heap::Runtime;
use crate::mutator::{Finalizable, ReadyQueue};

/// Hands back registered objects once they have become unreachable, whole, for the runtime to finalize when it chooses.
///
/// An object is queued once for each time that it was registered, and may be kept alive again. Objects that die
/// together are queued together, in no particular order. A clone is another handle to the same queue, and when the last
/// has gone its registrations lapse. `T` is the objects' type at the lifetime `'static`.
///
/// What only a queued object leads to has counted as dead, so any weak reference to it may have been cleared. That goes
/// for the queued object's own weak references and weak maps too.
///
/// Methods that take a mutator panic if it belongs to another heap.
pub struct FinalizationQueue<T: ?Sized> {
    ready: Arc<ReadyQueue>,
    heap: Weak<Runtime>,
    object_type: PhantomData<fn(&T) -> &T>,
}

impl<T: ?Sized + Object<'static>> FinalizationQueue<T> {
    /// An empty queue for the mutator's heap.
    pub fn new(m: &Mutator) -> Self {
        Self {
            ready: m.runtime().world.ready_queues.create(),
            heap: Arc::downgrade(&m.heap().0),
            object_type: PhantomData,
        }
    }

    fn check_heap(&self, m: &Mutator) {
        assert!(
            std::ptr::eq(self.heap.as_ptr(), m.runtime()),
            "a finalization queue was used with a mutator of another heap"
        );
    }

    /// Asks for `object` to be queued when it becomes unreachable.
    pub fn register<'m>(&self, m: &'m Mutator, object: Gc<'m, T::ObjectAt<'m>>) {
        self.entry(m, object).into_iter().for_each(|entry| m.local().register_finalizable(entry));
    }

    /// Undoes the object's registrations with this queue, if it has any that have not yet queued it.
    pub fn cancel<'m>(&self, m: &'m Mutator, object: Gc<'m, T::ObjectAt<'m>>) {
        self.entry(m, object).into_iter().for_each(|entry| m.runtime().world.cancellations.add(entry));
    }

    /// `None` for a static object of the raw API, which never dies.
    fn entry<'m>(&self, m: &'m Mutator, object: Gc<'m, T::ObjectAt<'m>>) -> Option<Finalizable> {
        self.check_heap(m);
        let entry = Finalizable { object: object.object(), queue: self.ready.id };
        m.barrier().is_in_heap(entry.object.address()).then_some(entry)
    }

    /// Queues every registered object, reachable or not: for a runtime that is closing. It stops the other threads, and
    /// may collect. Weak references to the objects may be left as they are.
    ///
    /// # Errors
    /// If another thread does not stop in time.
    pub fn queue_all(&self, m: &mut Mutator) -> Result<(), SafepointTimedOut> {
        self.check_heap(m);
        let (runtime, active) = m.runtime_and_active();
        runtime.queue_all(active, self.ready.id)
    }

    /// The next unreachable object, if there is one.
    pub fn pop<'m>(&self, m: &'m Mutator) -> Option<Gc<'m, T::ObjectAt<'m>>> {
        self.check_heap(m);
        // SAFETY: only objects of this type are registered, and nothing moves while `m` is borrowed.
        self.ready.pop(m.local()).map(|object| unsafe { Gc::from_object(object) })
    }

    /// How many objects are waiting.
    pub fn len(&self) -> usize {
        self.ready.len()
    }

    /// Whether none is.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<T: ?Sized> Clone for FinalizationQueue<T> {
    fn clone(&self) -> Self {
        Self { ready: Arc::clone(&self.ready), heap: Weak::clone(&self.heap), object_type: PhantomData }
    }
}

impl<T: ?Sized> fmt::Debug for FinalizationQueue<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FinalizationQueue").field("len", &self.ready.len()).finish_non_exhaustive()
    }
}
