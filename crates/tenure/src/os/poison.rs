//! Telling AddressSanitizer which memory holds no object. Without `--cfg tenure_asan`, these calls compile to nothing.
//!
//! Memory is poisoned when a pause leaves it outside every space, and when dead old objects become a filler. It is
//! unpoisoned when a space hands it out, when compaction moves objects to it, and before it goes back to the system.

use std::ops::Range;

#[cfg(tenure_asan)]
unsafe extern "C" {
    fn __asan_poison_memory_region(start: usize, bytes: usize);
    fn __asan_unpoison_memory_region(start: usize, bytes: usize);
}

/// Makes any access to `range` an error, or allows it again. The range is mapped, and whole words.
#[inline(always)]
pub fn set_poisoned(range: Range<usize>, is_poisoned: bool) {
    #[cfg(tenure_asan)]
    // SAFETY: The calls write only to the sanitizer's shadow of the range.
    unsafe {
        let set = if is_poisoned { __asan_poison_memory_region } else { __asan_unpoison_memory_region };
        set(range.start, range.len());
    }
    #[cfg(not(tenure_asan))]
    let _ = (range, is_poisoned);
}
