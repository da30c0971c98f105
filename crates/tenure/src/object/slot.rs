//! Places that hold a reference, in each of the encodings.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed};

use super::ObjectRef;
use crate::address::{ADDRESS_BITS, Address, HeapBounds, POINTER, WORD};
use crate::sync::modelled::mapped::AtomicU64;

/// A packed word at or above this is a reference.
pub(crate) const PACKED_REFERENCE: u64 = 0xfff8 << 48;

/// How a slot spells its reference.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SlotKind {
    /// A pointer: the address, or 0.
    Wide,
    /// Four bytes: the distance from the heap's base in words, or 0.
    Narrow,
    /// Eight bytes, NaN-boxed by `#[derive(Pack)]`.
    Packed,
    /// Eight bytes in the runtime's own encoding.
    Tagged,
}

impl SlotKind {
    /// The bytes in a slot, which it is also aligned to.
    #[inline(always)]
    pub const fn size(self) -> usize {
        match self {
            Self::Narrow => 4,
            Self::Wide => POINTER,
            Self::Packed | Self::Tagged => WORD,
        }
    }
}

/// A runtime's own encoding: a word is a reference if `word & tag_mask` lies in `first_tag..=last_tag`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct TagScheme {
    pub tag_mask: u64,
    pub first_tag: u64,
    pub last_tag: u64,
    pub address_mask: u64,
}

impl TagScheme {
    /// The address that a word refers to, if it does.
    #[inline(always)]
    pub fn address_in(&self, word: u64) -> Option<u64> {
        Some(word & self.address_mask)
            .filter(|&address| self.has_tag(word) && address != 0 && address <= usize::MAX as u64)
    }

    #[inline(always)]
    fn has_tag(&self, word: u64) -> bool {
        (self.first_tag..=self.last_tag).contains(&(word & self.tag_mask))
    }
}

impl Default for TagScheme {
    /// References are the words whose three low bits are clear.
    fn default() -> Self {
        Self { tag_mask: 7, first_tag: 0, last_tag: 0, address_mask: !7 }
    }
}

/// What it takes to read one heap's slots.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Encoding {
    /// Lies below every object, so that no narrow reference is 0.
    pub base: Address,
    /// A wide or tagged slot that points elsewhere refers to no object.
    pub heap: HeapBounds,
    pub tags: TagScheme,
    /// How far into its object a tagged reference points.
    pub tagged_offset: usize,
}

impl Encoding {
    pub fn new(base: Address, heap: HeapBounds, tags: TagScheme, tagged_offset: usize) -> Self {
        Self { base, heap, tags, tagged_offset }
    }

    #[inline(always)]
    fn in_heap(&self, address: u64) -> Option<u64> {
        usize::try_from(address).is_ok_and(|address| self.heap.contains(Address::new(address))).then_some(address)
    }

    /// Where a word of unknown meaning may point, tagged or not, if that is in the heap or at its end. The heap is in
    /// one piece wherever there are conservative roots.
    #[inline(always)]
    pub fn guess(&self, word: u64) -> Option<Address> {
        let is_near = |address: &u64| address.wrapping_sub(self.heap.start as u64) <= self.heap.size as u64;
        [word, word & self.tags.address_mask].into_iter().find(is_near).map(|address| Address::new(address as usize))
    }

    #[inline(always)]
    pub fn widen(base: Address, narrow: u32) -> Address {
        base + narrow as usize * WORD
    }

    #[inline(always)]
    pub fn narrow(base: Address, address: Address) -> u32 {
        ((address - base) / WORD) as u32
    }
}

/// The address of a reference, in an object or in a root.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Slot {
    address: Address,
    kind: SlotKind,
}

impl Slot {
    /// # Safety
    /// For as long as the slot is used, `address` is aligned, writable, and holds null or a live reference of `kind`.
    #[inline(always)]
    pub unsafe fn new(address: Address, kind: SlotKind) -> Self {
        Self { address, kind }
    }

    #[inline(always)]
    pub fn address(self) -> Address {
        self.address
    }

    #[inline(always)]
    pub fn kind(self) -> SlotKind {
        self.kind
    }

    #[inline(always)]
    fn word(&self) -> &AtomicU64 {
        // SAFETY: by `new`, and callers have matched an eight-byte kind.
        unsafe { AtomicU64::from_ptr(self.address.pointer()) }
    }

    #[inline(always)]
    fn half_word(&self) -> &AtomicU32 {
        // SAFETY: by `new`.
        unsafe { AtomicU32::from_ptr(self.address.pointer()) }
    }

    #[inline(always)]
    fn load_wide(self, order: Ordering) -> u64 {
        if POINTER == WORD { self.word().load(order) } else { self.half_word().load(order).into() }
    }

    #[inline(always)]
    fn store_wide(self, address: Address) {
        if POINTER == WORD {
            self.word().store(address.get() as u64, Relaxed);
        } else {
            self.half_word().store(address.get() as u32, Relaxed);
        }
    }

    /// The object that the slot refers to, if any.
    #[inline(always)]
    pub fn load(self, encoding: &Encoding) -> Option<ObjectRef> {
        // SAFETY: by `new`, a reference in the slot is live.
        self.target(encoding).map(|address| unsafe { ObjectRef::new(address) })
    }

    /// As `load`, for a caller that doubts the result.
    #[cfg_attr(not(tenure_small), inline(always))]
    pub fn target(self, encoding: &Encoding) -> Option<Address> {
        // Acquire pairs with the mutators' releasing stores, for concurrent readers.
        let address = match self.kind {
            SlotKind::Narrow => match self.half_word().load(Acquire) {
                0 => return None,
                narrow => Encoding::widen(encoding.base, narrow).get() as u64,
            },
            SlotKind::Wide => encoding.in_heap(self.load_wide(Acquire))?,
            SlotKind::Packed => {
                Some(self.word().load(Acquire)).filter(|&bits| bits >= PACKED_REFERENCE)? & ADDRESS_BITS
            }
            SlotKind::Tagged => {
                let word = self.word().load(Acquire);
                let address = encoding.in_heap(word & encoding.tags.address_mask)?;
                encoding.tags.has_tag(word).then_some(address - encoding.tagged_offset as u64)?
            }
        };
        Some(Address::new(address as usize))
    }

    /// Points a slot that holds a reference at the object's new place, keeping its tag. For pauses only.
    #[cfg_attr(not(tenure_small), inline(always))]
    pub fn redirect(self, encoding: &Encoding, to: Address) {
        let keeping = |mask: u64, to: Address| {
            self.word().store(self.word().load(Relaxed) & !mask | to.get() as u64, Relaxed);
        };
        match self.kind {
            SlotKind::Narrow => self.half_word().store(Encoding::narrow(encoding.base, to), Relaxed),
            SlotKind::Wide => self.store_wide(to),
            SlotKind::Packed => keeping(ADDRESS_BITS, to),
            SlotKind::Tagged => keeping(encoding.tags.address_mask, to + encoding.tagged_offset),
        }
    }

    /// Whether a wide slot is null.
    pub fn is_null(self) -> bool {
        debug_assert_eq!(self.kind, SlotKind::Wide);
        self.load_wide(Relaxed) == 0
    }

    /// As `clear`, if the target is one that nobody stores any more. A store of anything else at the same time wins.
    #[inline]
    pub fn clear_if(self, encoding: &Encoding, is_dead: impl FnOnce(Address) -> bool) {
        // A dead target was there before this first load already.
        if self.kind.size() < WORD {
            let seen = self.half_word().load(Relaxed);
            if self.target(encoding).is_some_and(is_dead) {
                let _ = self.half_word().compare_exchange(seen, 0, Relaxed, Relaxed);
            }
        } else {
            let seen = self.word().load(Relaxed);
            if self.target(encoding).is_some_and(is_dead) {
                let tag = if self.kind == SlotKind::Tagged { seen & !encoding.tags.address_mask } else { 0 };
                let _ = self.word().compare_exchange(seen, tag, Relaxed, Relaxed);
            }
        }
    }

    /// Makes its reference null, if it has one, and keeps its tag. No other thread is writing it.
    pub fn clear(self, encoding: &Encoding) {
        match self.kind {
            _ if self.target(encoding).is_none() => {}
            SlotKind::Narrow => self.half_word().store(0, Relaxed),
            SlotKind::Wide => self.store_wide(Address::NULL),
            SlotKind::Packed => self.word().store(0, Relaxed),
            SlotKind::Tagged => self.word().store(self.word().load(Relaxed) & !encoding.tags.address_mask, Relaxed),
        }
    }
}
