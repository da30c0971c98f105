//! The mutators' half of conservative roots: showing a pause the words of a native stack.
//!
//! A thread stops only inside a few calls, and each *exposes* its stack: it spills its registers, and says where its
//! callers' frames are. Those do not change until the call returns. Parking does return, so it copies the words instead.
//!
//! A pause pins what the words of its members point into (see `collect::ambiguous`). The pins last until a pause next has
//! that member, so one that stays inactive costs later pauses nothing but its pins.

use std::cell::{Cell, RefCell};
use std::sync::Mutex;

use super::{Local, Pause};
use crate::address::{Address, Span};
use crate::object::ObjectRef;
use crate::os::{self, Frames};
use crate::sync::{fatal, lock};

#[derive(Default)]
pub(crate) struct NativeStack {
    /// A stack that the mutator runs on, other than its thread's own.
    pub declared: Cell<Span>,
    exposed: Cell<Option<Frames>>,
    /// While it is parked, where its words pointed.
    copied: RefCell<Vec<Address>>,
    /// Whether it is becoming active, so that the copies still stand for its stack.
    is_arriving: Cell<bool>,
    found: Mutex<Found>,
}

#[derive(Default)]
struct Found {
    /// In address order.
    objects: Vec<ObjectRef>,
    /// Whether the mutator's owner has gone. A pause may still have it as a member, with the words of its last parking.
    is_abandoned: bool,
}

impl NativeStack {
    fn frames_above(&self, lowest: usize) -> Frames {
        let stacks = [Some(self.declared.get().range()), os::own_stack()];
        let Some(stack) = stacks.into_iter().flatten().find(|stack| stack.contains(&lowest)) else {
            fatal(
                "conservative roots cannot tell where this stack ends; declare a fibre's with tenure_set_native_stack",
            )
        };
        Frames::here(lowest..stack.end)
    }

    /// For a mutator whose thread a fork has left behind.
    pub(super) fn hide_frames(&self) {
        if self.exposed.get().is_some() {
            self.exposed.set(None);
        }
    }
}

impl Local {
    #[inline(always)]
    fn has_conservative_roots(&self) -> bool {
        os::CAN_SPILL_REGISTERS && self.world().options.conservative_roots
    }

    /// Runs `work` for a mutator that was parked a moment ago, and then forgets the words that it copied. A pause
    /// meanwhile reads only those: it holds nothing else yet, and may be on a fibre's stack that it has yet to declare.
    #[inline(always)]
    pub(super) fn arriving(&self, work: impl FnOnce()) {
        struct Arrival<'a>(&'a NativeStack);
        impl Drop for Arrival<'_> {
            fn drop(&mut self) {
                self.0.is_arriving.set(false);
                self.0.copied.borrow_mut().clear();
            }
        }
        self.stack.is_arriving.set(true);
        let _arrival = Arrival(&self.stack);
        work();
    }

    /// Runs `work`, in which this active mutator may be stopped.
    #[inline(always)]
    pub(super) fn exposing<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Exposure<'a>(&'a NativeStack);
        impl Drop for Exposure<'_> {
            fn drop(&mut self) {
                self.0.exposed.set(None);
            }
        }
        // Between an outer exposure and this are only the library's frames, which hold no reference.
        if !self.has_conservative_roots() || self.stack.exposed.get().is_some() || self.stack.is_arriving.get() {
            return work();
        }
        os::with_registers_spilled(|lowest| {
            self.stack.exposed.set(Some(self.stack.frames_above(lowest)));
            let _exposure = Exposure(&self.stack);
            work()
        })
    }

    /// For an active mutator that is about to park.
    #[inline]
    pub fn copy_stack_words(&self) {
        if self.has_conservative_roots() {
            os::with_registers_spilled(|lowest| {
                // SAFETY: these are the callers' frames.
                unsafe { self.guess(self.stack.frames_above(lowest), &mut self.stack.copied.borrow_mut()) };
            });
        }
    }

    /// Adds the addresses that its words may stand for, and returns how many words that took.
    pub fn stack_words(&self, _pause: &Pause<'_>, addresses: &mut Vec<Address>) -> usize {
        addresses.extend_from_slice(&self.stack.copied.borrow());
        // SAFETY: the call that has exposed them returns only when the mutator is active.
        self.stack.exposed.get().map_or(0, |frames| unsafe { self.guess(frames, addresses) })
    }

    /// # Safety
    /// None of the frames has returned.
    unsafe fn guess(&self, frames: Frames, addresses: &mut Vec<Address>) -> usize {
        let encoding = self.world().memory.encoding;
        // SAFETY: by the caller.
        unsafe { frames.for_each_word(|word| addresses.extend(encoding.guess(word))) }
    }

    /// Makes `objects`, which are in address order, those that are pinned for it. Returns the new ones.
    pub fn pin_found(&self, _pause: &Pause<'_>, objects: Vec<ObjectRef>) -> Vec<ObjectRef> {
        let found = &mut *lock(&self.stack.found);
        self.world().pins.replace_found(&mut found.objects, if found.is_abandoned { Vec::new() } else { objects })
    }

    /// For an inactive mutator that gets an owner, or loses it.
    pub fn set_owned(&self, is_owned: bool) {
        if self.has_conservative_roots() {
            let found = &mut *lock(&self.stack.found);
            self.world().pins.replace_found(&mut found.objects, Vec::new());
            found.is_abandoned = !is_owned;
            self.stack.declared.take();
        }
    }
}
