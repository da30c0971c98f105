//! Hands a cycle's marker the references that something other than its own trace has found.

use super::RootReader;
use crate::mutator::World;
use crate::object::{ObjectRef, Slot, Visitor};

/// Objects are handed over this many at a time. More hides work from the marker for longer; fewer take more locks.
const BUFFER: usize = 1024;

pub(crate) struct Logger<'a> {
    world: &'a World,
    buffer: Vec<ObjectRef>,
}

impl<'a> Logger<'a> {
    pub fn new(world: &'a World) -> Self {
        Self { world, buffer: Vec::new() }
    }

    #[inline]
    pub fn log(&mut self, object: ObjectRef) {
        if self.world.memory.is_unmarked_in_snapshot(object.address()) {
            self.buffer.push(object);
            if self.buffer.len() == BUFFER {
                self.world.snapshot.put(std::mem::replace(&mut self.buffer, Vec::with_capacity(BUFFER)));
            }
        }
    }
}

impl Visitor for Logger<'_> {
    #[inline]
    fn slot(&mut self, slot: Slot) {
        if let Some(object) = slot.load(&self.world.memory.encoding) {
            self.log(object);
        }
    }

    /// Remark looks at these.
    fn weak_slot(&mut self, _: Slot) {}
}

impl RootReader for Logger<'_> {}

impl Drop for Logger<'_> {
    fn drop(&mut self) {
        self.world.snapshot.put(std::mem::take(&mut self.buffer));
    }
}
