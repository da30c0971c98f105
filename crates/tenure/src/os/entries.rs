//! The memory of a table that has an entry for each fixed-size piece of a range of addresses.
//!
//! It starts as zeros, never moves, and takes memory only near the entries that are used. Every method is given the same
//! `shift`, the logarithm of the piece, and the same `size` of an entry, so that constants fold.

#[cfg(target_arch = "wasm32")]
pub use super::wasm::entries::Entries;
#[cfg(not(target_arch = "wasm32"))]
pub use mapped::Entries;

#[cfg(not(target_arch = "wasm32"))]
mod mapped {
    use std::io;
    use std::ops::Range;

    use crate::os::{HUGE_PAGE, Mapping, page_size};

    /// One mapping, which the system backs as it is touched.
    pub struct Entries {
        /// Where the entry for address 0 would be, so that a lookup is a shift and an add.
        biased: usize,
        mapping: Mapping,
    }

    impl Entries {
        /// The addresses of one stretch have their entries side by side. Here, that is all of them.
        pub const STRETCH: Option<usize> = None;

        pub fn new(addresses: Range<usize>, shift: u32, size: usize) -> io::Result<Self> {
            // One spare entry lets a range end at the end of the heap.
            let bytes = ((addresses.len() >> shift) + 1) * size;
            let mapping = Mapping::zeroed(bytes, if bytes >= HUGE_PAGE { HUGE_PAGE } else { 1 })?;
            Ok(Self { biased: mapping.start().wrapping_sub((addresses.start >> shift) * size), mapping })
        }

        /// As `new`, for a small table of bytes whose `base` is always where the entry for address 0 would be.
        pub fn flat(addresses: Range<usize>, shift: u32) -> io::Result<Self> {
            Self::new(addresses, shift, 1)
        }

        pub fn base(&self) -> usize {
            self.biased
        }

        /// Where the entry for `address` is.
        #[inline(always)]
        pub fn locate(&self, address: usize, shift: u32, size: usize) -> usize {
            self.biased.wrapping_add((address >> shift) * size)
        }

        /// As `locate`, for a table of bytes and from its `base`. It may be `None` for an entry that has never been used.
        ///
        /// # Safety
        /// The table is alive.
        #[inline(always)]
        pub unsafe fn peek(base: usize, address: usize, shift: u32) -> Option<usize> {
            Some(base.wrapping_add(address >> shift))
        }

        /// Zeroes entries, and gives their pages back.
        ///
        /// # Safety
        /// They are this table's, and nothing else is accessing them.
        pub unsafe fn discard(&self, entries: Range<usize>) {
            // SAFETY: by the caller.
            unsafe { self.mapping.discard(entries) }
        }

        pub fn advise_huge_pages(&self, entries: Range<usize>) {
            self.mapping.advise_huge_pages(pages_of(entries));
        }

        pub fn refuse_huge_pages(&self) {
            self.mapping.refuse_huge_pages();
        }

        pub fn pre_touch(&self, entries: Range<usize>) {
            self.mapping.pre_touch(pages_of(entries));
        }
    }

    fn pages_of(bytes: Range<usize>) -> Range<usize> {
        let start = bytes.start - bytes.start % page_size();
        start..if bytes.is_empty() { start } else { bytes.end.next_multiple_of(page_size()) }
    }
}
