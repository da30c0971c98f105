//! Objects that the program wants back when nothing else refers to them.

use std::collections::VecDeque;
use std::sync::{Mutex, Weak};

use super::{Local, Rooted};
use crate::object::{ObjectRef, Shape, SlotKind, Trace, Tracer};
use crate::sync::lock;

/// A registration. It lapses with its queue.
pub(crate) struct Finalizable {
    pub object: ObjectRef,
    pub queue: Weak<ReadyQueue>,
}

/// Objects that were found unreachable, each now held by a root.
#[derive(Default)]
pub(crate) struct ReadyQueue(Mutex<VecDeque<Rooted<ObjectRef>>>);

impl ReadyQueue {
    pub fn push(&self, local: &Local, object: ObjectRef) {
        lock(&self.0).push_back(Rooted::new(local, object));
    }

    pub fn pop(&self, local: &Local) -> Option<ObjectRef> {
        let next = lock(&self.0).pop_front();
        next.map(|root| root.take(local))
    }

    pub fn len(&self) -> usize {
        lock(&self.0).len()
    }
}

// SAFETY: it is one wide reference. It has no lifetime to tie it to a mutator, and so never leaves the crate.
unsafe impl<'m> Trace<'m> for ObjectRef {
    type At<'a> = Self;
    const SHAPE: Shape = Shape::reference(SlotKind::Wide);

    unsafe fn trace(this: *const Self, tracer: &mut Tracer<'_>) {
        // SAFETY: by the caller.
        unsafe { tracer.slot(this, SlotKind::Wide) }
    }
}
