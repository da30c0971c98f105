//! Sorting. The standard library's takes some KiB for each type, so a small build has one heapsort for all.

use std::mem::MaybeUninit;

use super::IS_SMALL;

#[inline]
pub(crate) fn sort<T: Ord + Copy>(items: &mut [T]) {
    if IS_SMALL { heapsort(items, |&item| item) } else { items.sort_unstable() }
}

/// Items with equal keys end up in any order.
#[inline]
pub(crate) fn sort_by_key<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    if IS_SMALL { heapsort(items, key) } else { items.sort_unstable_by_key(key) }
}

/// As `sort_by_key`, for items that are mostly in a few sorted runs.
#[inline]
pub(crate) fn merge_by_key<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    if IS_SMALL { heapsort(items, key) } else { items.sort_by_key(key) }
}

/// A byte of an item of any type.
type Byte = MaybeUninit<u8>;

fn heapsort<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    // SAFETY: these are whole items, and `is_less` is given nothing else.
    unsafe {
        let is_less = |a: *const Byte, b: *const Byte| key(&*a.cast()) < key(&*b.cast());
        heapsort_any(items.as_mut_ptr().cast(), items.len(), size_of::<T>(), &is_less);
    }
}

/// # Safety
/// `length` items of `size` bytes lie at `first`, and are the caller's to move.
#[inline(never)]
unsafe fn heapsort_any(
    first: *mut Byte,
    length: usize,
    size: usize,
    is_less: &dyn Fn(*const Byte, *const Byte) -> bool,
) {
    let at = |index: usize| first.wrapping_add(index * size);
    let is_less = |a, b| is_less(at(a), at(b));
    // SAFETY: by the caller, since each call below has two different indices that are less than `length`.
    let swap = |a, b| unsafe { std::ptr::swap_nonoverlapping(at(a), at(b), size) };
    if !(1..length).any(|index| is_less(index, index - 1)) {
        return;
    }
    // The first steps build the heap, and each of the others moves its greatest item to the end.
    for step in (1..length + length / 2).rev() {
        if step < length {
            swap(0, step);
        }
        let (mut parent, heap) = (step.saturating_sub(length), step.min(length));
        while parent < heap / 2 {
            let left = 2 * parent + 1;
            let child = left + usize::from(left + 1 < heap && is_less(left, left + 1));
            if !is_less(parent, child) {
                break;
            }
            swap(parent, child);
            parent = child;
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    #[test]
    fn heapsort_orders_every_short_list() {
        for length in 0..=6 {
            for digits in 0..4_usize.pow(length) {
                let mut items: Vec<usize> = (0..length).map(|place| digits >> (2 * place) & 3).collect();
                let mut expected = items.clone();
                expected.sort_unstable();
                super::heapsort(&mut items, |&item| item);
                assert_eq!(items, expected);
            }
        }
    }
}
