//! Arrays with one entry for each fixed-size piece of the heap.

use std::io;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use crate::address::{Address, AtomicAddress, Span};
use crate::os::{HUGE_PAGE, Mapping};

/// A type whose all-zero value is valid, and that is changed only through atomics.
///
/// # Safety
/// As the line above says.
pub(crate) unsafe trait Zeroed: Sync {}

// SAFETY: atomic integers.
unsafe impl Zeroed for AtomicU8 {}
// SAFETY: as above.
unsafe impl Zeroed for AtomicU16 {}
// SAFETY: as above.
unsafe impl Zeroed for AtomicU32 {}
// SAFETY: as above.
unsafe impl Zeroed for AtomicU64 {}
// SAFETY: as above.
unsafe impl Zeroed for AtomicAddress {}

/// A table indexed by heap address. It starts as zeros, and takes memory only where it is written.
///
/// Lookups are not checked in release builds: the engine passes only addresses inside the heap.
pub(crate) struct SideTable<T> {
    /// Where the entry for address 0 would be, so that a lookup is a shift and an add.
    biased: usize,
    shift: u32,
    heap: Span,
    mapping: Mapping,
    entries: PhantomData<T>,
}

impl<T: Zeroed> SideTable<T> {
    /// A table with an entry for every `piece` bytes of `heap`; `piece` is a power of two.
    pub fn new(heap: Span, piece: usize) -> io::Result<Self> {
        let shift = piece.trailing_zeros();
        // One spare entry lets a range end at the end of the heap.
        let bytes = ((heap.len() >> shift) + 1) * size_of::<T>();
        let mapping = Mapping::zeroed(bytes, if bytes >= HUGE_PAGE { HUGE_PAGE } else { 1 })?;
        let biased = mapping.start().wrapping_sub((heap.start.get() >> shift) * size_of::<T>());
        Ok(Self { biased, shift, heap, mapping, entries: PhantomData })
    }

    pub fn biased_base(&self) -> usize {
        self.biased
    }

    #[inline(always)]
    pub fn shift(&self) -> u32 {
        self.shift
    }

    #[inline(always)]
    pub fn at(&self, address: Address) -> &T {
        self.at_shift(address, self.shift)
    }

    /// As `at`, for a caller that knows the shift at compile time.
    #[inline(always)]
    pub fn at_shift(&self, address: Address, shift: u32) -> &T {
        debug_assert!(shift == self.shift && self.heap.start <= address && address <= self.heap.end, "{address:?}");
        // SAFETY: the address is in the heap, so its entry is in the mapping, where zeros are a valid `T`.
        unsafe { &*Address::new(self.biased.wrapping_add((address.get() >> shift) * size_of::<T>())).pointer() }
    }

    /// The entries of every piece that `span` touches.
    #[inline]
    pub fn over(&self, span: Span) -> &[T] {
        assert!(self.heap.covers(span), "{span:?} is not inside the heap {:?}", self.heap);
        let count = span.align_outward(1 << self.shift).len() >> self.shift;
        let first = self.biased.wrapping_add((span.start.get() >> self.shift) * size_of::<T>());
        // SAFETY: as in `at_shift`, for each of them.
        unsafe { std::slice::from_raw_parts(Address::new(first).pointer(), count) }
    }

    /// Sets every byte of the entries over `span`. Nothing else may be accessing them.
    #[inline]
    pub fn fill_bytes(&self, span: Span, byte: u8) {
        let entries = self.over(span);
        // SAFETY: the entries are atomics, so they may be written through a shared reference; no access races.
        unsafe { entries.as_ptr().cast_mut().write_bytes(byte, entries.len()) }
    }

    /// Zeroes the entries over `span` and gives their pages back. Nothing else may be accessing them.
    pub fn discard(&self, span: Span) {
        let entries = self.over(span).as_ptr_range();
        // SAFETY: zeros are valid entries, and no access races.
        unsafe { self.mapping.discard(entries.start.addr()..entries.end.addr()) }
    }

    pub fn advise_huge_pages(&self) {
        self.mapping.advise_huge_pages(self.pages_over(self.heap));
    }

    pub fn refuse_huge_pages(&self) {
        self.mapping.refuse_huge_pages();
    }

    /// Faults in the entries over `span`.
    pub fn pre_touch(&self, span: Span) {
        self.mapping.pre_touch(self.pages_over(span));
    }

    fn pages_over(&self, span: Span) -> Range<usize> {
        let entries = self.over(span).as_ptr_range();
        Span::new(Address::of(entries.start), Address::of(entries.end)).align_outward(crate::os::page_size()).range()
    }
}
