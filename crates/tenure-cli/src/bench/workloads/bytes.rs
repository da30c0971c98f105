//! Byte arrays that are cheap to write and to check: only three bytes of each are not zero.

use tenure::{Cell, Gc, Mutator, OutOfMemory};

pub type Bytes = [Cell<u8>];

/// A zeroed array with the stamp's three low bytes first, in the middle and last.
#[inline(always)]
pub fn stamped(m: &Mutator, length: usize, stamp: u64) -> Gc<'_, Bytes> {
    stamp_on(m.alloc_slice(length, |_| Cell::new(0u8)), stamp)
}

/// As [`stamped`], for an array that may be larger than the credit.
#[inline(always)]
pub fn try_stamped(m: &Mutator, length: usize, stamp: u64) -> Result<Gc<'_, Bytes>, OutOfMemory> {
    Ok(stamp_on(m.try_alloc_slice(length, |_| Cell::new(0u8))?, stamp))
}

#[inline(always)]
fn stamp_on(bytes: Gc<'_, Bytes>, stamp: u64) -> Gc<'_, Bytes> {
    let length = bytes.len();
    bytes[0].set(stamp as u8);
    bytes[length / 2].set((stamp >> 8) as u8);
    bytes[length - 1].set((stamp >> 16) as u8);
    bytes
}

/// The length, the stamp and one byte that must still be zero.
#[inline(always)]
pub fn digest(bytes: &Bytes) -> u64 {
    let length = bytes.len();
    let byte = |index: usize| u64::from(bytes[index].get());
    (length as u64) << 32 | byte(1) << 24 | byte(length - 1) << 16 | byte(length / 2) << 8 | byte(0)
}
