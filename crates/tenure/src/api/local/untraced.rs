//! Host data that is not `Send`.

use std::ops::{Deref, DerefMut};

use crate::object::{Confinement, Shape, Trace, Tracer};

/// Any host data that borrows nothing: an `Rc`, a [`std::cell::RefCell`], a closure, a raw pointer.
///
/// It lies inline, and using it costs no check. It is dropped on the heap's thread after its object dies, or leaked if
/// the heap's last handle goes on another.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Untraced<T>(pub T);

impl<T> Deref for Untraced<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Untraced<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

// SAFETY: it is confined to one thread. Pauses elsewhere only copy its bytes, while nothing borrows them. It could hide
// only a `Gc<'static>`, which takes a leaked mutator: that heap never collects again, and that thread enters no other.
unsafe impl<T: 'static> Trace<'_> for Untraced<T> {
    type At<'a> = Self;
    const SHAPE: Shape = Shape::LEAF.confined(Confinement::OneThread);

    unsafe fn trace(_: *const Self, _: &mut Tracer<'_>) {}
}
