//! Tables for a heap that may lie anywhere in linear memory.
//!
//! One for all 4 GiB would be too large, and one that grew would move under those who are reading it. So a directory
//! names a *leaf* for each stretch of addresses, which comes from Rust's allocator when it is first used.

use std::io;
use std::ops::Range;
use std::ptr::{slice_from_raw_parts_mut, with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::atomic::{AtomicU64, AtomicUsize};

const STRETCH_SHIFT: u32 = 21;

type Directory = [AtomicUsize; 1 << (usize::BITS - STRETCH_SHIFT)];

/// The methods are those of the mapped kind.
pub struct Entries {
    /// The address of each leaf, or 0.
    directory: Box<Directory>,
    leaf_bytes: usize,
    /// All the leaves of a flat table, side by side. Otherwise it is empty.
    flat: Vec<AtomicU64>,
}

/// A piece that is longer than a stretch has a leaf to itself.
#[inline(always)]
fn leaf_shift(shift: u32) -> u32 {
    shift.max(STRETCH_SHIFT)
}

#[inline(always)]
fn index_in_leaf(address: usize, shift: u32) -> usize {
    (address & ((1 << leaf_shift(shift)) - 1)) >> shift
}

fn zeros<T: Default>(count: usize) -> io::Result<Vec<T>> {
    let mut zeros = Vec::new();
    zeros.try_reserve_exact(count).map_err(|_| io::ErrorKind::OutOfMemory)?;
    zeros.resize_with(count, T::default);
    Ok(zeros)
}

impl Entries {
    pub const STRETCH: Option<usize> = Some(1 << STRETCH_SHIFT);

    pub fn new(_addresses: Range<usize>, shift: u32, size: usize) -> io::Result<Self> {
        let directory =
            zeros(1 << (usize::BITS - STRETCH_SHIFT))?.try_into().map_err(|_| io::ErrorKind::OutOfMemory)?;
        Ok(Self { directory, leaf_bytes: size << (leaf_shift(shift) - shift), flat: Vec::new() })
    }

    /// It has an entry for every address that there is.
    pub fn flat(addresses: Range<usize>, shift: u32) -> io::Result<Self> {
        let mut entries = Self::new(addresses, shift, 1)?;
        entries.flat = zeros((usize::MAX >> shift) / size_of::<u64>() + 1)?;
        Ok(entries)
    }

    pub fn base(&self) -> usize {
        if self.flat.is_empty() {
            self.directory.as_ptr().expose_provenance()
        } else {
            self.flat.as_ptr().expose_provenance()
        }
    }

    #[cfg_attr(not(tenure_small), inline(always))]
    pub fn locate(&self, address: usize, shift: u32, size: usize) -> usize {
        let index = address >> leaf_shift(shift);
        // Acquire pairs with the exchange in `add_leaf`.
        let leaf = match self.directory[index].load(Acquire) {
            0 => self.add_leaf(index),
            leaf => leaf,
        };
        leaf + index_in_leaf(address, shift) * size
    }

    /// # Safety
    /// The table is alive, and is not flat.
    #[inline(always)]
    pub unsafe fn peek(base: usize, address: usize, shift: u32) -> Option<usize> {
        // SAFETY: by the caller.
        let leaf = unsafe { &*with_exposed_provenance::<Directory>(base) }[address >> leaf_shift(shift)].load(Acquire);
        (leaf != 0).then(|| leaf + index_in_leaf(address, shift))
    }

    #[cold]
    #[inline(never)]
    fn add_leaf(&self, index: usize) -> usize {
        let leaf = if self.flat.is_empty() {
            Box::into_raw(vec![0_u64; self.leaf_words()].into_boxed_slice()).expose_provenance()
        } else {
            self.base() + index * self.leaf_bytes
        };
        // Publishes the zeros to `locate`.
        let first = self.directory[index].compare_exchange(0, leaf, AcqRel, Acquire).err();
        // SAFETY: it lost to another, and so nothing has seen it.
        first.inspect(|_| unsafe { self.free(leaf) }).unwrap_or(leaf)
    }

    fn leaf_words(&self) -> usize {
        self.leaf_bytes.div_ceil(size_of::<u64>())
    }

    /// # Safety
    /// The leaf is from `add_leaf`, and is not used again.
    unsafe fn free(&self, leaf: usize) {
        if self.flat.is_empty() {
            let words = slice_from_raw_parts_mut(with_exposed_provenance_mut::<u64>(leaf), self.leaf_words());
            // SAFETY: by the caller.
            drop(unsafe { Box::from_raw(words) });
        }
    }

    /// # Safety
    /// The entries are in one of this table's leaves, and nothing else is accessing them.
    pub unsafe fn discard(&self, entries: Range<usize>) {
        // SAFETY: by the caller.
        unsafe { with_exposed_provenance_mut::<u8>(entries.start).write_bytes(0, entries.len()) }
    }

    pub fn advise_huge_pages(&self, _entries: Range<usize>) {}

    pub fn refuse_huge_pages(&self) {}

    pub fn pre_touch(&self, _entries: Range<usize>) {}
}

impl Drop for Entries {
    fn drop(&mut self) {
        let leaves = self.directory.iter().map(|leaf| leaf.load(Acquire)).filter(|&leaf| leaf != 0);
        // SAFETY: the table is going.
        leaves.for_each(|leaf| unsafe { self.free(leaf) });
    }
}
