//! A mutator's side of the allocation profiler.

use super::{Heap, Mutator};
use crate::error::SafepointTimedOut;
use crate::profile::{Profile, Stack};

impl Heap {
    /// Whether it [samples allocations](crate::HeapBuilder::profile_allocations), perhaps by a flag of the user's.
    pub fn is_profiling(&self) -> bool {
        self.0.world.options.profile_interval.is_some()
    }
}

impl Mutator {
    /// Collects the whole heap, and says what has been allocated since the heap was made, and what of that is alive.
    /// The [profile](crate::profile) is empty unless the heap [is profiling](Heap::is_profiling).
    ///
    /// # Errors
    /// If another thread does not stop in time.
    pub fn allocation_profile(&mut self) -> Result<Profile, SafepointTimedOut> {
        let (runtime, active) = self.runtime_and_active();
        runtime.allocation_profile(active)
    }

    /// Calls `describe` for the stack, if this mutator has allocated samples that have none. Otherwise it is one load.
    ///
    /// It is for an interpreter whose state a [callback](crate::HeapBuilder::stack_callback) cannot reach, because the
    /// loop has borrowed it. Call it after each step that may have allocated, and before the next safepoint.
    #[inline(always)]
    pub fn report_stack(&self, describe: impl FnOnce(&mut Stack)) {
        if self.wants_stack() {
            self.local().report_stack(describe);
        }
    }

    /// Whether [`report_stack`](Self::report_stack) has work to do, for a loop that must save its state first.
    #[inline(always)]
    pub fn wants_stack(&self) -> bool {
        self.local().sampler.wants_stack()
    }
}
