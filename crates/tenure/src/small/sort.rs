//! Sorting. The standard library's takes some KiB for each type, so a small build has a heapsort instead.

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

fn heapsort<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    if items.is_sorted_by_key(&key) {
        return;
    }
    // The first steps build the heap, and each of the others moves its greatest item to the end.
    let length = items.len();
    for step in (0..length + length / 2).rev() {
        if step < length {
            items.swap(0, step);
        }
        let (mut parent, heap) = (step.saturating_sub(length), &mut items[..step.min(length)]);
        while parent < heap.len() / 2 {
            let left = 2 * parent + 1;
            let child = left + usize::from(heap.get(left + 1).is_some_and(|right| key(&heap[left]) < key(right)));
            if key(&heap[child]) <= key(&heap[parent]) {
                break;
            }
            heap.swap(parent, child);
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
