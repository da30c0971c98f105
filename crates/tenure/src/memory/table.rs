//! Arrays with one entry for each fixed-size piece of the heap.

use std::io;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use crate::address::{Address, AtomicAddress, Span};
use crate::os::Entries;
use crate::small::ensure;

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
    entries: Entries,
    shift: u32,
    heap: Span,
    entry: PhantomData<T>,
}

impl<T: Zeroed> SideTable<T> {
    /// As `new`, for a small table of bytes whose `base` plus `address >> shift` is the address of an entry on every platform.
    pub fn flat(heap: Span, piece: usize) -> io::Result<Self> {
        const { assert!(size_of::<T>() == 1) };
        let shift = piece.trailing_zeros();
        Ok(Self { entries: Entries::flat(heap.range(), shift)?, shift, heap, entry: PhantomData })
    }

    /// A table with an entry for every `piece` bytes of `heap`; `piece` is a power of two.
    pub fn new(heap: Span, piece: usize) -> io::Result<Self> {
        let shift = piece.trailing_zeros();
        Ok(Self { entries: Entries::new(heap.range(), shift, size_of::<T>())?, shift, heap, entry: PhantomData })
    }

    /// What [`Entries::peek`] takes.
    pub fn base(&self) -> usize {
        self.entries.base()
    }

    #[inline(always)]
    pub fn shift(&self) -> u32 {
        self.shift
    }

    #[cfg_attr(not(tenure_small), inline(always))]
    pub fn at(&self, address: Address) -> &T {
        self.at_shift(address, self.shift)
    }

    /// As `at`, for a caller that knows the shift at compile time.
    #[inline(always)]
    pub fn at_shift(&self, address: Address, shift: u32) -> &T {
        debug_assert!(shift == self.shift && self.heap.start <= address && address <= self.heap.end, "{address:?}");
        // SAFETY: the address is in the heap, so it has an entry, and zeros are a valid `T`.
        unsafe { &*Address::new(self.entries.locate(address.get(), shift, size_of::<T>())).pointer() }
    }

    /// The entries of every piece that `span` touches.
    #[inline]
    pub fn over(&self, span: Span) -> impl Iterator<Item = &T> {
        #[cfg(target_arch = "wasm32")]
        return self.slices(span).flatten();
        #[cfg(not(target_arch = "wasm32"))]
        self.adjoining(span).iter()
    }

    /// The same, as they lie side by side. Only a table that is kept in stretches gives more than one slice.
    #[inline]
    pub fn slices(&self, span: Span) -> impl Iterator<Item = &[T]> {
        let mut rest = Some(span);
        std::iter::from_fn(move || {
            let span = rest.take()?;
            let cut = Entries::STRETCH.map(|stretch| (span.start + 1).align_up(stretch.max(1 << self.shift)));
            rest = cut.filter(|&cut| cut < span.end).map(|cut| Span::new(cut, span.end));
            Some(self.adjoining(Span::new(span.start, rest.map_or(span.end, |rest| rest.start))))
        })
    }

    /// For a span that lies in one stretch.
    #[inline]
    fn adjoining(&self, span: Span) -> &[T] {
        ensure!(self.heap.covers(span), "{span:?} is not inside the heap {:?}", self.heap);
        let count = span.align_outward(1 << self.shift).len() >> self.shift;
        let first = self.entries.locate(span.start.get(), self.shift, size_of::<T>());
        // SAFETY: as in `at_shift`, for each of them.
        unsafe { std::slice::from_raw_parts(Address::new(first).pointer(), count) }
    }

    /// Sets every byte of the entries over `span`. Nothing else may be accessing them.
    #[inline]
    pub fn fill_bytes(&self, span: Span, byte: u8) {
        // SAFETY: the entries are atomics, so they may be written through a shared reference; no access races.
        self.slices(span).for_each(|entries| unsafe { entries.as_ptr().cast_mut().write_bytes(byte, entries.len()) });
    }

    /// Zeroes the entries over `span` and gives their pages back. Nothing else may be accessing them.
    pub fn discard(&self, span: Span) {
        // SAFETY: zeros are valid entries, and no access races.
        self.slices(span).for_each(|entries| unsafe { self.entries.discard(bytes_of(entries)) });
    }

    pub fn advise_huge_pages(&self) {
        self.slices(self.heap).for_each(|entries| self.entries.advise_huge_pages(bytes_of(entries)));
    }

    pub fn refuse_huge_pages(&self) {
        self.entries.refuse_huge_pages();
    }

    /// Faults in the entries over `span`.
    pub fn pre_touch(&self, span: Span) {
        self.slices(span).for_each(|entries| self.entries.pre_touch(bytes_of(entries)));
    }
}

fn bytes_of<T>(entries: &[T]) -> Range<usize> {
    let Range { start, end } = entries.as_ptr_range();
    start.addr()..end.addr()
}
