//! A graph's precise roots: handles, then groups of slots in a static object, in frames, and behind a callback.

use std::ops::Range;
use std::ptr::{NonNull, null_mut};

use tenure::raw::{Frame, Ref, SlotKind};

use super::binding::{Binding, Visit};
use super::parts::{KINDS, Site, Slot};
use super::rust::Shared;

/// How a pause learns of a group.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    /// They are the elements of a static array.
    Static,
    Frame,
    Visit,
    WeakVisit,
    VisitOfElements,
}

const GROUPS: [(Way, SlotKind); 7] = [
    (Way::Static, SlotKind::Wide),
    (Way::Frame, SlotKind::Wide),
    (Way::Frame, SlotKind::Narrow),
    (Way::Frame, SlotKind::Tagged),
    (Way::Visit, SlotKind::Tagged),
    (Way::WeakVisit, SlotKind::Tagged),
    (Way::VisitOfElements, SlotKind::Narrow),
];
const HANDLES: usize = 16;
const GROUP: usize = 8;
pub const ROOTS: usize = HANDLES + GROUPS.len() * GROUP;
/// Any mutator may use these. The others belong to the graph's own.
pub const HANDLE_ROOTS: Range<usize> = 0..HANDLES;

/// Outside the `Roots`, so that no borrow of those covers what a pause writes.
#[repr(C, align(8))]
struct Stack {
    /// The header, length and stamp that make the first group an array.
    head: [u64; 3],
    groups: [[u64; GROUP]; GROUPS.len()],
}

pub struct Roots<B: Binding> {
    handles: Vec<B::Handle>,
    /// Never freed.
    stack: Shared<Stack>,
}

impl<B: Binding> Roots<B> {
    /// All are null. The mutator must be [released](release_frames) before it is dropped.
    ///
    /// # Safety
    /// The types start with the plain arrays of [`KINDS`], and the callback may report `also` for ever.
    pub unsafe fn new(m: &mut B, types: &[B::Type], also: Option<Visit>) -> Self {
        let array_of = |kind| B::address_of(&types[KINDS.iter().position(|&it| it == kind).expect("it is a kind")]);
        let head = [array_of(SlotKind::Wide) as u64, GROUP as u64, 0];
        let stack = Shared(NonNull::from(Box::leak(Box::new(Stack { head, groups: Default::default() }))));
        let roots = Self { handles: HANDLE_ROOTS.map(|_| m.handle_new()).collect(), stack };
        let mut visits = Vec::from_iter(also);
        for (group, (way, kind)) in GROUPS.into_iter().enumerate() {
            let (first, count) = (roots.site(HANDLES + group * GROUP).address(), GROUP);
            match way {
                Way::Static => visits.extend(Ref::from_ptr(roots.stack.get()).map(Visit::Static)),
                Way::Frame => {
                    let frame = Frame { previous: null_mut(), slots: first.cast(), count: count as u32, kind };
                    // SAFETY: the frame and the stack last for ever.
                    unsafe { push_frame(m, Box::into_raw(Box::new(frame))) };
                }
                Way::Visit | Way::WeakVisit => {
                    visits.push(Visit::Slots { first, kind, is_weak: way == Way::WeakVisit, count });
                }
                Way::VisitOfElements => visits.push(Visit::Elements { first, array: array_of(kind), count }),
            }
        }
        // SAFETY: the stack lasts for ever, and by the caller.
        unsafe { m.set_root_callback(visits) };
        roots
    }

    pub fn slot(index: usize) -> Slot {
        let Some(index) = index.checked_sub(HANDLES) else {
            return Slot::new([SlotKind::Wide, SlotKind::Tagged][index % 2], false);
        };
        let (way, kind) = GROUPS[index / GROUP];
        Slot { offset: index % GROUP * kind.size(), ..Slot::new(kind, way == Way::WeakVisit) }
    }

    /// The root is no handle.
    pub fn site(&self, index: usize) -> Site {
        // SAFETY: the stack is there.
        let start = unsafe { (&raw mut (*self.stack.get()).groups[(index - HANDLES) / GROUP]).cast() };
        Site { start, slot: Self::slot(index) }
    }

    pub fn get(&self, m: &B, index: usize) -> u64 {
        let kind = Self::slot(index).kind;
        match self.handles.get(index) {
            Some(handle) => m.handle_get(handle, kind),
            // SAFETY: no pause runs while the mutator is borrowed.
            None => unsafe { m.load(self.site(index).address(), kind) },
        }
    }

    /// # Safety
    /// The bits are valid for the root's kind. Unless the root is a handle, the mutator is the one that made it.
    pub unsafe fn set(&mut self, m: &B, index: usize, bits: u64) {
        let kind = Self::slot(index).kind;
        // SAFETY: by the caller.
        unsafe {
            match self.handles.get_mut(index) {
                Some(handle) => m.handle_set(handle, kind, bits),
                None => write_plainly(self.site(index).address(), kind, bits),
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
    unsafe { if kind.size() == 4 { slot.cast::<u32>().write(bits as u32) } else { slot.cast::<u64>().write(bits) } }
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
