//! A graph's roots: handles, then a frame of each kind of slot, then the slots that a callback reports.

use std::ops::Range;
use std::ptr::{NonNull, null_mut};

use tenure::raw::{Frame, SlotKind};

use super::binding::Binding;
use super::forms::KINDS;
use super::rust::Shared;

const HANDLES: usize = 16;
const GROUP: usize = 8;
pub const ROOTS: usize = HANDLES + 4 * GROUP;
/// Any mutator may use these. The others belong to the graph's own.
pub const HANDLE_ROOTS: Range<usize> = 0..HANDLES;

/// Outside the `Roots`, so that no borrow of those covers what a pause writes.
struct Stack {
    groups: [[u64; GROUP]; 4],
    frames: [Frame; 3],
}

pub struct Roots<B: Binding> {
    handles: Vec<B::Handle>,
    /// Never freed.
    stack: Shared<Stack>,
}

impl<B: Binding> Roots<B> {
    /// All are null. The mutator must be [released](release_frames) before it is dropped.
    pub fn new(m: &mut B) -> Self {
        let frames = KINDS.map(|kind| Frame { previous: null_mut(), slots: null_mut(), count: GROUP as u32, kind });
        let stack = NonNull::from(Box::leak(Box::new(Stack { groups: Default::default(), frames })));
        // SAFETY: the mutator is active, and the stack lasts for ever.
        unsafe {
            let stack = stack.as_ptr();
            for index in 0..KINDS.len() {
                (*stack).frames[index].slots = (&raw mut (*stack).groups[index]).cast();
                push_frame(m, &raw mut (*stack).frames[index]);
            }
            m.set_root_callback(NonNull::<[u64; GROUP]>::new_unchecked(&raw mut (*stack).groups[3]));
        }
        Self { handles: HANDLE_ROOTS.map(|_| m.handle_new()).collect(), stack: Shared(stack) }
    }

    pub fn kind(index: usize) -> SlotKind {
        match index.checked_sub(HANDLES) {
            None => [SlotKind::Wide, SlotKind::Tagged][index % 2],
            Some(index) => KINDS[(index / GROUP).min(2)],
        }
    }

    fn slot(&self, index: usize) -> *mut u8 {
        let (group, within) = ((index - HANDLES) / GROUP, (index - HANDLES) % GROUP);
        // SAFETY: the stack is there, and the slot is inside its group.
        unsafe { (&raw mut (*self.stack.get()).groups[group]).cast::<u8>().add(within * Self::kind(index).size()) }
    }

    pub fn get(&self, m: &B, index: usize) -> u64 {
        match self.handles.get(index) {
            Some(handle) => m.handle_get(handle, Self::kind(index)),
            // SAFETY: no pause runs while the mutator is borrowed.
            None => unsafe { m.load(self.slot(index), Self::kind(index)) },
        }
    }

    /// # Safety
    /// The bits are valid for the root's kind. Unless the root is a handle, the mutator is the one that made it.
    pub unsafe fn set(&mut self, m: &B, index: usize, bits: u64) {
        let kind = Self::kind(index);
        // SAFETY: by the caller.
        unsafe {
            match self.handles.get_mut(index) {
                Some(handle) => m.handle_set(handle, kind, bits),
                None => write_plainly(self.slot(index), kind, bits),
            }
        }
    }

    /// Gives the root a new, null handle, and returns the old one.
    pub fn replace_handle(&mut self, m: &B, index: usize) -> B::Handle {
        std::mem::replace(&mut self.handles[index], m.handle_new())
    }
}

/// # Safety
/// The slot is one of that kind, which no other thread uses, and needs no barrier.
pub unsafe fn write_plainly(slot: *mut u8, kind: SlotKind, bits: u64) {
    // SAFETY: by the caller.
    unsafe {
        if kind == SlotKind::Narrow { slot.cast::<u32>().write(bits as u32) } else { slot.cast::<u64>().write(bits) }
    }
}

/// # Safety
/// The frame and its valid slots last for as long as the mutator has it.
pub unsafe fn push_frame(m: &impl Binding, frame: *mut Frame) {
    // SAFETY: by the caller, and the mutator is active.
    unsafe { (*frame).previous = std::mem::replace(&mut (*m.context().as_ptr()).frames, frame) };
}

pub fn release_frames(m: &impl Binding) {
    // SAFETY: the mutator is active.
    unsafe { (*m.context().as_ptr()).frames = null_mut() };
}
