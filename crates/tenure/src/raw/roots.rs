//! The ways to keep references across a collection: handles, a shadow stack, callbacks, and the native stack.

use std::fmt;

use super::{Ref, Scanner, SlotKind};
use crate::address::{Address, Span};
use crate::api::Mutator;
use crate::error::SafepointTimedOut;
use crate::inspect::path::RootPath;
use crate::mutator::{Local, Reporter, Rooted};
use crate::object::{Shape, Trace, Tracer};
use crate::small::optional;

/// One word that a handle keeps.
#[repr(C, align(8))]
struct Word {
    bits: u64,
    kind: SlotKind,
}

// SAFETY: it is one slot. It has no lifetime to tie it to a mutator, and so never leaves this module.
unsafe impl<'m> Trace<'m> for Word {
    type At<'a> = Self;
    const SHAPE: Shape = Shape::LEAF.variant_field(Shape::reference(crate::object::SlotKind::Wide));

    unsafe fn trace(this: *const Self, tracer: &mut Tracer<'_>) {
        // SAFETY: by the caller.
        unsafe { tracer.slot(&raw const (*this).bits, (*this).kind.in_engine()) }
    }
}

/// Keeps one reference or one tagged word, for as long as it likes. A young pause skips the handles of old objects.
///
/// It may be sent to, and dropped on, any thread. Its methods panic if the mutator belongs to another heap.
pub struct Handle(Rooted<Word>);

impl Handle {
    /// A handle that holds null.
    #[inline]
    pub fn new(m: &Mutator) -> Self {
        Self(Rooted::handle(m.local(), Word { bits: 0, kind: SlotKind::Wide }))
    }

    /// Gives it a name, as [`Root::named`](crate::Root::named) does.
    pub fn set_name(&mut self, m: &Mutator, name: &str) {
        self.0.set_name(m.local(), name);
    }

    /// The object that it keeps alive, if any.
    #[inline]
    pub fn get(&self, m: &Mutator) -> Option<Ref> {
        // SAFETY: the handle owns the word, and no pause can write it while `m` is borrowed.
        let Word { bits, kind } = *unsafe { &*self.0.value(m.local()) };
        let address = if kind == SlotKind::Tagged {
            m.local().tags.address_in(bits)?.wrapping_sub(m.local().world().options.tagged_offset as u64)
        } else {
            bits
        };
        Ref::from_ptr(Address::new(address as usize).pointer::<u8>())
    }

    /// The whole word, with its tag if it was given one.
    #[inline]
    pub fn get_tagged(&self, m: &Mutator) -> u64 {
        // SAFETY: as in `get`.
        unsafe { (*self.0.value(m.local())).bits }
    }

    /// Makes it hold a reference.
    ///
    /// # Safety
    /// The reference is valid, and belongs to the mutator's heap.
    #[inline]
    pub unsafe fn set(&mut self, m: &Mutator, value: Option<Ref>) {
        self.replace(m, Word { bits: value.map_or(0, |object| object.address().get() as u64), kind: SlotKind::Wide });
    }

    /// Makes it hold a tagged word.
    ///
    /// # Safety
    /// As for [`set`](Self::set), of the reference in the word, if it is one.
    #[inline]
    pub unsafe fn set_tagged(&mut self, m: &Mutator, word: u64) {
        self.replace(m, Word { bits: word, kind: SlotKind::Tagged });
    }

    #[inline(always)]
    fn replace(&mut self, m: &Mutator, word: Word) {
        // SAFETY: as in `get`, and the handle is borrowed mutably.
        unsafe { self.0.value_mut(m.local()).write(word) }
    }
}

/// As [`Mutator::path_to`]. It may collect.
///
/// # Errors
/// If another thread does not stop in time.
///
/// # Safety
/// The reference is valid, and belongs to the mutator's heap.
pub unsafe fn path_to(m: &mut Mutator, object: Ref) -> Result<Option<RootPath>, SafepointTimedOut> {
    let mut handle = Handle::new(m);
    // SAFETY: by the caller.
    unsafe { handle.set(m, Some(object)) };
    m.path_to_rooted(&handle.0)
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").finish_non_exhaustive()
    }
}

/// A frame of a mutator's shadow stack: some consecutive slots, which pauses keep up to date.
///
/// Rust code uses [`with_frame`]. Generated code links one to [`Context::frames`](super::Context::frames) itself.
#[derive(Debug)]
#[repr(C)]
pub struct Frame {
    /// The next older frame, or null.
    pub previous: *mut Frame,
    /// The first slot.
    pub slots: *mut std::ffi::c_void,
    /// The number of slots.
    pub count: u32,
    /// The kind of them all.
    pub kind: SlotKind,
}

/// Runs `work` with `count` consecutive slots on the shadow stack, so that collections keep them up to date.
///
/// # Safety
/// Until `work` ends, the slots are valid ones of that kind. They are outside the heap, are accessed only through
/// `slots`, and only while the mutator is active.
#[inline(always)]
pub unsafe fn with_frame<T, R>(
    m: &mut Mutator,
    slots: *mut T,
    kind: SlotKind,
    count: u32,
    work: impl FnOnce(&mut Mutator) -> R,
) -> R {
    struct Pop(*const Local, Address);
    impl Drop for Pop {
        #[inline(always)]
        fn drop(&mut self) {
            // SAFETY: the mutator is still borrowed, and is active again.
            unsafe { &*self.0 }.frames.set(self.1);
        }
    }
    let local = m.local();
    register_shadow_stack(local);
    let frame = Frame { previous: local.frames.get().pointer(), slots: slots.cast(), count, kind };
    let _pop = Pop(local, local.frames.replace(Address::of(&raw const frame)));
    work(m)
}

/// Has pauses scan this mutator's frames from now on.
#[inline(always)]
pub(super) fn register_shadow_stack(local: &Local) {
    local.shadow_stack.get_or_init(|| {
        let newest = Address::of(local.frames.as_ptr());
        let report = move |tracer: &mut Tracer<'_>| {
            // SAFETY: the state owns this root, and its owner is stopped; those who link frames vouch for them.
            unsafe {
                let mut next = newest.pointer::<*mut Frame>().read();
                while let Some(frame) = next.as_ref() {
                    Scanner::wrap(tracer).visit(frame.slots, frame.kind, frame.count as usize);
                    next = frame.previous;
                }
            }
        };
        optional::REPORTERS.enable();
        Rooted::reporting(local, Box::new(report))
    });
}

/// A function that reports roots in every pause: a thread's interpreter stack or machine stack, or a table of globals.
///
/// Dropped on a thread that is active in its heap, it is not called again. Dropped elsewhere, it may be called until
/// the function itself is dropped, at a later safepoint.
pub struct RootCallback {
    root: Rooted<Reporter>,
}

impl RootCallback {
    /// Registers `report`. If it panics, the process aborts.
    ///
    /// # Safety
    /// It runs while every mutator is stopped, on any thread, beside other callbacks, and perhaps several times in a
    /// pause. It must report the same slots each time and follow no reference. It uses nothing of this library but
    /// the scanner, so it drops no root either.
    pub unsafe fn new(m: &Mutator, report: impl Fn(&mut Scanner<'_>) + Send + 'static) -> Self {
        optional::WEAK.enable();
        optional::REPORTERS.enable();
        Self { root: Rooted::reporting(m.local(), Box::new(move |tracer| report(Scanner::wrap(tracer)))) }
    }

    /// Gives its slots a name, as [`Root::named`](crate::Root::named) does.
    pub fn set_name(&mut self, m: &Mutator, name: &str) {
        self.root.set_name(m.local(), name);
    }
}

impl fmt::Debug for RootCallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RootCallback").finish_non_exhaustive()
    }
}

/// Tells [conservative roots](crate::HeapBuilder::conservative_roots) of a stack that the mutator runs on and that is not
/// its thread's own, such as a fibre's. It replaces the last. Only the running stack is read: a root callback reports the
/// others, and their saved registers, with [`Scanner::visit_ambiguous`].
///
/// # Safety
/// Whenever the mutator's stack pointer is in the range, all from there to its end is readable.
pub unsafe fn set_native_stack<T>(m: &Mutator, start: *const T, bytes: usize) {
    m.local().stack.declared.set(Span::at(Address::of(start), bytes));
}
