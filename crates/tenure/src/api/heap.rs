//! The handle to a heap.

use std::fmt;
use std::sync::Arc;

use super::{Mutator, Parked};
use crate::error::{AlreadyActive, BuildError};
use crate::events::Statistics;
use crate::heap::{Lease, Runtime};
use crate::object::{Confinement, TagScheme};
use crate::options::{Collector, HeapBuilder, Options};

/// A collected heap. A clone is another handle to it, and a process may have as many heaps as it likes.
///
/// When the last handle, mutator and pin have gone, every object is dropped and the memory is returned. An object that
/// owns one of those to its own heap therefore leaks the heap.
#[derive(Clone)]
pub struct Heap(pub(crate) Arc<Runtime>, #[expect(dead_code, reason = "it acts when it is dropped")] Arc<Lease>);

impl HeapBuilder {
    /// Creates the heap.
    ///
    /// # Errors
    /// If the options contradict each other, the system refuses the initial memory, or an output cannot be opened.
    pub fn build(self) -> Result<Heap, BuildError> {
        self.build_confined(Confinement::None)
    }

    /// Creates a heap that only this thread may enter, and that therefore takes the [`local`](crate::local) types.
    ///
    /// Its handles and roots may still go to any thread. Workers share its pauses, but G1 marks only inside them, as
    /// with `-XX:ConcGCThreads=0`.
    ///
    /// # Errors
    /// As [`build`](Self::build).
    pub fn build_local(self) -> Result<Heap, BuildError> {
        self.build_confined(Confinement::OneThread)
    }

    /// As [`build_local`](Self::build_local), for a task that changes threads: any thread may enter an *exclusive* heap
    /// while no other is in it. It takes the local cells and collections, but no data that is not `Send`.
    ///
    /// # Errors
    /// As [`build`](Self::build).
    pub fn build_exclusive(self) -> Result<Heap, BuildError> {
        self.build_confined(Confinement::OneAtATime)
    }

    fn build_confined(self, confinement: Confinement) -> Result<Heap, BuildError> {
        let mut options = Options { confinement, ..self.resolve()? };
        if confinement != Confinement::None {
            // The local cells are written with plain stores, so nothing may read them outside a pause.
            options.concurrent_workers = 0;
        }
        Runtime::new(options, TagScheme::default()).map(Heap::new)
    }
}

impl Heap {
    pub(crate) fn new(runtime: Runtime) -> Self {
        let runtime = Arc::new(runtime);
        Self(Arc::clone(&runtime), Arc::new(Lease(runtime)))
    }

    /// The default options, to adjust and then [`build`](HeapBuilder::build).
    pub fn builder() -> HeapBuilder {
        HeapBuilder::default()
    }

    /// Makes this thread active in the heap.
    ///
    /// # Errors
    /// If the thread is active already, in any heap.
    ///
    /// # Panics
    /// If the heap is another thread's local heap, or an exclusive one that another thread is in.
    pub fn attach(&self) -> Result<Mutator, AlreadyActive> {
        self.parked().unpark().map_err(|_| AlreadyActive)
    }

    /// A mutator that starts parked, for a task that has no thread of its own.
    pub fn parked(&self) -> Parked {
        Parked::new(self.clone())
    }

    /// The collector in use.
    pub fn collector(&self) -> Collector {
        self.0.world.options.collector
    }

    /// How full the heap is, and its totals so far. Any thread may ask at any time.
    pub fn statistics(&self) -> Statistics {
        self.0.statistics()
    }
}

impl fmt::Debug for Heap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Heap")
            .field("collector", &self.collector())
            .field("max_heap", &self.0.world.max_heap())
            .finish()
    }
}
