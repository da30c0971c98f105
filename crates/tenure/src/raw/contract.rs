//! What C and generated code may rely on. `docs/c-and-jits.md` shows the instruction sequences.
//!
//! A [`Context`] is the start of the engine's own mutator state, so inline code and the library share one buffer and
//! one poll flag, and nothing is copied between them. Any change to a layout or a sequence needs a new version.

use std::ffi::c_void;
use std::mem::offset_of;
use std::ptr::NonNull;

use super::roots::register_shadow_stack;
use super::{Frame, Ref, SlotKind, Tags};
use crate::address::{ADDRESS_BITS, Address, POINTER, WORD};
use crate::api::Mutator;
use crate::memory::{CARD_SHIFT, CardState, Label};
use crate::mutator::{Barrier, Local};
use crate::object::{ARRAY_PAYLOAD, Descriptor, Slot, TagScheme};

/// The words of a mutator that inline code uses, and only while the mutator is active.
///
/// Those marked *fixed* stay the same for the life of the heap, so code may embed them. The others may change in any
/// call to the library. Use it through its pointer: other threads write `poll`, so a reference to it all would lie.
///
/// On wasm32 a heap is not in one piece, so `heap_start`, `heap_size` and `cards` are of no use to inline code: call
/// [`after_store`](super::after_store) instead.
#[derive(Debug)]
#[repr(C)]
#[non_exhaustive]
pub struct Context {
    /// For a binding to another language to find its own state by, as the C library does.
    pub binding: *mut c_void,
    /// The embedder's own; the library never touches it. A new mutator may inherit a former one's.
    pub user_data: *mut c_void,
    /// The newest frame of the shadow stack, or null. It must be null when the mutator is dropped.
    pub frames: *mut Frame,
    /// Fixed: the encoding of tagged slots.
    pub tags: Tags,
    /// Fixed: what narrow references count from.
    pub narrow_base: *mut u8,
    /// Fixed: the heap's first address.
    pub heap_start: usize,
    /// Fixed: the bytes from there to its end.
    pub heap_size: usize,
    /// Fixed: add `slot >> card_shift` to get the address of a slot's card.
    pub cards: usize,
    /// Fixed: add `object >> label_shift` to get the address of an object's label.
    pub labels: usize,
    /// Fixed: see `labels`.
    pub label_shift: usize,
    /// Non-zero while stores must log what they overwrite. It changes only in calls that may collect.
    pub is_marking: u8,
    /// Fixed: non-zero if narrow references reach the whole heap.
    pub allows_narrow: u8,
    unused: [u8; 6],
    /// Non-zero when a safepoint has work to do. Read it atomically.
    pub poll: u32,
    /// What follows is aligned as a `u64` is.
    #[cfg(all(target_pointer_width = "32", not(target_arch = "x86")))]
    padding: u32,
    /// Where the next object goes.
    pub top: *mut u8,
    /// How far inline allocation may move `top`.
    pub limit: *mut u8,
}

/// The offsets and constants that generated code needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(C)]
#[non_exhaustive]
pub struct Contract {
    /// Changes whenever code that followed the last version would be wrong.
    pub version: u32,
    /// The bytes of this struct, by which C tells whether a library has the members that were added later.
    pub size: u32,
    /// The offset of [`Context::top`].
    pub top_offset: u32,
    /// The offset of [`Context::limit`].
    pub limit_offset: u32,
    /// The offset of [`Context::poll`].
    pub poll_offset: u32,
    /// The offset of [`Context::is_marking`].
    pub is_marking_offset: u32,
    /// The offset of [`Context::frames`].
    pub frames_offset: u32,
    /// The offset of [`Context::user_data`].
    pub user_data_offset: u32,
    /// The offset of [`Context::narrow_base`].
    pub narrow_base_offset: u32,
    /// The offset of [`Context::heap_start`].
    pub heap_start_offset: u32,
    /// The offset of [`Context::heap_size`].
    pub heap_size_offset: u32,
    /// The offset of [`Context::cards`].
    pub cards_offset: u32,
    /// The offset of [`Context::labels`].
    pub labels_offset: u32,
    /// The offset of [`Context::label_shift`].
    pub label_shift_offset: u32,
    /// The logarithm of the bytes under a card.
    pub card_shift: u32,
    /// The byte of a card that a store may have to log.
    pub clean_card: u32,
    /// The label of an object that a store need not log a reference to.
    pub old_label: u32,
    /// The logarithm of the unit of narrow references.
    pub narrow_shift: u32,
    /// What every object's address and size are multiples of.
    pub object_alignment: u32,
    /// The offset of an array's length, which is a `usize`, and of a weak object's key.
    pub length_offset: u32,
    /// The bits of a header that are the address of the object's type. The others change.
    pub type_mask: u64,
}

/// The contract of this build.
pub const CONTRACT: Contract = Contract {
    version: 1,
    size: size_of::<Contract>() as u32,
    top_offset: offset_of!(Context, top) as u32,
    limit_offset: offset_of!(Context, limit) as u32,
    poll_offset: offset_of!(Context, poll) as u32,
    is_marking_offset: offset_of!(Context, is_marking) as u32,
    frames_offset: offset_of!(Context, frames) as u32,
    user_data_offset: offset_of!(Context, user_data) as u32,
    narrow_base_offset: offset_of!(Context, narrow_base) as u32,
    heap_start_offset: offset_of!(Context, heap_start) as u32,
    heap_size_offset: offset_of!(Context, heap_size) as u32,
    cards_offset: offset_of!(Context, cards) as u32,
    labels_offset: offset_of!(Context, labels) as u32,
    label_shift_offset: offset_of!(Context, label_shift) as u32,
    card_shift: CARD_SHIFT,
    clean_card: CardState::Clean as u32,
    old_label: Label::Old as u32,
    narrow_shift: WORD.ilog2(),
    object_alignment: WORD as u32,
    length_offset: (ARRAY_PAYLOAD - WORD) as u32,
    type_mask: ADDRESS_BITS,
};

macro_rules! assert_same_place {
    ($($public:ident = $private:expr,)+) => {
        $(const _: () = assert!(
            offset_of!(Context, $public) == $private,
            concat!("`", stringify!($public), "` has moved: change `Context`, tenure.h and the contract's version"),
        );)+
    };
}

const BARRIER: usize = offset_of!(Local, barrier);

assert_same_place! {
    binding = offset_of!(Local, binding),
    user_data = offset_of!(Local, user_data),
    frames = offset_of!(Local, frames),
    tags = offset_of!(Local, tags),
    narrow_base = BARRIER + offset_of!(Barrier, base),
    heap_start = BARRIER + offset_of!(Barrier, heap.start),
    heap_size = BARRIER + offset_of!(Barrier, heap.size),
    cards = BARRIER + offset_of!(Barrier, cards),
    labels = BARRIER + offset_of!(Barrier, labels.biased_base),
    label_shift = BARRIER + offset_of!(Barrier, labels.shift),
    is_marking = BARRIER + offset_of!(Barrier, is_marking),
    allows_narrow = BARRIER + offset_of!(Barrier, allows_narrow),
    poll = offset_of!(Local, poll),
    top = offset_of!(Local, tlab.top),
    limit = offset_of!(Local, tlab.watermark),
}

// tenure.h reads these words of a type and of the tags.
const _: () = assert!(offset_of!(Descriptor, fixed_size) == 0 && offset_of!(Descriptor, stride) == POINTER);
const _: () = assert!(offset_of!(Descriptor, needs_call) == 2 * POINTER + 38);
const _: () = assert!(offset_of!(Descriptor, data) == 2 * POINTER + 40);
const _: () = assert!(offset_of!(Descriptor, inline_size) == 3 * POINTER + 40);
const _: () = assert!(offset_of!(TagScheme, first_tag) == WORD && offset_of!(TagScheme, last_tag) == 2 * WORD);
const _: () = assert!(offset_of!(TagScheme, tag_mask) == 0 && offset_of!(TagScheme, address_mask) == 3 * WORD);

/// The mutator's context. It stays at this address until the mutator is dropped, parked or not.
pub fn context(m: &Mutator) -> NonNull<Context> {
    register_shadow_stack(m.local());
    m.local().has_shared_frames.set(true);
    NonNull::from(m.local()).cast()
}

/// Lets pauses pass over the mutator's frames while it is parked, as they do if it has never given out its [`context`].
///
/// # Safety
/// Until `context` is next called, the slots of its frames are used only while it is active.
pub unsafe fn own_frames(m: &Mutator) {
    m.local().has_shared_frames.set(false);
}

/// The slow path of the barrier before a store: logs what `slot` refers to. It never collects.
///
/// # Safety
/// The context is that of this thread's active mutator, and is marking. The slot is a valid one of that kind.
pub unsafe extern "C" fn log_overwritten(context: NonNull<Context>, slot: *mut c_void, kind: SlotKind) {
    // SAFETY: by the caller.
    unsafe { context.cast::<Local>().as_ref().keep_overwritten(Slot::new(Address::of(slot), kind.in_engine())) }
}

/// The slow path of the barrier after a store: dirties the card of `slot`. It never collects.
///
/// # Safety
/// The context is that of this thread's active mutator, and the slot is in an object of its heap, on a clean card.
pub unsafe extern "C" fn log_card(context: NonNull<Context>, slot: *mut c_void) {
    // SAFETY: by the caller.
    unsafe { context.cast::<Local>().as_ref() }.log_card(Address::of(slot));
}

/// The slow path of [`write_owned`](super::write_owned): logs the references in the object's memory. It never collects.
///
/// # Safety
/// The context is that of this thread's active mutator, and the object is as `write_owned` asks.
#[doc(hidden)]
pub unsafe extern "C" fn log_owned(context: NonNull<Context>, object: Ref) {
    // SAFETY: by the caller.
    unsafe { super::owned::log_owned(context.cast::<Local>().as_ref(), object) }
}
